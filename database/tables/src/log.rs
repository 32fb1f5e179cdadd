//! A table's Delta log. Delta's kernel reads it; a commit is one put-if-absent, with no retry hidden inside.

use std::sync::Arc;

use delta_kernel::{Engine, SnapshotRef};
use deltalake_core::logstore::{LogStoreRef, StorageConfig, default_logstore};
use futures::TryStreamExt;
use object_store::{ObjectMeta, ObjectStoreExt, path::Path, prefix::PrefixStore};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use weir_crds::Failure;
use weir_storage::{Place, failure};

use crate::{DataFile, Layout};

/// Every so many versions the log is summed up in a Delta checkpoint, so that readers need not replay it all.
const CHECKPOINT_EVERY: u64 = 50;
const ENGINE: &str = concat!("Weir/", env!("CARGO_PKG_VERSION"));

pub struct DeltaLog {
    place: Place,
    log_store: LogStoreRef,
    engine: Arc<dyn Engine>,
    /// The last snapshot read, and the ETag of its commit.
    cached: Mutex<Option<(SnapshotRef, Option<String>)>>,
}

/// One version of a table. Its list of files is not held in memory.
#[derive(Clone)]
pub struct Snapshot {
    inner: SnapshotRef,
    pub layout: Layout,
}

/// A Delta transaction identifier: an application, and how far it has got.
pub struct Marker<'a> {
    pub application: &'a str,
    pub number: u64,
}

fn commit_name(version: u64) -> String {
    format!("_delta_log/{version:020}.json")
}

fn now() -> i64 {
    chrono::Utc::now().timestamp_millis()
}

impl Snapshot {
    pub fn version(&self) -> u64 {
        self.inner.version()
    }

    pub fn table_id(&self) -> &str {
        self.inner.table_configuration().metadata().id()
    }
}

impl DeltaLog {
    pub fn new(place: Place) -> Self {
        let within = Arc::new(PrefixStore::new(place.store(), place.path("")));
        let log_store = default_logstore(within, place.store(), &place.url(), &StorageConfig::default());
        Self { engine: log_store.engine(None), log_store, place, cached: Mutex::default() }
    }

    pub fn place(&self) -> &Place {
        &self.place
    }

    /// The newest version, if the table exists.
    pub async fn latest(&self) -> Result<Option<Snapshot>, Failure> {
        let mut cached = self.cached.lock().await;
        // The kernel would not notice that the table it knew has been deleted.
        let known = match cached.take() {
            Some((known, tag)) if tag.is_some() && self.tag_of(known.version()).await? == tag => Some((known, tag)),
            _ => None,
        };
        let (url, base) = (self.place.url(), known.as_ref().map(|(known, _)| known.clone()));
        let inner = self.in_kernel(move |engine| {
            let builder =
                base.map_or_else(|| delta_kernel::Snapshot::builder_for(url), delta_kernel::Snapshot::builder_from);
            match builder.build(engine) {
                Err(error) if is_no_table(&error) => Ok(None),
                built => built.map(Some),
            }
        });
        let Some(inner) = inner.await? else { return Ok(None) };
        let tag = match known {
            Some((known, tag)) if known.version() == inner.version() => tag,
            _ => self.tag_of(inner.version()).await?,
        };
        *cached = Some((inner.clone(), tag));
        let (metadata, protocol) = (inner.table_configuration().metadata(), inner.table_configuration().protocol());
        let layout = Layout::from_delta(metadata.schema_string(), metadata.configuration());
        if protocol.min_reader_version() > 1 {
            return Err(self.fault("uses Delta features, such as deletion vectors, that Weir cannot read"));
        }
        Ok(Some(Snapshot { layout: layout.map_err(|fault| self.fault(&fault))?, inner }))
    }

    /// Makes the table if it does not exist, and adds any columns that it lacks.
    pub async fn declare(&self, declared: &Layout) -> Result<(), Failure> {
        // Each turn that does not return has seen a commit land, ours or another's.
        for _ in 0..20 {
            let (version, id, layout, mut properties) = match self.latest().await? {
                None => (0, uuid::Uuid::new_v4().to_string(), declared.clone(), Default::default()),
                Some(snapshot) => match snapshot.layout.widened(declared).map_err(|fault| self.fault(&fault))? {
                    layout if layout == snapshot.layout => return Ok(()),
                    layout => {
                        let properties = snapshot.inner.table_configuration().metadata().configuration().clone();
                        (snapshot.version() + 1, snapshot.table_id().into(), layout, properties)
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
            let operation = if version == 0 { "CREATE TABLE" } else { "ADD COLUMNS" };
            if self.commit(version, operation, protocol.into_iter().chain([metadata])).await? {
                return Ok(());
            }
        }
        Err(Failure::Transient(format!("other writers keep committing to {} first", self.place)))
    }

    /// Adds files as exactly `version`. `false` means that the version is taken, perhaps by this very call.
    pub async fn append(&self, version: u64, markers: &[Marker<'_>], files: &[DataFile]) -> Result<bool, Failure> {
        // Without `lastUpdated`, a marker never expires.
        let markers =
            markers.iter().map(|marker| json!({"txn": {"appId": marker.application, "version": marker.number}}));
        let adds = files.iter().map(|DataFile { path, partition_values, size, stats }| {
            json!({"add": {
                "path": path, "partitionValues": partition_values, "size": size, "stats": stats,
                "modificationTime": now(), "dataChange": true,
            }})
        });
        self.commit(version, "WRITE", markers.chain(adds)).await
    }

    async fn commit(
        &self,
        version: u64,
        operation: &str,
        actions: impl Iterator<Item = Value>,
    ) -> Result<bool, Failure> {
        let info = json!({"commitInfo": {
            "timestamp": now(), "operation": operation, "operationParameters": {}, "engineInfo": ENGINE,
            "isBlindAppend": operation == "WRITE",
        }});
        let lines: String = [info].into_iter().chain(actions).map(|action| format!("{action}\n")).collect();
        let landed = self.place.create(&commit_name(version), lines.into()).await?;
        if landed && version > 0 && version.is_multiple_of(CHECKPOINT_EVERY) {
            // The commit stands whatever happens here, and the next checkpoint covers this one's versions.
            if let Err(failure) = self.checkpoint().await {
                tracing::warn!("no Delta checkpoint was written: {failure}");
            }
        }
        Ok(landed)
    }

    async fn checkpoint(&self) -> Result<(), Failure> {
        let Some(Snapshot { inner, .. }) = self.latest().await? else { return Ok(()) };
        self.in_kernel(move |engine| inner.checkpoint(engine, None).map(drop)).await
    }

    /// The number that an application last left, as of `snapshot`.
    pub async fn marker(&self, snapshot: &Snapshot, application: &str) -> Result<Option<u64>, Failure> {
        let (inner, application) = (snapshot.inner.clone(), application.to_owned());
        Ok(self
            .in_kernel(move |engine| inner.get_app_id_version(&application, engine))
            .await?
            .map(|number| number as u64))
    }

    /// The last version, up to `newest`, that an application wrote; or the oldest that the log still has.
    pub async fn last_version_by(&self, application: &str, newest: u64) -> Result<u64, Failure> {
        for version in (0..=newest).rev() {
            let Some(commit) = self.place.get(&commit_name(version)).await? else { return Ok(newest.min(version + 1)) };
            let actions = serde_json::Deserializer::from_slice(&commit).into_iter::<Value>();
            if actions.map_while(Result::ok).any(|action| action["txn"]["appId"] == application) {
                return Ok(version);
            }
        }
        Ok(newest)
    }

    /// The Parquet files of a version, by name.
    pub async fn files(&self, snapshot: &Snapshot) -> Result<Vec<ObjectMeta>, Failure> {
        let failed =
            |error: deltalake_core::DeltaTableError| failure(&error).during(format_args!("cannot read {}", self.place));
        let snapshot = deltalake_core::kernel::Snapshot::try_new(&*self.log_store, Some(snapshot.version()))
            .await
            .map_err(failed)?;
        let root = self.place.path("");
        let files = snapshot.file_views(&*self.log_store, None).map_ok(|file| ObjectMeta {
            location: Path::from_iter(root.parts().chain(file.object_store_path().parts())),
            last_modified: file.modification_datetime().unwrap_or_default(),
            size: file.size() as u64,
            e_tag: None,
            version: None,
        });
        let mut files: Vec<_> = files.try_collect().await.map_err(failed)?;
        files.sort_by(|a, b| a.location.cmp(&b.location));
        Ok(files)
    }

    async fn tag_of(&self, version: u64) -> Result<Option<String>, Failure> {
        match self.place.store().head(&self.place.path(&commit_name(version))).await {
            Ok(commit) => Ok(commit.e_tag),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(failure(&error).during(format_args!("cannot read {}", self.place))),
        }
    }

    /// The kernel's calls block.
    async fn in_kernel<T: Send + 'static>(
        &self,
        call: impl FnOnce(&dyn Engine) -> delta_kernel::DeltaResult<T> + Send + 'static,
    ) -> Result<T, Failure> {
        let engine = self.engine.clone();
        let outcome = tokio::task::spawn_blocking(move || call(&*engine)).await.map_err(Failure::fault)?;
        outcome.map_err(|error| kernel_failure(&error).during(format_args!("cannot read {}", self.place)))
    }

    fn fault(&self, fault: &str) -> Failure {
        Failure::Fault(format!("the table at {} {fault}", self.place))
    }
}

/// The kernel says this only in words.
fn is_no_table(error: &delta_kernel::Error) -> bool {
    ["No files in log segment", "Path does not exist"].iter().any(|words| error.to_string().contains(words))
}

fn kernel_failure(error: &delta_kernel::Error) -> Failure {
    match error {
        delta_kernel::Error::Backtraced { source, .. } => kernel_failure(source),
        delta_kernel::Error::ObjectStore(cause) => failure(cause),
        other => failure(other),
    }
}
