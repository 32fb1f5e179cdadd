//! The positions of the fields and records in a stretch of text.

use std::ops::{ControlFlow, Range};

use super::scan::scan;
use crate::value::{Cells, Span};

/// Built again for each stretch, in the same buffers.
#[derive(Default)]
pub struct Index {
    /// Where each field starts. It ends one byte before the next one starts.
    starts: Vec<u32>,
    /// For each record, the number of the field after its last.
    record_ends: Vec<u32>,
    records: usize,
    escapes: Vec<Escape>,
    strays: Vec<u32>,
    has_quotes: bool,
    /// The last record opens a quote that never closes.
    unclosed: bool,
    spans: Vec<Span>,
    /// A copy of the text followed by unescaped fields, when there are any.
    unescaped: Vec<u8>,
}

/// The second quote of a doubled pair.
struct Escape {
    at: u32,
    field: u32,
    /// The field's place in its record.
    place: u32,
}

#[inline(always)]
fn each_bit(mut bits: u64, mut visit: impl FnMut(u32)) {
    while bits != 0 {
        visit(bits.trailing_zeros());
        bits &= bits - 1;
    }
}

/// Writes a value for each set bit, and gives their number. Whole groups are written, past the last bit, because a
/// loop of a fixed length is not mispredicted.
#[inline(always)]
fn write_each<const GROUP: usize>(mut bits: u64, out: &mut [u32], value: impl Fn(u32) -> u32) -> usize {
    let (count, mut at) = (bits.count_ones() as usize, 0);
    loop {
        for slot in &mut out[at..at + GROUP] {
            *slot = value(bits.trailing_zeros());
            bits &= bits.wrapping_sub(1);
        }
        at += GROUP;
        if bits == 0 {
            return count;
        }
    }
}

impl Index {
    /// Indexes the whole records at the start of `text`, and returns how many bytes they take. If `is_all`, the last
    /// record needs no line end.
    pub fn build(&mut self, text: &[u8], delimiter: u8, is_all: bool) -> usize {
        let Self { starts, record_ends, escapes, strays, .. } = self;
        for buffer in [&mut *starts, record_ends] {
            buffer.resize(buffer.len().max(text.len() + 16), 0);
        }
        escapes.clear();
        strays.clear();
        let (mut fields, mut records, mut quotes) = (0, 0, 0);
        let unclosed = scan(
            text,
            delimiter,
            #[inline(always)]
            |block| {
                let base = block.base as u32;
                let fields_through = |bit: u32| fields as u32 + (block.separators << (63 - bit % 64)).count_ones();
                records += write_each::<2>(block.record_ends, &mut record_ends[records..], fields_through);
                if block.escapes | block.strays != 0 {
                    each_bit(block.escapes, |bit| {
                        escapes.push(Escape { at: base + bit, field: fields_through(bit), place: 0 })
                    });
                    each_bit(block.strays, |bit| strays.push(base + bit));
                }
                fields += write_each::<8>(block.separators, &mut starts[fields + 1..], |bit| base + bit + 1);
                quotes |= block.quotes;
                ControlFlow::Continue(())
            },
        );
        let taken = record_ends[..records].last().map_or(0, |field| starts[*field as usize] as usize);
        let has_rest = is_all && taken < text.len();
        if has_rest {
            starts[fields + 1] = text.len() as u32 + 1;
            record_ends[records] = fields as u32 + 1;
        }
        let (mut ends, mut first) = (record_ends[..records].iter().peekable(), 0);
        for Escape { field, place, .. } in escapes {
            while let Some(end) = ends.next_if(|end| **end <= *field) {
                first = *end;
            }
            *place = *field - first;
        }
        self.records = records + usize::from(has_rest);
        (self.has_quotes, self.unclosed) = (quotes != 0, unclosed && has_rest);
        self.unescaped.clear();
        if has_rest { text.len() } else { taken }
    }

    /// The numbers of each record's fields.
    pub fn records(&self) -> impl Iterator<Item = Range<usize>> {
        let mut first = 0;
        self.record_ends[..self.records]
            .iter()
            .map(move |end| std::mem::replace(&mut first, *end as usize)..*end as usize)
    }

    /// The text from the first of some fields to the last.
    #[inline(always)]
    pub fn extent(&self, fields: Range<usize>) -> Span {
        Span { start: self.starts[fields.start], end: self.starts[fields.end] - 1 }
    }

    /// True if nothing is in these fields, not even quotes.
    #[inline(always)]
    pub fn are_empty(&self, fields: Range<usize>) -> bool {
        (self.starts[fields.end] - self.starts[fields.start]) as usize == fields.len()
    }

    /// What is wrong with a record's quotes.
    #[inline(always)]
    pub fn quote_fault(&self, fields: Range<usize>) -> Option<&'static str> {
        if !self.unclosed && self.strays.is_empty() {
            return None;
        }
        let Span { start, end } = self.extent(fields.clone());
        if self.strays.get(self.strays.partition_point(|stray| *stray < start)).is_some_and(|stray| *stray < end) {
            return Some(
                "is part of a record with text after a closing quote; a quote within a quoted field must be doubled",
            );
        }
        (self.unclosed && self.record_ends[..self.records].last() == Some(&(fields.end as u32)))
            .then_some("lies within a quote that is never closed; the file may be cut short")
    }

    /// The values at one place in the records that start with `firsts`, which are in order and have no quote fault.
    /// An empty field is null unless it is quoted.
    pub fn cells<'a>(&'a mut self, text: &'a [u8], firsts: &[u32], place: u32) -> Cells<'a> {
        let Self { starts, spans, unescaped, .. } = self;
        let extent = |first: &u32| {
            let ends = &starts[(first + place) as usize..][..2];
            Span { start: ends[0], end: ends[1] - 1 }
        };
        // Written without a branch, since nulls and quotes come and go at random.
        let unless_empty = |span: Span, quotes: u32| {
            let null = u32::from(span.start == span.end).wrapping_neg();
            Span { start: (span.start + quotes) | null, end: span.end.wrapping_sub(quotes) | null }
        };
        spans.clear();
        if self.has_quotes {
            let quotes = |span: Span| u32::from(text.get(span.start as usize) == Some(&b'"'));
            spans.extend(firsts.iter().map(extent).map(|span| unless_empty(span, quotes(span))));
        } else {
            spans.extend(firsts.iter().map(|first| unless_empty(extent(first), 0)));
        }
        let before = |field: Option<u32>| self.escapes.partition_point(|escape| Some(escape.field) < field);
        let among =
            before(firsts.first().map(|first| first + place))..before(firsts.last().map(|last| last + place + 1));
        for escapes in self.escapes[among].chunk_by(|a, b| a.field == b.field).filter(|it| it[0].place == place) {
            let Ok(row) = firsts.binary_search(&(escapes[0].field - place)) else { continue };
            if unescaped.is_empty() {
                unescaped.extend_from_slice(text);
            }
            let (start, mut from) = (unescaped.len(), spans[row].start);
            for until in escapes.iter().map(|escape| escape.at).chain([spans[row].end]) {
                unescaped.extend_from_slice(&text[from as usize..until as usize]);
                from = until + 1;
            }
            spans[row] = Span::new(start, unescaped.len());
        }
        Cells { text: if unescaped.is_empty() { text } else { unescaped }, spans, typed: &[] }
    }
}
