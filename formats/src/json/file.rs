//! How a file's documents are laid out, and where it may be cut.

use std::sync::Arc;

use arrow::{datatypes::Schema, error::ArrowError};
use weir_crds::Column;

use super::{
    Parser,
    parse::lines_of,
    scan::{self, blanks, byte},
};
use crate::{
    Chunk, Decoded, Decoder, Format, Frame, Opened, Sort, Wanted,
    file::{HEAD_BYTES, frame_lines, mark_length, most_rows},
    record::{Binding, Sheet},
    rows::Origin,
    value::{Marks, Span, as_text, is_open_to_doubt, settle},
};

const GLIMPSE_BYTES: usize = 8 << 10;

pub struct JsonDecoder {
    pub wanted: Arc<Wanted>,
    pub decode_each: bool,
}

struct JsonFile {
    wanted: Arc<Wanted>,
    layout: Layout,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Layout {
    Lines,
    /// Documents that run over lines, or share them.
    Documents,
    Array,
}

impl Decoder for JsonDecoder {
    fn head_bytes(&self) -> usize {
        HEAD_BYTES
    }

    fn open(&self, head: &[u8], is_all: bool) -> Result<Opened, String> {
        let skipped = mark_length(head);
        let (text, start) = (&head[skipped..], blanks(&head[skipped..], 0));
        Sort::require_text(&text[..text.len().min(64)])?;
        let line_end = memchr::memchr(b'\n', &text[start..]).map_or(text.len(), |length| start + length);
        let inside = blanks(text, start + 1);
        let layout = match (byte(text, start), scan::value(text, start, 0)) {
            _ if self.decode_each => Layout::Lines,
            // A log's first line may start with a bracket too.
            (b'[', Err((at, _))) if at == inside && at < text.len() => Layout::Lines,
            // Where the records are arrays, only an array of arrays holds them.
            (b'[', _) if self.wanted.is_by_index() && !b"[]".contains(&byte(text, inside)) => Layout::Lines,
            (b'[', _) => Layout::Array,
            (b'{', Ok(end)) if end > line_end || (line_end == text.len() && blanks(text, end) < line_end) => {
                Layout::Documents
            }
            (b'{', Err((at, _))) if (at >= text.len() && !is_all) || inside > line_end => Layout::Documents,
            _ => Layout::Lines,
        };
        let file = JsonFile { wanted: self.wanted.clone(), layout }.settled(text, is_all)?;
        // The first few records nearly always have every key, and spare the rest from being read twice.
        let glimpse = &text[..text.len().min(GLIMPSE_BYTES)];
        if file.check_keys(glimpse, false) != Some(Ok(())) {
            let hint = if is_all { "" } else { "starts with a MiB that " };
            file.check_keys(text, is_all).transpose().map_err(|fault| format!("{hint}{fault}"))?;
        }
        Ok(Opened { format: Arc::new(file), body: (skipped, 1), ignored: Vec::new() })
    }
}

/// In a file that is not read by lines: where the next record starts, and the last mark that stood before it. A chunk
/// starts where the file does or right after a record, so this needs no memory of the chunks before.
fn next_record(text: &[u8], mut at: usize) -> (Option<usize>, Option<u8>) {
    let mut mark = None;
    loop {
        at = blanks(text, at);
        match (text.get(at), mark) {
            (Some(&found @ (b',' | b']')), _) | (Some(&found @ b'['), None | Some(b']')) => mark = Some(found),
            (found, _) => return (found.map(|_| at), mark),
        }
        at += 1;
    }
}

impl JsonFile {
    /// With its dates read as this file writes them. JSON has just one way to write a number.
    fn settled(self, text: &[u8], is_all: bool) -> Result<Self, String> {
        let of = |columns: &[Column]| {
            let wanted = Wanted::new(columns, &[], false).map_err(|fault| fault.message)?;
            Ok::<_, String>(Self { wanted: wanted.into(), layout: self.layout })
        };
        let is_doubted = |column: &&Column| column.kind.has_date() && is_open_to_doubt(column, Marks::Usual);
        let dates: Vec<_> = self.wanted.columns.iter().filter(is_doubted).collect();
        let texts: Vec<_> = dates.iter().copied().map(as_text).collect();
        let settled = settle(&dates, &of(&texts)?, (text, is_all), (Marks::Usual, false))?;
        if settled.iter().all(|it| it.format.is_none()) {
            return Ok(self);
        }
        let mut settled = settled.into_iter();
        let column = |column| {
            if is_doubted(&column) { settled.next().unwrap_or_default().column(column) } else { column.clone() }
        };
        of(&self.wanted.columns.iter().map(column).collect::<Vec<_>>())
    }

    /// `None` if there is no record to go by.
    fn check_keys(&self, text: &[u8], is_all: bool) -> Option<Result<(), String>> {
        let mut end = 0;
        while let Some(frame) = self.frame(&text[end..], is_all).filter(|frame| frame.bytes > 0) {
            end += frame.bytes;
        }
        let (sheet, keys) = self.read(&text[..end], 0, false);
        (sheet.rows() > 0).then(|| keys.require(&self.wanted))
    }

    fn read<'a>(&'a self, text: &'a [u8], rows: usize, is_last: bool) -> (Sheet<'a>, Binding) {
        let (mut sheet, mut parser) = (Sheet::new(&self.wanted, text, rows), Parser::new(&self.wanted));
        if self.layout == Layout::Lines {
            parser.lines(&mut sheet, Span::new(0, text.len()), |_, _| ());
            return (sheet, parser.binding());
        }
        let (mut at, mut last_mark) = (0, None);
        while let (Some(start), mark) = next_record(text, at) {
            // A sound record with brackets ends where the framer says. Any other must be measured before it is read.
            let (rest, has_brackets) = (Span::new(start, text.len()), b"{[".contains(&text[start]));
            last_mark = mark;
            if has_brackets && sheet.try_read(|sheet| parser.row(sheet, start, rest).map(|end| at = end)).is_ok() {
                continue;
            }
            let is_closed = !is_last || scan::value(text, start, 0) == Ok(text.len());
            let Some(end) = scan::extent(text, start).or(is_closed.then_some(text.len())) else {
                // It may have swallowed good records, so each of its lines counts as a bad one.
                for line in lines_of(text, rest) {
                    sheet.refuse(line, "is part of a record that is never closed; the file may be cut short".into());
                }
                return (sheet, parser.binding());
            };
            let record = Span::new(start, end);
            sheet.read(record, |sheet| match parser.row(sheet, start, record)? {
                read if read == end => Ok(()),
                _ => Err("is not JSON".into()),
            });
            at = end;
        }
        let last_mark = next_record(text, at).1.or(last_mark);
        if is_last && (last_mark == Some(b'[') || (last_mark == Some(b',') && self.layout == Layout::Array)) {
            let reason = "ends an array that is never closed; the file may be cut short";
            sheet.refuse(Span::new(at, text.len()), reason.into());
        }
        (sheet, parser.binding())
    }
}

impl Format for JsonFile {
    fn frame(&self, text: &[u8], is_all: bool) -> Option<Frame> {
        let (most, line_ends) = (most_rows(self.schema()), |end| memchr::memchr_iter(b'\n', &text[..end]));
        if self.layout == Layout::Lines {
            return frame_lines(text, is_all, most);
        }
        let ends = std::iter::successors(Some(0), |at| scan::extent(text, next_record(text, *at).0?));
        // The last chunk must show whether the array ends.
        let (records, end) =
            ends.take(most + 1).take_while(|end| *end == 0 || blanks(text, *end) < text.len()).enumerate().last()?;
        let bytes = if is_all && records < most { text.len() } else { end };
        (bytes > 0).then(|| Frame { bytes, lines: line_ends(bytes).count() })
    }

    fn schema(&self) -> &Schema {
        &self.wanted.schema
    }

    fn decode(&self, chunk: Chunk) -> Result<Decoded, ArrowError> {
        let rows = (chunk.lines + 1).min(most_rows(self.schema()));
        let (sheet, keys) = self.read(&chunk.bytes, rows, chunk.is_last);
        sheet.finish(Origin::Lines(chunk.clone()), keys.ignored)
    }
}
