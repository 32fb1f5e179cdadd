//! Commits.

use std::sync::Arc;

use serde_json::{Value, json};
use weir_crds::Failure;

use super::{DeltaLog, LiveFile, actions::ENGINE, commit_name};
use crate::{DataFile, Layout};

/// A writer sums the log up in a Delta checkpoint every so many versions, unless maintenance has done so lately.
const CHECKPOINT_EVERY: u64 = 50;

#[derive(Default)]
pub struct Change {
    /// Delta transaction identifiers: an application, and how far it has got.
    pub markers: Vec<(String, u64)>,
    pub added: Vec<DataFile>,
    pub removed: Vec<Arc<LiveFile>>,
    /// The same rows are only being moved to other files.
    pub is_rearrangement: bool,
    /// What the paths of the files that were written for this change start with, in any attempt at it. The markers
    /// let only one attempt land, so those that it does not add can be deleted.
    pub attempts: Option<String>,
    /// Staged files that were rewritten, and so are never added.
    pub superseded: Vec<String>,
}

pub(crate) fn now() -> i64 {
    chrono::Utc::now().timestamp_millis()
}

impl DeltaLog {
    /// Makes the table if it does not exist, and adds any columns that it lacks.
    pub async fn declare(&self, declared: &Layout) -> Result<(), Failure> {
        // Each turn that does not return has seen another's commit land.
        for _ in 0..20 {
            let (version, id, layout, mut properties) = match self.latest().await? {
                None => (0, uuid::Uuid::new_v4().to_string(), declared.clone(), Default::default()),
                Some(snapshot) => match snapshot.layout().widened(declared).map_err(|fault| self.fault(&fault))? {
                    layout if layout == *snapshot.layout() => return Ok(()),
                    layout => {
                        (snapshot.version + 1, snapshot.table_id().into(), layout, snapshot.base.properties.clone())
                    }
                },
            };
            properties.extend(layout.properties());
            let protocol = (version == 0).then(|| json!({"protocol": {"minReaderVersion": 1, "minWriterVersion": 2}}));
            let metadata = json!({"metaData": {
                "id": id,
                "format": {"provider": "parquet", "options": {}},
                "schemaString": layout.delta_schema(),
                "partitionColumns": Vec::from_iter(layout.partition_column()),
                "configuration": properties,
                "createdTime": now(),
            }});
            let info = json!({"operation": if version == 0 { "CREATE TABLE" } else { "ADD COLUMNS" }});
            if self.put(version, info, protocol.into_iter().chain([metadata])).await? {
                return Ok(());
            }
        }
        Err(self.crowded())
    }

    pub(crate) fn crowded(&self) -> Failure {
        Failure::Transient(format!("other writers keep committing to {} first", self.place))
    }

    /// Commits as exactly `version`. `false` means that the version is taken, perhaps by this very call.
    pub async fn commit(&self, version: u64, layout: &Layout, change: &Change) -> Result<bool, Failure> {
        let Change { markers, added, removed, is_rearrangement, attempts, superseded } = change;
        let operation = match (is_rearrangement, added.is_empty()) {
            (true, _) => "OPTIMIZE",
            (false, true) => "DELETE",
            (false, false) => "WRITE",
        };
        let mut info = json!({"operation": operation, "isBlindAppend": removed.is_empty()});
        if attempts.is_some() {
            (info["weirAttempts"], info["weirSuperseded"]) = (json!(attempts), json!(superseded));
        }
        // Without `lastUpdated`, a marker never expires.
        let markers =
            markers.iter().map(|(application, number)| json!({"txn": {"appId": application, "version": number}}));
        let adds = added.iter().map(|DataFile { path, partition_values, size, stats, .. }| {
            json!({"add": {
                "path": path, "partitionValues": partition_values, "size": size, "stats": stats,
                "modificationTime": now(), "dataChange": !is_rearrangement,
            }})
        });
        let removes = removed.iter().map(|file| {
            json!({"remove": {
                "path": as_uri(&file.path), "partitionValues": layout.partition_values(file.partition.clone()), "size": file.size,
                "extendedFileMetadata": true, "deletionTimestamp": now(), "dataChange": !is_rearrangement,
            }})
        });
        let landed = self.put(version, info, markers.chain(removes).chain(adds)).await?;
        // The commit stands whatever happens here.
        if landed
            && version.is_multiple_of(CHECKPOINT_EVERY)
            && let Err(failure) = self.checkpoint(version, CHECKPOINT_EVERY).await
        {
            tracing::warn!("no Delta checkpoint was written: {failure}");
        }
        Ok(landed)
    }

    async fn put(&self, version: u64, mut info: Value, actions: impl Iterator<Item = Value>) -> Result<bool, Failure> {
        (info["timestamp"], info["operationParameters"]) = (now().into(), json!({}));
        info["engineInfo"] = format!("{ENGINE}{}", env!("CARGO_PKG_VERSION")).into();
        let lines: String =
            [json!({"commitInfo": info})].into_iter().chain(actions).map(|action| format!("{action}\n")).collect();
        self.place.create(&commit_name(version), lines.into()).await
    }

    /// Writes a Delta checkpoint if the last one is at least `gap` versions before `version`.
    pub(crate) async fn checkpoint(&self, version: u64, gap: u64) -> Result<(), Failure> {
        let hint = self
            .place
            .get("_delta_log/_last_checkpoint")
            .await?
            .and_then(|hint| serde_json::from_slice::<Value>(&hint).ok());
        let last = hint.and_then(|hint| hint["version"].as_u64()).unwrap_or(0);
        if version >= last + gap { self.kernel.checkpoint().await } else { Ok(()) }
    }

    pub(crate) async fn clear_log(&self, version: u64, before: i64) -> Result<(), Failure> {
        self.kernel.clear_log(version, before).await
    }
}

/// Weir's own paths need no escapes; those of other engines' files can.
fn as_uri(path: &str) -> String {
    path.replace('%', "%25").replace(' ', "%20")
}
