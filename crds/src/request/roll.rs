use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::check_key;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Roll {
    /// The term to end. A lower one than the current changes nothing; a higher one is refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from_term_id: Option<u64>,
    /// A name for this request, such as a run id. A repeat of a key gets the first result.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 512))]
    pub key: Option<String>,
    /// What the term must hold. If it does not, the roll is refused and the term stays open.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expect: Option<Expect>,
    /// The caller's W3C trace context, under which the roll's spans go.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 128))]
    pub traceparent: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Expect {
    /// The fewest rows, not counting rejected ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_rows: Option<u64>,
    /// Globs that must each match a file of the term: its whole path, or its end.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1000), inner(length(max = 1024)))]
    pub paths: Vec<String>,
}

impl Roll {
    /// Holds a request to the limits that the CRD states.
    pub fn check(&self) -> Result<(), &'static str> {
        if self.from_term_id.is_none() && self.key.is_none() {
            return Err("a roll needs fromTermId or key, so that it is safe to repeat");
        }
        check_key(self.key.as_deref())?;
        if self.traceparent.as_ref().is_some_and(|context| context.len() > 128) {
            return Err("traceparent must have at most 128 characters");
        }
        let paths = self.expect.as_ref().map_or(&[][..], |expect| &expect.paths);
        if paths.len() > 1000 || paths.iter().any(|path| path.chars().count() > 1024) {
            return Err("expect.paths takes at most 1,000 paths of 1,024 characters");
        }
        Ok(())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RollAnswer {
    /// What became of the request.
    pub outcome: RollOutcome,
    /// The term that was ended or, for a refusal, the one that is open.
    pub term_id: u64,
    /// The request's key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// The outcome in words.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RollOutcome {
    Rolled,
    AlreadyRolled,
    Refused,
}

impl RollAnswer {
    pub fn rolled(roll: &Roll, term: u64) -> Self {
        Self::new(roll, RollOutcome::Rolled, term, format!("rolled term {term}"))
    }

    pub fn already_rolled(roll: &Roll, term: u64) -> Self {
        Self::new(roll, RollOutcome::AlreadyRolled, term, format!("term {term} was already rolled"))
    }

    pub fn too_high(roll: &Roll, from: u64, current: u64) -> Self {
        Self::refused(roll, current, format!("cannot roll from term {from}: the current term is {current}"))
    }

    pub fn refused(roll: &Roll, open_term: u64, reason: String) -> Self {
        Self::new(roll, RollOutcome::Refused, open_term, reason)
    }

    fn new(roll: &Roll, outcome: RollOutcome, term_id: u64, message: String) -> Self {
        Self { outcome, term_id, key: roll.key.clone(), message }
    }
}
