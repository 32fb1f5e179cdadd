//! Files as people save them give the clean file's rows, or a message that names the cause.

use weir_crds::node::{DecimalMark, DecodeCsv, Header};

use crate::{Outcome, columns, decode, decode_in_chunks, row};

fn read(file: impl AsRef<[u8]>) -> Result<Outcome, String> {
    decode(&DecodeCsv::default(), &columns(&["sensor_id:symbol", "temp:float"]), file.as_ref())
}

fn first_bad(file: impl AsRef<[u8]>) -> String {
    read(file).unwrap().bad[0].to_string()
}

#[test]
fn these_all_give_the_same_rows() {
    for file in [
        "sensor_id,temp\na,1.5\nb,2\n",
        "sensor_id,temp\na,1.5\nb,2",
        "\u{feff}sensor_id,temp\r\na,1.5\r\nb,2\r\n",
        "sensor_id,temp\ra,1.5\rb,2\r",
        "temp,sensor_id\n1.5,a\n2,b\n",
        "Sensor ID, TEMP\na, 1.5\n b ,2\n",
        "\"sensor_id\",\"temp\"\n\"a\",\"1.5\"\n\"b\",\"2\"\n",
        "sensor_id;temp\na;1.5\nb;2\n",
        "sep=;\nsensor_id;temp\na;1.5\nb;2\n",
        "sensor_id\ttemp\na\t1.5\nb\t2\n",
        "\n\nsensor_id,temp\n\na,1.5\n,\n  \nb,2\n\n",
        "Readings for March,\n,\nsensor_id,temp\na,1.5\nb,2\n",
        "sensor_id,temp,\na,1.5,\nb,2,\n",
        "sensor_id,temp\na,1.5,\nb,2,,\n",
        "sensor_id;temp\na;1,5\nb;2\n",
        "sensor_id,temp\na,\"1,5\"\nb,2\n",
        "\"sensor_id\", \"temp\"\n\"a\", \"1.5\"\n\"b\", 2\n",
    ] {
        let clean = Outcome { rows: vec![row(&["a", "1.5"]), row(&["b", "2.0"])], ..Outcome::default() };
        assert_eq!(read(file).unwrap(), clean, "{file:?}");
    }
}

#[test]
fn other_columns_are_reported_unless_they_are_excluded() {
    let file = b",sensor_id,note,temp\n0,a,5\" disk,1.5\n";
    assert_eq!(read(file).unwrap().ignored, ["(column 1)", "note"]);
    let options = DecodeCsv { exclude: vec!["Note".into(), "temp".into()], ..DecodeCsv::default() };
    let outcome = decode(&options, &columns(&["sensor_id:symbol", "temp:float"]), file).unwrap();
    assert_eq!((outcome.rows, outcome.ignored), (vec![row(&["a"])], vec!["(column 1)".to_owned()]));
}

#[test]
fn a_column_may_be_renamed_optional_or_taken_by_position() {
    let mut wanted = columns(&["id:symbol", "depth:long"]);
    (wanted[0].from, wanted[1].optional) = (Some("sensor".into()), true);
    assert_eq!(decode(&DecodeCsv::default(), &wanted, b"sensor\na\n").unwrap().rows, [[Some("a".into()), None]]);
    let headless = DecodeCsv { header: Header::Never, ..DecodeCsv::default() };
    assert_eq!(decode(&headless, &wanted, b"a,7\n").unwrap().rows, [row(&["a", "7"])]);
}

#[test]
fn a_header_that_does_not_serve_is_explained() {
    for (file, message) in [
        (
            &b"sensor_id,tmp\na,1\n"[..],
            "on line 1, that has no column `temp` (it has `sensor_id`, `tmp`); did you mean `tmp`?",
        ),
        (b"sensor_id,temp,temp\na,1,2\n", "has 2 columns that could be `temp`"),
        (b"a,1.5\nsensor_id,temp\nb,2\n", "on line 2, that stands below what could be data, on line 1"),
        (b"\x1f\x8b\x08\0\0\0\0\0", "is compressed with gzip; put `decodeGzip` before"),
        (b"PK\x03\x04\x14\0\0\0", "is a spreadsheet workbook"),
        (b"sensor_id;temp\na;1.234\n", "column `temp` has `1.234`, which could have a fraction or thousands"),
        (b"sensor_id,temp\na,\"1,234\"\n", "`decimal: point` or `decimal: comma`"),
    ] {
        let error = read(file).unwrap_err();
        assert!(error.contains(message), "{error}");
    }
    assert_eq!(read("").unwrap(), Outcome::default());
}

#[test]
fn a_bad_record_names_its_file_line_column_and_value() {
    let message = first_bad("title\r\nsensor_id,temp\r\n\"a\r\nb\",1\r\n\r\nc,warm\r\n");
    assert!(message.starts_with("f, line 6, column `temp`: `warm` is not a float"), "{message}");
    assert_eq!(first_bad("sensor_id,temp\na,1\nb"), "f, line 3: `b` has 1 field, not 2");
    assert!(first_bad("sensor_id,temp\na,1\n\"b,2\nc,3").contains("a quote that is never closed"));
    assert!(first_bad(b"sensor_id,temp\ncaf\xe9,1\n").ends_with("`caf\u{fffd}` is not UTF-8 text"));
}

#[test]
fn a_stray_quote_in_an_ignored_column_cannot_swallow_rows_unnoticed() {
    let outcome = read("sensor_id,temp,note\na,1,\"open\nb,2,\"x\"\nc,3,y\n").unwrap();
    assert_eq!(outcome.rows, [row(&["c", "3.0"])]);
    let bad: Vec<_> = outcome.bad.iter().map(|bad| (bad.line, &bad.raw[..])).collect();
    assert_eq!(bad, [(2, &b"a,1,\"open"[..]), (3, b"b,2,\"x\"")]);
}

#[test]
fn spaces_after_delimiters_are_no_part_of_text() {
    let file = b"id, note\n1, \"a, \"\"b\"\"\nc\"\n2, plain words\n";
    let outcome = decode(&DecodeCsv::default(), &columns(&["id:long", "note:string"]), file).unwrap();
    assert_eq!(outcome.rows, [row(&["1", "a, \"b\"\nc"]), row(&["2", "plain words"])]);
}

#[test]
fn one_value_that_can_be_read_in_just_one_way_settles_the_files_others() {
    let wanted = columns(&["day:date", "at:timestamp", "size:long", "price:float"]);
    let clean = [
        row(&["2026-04-03", "2026-04-03T14:30:00Z", "1200", "1234.0"]),
        row(&["2026-04-13", "2026-01-02T00:05:00Z", "7", "0.5"]),
    ];
    for rows in [
        "03.04.2026;03.04.2026 14:30;1.200;1.234\n13.04.2026;02.01.2026 00:05;7;0,5",
        "03/04/2026;03/04/2026 14:30:00;1 200;1 234,0\n13/04/2026;02/01/2026 00:05:00;7;0,5",
        "4/3/2026;4/3/2026 2:30:00 PM;1,200;1,234\n4/13/2026;1/2/2026 12:05 AM;7;0.5",
        "46115;46115,6041666667;1200;1234\n46125;46024,0034722222;7;0,5",
        "3-Apr-26;Fri, 03 Apr 2026 14:30:00 GMT;1'200;1'234.00\n13-Apr-26;1767312300;7;.5",
    ] {
        let outcome = decode(&DecodeCsv::default(), &wanted, format!("day;at;size;price\n{rows}").as_bytes()).unwrap();
        assert_eq!((outcome.rows, outcome.bad), (clean.to_vec(), Vec::new()), "{rows}");
    }
}

#[test]
fn the_first_mib_decides_and_no_row_after_it_does() {
    let read = |options: &DecodeCsv, filler: usize, rows: &str| {
        let file = format!("day;price\n{}{rows}", "01/01/2026;1\n".repeat(filler));
        decode_in_chunks(options, &columns(&["day:date", "price:float"]), file.as_bytes(), 1 << 20).unwrap()
    };
    let (usual, rows) = (DecodeCsv::default(), "03/04/2026;1\n01/01/2026;1.234\n13/04/2026;2,5\n");
    let within = read(&usual, 70_000, rows);
    let last = [row(&["2026-04-03", "1.0"]), row(&["2026-01-01", "1234.0"]), row(&["2026-04-13", "2.5"])];
    assert_eq!((&within.rows[70_000..], within.bad.len()), (&last[..], 0));
    let beyond = read(&usual, 90_000, rows);
    assert_eq!((beyond.rows.len(), beyond.bad.len()), (90_000, 3));
    assert!(beyond.bad[1].reason.contains("`decimal: comma`"), "{}", beyond.bad[1]);

    let told = read(&DecodeCsv { decimal: Some(DecimalMark::Comma), ..usual }, 0, "01/01/2026;1.234\n01/01/2026;2.5\n");
    assert_eq!((told.rows, told.bad.len()), (vec![row(&["2026-01-01", "1234.0"])], 1));
}
