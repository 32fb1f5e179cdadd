use std::{ops::ControlFlow, sync::Arc};

use arrow::{
    array::{RecordBatch, new_null_array},
    datatypes::SchemaRef,
    error::ArrowError,
};

use super::{index::Index, scan::scan};
use crate::{Chunk, Decoded, Rows, ValueParser, arrow_type, rows::Flaw, value::Span};

/// How much text is indexed and parsed at a time: little enough to stay in the processor's cache.
const STRETCH: usize = 32 << 10;
/// Bounds what one chunk can turn into, however short its records are.
const MAX_LINES: usize = 1 << 15;

/// How one file's fields map to columns.
#[derive(Debug)]
pub struct Layout {
    pub(super) delimiter: u8,
    /// How many fields a record has.
    pub(super) width: usize,
    /// Each column, and its field if the file has it.
    pub(super) columns: Vec<(ValueParser, Option<usize>)>,
    pub(super) schema: SchemaRef,
}

/// The extent of some whole records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame {
    pub bytes: usize,
    pub lines: usize,
}

impl Layout {
    /// The whole records at the start of `text`, if there are any. `is_all` says that the file ends with it.
    pub fn frame(&self, text: &[u8], is_all: bool) -> Option<Frame> {
        // The LF of a CRLF may be still to come.
        let text =
            if is_all { text } else { &text[..text.iter().rposition(|byte| *byte != b'\r').map_or(0, |at| at + 1)] };
        let (mut last, mut lines, mut is_full) = (None, 0, false);
        scan(
            text,
            self.delimiter,
            #[inline(always)]
            |block| {
                if block.record_ends != 0 {
                    let after = block.record_ends.leading_zeros();
                    let lines = lines + (block.line_ends << after).count_ones() as usize;
                    last = Some(Frame { bytes: block.base + 64 - after as usize, lines });
                    is_full = lines >= MAX_LINES;
                }
                lines += block.line_ends.count_ones() as usize;
                if is_full { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            },
        );
        if is_all && !is_full {
            return Some(Frame { bytes: text.len(), lines });
        }
        let splits_crlf = |frame: &Frame| text.get(frame.bytes - 1..=frame.bytes) == Some(b"\r\n");
        last.map(|frame| Frame { bytes: frame.bytes + usize::from(splits_crlf(&frame)), ..frame })
    }

    pub fn decode(&self, chunk: Chunk) -> Result<Decoded, ArrowError> {
        let rows = chunk.lines.min(chunk.bytes.len() / self.width) + 1;
        let mut builders: Vec<_> =
            self.columns.iter().map(|(parser, field)| field.map(|field| (field, parser.builder(rows)))).collect();
        let (mut records, mut flaws) = (Vec::with_capacity(rows), Vec::new());
        let (mut index, mut first_fields) = (Index::default(), Vec::new());
        // Wide records get a longer stretch, so that each column's loop still runs for some rows.
        let usual = STRETCH.max(self.width * 1024);
        let (mut done, mut stretch) = (0, usual);
        while done < chunk.bytes.len() {
            let rest = &chunk.bytes[done..];
            let text = &rest[..rest.len().min(stretch)];
            let taken = index.build(text, self.delimiter, text.len() == rest.len());
            first_fields.clear();
            for fields in index.records().filter(|fields| !index.are_empty(fields.clone())) {
                let within = index.extent(fields.clone()).range();
                let record = Span::new(done + within.start, done + within.end);
                if fields.len() == self.width && index.quote_fault(fields.clone()).is_none() {
                    first_fields.push(fields.start);
                    records.push(record);
                } else if let Some(reason) = self.fault(&index, fields.clone()) {
                    if !text[within].trim_ascii().is_empty() {
                        flaws.push(Flaw { record, cell: None, reason });
                    }
                } else {
                    first_fields.push(fields.start);
                    records.push(record);
                }
            }
            for (field, builder) in builders.iter_mut().flatten() {
                builder.append(index.cells(text, first_fields.iter().map(|first| first + *field)));
            }
            (done, stretch) = (done + taken, if taken == 0 { stretch * 2 } else { usual });
        }
        let finish = |((parser, _), builder): (&(ValueParser, _), Option<(_, _)>)| match builder {
            Some((_, builder)) => parser.finish(builder, &records, &mut flaws),
            None => Ok(new_null_array(&arrow_type(parser.kind()), records.len())),
        };
        let columns = self.columns.iter().zip(builders).map(finish).collect::<Result<_, _>>()?;
        Rows { batch: RecordBatch::try_new(self.schema.clone(), columns)?, chunk, records: Arc::new(records) }
            .sift(flaws)
    }

    /// What is wrong with a record. Delimiters left over at its end are not.
    #[cold]
    fn fault(&self, index: &Index, fields: std::ops::Range<usize>) -> Option<Arc<str>> {
        let (found, width) = (fields.len(), self.width);
        match index.quote_fault(fields.clone()) {
            Some(fault) => Some(fault.into()),
            None if found >= width && index.are_empty(fields.start + width..fields.end) => None,
            None => Some(format!("has {found} field{}, not {width}", if found == 1 { "" } else { "s" }).into()),
        }
    }
}
