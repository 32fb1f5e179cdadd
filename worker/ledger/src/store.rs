//! What the ledger needs from the world.

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use weir_crds::{Failure, TableName, read_stored};

/// The version of every object in a unit's folder.
const FORMAT: u32 = 1;

/// A unit's own folder.
#[async_trait]
pub trait Store: Send + Sync {
    async fn get(&self, name: &str) -> Result<Option<Vec<u8>>, Failure>;
    /// Put-if-absent. Only `Ok(true)` is certain: after anything else the put may have landed, or may yet.
    async fn create(&self, name: &str, bytes: Vec<u8>) -> Result<bool, Failure>;
    /// The names within a folder, in no order.
    async fn list(&self, folder: &str) -> Result<Vec<String>, Failure>;
    async fn delete(&self, names: Vec<String>) -> Result<(), Failure>;
    fn now(&self) -> DateTime<Utc>;
    /// A string that no other call gives, in any process.
    fn unique(&self) -> String;
    /// Where the folder is, for messages.
    fn location(&self) -> String;
}

/// A table that a unit publishes to, or anything else that takes its staged files.
#[async_trait]
pub trait Destination: Send + Sync {
    /// The newest version, read afresh, with the marker that `log_id` last left in it. `None` from one that keeps no
    /// markers, because repeating a commit changes nothing.
    async fn head(&self, log_id: &str) -> Result<Option<Head>, Failure>;

    /// Adds the files and the marker. As with [`Store::create`], only `Ok(true)` is certain.
    async fn commit(&self, commit: Commit<'_>) -> Result<bool, Failure>;

    /// The version, `newest` or older, that left the log's latest marker.
    async fn version_of_marker(&self, _log_id: &str, newest: u64) -> Result<u64, Failure> {
        Ok(newest)
    }

    /// These files' commit has landed. It is said at least once.
    async fn published(&self, _files: &[Value]) -> Result<(), Failure> {
        Ok(())
    }

    /// These files are needed no more, and were never published. It is said at most once.
    async fn forget(&self, files: &[Value]) -> Result<(), Failure> {
        self.published(files).await
    }

    /// The unit has been reset, and `log_id` takes the place of whichever log wrote here before, from this term on.
    async fn adopt(&self, _log_id: &str, _term: u64) -> Result<(), Failure> {
        Ok(())
    }

    /// All of a term has been published. It is said at least once.
    async fn finish(&self, _term: u64) -> Result<(), Failure> {
        Ok(())
    }
}

#[derive(Clone, Copy)]
pub struct Commit<'a> {
    /// It must land as exactly this one, or not at all.
    pub version: u64,
    pub log_id: &'a str,
    pub marker: u64,
    pub term: u64,
    pub files: &'a [Value],
}

pub type Destinations = BTreeMap<TableName, Arc<dyn Destination>>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Head {
    /// Changes if the table is deleted and made again.
    pub table_id: String,
    pub version: u64,
    pub marker: Option<u64>,
    /// Whether this unit has ever written to the table, under this log or another.
    pub knows_unit: bool,
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: u32,
    data: T,
}

pub(crate) fn encode(data: &impl Serialize) -> Result<Vec<u8>, Failure> {
    serde_json::to_vec(&Stored { format: FORMAT, data }).map_err(Failure::fault)
}

pub(crate) async fn read<T: DeserializeOwned>(store: &dyn Store, name: &str) -> Result<Option<T>, Failure> {
    let Some(bytes) = store.get(name).await? else { return Ok(None) };
    let fault = |cause: String| Failure::Fault(format!("cannot read {}/{name}: {cause}", store.location()));
    read_stored(&bytes, FORMAT).map(|stored: Stored<T>| Some(stored.data)).map_err(fault)
}

/// Makes sure that an object exists. If another worker wrote it first, that one stands.
pub(crate) async fn ensure(store: &dyn Store, name: &str, data: &impl Serialize) -> Result<(), Failure> {
    ensure_bytes(store, name, encode(data)?).await
}

pub(crate) async fn ensure_bytes(store: &dyn Store, name: &str, bytes: Vec<u8>) -> Result<(), Failure> {
    if store.create(name, bytes).await? || store.get(name).await?.is_some() {
        return Ok(());
    }
    Err(not_landed(store))
}

/// S3 can report a conflict with a put that then fails.
pub(crate) fn not_landed(store: &dyn Store) -> Failure {
    Failure::Transient(format!("a write to {} met a conflict and did not land", store.location()))
}
