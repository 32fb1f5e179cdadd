use std::collections::HashSet;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::Mutex;
use weir_crds::Failure;
use weir_engine::UnitName;
use weir_ledger::{Commit, Destination, Head};
use weir_tables::{Change, DataFile, DeltaLog, Layout, Replaces, Upsert, label_in};

/// What a table's writer gives the log.
#[derive(Serialize, Deserialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub(super) enum Staged {
    File(DataFile),
    /// Every earlier file with this label goes, whether it is published or staged.
    Drop {
        drop_label: String,
    },
}

/// What a list of those comes to.
#[derive(Default)]
struct Outcome {
    added: Vec<DataFile>,
    superseded: Vec<DataFile>,
    dropped_labels: HashSet<String>,
}

impl Outcome {
    fn of(staged: &[Value]) -> Result<Self, Failure> {
        let mut outcome = Self::default();
        for staged in staged {
            match Staged::deserialize(staged).map_err(Failure::fault)? {
                Staged::File(file) => outcome.added.push(file),
                Staged::Drop { drop_label } => {
                    outcome
                        .superseded
                        .extend(outcome.added.extract_if(.., |file| label_in(&file.path) == Some(&drop_label)));
                    outcome.dropped_labels.insert(drop_label);
                }
            }
        }
        Ok(outcome)
    }
}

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

    async fn delete(&self, files: impl IntoIterator<Item = DataFile>) -> Result<(), Failure> {
        let place = self.log.place();
        let paths: Vec<_> = files.into_iter().map(|file| place.path(&file.path)).collect();
        if paths.is_empty() { Ok(()) } else { place.delete(paths).await }
    }
}

#[async_trait]
impl Destination for TableDestination {
    async fn head(&self, log_id: &str) -> Result<Option<Head>, Failure> {
        let gone = || Failure::Fault(format!("the table at {} has been deleted", self.log.place()));
        let snapshot = self.log.latest().await?.ok_or_else(gone)?;
        let latest = self.log.marker(&snapshot, &self.unit_marker).await?;
        // The two differ if a later log of the unit has written since, and then this one is an older copy.
        let (marker, knows_unit) =
            (self.log.marker(&snapshot, log_id).await?.map(|own| latest.unwrap_or(own)), latest.is_some());
        Ok(Some(Head { table_id: snapshot.table_id().into(), version: snapshot.version, marker, knows_unit }))
    }

    async fn commit(&self, Commit { version, log_id, marker: number, files, .. }: Commit<'_>) -> Result<bool, Failure> {
        let Outcome { added, dropped_labels, .. } = Outcome::of(files)?;
        let markers = [log_id, &self.unit_marker].map(|application| (application.to_owned(), number)).into();
        let replaces = added.last().and_then(|file| file.replaces.clone());
        if replaces.is_none() && dropped_labels.is_empty() {
            return self.log.commit(version, &self.layout, &Change { markers, added, ..Change::default() }).await;
        }
        // What to remove is worked out from the very version before this one, since compaction moves rows about.
        let snapshot = self.log.current().await?;
        if snapshot.version + 1 != version {
            return Ok(false);
        }
        let mut unfinished = self.unfinished.lock().await;
        let change = match replaces {
            None => {
                let is_dropped = |path| label_in(path).is_some_and(|label| dropped_labels.contains(label));
                let removed = snapshot.files().iter().filter(|file| is_dropped(&file.path)).cloned().collect();
                Change { added, removed, ..Change::default() }
            }
            Some(Replaces::Partition) => {
                let touched: HashSet<_> = added.iter().map(DataFile::partition).collect();
                let removed =
                    snapshot.files().iter().filter(|file| touched.contains(&file.partition)).cloned().collect();
                Change { added, removed, ..Change::default() }
            }
            Some(Replaces::Key(key)) => {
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

    async fn published(&self, files: &[Value]) -> Result<(), Failure> {
        self.delete(Outcome::of(files)?.superseded).await
    }

    async fn forget(&self, files: &[Value]) -> Result<(), Failure> {
        let Outcome { added, superseded, .. } = Outcome::of(files)?;
        self.delete(added.into_iter().chain(superseded)).await
    }

    async fn version_of_marker(&self, log_id: &str, newest: u64) -> Result<u64, Failure> {
        self.log.last_version_by(log_id, newest).await
    }
}
