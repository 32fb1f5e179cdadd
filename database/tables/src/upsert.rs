//! Rows that replace earlier rows with the same key. Files that hold replaced rows are written again without them.

use std::{collections::HashMap, sync::Arc};

use arrow::{
    array::{BooleanArray, RecordBatch},
    compute::filter_record_batch,
    error::ArrowError,
    row::{RowConverter, Rows, SortField},
};
use foldhash::HashSet;
use weir_crds::Failure;
use weir_storage::Place;

use crate::{
    Change, DataFile, Layout, Snapshot,
    rewrite::{Rewriter, aside},
};

type Keys = HashSet<Box<[u8]>>;

/// The values of some columns, as bytes that compare as the values do.
pub(crate) fn row_keys(batches: &[RecordBatch], places: &[usize]) -> Result<Option<Rows>, ArrowError> {
    let Some(first) = batches.first() else { return Ok(None) };
    let converter = RowConverter::new(
        places.iter().map(|place| SortField::new(first.column(*place).data_type().clone())).collect(),
    )?;
    let mut keys = converter.empty_rows(batches.iter().map(RecordBatch::num_rows).sum(), 0);
    for batch in batches {
        converter.append(&mut keys, &places.iter().map(|place| batch.column(*place).clone()).collect::<Vec<_>>())?;
    }
    Ok(Some(keys))
}

/// The rows whose keys `keep` takes. It sees them from the last to the first.
fn sift(
    batches: &[RecordBatch],
    places: &[usize],
    keep: impl FnMut(&[u8]) -> bool,
) -> Result<Vec<RecordBatch>, ArrowError> {
    let keys = row_keys(batches, places)?;
    let mut kept: Vec<bool> = keys.iter().flat_map(|keys| keys.iter().rev()).map(|key| key.data()).map(keep).collect();
    let mut next = |rows: usize| kept.drain(kept.len() - rows..).rev().map(Some).collect::<BooleanArray>();
    batches.iter().map(|batch| filter_record_batch(batch, &next(batch.num_rows()))).collect()
}

/// Each key's last row.
pub fn last_of_each_key(batches: &[RecordBatch], places: &[usize]) -> Result<Vec<RecordBatch>, ArrowError> {
    let mut seen = Keys::default();
    sift(batches, places, |key| seen.insert(key.into()))
}

/// One publication's upsert. What it has worked out is kept, for when another writer commits first.
pub struct Upsert {
    rewriter: Rewriter,
    places: Vec<usize>,
    /// The key holds the time column, so only the partitions that get rows can lose any.
    is_local: bool,
    keys: Keys,
    /// The staged files, less the rows that later ones replace.
    staged: Vec<DataFile>,
    superseded: Vec<String>,
    /// What becomes of each of the table's files that has been looked at.
    fates: HashMap<String, Fate>,
}

enum Fate {
    Kept,
    /// By a file of the rows that are left, if any are.
    Replaced(Option<DataFile>),
}

impl Upsert {
    /// `staged` are in the order of their rows.
    pub async fn start(
        place: &Place,
        layout: &Layout,
        marker: (&str, u64),
        key: &[String],
        staged: Vec<DataFile>,
    ) -> Result<Self, Failure> {
        let mut upsert = Self {
            rewriter: Rewriter::new(place, layout, marker.0, marker.1),
            places: layout.stored_places(key),
            is_local: layout.time.is_some_and(|(time, _)| key.contains(&layout.columns[time].name)),
            keys: Keys::default(),
            staged: Vec::new(),
            superseded: Vec::new(),
            fates: HashMap::new(),
        };
        for file in staged.into_iter().rev() {
            match upsert.sift_file(&file.path, file.partition(), |keys, key| keys.insert(key.into())).await? {
                Fate::Kept => upsert.staged.push(file),
                Fate::Replaced(rest) => {
                    upsert.staged.extend(rest);
                    upsert.superseded.push(file.path);
                }
            }
        }
        upsert.staged.reverse();
        Ok(upsert)
    }

    /// The change to make on top of `snapshot`, less its markers.
    pub async fn change(&mut self, snapshot: &Snapshot) -> Result<Change, Failure> {
        // Files that are rewritten must keep any column that has been added meanwhile.
        if *self.rewriter.layout != *snapshot.layout() {
            return Err(Failure::Transient("the table got a new column during an upsert".into()));
        }
        let touched: std::collections::HashSet<_> = self.staged.iter().map(DataFile::partition).collect();
        let (attempts, superseded) = (Some(self.rewriter.attempts.clone()), self.superseded.clone());
        let mut change = Change { added: self.staged.clone(), attempts, superseded, ..Change::default() };
        for file in snapshot.files() {
            if self.is_local && !touched.contains(&file.partition) {
                continue;
            }
            if !self.fates.contains_key(&file.path) {
                let fate = self.sift_file(&file.path, file.partition.clone(), |keys, key| !keys.contains(key)).await?;
                self.fates.insert(file.path.clone(), fate);
            }
            if let Some(Fate::Replaced(rest)) = self.fates.get(&file.path) {
                change.added.extend(rest.clone());
                change.removed.push(Arc::clone(file));
            }
        }
        Ok(change)
    }

    async fn sift_file(
        &mut self,
        path: &str,
        partition: Option<String>,
        keep: fn(&mut Keys, &[u8]) -> bool,
    ) -> Result<Fate, Failure> {
        let rows = |batches: &[RecordBatch]| batches.iter().map(RecordBatch::num_rows).sum::<usize>();
        let (batches, places, mut keys) =
            (self.rewriter.read(path).await?, self.places.clone(), std::mem::take(&mut self.keys));
        let (before, kept) =
            (rows(&batches), aside(move || Ok((sift(&batches, &places, |key| keep(&mut keys, key))?, keys))));
        let (kept, keys) = kept.await?;
        self.keys = keys;
        Ok(match rows(&kept) {
            after if after == before => Fate::Kept,
            0 => Fate::Replaced(None),
            _ => Fate::Replaced(Some(self.rewriter.write(partition, || Ok(kept.into_iter().map(Ok))).await?)),
        })
    }
}
