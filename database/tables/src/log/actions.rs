//! What Weir reads of a Delta commit.

use std::collections::HashMap;

use chrono::{DateTime, NaiveDate};
use object_store::path::Path;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;

use crate::Layout;

pub(super) const ENGINE: &str = "Weir/";

#[derive(Default)]
pub struct Commit {
    /// Milliseconds since 1970.
    pub time: Option<i64>,
    pub markers: HashMap<String, u64>,
    pub added: Vec<LiveFile>,
    pub removed: Vec<String>,
    /// As in [`crate::Change`].
    pub attempts: Option<String>,
    pub superseded: Vec<String>,
    /// It changes the schema, the properties or the protocol.
    pub changes_table: bool,
    pub is_ours: bool,
}

/// A Parquet file that is part of a table.
#[derive(Clone, Debug)]
pub struct LiveFile {
    /// Relative to the table.
    pub path: String,
    pub size: u64,
    /// Milliseconds since 1970.
    pub written: i64,
    pub partition: Option<String>,
    pub rows: Option<u64>,
    /// Microseconds since 1970 that enclose the time column's values.
    pub times: Option<(i64, i64)>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Action {
    add: Option<FileAction>,
    remove: Option<FileAction>,
    txn: Option<Transaction>,
    commit_info: Option<Value>,
    meta_data: Option<IgnoredAny>,
    protocol: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct FileAction {
    pub path: String,
    pub size: Option<u64>,
    pub modification_time: i64,
    pub partition_values: Option<HashMap<String, Option<String>>>,
    pub stats: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Transaction {
    app_id: String,
    version: i64,
}

impl Commit {
    /// Without a layout, files' statistics are left unread.
    pub(super) fn parse(bytes: &[u8], layout: Option<&Layout>) -> serde_json::Result<Self> {
        let mut commit = Self::default();
        let decoded = |path: &str| Path::from_url_path(path).map_or_else(|_| path.into(), String::from);
        for action in serde_json::Deserializer::from_slice(bytes).into_iter() {
            let Action { add, remove, txn, commit_info, meta_data, protocol } = action?;
            commit.added.extend(add.map(|add| FileAction { path: decoded(&add.path), ..add }.into_live(layout)));
            commit.removed.extend(remove.map(|remove| decoded(&remove.path)));
            commit.markers.extend(txn.map(|txn| (txn.app_id, txn.version as u64)));
            commit.changes_table |= meta_data.is_some() || protocol.is_some();
            if let Some(info) = commit_info {
                commit.time = info["timestamp"].as_i64();
                commit.is_ours = info["engineInfo"].as_str().is_some_and(|engine| engine.starts_with(ENGINE));
                commit.attempts = info["weirAttempts"].as_str().map(Into::into);
                commit.superseded = Deserialize::deserialize(&info["weirSuperseded"]).unwrap_or_default();
            }
        }
        Ok(commit)
    }
}

impl FileAction {
    pub(super) fn into_live(self, layout: Option<&Layout>) -> LiveFile {
        let stats: Value = layout.and(self.stats).and_then(|stats| stats.parse().ok()).unwrap_or_default();
        let time = layout.and_then(|layout| Some(&layout.columns[layout.time?.0].name));
        let bound = |side: &str| {
            let text = stats[side][time?].as_str()?;
            let date = || Some(text.parse::<NaiveDate>().ok()?.and_hms_opt(0, 0, 0)?.and_utc());
            DateTime::parse_from_rfc3339(text)
                .ok()
                .map(|time| time.to_utc())
                .or_else(date)
                .map(|time| time.timestamp_micros())
        };
        LiveFile {
            path: self.path,
            size: self.size.unwrap_or(0),
            written: self.modification_time,
            partition: self.partition_values.and_then(|values| values.into_values().next().flatten()),
            rows: stats["numRecords"].as_u64(),
            // Other engines cut a maximum to its millisecond.
            times: bound("minValues").zip(bound("maxValues").map(|max| max + 999)),
        }
    }
}
