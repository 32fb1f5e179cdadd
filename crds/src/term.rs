use std::fmt;

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Repair;

/// The account of one term.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Term {
    /// The term's number, from 0.
    pub id: u64,
    /// Where the term stands.
    pub state: TermState,
    /// When the term was opened.
    pub opened_at: DateTime<Utc>,
    /// When its last table was published.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<DateTime<Utc>>,
    /// The key of the roll that ended it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// Files read to their end.
    pub files_processed: u64,
    /// Bytes of input read.
    pub bytes_read: u64,
    /// Triggered reads that have run.
    pub requests_run: u64,
    /// Triggered reads that are running.
    pub requests_in_flight: u64,
    /// Records decoded, good or bad.
    pub rows_read: u64,
    /// Rows handed to writers, summed over the writers.
    pub rows_written: u64,
    /// Bad records, which are kept in `_rejected`.
    pub rows_rejected: u64,
    /// Messages with no value, which give no rows.
    #[serde(default)]
    pub tombstones: u64,
    /// Rows that came after their window had closed, which are kept there too.
    pub rows_late: u64,
    /// Rows that wait in a window or a join, and will come out in a later term.
    pub rows_held: u64,
    /// Columns of the input that no schema takes; the first 100.
    #[serde(default)]
    pub ignored_columns: Vec<String>,
    /// Breaks in which a tickerplant's rows may have been missed; the first 100.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<String>,
    /// The repairs that were made in it; the latest 100.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub repairs: Vec<Repair>,
    /// The last version that the term made of each table that it wrote.
    #[serde(default)]
    pub tables: Vec<TableVersion>,
    /// The files read. Given only when one finished term is asked for by the REST API.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub files: Option<Vec<String>>,
    /// The offsets read from each partition. Given only when one finished term is asked for by the REST API.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub offsets: Vec<Offsets>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Offsets {
    /// The partition's number.
    pub partition: i32,
    /// The first offset read.
    pub from: i64,
    /// The offset after the last one read.
    pub to: i64,
}

impl Offsets {
    /// Adds a later range to a list that is in the order of its partitions.
    pub fn add_to(self, all: &mut Vec<Self>) {
        match all.binary_search_by_key(&self.partition, |known| known.partition) {
            Ok(place) => all[place].to = self.to,
            Err(place) => all.insert(place, self),
        }
    }
}

impl Term {
    pub fn has_input(&self) -> bool {
        self.files_processed + self.bytes_read + self.requests_run + self.tombstones + self.rows_written > 0
            || !self.gaps.is_empty()
    }

    /// Without the lists that grow with its input.
    pub fn in_brief(self) -> Self {
        Self { files: None, offsets: Vec::new(), ..self }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum TermState {
    #[default]
    Open,
    Draining,
    Committing,
    Finished,
    Discarded,
}

impl TermState {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Finished | Self::Discarded)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct TableVersion {
    /// The database's name.
    pub database: String,
    /// The table's name.
    pub table: String,
    /// The Delta version.
    pub version: u64,
}

/// A table, by the names in its manifest. Whatever else a unit writes is a table of no database, named as in `topic trades`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TableName {
    pub database: String,
    pub table: String,
}

impl TableName {
    pub fn outside(kind: &str, name: &str) -> Self {
        Self { database: String::new(), table: format!("{kind} {name}") }
    }

    pub fn is_outside(&self) -> bool {
        self.database.is_empty()
    }

    /// With the word for what it is.
    pub fn described(&self) -> String {
        if self.is_outside() { self.table.clone() } else { format!("table {self}") }
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.database, self.table)
    }
}

/// Some of a unit's terms, newest first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TermsPage {
    pub current_term_id: u64,
    pub can_roll: bool,
    pub terms: Vec<Term>,
    /// The `before` that gives the next page, if there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_before: Option<u64>,
}

impl TermsPage {
    pub fn new(current_term_id: u64, can_roll: bool, terms: Vec<Term>) -> Self {
        let next_before = terms.last().map(|oldest| oldest.id).filter(|id| *id > 0);
        Self { current_term_id, can_roll, terms, next_before }
    }
}
