use std::{fmt, str::FromStr, time::Duration};

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Interval, PodTemplate, RollOn, Size, Status, Storage, node::Node};

/// A graph of readers, decoders, transforms and writers.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "weir.dev",
    version = "v1alpha1",
    kind = "Pipeline",
    doc = "A graph of readers, decoders, transforms and writers.",
    namespaced,
    category = "weir",
    status = "Status",
    scale(
        spec_replicas_path = ".spec.replicas",
        status_replicas_path = ".status.replicas",
        label_selector_path = ".status.selector"
    ),
    derive = "PartialEq",
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name":"Message","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].message"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PipelineSpec {
    /// The nodes. Each connected part of their graph is a unit, named after its first reader.
    pub nodes: Vec<Node>,
    /// Settings for single units.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub units: Vec<UnitOptions>,
    /// Keep the pipeline without running it, as a draft. Its logs stay, and its nodes need not fit together yet.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub suspend: bool,
    /// How many workers share the partitions or files. A unit that has state, or reads a database, runs on one of them.
    #[serde(default = "one_replica")]
    #[schemars(range(max = PipelineSpec::MAX_REPLICAS))]
    pub replicas: u32,
    /// Has the controller set `replicas` by the backlog. It is ignored with no cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub autoscale: Option<Autoscale>,
    /// How often progress is made durable, and rows written without `directWrite` become visible.
    #[serde(default = "Interval::five_seconds")]
    pub checkpoint_interval: Interval,
    /// What a record that does not fit its columns does: `fail` stops the unit; `reject` keeps it in the database's `_rejected` table.
    #[serde(default)]
    pub on_bad_record: OnBadRecord,
    /// The most rows that one term may reject: a count, or a percentage such as `5%`. The default is the larger of 1,000 rows and 1%.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_rejected: Option<MaxRejected>,
    /// The memory that operators' state may take, shared evenly among the units that have any. The default is a quarter of the container's limit, or 1Gi.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state_memory: Option<Size>,
    /// Python that runs before the pipeline starts. The nodes' Python sees what it defines.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub global_code: Option<String>,
    /// How long one call of Python may take, before its process is ended.
    #[serde(default = "Interval::one_minute")]
    pub python_timeout: Interval,
    /// Where the units' logs are kept. The default is the installation's storage, or `--data`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage: Option<Storage>,
    /// Settings for the worker's pod. They are ignored with no cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_template: Option<PodTemplate>,
}

impl PipelineSpec {
    pub const MAX_REPLICAS: u32 = 64;
}

fn one_replica() -> u32 {
    1
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Autoscale {
    /// The fewest workers.
    #[serde(default = "one_replica")]
    #[schemars(range(min = 1))]
    pub min_replicas: u32,
    /// The most workers. There are never more than partitions, or unread files.
    #[schemars(range(min = 1, max = PipelineSpec::MAX_REPLICAS))]
    pub max_replicas: u32,
    /// How many unread messages call for one worker.
    #[serde(default = "Autoscale::usual_lag")]
    #[schemars(range(min = 1))]
    pub lag_per_worker: u64,
    /// How many unread bytes of files call for one worker.
    #[serde(default = "Autoscale::usual_backlog")]
    pub backlog_per_worker: Size,
    /// How long a backlog must last before workers are added.
    #[serde(default = "Autoscale::usual_up")]
    pub up_after: Interval,
    /// How long there must be too many workers before some are taken away.
    #[serde(default = "Autoscale::usual_down")]
    pub down_after: Interval,
}

impl Autoscale {
    fn usual_lag() -> u64 {
        100_000
    }

    fn usual_backlog() -> Size {
        Size(1 << 30)
    }

    fn usual_up() -> Interval {
        Interval(Duration::from_secs(30))
    }

    fn usual_down() -> Interval {
        Interval(Duration::from_secs(300))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct UnitOptions {
    /// The name of the unit's first reader.
    pub name: String,
    /// Makes the unit roll itself. It then refuses rolls from outside.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub roll_on: Option<RollOn>,
    /// Makes each term a batch of its own: a roll closes every window, and operators start afresh.
    #[serde(default)]
    pub state_per_term: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum OnBadRecord {
    #[default]
    Fail,
    Reject,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MaxRejected {
    Rows(u64),
    Percent(f64),
}

impl FromStr for MaxRejected {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.strip_suffix('%') {
            Some(share) => share.trim().parse().ok().filter(|share| (0.0..=100.0).contains(share)).map(Self::Percent),
            None => text.parse().ok().map(Self::Rows),
        }
        .ok_or_else(|| format!("`{text}` is neither a count of rows nor a percentage from 0% to 100%"))
    }
}

impl fmt::Display for MaxRejected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rows(rows) => write!(f, "{rows}"),
            Self::Percent(share) => write!(f, "{share}%"),
        }
    }
}
