use arrow::{
    array::{Array, BinaryBuilder},
    error::ArrowError,
};
use weir_crds::{
    Column, ColumnType, Diagnostic,
    node::{EncodeCsv, Header},
};

use super::{Encoder, Spelt, Wrapping};
use crate::{Decoded, Rows, answer::formula_guard, csv::delimiter_of};

pub struct CsvEncoder {
    columns: Vec<Column>,
    delimiter: u8,
    header: Header,
    escapes_formulas: bool,
}

/// Quotes the field that `line` has from `start` on, if it needs that. An empty one does, so as not to be a null.
pub fn quote(line: &mut Vec<u8>, start: usize, delimiter: u8) {
    let field = &line[start..];
    let is_mark = |byte: u8| (byte == delimiter) | (byte == b'"') | (byte == b'\r') | (byte == b'\n');
    // With no way out of the loop, it takes many bytes at a time.
    if field.is_empty() || field == b"\\." || field.iter().fold(false, |any, byte| any | is_mark(*byte)) {
        let doubled =
            line.split_off(start).into_iter().flat_map(|byte| [byte].into_iter().chain((byte == b'"').then_some(byte)));
        line.extend([b'"'].into_iter().chain(doubled).chain([b'"']));
    }
}

impl CsvEncoder {
    pub fn new(options: &EncodeCsv, columns: &[Column]) -> Result<Self, Diagnostic> {
        let delimiter = delimiter_of(options.delimiter.as_deref())?.unwrap_or(b',');
        Ok(Self {
            columns: columns.into(),
            delimiter,
            header: options.header,
            escapes_formulas: options.escape_formulas,
        })
    }

    /// Guards and quotes the field that has just been written.
    fn finish(&self, line: &mut Vec<u8>, start: usize, is_text: bool) {
        // Programs read this too, so a telephone number or a handle is left as it is: it could call nothing.
        let can_call =
            |field: &[u8]| field.trim_ascii_start().starts_with(b"=") || field.iter().any(|byte| b"(|!".contains(byte));
        if is_text && self.escapes_formulas && can_call(&line[start..]) {
            let guard = formula_guard(&String::from_utf8_lossy(&line[start..]));
            line.splice(start..start, guard.bytes());
        }
        quote(line, start, self.delimiter);
    }
}

impl Encoder for CsvEncoder {
    fn encode(&self, rows: &Rows) -> Result<Decoded, ArrowError> {
        let arrays = || rows.batch.columns().iter().zip(&self.columns);
        let spelt = arrays().map(|(array, column)| Spelt::new(array, &column.kind)).collect::<Result<Vec<_>, _>>()?;
        let (mut lines, mut line) =
            (BinaryBuilder::with_capacity(rows.batch.num_rows(), rows.batch.num_rows() * 8 * spelt.len()), Vec::new());
        for row in 0..rows.batch.num_rows() {
            line.clear();
            for ((array, column), values) in arrays().zip(&spelt) {
                if array.is_valid(row) {
                    let start = line.len();
                    values.write(row, &mut line);
                    self.finish(
                        &mut line,
                        start,
                        matches!(column.kind, ColumnType::String | ColumnType::Symbol | ColumnType::Char),
                    );
                }
                line.push(self.delimiter);
            }
            line.pop();
            // Readers pass over a line that is empty, or only delimiters.
            if line.len() < self.columns.len() {
                line.splice(0..0, *b"\"\"");
            }
            lines.append_value(&line);
        }
        Ok(rows.with_messages(lines.finish())?.into())
    }

    fn wrapping(&self) -> Wrapping {
        let mut head = Vec::new();
        for (place, column) in self.columns.iter().enumerate().filter(|_| self.header != Header::Never) {
            let start = head.len();
            head.extend(column.name.as_bytes());
            self.finish(&mut head, start, true);
            head.push(if place + 1 < self.columns.len() { self.delimiter } else { b'\n' });
        }
        let (content_types, wraps_each) = (["text/csv; charset=utf-8"; 2], self.header == Header::Always);
        Wrapping { extension: "csv", content_types, head, wraps_each, ..Wrapping::default() }
    }
}
