use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::check_key;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Trigger {
    /// A name for this request, such as a run id. A repeat of a key reads nothing again.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 512))]
    pub key: Option<String>,
}

impl Trigger {
    /// Holds a request to the limits that the CRD states.
    pub fn check(&self) -> Result<(), &'static str> {
        check_key(self.key.as_deref())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TriggerAnswer {
    /// What became of the request.
    pub outcome: TriggerOutcome,
    /// The term that gets the rows.
    pub term_id: u64,
    /// The request's key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// The outcome in words.
    pub message: String,
    /// In a status: how many triggers it has answered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub number: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TriggerOutcome {
    Triggered,
    AlreadyTriggered,
    Refused,
}

impl TriggerAnswer {
    pub fn accepted(trigger: &Trigger, term_id: u64, is_repeat: bool) -> Self {
        let (outcome, verb) = match is_repeat {
            true => (TriggerOutcome::AlreadyTriggered, "a read was already triggered"),
            false => (TriggerOutcome::Triggered, "triggered a read"),
        };
        Self { outcome, ..Self::refused(trigger, term_id, format!("{verb} for term {term_id}")) }
    }

    pub fn refused(trigger: &Trigger, term_id: u64, message: String) -> Self {
        Self { outcome: TriggerOutcome::Refused, term_id, key: trigger.key.clone(), message, number: None }
    }
}
