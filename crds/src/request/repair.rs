use std::fmt;

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::check_key;

/// A way out for a unit that is stuck, or that has taken in what it should not have.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Repair {
    /// `skip` passes over a file; `discard` drops the term's staged rows; `reset` has the unit read again.
    pub action: RepairAction,
    /// For `skip`: the file's whole path, or its end.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub path: Option<String>,
    /// For `reset`: read from this time, instead of from the start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<DateTime<Utc>>,
    /// A name for this request. A repeat of a key changes nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 512))]
    pub key: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum RepairAction {
    Skip,
    Discard,
    Reset,
}

impl Repair {
    pub fn new(action: RepairAction) -> Self {
        Self { action, path: None, time: None, key: None }
    }

    /// Holds a request to the rules that the CRD states.
    pub fn check(&self) -> Result<(), &'static str> {
        if self.path.is_some() != (self.action == RepairAction::Skip) {
            return Err("skip needs a path, and no other action takes one");
        } else if self.path.as_ref().is_some_and(|path| !(1..=1024).contains(&path.chars().count())) {
            return Err("path must have 1 to 1,024 characters");
        } else if self.time.is_some() && self.action != RepairAction::Reset {
            return Err("only reset takes a time");
        }
        check_key(self.key.as_deref())
    }
}

impl fmt::Display for Repair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.action, self.time) {
            (RepairAction::Skip, _) => write!(f, "skipped {}", self.path.as_deref().unwrap_or_default()),
            (RepairAction::Discard, _) => f.write_str("discarded the staged rows"),
            (RepairAction::Reset, None) => f.write_str("reset the unit to the start"),
            (RepairAction::Reset, Some(time)) => write!(f, "reset the unit to {time:?}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RepairAnswer {
    /// What became of the request.
    pub outcome: RepairOutcome,
    /// The term that records it or, for a refusal, the oldest that is unfinished.
    pub term_id: u64,
    /// The request's key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// The outcome in words.
    pub message: String,
    /// In a status: how many repairs it has answered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub number: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RepairOutcome {
    Repaired,
    AlreadyRepaired,
    Refused,
}

impl RepairAnswer {
    pub fn new(repair: &Repair, outcome: RepairOutcome, term_id: u64, message: String) -> Self {
        Self { outcome, term_id, key: repair.key.clone(), message, number: None }
    }
}
