//! Opens what a plan names.

use std::{net::IpAddr, path::PathBuf, sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::future::{BoxFuture, try_join_all};
use sha2::{Digest, Sha256};
use weir_connectors::LogStore;
use weir_crds::{
    Failure, Size, Storage, TableName,
    node::{BucketAccess, KafkaAccess},
};
use weir_engine::{Following, Output, Parts, UnitName, Wiring, on_own_thread};
use weir_kafka::{Connection, Registry};
use weir_operators::python::Python;
use weir_storage::{Place, Secrets};

use crate::{
    Doors,
    plan::{Open, Plan, UnitPlan},
};

const LOOK_AT_SECRETS: Duration = Duration::from_secs(2);

/// What a manifest leaves to the place where it runs.
#[derive(Clone, Debug)]
pub struct Surroundings {
    /// For resources that name no storage.
    pub storage: Storage,
    pub secrets: Secrets,
    /// The absolute folder that relative paths start from.
    pub folder: PathBuf,
    /// The address that nodes listen on.
    pub host: IpAddr,
}

impl Surroundings {
    /// Deletes the logs and inboxes of every unit that the pipeline has ever had, and the streams that it writes.
    pub async fn remove_data(&self, plan: &Plan) -> Result<(), Failure> {
        let storage = self.open(plan.storage.as_ref()).await?;
        for folder in plan.streams.iter().map(|name| Plan::stream(name)).chain([plan.inboxes(), plan.logs()]) {
            storage.join(&folder).clear().await?;
        }
        Ok(())
    }

    /// Ends when any of these Secrets, or the default storage's, is other than it is now.
    pub(crate) fn secrets_changed<'a, N: IntoIterator<Item = &'a String>>(&self, names: N) -> BoxFuture<'static, ()> {
        let names = names.into_iter().cloned().chain(self.storage.secret_ref.iter().map(|secret| secret.name.clone()));
        let (names, secrets): (Vec<_>, _) = (names.collect(), self.secrets.clone());
        let read = move || names.iter().map(|name| secrets.read(name).ok()).collect::<Vec<_>>();
        let first = read();
        Box::pin(async move {
            while read() == first {
                tokio::time::sleep(if first.is_empty() { Duration::MAX } else { LOOK_AT_SECRETS }).await;
            }
        })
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

/// Merging and saving state can take twice as much again, and the rest of the worker needs its share.
fn usual_state_memory() -> Size {
    let limit = |file| std::fs::read_to_string(file).ok()?.trim().parse::<u64>().ok().filter(|bytes| *bytes < 1 << 60);
    let limits = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];
    Size(limits.into_iter().find_map(limit).map_or(1 << 30, |bytes| bytes / 4))
}

/// One unit where it runs: what its nodes are opened with.
#[derive(Clone)]
pub(crate) struct Site {
    pub plan: Arc<Plan>,
    pub unit: UnitPlan,
    pub surroundings: Surroundings,
    pub doors: Doors,
}

impl Site {
    pub fn of_each(mut plan: Plan, surroundings: &Surroundings, doors: &Doors) -> Vec<Self> {
        let stateful = plan.units.iter().filter(|unit| !unit.operators.is_empty()).count().max(1) as u64;
        let Size(memory) = plan.state_memory.unwrap_or_else(usual_state_memory);
        plan.units.iter_mut().for_each(|unit| unit.settings.state_memory = Size(memory / stateful));
        let plan = Arc::new(plan);
        let of = |unit: &UnitPlan| Self {
            plan: plan.clone(),
            unit: unit.clone(),
            surroundings: surroundings.clone(),
            doors: doors.clone(),
        };
        plan.units.iter().map(of).collect()
    }

    pub fn follow(self) -> Following {
        Following::new(self.unit.settings.clone(), Arc::new(self))
    }

    pub async fn open_all<T>(&self, all: &[Open<T>]) -> Result<Vec<T>, Failure> {
        try_join_all(all.iter().map(|open| open(self.clone())).collect::<Vec<_>>()).await
    }

    /// Opens all but the unit's own outputs.
    pub async fn parts_with(&self, outputs: Vec<Output>) -> Result<Parts, Failure> {
        if let Some(python) = self.doors.python.clone() {
            on_own_thread(move || {
                python.run_global_code().map_err(|error| Failure::Fault(format!("globalCode: {error:#}")))
            })
            .await?;
        }
        let mut readers = Vec::new();
        for (name, reader) in self.unit.named_readers().collect::<Vec<_>>() {
            let mut site = self.clone();
            site.unit.settings.name = name;
            readers.push((reader.open)(site).await?);
        }
        let (transforms, operators) =
            (self.open_all(&self.unit.transforms).await?, self.open_all(&self.unit.operators).await?);
        Ok(Parts { readers, transforms, operators, outputs })
    }

    pub fn name(&self) -> &UnitName {
        &self.unit.settings.name
    }

    pub fn python(&self) -> Result<Arc<Python>, Failure> {
        self.doors.python.clone().ok_or_else(|| Failure::fault("only a pipeline's leader runs Python"))
    }

    pub fn secrets(&self) -> &Secrets {
        &self.surroundings.secrets
    }

    /// Opening a bucket writes to it, to see that it can; but not in a trial.
    pub async fn storage(&self, storage: Option<&Storage>) -> Result<Place, Failure> {
        match self.plan.is_trial {
            true => Place::open(storage.unwrap_or(&self.surroundings.storage), self.secrets()),
            false => self.surroundings.open(storage).await,
        }
    }

    /// A folder in the pipeline's storage.
    pub async fn stored(&self, folder: &str) -> Result<Place, Failure> {
        Ok(self.storage(self.plan.storage.as_ref()).await?.join(folder))
    }

    /// Where the files for something outside wait to be published.
    pub async fn outbox(&self, of: &TableName) -> Result<Place, Failure> {
        self.stored(&format!("{}/{}/outbox/{:.16x}", self.plan.logs(), self.name().unit, Sha256::digest(&of.table)))
            .await
    }

    pub fn path(&self, written: &str) -> String {
        self.surroundings.folder.join(written).to_string_lossy().into()
    }

    pub fn bucket(&self, access: BucketAccess) -> BucketAccess {
        BucketAccess { trust_store: access.trust_store.as_deref().map(|path| self.path(path)), ..access }
    }

    pub fn kafka(&self, access: &KafkaAccess) -> Result<(Connection, Option<Registry>), Failure> {
        let registry = access.registry.as_ref().map(|registry| Registry::open(registry, self.secrets()));
        Ok((Connection::new(access, self.secrets())?, registry.transpose()?))
    }
}

#[async_trait]
impl Wiring for Site {
    async fn log(&self) -> Result<Arc<dyn weir_ledger::Store>, Failure> {
        Ok(Arc::new(LogStore(self.stored(&self.plan.logs()).await?.join(&self.name().unit))))
    }

    async fn parts(&self) -> Result<Parts, Failure> {
        let parts = self.parts_with(Vec::new()).await?;
        let outputs: Vec<_> = self.unit.outputs.iter().map(|output| output.open(self.clone())).collect();
        Ok(Parts { outputs: try_join_all(outputs).await?, ..parts })
    }
}
