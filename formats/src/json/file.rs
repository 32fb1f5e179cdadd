//! How a file's documents are laid out, and where it may be cut.

use std::sync::Arc;

use arrow::{datatypes::Schema, error::ArrowError};

use super::{
    Parser,
    scan::{self, blanks, byte},
};
use crate::{
    Chunk, Decoded, Decoder, Format, Frame, Opened, Wanted,
    format::{mark_length, most_rows},
    record::{Binding, Sheet},
    rows::Origin,
    value::Span,
};

/// A key that no record has within this many bytes counts as one that the file lacks.
const HEAD_BYTES: usize = 1 << 20;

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
        if text.iter().take(64).any(|byte| *byte == 0) {
            return Err("is not UTF-8 text: it may be compressed or UTF-16; save it as JSON in UTF-8".into());
        }
        let line_end = memchr::memchr(b'\n', &text[start..]).map_or(text.len(), |length| start + length);
        let layout = match (byte(text, start), scan::value(text, start, 0)) {
            _ if self.decode_each => Layout::Lines,
            (b'[', _) => Layout::Array,
            (b'{', Ok(end)) if end > line_end || byte(&text[..line_end], blanks(text, end)) == b'{' => {
                Layout::Documents
            }
            (b'{', Err((at, _))) if (at >= text.len() && !is_all) || blanks(text, start + 1) > line_end => {
                Layout::Documents
            }
            _ => Layout::Lines,
        };
        let file = JsonFile { wanted: self.wanted.clone(), layout };
        let sample = file.frame(text, is_all).map_or(0, |frame| frame.bytes);
        let (sheet, keys) = file.read(&text[..sample], 0, false);
        if sheet.rows() > 0 {
            let hint = if sample < text.len() || !is_all { "starts with a stretch that " } else { "" };
            keys.require(&self.wanted).map_err(|fault| format!("{hint}{fault}"))?;
        }
        Ok(Opened { format: Arc::new(file), body: (skipped, 1), ignored: Vec::new() })
    }
}

/// Steps over what stands between the records of a file that is not read by lines.
struct Between {
    in_array: bool,
}

impl Between {
    /// A chunk starts where the file does, or right after a record.
    fn new(text: &[u8], layout: Layout) -> Self {
        let first = byte(text, blanks(text, 0));
        Self { in_array: first != b'[' && (layout == Layout::Array || matches!(first, b',' | b']')) }
    }

    fn next_record(&mut self, text: &[u8], mut at: usize) -> Option<usize> {
        loop {
            at = blanks(text, at);
            match (text.get(at)?, self.in_array) {
                (b'[', false) | (b']', true) => self.in_array = !self.in_array,
                (b',', true) => {}
                _ => return Some(at),
            }
            at += 1;
        }
    }
}

impl JsonFile {
    fn read<'a>(&'a self, text: &'a [u8], rows: usize, is_last: bool) -> (Sheet<'a>, Binding) {
        let (mut sheet, mut parser) = (Sheet::new(&self.wanted, text, rows), Parser::new(&self.wanted));
        if self.layout == Layout::Lines {
            parser.lines(&mut sheet, Span::new(0, text.len()), |_, _| ());
            return (sheet, parser.binding());
        }
        let (mut between, mut at) = (Between::new(text, self.layout), 0);
        while let Some(start) = between.next_record(text, at) {
            // Only a broken record needs to be measured before it is read.
            let rest = Span::new(start, text.len());
            if sheet.try_read(|sheet| parser.row(sheet, start, rest).map(|end| at = end)).is_err() {
                at = scan::extent(text, start).unwrap_or(text.len());
                let record = Span::new(start, at);
                sheet.read(record, |sheet| parser.documents(sheet, record));
                between.in_array &= at < text.len() || !is_last;
            }
        }
        if is_last && between.in_array {
            sheet.refuse(
                Span::new(at, text.len()),
                "ends an array that is never closed; the file may be cut short".into(),
            );
        }
        (sheet, parser.binding())
    }
}

impl Format for JsonFile {
    fn frame(&self, text: &[u8], is_all: bool) -> Option<Frame> {
        let (most, line_ends) = (most_rows(self.schema()), |end| memchr::memchr_iter(b'\n', &text[..end]));
        let (records, end) = match self.layout {
            Layout::Lines => match line_ends(text.len()).count() {
                lines if lines > most => (most, line_ends(text.len()).nth(most - 1)? + 1),
                lines if is_all => return Some(Frame { bytes: text.len(), lines }),
                lines => return Some(Frame { bytes: line_ends(text.len()).next_back()? + 1, lines }),
            },
            layout => {
                let mut between = Between::new(text, layout);
                let ends = std::iter::successors(Some(0), |at| scan::extent(text, between.next_record(text, *at)?));
                // The last chunk must have the end of the array in it, or show that there is none.
                ends.take(most + 1).take_while(|end| *end < text.len()).enumerate().last()?
            }
        };
        let bytes = if is_all && records < most { text.len() } else { end };
        (bytes > 0).then(|| Frame { bytes, lines: line_ends(bytes).count() })
    }

    fn schema(&self) -> &Schema {
        &self.wanted.schema
    }

    fn decode(&self, chunk: Chunk) -> Result<Decoded, ArrowError> {
        let rows = (chunk.lines + 1).min(most_rows(self.schema()));
        let (sheet, keys) = self.read(&chunk.bytes, rows, chunk.is_last);
        sheet.finish(Origin::Text(chunk.clone()), keys.ignored)
    }
}
