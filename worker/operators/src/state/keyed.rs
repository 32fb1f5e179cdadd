//! A value for each key. A save stores the keys that have changed, as a part; like the digits of a binary counter, it
//! takes in the earlier parts of like size, so there are never many.

use std::sync::Arc;

use anyhow::{Context, Result};
use arrow::{
    array::{ArrayRef, AsArray, LargeBinaryBuilder, RecordBatch},
    compute::concat_batches,
};
use indexmap::IndexMap;
use rayon::prelude::*;
use serde::{Serialize, de::DeserializeOwned};
use smallvec::SmallVec;
use weir_engine::operator::Part;

/// A save is shared among the cores, in stretches of this many keys.
const STRETCH: usize = 1 << 14;

/// It is stored in Postcard's format, so its fields and their order are part of the log's.
pub trait Kept: Default + Serialize + DeserializeOwned + Send + Sync + 'static {
    /// The memory that it owns, besides itself.
    fn heap(&self) -> usize {
        0
    }
}

impl Kept for i64 {}
impl Kept for Option<f64> {}
impl Kept for Vec<u8> {
    fn heap(&self) -> usize {
        self.capacity()
    }
}

/// A short one lies in the table itself, which saves a look at cold memory.
type Key = SmallVec<[u8; 24]>;

#[derive(Default)]
pub struct Keyed<T> {
    /// Each value has the number of the save that is to store it, or that first did.
    values: IndexMap<Key, (T, u64), foldhash::fast::RandomState>,
    removed: Vec<(Key, u64)>,
    save: u64,
    changes: usize,
    parts: Vec<Stored>,
    heap: usize,
}

struct Stored {
    receipt: Part,
    first_save: u64,
    keys: usize,
}

fn weight(key: &[u8]) -> usize {
    if key.len() <= Key::new().inline_size() { 0 } else { key.len().next_multiple_of(16) }
}

/// `count` is about how many there are.
fn rows_of<'a, T: Kept>(entries: impl Iterator<Item = (&'a [u8], Option<&'a T>)>, count: usize) -> Result<RecordBatch> {
    let builder = || LargeBinaryBuilder::with_capacity(count, 16 * count);
    let (mut keys, mut values, mut bytes) = (builder(), builder(), Vec::new());
    for (key, value) in entries {
        if let Some(value) = value {
            bytes.clear();
            bytes = postcard::to_extend(value, bytes)?;
        }
        keys.append_value(key);
        values.append_option(value.map(|_| &bytes));
    }
    let columns = [("key", Arc::new(keys.finish()) as ArrayRef, false), ("value", Arc::new(values.finish()), true)];
    Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
}

impl<T: Kept> Keyed<T> {
    pub fn get(&self, key: &[u8]) -> Option<&T> {
        self.values.get(key).map(|(value, _)| value)
    }

    /// A new key starts with the default.
    #[inline]
    pub fn update<R>(&mut self, key: &[u8], change: impl FnOnce(&mut T) -> R) -> R {
        let place = self.values.get_index_of(key).unwrap_or_else(|| {
            let value = T::default();
            self.heap += weight(key) + value.heap();
            self.values.insert_full(key.into(), (value, u64::MAX)).0
        });
        self.update_at(place, change)
    }

    #[inline]
    fn update_at<R>(&mut self, place: usize, change: impl FnOnce(&mut T) -> R) -> R {
        let (value, save) = &mut self.values[place];
        self.changes += usize::from(std::mem::replace(save, self.save) != self.save);
        let (before, answer) = (value.heap(), change(value));
        self.heap = (self.heap + value.heap()).saturating_sub(before);
        answer
    }

    pub fn update_all(&mut self, mut change: impl FnMut(&mut T)) {
        (0..self.len()).for_each(|place| self.update_at(place, &mut change));
    }

    pub fn remove(&mut self, key: &[u8]) -> Option<T> {
        let (key, (value, _)) = self.values.swap_remove_entry(key)?;
        self.heap = self.heap.saturating_sub(value.heap());
        self.changes += 1;
        self.removed.push((key, self.save));
        if self.removed.len() > self.len() + 1024 {
            self.forget_parts();
        }
        Some(value)
    }

    pub fn retain(&mut self, keep: impl Fn(&T) -> bool) {
        self.values.retain(|_, (value, _)| keep(value));
        self.forget_parts();
    }

    /// The next save stores all that there is, which needs no word of what has been removed.
    fn forget_parts(&mut self) {
        (self.parts, self.removed, self.changes) = (Vec::new(), Vec::new(), self.len());
        self.heap = self.iter().map(|(key, value)| weight(key) + value.heap()).sum();
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &T)> {
        self.values.iter().map(|(key, (value, _))| (&**key, value))
    }

    pub fn len(&self) -> usize {
        self.values.len()
    }

    pub fn size(&self) -> usize {
        self.heap
            + self.values.capacity() * (size_of::<(Key, T)>() + 25)
            + self.removed.capacity() * size_of::<(Key, u64)>()
    }

    /// A part has a key and a value in each row. A null removes the key.
    pub fn save(&mut self) -> Result<Vec<Part>> {
        let (mut keys, mut first_save) = (std::mem::take(&mut self.changes), self.save);
        while let Some(earlier) = self.parts.pop_if(|earlier| earlier.keys <= 2 * keys) {
            (keys, first_save) = (keys + earlier.keys, earlier.first_save);
        }
        let mut parts: Vec<_> = self.parts.iter().map(|stored| stored.receipt.clone()).collect();
        if keys == 0 {
            return Ok(parts);
        } else if parts.is_empty() {
            self.heap = self.heap.saturating_sub(self.removed.drain(..).map(|(key, _)| weight(&key)).sum());
            first_save = 0;
        }
        let removed = self.removed.iter().filter(|(_, save)| *save >= first_save).map(|(key, _)| (&**key, None::<&T>));
        let stretch = |start: usize| {
            let all = self.values[start..self.len().min(start + STRETCH)].iter();
            let changed = all.filter(|(_, (_, save))| *save >= first_save);
            rows_of(changed.map(|(key, (value, _))| (&**key, Some(value))), keys.min(STRETCH))
        };
        let mut pieces: Vec<_> =
            (0..self.len()).into_par_iter().step_by(STRETCH).map(stretch).collect::<Result<_>>()?;
        pieces.insert(0, rows_of(removed, 0)?);
        if let keys @ 1.. = pieces.iter().map(RecordBatch::num_rows).sum() {
            parts.push(Part::later(move || Ok(concat_batches(&pieces[0].schema(), &pieces)?)));
            self.parts.extend(parts.last().map(|part| Stored { receipt: part.receipt(), first_save, keys }));
        }
        self.save += 1;
        Ok(parts)
    }

    pub fn restored(parts: Vec<Part>) -> Result<Self> {
        let mut keyed = Self::default();
        for part in parts {
            let column = |name| part.rows().ok()?.column_by_name(name)?.as_binary_opt::<i64>();
            let (keys, values) = column("key").zip(column("value")).context("its state has no keys and values")?;
            for (key, value) in keys.iter().flatten().zip(values) {
                match value.map(postcard::from_bytes).transpose()? {
                    Some(value) => drop(keyed.values.insert(key.into(), (value, keyed.save))),
                    None => {
                        keyed.values.swap_remove(key);
                        keyed.removed.push((key.into(), keyed.save));
                    }
                }
            }
            keyed.parts.push(Stored { receipt: part.receipt(), first_save: keyed.save, keys: keys.iter().len() });
            keyed.save += 1;
        }
        keyed.heap = keyed.iter().map(|(key, value)| weight(key) + value.heap()).sum();
        keyed.heap += keyed.removed.iter().map(|(key, _)| weight(key)).sum::<usize>();
        Ok(keyed)
    }
}
