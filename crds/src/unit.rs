use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Repair, RepairAnswer, Roll, RollAnswer, Term, TermState, Trigger, TriggerAnswer};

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
