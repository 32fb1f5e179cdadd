use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Repair, RepairAnswer, Term, TermState};

/// One connected part of a pipeline: the handle for its terms and rolls. The controller writes it.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "weir.dev",
    version = "v1alpha1",
    kind = "PipelineUnit",
    doc = "One connected part of a pipeline: the handle for its terms and rolls.",
    namespaced,
    category = "weir",
    shortname = "pu",
    status = "UnitStatus",
    derive = "PartialEq",
    printcolumn = r#"{"name":"Phase","type":"string","jsonPath":".status.phase"}"#,
    printcolumn = r#"{"name":"Term","type":"integer","jsonPath":".status.currentTermId"}"#,
    printcolumn = r#"{"name":"Can Roll","type":"boolean","jsonPath":".status.canRoll"}"#,
    printcolumn = r#"{"name":"Files","type":"integer","jsonPath":".status.terms[0].filesProcessed"}"#,
    printcolumn = r#"{"name":"Rows","type":"integer","jsonPath":".status.terms[0].rowsRead"}"#,
    printcolumn = r#"{"name":"Message","type":"string","jsonPath":".status.message"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
pub struct PipelineUnitSpec {
    /// The pipeline's name.
    pub pipeline: String,
    /// The name of the unit's first reader.
    pub unit: String,
}

impl PipelineUnit {
    pub fn name_for(pipeline: &str, unit: &str) -> String {
        format!("{pipeline}.{unit}")
    }
}

// The rules judge only a request that has changed: a stale one must not block the controller's own writes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "!has(self.roll) || !has(self.roll.fromTermId) || !has(self.currentTermId) \
            || (has(oldSelf.roll) && self.roll == oldSelf.roll) || self.roll.fromTermId <= self.currentTermId",
        "message": "roll.fromTermId is higher than currentTermId",
    },
    {
        "rule": "!has(self.roll) || !has(oldSelf.roll) || self.roll == oldSelf.roll",
        "message": "an earlier roll has not been answered yet; wait, or withdraw it by setting status.roll to null",
    },
    {
        "rule": "!has(self.trigger) || !has(oldSelf.trigger) || self.trigger == oldSelf.trigger",
        "message": "an earlier trigger has not been answered yet; wait, or withdraw it by setting status.trigger to null",
    },
    {
        "rule": "!has(self.repair) || !has(oldSelf.repair) || self.repair == oldSelf.repair",
        "message": "an earlier repair has not been answered yet; wait, or withdraw it by setting status.repair to null",
    },
]))]
pub struct UnitStatus {
    /// A request to end a term. The controller removes it when it writes the answer to `lastRoll`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "has(self.fromTermId) || has(self.key)",
        "message": "a roll needs fromTermId or key, so that it is safe to repeat",
    }]))]
    pub roll: Option<Roll>,
    /// The answer to the latest roll.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_roll: Option<RollAnswer>,
    /// A request for a triggered reader to read. The controller removes it when it writes the answer to `lastTrigger`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trigger: Option<Trigger>,
    /// The answer to the latest trigger.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_trigger: Option<TriggerAnswer>,
    /// A request to skip, discard or reset. The controller removes it when it writes the answer to `lastRepair`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-kubernetes-validations" = [
        {"rule": "has(self.path) == (self.action == 'skip')", "message": "skip needs a path, and no other action takes one"},
        {"rule": "!has(self.time) || self.action == 'reset'", "message": "only reset takes a time"},
    ]))]
    pub repair: Option<Repair>,
    /// The answer to the latest repair.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_repair: Option<RepairAnswer>,
    #[serde(flatten)]
    pub view: UnitView,
    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// `Ready`, with the reason when it is false.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

/// A bounded view of a unit. Its log is the truth.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UnitView {
    /// Where the unit stands.
    #[serde(default)]
    pub phase: Phase,
    /// Why the unit has failed, or what it is waiting for.
    #[serde(default)]
    pub message: String,
    /// The open term. It is absent until the unit's log has been read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub current_term_id: Option<u64>,
    /// The newest term whose rows are all published.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_finished_term_id: Option<u64>,
    /// True when the unit runs and no earlier term is unfinished.
    #[serde(default)]
    pub can_roll: bool,
    /// How much input has been found and not yet read.
    #[serde(default)]
    pub backlog_bytes: u64,
    /// How many offsets of a topic are not yet read, over all its partitions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lag: Option<u64>,
    /// How many workers could share the unit now: its partitions, or its files that are unread.
    #[serde(default)]
    pub shares: u64,
    /// The latest terms, newest first.
    #[serde(default)]
    pub terms: Vec<Term>,
}

impl UnitView {
    pub fn set_phase(&mut self, phase: Phase, message: impl Into<String>) {
        (self.phase, self.message) = (phase, message.into());
        self.derive();
    }

    pub fn set_terms(&mut self, newest_first: Vec<Term>) {
        self.terms = newest_first;
        self.derive();
    }

    fn derive(&mut self) {
        self.current_term_id = self.terms.first().map(|term| term.id);
        self.last_finished_term_id =
            self.terms.iter().find(|term| term.state == TermState::Finished).map(|term| term.id);
        let settled = self.terms.iter().all(|term| term.state == TermState::Open || term.state.has_ended());
        self.can_roll = self.phase == Phase::Running && settled;
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    #[default]
    Starting,
    Running,
    Failed,
    Finished,
}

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
        Trigger { key: self.key.clone() }.check()?;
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
        let fits = self.key.as_ref().is_none_or(|key| (1..=512).contains(&key.chars().count()));
        if fits { Ok(()) } else { Err("key must have 1 to 512 characters") }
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
