//! Does in this process what the controller does on a cluster: starts, restarts and stops resources.

use std::{
    collections::BTreeMap,
    sync::{Arc, PoisonError},
    time::{Duration, Instant},
};

use async_trait::async_trait;
use axum::http::StatusCode;
use serde_json::{Value, json};
use weir_crds::{Database, Failure, Pipeline, manifest::Resource};
use weir_storage::Place;
use weir_tables::Catalog;
use weir_worker::{OpenDatabase, Plan, RunningDatabase, RunningPipeline, Surroundings, check_database, plan};

use super::{Embedded, Running, has_started};
use crate::{
    ApiError, Applying, Doomed, Event, Packages, Resources,
    resource::{edited, name_of},
    teardown,
};

/// The absolute folder that a resource's relative paths start from.
pub const FOLDER_ANNOTATION: &str = "weir.dev/folder";
/// The resources that were deployed through the API, which the next `weir serve` starts again.
const RECORD: &str = "deployed.json";
const FORMAT: u32 = 1;
/// An edit that takes longer to judge is answered for by its pipeline's status.
const JUDGED_WITHIN: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Deployed {
    /// By `kind/name`; and whether each came from the server's own manifests.
    resources: BTreeMap<String, (Value, bool)>,
    pipelines: BTreeMap<String, (Pipeline, Plan, RunningPipeline)>,
    databases: BTreeMap<String, (Arc<Database>, RunningDatabase)>,
}

struct Wanted {
    /// With those that are suspended, if they are sound.
    pipelines: Vec<(Pipeline, Plan)>,
    databases: Vec<Database>,
}

fn planned(resources: &BTreeMap<String, (Value, bool)>) -> Result<Wanted, ApiError> {
    let (mut pipelines, mut databases) = (Vec::new(), Vec::new());
    for (name, (resource, _)) in resources {
        let faulty = |fault: &dyn std::fmt::Display| ApiError::bad_request(format!("{name}: {fault}"));
        match Resource::parse(resource).map_err(|fault| faulty(&fault))? {
            Resource::Database(database) => {
                databases.push(check_database(&database).or(*database).map_err(|faults| faulty(&faults))?)
            }
            // `database/…` sorts before `pipeline/…`.
            Resource::Pipeline(pipeline) => match plan(&pipeline, &databases) {
                Ok(plan) => pipelines.push((*pipeline, plan)),
                Err(faults) if pipeline.spec.suspend && faults.0.iter().all(|it| !it.field.starts_with("metadata")) => {
                }
                Err(faults) => return Err(faulty(&faults)),
            },
            Resource::Foreign => return Err(faulty(&"only Pipelines and Databases can be deployed")),
        }
    }
    Ok(Wanted { pipelines, databases })
}

impl Embedded {
    /// Starts the server's own manifests, which are valid together, and whatever was deployed to it before.
    pub async fn start(&self, manifests: Vec<Value>) -> Result<(), ApiError> {
        let own: BTreeMap<_, _> =
            manifests.into_iter().map(|resource| (name_of(&resource), (resource, true))).collect();
        let home = self.home()?;
        let record = home.get(RECORD).await?.map(|bytes| weir_crds::read_stored::<Value>(&bytes, FORMAT)).transpose();
        let record = record.map_err(|cause| ApiError::unavailable(format!("cannot read {home}/{RECORD}: {cause}")))?;
        let earlier = record.and_then(|record| record["resources"].as_array().cloned()).unwrap_or_default();
        let mut resources: BTreeMap<_, _> =
            earlier.into_iter().map(|resource| (name_of(&resource), (resource, false))).collect();
        resources.extend(own);
        let wanted = planned(&resources)
            .map_err(|error| ApiError::bad_request(format!("what was deployed before no longer fits: {error}")))?;
        self.change(&mut *self.deployed.lock().await, resources, wanted).await;
        Ok(())
    }

    /// Ends every unit at a checkpoint.
    pub async fn stop(&self) {
        let pipelines = std::mem::take(&mut *self.deployed.lock().await).pipelines;
        futures::future::join_all(pipelines.into_values().map(|(.., running)| running.stop())).await;
    }

    pub(super) fn surroundings_of(&self, pipeline: &Pipeline) -> Surroundings {
        let own = pipeline.metadata.annotations.as_ref().and_then(|annotations| annotations.get(FOLDER_ANNOTATION));
        let folder = own.map_or(self.surroundings.folder.clone(), |own| self.surroundings.folder.join(own));
        Surroundings { folder, ..self.surroundings.clone() }
    }

    fn home(&self) -> Result<Place, Failure> {
        Place::open(&self.surroundings.storage, &self.surroundings.secrets)
    }

    async fn record(&self, resources: &BTreeMap<String, (Value, bool)>) -> Result<(), Failure> {
        let deployed: Vec<_> = resources.values().filter(|(_, is_own)| !is_own).map(|(resource, _)| resource).collect();
        self.home()?.put(RECORD, json!({"format": FORMAT, "resources": deployed}).to_string().into()).await
    }

    async fn change(
        &self,
        deployed: &mut Deployed,
        resources: BTreeMap<String, (Value, bool)>,
        Wanted { mut pipelines, databases }: Wanted,
    ) {
        pipelines.retain(|(pipeline, _)| !pipeline.spec.suspend);
        let is_current = |pipeline: &Pipeline, old: &Plan| {
            pipelines.iter().any(|(new, plan)| new == pipeline && plan.databases == old.databases)
        };
        let outdated: Vec<_> =
            deployed.pipelines.extract_if(.., |_, (pipeline, plan, _)| !is_current(pipeline, plan)).collect();
        futures::future::join_all(outdated.into_iter().map(|(_, (.., running))| running.stop())).await;
        deployed.databases.retain(|_, (database, _)| databases.contains(database));
        for database in databases {
            if !deployed.databases.contains_key(database.name()) {
                let catalog = self.home().map(|home| Catalog { home, secrets: self.surroundings.secrets.clone() });
                if let Err(failure) =
                    async { catalog?.locate(database.name(), database.spec.storage.as_ref()).await }.await
                {
                    tracing::warn!(database = database.name(), "`weir query` will not find it: {failure}");
                }
                let running = RunningDatabase::start(database.clone(), self.surroundings.clone());
                deployed.databases.insert(database.name().into(), (Arc::new(database), running));
            }
        }
        for (pipeline, plan) in pipelines {
            deployed.pipelines.entry(plan.name.clone()).or_insert_with(|| {
                let running = RunningPipeline::start(plan.clone(), &self.surroundings_of(&pipeline));
                (pipeline, plan, running)
            });
        }
        deployed.resources = resources;
        *self.running.write().unwrap_or_else(PoisonError::into_inner) = Running {
            resources: deployed.resources.values().map(|(resource, _)| resource.clone()).collect(),
            pipelines: deployed
                .pipelines
                .iter()
                .map(|(name, (pipeline, _, running))| {
                    (name.clone(), (Arc::new(pipeline.clone()), running.shift.clone()))
                })
                .collect(),
            databases: deployed
                .databases
                .iter()
                .map(|(name, (database, running))| (name.clone(), (database.clone(), running.state.clone())))
                .collect(),
        };
    }
}

#[async_trait]
impl Packages for Embedded {
    async fn apply(&self, _: Option<&str>, new: Vec<Value>, how: Applying) -> Result<Vec<String>, ApiError> {
        let (mut deployed, names): (_, Vec<_>) = (self.deployed.lock().await, new.iter().map(name_of).collect());
        let mut resources = deployed.resources.clone();
        for resource in new {
            let name = name_of(&resource);
            let edited = edited(&resource, deployed.resources.get(&name).map(|(current, _)| current), how)?;
            resources.insert(name, (edited.unwrap_or(resource), false));
        }
        let wanted = planned(&resources)?;
        self.record(&resources).await?;
        self.change(&mut deployed, resources, wanted).await;
        for name in &names {
            let Some((.., running)) = name.strip_prefix("pipeline/").and_then(|name| deployed.pipelines.get(name))
            else {
                continue;
            };
            let asked = Instant::now();
            while !has_started(&running.shift.borrow()) && asked.elapsed() < JUDGED_WITHIN {
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
            if let Some(reason) = &running.shift.borrow().refusal {
                return Err(ApiError::new(StatusCode::UNPROCESSABLE_ENTITY, format!("{name}: {reason}")));
            }
        }
        Ok(names)
    }

    async fn teardown(&self, _: Option<&str>, doomed: &Doomed, with_data: bool) -> Result<Vec<String>, ApiError> {
        let mut deployed = self.deployed.lock().await;
        let all = deployed.resources.clone();
        teardown::check(all.values().map(|(resource, _)| resource), doomed, with_data)?;
        let (gone, kept): (BTreeMap<_, _>, BTreeMap<_, _>) =
            all.clone().into_iter().partition(|(_, (resource, _))| doomed.has(resource));
        let Wanted { pipelines, databases } = planned(&all)?;
        // They are stopped, but stay on record until their data is gone, so that a teardown that fails can be run again.
        self.change(&mut deployed, all, planned(&kept)?).await;
        let is_gone = |kind: &str, name: &str| with_data && gone.contains_key(&format!("{kind}/{name}"));
        for (_, plan) in pipelines.iter().filter(|(_, plan)| is_gone("pipeline", &plan.name)) {
            self.surroundings.remove_data(plan).await?;
        }
        for database in databases.iter().filter(|database| is_gone("database", database.name())) {
            OpenDatabase::open(database, &self.surroundings).await?.remove_data().await?;
            Catalog { home: self.home()?, secrets: self.surroundings.secrets.clone() }
                .locate(database.name(), None)
                .await?;
        }
        self.record(&kept).await?;
        self.running.write().unwrap_or_else(PoisonError::into_inner).resources.retain(|resource| !doomed.has(resource));
        deployed.resources = kept;
        Ok(gone.into_keys().rev().collect())
    }

    async fn logs(&self, _: Option<&str>, name: &str) -> Result<Vec<String>, ApiError> {
        let running = self.running();
        match running.resources.iter().any(|resource| resource["metadata"]["name"] == name) {
            true => Ok(self.log_lines.of(name)),
            false => Err(ApiError::not_found(format!("there is no pipeline or database named `{name}`"))),
        }
    }
}

#[async_trait]
impl Resources for Embedded {
    async fn all(&self, _: Option<&str>) -> Result<Vec<Value>, ApiError> {
        let running = self.running();
        let with_status = |mut resource: Value| {
            let shift = name_of(&resource).strip_prefix("pipeline/").and_then(|name| running.pipelines.get(name));
            if let Some(message) = shift.and_then(|(_, shift)| shift.borrow().refusal.clone()) {
                let ready = json!({"type": "Ready", "status": "False", "reason": "EditRefused", "message": message});
                resource["status"] = json!({"conditions": [ready]});
            }
            resource
        };
        Ok(running.resources.iter().cloned().map(with_status).collect())
    }

    async fn events(&self, namespace: Option<&str>, name: &str) -> Result<Vec<Event>, ApiError> {
        Ok(self.logs(namespace, name).await?.iter().rev().filter_map(|line| super::logs::as_event(line)).collect())
    }
}
