//! Keeps a table quick to read. Each step is an ordinary Delta commit, or deletes only what no version within
//! `keepReplaced` has; so it can be killed at any point, and run twice at once, beside writers and readers.

mod compact;
mod vacuum;

use std::{sync::Arc, time::Duration};

use weir_crds::{Failure, Maintenance, Table};

use crate::{Change, DeltaLog, LiveFile, log::now};

/// The application under which maintenance leaves its markers.
const APPLICATION: &str = "weir-maintenance";
/// A Delta checkpoint is written once the log has this many versions after the last one.
const CHECKPOINT_GAP: u64 = 10;
const MAX_ATTEMPTS: usize = 200;

/// What a pass did, in files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Maintained {
    pub expired: usize,
    pub compacted: usize,
    pub deleted: usize,
}

impl std::fmt::Display for Maintained {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "files compacted: {}, expired: {}, deleted: {}", self.compacted, self.expired, self.deleted)
    }
}

/// One pass. A partition is left to gather more files while its newest is younger than `settle`.
pub async fn maintain(
    log: &DeltaLog,
    table: &Table,
    options: &Maintenance,
    settle: Duration,
) -> Result<Maintained, Failure> {
    if log.latest().await?.is_none() {
        return Ok(Maintained::default());
    }
    let expired = expire(log, table).await?;
    let compacted = compact::compact(log, &table.sort_by, settle).await?;
    log.checkpoint(log.current().await?.version, CHECKPOINT_GAP).await?;
    Ok(Maintained { expired, compacted, deleted: vacuum::vacuum(log, options.keep_replaced.0).await? })
}

/// Drops the partitions that end before the table's retention starts.
async fn expire(log: &DeltaLog, table: &Table) -> Result<usize, Failure> {
    let Some(retention) = table.retention else { return Ok(0) };
    for _ in 0..MAX_ATTEMPTS {
        let snapshot = log.current().await?;
        let Some((_, period)) = snapshot.layout().time else { return Ok(0) };
        // Partition values sort as their times do.
        let oldest = crate::Partition::around(now() / 1000 - retention.0.as_secs() as i64, period).value(period);
        let is_expired = |file: &&Arc<LiveFile>| file.partition.is_some() && file.partition < oldest;
        let change =
            Change { removed: snapshot.files().iter().filter(is_expired).cloned().collect(), ..Change::default() };
        if change.removed.is_empty() || log.commit(snapshot.version + 1, snapshot.layout(), &change).await? {
            return Ok(change.removed.len());
        }
    }
    Err(log.crowded())
}
