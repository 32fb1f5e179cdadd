//! The numbered entries, and the fence that they make.

use std::{collections::HashSet, sync::Arc};

use serde::{Deserialize, Serialize};
use weir_crds::Failure;

use crate::{
    state::State,
    store::{self, Store},
};

/// Old entries are deleted once in this many, and this many are kept.
const PRUNE_EVERY: u64 = 16;
/// Written before entry 0 is deleted, so that a log that looks empty is not started again.
const PRUNED: &str = "log/pruned.json";

#[derive(Serialize, Deserialize)]
struct Entry<S> {
    /// Tells our own entry from another's, after a put whose outcome is unknown.
    nonce: String,
    state: S,
}

pub struct Log {
    pub store: Arc<dyn Store>,
    /// The number of the next entry.
    pub next: u64,
    /// The nonce of the entry before it.
    last_nonce: Option<String>,
}

fn entry_name(number: u64) -> String {
    format!("log/{number:020}.json")
}

/// The entry that a name in `log` or `segments` was written for.
fn number_in(name: &str) -> Option<u64> {
    name.get(..20)?.parse().ok()
}

impl Log {
    /// The log, and its newest state if it has one. `Fenced` means that it moved while it was being read.
    pub async fn open(store: Arc<dyn Store>) -> Result<(Self, Option<State>), Failure> {
        let mut log = Self { store, next: 0, last_nonce: None };
        let Some(newest) = log.numbers().await?.into_iter().max() else { return Ok((log, None)) };
        let entry: Entry<State> = store::read(&*log.store, &entry_name(newest)).await?.ok_or(Failure::Fenced)?;
        (log.next, log.last_nonce) = (newest + 1, Some(entry.nonce));
        Ok((log, Some(entry.state)))
    }

    /// After an error nothing more may be appended: the unit must be claimed again.
    pub async fn append(&mut self, state: &State) -> Result<(), Failure> {
        let (number, nonce) = (self.next, self.store.unique());
        let put = self.store.create(&entry_name(number), store::encode(&Entry { nonce: nonce.clone(), state })?).await;
        if put != Ok(true) {
            match self.nonce_of(number).await? {
                Some(found) if found == nonce => {}
                Some(_) => return Err(Failure::Fenced),
                None => return Err(put.err().unwrap_or_else(|| store::not_landed(&*self.store))),
            }
        }
        // A worker that slept through a pruning can win a slot that was used long ago.
        let numbers = self.ensure_none_after(number).await?;
        (self.next, self.last_nonce) = (number + 1, Some(nonce));
        if numbers.len() as u64 >= 2 * PRUNE_EVERY {
            // What this leaves is deleted next time.
            let _ = self.prune(numbers, state).await;
        }
        Ok(())
    }

    /// Fails if another worker has appended since we did.
    pub async fn ensure_newest(&self) -> Result<(), Failure> {
        self.ensure_none_after(self.next.saturating_sub(1)).await.map(drop)
    }

    /// Gives the numbers of all the entries. A disk's listing is no snapshot, and can miss entries that are pruned
    /// while it runs; so the last entry that we know must also still be there, since it would have gone first.
    async fn ensure_none_after(&self, newest: u64) -> Result<Vec<u64>, Failure> {
        let numbers = self.numbers().await?;
        let is_intact = match self.next.checked_sub(1) {
            Some(last) => self.nonce_of(last).await? == self.last_nonce,
            None => self.store.get(PRUNED).await?.is_none(),
        };
        if is_intact && numbers.iter().all(|number| *number <= newest) { Ok(numbers) } else { Err(Failure::Fenced) }
    }

    async fn numbers(&self) -> Result<Vec<u64>, Failure> {
        Ok(self.store.list("log").await?.iter().filter_map(|name| number_in(name)).collect())
    }

    async fn nonce_of(&self, number: u64) -> Result<Option<String>, Failure> {
        let entry: Option<Entry<serde::de::IgnoredAny>> = store::read(&*self.store, &entry_name(number)).await?;
        Ok(entry.map(|entry| entry.nonce))
    }

    /// `state` is that of the newest entry. Segments for later entries are a newer worker's, and are left alone.
    async fn prune(&self, mut numbers: Vec<u64>, state: &State) -> Result<(), Failure> {
        numbers.sort_unstable();
        if numbers.first() == Some(&0) {
            store::ensure(&*self.store, PRUNED, &()).await?;
        }
        let mut doomed: Vec<_> = numbers.into_iter().filter(|n| n + PRUNE_EVERY < self.next).map(entry_name).collect();
        let used: HashSet<_> = state.segment_names().collect();
        let segments = self.store.list("segments").await?.into_iter();
        let ours = segments.filter(|name| number_in(name).is_some_and(|number| number < self.next));
        doomed.extend(ours.map(|name| format!("segments/{name}")).filter(|name| !used.contains(name.as_str())));
        self.store.delete(doomed).await
    }
}
