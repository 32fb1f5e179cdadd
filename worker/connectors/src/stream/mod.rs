//! A stream: numbered entries, each written with put-if-absent, that list files of rows.

mod reader;

use std::collections::BTreeMap;

use async_trait::async_trait;
pub use reader::StreamReader;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use weir_crds::Failure;
use weir_ledger::{Commit, Destination, Head};
use weir_storage::Place;

use crate::staging::{ArrowPacker, Outbox, Staged};

const FORMAT: u32 = 1;
const FILE_BYTES: usize = 8 << 20;

#[derive(Clone, Default, Serialize, Deserialize)]
struct Entry {
    format: u32,
    table: Option<String>,
    files: Vec<Staged>,
    /// Every writer's latest marker, so that the newest entry has them all.
    markers: BTreeMap<String, u64>,
}

pub struct Stream {
    place: Place,
    /// Tells it from one that was deleted.
    id: String,
}

impl Stream {
    /// Makes it exist.
    pub async fn open(place: Place) -> Result<Self, Failure> {
        Ok(Self { id: place.first_to_write("id", &uuid::Uuid::new_v4().simple().to_string()).await?, place })
    }

    /// Writes nothing. One that does not exist has no entries.
    pub async fn as_it_is(place: Place) -> Result<Self, Failure> {
        let stream = Self { id: String::new(), place };
        Ok(Self { id: stream.current_id().await?, ..stream })
    }

    /// The id of the stream that is there now, which is empty if none is.
    async fn current_id(&self) -> Result<String, Failure> {
        Ok(self.place.get("id").await?.map(|id| String::from_utf8_lossy(&id).into()).unwrap_or_default())
    }

    fn files_of(&self, table: Option<&String>) -> Place {
        self.place.join(&table.map_or("data/unnamed".into(), |table| format!("data/table-{table}")))
    }

    async fn entry(&self, index: u64) -> Result<Option<Entry>, Failure> {
        let name = name_of(index);
        let Some(bytes) = self.place.get(&name).await? else { return Ok(None) };
        weir_crds::read_stored(&bytes, FORMAT)
            .map(Some)
            .map_err(|cause| Failure::Fault(format!("cannot read {}/{name}: {cause}", self.place)))
    }

    /// How many entries there are, given that there are `known`, and the last if it is a later one. It takes strides that
    /// double and then halve, since a listing would grow with the stream.
    async fn end(&self, mut known: u64) -> Result<(u64, Option<Entry>), Failure> {
        let (mut stride, mut last) = (1, None);
        while stride > 0 {
            match self.entry(known + stride - 1).await? {
                Some(entry) => (known, stride, last) = (known + stride, 2 * stride, Some(entry)),
                None => stride /= 2,
            }
        }
        Ok((known, last))
    }

    pub fn writer(self, table: Option<String>) -> (Outbox, impl Destination) {
        let outbox = Outbox::new(self.files_of(table.as_ref()), ArrowPacker::compressing(), FILE_BYTES, "arrows");
        (outbox, Appender { stream: self, table, newest: Mutex::default() })
    }
}

fn name_of(index: u64) -> String {
    format!("log/{index:020}.json")
}

struct Appender {
    stream: Stream,
    table: Option<String>,
    /// The number of entries, and the last of them.
    newest: Mutex<(u64, Entry)>,
}

impl Appender {
    fn name(&self, log_id: &str) -> String {
        format!("{log_id}/{}", self.table.as_deref().unwrap_or_default())
    }
}

#[async_trait]
impl Destination for Appender {
    async fn head(&self, log_id: &str) -> Result<Option<Head>, Failure> {
        let mut newest = self.newest.lock().await;
        let table_id = self.stream.current_id().await?;
        if let (count, Some(entry)) = self.stream.end(newest.0).await? {
            *newest = (count, entry);
        }
        let marker = newest.1.markers.get(&self.name(log_id)).copied();
        Ok(Some(Head { table_id, version: newest.0, marker, knows_unit: false }))
    }

    async fn forget(&self, files: &[serde_json::Value]) -> Result<(), Failure> {
        Staged::delete(files, &self.stream.files_of(self.table.as_ref())).await
    }

    async fn commit(&self, Commit { version, log_id, marker, files, .. }: Commit<'_>) -> Result<bool, Failure> {
        let mut markers = self.newest.lock().await.1.markers.clone();
        markers.insert(self.name(log_id), marker);
        let entry = Entry { format: FORMAT, table: self.table.clone(), files: Staged::all(files)?, markers };
        self.stream
            .place
            .create(&name_of(version - 1), serde_json::to_vec(&entry).map_err(Failure::fault)?.into())
            .await
    }
}
