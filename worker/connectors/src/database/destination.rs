use std::collections::HashSet;

use async_trait::async_trait;
use serde::Deserialize;
use tokio::sync::Mutex;
use weir_crds::Failure;
use weir_engine::UnitName;
use weir_ledger::{Commit, Destination, Head};
use weir_tables::{Change, DataFile, DeltaLog, Layout, Replaces, Upsert};

pub struct TableDestination {
    log: DeltaLog,
    layout: Layout,
    /// A second marker, under a name that outlives the unit's log, shows when that log has been lost.
    unit_marker: String,
    /// The upsert that lost its last attempt to another writer, and its marker.
    unfinished: Mutex<Option<(u64, Upsert)>>,
}

impl TableDestination {
    pub fn new(log: DeltaLog, layout: Layout, UnitName { namespace, pipeline, unit }: &UnitName) -> Self {
        Self { log, layout, unit_marker: format!("weir/{namespace}/{pipeline}/{unit}"), unfinished: Mutex::default() }
    }
}

#[async_trait]
impl Destination for TableDestination {
    async fn head(&self, log_id: &str) -> Result<Option<Head>, Failure> {
        let gone = || Failure::Fault(format!("the table at {} has been deleted", self.log.place()));
        let snapshot = self.log.latest().await?.ok_or_else(gone)?;
        let marker = self.log.marker(&snapshot, log_id).await?;
        let knows_unit = marker.is_some() || self.log.marker(&snapshot, &self.unit_marker).await?.is_some();
        Ok(Some(Head { table_id: snapshot.table_id().into(), version: snapshot.version, marker, knows_unit }))
    }

    async fn commit(&self, Commit { version, log_id, marker: number, files, .. }: Commit<'_>) -> Result<bool, Failure> {
        let added = files.iter().map(DataFile::deserialize).collect::<Result<Vec<_>, _>>().map_err(Failure::fault)?;
        let markers = [log_id, &self.unit_marker].map(|application| (application.to_owned(), number)).into();
        let Some(replaces) = added.last().and_then(|file| file.replaces.clone()) else {
            return self.log.commit(version, &self.layout, &Change { markers, added, ..Change::default() }).await;
        };
        // What to remove is worked out from the very version before this one, since compaction moves rows about.
        let snapshot = self.log.current().await?;
        if snapshot.version + 1 != version {
            return Ok(false);
        }
        let mut unfinished = self.unfinished.lock().await;
        let change = match replaces {
            Replaces::Partition => {
                let touched: HashSet<_> = added.iter().map(DataFile::partition).collect();
                let removed =
                    snapshot.files().iter().filter(|file| touched.contains(&file.partition)).cloned().collect();
                Change { added, removed, ..Change::default() }
            }
            Replaces::Key(key) => {
                let upsert = match unfinished.take() {
                    Some((earlier, upsert)) if earlier == number => upsert,
                    _ => Upsert::start(self.log.place(), snapshot.layout(), (log_id, number), &key, added).await?,
                };
                unfinished.insert((number, upsert)).1.change(&snapshot).await?
            }
        };
        let landed = self.log.commit(version, &self.layout, &Change { markers, ..change }).await?;
        unfinished.take_if(|_| landed);
        Ok(landed)
    }

    async fn version_of_marker(&self, log_id: &str, newest: u64) -> Result<u64, Failure> {
        self.log.last_version_by(log_id, newest).await
    }
}
