//! What an entry holds.

use std::collections::BTreeSet;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use weir_crds::{Offsets, TableName, Term, TermState};

use crate::{
    pile::Pile,
    tags::{half_read, tag_of},
};

const MAX_IGNORED_COLUMNS: usize = 100;
const MAX_GAPS: usize = 100;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct State {
    /// Random, so that a log that is deleted and started again is not taken for the old one.
    pub log_id: String,
    /// The worker that holds the unit.
    pub worker: String,
    /// The readers' places within the sources that they have not finished: a list, or one place alone.
    pub position: Value,
    /// Every source that has been read to its end, in any term.
    pub sources: Pile<Source>,
    /// The oldest term that is not finished. Rows go to it until it is.
    pub term: Term,
    /// When `term` was rolled, and so when the next one opened.
    pub rolled_at: Option<DateTime<Utc>>,
    /// While `term` drains: what the reader must still read for it.
    pub cut: Pile<Value>,
    /// The latest finished terms, newest first.
    pub finished: Vec<Term>,
    pub tables: Vec<TableState>,
    /// The operators that have state.
    pub operators: Vec<OperatorState>,
    /// How many triggers have been accepted, and how many of their reads are in a checkpoint.
    pub triggers_accepted: u64,
    pub triggers_served: u64,
    /// The latest trigger's key and term, which may not have reached the history yet.
    pub trigger_key: Option<(String, u64)>,
    /// The files that repairs have passed over.
    #[serde(default)]
    pub passed: Pile<Passed>,
    /// What a skip and a discard go back to. Once any of the term's rows are published, there is no way back.
    #[serde(default)]
    pub marks: Vec<Mark>,
    pub operators_at_opening: Option<Vec<OperatorState>>,
    /// Where the latest reset had the readers start; and whether the tables have yet to hear of it.
    pub reset_to: Option<DateTime<Utc>>,
    #[serde(default)]
    pub must_adopt: bool,
}

/// How the term stood before its first checkpoint within a file that is still half read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mark {
    pub path: String,
    pub position: Vec<Value>,
    /// The lengths of the piles.
    pub sources: usize,
    pub staged: Vec<(TableName, usize)>,
    pub operators: Vec<OperatorState>,
    pub term: Term,
}

/// A file that is not to be read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Passed {
    pub path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub relative: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reader: Option<String>,
    /// It is read after all once it has another [`crate::Found::stamp`] than this. With none, it never is.
    pub stamp: Option<String>,
}

impl Passed {
    pub(crate) fn new(source: &Source, stamp: Option<String>) -> Self {
        Self { path: source.path.clone(), relative: source.relative.clone(), reader: source.reader.clone(), stamp }
    }
}

/// What a log holds that an edit could lose.
#[derive(Debug, Default)]
pub struct Footprint {
    /// The tags of the readers that have a place in their input.
    pub readers: BTreeSet<Option<String>>,
    pub operators: Vec<OperatorState>,
    /// The tables that have rows staged.
    pub staged: Vec<TableName>,
    /// It has logged nothing since it was reset.
    pub is_reset: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OperatorState {
    pub node: String,
    /// What the state means. An operator that says otherwise cannot take it over.
    pub schema: String,
    /// What is too small for a segment.
    pub head: Value,
    /// For each of its collections, the segments that make it up, oldest first.
    pub shelves: Vec<Vec<String>>,
}

/// A file that was read to its end.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source {
    pub path: String,
    /// The path as seen from the manifest's folder, which stays the same if that folder moves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub relative: Option<String>,
    /// Which of the unit's readers read it, if not the first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reader: Option<String>,
    /// An ETag, or a file's size and times.
    pub version: String,
    pub size: u64,
    /// The content's CRC-32, which tells a change from a `touch`.
    pub checksum: u32,
    /// What marks the files that hold its rows, if they can be replaced.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TableState {
    #[serde(flatten)]
    pub name: TableName,
    pub table_id: String,
    /// The last marker known to be in the table.
    pub marker: Option<u64>,
    /// A line for each worker's place: whatever it wrote after that belongs to no checkpoint.
    pub sealed: String,
    /// Files that are durable, and invisible.
    pub staged: Pile<Value>,
    /// Once set, `staged` must be published under this marker, by whoever holds the unit.
    pub due: Option<u64>,
}

/// What has been counted since the last checkpoint.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub sources: Vec<Source>,
    pub requests_run: u64,
    /// How many of those requests a trigger asked for.
    pub triggers_served: u64,
    pub bytes_read: u64,
    pub rows_read: u64,
    pub rows_written: u64,
    pub rows_rejected: u64,
    pub rows_late: u64,
    pub tombstones: u64,
    pub offsets: Vec<Offsets>,
    pub gaps: Vec<String>,
    pub ignored_columns: BTreeSet<String>,
}

impl Tally {
    pub fn of(bytes_read: u64, ignored_columns: Vec<String>) -> Self {
        let mut tally = Self { bytes_read, ..Self::default() };
        tally.ignore(ignored_columns.into_iter());
        tally
    }

    pub fn add(&mut self, later: Self) {
        self.sources.extend(later.sources);
        self.requests_run += later.requests_run;
        self.triggers_served += later.triggers_served;
        self.bytes_read += later.bytes_read;
        self.rows_read += later.rows_read;
        self.rows_written += later.rows_written;
        self.rows_rejected += later.rows_rejected;
        self.rows_late += later.rows_late;
        self.tombstones += later.tombstones;
        self.gaps.extend(later.gaps);
        later.offsets.into_iter().for_each(|range| range.add_to(&mut self.offsets));
        self.ignore(later.ignored_columns.into_iter());
    }

    pub fn ignore(&mut self, columns: impl Iterator<Item = String>) {
        let room = MAX_IGNORED_COLUMNS.saturating_sub(self.ignored_columns.len());
        let new: Vec<_> = columns.filter(|name| !self.ignored_columns.contains(name)).take(room).collect();
        self.ignored_columns.extend(new);
    }

    pub fn add_to(&self, term: &mut Term) {
        term.files_processed += self.sources.len() as u64;
        term.requests_run += self.requests_run;
        term.bytes_read += self.bytes_read;
        term.rows_read += self.rows_read;
        term.rows_written += self.rows_written;
        term.rows_rejected += self.rows_rejected;
        term.rows_late += self.rows_late;
        term.tombstones += self.tombstones;
        self.offsets.iter().for_each(|range| range.add_to(&mut term.offsets));
        term.gaps.extend(self.gaps.iter().take(MAX_GAPS.saturating_sub(term.gaps.len())).cloned());
        for name in &self.ignored_columns {
            let name: String = name.chars().take(128).collect();
            if term.ignored_columns.len() < MAX_IGNORED_COLUMNS && !term.ignored_columns.contains(&name) {
                term.ignored_columns.push(name);
            }
        }
    }
}

impl State {
    pub fn new(log_id: String, now: DateTime<Utc>) -> Self {
        Self {
            log_id,
            worker: String::new(),
            position: Value::Null,
            sources: Pile::default(),
            term: Term { opened_at: now, ..Term::default() },
            rolled_at: None,
            cut: Pile::default(),
            finished: Vec::new(),
            tables: Vec::new(),
            operators: Vec::new(),
            triggers_accepted: 0,
            triggers_served: 0,
            trigger_key: None,
            passed: Pile::default(),
            marks: Vec::new(),
            operators_at_opening: Some(Vec::new()),
            reset_to: None,
            must_adopt: false,
        }
    }

    pub fn places(&self) -> Vec<Value> {
        match self.position.clone() {
            Value::Array(places) => places,
            Value::Null => Vec::new(),
            place => vec![place],
        }
    }

    pub fn half_read(&self) -> Vec<Source> {
        self.places().iter().filter_map(half_read).collect()
    }

    /// Forgets the positions within these files.
    pub fn leave(&mut self, files: &[Source]) {
        let is_left = |open: Source| files.iter().any(|file| (&file.reader, &file.path) == (&open.reader, &open.path));
        self.position = self.places().into_iter().filter(|place| !half_read(place).is_some_and(is_left)).collect();
    }

    pub fn has_staged(&self) -> bool {
        self.tables.iter().any(|table| !table.staged.is_empty())
    }

    /// Keeps a mark for each file that `position`, which is to be the next, is within.
    pub fn mark(&mut self, position: &[Value]) {
        let (open, was_open): (Vec<_>, _) = (position.iter().filter_map(half_read).collect(), self.half_read());
        self.marks.retain(|mark| open.iter().any(|source| source.path == mark.path));
        for Source { path, .. } in open.into_iter().filter(|it| was_open.iter().all(|was| was.path != it.path)) {
            self.marks.push(Mark {
                path,
                position: self.places(),
                sources: self.sources.len(),
                staged: self.tables.iter().map(|table| (table.name.clone(), table.staged.len())).collect(),
                operators: self.operators.clone(),
                term: self.term.clone(),
            });
        }
    }

    /// Its staged rows have been dropped.
    pub fn abandon_term(&mut self, now: DateTime<Utc>) {
        (self.term.state, self.cut, self.marks) = (TermState::Discarded, Pile::default(), Vec::new());
        self.rolled_at.get_or_insert(now);
    }

    pub fn footprint(self, sources: Vec<Source>) -> Footprint {
        let placed: Vec<_> = self.places().iter().map(|place| tag_of(place).map(Into::into)).collect();
        let staged = self.tables.into_iter().filter(|table| !table.staged.is_empty()).map(|table| table.name);
        // A reset to a time keeps the older files, but is leave to read them again under another spec.
        let read = sources.into_iter().filter(|_| !self.must_adopt).map(|source| source.reader);
        Footprint {
            readers: read.chain(placed).collect(),
            operators: self.operators,
            staged: staged.collect(),
            is_reset: self.must_adopt,
        }
    }

    /// The term that a roll has opened, while the one before it is still unfinished.
    pub fn next_term(&self) -> Option<Term> {
        self.rolled_at.map(|opened_at| Term {
            id: self.term.id + 1,
            state: TermState::Open,
            opened_at,
            ..Term::default()
        })
    }

    pub fn segment_names(&self) -> impl Iterator<Item = &str> {
        let staged = self.tables.iter().flat_map(|table| table.staged.segment_names());
        let earlier =
            self.marks.iter().flat_map(|mark| &mark.operators).chain(self.operators_at_opening.iter().flatten());
        let shelved = self.operators.iter().chain(earlier).flat_map(|operator| &operator.shelves).flatten();
        let piled = self.sources.segment_names().chain(self.cut.segment_names()).chain(self.passed.segment_names());
        piled.chain(staged).chain(shelved.map(String::as_str))
    }
}
