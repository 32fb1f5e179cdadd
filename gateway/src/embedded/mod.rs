//! The back end for resources that run in this process. Names are unique here, so namespaces play no part in requests.

mod logs;
mod packages;

use std::{
    collections::BTreeMap,
    sync::{Arc, PoisonError, RwLock, RwLockReadGuard},
};

use async_trait::async_trait;
use axum::http::StatusCode;
use bytes::Bytes;
use futures::stream::BoxStream;
pub use logs::LogLines;
pub use packages::FOLDER_ANNOTATION;
use serde_json::Value;
use subtle::ConstantTimeEq;
use tokio::sync::{Mutex, watch};
use weir_crds::{
    Database, Phase, Pipeline, Query, Repair, RepairAnswer, Roll, RollAnswer, Term, TermsPage, Trigger, TriggerAnswer,
    did_you_mean,
};
use weir_query::Answer;
use weir_worker::{Body, DatabaseState, Delivery, Receipt, Shift, Surroundings, UnitHandle, trial::Trial};

use crate::{Access, ApiError, Backend, Databases, Doors, Resources, UnitId, UnitSummary, Units, doors};

pub struct Embedded {
    surroundings: Surroundings,
    /// One token that may do everything.
    token: String,
    log_lines: LogLines,
    /// Held while resources change, which can take a checkpoint's time.
    deployed: Mutex<packages::Deployed>,
    /// What requests read, so that they never wait for a change.
    running: RwLock<Running>,
}

#[derive(Default)]
struct Running {
    resources: Vec<Value>,
    pipelines: BTreeMap<String, (Arc<Pipeline>, watch::Receiver<Shift>)>,
    databases: BTreeMap<String, (Arc<Database>, watch::Receiver<DatabaseState>)>,
}

fn has_tried(phase: Phase, message: &str) -> bool {
    phase != Phase::Starting || !message.is_empty()
}

fn has_started(shift: &Shift) -> bool {
    shift.units.iter().map(|(_, unit)| unit.view()).all(|view| has_tried(view.phase, &view.message))
}

impl Embedded {
    pub fn new(surroundings: Surroundings, token: String, log_lines: LogLines) -> Self {
        Self { surroundings, token, log_lines, deployed: Mutex::default(), running: RwLock::default() }
    }

    /// True once everything has started, or has said why it cannot.
    pub fn is_ready(&self) -> bool {
        let running = self.running();
        running.pipelines.values().all(|(_, shift)| has_started(&shift.borrow()))
            && running
                .databases
                .values()
                .map(|(_, state)| state.borrow())
                .all(|state| has_tried(state.phase, &state.message))
    }

    fn running(&self) -> RwLockReadGuard<'_, Running> {
        self.running.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn pipeline(&self, name: &str) -> Result<Vec<(String, UnitHandle)>, ApiError> {
        let running = self.running();
        let hint = || did_you_mean(name, running.pipelines.keys().map(String::as_str));
        running
            .pipelines
            .get(name)
            .map(|(_, shift)| shift.borrow().units.clone())
            .ok_or_else(|| ApiError::not_found(format!("there is no pipeline `{name}`{}", hint())))
    }

    fn doors_of(&self, unit: &UnitId) -> weir_worker::Doors {
        self.running().pipelines.get(&unit.pipeline).map(|(_, shift)| shift.borrow().doors.clone()).unwrap_or_default()
    }

    fn unit(&self, id: &UnitId) -> Result<UnitHandle, ApiError> {
        self.pipeline(&id.pipeline)?
            .into_iter()
            .find(|(name, _)| *name == id.unit)
            .map(|(_, unit)| unit)
            .ok_or_else(|| id.unknown())
    }
}

#[async_trait]
impl Backend for Embedded {
    async fn allow(&self, token: &str, _: Access) -> Result<(), ApiError> {
        let is_right = token.as_bytes().ct_eq(self.token.as_bytes()).into();
        if is_right { Ok(()) } else { Err(ApiError::new(StatusCode::UNAUTHORIZED, "the token is not this server's")) }
    }

    fn units(&self) -> &dyn Units {
        self
    }

    fn databases(&self) -> &dyn Databases {
        self
    }

    fn doors(&self) -> &dyn Doors {
        self
    }

    async fn packages(self: Arc<Self>, _: &str) -> Result<Arc<dyn Resources>, ApiError> {
        Ok(self)
    }

    async fn try_out(&self, _: &str, _: Option<&str>, trial: Trial) -> Result<Value, ApiError> {
        let pipeline =
            if let Trial::Test(test) = &trial { test.parse().ok().map(|(pipeline, _)| pipeline) } else { None };
        let surroundings = pipeline.map_or(self.surroundings.clone(), |pipeline| self.surroundings_of(&pipeline));
        trial.perform(&surroundings).await.map_err(ApiError::bad_request)
    }
}

#[async_trait]
impl Units for Embedded {
    async fn pipelines(&self, _: Option<&str>) -> Result<Vec<String>, ApiError> {
        Ok(self.running().pipelines.keys().cloned().collect())
    }

    async fn units(&self, _: Option<&str>, pipeline: &str) -> Result<Vec<UnitSummary>, ApiError> {
        Ok(self.pipeline(pipeline)?.into_iter().map(|(name, unit)| UnitSummary::new(name, unit.view())).collect())
    }

    async fn terms(&self, unit: &UnitId, before: Option<u64>, limit: usize) -> Result<TermsPage, ApiError> {
        self.unit(unit)?.terms(before, limit).await.map_err(ApiError::unavailable)
    }

    async fn term(&self, unit: &UnitId, id: u64) -> Result<Option<Term>, ApiError> {
        self.unit(unit)?.term(id).await.map_err(ApiError::unavailable)
    }

    async fn roll(&self, unit: &UnitId, roll: Roll) -> Result<RollAnswer, ApiError> {
        self.unit(unit)?.roll(roll).await.map_err(ApiError::conflict)
    }

    async fn trigger(&self, unit: &UnitId, trigger: Trigger) -> Result<TriggerAnswer, ApiError> {
        self.unit(unit)?.trigger(trigger).await.map_err(ApiError::conflict)
    }

    async fn repair(&self, unit: &UnitId, repair: Repair) -> Result<RepairAnswer, ApiError> {
        self.unit(unit)?.repair(repair).await.map_err(ApiError::unavailable)
    }
}

#[async_trait]
impl Databases for Embedded {
    async fn list(&self, _: Option<&str>) -> Result<Vec<Arc<Database>>, ApiError> {
        Ok(self.running().databases.values().map(|(database, _)| database.clone()).collect())
    }

    async fn query(&self, _: Option<&str>, database: &str, query: Query) -> Result<Answer, ApiError> {
        let state = self.running().databases.get(database).map(|(_, state)| state.clone());
        crate::pod::run(
            state.ok_or_else(|| ApiError::bad_request(format!("there is no database `{database}`")))?,
            query,
        )
        .await
    }
}

#[async_trait]
impl Doors for Embedded {
    async fn pipelines(&self, _: Option<&str>) -> Result<Vec<Arc<Pipeline>>, ApiError> {
        Ok(self.running().pipelines.values().map(|(pipeline, _)| pipeline.clone()).collect())
    }

    async fn push(&self, unit: &UnitId, delivery: Delivery, body: Body) -> Result<Receipt, ApiError> {
        doors::push(&self.doors_of(unit), &unit.unit, delivery, body).await
    }

    async fn subscribe(&self, unit: &UnitId, endpoint: &str) -> Result<BoxStream<'static, Bytes>, ApiError> {
        doors::subscribe(&self.doors_of(unit), endpoint)
    }
}
