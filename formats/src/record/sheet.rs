//! Values are noted a row at a time, and parsed a column at a time.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, RecordBatch},
    error::ArrowError,
};
use weir_crds::ColumnType;

use super::{Datum, Reason, Wanted, is_list_of_text};
use crate::{
    Decoded, Rows,
    rows::{Flaw, Origin},
    value::{Builder, Cells, Span},
};

/// So many cells are noted before they are parsed: few enough that their text is still in the processor's cache.
const STRETCH: usize = 2048;
const LEAST_ROWS: usize = 64;
/// One record can hold many rows, as an array does.
const MAX_CELLS: usize = 1 << 24;

pub struct Sheet<'a> {
    pub wanted: &'a Wanted,
    /// The records.
    pub text: &'a [u8],
    /// Text that had to be made. Spans count it as following `text`.
    pub made: Vec<u8>,
    typed: Vec<u64>,
    /// Row after row, and where the last one starts.
    cells: Vec<Span>,
    row: usize,
    builders: Vec<Box<dyn Builder>>,
    records: Vec<Span>,
    flaws: Vec<Flaw>,
    /// One column's cells, and their text if any of it was made.
    column: Vec<Span>,
    gathered: Vec<u8>,
}

impl<'a> Sheet<'a> {
    pub fn new(wanted: &'a Wanted, text: &'a [u8], rows: usize) -> Self {
        let (made, typed, cells, row, flaws, column, gathered) = Default::default();
        let builders = wanted.parsers.iter().map(|parser| parser.builder(rows)).collect();
        Self {
            wanted,
            text,
            made,
            typed,
            cells,
            row,
            builders,
            records: Vec::with_capacity(rows),
            flaws,
            column,
            gathered,
        }
    }

    pub fn rows(&self) -> usize {
        self.records.len()
    }

    /// Reads one record, or several that stand or fall together. If that fails, `whole` is one bad record.
    #[inline(always)]
    pub fn read(&mut self, whole: Span, walk: impl FnOnce(&mut Self) -> Result<(), Reason>) {
        self.try_read(walk).unwrap_or_else(|reason| self.refuse(whole, reason));
    }

    /// A walk that fails leaves nothing behind.
    #[inline(always)]
    pub fn try_read(&mut self, walk: impl FnOnce(&mut Self) -> Result<(), Reason>) -> Result<(), Reason> {
        let (cells, records, flaws) = (self.cells.len(), self.records.len(), self.flaws.len());
        let outcome = walk(self);
        if outcome.is_err() {
            self.cells.truncate(cells);
            self.records.truncate(records);
            self.flaws.truncate(flaws);
        }
        if self.cells.len() >= STRETCH.max(LEAST_ROWS * self.builders.len()) {
            self.parse();
        }
        outcome
    }

    pub fn refuse(&mut self, record: Span, reason: Reason) {
        self.flaws.push(Flaw { record, cell: None, reason: reason.into() });
    }

    /// Refuses one row of a record that may have many.
    pub fn refuse_row(&mut self, row: Span, reason: Reason) -> Result<(), Reason> {
        self.check_room().map(|()| self.refuse(row, reason))
    }

    #[inline(always)]
    fn check_room(&self) -> Result<(), Reason> {
        const CELLS_OF_A_FLAW: usize = 32;
        match self.records.len() * self.builders.len() + self.flaws.len() * CELLS_OF_A_FLAW {
            0..=MAX_CELLS => Ok(()),
            _ => Err(format!("brings the values that are decoded at once past the limit of {MAX_CELLS}").into()),
        }
    }

    /// Starts a row of nulls.
    #[inline(always)]
    pub fn begin(&mut self) -> Result<(), Reason> {
        self.check_room()?;
        self.row = self.cells.len();
        self.cells.resize(self.row + self.builders.len(), Span::NULL);
        Ok(())
    }

    #[inline(always)]
    pub fn end(&mut self, record: Span) {
        self.records.push(record);
    }

    /// The cells of the row that has been begun.
    #[inline(always)]
    pub fn row(&mut self) -> &mut [Span] {
        &mut self.cells[self.row..]
    }

    #[inline(always)]
    pub fn is_null(&self, column: usize) -> bool {
        self.cells[self.row + column] == Span::NULL
    }

    #[inline(always)]
    pub fn set(&mut self, column: usize, text: Span) {
        self.cells[self.row + column] = text;
    }

    /// The span of what has been made since `made` had this length.
    pub fn made_since(&self, length: usize) -> Span {
        Span::new(self.text.len() + length, self.text.len() + self.made.len())
    }

    pub fn kind(&self, column: usize) -> &'a ColumnType {
        &self.wanted.columns[column].kind
    }

    #[inline(always)]
    pub fn put(&mut self, column: usize, datum: Datum) {
        let cell = match datum {
            Datum::Null => Span::NULL,
            Datum::Text(span) | Datum::Bytes(span) if !is_list_of_text(self.kind(column)) => span,
            _ if let Some(bits) = datum.bits_as(self.kind(column)) => {
                self.typed.push(bits);
                Span::typed(self.typed.len() - 1)
            }
            _ => {
                let start = self.made.len();
                datum.spell(self.kind(column), self.text, &mut self.made);
                self.made_since(start)
            }
        };
        self.set(column, cell);
    }

    /// Puts a value in each of the last `rows` rows.
    pub fn put_in_last(&mut self, rows: usize, column: usize, datum: Datum) {
        for back in 1..=rows {
            self.row = self.cells.len() - back * self.builders.len();
            self.put(column, datum);
        }
    }

    fn parse(&mut self) {
        let Self { text, made, typed, cells, builders, column, gathered, .. } = self;
        let width = builders.len().max(1);
        for (number, builder) in builders.iter_mut().enumerate() {
            column.clear();
            column.extend(cells.chunks_exact(width).map(|row| row[number]));
            let is_made = |span: &Span| span.is_text() && span.end as usize > text.len();
            if made.is_empty() || !column.iter().any(is_made) {
                builder.append(Cells { text, spans: column, typed });
                continue;
            }
            gathered.clear();
            for span in column.iter_mut().filter(|span| span.is_text()) {
                let (start, at) = (gathered.len(), span.range());
                gathered.extend(if is_made(span) {
                    &made[at.start - text.len()..at.end - text.len()]
                } else {
                    &text[at]
                });
                *span = Span::new(start, gathered.len());
            }
            builder.append(Cells { text: gathered, spans: column, typed });
        }
        made.clear();
        typed.clear();
        cells.clear();
    }

    /// Every row's values, with a null and a flaw for each that does not fit.
    pub fn columns(&mut self, flaws: &mut Vec<Flaw>) -> Result<Vec<ArrayRef>, ArrowError> {
        self.parse();
        flaws.append(&mut self.flaws);
        let columns = self.wanted.parsers.iter().zip(self.builders.drain(..));
        columns.map(|(parser, builder)| parser.finish(builder, &self.records, flaws)).collect()
    }

    pub fn finish(mut self, origin: Origin, ignored: Vec<String>) -> Result<Decoded, ArrowError> {
        let mut flaws = Vec::new();
        let batch = RecordBatch::try_new(self.wanted.schema.clone(), self.columns(&mut flaws)?)?;
        Ok(Decoded { ignored, ..Rows { batch, origin, records: Arc::new(self.records) }.sift(flaws)? })
    }
}
