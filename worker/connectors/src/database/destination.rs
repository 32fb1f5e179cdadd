use async_trait::async_trait;
use serde::Deserialize;
use serde_json::Value;
use weir_crds::Failure;
use weir_engine::UnitName;
use weir_ledger::{Destination, Head};
use weir_tables::{DataFile, DeltaLog, Marker};

pub struct TableDestination {
    log: DeltaLog,
    /// A second marker, under a name that outlives the unit's log, shows when that log has been lost.
    unit_marker: String,
}

impl TableDestination {
    pub fn new(log: DeltaLog, UnitName { namespace, pipeline, unit }: &UnitName) -> Self {
        Self { log, unit_marker: format!("weir/{namespace}/{pipeline}/{unit}") }
    }
}

#[async_trait]
impl Destination for TableDestination {
    async fn head(&self, log_id: &str) -> Result<Head, Failure> {
        let gone = || Failure::Fault(format!("the table at {} has been deleted", self.log.place()));
        let snapshot = self.log.latest().await?.ok_or_else(gone)?;
        let marker = self.log.marker(&snapshot, log_id).await?;
        let knows_unit = marker.is_some() || self.log.marker(&snapshot, &self.unit_marker).await?.is_some();
        Ok(Head { table_id: snapshot.table_id().into(), version: snapshot.version(), marker, knows_unit })
    }

    async fn commit(&self, version: u64, log_id: &str, number: u64, files: &[Value]) -> Result<bool, Failure> {
        let files = files.iter().map(DataFile::deserialize).collect::<Result<Vec<_>, _>>().map_err(Failure::fault)?;
        let markers = [log_id, &self.unit_marker].map(|application| Marker { application, number });
        self.log.append(version, &markers, &files).await
    }

    async fn version_of_marker(&self, log_id: &str, newest: u64) -> Result<u64, Failure> {
        self.log.last_version_by(log_id, newest).await
    }
}
