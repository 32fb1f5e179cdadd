//! What a file is, by its first bytes.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sort {
    Text,
    Gzip,
    Parquet,
    Arrow,
    Avro,
    Pcap,
    /// What it is, and what to do about that.
    Unreadable(&'static str),
}

const SIGNATURES: [(&[u8], Sort); 17] = [
    (b"\x1f\x8b", Sort::Gzip),
    (b"PAR1\x15", Sort::Parquet),
    (b"ARROW1\0\0", Sort::Arrow),
    (b"\xff\xff\xff\xff", Sort::Arrow),
    (b"Obj\x01", Sort::Avro),
    (b"\xd4\xc3\xb2\xa1", Sort::Pcap),
    (b"\xa1\xb2\xc3\xd4", Sort::Pcap),
    (b"\x4d\x3c\xb2\xa1", Sort::Pcap),
    (b"\xa1\xb2\x3c\x4d", Sort::Pcap),
    (b"\n\r\r\n", Sort::Pcap),
    (
        b"PK\x03\x04",
        Sort::Unreadable("a spreadsheet workbook or a zip archive; save the sheet as CSV, or unpack the archive"),
    ),
    (b"\xd0\xcf\x11\xe0", Sort::Unreadable("a spreadsheet workbook; save the sheet as CSV")),
    (b"\x28\xb5\x2f\xfd", Sort::Unreadable("compressed with zstd; decompress it, or use gzip")),
    (b"\xfd7zXZ\0", Sort::Unreadable("compressed with xz; decompress it, or use gzip")),
    (b"BZh91AY&SY", Sort::Unreadable("compressed with bzip2; decompress it, or use gzip")),
    (b"SQLite format 3\0", Sort::Unreadable("a SQLite database; export a table as CSV")),
    (b"%PDF-", Sort::Unreadable("a PDF document; export its table as CSV")),
];

/// How much of a file is looked at.
const HEAD_BYTES: usize = 1 << 10;

impl Sort {
    pub fn of(head: &[u8]) -> Self {
        let head = &head[..head.len().min(HEAD_BYTES)];
        let controls = head.iter().filter(|byte| matches!(byte, 0 | 2..=8 | 14..=26)).count();
        // Text may have a stray one.
        let is_binary = head.starts_with(&[0])
            || head.iter().filter(|it| **it == 0).count() > 1
            || controls > 1.max(head.len() / 32);
        match SIGNATURES.iter().find(|(signature, _)| head.starts_with(signature)) {
            Some((_, sort)) => *sort,
            None if !is_binary || encoding_rs::Encoding::for_bom(head).is_some() => Self::Text,
            None if head.starts_with(b"PAR1") => Self::Parquet,
            // Before version 0.15, a stream started with its schema's length.
            None if matches!(head, [_, _, _, 0, 16 | 20, 0, 0, 0, ..]) => Self::Arrow,
            None => Self::Unreadable(
                "binary, and of no format that Weir knows; if it is UTF-16 text, set `encoding` to utf-16le",
            ),
        }
    }

    /// For a decoder of text. An error follows the file's name.
    pub(crate) fn require_text(head: &[u8]) -> Result<(), String> {
        let fault = match Self::of(head) {
            Self::Text => return Ok(()),
            Self::Gzip => "compressed with gzip; put `decodeGzip` before its decoder",
            Self::Parquet => "Parquet; use `decodeParquet`",
            Self::Arrow => "Arrow; use `decodeArrow`",
            Self::Avro => "Avro; use `decodeAvro`",
            Self::Pcap => "a packet capture; use `decodePcap`",
            Self::Unreadable(what) => what,
        };
        Err(format!("is not UTF-8 text: it is {fault}"))
    }
}
