//! Opens what a plan names.

use std::{path::PathBuf, sync::Arc};

use async_trait::async_trait;
use weir_connectors::{
    LogStore,
    database::{TableDestination, TableWriter},
    files::{Buckets, Disk, FileReader, FileStore},
};
use weir_crds::{Database, Failure, Storage, TableName};
use weir_engine::{Output, Parts, Wiring};
use weir_storage::{Place, Secrets};
use weir_tables::{DeltaLog, Layout, table_place};

use crate::plan::{Origin, OutputPlan, Plan, UnitPlan};

/// What a manifest leaves to the place where it runs.
#[derive(Clone, Debug)]
pub struct Surroundings {
    /// For resources that name no storage.
    pub storage: Storage,
    pub secrets: Secrets,
    /// The absolute folder that relative paths start from.
    pub folder: PathBuf,
}

impl Surroundings {
    async fn open(&self, storage: Option<&Storage>) -> Result<Place, Failure> {
        let storage = storage.unwrap_or(&self.storage);
        let place = Place::open(storage, &self.secrets)?;
        if storage.folder().is_none() {
            place.probe().await?;
        }
        Ok(place)
    }
}

/// Makes a database's tables exist, with all their columns.
pub async fn declare_tables(database: &Database, surroundings: &Surroundings) -> Result<(), Failure> {
    let storage = surroundings.open(database.spec.storage.as_ref()).await?;
    let declare = async |table: &weir_crds::Table| {
        let name =
            TableName { database: database.metadata.name.clone().unwrap_or_default(), table: table.name.clone() };
        DeltaLog::new(table_place(&storage, &name)).declare(&Layout::of(table)).await
    };
    futures::future::try_join_all(database.spec.tables.iter().map(declare).collect::<Vec<_>>()).await.map(drop)
}

pub(crate) struct UnitWiring {
    pub plan: Arc<Plan>,
    pub unit: UnitPlan,
    pub surroundings: Surroundings,
}

impl UnitWiring {
    async fn output(&self, OutputPlan { name, table, storage, direct }: &OutputPlan) -> Result<Output, Failure> {
        let (place, layout) = (table_place(&self.surroundings.open(storage.as_ref()).await?, name), Layout::of(table));
        let log = DeltaLog::new(place.clone());
        log.declare(&layout).await?;
        let destination = Arc::new(TableDestination::new(log, &self.unit.settings.name));
        Ok(Output {
            table: name.clone(),
            direct: *direct,
            writer: Box::new(TableWriter::new(place, layout)),
            destination,
        })
    }
}

#[async_trait]
impl Wiring for UnitWiring {
    async fn log(&self) -> Result<Arc<dyn weir_ledger::Store>, Failure> {
        let Plan { namespace, name, storage, units, .. } = &*self.plan;
        let unit = &self.unit.settings.name.unit;
        let logs = self.surroundings.open(storage.as_ref()).await?.join(&format!("units/{namespace}/{name}"));
        let logged = logs.folders().await?;
        let is_gone = |logged: &&String| units.iter().all(|unit| unit.settings.name.unit != **logged);
        if let Some(gone) = logged.iter().find(is_gone).filter(|_| !logged.contains(unit)) {
            return Err(Failure::Fault(format!(
                "unit `{unit}` is new and unit `{gone}` is gone. If the reader was renamed, its input would be read \
                 twice: name it `{gone}` again. If not, delete the old unit's log at {logs}/{gone}"
            )));
        }
        Ok(Arc::new(LogStore(logs.join(unit))))
    }

    async fn parts(&self) -> Result<Parts, Failure> {
        let UnitPlan { reader, decoder, outputs, .. } = self.unit.clone();
        let store: Box<dyn FileStore> = match &reader.origin {
            Origin::Disk => Box::new(Disk { base: self.surroundings.folder.clone() }),
            Origin::S3(access) => Box::new(Buckets::open(&reader.patterns, access, &self.surroundings.secrets)?),
        };
        let outputs =
            futures::future::try_join_all(outputs.iter().map(|output| self.output(output)).collect::<Vec<_>>()).await?;
        Ok(Parts { reader: Box::new(FileReader::new(store, reader.patterns, reader.options, decoder)), outputs })
    }
}
