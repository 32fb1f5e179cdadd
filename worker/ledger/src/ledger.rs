use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use weir_crds::{Failure, TableName, TableVersion, Term, TermState};

use crate::{
    Destinations, History, Passed, Source, Store, Tally,
    log::Log,
    publish::{publish, verify},
    state::{OperatorState, State, TableState},
    store::ensure_bytes,
};

/// How many finished terms an entry, and so a status, carries.
const RECENT_TERMS: usize = 5;
const CLAIM_ATTEMPTS: usize = 20;

/// One worker's hold on a unit. After any error it must be dropped, and the unit claimed again.
pub struct Ledger {
    pub(crate) log: Log,
    pub(crate) state: State,
    pub(crate) destinations: Destinations,
    claim: u64,
}

/// Everything that one entry commits.
#[derive(Debug)]
pub struct Checkpoint {
    pub position: Vec<Value>,
    pub tally: Tally,
    pub written: Vec<Written>,
    /// Every operator that has state, and the rows that they hold; `None` to leave them as they are.
    pub operators: Option<(Vec<OperatorState>, u64)>,
    pub step: Step,
}

impl Checkpoint {
    pub fn new(step: Step) -> Self {
        Self { position: Vec::new(), tally: Tally::default(), written: Vec::new(), operators: None, step }
    }
}

/// What one writer has made durable since the last checkpoint.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Written {
    pub table: TableName,
    pub files: Vec<Value>,
    /// The number of the worker, and its place.
    pub share: usize,
    pub sealed: String,
    /// Hold the files until the term ends.
    pub direct: bool,
}

/// What a checkpoint does to the term.
#[derive(Debug)]
pub enum Step {
    Stay,
    /// Rolls it. `cut` is the input that still belongs to it.
    Drain {
        key: Option<String>,
        cut: Vec<Value>,
    },
    /// Publishes and finishes it, rolling it if it was still open.
    Finish {
        key: Option<String>,
    },
}

/// Where a reader carries on from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Resume {
    pub log_id: String,
    /// When the oldest unfinished term opened.
    pub since: DateTime<Utc>,
    pub position: Vec<Value>,
    pub sources: Vec<Source>,
    pub passed: Vec<Passed>,
    /// Where a reader that has no position starts, if the unit has been reset.
    pub reset_to: Option<DateTime<Utc>>,
    /// What the draining term must still read, if there is one. Some of it may be among `sources` by now.
    pub cut: Option<Vec<Value>>,
    /// The numbers of the triggers that are accepted and not yet served.
    pub triggers: std::ops::Range<u64>,
}

impl Resume {
    /// For a reader that cannot make sense of the position.
    pub fn of_another_kind() -> Failure {
        Failure::fault("the unit's log is that of another kind of reader; put that reader back")
    }
}

impl Ledger {
    /// Fences every other worker. With `only_own`, it gives way instead if another has claimed since this one did.
    /// [`Ledger::recover`] comes next.
    pub async fn claim(
        store: Arc<dyn Store>,
        destinations: Destinations,
        worker: &str,
        only_own: bool,
    ) -> Result<Self, Failure> {
        for _ in 0..CLAIM_ATTEMPTS {
            let (mut log, state) = match Log::open(store.clone()).await {
                Err(Failure::Fenced) => continue,
                opened => opened?,
            };
            if only_own && state.as_ref().is_some_and(|state| state.worker != worker) {
                break;
            }
            let mut state = state.unwrap_or_else(|| State::new(store.unique(), store.now()));
            state.worker = worker.into();
            let claim = log.next;
            match log.append(&state).await {
                Err(Failure::Fenced) => continue,
                appended => return appended.map(|()| Self { log, state, destinations, claim }),
            }
        }
        Err(Failure::Fenced)
    }

    /// Checks the tables against the log, and completes whatever the last worker had committed to.
    pub async fn recover(&mut self) -> Result<Resume, Failure> {
        let State { tables, log_id, term, must_adopt, reset_to, .. } = &mut self.state;
        if let Some(table) = tables.iter().find(|t| !t.staged.is_empty() && !self.destinations.contains_key(&t.name)) {
            return Err(Failure::Fault(format!(
                "rows are staged for {}, which the unit no longer writes; put its writer back and roll first, or `discard` them",
                table.name.described()
            )));
        }
        for (name, destination) in &self.destinations {
            if *must_adopt {
                destination.adopt(log_id, term.id + u64::from(term.state.has_ended())).await?;
            }
            let head = destination.head(log_id).await?;
            tables.retain(|table| table.name != *name || table.marker.is_some() || !table.staged.is_empty());
            if !tables.iter().any(|table| table.name == *name) {
                let (name, table_id) =
                    (name.clone(), head.as_ref().map(|head| head.table_id.clone()).unwrap_or_default());
                tables.push(TableState {
                    name,
                    table_id,
                    marker: None,
                    sealed: String::new(),
                    staged: Default::default(),
                    due: None,
                });
            }
            for table in tables.iter().filter(|table| table.name == *name) {
                verify(table, head.as_ref(), &self.log, reset_to.is_some()).await?;
            }
        }
        self.complete().await?;
        let (State { sources, passed, cut, term, .. }, store) = (&self.state, &*self.log.store);
        let cut = if term.state == TermState::Draining { Some(cut.read(0, store).await?) } else { None };
        self.history().record_trigger(&self.state.trigger_key).await?;
        let triggers = self.state.triggers_served..self.state.triggers_accepted;
        Ok(Resume {
            log_id: self.state.log_id.clone(),
            since: self.state.term.opened_at,
            position: self.state.places(),
            passed: passed.read(0, store).await?,
            reset_to: self.state.reset_to,
            sources: sources.read(0, store).await?,
            cut,
            triggers,
        })
    }

    pub fn operators(&self) -> &[OperatorState] {
        &self.state.operators
    }

    /// Stores a part of an operator's state for the next entry, and gives its name.
    pub async fn keep_segment(&self, bytes: Vec<u8>) -> Result<String, Failure> {
        let name = format!("segments/{:020}-{}.arrow", self.log.next, self.log.store.unique());
        ensure_bytes(&*self.log.store, &name, bytes).await.map(|()| name)
    }

    pub async fn segment(&self, name: &str) -> Result<Vec<u8>, Failure> {
        let missing = || Failure::Transient(format!("{}/{name} is missing", self.log.store.location()));
        self.log.store.get(name).await?.ok_or_else(missing)
    }

    /// Logs a trigger, and gives the term that it belongs to. What has been read meanwhile stays out of the entry.
    pub async fn accept_trigger(&mut self, key: Option<String>) -> Result<u64, Failure> {
        let term = self.state.next_term().map_or(self.state.term.id, |next| next.id);
        self.state.triggers_accepted += 1;
        self.state.trigger_key = key.map(|key| (key, term));
        self.log.append(&self.state).await?;
        self.history().record_trigger(&self.state.trigger_key).await.map(|()| term)
    }

    pub fn triggers_waiting(&self) -> u64 {
        self.state.triggers_accepted.saturating_sub(self.state.triggers_served)
    }

    /// Appends the entry. [`Ledger::complete`] comes next; in between, a roll can be answered.
    pub async fn commit(&mut self, checkpoint: Checkpoint) -> Result<(), Failure> {
        let Checkpoint { position, tally, written, operators, step } = checkpoint;
        let (state, store, entry) = (&mut self.state, &*self.log.store, self.log.next);
        let is_last = matches!(step, Step::Finish { .. });
        state.mark(&position);
        (state.position, state.must_adopt) = (position.into(), false);
        tally.add_to(&mut state.term);
        state.triggers_served += tally.triggers_served;
        if let Some(operators) = operators {
            (state.operators, state.term.rows_held) = operators;
        }
        state.sources.extend(tally.sources, store, entry).await?;
        for Written { table: name, files, share, sealed, direct } in written {
            let table = state.tables.iter_mut().find(|table| table.name == name);
            let table = table.ok_or_else(|| Failure::Fault(format!("table {name} is not one of the unit's")))?;
            let mut seals: Vec<_> = table.sealed.split('\n').collect();
            seals.resize(seals.len().max(share + 1), "");
            seals[share] = &sealed;
            table.sealed = seals.join("\n");
            table.staged.extend(files, store, entry).await?;
            table.due = (!direct && !table.staged.is_empty()).then_some(entry);
        }
        for table in state.tables.iter_mut().filter(|table| is_last && !table.staged.is_empty()) {
            table.due = Some(entry);
        }
        if state.tables.iter().any(|table| table.due.is_some()) {
            (state.marks, state.operators_at_opening) = Default::default();
        }
        if let (Step::Drain { key, .. } | Step::Finish { key }, TermState::Open) = (&step, state.term.state) {
            (state.term.key, state.rolled_at) = (key.clone(), Some(store.now()));
        }
        match step {
            Step::Stay => {}
            Step::Drain { cut, .. } => {
                state.term.state = TermState::Draining;
                state.cut.extend(cut, store, entry).await?;
            }
            Step::Finish { .. } => (state.term.state, state.cut) = (TermState::Committing, Default::default()),
        }
        self.log.append(&self.state).await
    }

    /// Publishes what the newest entry calls for, and finishes its term if it was the last.
    pub async fn complete(&mut self) -> Result<(), Failure> {
        let State { tables, term, log_id, reset_to, .. } = &mut self.state;
        for table in tables {
            let Some(destination) = self.destinations.get(&table.name) else { continue };
            if let Some(version) =
                publish(table, &**destination, &self.log, (log_id, term.id), reset_to.is_some()).await?
                && !table.name.is_outside()
            {
                let TableName { database, table } = table.name.clone();
                term.tables.retain(|made| made.database != database || made.table != table);
                term.tables.push(TableVersion { database, table, version });
            }
        }
        let state = match term.state {
            TermState::Committing => TermState::Finished,
            TermState::Discarded => TermState::Discarded,
            _ => return Ok(()),
        };
        let finished = Term { state, finished_at: Some(self.log.store.now()), ..term.clone() };
        let mut files = None;
        if state == TermState::Finished {
            for destination in self.destinations.values() {
                destination.finish(finished.id).await?;
            }
            files = Some(self.files_of_term().await?);
        }
        self.history().record(&Term { files, ..finished.clone() }).await?;
        self.state.term = self.state.next_term().ok_or_else(|| Failure::fault("a term ended without a roll"))?;
        (self.state.rolled_at, self.state.operators_at_opening) = (None, Some(self.state.operators.clone()));
        self.state.finished.insert(0, finished.in_brief());
        self.state.finished.truncate(RECENT_TERMS);
        self.log.append(&self.state).await
    }

    /// The term that rows go to: the open one, or the one that is draining.
    pub fn term(&self) -> &Term {
        &self.state.term
    }

    /// The latest terms, newest first, with `live` standing for [`Ledger::term`].
    pub fn terms(&self, live: Term) -> Vec<Term> {
        self.state.next_term().into_iter().chain([live.in_brief()]).chain(self.state.finished.iter().cloned()).collect()
    }

    /// The files that checkpoints have committed to [`Ledger::term`].
    pub async fn files_of_term(&self) -> Result<Vec<String>, Failure> {
        let State { sources, term, .. } = &self.state;
        let first = sources.len().saturating_sub(term.files_processed as usize);
        Ok(sources.read(first, &*self.log.store).await?.into_iter().map(|source| source.path).collect())
    }

    pub fn history(&self) -> History {
        History(self.log.store.clone())
    }

    pub fn log_id(&self) -> &str {
        &self.state.log_id
    }

    /// The number of this worker's claim. Every later claim has a higher one.
    pub fn claim_number(&self) -> u64 {
        self.claim
    }

    /// The place that each worker's writer of the table gave at its last checkpoint.
    pub fn seals(&self, name: &TableName) -> Vec<String> {
        let tables = self.state.tables.iter().filter(|table| table.name == *name);
        tables.flat_map(|table| table.sealed.split('\n')).map(Into::into).collect()
    }
}
