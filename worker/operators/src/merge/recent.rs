//! The second input's rows that can still match, in the order of their times. Each has a number, and that of the row
//! before it with the same key.

use std::collections::VecDeque;

use anyhow::Result;
use arrow::{
    array::{Array, ArrayRef, RecordBatch},
    compute::interleave,
};
use foldhash::HashMap;

use super::{Join, Keys};
use crate::state::numbers;

/// No row has it.
const NONE: u64 = 0;

pub struct Recent {
    chunks: VecDeque<Chunk>,
    /// For each row from number `first` on that has been taken up: its time, and the row before it.
    links: VecDeque<(i64, u64)>,
    first: u64,
    latest: HashMap<Box<[u8]>, u64>,
    /// The place of the chunk that has the next row to take up.
    current: usize,
    bytes: usize,
}

struct Chunk {
    first: u64,
    rows: RecordBatch,
    keys: Keys,
    bytes: usize,
}

/// Where the second input's part of a joined row is.
#[derive(Clone, Copy)]
pub enum Match {
    Recent(u64),
    /// A place among other rows.
    Other(usize),
}

impl Default for Recent {
    fn default() -> Self {
        let (chunks, links, latest) = Default::default();
        Self { chunks, links, first: NONE + 1, latest, current: 0, bytes: 0 }
    }
}

impl Recent {
    /// They come after all the others, and match nothing until they are taken up.
    pub(super) fn push(&mut self, rows: RecordBatch, join: &Join) -> Result<()> {
        let first = self.chunks.back().map_or(self.first, |last| last.first + last.rows.num_rows() as u64);
        let bytes = rows.columns().iter().map(|it| 256 + it.to_data().get_slice_memory_size().unwrap_or(0)).sum();
        if rows.num_rows() > 0 {
            self.chunks.push_back(Chunk { first, keys: join.keys_of(&rows)?, rows, bytes });
            self.bytes += bytes;
        }
        Ok(())
    }

    /// Takes up the rows up to and at this time.
    #[inline]
    pub fn reach(&mut self, limit: i64) {
        while let Some(Chunk { first, rows, keys, .. }) = self.chunks.get(self.current) {
            let (times, mut number) = (numbers(rows), self.first + self.links.len() as u64);
            for (row, time) in times.iter().enumerate().skip((number - first) as usize) {
                if *time > limit {
                    return;
                }
                let before = keys.get(row).and_then(|key| match self.latest.get_mut(key) {
                    Some(latest) => Some(std::mem::replace(latest, number)),
                    None => self.latest.insert(key.into(), number),
                });
                self.links.push_back((*time, before.unwrap_or(NONE)));
                number += 1;
            }
            self.current += 1;
        }
    }

    /// A key's rows, the latest first: the number and the time of each.
    #[inline]
    pub fn rows_of(&self, key: &[u8]) -> impl Iterator<Item = (u64, i64)> {
        let mut next = self.latest.get(key).copied().unwrap_or(NONE);
        std::iter::from_fn(move || {
            let (time, before) = *self.links.get(next.checked_sub(self.first)? as usize)?;
            Some((std::mem::replace(&mut next, before), time))
        })
    }

    /// Lets go of the rows before this time, a chunk at a time. `keep` is shown those that are their key's latest.
    pub(super) fn forget_before(
        &mut self,
        time: i64,
        mut keep: impl FnMut(&RecordBatch, &Keys, Vec<u32>) -> Result<()>,
    ) -> Result<()> {
        while self.current > 0
            && let Some(chunk) = self.chunks.pop_front_if(|chunk| numbers(&chunk.rows).last() < Some(&time))
        {
            let (start, end) = (self.first, self.first + chunk.rows.num_rows() as u64);
            let mut is_latest = vec![true; chunk.rows.num_rows()];
            for (_, before) in self.links.drain(..chunk.rows.num_rows()).filter(|(_, before)| *before >= start) {
                is_latest[(before - start) as usize] = false;
            }
            keep(&chunk.rows, &chunk.keys, (0..).zip(is_latest).filter(|(_, it)| *it).map(|(row, _)| row).collect())?;
            (self.first, self.current, self.bytes) = (end, self.current - 1, self.bytes - chunk.bytes);
        }
        if self.latest.len() > 2 * self.links.len() + 16_384 {
            self.latest.retain(|_, number| *number >= self.first);
        }
        Ok(())
    }

    /// The time of its first row.
    pub fn earliest(&self) -> Option<i64> {
        numbers(&self.chunks.front()?.rows).first().copied()
    }

    /// The columns that these rows give.
    pub(super) fn gather(&self, matches: &[Match], others: &[ArrayRef], join: &Join) -> Result<Vec<ArrayRef>> {
        let (mut used, mut sources, mut last) = (HashMap::default(), vec![others], (0..0, 0));
        let place = |found: &Match| match *found {
            Match::Other(row) => (0, row),
            Match::Recent(number) => {
                if !last.0.contains(&number) {
                    let chunk = &self.chunks[self.chunks.partition_point(|chunk| chunk.first <= number) - 1];
                    let source = *used.entry(chunk.first).or_insert_with(|| {
                        sources.push(join.given(&chunk.rows));
                        sources.len() - 1
                    });
                    last = (chunk.first..chunk.first + chunk.rows.num_rows() as u64, source);
                }
                (last.1, (number - last.0.start) as usize)
            }
        };
        let places: Vec<_> = matches.iter().map(place).collect();
        let column = |at: usize| interleave(&sources.iter().map(|it| &*it[at]).collect::<Vec<&dyn Array>>(), &places);
        Ok((0..others.len()).map(column).collect::<Result<_, _>>()?)
    }

    pub fn size(&self) -> usize {
        self.bytes + 32 * self.links.len() + 48 * self.latest.len()
    }
}
