//! Objects mostly repeat the keys of those before them, in order. So each key remembers the one that followed it, and
//! one comparison usually takes the parser from the end of a value to the start of the next.

use foldhash::HashMap;
use weir_crds::ColumnType;
use wide::u8x16;

use super::scan::{self, lanes};
use crate::{
    record::{Binding, Wanted},
    value::Span,
};

/// A key as it was written, with the brace or comma before it and the colon after.
pub struct Lead {
    bytes: [u8x16; 2],
    /// A bit for each of those bytes. None are set if it has too many, and then it is never skimmed.
    mask: u32,
    pub length: usize,
    /// The lead that last came next, and the other that did before that.
    next: [usize; 2],
    pub target: Target,
}

#[derive(Clone, Copy)]
pub struct Target {
    pub place: Option<usize>,
    /// The key is only like the place's name, so it gives way to one that is the same.
    pub gives_way: bool,
    /// The one column that takes the value's text as it is, or else one of the two values below.
    column: usize,
}

const NO_COLUMN: usize = usize::MAX;
const NOT_SO_SIMPLE: usize = usize::MAX - 1;

pub struct Keys<'a> {
    wanted: &'a Wanted,
    /// Each place starts with a lead of its own number, which stands for the start of its object.
    pub leads: Vec<Lead>,
    written: Vec<&'a [u8]>,
    known: HashMap<(usize, &'a [u8]), usize>,
    pub binding: Binding,
}

impl Lead {
    fn new(written: &[u8], target: Target) -> Self {
        let mask = if (1..=32).contains(&written.len()) { u32::MAX >> (32 - written.len()) } else { 0 };
        Self { bytes: [lanes(written, 0), lanes(written, 16)], mask, length: written.len(), next: [0; 2], target }
    }
}

impl Target {
    pub fn is_simple(self) -> bool {
        self.column != NOT_SO_SIMPLE
    }
}

impl<'a> Keys<'a> {
    pub fn new(wanted: &'a Wanted) -> Self {
        let leads = wanted
            .places
            .iter()
            .map(|_| Lead::new(b"", Target { place: None, gives_way: false, column: NO_COLUMN }))
            .collect();
        Self {
            wanted,
            leads,
            written: vec![&[]; wanted.places.len()],
            known: HashMap::default(),
            binding: Binding::default(),
        }
    }

    /// Either lead that has lately followed `last`, if `text` starts with it.
    #[inline(always)]
    pub fn recall(&mut self, last: usize, text: &[u8]) -> Option<usize> {
        let is_it = |lead: &usize| !self.written[*lead].is_empty() && text.starts_with(self.written[*lead]);
        let found = self.leads[last].next.into_iter().find(is_it)?;
        Some(self.follow(last, found))
    }

    fn follow(&mut self, last: usize, found: usize) -> usize {
        let next = &mut self.leads[last].next;
        *next = if next[0] == found { *next } else { [found, next[0]] };
        found
    }

    /// The lead that followed `last` before, if it is the one at `at`.
    #[inline(always)]
    fn predict(&self, last: usize, text: &[u8], at: usize) -> Option<usize> {
        let next = self.leads[last].next[0];
        let Lead { bytes, mask, .. } = &self.leads[next];
        let same = |half: usize| lanes(text, at + 16 * half).simd_eq(bytes[half]).to_bitmask();
        (*mask != 0 && (same(0) | same(1) << 16) & mask == *mask).then_some(next)
    }

    /// Takes members for as long as each key is the predicted one and its value a simple one. Gives the last lead
    /// that was taken, and where its value ended.
    #[inline(always)]
    pub fn skim(&self, mut last: usize, text: &[u8], mut at: usize, limit: usize, row: &mut [Span]) -> (usize, usize) {
        while at < limit
            && let Some(ahead) = text.get(at..).and_then(<[u8]>::first_chunk::<64>)
            && let Some(next) = self.predict(last, ahead, 0)
            && let Lead { length, target: Target { column, gives_way, .. }, .. } = self.leads[next]
            && column != NOT_SO_SIMPLE
            && let Some(value) = ahead.get(length..).and_then(<[u8]>::first_chunk::<32>)
        {
            let start = at + length;
            let (cell, end) = match value {
                [b'"', ..] => match scan::plain_text(text, start + 1) {
                    end if scan::byte(text, end) == b'"' => (Span::new(start + 1, end), end + 1),
                    _ => break,
                },
                _ if let Some(length) = scan::short_number(value) => (Span::new(start, start + length), start + length),
                [b'n', b'u', b'l', b'l', ..] => (Span::NULL, start + 4),
                // These two come at random, so they are told apart without a branch.
                _ => {
                    let is_false = value.starts_with(b"false");
                    if !(is_false | value.starts_with(b"true")) {
                        break;
                    }
                    (Span::new(start, start + 4 + usize::from(is_false)), start + 4 + usize::from(is_false))
                }
            };
            if let Some(known) = row.get_mut(column).filter(|known| !gives_way || **known == Span::NULL) {
                *known = cell;
            }
            (last, at) = (next, end);
        }
        (last, at)
    }

    /// The lead that is `written` in an object at `parent`.
    pub fn learn(&mut self, last: usize, parent: usize, written: &'a [u8]) -> usize {
        let Self { wanted, leads, written: all, known, binding } = self;
        let found = *known.entry((parent, written)).or_insert_with(|| {
            let (mut name, quote) = (Vec::new(), memchr::memchr(b'"', written).unwrap_or_default());
            let _ = scan::string(written, quote + 1, |piece| name.extend(piece));
            let name = String::from_utf8_lossy(&name);
            let same = wanted.named(parent, &name);
            let place = same.or_else(|| wanted.loosely_named(parent, &name));
            let column = match place.map(|place| &wanted.places[place]).map(|it| (&it.columns[..], &it.children[..])) {
                None => NO_COLUMN,
                Some((&[column], [])) if takes_text_as_it_is(&wanted.columns[column].kind) => column,
                Some(_) => NOT_SO_SIMPLE,
            };
            let target = Target { place, gives_way: same.is_none(), column };
            binding.note(wanted, parent, &name, place);
            leads.push(Lead::new(written, target));
            all.push(written);
            leads.len() - 1
        });
        self.follow(last, found)
    }
}

/// A byte would take the number 10 for sixteen, and a list would split a string at its spaces.
pub fn takes_text_as_it_is(kind: &ColumnType) -> bool {
    !matches!(kind, ColumnType::Byte | ColumnType::List(_))
}
