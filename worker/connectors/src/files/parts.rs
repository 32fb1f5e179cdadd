//! A file that Weir has stored itself, in parts that are each small enough to hold.

use std::ops::Range;

use bytes::Bytes;
use weir_crds::Failure;
use weir_storage::Place;

use super::{Fetching, OpenFile, changed_meanwhile, joined};

/// The size of each part but the last.
pub const PART_BYTES: usize = 8 << 20;

pub struct Parts {
    place: Place,
    earlier: Vec<String>,
    last: Bytes,
    /// The two that were read last, each with its number, since a range can lie across both.
    held: Vec<(usize, Bytes)>,
    /// The one after those, on its way.
    coming: Option<(usize, Fetching)>,
}

impl Parts {
    pub fn new(place: Place, earlier: Vec<String>, last: Bytes) -> Self {
        Self { place, earlier, last, held: Vec::new(), coming: None }
    }

    pub fn size(&self) -> u64 {
        (self.earlier.len() * PART_BYTES + self.last.len()) as u64
    }

    fn fetch(&self, number: usize) -> Option<Fetching> {
        let (place, name) = (self.place.clone(), self.earlier.get(number)?.clone());
        Some(Fetching::start(async move {
            let part = place.get(&name).await?.filter(|part| part.len() == PART_BYTES);
            part.ok_or_else(|| changed_meanwhile(&format!("{place}/{name}")))
        }))
    }

    fn part(&mut self, number: usize) -> Result<Bytes, Failure> {
        if let Some((_, part)) = self.held.iter().find(|(held, _)| *held == number) {
            return Ok(part.clone());
        }
        let coming = self.coming.take().filter(|(coming, _)| *coming == number).map(|(_, part)| part);
        let Some(part) = coming.or_else(|| self.fetch(number)) else { return Ok(self.last.clone()) };
        self.coming = self.fetch(number + 1).map(|next| (number + 1, next));
        let part = part.wait()?;
        self.held.insert(0, (number, part.clone()));
        self.held.truncate(2);
        Ok(part)
    }
}

impl OpenFile for Parts {
    fn read(&mut self, range: Range<u64>) -> Result<Bytes, Failure> {
        let (mut at, end, mut pieces) = (range.start as usize, range.end.min(self.size()) as usize, Vec::new());
        while at < end {
            let number = self.earlier.len().min(at / PART_BYTES);
            let (part, start) = (self.part(number)?, number * PART_BYTES);
            pieces.push(part.slice(at - start..part.len().min(end - start)));
            at = start + part.len();
        }
        Ok(joined(&pieces))
    }
}
