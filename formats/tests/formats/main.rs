#![allow(clippy::unwrap_used)]

mod conversions;
mod corpus;
mod json;
mod messages;
mod properties;
mod saved_files;
mod values;

use arrow::util::display::{ArrayFormatter, FormatOptions};
use weir_crds::{Column, node::DecodeCsv};
use weir_formats::{BadRecord, Chunk, Decoded, Decoder, csv::CsvFormat};

type Row = Vec<Option<String>>;

#[derive(Debug, Default, PartialEq)]
struct Outcome {
    rows: Vec<Row>,
    bad: Vec<BadRecord>,
    ignored: Vec<String>,
}

/// Columns written as `name:type`.
fn columns(declared: &[&str]) -> Vec<Column> {
    let column = |text: &&str| text.rsplit_once(':').map(|(name, kind)| Column::new(name, kind.parse().unwrap()));
    declared.iter().map(|text| column(text).unwrap()).collect()
}

fn row(values: &[&str]) -> Row {
    values.iter().map(|value| Some(value.to_string())).collect()
}

fn shown(decoded: &Decoded) -> Vec<Row> {
    let (batch, options) = (&decoded.rows.batch, FormatOptions::new().with_null("null"));
    let cell = |row, column: &arrow::array::ArrayRef| {
        column.is_valid(row).then(|| ArrayFormatter::try_new(column, &options).unwrap().value(row).to_string())
    };
    (0..batch.num_rows()).map(|row| batch.columns().iter().map(|column| cell(row, column)).collect()).collect()
}

/// Cuts a file into chunks as a reader does, and decodes each.
fn chunks(format: &dyn Decoder, file: &[u8], chunk_size: usize) -> Result<(Vec<Decoded>, Vec<String>), String> {
    let opened = format.open(&file[..file.len().min(format.head_bytes())], file.len() <= format.head_bytes())?;
    let ((mut offset, mut line), mut length, mut decoded) = (opened.body, chunk_size, Vec::new());
    while offset < file.len() {
        let end = file.len().min(offset.saturating_add(length));
        let Some(frame) = opened.format.frame(&file[offset..end], end == file.len()) else {
            length += chunk_size;
            continue;
        };
        let bytes = file[offset..offset + frame.bytes].to_vec().into();
        decoded.push(
            opened
                .format
                .decode(Chunk {
                    source: "f".into(),
                    first_line: line,
                    lines: frame.lines,
                    bytes,
                    is_last: offset + frame.bytes == file.len(),
                })
                .unwrap(),
        );
        (offset, line, length) = (offset + frame.bytes, line + frame.lines as u64, chunk_size);
    }
    Ok((decoded, opened.ignored))
}

fn in_chunks(decoder: &dyn Decoder, file: &[u8], chunk_size: usize) -> Result<Outcome, String> {
    let (decoded, mut ignored) = chunks(decoder, file, chunk_size)?;
    ignored
        .extend(decoded.iter().flat_map(|decoded| decoded.ignored.clone()).collect::<std::collections::BTreeSet<_>>());
    let rows = decoded.iter().flat_map(shown).collect();
    Ok(Outcome { rows, bad: decoded.into_iter().flat_map(|decoded| decoded.bad).collect(), ignored })
}

/// The size of the chunks must make no difference.
fn at_every_chunk_size(decoder: &dyn Decoder, file: &[u8]) -> Result<Outcome, String> {
    let whole = in_chunks(decoder, file, usize::MAX);
    for size in 1..file.len() {
        assert_eq!(in_chunks(decoder, file, size), whole, "chunks of {size} in {}", file.escape_ascii());
    }
    whole
}

fn decode_in_chunks(options: &DecodeCsv, columns: &[Column], file: &[u8], size: usize) -> Result<Outcome, String> {
    in_chunks(&CsvFormat::new(options, columns).unwrap(), file, size)
}

fn decode(options: &DecodeCsv, columns: &[Column], file: &[u8]) -> Result<Outcome, String> {
    at_every_chunk_size(&CsvFormat::new(options, columns).unwrap(), file)
}
