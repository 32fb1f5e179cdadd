//! Objects mostly repeat the keys of those before them, in order. So each key remembers the one that followed it, and
//! one comparison usually takes the parser from the end of a value to the start of the next.

use foldhash::HashMap;
use wide::u8x16;

use super::scan::{self, lanes};
use crate::record::{Binding, Wanted};

/// A key as it was written, with the brace or comma before it and the colon after.
pub struct Lead {
    bytes: [u8x16; 2],
    /// A bit for each of those bytes. None are set if it has too many, and then it is never predicted.
    mask: u32,
    pub length: usize,
    /// The lead that last came next.
    next: usize,
    pub target: Target,
}

#[derive(Clone, Copy)]
pub enum Target {
    None,
    /// One column takes the value's text, and nothing else looks at it.
    Column(usize),
    Place(usize),
    /// The key is only like the place's name, so it gives way to one that is the same.
    Loose(usize),
}

pub struct Keys<'a> {
    wanted: &'a Wanted,
    /// Each place starts with a lead of its own number, which stands for the start of its object.
    pub leads: Vec<Lead>,
    known: HashMap<(usize, &'a [u8]), usize>,
    pub binding: Binding,
}

impl Lead {
    fn new(written: &[u8], target: Target) -> Self {
        let mask = if (1..=32).contains(&written.len()) { u32::MAX >> (32 - written.len()) } else { 0 };
        Self { bytes: [lanes(written, 0), lanes(written, 16)], mask, length: written.len(), next: 0, target }
    }
}

impl<'a> Keys<'a> {
    pub fn new(wanted: &'a Wanted) -> Self {
        let leads = wanted.places.iter().map(|_| Lead::new(b"", Target::None)).collect();
        Self { wanted, leads, known: HashMap::default(), binding: Binding::default() }
    }

    /// The lead that followed `last` before, if it is the one at `at`.
    #[inline(always)]
    pub fn predict(&self, last: usize, text: &[u8], at: usize) -> Option<usize> {
        let next = self.leads[last].next;
        let Lead { bytes, mask, .. } = &self.leads[next];
        let same = |half: usize| lanes(text, at + 16 * half).simd_eq(bytes[half]).to_bitmask();
        let same = if *mask >> 16 == 0 { same(0) } else { same(0) | same(1) << 16 };
        (*mask != 0 && same & mask == *mask).then_some(next)
    }

    /// The lead that is `written` in an object at `parent`.
    pub fn learn(&mut self, last: usize, parent: usize, written: &'a [u8]) -> usize {
        let Self { wanted, leads, known, binding } = self;
        let found = *known.entry((parent, written)).or_insert_with(|| {
            let (mut name, quote) = (Vec::new(), memchr::memchr(b'"', written).unwrap_or_default());
            let _ = scan::string(written, quote + 1, |piece| name.extend(piece));
            let name = String::from_utf8_lossy(&name);
            let (same, alike) = (wanted.named(parent, &name), || wanted.loosely_named(parent, &name));
            let (place, target) = match same.map(|place| (place, &wanted.places[place])) {
                Some((place, found)) => match (&found.columns[..], &found.children[..]) {
                    (&[column], []) if !super::parse::reads_hex(&wanted.columns[column].kind) => {
                        (same, Target::Column(column))
                    }
                    _ => (same, Target::Place(place)),
                },
                None => alike().map_or((None, Target::None), |place| (Some(place), Target::Loose(place))),
            };
            binding.note(wanted, parent, &name, place);
            leads.push(Lead::new(written, target));
            leads.len() - 1
        });
        leads[last].next = found;
        found
    }
}
