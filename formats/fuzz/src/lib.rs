//! No input may panic, hang or take much memory. Nor may its rows depend on how it is cut into pieces, or on where a
//! crash has fallen.

use std::{io::Write, sync::Arc};

use arrow::util::display::{ArrayFormatter, FormatOptions};
use bytes::Bytes;
use weir_crds::{Column, node::DecodeCsv};
use weir_formats::{
    Charset, Framed, Gzip, Lines, Mark, Offset, Start, Transcoded, Unpacker, Wanted,
    csv::CsvFormat,
    json::JsonDecoder,
    kdb::{self, Calls, Encoded, Kind, Object},
    pcap::{PcapFile, packet_columns},
};

const TYPES: [&str; 20] = [
    "long",
    "string",
    "float",
    "timestamp",
    "symbol",
    "boolean",
    "guid",
    "byte",
    "short",
    "real",
    "char",
    "month",
    "date",
    "datetime",
    "timespan",
    "minute",
    "time",
    "decimal(12,3)",
    "list(long)",
    "list(string)",
];
const CSV: &[u8] =
    b"a,b,c,d\r\n1,\"x,\"\"y\"\"\nz\",-2.5e3,2026-03-02T14:30:00.123456789Z\n\n2,,NaN,2026.03.02D14:30\n";
const CSV_OF_ALL: &[u8] =
    b"title\ne;f;g;h;i;j;k;l;m;n;o;p;q;r;s;t\nAB;t;0a1b2c3d-0000-4000-8000-0123456789ab;ff;-12;1.5;x;2026.03m;\
    2 Mar 2026;2026-03-02 14:30+01:00;1D02:30:00.5;14:30;14:30:59.123;12.345;[1, 2];\"[\"\"a\"\"]\"\n";
const JSON: &[u8] =
    br#"{"a":1,"b":"x\u00e9\n\ud83d\ude00","c":-2.5e3,"d":"2026-03-02T14:30:00Z","s":[1,2],"t":["a"],"z":{"y":[{}]}}"#;

type Check = dyn Fn(&[u8]) + Send + Sync;

pub struct Target {
    pub check: Box<Check>,
    pub seeds: Vec<Vec<u8>>,
}

/// Named from `a` on, and all optional.
fn columns() -> Vec<Column> {
    let column = |(kind, name): (&&str, char)| Column {
        optional: true,
        ..Column::new(name.to_string(), kind.parse().expect("it is a type"))
    };
    TYPES.iter().zip('a'..).map(column).collect()
}

fn wanted(columns: &[Column]) -> Arc<Wanted> {
    Wanted::new(columns, &[], false).expect("the columns are sound").into()
}

fn csv() -> Arc<dyn Unpacker> {
    Arc::new(Framed(CsvFormat::new(&DecodeCsv::default(), &columns()).expect("the columns are sound")))
}

/// The rows as text, and the lines of the bad records.
#[derive(Debug, Default, PartialEq)]
struct Outcome {
    rows: Vec<String>,
    bad: Vec<u64>,
}

fn read(decoder: &dyn Unpacker, input: &[u8], piece_bytes: usize, crashes: bool) -> Result<Outcome, String> {
    let start = |from: Option<Mark>| {
        decoder.unpack(Start { from, piece_bytes, ..Start::of(Bytes::copy_from_slice(input), "f") })
    };
    let (mut pieces, mut outcome, mut crashes) = (start(None)?, Outcome::default(), 2 * usize::from(crashes));
    while let Some(piece) = pieces.next()? {
        let decoded = (piece.work.decode)().expect("a bad value is a bad record, and no failure");
        let columns = decoded
            .rows
            .batch
            .columns()
            .iter()
            .map(|it| ArrayFormatter::try_new(it, &FormatOptions::new().with_null("∅")));
        let columns = columns.collect::<Result<Vec<_>, _>>().expect("they are column types");
        let row = |row| {
            columns.iter().map(|it| it.value(row).try_to_string().unwrap_or_default()).collect::<Vec<_>>().join("|")
        };
        outcome.rows.extend((0..decoded.rows.batch.num_rows()).map(row));
        outcome.bad.extend(decoded.bad.iter().map(|record| record.line));
        if crashes > 0 {
            (pieces, crashes) = (start(Some(piece.after))?, crashes - 1);
        }
    }
    Ok(outcome)
}

/// The first byte picks a decoder, and the size of the small pieces.
fn agree(decoders: &[Arc<dyn Unpacker>], input: &[u8]) {
    let Some((choice, input)) = input.split_first().map(|(choice, rest)| (usize::from(*choice), rest)) else { return };
    let decoder = &*decoders[choice % decoders.len()];
    let (whole, cut) = (read(decoder, input, 1 << 20, false), read(decoder, input, 1 + choice, true));
    assert_eq!(whole.ok(), cut.ok());
}

fn target(decoders: Vec<Arc<dyn Unpacker>>, seeds: &[(u8, &[u8])]) -> Target {
    let seeds = seeds.iter().map(|(choice, seed)| [&[*choice], *seed].concat()).collect();
    Target { check: Box::new(move |input| agree(&decoders, input)), seeds }
}

fn framing() -> Target {
    let lines: Arc<dyn Unpacker> = Arc::new(Framed(Lines(wanted(&columns()[1..2]))));
    let utf16 = Charset::named("utf-16le").ok().flatten().expect("it is an encoding");
    let decoders: Vec<Arc<dyn Unpacker>> = vec![
        lines.clone(),
        Arc::new(Gzip(csv())),
        Arc::new(Transcoded(Some(utf16), csv())),
        Arc::new(Offset { count: 3, is_in_characters: true, inner: lines }),
        Arc::new(PcapFile(wanted(&packet_columns()))),
    ];
    let mut member = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    let member = member.write_all(CSV).and_then(|()| member.finish()).expect("it is in memory");
    let wide: Vec<_> = CSV.iter().flat_map(|byte| [*byte, 0]).collect();
    let words = |words: &[u32]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>();
    // A UDP packet over raw IP, as pcap and as pcapng.
    let packet = [0x1c00_0045, 0, 0x1140, 0x0100_007f, 0x0200_007f, 0x3500_3500, 0x0800];
    let pcap = words(&[&[0xa1b2_c3d4, 0x0004_0002, 0, 0, 65_535, 101, 1, 2, 28, 28], &packet[..]].concat());
    let blocks = [0x0a0d_0d0a, 28, 0x1a2b_3c4d, 1, !0, !0, 28, 1, 20, 101, 65_535, 20, 6, 60, 0, 1, 2, 28, 28];
    let pcapng = words(&[&blocks[..], &packet, &[60]].concat());
    target(
        decoders,
        &[
            (0, CSV),
            (1, &[&member[..], &member, &[0; 9]].concat()),
            (2, &wide),
            (3, "é\r\n€x\ny".as_bytes()),
            (4, &pcap),
            (4, &pcapng),
        ],
    )
}

fn kdb() -> Target {
    let rows = |text| {
        let start = Start::of(Bytes::from_static(text), "f");
        let piece = csv().unpack(start).and_then(|mut pieces| pieces.next()).ok().flatten().expect("the seed has rows");
        (piece.work.decode)().expect("the seed is sound").rows.batch
    };
    let call = |as_list| {
        let data = kdb::batch(&rows(CSV_OF_ALL), &columns(), as_list).expect("the seed has no null that kdb+ lacks");
        Encoded::list(vec![Encoded::string("upd"), Encoded::symbol("t"), data]).message(Kind::Asynchronous).0[8..]
            .to_vec()
    };
    let decoder = Calls(wanted(&columns()));
    // The first byte gives the byte order and the compression. The length is filled in, or few inputs would get past it.
    let check = move |input: &[u8]| {
        let Some((flags, body)) = input.split_first() else { return };
        let length = if flags & 1 == 1 { u32::to_le_bytes } else { u32::to_be_bytes }(8 + body.len() as u32);
        let message = [&[flags & 1, 0, flags >> 1 & 1, 0], &length[..], body].concat();
        assert_eq!(read(&decoder, &message, 1, false).ok(), read(&decoder, &message, 1, true).ok());
        let _ = read(&decoder, body, 1, false);
        if let Ok(answer) = Object::parse(&Bytes::copy_from_slice(body), false) {
            let _ = (
                kdb::Binder::new(decoder.0.clone()).declare(&answer),
                answer.number(&[1, 0]),
                answer.text(&[1, 1]),
                answer.error(),
            );
        }
    };
    let stored = call(false).chunks(8).flat_map(|bytes| [&[0], bytes].concat()).collect::<Vec<_>>();
    let compressed = [&[3], &(8 + call(false).len() as u32).to_le_bytes()[..], &stored].concat();
    Target {
        check: Box::new(check),
        seeds: vec![[vec![1], call(false)].concat(), [vec![1], call(true)].concat(), compressed],
    }
}

impl Target {
    pub const NAMES: [&str; 4] = ["csv", "json", "framing", "kdb"];

    pub fn named(name: &str) -> Option<Self> {
        let json = |decode_each| {
            let nested = Column {
                from: Some("z.y[0]".into()),
                optional: true,
                ..Column::new("u", weir_crds::ColumnType::String)
            };
            Arc::new(Framed(JsonDecoder { wanted: wanted(&[columns(), vec![nested]].concat()), decode_each })) as _
        };
        Some(match name {
            "csv" => target(vec![csv()], &[(0, CSV), (7, CSV_OF_ALL)]),
            "json" => {
                let (lines, array) = ([JSON, b"\n", JSON].concat(), [b"[", JSON, b",\n", JSON, b"]"].concat());
                target(
                    vec![json(false), json(true)],
                    &[(0, &lines), (1, &lines), (8, &array), (4, b"{\n \"a\": 1\n}\n{\"a\": NaN}")],
                )
            }
            "framing" => framing(),
            "kdb" => kdb(),
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_target_holds_for_its_seeds_cut_short_and_with_a_byte_changed() {
        for Target { check, seeds } in Target::NAMES.into_iter().filter_map(Target::named) {
            for (seed, place) in
                seeds.iter().flat_map(|seed| (0..seed.len()).step_by(3).map(move |place| (seed, place)))
            {
                check(&seed[..=place]);
                check(&[&seed[..place], &[seed[place] ^ 0x81], &seed[place + 1..]].concat());
            }
        }
    }
}
