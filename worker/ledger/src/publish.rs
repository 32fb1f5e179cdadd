//! Makes staged files visible, once, however often it is tried.

use weir_crds::Failure;

use crate::{Commit, Destination, Head, log::Log, state::TableState};

/// How many other writers' commits one publication will wait its turn behind, before the unit backs off.
const MAX_ATTEMPTS: usize = 50;

/// Publishes what is due, and gives the table version that holds it.
pub async fn publish(
    table: &mut TableState,
    to: &dyn Destination,
    log: &Log,
    (log_id, term): (&str, u64),
    was_reset: bool,
) -> Result<Option<u64>, Failure> {
    let Some(marker) = table.due else { return Ok(None) };
    let files = table.staged.read(0, &*log.store).await?;
    // The commit is for exactly the version after the one whose marker was checked, so it cannot land twice.
    for _ in 0..MAX_ATTEMPTS {
        let head = to.head(log_id).await?;
        verify(table, head.as_ref(), log, was_reset).await?;
        let (newest, found) = head.map_or((0, None), |head| (head.version, head.marker));
        let version = if found == Some(marker) {
            to.version_of_marker(log_id, newest).await?
        } else if to.commit(Commit { version: newest + 1, log_id, marker, term, files: &files }).await? {
            newest + 1
        } else {
            continue;
        };
        to.published(&files).await?;
        (table.marker, table.due, table.staged) = (Some(marker), None, Default::default());
        return Ok(Some(version));
    }
    Err(Failure::Transient(format!("other writers keep committing to {} first", table.name.described())))
}

/// Checks that the table is where the log left it.
pub async fn verify(table: &TableState, head: Option<&Head>, log: &Log, was_reset: bool) -> Result<(), Failure> {
    let Some(head) = head else { return Ok(()) };
    let (name, location) = (table.name.described(), log.store.location());
    let fault = if head.table_id != table.table_id {
        format!(
            "{name} was deleted or replaced, so it lacks rows that this unit has read; \
             restore it, or `reset` the unit to read everything again"
        )
    } else if head.marker.is_none() && table.marker.is_none() && head.knows_unit && !was_reset {
        format!(
            "{name} holds rows from this unit, but its log at {location} has no record of them, so they would \
             be written twice; restore the log, or `reset` the unit if that is meant"
        )
    } else if head.marker != table.marker && (head.marker.is_none() || head.marker != table.due) {
        format!(
            "{name} and the unit's log at {location} disagree: one was restored from an older copy; restore both, or `reset` the unit"
        )
    } else {
        return Ok(());
    };
    // A newer worker's commits look just the same from here.
    log.ensure_newest().await?;
    Err(Failure::Fault(fault))
}
