//! What is done with logs that no worker has claimed yet, when their pipeline has been edited.

use std::sync::Arc;

use chrono::DateTime;
use weir_crds::Failure;

use crate::{Footprint, Ledger, Passed, Source, Store, log::Log, state::State};

/// Nothing has been claimed, so there is nothing to be fenced from: it is only a matter of trying again.
fn in_use(store: &dyn Store, failure: Failure) -> Failure {
    match failure {
        Failure::Fenced => Failure::Transient(format!("another worker is still writing to {}", store.location())),
        other => other,
    }
}

async fn open(store: &Arc<dyn Store>) -> Result<(Log, Option<State>), Failure> {
    Log::open(store.clone()).await.map_err(|failure| in_use(&**store, failure))
}

impl Ledger {
    pub async fn footprint(store: Arc<dyn Store>) -> Result<Footprint, Failure> {
        let (_, Some(state)) = open(&store).await? else { return Ok(Footprint::default()) };
        let sources = state.sources.read(0, &*store).await?;
        Ok(state.footprint(sources))
    }

    /// If `from` has logged nothing since it was reset to a time, resets `to` likewise, unless that has a log in use.
    /// `tags` has each reader that moves, as `from` and as `to` know it.
    pub async fn carry_reset(
        from: Arc<dyn Store>,
        to: Arc<dyn Store>,
        tags: &[(Option<&str>, Option<&str>)],
    ) -> Result<(), Failure> {
        let is_at_a_time = |old: &State| old.must_adopt && old.reset_to > Some(DateTime::UNIX_EPOCH);
        let Some(old) = open(&from).await?.1.filter(is_at_a_time) else { return Ok(()) };
        let (mut log, own) = open(&to).await?;
        // A reader that is renamed back finds the log that it left, as that was reset then.
        let mut new = match own {
            None => State::new(to.unique(), to.now()),
            Some(own) if own.must_adopt && own.reset_to != old.reset_to => own,
            Some(_) => return Ok(()),
        };
        let moved = |reader: &Option<String>| {
            tags.iter().find(|(old, _)| *old == reader.as_deref()).map(|(_, new)| new.map(String::from))
        };
        let (sources, passed) = (old.sources.read(0, &*from).await?, old.passed.read(0, &*from).await?);
        let sources = sources.into_iter().filter_map(|it| Some(Source { reader: moved(&it.reader)?, ..it }));
        let passed = passed.into_iter().filter_map(|it| Some(Passed { reader: moved(&it.reader)?, ..it }));
        (new.reset_to, new.sources, new.passed) = (old.reset_to, Default::default(), Default::default());
        new.sources.extend(sources.collect(), &*to, log.next).await?;
        new.passed.extend(passed.collect(), &*to, log.next).await?;
        log.append(&new).await.map_err(|failure| in_use(&*to, failure))
    }
}
