//! What is left to Delta's own libraries: reading a log from its checkpoint, and writing and clearing checkpoints.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

use delta_kernel::{Engine, SnapshotRef};
use deltalake_core::{
    DeltaTableError,
    logstore::{LogStoreRef, StorageConfig, default_logstore},
};
use futures::TryStreamExt;
use object_store::prefix::PrefixStore;
use url::Url;
use weir_crds::Failure;
use weir_storage::{Place, failure};

use super::{LiveFile, actions::FileAction};
use crate::Layout;

pub struct Kernel {
    url: Url,
    log_store: LogStoreRef,
    engine: Arc<dyn Engine>,
}

/// A version as the kernel read it.
pub struct Base {
    inner: SnapshotRef,
    pub table_id: String,
    pub layout: Layout,
    pub properties: HashMap<String, String>,
    markers: Mutex<HashMap<String, Option<u64>>>,
}

impl Base {
    pub fn version(&self) -> u64 {
        self.inner.version()
    }
}

impl Kernel {
    pub fn new(place: &Place) -> Self {
        let within = Arc::new(PrefixStore::new(place.store(), place.path("")));
        let log_store = default_logstore(within, place.store(), &place.url(), &StorageConfig::default());
        Self { url: place.url(), engine: log_store.engine(None), log_store }
    }

    pub async fn load(&self, version: Option<u64>) -> Result<Option<Base>, Failure> {
        let builder = version
            .into_iter()
            .fold(delta_kernel::Snapshot::builder_for(&self.url), |builder, version| builder.at_version(version));
        let inner = self.call(move |engine| match builder.build(engine) {
            Err(error) if version.is_none() && is_no_table(&error) => Ok(None),
            built => built.map(Some),
        });
        let Some(inner) = inner.await? else { return Ok(None) };
        let (metadata, protocol) = (inner.table_configuration().metadata(), inner.table_configuration().protocol());
        if protocol.min_reader_version() > 1 {
            return Err(Failure::fault("it uses Delta features, such as deletion vectors, that Weir cannot read"));
        }
        let (table_id, properties) = (metadata.id().to_owned(), metadata.configuration().clone());
        let layout = Layout::from_delta(metadata.schema_string(), &properties)
            .map_err(|fault| Failure::Fault(format!("it {fault}")))?;
        Ok(Some(Base { inner, table_id, layout, properties, markers: Mutex::default() }))
    }

    pub async fn files(&self, base: &Base) -> Result<Vec<Arc<LiveFile>>, Failure> {
        let snapshot = deltalake_core::kernel::Snapshot::try_new(&*self.log_store, Some(base.version()))
            .await
            .map_err(delta_failure)?;
        let files = snapshot.file_views(&*self.log_store, None).map_ok(|file| {
            let (path, size, modification_time) =
                (file.object_store_path().into(), Some(file.size() as u64), file.modification_time());
            let action = FileAction {
                path,
                size,
                modification_time,
                partition_values: Some(file.partition_values_map()),
                stats: file.stats(),
            };
            Arc::new(action.into_live(Some(&base.layout)))
        });
        let mut files: Vec<_> = files.try_collect().await.map_err(delta_failure)?;
        files.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(files)
    }

    pub async fn marker(&self, base: &Base, application: &str) -> Result<Option<u64>, Failure> {
        let known = || base.markers.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(number) = known().get(application) {
            return Ok(*number);
        }
        let (inner, name) = (base.inner.clone(), application.to_owned());
        let number =
            self.call(move |engine| inner.get_app_id_version(&name, engine)).await?.map(|number| number as u64);
        known().insert(application.into(), number);
        Ok(number)
    }

    pub async fn checkpoint(&self) -> Result<(), Failure> {
        let Some(Base { inner, .. }) = self.load(None).await? else { return Ok(()) };
        self.call(move |engine| inner.checkpoint(engine, None).map(drop)).await
    }

    /// Deletes the commits from before `time` that neither `version` nor a later one needs.
    pub async fn clear_log(&self, version: u64, time: i64) -> Result<(), Failure> {
        let cleared = deltalake_core::checkpoints::cleanup_expired_logs_for(version, &*self.log_store, time, None);
        cleared.await.map(drop).map_err(delta_failure)
    }

    /// The kernel's calls block.
    async fn call<T: Send + 'static>(
        &self,
        call: impl FnOnce(&dyn Engine) -> delta_kernel::DeltaResult<T> + Send + 'static,
    ) -> Result<T, Failure> {
        let engine = self.engine.clone();
        tokio::task::spawn_blocking(move || call(&*engine))
            .await
            .map_err(Failure::fault)?
            .map_err(|error| kernel_failure(&error))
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

fn delta_failure(error: DeltaTableError) -> Failure {
    if let DeltaTableError::KernelError(error) = &error { kernel_failure(error) } else { failure(&error) }
}
