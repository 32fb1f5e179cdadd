//! Opens what a plan names.

use std::{path::PathBuf, sync::Arc};

use async_trait::async_trait;
use weir_connectors::{
    LogStore,
    database::{DatabaseFetch, TableDestination, TableWriter},
    files::{Buckets, Disk, FileReader, FileStore},
    triggered::TriggeredReader,
};
use weir_crds::{Failure, Storage, TableName, node::KafkaAccess};
use weir_engine::{Following, Output, Parts, Wiring, node::Reader};
use weir_formats::{arrow_schema, message::header_of};
use weir_kafka::{Connection, KafkaReader, Outbox, Registry, TopicDestination};
use weir_storage::{Place, Secrets};
use weir_tables::{DeltaLog, Layout, table_place};

use crate::{
    OpenDatabase,
    plan::{FilesPlan, Origin, OutputPlan, Plan, QueryPlan, ReaderPlan, TablePlan, TopicPlan, UnitPlan},
};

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
    async fn logs(&self, plan: &Plan) -> Result<Place, Failure> {
        Ok(self.open(plan.storage.as_ref()).await?.join(&format!("units/{}/{}", plan.namespace, plan.name)))
    }

    /// Deletes the logs of every unit that the pipeline has ever had.
    pub async fn remove_logs(&self, plan: &Plan) -> Result<(), Failure> {
        self.logs(plan).await?.clear().await
    }

    pub(crate) async fn open(&self, storage: Option<&Storage>) -> Result<Place, Failure> {
        let storage = storage.unwrap_or(&self.storage);
        let place = Place::open(storage, &self.secrets)?;
        if storage.folder().is_none() {
            place.probe().await?;
        }
        Ok(place)
    }
}

#[derive(Clone)]
pub(crate) struct UnitWiring {
    pub plan: Arc<Plan>,
    pub unit: UnitPlan,
    pub surroundings: Surroundings,
}

impl UnitWiring {
    pub fn of_each(plan: Plan, surroundings: &Surroundings) -> Vec<Self> {
        let plan = Arc::new(plan);
        let of = |unit: &UnitPlan| Self { plan: plan.clone(), unit: unit.clone(), surroundings: surroundings.clone() };
        plan.units.iter().map(of).collect()
    }

    pub fn follow(self) -> Following {
        Following::new(self.unit.settings.clone(), Arc::new(self))
    }

    async fn reader(&self) -> Result<Box<dyn Reader>, Failure> {
        match self.unit.reader.clone() {
            ReaderPlan::Files(FilesPlan { origin, patterns, options }, decoder) => {
                let store: Box<dyn FileStore> = match &origin {
                    Origin::Disk => Box::new(Disk { base: self.surroundings.folder.clone() }),
                    Origin::S3(access) => Box::new(Buckets::open(&patterns, access, &self.surroundings.secrets)?),
                };
                Ok(Box::new(FileReader::new(store, patterns, options, decoder)))
            }
            ReaderPlan::Kafka(options, decoder) => {
                let (to, registry) = self.kafka(&options.access())?;
                Ok(Box::new(KafkaReader::open(*options, to, decoder, registry, &self.unit.settings.name).await?))
            }
            ReaderPlan::Database(query) => {
                let QueryPlan { database, question, columns, when } = *query;
                let open = OpenDatabase::open(&database, &self.surroundings).await?;
                open.declare().await?;
                let (schema, source) =
                    (arrow_schema(&columns), format!("the answer from database {}", database.name()).into());
                let fetch = DatabaseFetch { service: open.service()?, query: question.into(), schema, source };
                Ok(Box::new(TriggeredReader::new(Box::new(fetch), when)))
            }
        }
    }

    fn kafka(&self, access: &KafkaAccess) -> Result<(Connection, Option<Registry>), Failure> {
        let secrets = &self.surroundings.secrets;
        let registry = access.registry.as_ref().map(|registry| Registry::open(registry, secrets));
        Ok((Connection::new(access, secrets)?, registry.transpose()?))
    }

    async fn output(&self, plan: &OutputPlan) -> Result<Output, Failure> {
        match plan {
            OutputPlan::Table(table) => self.table(table).await,
            OutputPlan::Topic(topic) => self.topic(topic).await,
        }
    }

    async fn topic(&self, TopicPlan { access, marker_topic, key, schema }: &TopicPlan) -> Result<Output, Failure> {
        let ((to, registry), unit) = (self.kafka(access)?, &self.unit.settings.name.unit);
        let place = self.surroundings.logs(&self.plan).await?.join(&format!("{unit}/outbox/{}", access.topic));
        let destination = Arc::new(TopicDestination::open(to, marker_topic.clone(), place.clone()).await?);
        let header = match registry {
            Some(registry) => header_of(registry.register(&access.topic, &schema.0).await?, &schema.1),
            None => Vec::new(),
        };
        let writer = Box::new(Outbox::new(place, *key, header));
        Ok(Output { table: TableName::of_topic(&access.topic), direct: false, writer, destination })
    }

    async fn table(&self, TablePlan { name, table, storage, direct, replaces }: &TablePlan) -> Result<Output, Failure> {
        let (place, layout) = (table_place(&self.surroundings.open(storage.as_ref()).await?, name), Layout::of(table));
        let log = DeltaLog::new(place.clone());
        log.declare(&layout).await?;
        let destination = Arc::new(TableDestination::new(log, layout.clone(), &self.unit.settings.name));
        Ok(Output {
            table: name.clone(),
            direct: *direct,
            writer: Box::new(TableWriter::new(place, layout, replaces.clone())),
            destination,
        })
    }
}

#[async_trait]
impl Wiring for UnitWiring {
    async fn log(&self) -> Result<Arc<dyn weir_ledger::Store>, Failure> {
        let (units, unit) = (&self.plan.units, &self.unit.settings.name.unit);
        let logs = self.surroundings.logs(&self.plan).await?;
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
        let reader = self.reader().await?;
        let outputs = self.unit.outputs.iter().map(|output| self.output(output));
        Ok(Parts { reader, outputs: futures::future::try_join_all(outputs.collect::<Vec<_>>()).await? })
    }
}
