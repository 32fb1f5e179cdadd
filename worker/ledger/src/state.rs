//! What an entry holds.

use std::collections::BTreeSet;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use weir_crds::{Offsets, TableName, Term, TermState};

use crate::pile::Pile;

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
        self.sources
            .segment_names()
            .chain(self.cut.segment_names())
            .chain(staged)
            .chain(self.operators.iter().flat_map(|operator| &operator.shelves).flatten().map(String::as_str))
    }
}
