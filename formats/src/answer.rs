//! Writes a query's rows, a batch at a time.

use std::sync::Arc;

use arrow::{
    array::{Array, AsArray, RecordBatch},
    datatypes::{DataType, FieldRef, Schema, TimestampNanosecondType},
    error::ArrowError,
    json::{
        Encoder, EncoderFactory, EncoderOptions,
        writer::{NullableEncoder, make_encoder},
    },
    util::display::{ArrayFormatter, FormatOptions},
};

use crate::{encode::quote, record::write_instant};

/// Nanoseconds in UTC, which would take the library longer than all the rest of a row.
struct Instants<'a>(&'a [i64]);

impl<'a> Instants<'a> {
    fn of(array: &'a dyn Array) -> Option<Self> {
        let times = array.as_primitive_opt::<TimestampNanosecondType>()?;
        matches!(times.timezone(), Some("UTC" | "+00:00")).then(|| Self(times.values()))
    }
}

impl Encoder for Instants<'_> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        out.push(b'"');
        write_instant(self.0[row], out);
        out.push(b'"');
    }
}

#[derive(Debug)]
struct QuickTimes;

impl EncoderFactory for QuickTimes {
    fn make_default_encoder<'a>(
        &self,
        _: &'a FieldRef,
        array: &'a dyn Array,
        _: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        Ok(Instants::of(array).map(|times| NullableEncoder::new(Box::new(times), array.nulls().cloned())))
    }
}

/// The columns' keys in JSON. A join can give two one name, and a parser would keep only the last.
pub fn json_keys(schema: &Schema) -> Vec<String> {
    crate::csv::numbered(&schema.fields().iter().map(|field| field.name().clone()).collect::<Vec<_>>())
}

/// One object a line, with keys in column order and times in RFC 3339.
pub fn json_lines(batch: &RecordBatch) -> Result<Vec<u8>, ArrowError> {
    let options = EncoderOptions::default().with_explicit_nulls(true).with_encoder_factory(Arc::new(QuickTimes));
    let mut columns = Vec::new();
    for ((field, values), key) in
        batch.schema_ref().fields().iter().zip(batch.columns()).zip(json_keys(batch.schema_ref()))
    {
        let lead = format!("{}{}:", if columns.is_empty() { "" } else { "," }, serde_json::Value::from(key));
        columns.push((lead, make_encoder(field, values, &options)?));
    }
    let mut lines = Vec::new();
    for row in 0..batch.num_rows() {
        lines.push(b'{');
        for (lead, values) in &mut columns {
            lines.extend_from_slice(lead.as_bytes());
            if values.is_null(row) { lines.extend_from_slice(b"null") } else { values.encode(row, &mut lines) }
        }
        lines.extend_from_slice(b"}\n");
    }
    Ok(lines)
}

pub fn csv_header(schema: &Schema) -> Vec<u8> {
    let mut line = Vec::new();
    schema.fields().iter().for_each(|field| add_field(field.name(), true, &mut line));
    end_line(0, &mut line);
    line
}

pub fn csv_rows(batch: &RecordBatch) -> Result<Vec<u8>, ArrowError> {
    let options = FormatOptions::new();
    let columns = batch.columns().iter().map(|column| {
        Ok((column, Instants::of(column), ArrayFormatter::try_new(column, &options)?, is_text(column.data_type())))
    });
    let columns = columns.collect::<Result<Vec<_>, ArrowError>>()?;
    let (mut lines, mut cell) = (Vec::new(), String::new());
    for row in 0..batch.num_rows() {
        let start = lines.len();
        for (column, times, values, is_text) in &columns {
            cell.clear();
            match times {
                Some(times) if column.is_valid(row) => write_instant(times.0[row], &mut lines),
                _ => values.value(row).write(&mut cell)?,
            }
            add_field(&cell, *is_text, &mut lines);
        }
        end_line(start, &mut lines);
    }
    Ok(lines)
}

fn add_field(field: &str, is_text: bool, line: &mut Vec<u8>) {
    let start = line.len();
    if !field.is_empty() {
        line.extend(if is_text { formula_guard(field) } else { "" }.as_bytes());
        line.extend(field.as_bytes());
        quote(line, start, b',');
    }
    line.push(b',');
}

/// Readers pass over a line that is empty.
fn end_line(start: usize, lines: &mut Vec<u8>) {
    lines.truncate(start.max(lines.len().saturating_sub(1)));
    lines.extend(if lines.len() == start { &b"\"\"\n"[..] } else { b"\n" });
}

fn is_text(kind: &DataType) -> bool {
    match kind {
        DataType::Dictionary(_, values) => is_text(values),
        _ => matches!(kind, DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View),
    }
}

/// The apostrophe that keeps a spreadsheet from running text as a formula, where one is needed.
pub(crate) fn formula_guard(text: &str) -> &'static str {
    let is_number = || text.parse::<f64>().is_ok_and(f64::is_finite);
    if text.starts_with(['=', '+', '-', '@', '\t', '\r']) && !is_number() { "'" } else { "" }
}
