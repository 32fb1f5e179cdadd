//! Merges a partition's files into fewer, with their rows in `sortBy` order.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
    time::Duration,
};

use arrow::{array::RecordBatch, compute::interleave_record_batch};
use futures::future::try_join_all;
use parquet::errors::Result;
use weir_crds::Failure;

use super::{APPLICATION, MAX_ATTEMPTS};
use crate::{
    Change, DataFile, DeltaLog, LiveFile, Snapshot, label_in,
    log::now,
    rewrite::{PAGE_ROWS, Rewriter, delete_attempts, rewritten_by},
    upsert::row_keys,
};

/// The most bytes of rows that go into one file. They are sorted in memory.
const FILE_BYTES: usize = 96 << 20;
/// A partition that is still being written is compacted once it has this many new files.
const ENOUGH_FILES: usize = 16;
/// With no order to put them in, files of this size are left as they are.
const LARGE_FILE: u64 = 4 << 20;
/// Files this small are fetched several at once, since the store's delay is most of their cost.
const TINY_FILE: u64 = 256 << 10;
const FETCHED_AT_ONCE: usize = 16;
/// A commit is made after this many files have been written, so that a kill wastes little.
const FILES_PER_COMMIT: usize = 16;

/// Gives the number of files that were merged away.
pub async fn compact(log: &DeltaLog, sort_by: &[String], settle: Duration) -> Result<usize, Failure> {
    let mut snapshot = log.current().await?;
    let (mut partitions, mut merged) = (candidates(&snapshot, sort_by.is_empty(), settle), 0);
    while !partitions.is_empty() {
        let number = log.marker(&snapshot, APPLICATION).await?.map_or(0, |last| last + 1);
        let rewriter = Rewriter::new(log.place(), snapshot.layout(), APPLICATION, number);
        let (markers, attempts) = (vec![(APPLICATION.into(), number)], Some(rewriter.attempts.clone()));
        let mut change = Change { markers, attempts, is_rearrangement: true, ..Change::default() };
        while let Some(files) = partitions.last_mut().filter(|_| change.added.len() < FILES_PER_COMMIT) {
            if let Some((inputs, output)) = merge(&rewriter, files, sort_by).await? {
                change.removed.extend(inputs);
                change.added.push(output);
            }
            partitions.pop_if(|files| files.fresh.is_empty());
        }
        if change.added.is_empty() || !commit(log, &snapshot, &change, number).await? {
            break;
        }
        merged += change.removed.len();
        delete_attempts(log.place(), &rewriter.attempts, change.added.iter().map(|file| file.path.as_str())).await?;
        snapshot = log.current().await?;
    }
    Ok(merged)
}

/// One partition's files. The next to be merged is the last of each list.
#[derive(Default)]
struct Candidates {
    /// As writers left them, by time.
    fresh: Vec<Arc<LiveFile>>,
    /// Those that have been compacted before, by size.
    compacted: Vec<Arc<LiveFile>>,
}

fn candidates(snapshot: &Snapshot, is_unordered: bool, settle: Duration) -> Vec<Candidates> {
    let (mut partitions, ours) = (BTreeMap::<_, Candidates>::new(), rewritten_by(APPLICATION));
    for file in snapshot
        .files()
        .iter()
        .filter(|file| (!is_unordered || file.size < LARGE_FILE) && label_in(&file.path).is_none())
    {
        let partition = partitions.entry(&file.partition).or_default();
        if file.path.starts_with(&ours) { &mut partition.compacted } else { &mut partition.fresh }.push(file.clone());
    }
    let mut partitions: Vec<_> = partitions.into_values().collect();
    partitions.retain_mut(|Candidates { fresh, compacted }| {
        fresh.sort_by_key(|file| file.times);
        fresh.reverse();
        compacted.sort_by_key(|file| std::cmp::Reverse(file.size));
        let has_settled = fresh.iter().all(|file| file.written + settle.as_millis() as i64 <= now());
        let is_alone =
            is_unordered && fresh.len() == 1 && compacted.last().is_none_or(|file| file.size > fresh[0].size);
        !fresh.is_empty() && !is_alone && (has_settled || fresh.len() >= ENOUGH_FILES)
    });
    partitions
}

/// Takes as many of the files as fit in one, and writes it. A compacted file joins only if it is no larger than the
/// rest together, so that a row is rewritten a few times at most.
async fn merge(
    rewriter: &Rewriter,
    files: &mut Candidates,
    sort_by: &[String],
) -> Result<Option<(Vec<Arc<LiveFile>>, DataFile)>, Failure> {
    let (mut inputs, mut batches, mut bytes) = (Vec::<Arc<LiveFile>>::new(), Vec::new(), 0);
    while bytes < FILE_BYTES {
        let size: u64 = inputs.iter().map(|file| file.size).sum();
        let is_small = |file: &mut Arc<LiveFile>| file.size <= size && bytes < FILE_BYTES / 2;
        let Some(file) = files.fresh.pop().or_else(|| files.compacted.pop_if(is_small)) else { break };
        let mut group = vec![file];
        while group.len() < FETCHED_AT_ONCE
            && let Some(file) = files.fresh.pop_if(|file| file.size < TINY_FILE)
        {
            group.push(file);
        }
        let read = try_join_all(group.iter().map(|file| rewriter.read(&file.path))).await?.concat();
        bytes += read.iter().map(RecordBatch::get_array_memory_size).sum::<usize>();
        batches.extend(read);
        inputs.extend(group);
    }
    let Some(first) = inputs.first().filter(|_| inputs.len() > 1 || !sort_by.is_empty()) else { return Ok(None) };
    let places = rewriter.layout.stored_places(sort_by);
    let output = rewriter.write(first.partition.clone(), move || sorted(batches, &places)).await?;
    Ok(Some((inputs, output)))
}

/// Rows that tie stay in their order.
fn sorted(batches: Vec<RecordBatch>, places: &[usize]) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
    let rows = batches
        .iter()
        .enumerate()
        .flat_map(|(number, batch)| (0..batch.num_rows() as u32).map(move |row| (number as u32, row)));
    let rows: Vec<_> = rows.collect();
    let mut order: Vec<_> = (0..rows.len() as u32).collect();
    if !places.is_empty()
        && let Some(keys) = row_keys(&batches, places)?
    {
        order.sort_by_key(|row| keys.row(*row as usize));
    }
    Ok((0..order.len()).step_by(PAGE_ROWS).map(move |start| {
        let page = order[start..].iter().take(PAGE_ROWS).map(|row| rows[*row as usize]);
        let page: Vec<_> = page.map(|(batch, row)| (batch as usize, row as usize)).collect();
        Ok(interleave_record_batch(&batches.iter().collect::<Vec<_>>(), &page)?)
    }))
}

/// `false` if somebody else has removed one of the inputs, or done this step, since `read`; the next pass starts afresh.
async fn commit(log: &DeltaLog, read: &Snapshot, change: &Change, number: u64) -> Result<bool, Failure> {
    for _ in 0..MAX_ATTEMPTS {
        let snapshot = log.current().await?;
        let live: HashSet<_> = snapshot.files().iter().map(|file| &file.path).collect();
        let is_ours = snapshot.table_id() == read.table_id()
            && log.marker(&snapshot, APPLICATION).await? == number.checked_sub(1);
        if !is_ours || !change.removed.iter().all(|file| live.contains(&file.path)) {
            return Ok(false);
        }
        if log.commit(snapshot.version + 1, snapshot.layout(), change).await? {
            return Ok(true);
        }
    }
    Err(log.crowded())
}
