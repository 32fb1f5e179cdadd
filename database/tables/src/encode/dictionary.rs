//! Numbers a column's distinct values, giving up early if there are too many.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;

use super::page::{Page, Values};

/// After this many values, the repeats so far tell whether the whole column can stay within the limit.
const TRIAL: usize = 4096;
const FREE: u32 = u32::MAX;
/// Marks a key that is the hash of a long text. A shorter text's key is its bytes and its length.
const HASHED: u64 = 0xff << 56;

pub struct Dictionary {
    pub len: usize,
    /// The distinct values, in the PLAIN encoding.
    pub plain: Vec<u8>,
    /// Each value's number, through all the pages.
    pub numbers: Vec<u32>,
    /// Open addressing, kept sparse so that the first probe is nearly always the last.
    slots: Vec<u32>,
    keys: Vec<u64>,
    /// Where each text starts in `plain`, at its length.
    starts: Vec<usize>,
    hasher: RandomState,
}

impl Dictionary {
    /// `width` is the size in bytes of a value, if it is a number.
    pub fn build(pages: &[Page], width: usize, limit: usize) -> Option<Self> {
        let (plain, numbers, keys, starts, hasher) = Default::default();
        let mut dictionary = Self { len: 0, plain, numbers, slots: vec![FREE; 1024], keys, starts, hasher };
        let mut numbers = Vec::with_capacity(pages.iter().map(|page| page.values.count()).sum());
        for Page { values, .. } in pages {
            for start in (0..values.count()).step_by(TRIAL) {
                let end = values.count().min(start + TRIAL);
                match values {
                    Values::Words(words) => {
                        numbers.extend(words[start..end].iter().map(|word| dictionary.word(*word as u64, width)))
                    }
                    Values::Texts { offsets, bytes } => {
                        let ranges = offsets[start..=end].windows(2).map(|ends| (ends[0] as usize, ends[1] as usize));
                        numbers.extend(ranges.map(|(start, end)| dictionary.text(&bytes[start..], end - start)));
                    }
                    Values::Plain(_) => return None,
                }
                // Among n draws from d equally likely values, about n²/2d are repeats.
                let (seen, repeats) = (numbers.len(), numbers.len() - dictionary.len);
                if dictionary.len > limit || (seen <= 2 * TRIAL && (repeats + 4) * 3 * limit < seen * seen) {
                    return None;
                }
            }
        }
        (dictionary.len > 0).then_some(Self { numbers, ..dictionary })
    }

    #[inline(always)]
    fn word(&mut self, word: u64, width: usize) -> u32 {
        self.find(word, |_| true).unwrap_or_else(|slot| {
            self.plain.extend_from_slice(&word.to_le_bytes()[..width]);
            self.add(slot, word)
        })
    }

    /// The text is the first `length` bytes of `onward`.
    #[inline(always)]
    fn text(&mut self, onward: &[u8], length: usize) -> u32 {
        let text = &onward[..length];
        let key = match onward.first_chunk() {
            _ if length >= 8 => self.hasher.hash_one(text) | HASHED,
            Some(word) => u64::from_le_bytes(*word) & ((1 << (8 * length)) - 1) | (length as u64) << 56,
            None => text.iter().rev().fold(0, |word, byte| word << 8 | u64::from(*byte)) | (length as u64) << 56,
        };
        let is_same = |number: usize| {
            length < 8
                || self.plain[self.starts[number] + 4..*self.starts.get(number + 1).unwrap_or(&self.plain.len())]
                    == *text
        };
        self.find(key, is_same).unwrap_or_else(|slot| {
            self.starts.push(self.plain.len());
            self.plain.extend_from_slice(&(length as u32).to_le_bytes());
            self.plain.extend_from_slice(text);
            self.add(slot, key)
        })
    }

    /// The value's number, or the free slot where it belongs.
    #[inline(always)]
    fn find(&self, key: u64, is_same: impl Fn(usize) -> bool) -> Result<u32, usize> {
        let mut slot = self.hasher.hash_one(key) as usize;
        loop {
            slot &= self.slots.len() - 1;
            let number = self.slots[slot];
            match self.keys.get(number as usize) {
                None => return Err(slot),
                Some(known) if *known == key && is_same(number as usize) => return Ok(number),
                Some(_) => slot += 1,
            }
        }
    }

    fn add(&mut self, slot: usize, key: u64) -> u32 {
        self.slots[slot] = self.len as u32;
        self.keys.push(key);
        self.len += 1;
        if self.len * if self.len < 8192 { 8 } else { 3 } > self.slots.len() {
            self.slots = vec![FREE; self.slots.len() * 4];
            for number in 0..self.len {
                if let Err(slot) = self.find(self.keys[number], |_| false) {
                    self.slots[slot] = number as u32;
                }
            }
        }
        self.len as u32 - 1
    }
}
