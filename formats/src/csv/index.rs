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
    escapes: Vec<u32>,
    strays: Vec<u32>,
    has_quotes: bool,
    /// The last record opens a quote that never closes.
    unclosed: bool,
    spans: Vec<Span>,
    /// A copy of the text followed by unescaped fields, when there are any.
    unescaped: Vec<u8>,
}

#[inline(always)]
fn each_bit(mut bits: u64, mut visit: impl FnMut(u32)) {
    while bits != 0 {
        visit(bits.trailing_zeros());
        bits &= bits - 1;
    }
}

impl Index {
    /// Indexes the whole records at the start of `text`, and returns how many bytes they take. If `is_all`, the last
    /// record needs no line end.
    pub fn build(&mut self, text: &[u8], delimiter: u8, is_all: bool) -> usize {
        const GROUP: usize = 8;
        let Self { starts, record_ends, escapes, strays, .. } = self;
        starts.resize(starts.len().max(text.len() + 2 + GROUP), 0);
        [&mut *record_ends, escapes, strays].into_iter().for_each(Vec::clear);
        let (mut fields, mut quotes) = (0, 0);
        let unclosed = scan(
            text,
            delimiter,
            #[inline(always)]
            |block| {
                let base = block.base as u32;
                each_bit(block.record_ends, |bit| {
                    record_ends.push(fields as u32 + (block.separators << (63 - bit)).count_ones());
                });
                // Whole groups are written, past the last separator: a loop of a fixed length is not mispredicted.
                let (mut bits, mut at) = (block.separators, fields + 1);
                fields += bits.count_ones() as usize;
                while bits != 0 {
                    for start in &mut starts[at..at + GROUP] {
                        *start = base + bits.trailing_zeros() + 1;
                        bits &= bits.wrapping_sub(1);
                    }
                    at += GROUP;
                }
                quotes |= block.quotes;
                each_bit(block.escapes, |bit| escapes.push(base + bit));
                each_bit(block.strays, |bit| strays.push(base + bit));
                ControlFlow::Continue(())
            },
        );
        let taken = record_ends.last().map_or(0, |field| starts[*field as usize] as usize);
        let has_rest = is_all && taken < text.len();
        if has_rest {
            starts[fields + 1] = text.len() as u32 + 1;
            record_ends.push(fields as u32 + 1);
        }
        (self.has_quotes, self.unclosed) = (quotes != 0, unclosed && has_rest);
        self.unescaped.clear();
        if has_rest { text.len() } else { taken }
    }

    /// The numbers of each record's fields.
    pub fn records(&self) -> impl Iterator<Item = Range<usize>> {
        let mut first = 0;
        self.record_ends.iter().map(move |end| std::mem::replace(&mut first, *end as usize)..*end as usize)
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
            return Some("has text after a closing quote; a quote within a quoted field must be doubled");
        }
        (self.unclosed && self.record_ends.last() == Some(&(fields.end as u32)))
            .then_some("opens a quote that is never closed; the file may be cut short")
    }

    /// The values of `fields`, which are in order and have no quote fault. An empty field is null unless it is quoted.
    pub fn cells<'a>(&'a mut self, text: &'a [u8], fields: impl Iterator<Item = usize>) -> Cells<'a> {
        let Self { starts, spans, unescaped, .. } = self;
        spans.clear();
        spans.extend(fields.map(|field| {
            let span = Span { start: starts[field], end: starts[field + 1] - 1 };
            if span.start == span.end { Span::NULL } else { span }
        }));
        if self.has_quotes {
            for span in spans.iter_mut() {
                let quoted = u32::from(text.get(span.start as usize) == Some(&b'"'));
                *span = Span { start: span.start + quoted, end: span.end - quoted };
            }
        }
        let mut escapes = &self.escapes[..];
        for span in spans.iter_mut().filter(|span| **span != Span::NULL) {
            if escapes.is_empty() {
                break;
            }
            let mut before = |limit| escapes.split_off(..escapes.iter().take_while(|at| **at < limit).count());
            let (_, Some(within @ [_, ..])) = (before(span.start), before(span.end)) else { continue };
            if unescaped.is_empty() {
                unescaped.extend_from_slice(text);
            }
            let (start, mut from) = (unescaped.len(), span.start);
            for &until in within.iter().chain([&span.end]) {
                unescaped.extend_from_slice(&text[from as usize..until as usize]);
                from = until + 1;
            }
            *span = Span::new(start, unescaped.len());
        }
        Cells { text: if unescaped.is_empty() { text } else { unescaped }, spans }
    }
}
