//! What the routes, and the command line, need from wherever resources run.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use weir_crds::{
    Database, Phase, Pipeline, Query, Repair, RepairAnswer, Roll, RollAnswer, Term, TermsPage, Trigger, TriggerAnswer,
    UnitView,
};
use weir_query::Answer;
use weir_worker::{Body, Delivery, Receipt, trial::Trial};

use crate::ApiError;

#[derive(Clone, Debug)]
pub struct UnitId {
    /// `None` for the back end's own.
    pub namespace: Option<String>,
    pub pipeline: String,
    pub unit: String,
}

impl UnitId {
    pub(crate) fn unknown(&self) -> ApiError {
        ApiError::not_found(format!("pipeline `{}` has no unit `{}`", self.pipeline, self.unit))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UnitSummary {
    pub id: String,
    pub phase: Phase,
    pub message: String,
    /// Null until the unit's log has been read.
    pub current_term_id: Option<u64>,
    pub can_roll: bool,
    /// How many offsets of its topic a Kafka reader has yet to read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lag: Option<u64>,
}

impl UnitSummary {
    pub(crate) fn new(id: String, UnitView { phase, message, current_term_id, can_roll, lag, .. }: UnitView) -> Self {
        Self { id, phase, message, current_term_id, can_roll, lag }
    }
}

#[async_trait]
pub trait Units: Send + Sync {
    async fn pipelines(&self, namespace: Option<&str>) -> Result<Vec<String>, ApiError>;
    async fn units(&self, namespace: Option<&str>, pipeline: &str) -> Result<Vec<UnitSummary>, ApiError>;
    async fn terms(&self, unit: &UnitId, before: Option<u64>, limit: usize) -> Result<TermsPage, ApiError>;
    async fn term(&self, unit: &UnitId, id: u64) -> Result<Option<Term>, ApiError>;
    async fn roll(&self, unit: &UnitId, roll: Roll) -> Result<RollAnswer, ApiError>;
    async fn trigger(&self, unit: &UnitId, trigger: Trigger) -> Result<TriggerAnswer, ApiError>;
    async fn repair(&self, unit: &UnitId, repair: Repair) -> Result<RepairAnswer, ApiError>;
}

/// What a request would do, in the terms of Kubernetes RBAC.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    pub verb: &'static str,
    pub resource: &'static str,
    pub subresource: Option<&'static str>,
    pub namespace: Option<String>,
    pub name: Option<String>,
}

#[async_trait]
pub trait Databases: Send + Sync {
    async fn list(&self, namespace: Option<&str>) -> Result<Vec<Arc<Database>>, ApiError>;
    async fn query(&self, namespace: Option<&str>, database: &str, query: Query) -> Result<Answer, ApiError>;
}

/// The nodes that callers send to, or hear from.
#[async_trait]
pub trait Doors: Send + Sync {
    async fn pipelines(&self, namespace: Option<&str>) -> Result<Vec<Arc<Pipeline>>, ApiError>;
    async fn push(&self, unit: &UnitId, delivery: Delivery, body: Body) -> Result<Receipt, ApiError>;
    /// Each message is a JSON array of rows.
    async fn subscribe(&self, unit: &UnitId, endpoint: &str) -> Result<BoxStream<'static, Bytes>, ApiError>;
}

/// How many lines [`Packages::logs`] gives at most.
pub const LOG_LINES: usize = 2000;

/// How resources are applied. One that has a `resourceVersion` replaces just that version.
#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Applying {
    /// Answer once the new specs are the ones that run.
    pub wait: bool,
    /// Refuse a resource that has no `resourceVersion`, if its name is taken.
    pub create: bool,
}

/// What a teardown deletes.
#[derive(Clone)]
pub enum Doomed {
    Package(String),
    Resource(String),
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Event {
    pub time: String,
    /// `Normal` or `Warning`.
    #[serde(rename = "type")]
    pub kind: String,
    pub reason: String,
    pub message: String,
}

/// Resources are named as `kind/name`.
#[async_trait]
pub trait Packages: Send + Sync {
    async fn apply(
        &self,
        namespace: Option<&str>,
        resources: Vec<Value>,
        how: Applying,
    ) -> Result<Vec<String>, ApiError>;
    async fn teardown(
        &self,
        namespace: Option<&str>,
        doomed: &Doomed,
        with_data: bool,
    ) -> Result<Vec<String>, ApiError>;
    async fn logs(&self, namespace: Option<&str>, name: &str) -> Result<Vec<String>, ApiError>;
}

/// What the console needs besides.
#[async_trait]
pub trait Resources: Packages {
    /// Every Pipeline and Database, as it was written.
    async fn all(&self, namespace: Option<&str>) -> Result<Vec<Value>, ApiError>;
    /// Of a pipeline or a database, newest first.
    async fn events(&self, namespace: Option<&str>, name: &str) -> Result<Vec<Event>, ApiError>;
}

#[async_trait]
pub trait Backend: Send + Sync {
    async fn allow(&self, token: &str, access: Access) -> Result<(), ApiError>;
    fn units(&self) -> &dyn Units;
    fn databases(&self) -> &dyn Databases;
    fn doors(&self) -> &dyn Doors;
    /// As the holder of this token.
    async fn packages(self: Arc<Self>, token: &str) -> Result<Arc<dyn Resources>, ApiError>;
    /// Likewise.
    async fn try_out(&self, token: &str, namespace: Option<&str>, trial: Trial) -> Result<Value, ApiError>;
}

/// The term once it has ended, or as it stands when `limit` passes or the unit fails; and then why it failed.
pub async fn wait_for_term(
    units: &dyn Units,
    unit: &UnitId,
    id: u64,
    limit: Duration,
) -> Result<(Term, Option<String>), ApiError> {
    let started = Instant::now();
    loop {
        let term = units.term(unit, id).await?;
        let term =
            term.ok_or_else(|| ApiError::not_found(format!("unit `{}` has not reached term {id}", unit.unit)))?;
        if term.state.has_ended() || started.elapsed() >= limit {
            return Ok((term, None));
        }
        let summaries = units.units(unit.namespace.as_deref(), &unit.pipeline).await?;
        if let Some(failed) = summaries.into_iter().find(|found| found.id == unit.unit && found.phase == Phase::Failed)
        {
            return Ok((term, Some(failed.message)));
        }
        tokio::time::sleep((started.elapsed() / 20).clamp(Duration::from_millis(2), Duration::from_millis(250))).await;
    }
}
