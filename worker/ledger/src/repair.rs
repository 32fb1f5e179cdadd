//! Skip, discard and reset. Each is one entry, made between two attempts to run the unit.

use std::collections::{HashMap, HashSet};

use chrono::{DateTime, Utc};
use serde_json::Value;
use weir_crds::{Failure, Repair, RepairAction, RepairAnswer, RepairOutcome, TableName, Term, TermState};

use crate::{
    Ledger, Source,
    publish::verify,
    state::{Mark, Passed, State},
    tags::{half_read, tag_of, tagged, untagged},
};

const RECORDED_REPAIRS: usize = 100;

/// What the unit's readers can see now.
#[derive(Default)]
pub struct Outlook {
    pub files: Vec<Found>,
    /// The tags of the readers that `files` speaks for.
    pub listed: Vec<Option<String>>,
    /// Those of the readers whose rows are looked up in, and the nodes that hold those rows. No repair may leave them a part.
    pub tables: Vec<Option<String>>,
    pub lookups: Vec<String>,
    /// A reader that cannot start at a time.
    pub timeless: Option<String>,
    /// The files that the last attempt had read to their end when it failed, and had not logged.
    pub unlogged: Vec<Source>,
    /// Whether any of the unit's writers holds its rows until the term ends.
    pub is_direct: bool,
}

impl Outlook {
    /// The files that a cut names by their paths.
    fn owed(&self, cut: &[Value]) -> Vec<Source> {
        let of_reader = |reader: &Option<String>| {
            let paths = untagged(cut, reader.as_deref()).into_iter().filter_map(|path| Some(path.as_str()?.to_owned()));
            let source = |path| Source { path, reader: reader.clone(), ..Source::default() };
            paths.filter(|path| path.contains('/')).map(source).collect::<Vec<_>>()
        };
        self.listed.iter().flat_map(of_reader).collect()
    }

    fn half_read(&self, state: &State) -> Vec<Source> {
        state.half_read().into_iter().filter(|source| self.listed.contains(&source.reader)).collect()
    }
}

#[derive(Clone, Debug)]
pub struct Found {
    /// Without its checksum.
    pub source: Source,
    pub modified: DateTime<Utc>,
    /// It changes whenever the file is written, even with the same content.
    pub stamp: String,
}

impl Found {
    fn passed(&self) -> Passed {
        Passed::new(&self.source, Some(self.stamp.clone()))
    }
}

/// Why nothing was changed.
enum Unchanged {
    Needless(String),
    Refused(String),
    Failed(Failure),
}

impl From<Failure> for Unchanged {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

/// Staged files that will never be published.
type Dropped = Vec<(TableName, Vec<Value>)>;

fn name_of(source: &Source) -> (Option<&str>, &str) {
    (source.reader.as_deref(), &source.path)
}

impl Ledger {
    /// It follows [`Ledger::claim`], and the unit is claimed again after it.
    pub async fn repair(&mut self, asked: &Repair, outlook: Outlook) -> Result<RepairAnswer, Failure> {
        let answer = |outcome, term, message| Ok(RepairAnswer::new(asked, outcome, term, message));
        if let Some(term) = self.repaired(asked).await? {
            return answer(RepairOutcome::AlreadyRepaired, term, format!("this repair was made in term {term}"));
        }
        // What the log has promised to publish comes first. A reset is also for tables that are not where it left them.
        let is_sound = match async {
            self.complete().await?;
            self.verify_tables().await
        }
        .await
        {
            Err(Failure::Fault(_)) if asked.action == RepairAction::Reset => false,
            checked => checked.map(|()| true)?,
        };
        let (term, mut made) = (self.state.term.id, asked.clone());
        let dropped = match asked.action {
            RepairAction::Skip => self.skip(made.path.get_or_insert_default(), &outlook).await,
            RepairAction::Discard => self.discard(&outlook).await,
            RepairAction::Reset => self.reset(asked.time, &outlook, is_sound).await,
        };
        let dropped = match dropped {
            Ok(dropped) => dropped,
            Err(Unchanged::Needless(reason)) => {
                self.history().record_repair(asked, term).await?;
                return answer(RepairOutcome::AlreadyRepaired, term, reason);
            }
            Err(Unchanged::Refused(reason)) => return answer(RepairOutcome::Refused, term, reason),
            Err(Unchanged::Failed(failure)) => return Err(failure),
        };
        let repairs = &mut self.state.term.repairs;
        repairs.drain(..(repairs.len() + 1).saturating_sub(RECORDED_REPAIRS));
        repairs.push(made.clone());
        self.log.append(&self.state).await?;
        for (table, files) in dropped.iter().filter(|(_, files)| !files.is_empty()) {
            if let Some(destination) = self.destinations.get(table) {
                // What this leaves is only litter.
                let _ = destination.forget(files).await;
            }
        }
        self.history().record_repair(asked, term).await?;
        self.complete().await?;
        answer(RepairOutcome::Repaired, term, format!("{made}, in term {term}"))
    }

    async fn verify_tables(&self) -> Result<(), Failure> {
        for table in self.state.tables.iter().filter(|_| !self.state.must_adopt) {
            if let Some(destination) = self.destinations.get(&table.name) {
                let head = destination.head(&self.state.log_id).await?;
                verify(table, head.as_ref(), &self.log, self.state.reset_to.is_some()).await?;
            }
        }
        Ok(())
    }

    /// The term of an earlier repair with this one's key.
    async fn repaired(&self, asked: &Repair) -> Result<Option<u64>, Failure> {
        let Some(key) = &asked.key else { return Ok(None) };
        let mut terms = [&self.state.term].into_iter().chain(&self.state.finished);
        match terms.find(|term| term.repairs.iter().any(|made| made.key == asked.key)) {
            Some(term) => Ok(Some(term.id)),
            None => self.history().repaired(key).await,
        }
    }

    /// Completes `path`.
    async fn skip(&mut self, path: &mut String, outlook: &Outlook) -> Result<Dropped, Unchanged> {
        let (State { sources, passed, cut, .. }, store) = (&self.state, &*self.log.store);
        let (read, passed, cut) =
            (sources.read(0, store).await?, passed.read(0, store).await?, cut.read(0, store).await?);
        let open = outlook.half_read(&self.state);
        let owed = outlook.owed(&cut);
        let known = outlook.files.iter().map(|found| found.source.clone()).chain(open.iter().cloned()).chain(owed);
        let file = one_named(path, known, outlook)?;
        path.clone_from(&file.path);

        let is_it = |source: &Source| name_of(source) == name_of(&file);
        let found = outlook.files.iter().find(|found| is_it(&found.source));
        let mut passing = found.map_or(Passed::new(&file, Some(String::new())), Found::passed);
        let is_passed =
            |it: &Passed| it.path == file.path && it.reader == file.reader && (it.stamp.is_none() || *it == passing);
        if passed.iter().any(is_passed) && !open.iter().any(is_it) {
            return Err(Unchanged::Needless(format!("{path} is passed over already")));
        } else if read.iter().rfind(|it| is_it(it)).is_some_and(|it| found.is_none() || it.version == file.version) {
            return Err(Unchanged::Refused(format!(
                "{path} has been read whole; `discard` drops a term's staged rows"
            )));
        }
        let mut dropped = Dropped::new();
        if let Some(place) = self.state.marks.iter().position(|mark| mark.path == file.path) {
            dropped = self.rewind(place, &file, outlook).await?;
        } else if open.iter().any(is_it) && self.state.has_staged() {
            return Err(Unchanged::Refused(format!(
                "the staged rows of {path} cannot be told from others; `discard` the term"
            )));
        } else if open.iter().any(is_it) {
            // Its first rows are published, so it must never be read from its start again.
            passing.stamp = None;
        }
        self.state.leave(&[file]);
        self.state.passed.extend(vec![passing], &*self.log.store, self.log.next).await?;
        Ok(dropped)
    }

    /// Takes the term back to before its first checkpoint within `file`. What was read beside it is read again.
    async fn rewind(&mut self, place: usize, file: &Source, outlook: &Outlook) -> Result<Dropped, Unchanged> {
        let (state, store, entry) = (&mut self.state, &*self.log.store, self.log.next);
        let Mark { position, sources, staged, operators, term, .. } = state.marks[place].clone();
        let since = state.sources.read(sources, store).await?;
        let mut again: Vec<_> =
            since.into_iter().chain(state.half_read()).chain(position.iter().filter_map(half_read)).collect();
        again.retain(|source| name_of(source) != name_of(file));
        let listed: HashSet<_> = outlook.files.iter().map(|found| name_of(&found.source)).collect();
        let unlisted = |position: &[Value]| -> Vec<Value> {
            let is_listed = |value: &&Value| outlook.listed.iter().any(|tag| tag.as_deref() == tag_of(value));
            position.iter().filter(|value| !is_listed(value)).cloned().collect()
        };
        let obstacle = match again.iter().find(|source| !listed.contains(&name_of(source))) {
            Some(gone) => Some(format!("{}, which is gone", gone.path)),
            None => (unlisted(&position) != unlisted(&state.places()) || term.requests_run != state.term.requests_run)
                .then(|| "another reader, which cannot go back".into()),
        };
        if let Some(obstacle) = obstacle {
            let path = &file.path;
            return Err(Unchanged::Refused(format!(
                "rows of {path} are staged with those of {obstacle}; `discard` the term"
            )));
        }
        let mut dropped = Dropped::new();
        for table in &mut state.tables {
            let kept = staged.iter().find(|(name, _)| *name == table.name).map_or(0, |(_, count)| *count);
            dropped.push((table.name.clone(), table.staged.split_off(kept, store, entry).await?));
        }
        state.sources.split_off(sources, store, entry).await?;
        if state.term.state == TermState::Draining {
            let owed = again.into_iter().map(|source| tagged(source.path.into(), source.reader.as_deref()));
            state.cut.extend(owed.collect(), store, entry).await?;
        }
        let Term { state: standing, key, repairs, .. } = state.term.clone();
        state.term = Term { state: standing, key, repairs, ..term };
        (state.position, state.operators) = (position.into(), operators);
        state.marks.truncate(place);
        let open = state.half_read();
        state.marks.retain(|mark| open.iter().any(|source| source.path == mark.path));
        Ok(dropped)
    }

    async fn discard(&mut self, outlook: &Outlook) -> Result<Dropped, Unchanged> {
        let (state, store, entry) = (&mut self.state, &*self.log.store, self.log.next);
        if !outlook.is_direct && !state.has_staged() {
            let reason = "the unit has no `directWrite`, so its rows are published already, and none are staged";
            return Err(Unchanged::Refused(reason.into()));
        } else if state.term.state == TermState::Open && !state.term.has_input() && outlook.unlogged.is_empty() {
            return Err(Unchanged::Needless(format!("term {} has nothing to discard", state.term.id)));
        }
        let is_table = |source: &Source| outlook.tables.contains(&source.reader);
        let (mut dropped, mut open) = (Dropped::new(), outlook.half_read(state));
        open.retain(|source| !is_table(source));
        let found: HashMap<_, _> = outlook.files.iter().map(|found| (name_of(&found.source), found)).collect();
        let owed = outlook.owed(&state.cut.read(0, store).await?);
        let owed = owed.iter().filter(|it| !is_table(it)).filter_map(|it| Some(found.get(&name_of(it))?.passed()));
        let mut passing: Vec<_> = owed.collect();
        for table in &mut state.tables {
            dropped.push((table.name.clone(), table.staged.split_off(0, store, entry).await?));
        }
        match state.operators_at_opening.clone() {
            // None of the term's rows are published, so its files are as good as unread, and can be sent again.
            Some(mut earlier) => {
                state.operators.retain(|operator| outlook.lookups.contains(&operator.node));
                earlier.retain(|operator| !outlook.lookups.contains(&operator.node));
                state.operators.extend(earlier);
                let first = state.sources.len().saturating_sub(state.term.files_processed as usize);
                let read = state.sources.split_off(first, store, entry).await?;
                let (kept, read): (Vec<_>, Vec<_>) = read.into_iter().partition(is_table);
                state.sources.extend(kept, store, entry).await?;
                let pass = |source: &Source| match found.get(&name_of(source)) {
                    Some(found) if found.source.version == source.version => found.passed(),
                    _ => Passed::new(source, Some(String::new())),
                };
                passing.extend(read.iter().chain(&open).chain(&outlook.unlogged).filter(|it| !is_table(it)).map(pass));
            }
            None => passing.extend(open.iter().map(|source| Passed::new(source, None))),
        }
        state.passed.extend(passing, store, entry).await?;
        state.leave(&open);
        state.abandon_term(store.now());
        Ok(dropped)
    }

    /// The log takes a new id, so that no marker in any table can be taken for one of its own.
    async fn reset(
        &mut self,
        time: Option<DateTime<Utc>>,
        outlook: &Outlook,
        is_sound: bool,
    ) -> Result<Dropped, Unchanged> {
        if let Some(reader) = outlook.timeless.as_ref().filter(|_| time.is_some()) {
            return Err(Unchanged::Refused(format!("reader `{reader}` cannot start at a time; reset to the start")));
        }
        let (old, store, entry) = (&self.state, &*self.log.store, self.log.next);
        let (read, mut dropped) = (old.sources.read(0, store).await?, Dropped::new());
        let listed: HashSet<_> = outlook.files.iter().map(|found| name_of(&found.source)).collect();
        let mut of_term = read.iter().rev().take(old.term.files_processed as usize);
        if is_sound
            && old.has_staged()
            && (outlook.timeless.is_some() || of_term.any(|it| !listed.contains(&name_of(it))))
        {
            let reason = "rows are staged whose input may not be there to read again; roll or `discard` first";
            return Err(Unchanged::Refused(reason.into()));
        }
        // Where log and table disagree, what is staged may have been published.
        for table in old.tables.iter().filter(|_| is_sound) {
            dropped.push((table.name.clone(), table.staged.read(0, store).await?));
        }
        let mut new = State {
            worker: old.worker.clone(),
            term: old.term.clone(),
            rolled_at: old.rolled_at,
            finished: old.finished.clone(),
            reset_to: Some(time.unwrap_or(DateTime::UNIX_EPOCH)),
            must_adopt: true,
            ..State::new(store.unique(), store.now())
        };
        let read: HashMap<_, _> = read.iter().map(|source| (name_of(source), source)).collect();
        let (mut kept, mut passing) = (Vec::new(), Vec::new());
        for found in &outlook.files {
            match read.get(&name_of(&found.source)) {
                _ if time.is_none_or(|time| found.modified >= time)
                    || outlook.tables.contains(&found.source.reader) => {}
                Some(&source) if source.version == found.source.version => kept.push(source.clone()),
                earlier => {
                    kept.extend(earlier.map(|source| Source::clone(source)));
                    passing.push(found.passed());
                }
            }
        }
        new.sources.extend(kept, store, entry).await?;
        new.passed.extend(passing, store, entry).await?;
        if new.term.state != TermState::Open || new.term.has_input() {
            new.abandon_term(store.now());
        }
        self.state = new;
        Ok(dropped)
    }
}

/// The file whose whole path is `name`, or else the only one whose path ends so.
fn one_named(name: &str, known: impl Iterator<Item = Source>, outlook: &Outlook) -> Result<Source, Unchanged> {
    let end = format!("/{}", name.trim_start_matches("./"));
    let is_whole = |source: &Source| source.path == name || source.relative.as_deref() == Some(name);
    let mut files: Vec<_> = known.filter(|source| is_whole(source) || source.path.ends_with(&end)).collect();
    if files.iter().any(is_whole) {
        files.retain(is_whole);
    }
    let other = files.iter().find(|other| other.path != files[0].path);
    Err(Unchanged::Refused(match (files.first(), other) {
        (Some(file), None) => return Ok(file.clone()),
        (Some(file), Some(other)) => format!("`{name}` could be {} or {}; give the whole path", file.path, other.path),
        _ if outlook.listed.is_empty() => {
            "the unit reads no files; to get past a bad record set `onBadRecord: reject`, or `reset` to a later time"
                .into()
        }
        _ => format!("the unit has no file `{name}` to read"),
    }))
}
