use std::{collections::BTreeMap, time::Duration};

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Column, Interval, PodTemplate, Size, Status, Storage};

/// A set of time-series tables, each a Delta table.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "weir.dev",
    version = "v1alpha1",
    kind = "Database",
    doc = "A set of time-series tables, each a Delta table.",
    namespaced,
    category = "weir",
    status = "Status",
    derive = "PartialEq",
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Message","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].message"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct DatabaseSpec {
    /// Where the tables are kept. The default is the installation's storage, or `--data`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage: Option<Storage>,
    /// The tables.
    pub tables: Vec<Table>,
    /// Named queries, for the REST API and for `readDatabase`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub analytics: Vec<Analytic>,
    /// What queries may use.
    #[serde(default)]
    pub queries: QueryLimits,
    /// Compaction and clean-up.
    #[serde(default)]
    pub maintenance: Maintenance,
    /// Settings for the pod that queries and maintains the tables. They are ignored with no cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_template: Option<PodTemplate>,
}

impl Database {
    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn table(&self, name: &str) -> Option<&Table> {
        self.spec.tables.iter().find(|table| table.name == name)
    }

    pub fn has_labels(&self, labels: &BTreeMap<String, String>) -> bool {
        labels.iter().all(|(key, value)| self.metadata.labels.as_ref().and_then(|own| own.get(key)) == Some(value))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Analytic {
    /// Letters, digits, `_`, `-` and `.`.
    pub name: String,
    /// Its parameters, declared like columns. One that is `optional` is null when it is not given.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub params: Vec<Column>,
    /// The query, with `$name` for each parameter.
    pub sql: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct QueryLimits {
    /// How long one query may take, sending its answer included. `readDatabase` has no limit.
    pub timeout: Interval,
    /// The memory that running queries share for sorts, joins and groups.
    pub memory: Size,
}

impl Default for QueryLimits {
    fn default() -> Self {
        Self { timeout: Interval(Duration::from_secs(120)), memory: Size(1 << 30) }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Maintenance {
    /// The pause between passes.
    pub interval: Interval,
    /// How long a file is kept after it has been replaced, and so how long a pinned version can be read.
    pub keep_replaced: Interval,
}

impl Default for Maintenance {
    fn default() -> Self {
        Self { interval: Interval(Duration::from_secs(60)), keep_replaced: Interval(Duration::from_secs(7 * 86_400)) }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Table {
    /// Letters, digits, `_` and `-`, starting with a letter or digit.
    pub name: String,
    /// The timestamp or date column that partitions the table. Without one the table is not partitioned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_column: Option<String>,
    /// The UTC period that one partition holds.
    #[serde(default)]
    pub partition_by: PartitionBy,
    /// The order of the rows in compacted files.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sort_by: Vec<String>,
    /// Partitions are dropped once all their times are older than this, such as `90d`. The default is to keep them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retention: Option<Interval>,
    /// The columns, in order.
    pub columns: Vec<Column>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum PartitionBy {
    Hour,
    #[default]
    Day,
    Month,
    Year,
}
