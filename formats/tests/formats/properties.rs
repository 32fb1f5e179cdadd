//! The decoder against the `csv` crate, and the time parser against chrono, on seeded random input.

use chrono::{DateTime, FixedOffset, SecondsFormat};
use fastrand::Rng;
use weir_crds::{
    Column, ColumnType,
    node::{DecodeCsv, Header},
};

use crate::{Row, columns, decode_in_chunks, row};

fn headless(delimiter: u8) -> DecodeCsv {
    DecodeCsv { header: Header::Never, delimiter: Some(char::from(delimiter).into()), ..DecodeCsv::default() }
}

fn strings(width: usize) -> Vec<Column> {
    (0..width).map(|place| Column::new(format!("c{place}"), ColumnType::String)).collect()
}

/// The `csv` crate has no nulls, and gives empty rows that Weir skips.
fn comparable(rows: impl IntoIterator<Item = Row>) -> Vec<Vec<String>> {
    let rows = rows.into_iter().map(|row| row.into_iter().map(Option::unwrap_or_default).collect::<Vec<_>>());
    rows.filter(|row| row.iter().any(|cell| !cell.is_empty())).collect()
}

fn oracle(file: &[u8], delimiter: u8) -> Vec<Row> {
    let reader = csv::ReaderBuilder::new().has_headers(false).flexible(true).delimiter(delimiter).from_reader(file);
    reader.into_records().map(|record| row(&record.unwrap().iter().collect::<Vec<_>>())).collect()
}

fn text(random: &mut Rng, alphabet: &[&str], longest: usize) -> String {
    (0..random.usize(..=longest)).map(|_| alphabet[random.usize(..alphabet.len())]).collect()
}

#[test]
fn well_formed_files_decode_as_the_csv_crate_reads_them() {
    for seed in 0..400 {
        let mut random = Rng::with_seed(seed);
        let (width, delimiter) = (random.usize(1..12), b",;\t|"[random.usize(..4)]);
        let ending = [csv::Terminator::CRLF, csv::Terminator::Any(b'\n')][random.usize(..2)];
        let style = [csv::QuoteStyle::Necessary, csv::QuoteStyle::Always][random.usize(..2)];
        let mut writer = csv::WriterBuilder::new()
            .delimiter(delimiter)
            .terminator(ending)
            .quote_style(style)
            .from_writer(Vec::new());
        // Some files are long enough to cross the stretches that a chunk is indexed in.
        let (rows, longest) = [(20, 8), (8, 200), (1500, 12), (2, 30_000)]
            [if seed % 25 < 2 { 2 + seed as usize % 2 } else { random.usize(..2) }];
        for _ in 0..rows {
            let alphabet = ["a", "b", "é", " ", "0", "\"", ",", ";", "\t", "\n", "\r\n", "\r"];
            let kinds = random.usize(3..=alphabet.len());
            writer.write_record((0..width).map(|_| text(&mut random, &alphabet[..kinds], longest))).unwrap();
        }
        let file = writer.into_inner().unwrap();
        for size in [usize::MAX, random.usize(1..100) + file.len() / 40] {
            let outcome = decode_in_chunks(&headless(delimiter), &strings(width), &file, size).unwrap();
            assert_eq!(outcome.bad, [], "seed {seed}");
            assert_eq!(comparable(outcome.rows), comparable(oracle(&file, delimiter)), "seed {seed}, chunks of {size}");
        }
    }
}

#[test]
fn in_any_text_each_record_is_a_row_as_the_csv_crate_reads_it_or_a_bad_record_on_its_line() {
    for seed in 0..3000 {
        let mut random = Rng::with_seed(seed);
        let file = text(&mut random, &["a", "a", "b", ",", ",", "\"", "\n", "\r\n"], 200).into_bytes();
        let whole = decode_in_chunks(&headless(b','), &strings(2), &file, usize::MAX).unwrap();
        assert_eq!(
            decode_in_chunks(&headless(b','), &strings(2), &file, random.usize(1..70)).unwrap(),
            whole,
            "seed {seed}"
        );

        // Taking the bad records out, by their lines and raw bytes, leaves exactly the rows.
        let mut rest = file.clone();
        for bad in whole.bad.iter().rev() {
            let start: usize =
                file.split_inclusive(|byte| *byte == b'\n').take(bad.line as usize - 1).map(<[u8]>::len).sum();
            assert_eq!(rest.drain(start..start + bad.raw.len()).collect::<Vec<_>>(), bad.raw, "seed {seed}");
        }
        let mut expected = comparable(oracle(&rest, b','));
        expected.iter_mut().for_each(|row| assert!(row.split_off(2).iter().all(String::is_empty), "seed {seed}"));
        assert_eq!(comparable(whole.rows), expected, "seed {seed}");
    }
}

#[test]
fn timestamps_with_any_offset_and_precision_are_read_as_chrono_writes_them() {
    let mut random = Rng::with_seed(1);
    let (mut file, mut expected) = (String::new(), Vec::new());
    for _ in 0..5000 {
        let unit = 10i64.pow(random.u32(..10));
        let time = DateTime::from_timestamp_nanos(random.i64(..) / unit * unit);
        let zone = FixedOffset::east_opt(random.i32(-56..=56) * 900).unwrap();
        file += &(time.with_timezone(&zone).to_rfc3339_opts(SecondsFormat::AutoSi, random.bool()) + "\n");
        expected.push(row(&[&time.to_rfc3339_opts(SecondsFormat::AutoSi, true)]));
    }
    let outcome = decode_in_chunks(&headless(b','), &columns(&["t:timestamp"]), file.as_bytes(), 4096).unwrap();
    assert_eq!((outcome.rows, outcome.bad), (expected, vec![]));
}

#[test]
fn numbers_are_read_as_the_standard_library_reads_them() {
    let mut random = Rng::with_seed(3);
    let (mut file, mut expected) = (String::new(), Vec::new());
    for _ in 0..20_000 {
        let (sign, digits) = (["", "-"][random.usize(..2)], ["0", "1", "2", "3", "4", "5", "6", "7", "8", "9"]);
        let whole = format!("{sign}{}{}", random.u8(..10), text(&mut random, &digits, 17));
        let length = random.usize(..10);
        let decimal = format!(
            "{sign}{}{}.{}",
            random.u8(..10),
            text(&mut random, &digits, length),
            text(&mut random, &digits, 10)
        );
        file += &format!("{whole},{decimal},{decimal}\n");
        expected.push((
            whole.parse::<i64>().unwrap(),
            decimal.parse::<f64>().unwrap().to_bits(),
            decimal.parse::<f32>().unwrap().to_bits(),
        ));
    }
    let outcome =
        decode_in_chunks(&headless(b','), &columns(&["a:long", "b:float", "c:real"]), file.as_bytes(), 50_000).unwrap();
    let cell = |row: &Row, place: usize| row[place].clone().unwrap();
    let read = |row: &Row| {
        (
            cell(row, 0).parse().unwrap(),
            cell(row, 1).parse::<f64>().unwrap().to_bits(),
            cell(row, 2).parse::<f32>().unwrap().to_bits(),
        )
    };
    assert_eq!(outcome.rows.iter().map(read).collect::<Vec<_>>(), expected);
}

#[test]
fn no_text_makes_any_type_panic() {
    let kinds = "boolean guid byte short long real float char symbol timestamp month date datetime timespan minute \
                 second time decimal(38,10) list(timestamp) list(string)";
    let alphabet = [
        "0",
        "1",
        "9",
        "2026",
        "99999999999",
        "-",
        "+",
        ".",
        ":",
        "T",
        "D",
        "P",
        "H",
        "Z",
        "e",
        "[",
        "]",
        " ",
        "é",
        "Mar",
        "'",
    ];
    let mut random = Rng::with_seed(2);
    let lines: Vec<_> = (0..3000)
        .map(|_| format!("1{}", text(&mut random, &alphabet, 12))[random.usize(..2)..].to_owned() + ",x\n")
        .collect();
    for kind in kinds.split_whitespace() {
        let columns = columns(&[&format!("v:{kind}"), "x:char"]);
        let outcome = decode_in_chunks(&headless(b','), &columns, lines.concat().as_bytes(), usize::MAX).unwrap();
        assert_eq!(outcome.rows.len() + outcome.bad.len(), lines.len(), "{kind}");
    }
}
