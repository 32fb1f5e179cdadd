use std::{ops::ControlFlow, sync::Arc};

use arrow::{
    array::{RecordBatch, new_null_array},
    datatypes::{Schema, SchemaRef},
    error::ArrowError,
};

use super::{index::Index, padding, scan::scan};
use crate::{
    Chunk, Decoded, Format, Frame, Rows, ValueParser, arrow_type, most_rows,
    rows::{Flaw, Origin},
    value::Span,
};

/// How much text is indexed and parsed at a time: little enough to stay in the processor's cache.
const STRETCH: usize = 32 << 10;
/// How many lines of a record with a broken quote are each a bad record. The rest are one more.
const MAX_LINES: usize = 1 << 15;

/// How one file's fields map to columns.
#[derive(Debug)]
pub struct Layout {
    pub(super) delimiter: u8,
    pub(super) is_padded: bool,
    /// How many fields a record has.
    pub(super) width: usize,
    /// Each column, and its field if the file has it.
    pub(super) columns: Vec<(ValueParser, Option<usize>)>,
    pub(super) schema: SchemaRef,
}

impl Format for Layout {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn frame(&self, text: &[u8], is_all: bool) -> Option<Frame> {
        // The LF of a CRLF may be still to come.
        let text =
            if is_all { text } else { &text[..text.iter().rposition(|byte| *byte != b'\r').map_or(0, |at| at + 1)] };
        // An empty field in place of each space moves no record's end.
        let padded = self.is_padded.then(|| padding::replaced(text, self.delimiter, Some(self.delimiter)));
        let text = padded.as_deref().unwrap_or(text);
        // Of the last block that ends a record: its start and record ends, its line ends, and the lines before it.
        let (mut last, mut lines) = ((0, 0, 0, 0), 0);
        let max_lines = most_rows(&self.schema) as u64;
        scan(
            text,
            self.delimiter,
            #[inline(always)]
            |block| {
                let pick =
                    |here: u64, earlier: u64| std::hint::select_unpredictable(block.record_ends != 0, here, earlier);
                last = (
                    pick(block.base as u64, last.0),
                    pick(block.record_ends, last.1),
                    pick(block.line_ends, last.2),
                    pick(lines, last.3),
                );
                lines += u64::from(block.line_ends.count_ones());
                if last.3 >= max_lines { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            },
        );
        let (base, record_ends, line_ends, lines_before) = last;
        if is_all && lines_before < max_lines {
            return Some(Frame { bytes: text.len(), lines: lines as usize });
        }
        let after = Some(record_ends.leading_zeros()).filter(|after| *after < 64)?;
        let bytes = base as usize + 64 - after as usize;
        let splits_crlf = text.get(bytes - 1..=bytes) == Some(b"\r\n");
        Some(Frame {
            bytes: bytes + usize::from(splits_crlf),
            lines: lines_before as usize + (line_ends << after).count_ones() as usize,
        })
    }

    fn decode(&self, mut chunk: Chunk) -> Result<Decoded, ArrowError> {
        if self.is_padded {
            chunk.bytes = padding::replaced(&chunk.bytes, self.delimiter, None).into();
        }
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
                let is_plain = fields.len() == self.width && index.quote_fault(fields.clone()).is_none();
                match if is_plain { None } else { self.fault(&index, fields.clone()) } {
                    None => {
                        first_fields.push(fields.start as u32);
                        records.push(record);
                    }
                    Some(_) if text[within.clone()].trim_ascii().is_empty() => {}
                    // A broken quote may have swallowed good records, so each of its lines counts as a bad one.
                    Some(reason) if index.quote_fault(fields).is_some() => {
                        let lines = text[within].split(|byte| b"\r\n".contains(byte)).scan(
                            record.range().start,
                            |start, line| {
                                Some(Span::new(*start, std::mem::replace(start, *start + line.len() + 1) + line.len()))
                            },
                        );
                        let mut lines = lines.filter(|line| line.start < line.end).map(|record| Flaw {
                            record,
                            cell: None,
                            reason: reason.clone(),
                        });
                        flaws.extend(lines.by_ref().take(MAX_LINES));
                        flaws.extend(
                            lines.next().map(|rest| Flaw { record: Span { end: record.end, ..rest.record }, ..rest }),
                        );
                    }
                    Some(reason) => flaws.push(Flaw { record, cell: None, reason }),
                }
            }
            for (field, builder) in builders.iter_mut().flatten() {
                builder.append(index.cells(text, &first_fields, *field as u32));
            }
            (done, stretch) = (done + taken, if taken == 0 { stretch * 2 } else { usual });
        }
        let finish = |((parser, _), builder): (&(ValueParser, _), Option<(_, _)>)| match builder {
            Some((_, builder)) => parser.finish(builder, &records, &mut flaws),
            None => Ok(new_null_array(&arrow_type(parser.kind()), records.len())),
        };
        let columns = self.columns.iter().zip(builders).map(finish).collect::<Result<_, _>>()?;
        Rows {
            batch: RecordBatch::try_new(self.schema.clone(), columns)?,
            origin: Origin::Text(chunk),
            records: Arc::new(records),
        }
        .sift(flaws)
    }
}

impl Layout {
    /// What is wrong with a record. Delimiters left over at its end are not.
    #[cold]
    pub(super) fn fault(&self, index: &Index, fields: std::ops::Range<usize>) -> Option<Arc<str>> {
        let (found, width) = (fields.len(), self.width);
        match index.quote_fault(fields.clone()) {
            Some(fault) => Some(fault.into()),
            None if found >= width && index.are_empty(fields.start + width..fields.end) => None,
            None => Some(format!("has {found} field{}, not {width}", if found == 1 { "" } else { "s" }).into()),
        }
    }
}
