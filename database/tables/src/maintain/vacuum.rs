//! Deletes the files that commits have replaced, once those commits are old enough.
//!
//! It goes by the log and never by a listing, so it cannot touch a file that is staged for an open term.

use std::{collections::HashSet, time::Duration};

use serde::{Deserialize, Serialize};
use weir_crds::Failure;

use crate::{DeltaLog, log::now, rewrite::delete_attempts};

const PROGRESS: &str = "_data/vacuum.json";
const FORMAT: u32 = 1;
const DAY: i64 = 86_400_000;
/// Delta's own default for how long commits stay in the log.
const LOG_DAYS: i64 = 30;
/// Bounds one pass over a long backlog.
const MAX_COMMITS: u64 = 20_000;

/// Only a hint: without it the same work is done again.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Progress {
    format: u32,
    /// The first commit that has not been dealt with.
    next: u64,
    log_cleared_at: i64,
}

/// Gives the number of replaced files that were deleted.
pub async fn vacuum(log: &DeltaLog, keep: Duration) -> Result<usize, Failure> {
    let (place, snapshot, cutoff) = (log.place(), log.current().await?, now() - keep.as_millis() as i64);
    let stored = place.get(PROGRESS).await?.and_then(|bytes| serde_json::from_slice::<Progress>(&bytes).ok());
    let before = stored.filter(|stored| stored.format == FORMAT).unwrap_or(Progress {
        format: FORMAT,
        next: 0,
        log_cleared_at: now(),
    });
    // A restore can bring a removed file back.
    let live: HashSet<_> = snapshot.files().iter().map(|file| &file.path).collect();
    let (mut progress, mut deleted) = (before.clone(), 0);
    for version in before.next..=snapshot.version.min(before.next + MAX_COMMITS) {
        let commit = log.commit_at(version).await?.unwrap_or_default();
        if commit.time.is_some_and(|time| time > cutoff) {
            break;
        }
        // Another engine's commit may not say when it was made; then what it removed is left to that engine.
        let replaced = commit
            .removed
            .iter()
            .chain(&commit.superseded)
            .filter(|path| commit.time.is_some() && !live.contains(path));
        let paths: Vec<_> =
            replaced.filter(|path| !path.contains("..") && !path.contains(':')).map(|path| place.path(path)).collect();
        deleted += paths.len();
        place.delete(paths).await?;
        if let Some(attempts) = &commit.attempts {
            delete_attempts(place, attempts, commit.added.iter().map(|file| file.path.as_str())).await?;
        }
        progress.next = version + 1;
    }
    // It lists the whole log, so it is done once a day.
    if progress.log_cleared_at + DAY < now() {
        log.clear_log(progress.next.min(snapshot.version), cutoff.min(now() - LOG_DAYS * DAY)).await?;
        progress.log_cleared_at = now();
    }
    if progress != before {
        place.put(PROGRESS, serde_json::to_vec(&progress).map_err(Failure::fault)?.into()).await?;
    }
    Ok(deleted)
}
