//! Passes queries, uploads and subscribers on to the pods that serve them, which alone have the storage's credentials.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use async_trait::async_trait;
use axum::http::{
    StatusCode,
    header::{ACCEPT, CONNECTION},
};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use kube::{Api, Client, api::ListParams, core::DeserializeGuard};
use reqwest::{RequestBuilder, Response};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio_util::{
    codec::{AnyDelimiterCodec, FramedRead},
    io::StreamReader,
};
use weir_crds::{Database, Pipeline, Query};
use weir_protocol::{POD_PORT, database_service, pipeline_service, wire};
use weir_query::Answer;
use weir_worker::{Body, Delivery, Receipt, trial::Trial};

use super::{checked, namespace_of};
use crate::{
    ARROW_STREAM, ApiError, Databases, Doors, UnitId,
    answer::successful,
    pod::{INBOX_PATH, NOT_SERVING, QUERY_PATH, ROWS_PATH, TRIAL_PATH},
    read_answer,
};

/// A Service can take this long to lead to a pod that has replaced another.
const HANDOVER: Duration = Duration::from_secs(10);
const ASK_AGAIN: Duration = Duration::from_millis(100);
const MAX_LINE: usize = 128 << 20;

pub struct Pods {
    client: Client,
    controller: weir_protocol::Controller,
    http: reqwest::Client,
    /// By each Service's URL. They are kept, so that calls go on while the controller is away.
    keys: Mutex<HashMap<String, String>>,
}

fn url_of(wire::Owner { namespace, name, is_pipeline }: &wire::Owner) -> String {
    let service = if *is_pipeline { pipeline_service(name) } else { database_service(name) };
    format!("http://{service}.{namespace}.svc:{POD_PORT}")
}

fn unreachable(what: &str, owner: &wire::Owner) -> ApiError {
    let kind = if owner.is_pipeline { "Pipeline" } else { "Database" };
    ApiError::unavailable(format!("{what} cannot be reached; see the Ready condition of {kind} `{}`", owner.name))
}

impl Pods {
    pub fn new(client: Client, controller: weir_protocol::Controller) -> Result<Self, ApiError> {
        // A pod's image is its author's to choose, so the gateway goes nowhere that a pod sends it.
        let http = reqwest::Client::builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(Duration::from_secs(3));
        Ok(Self { client, controller, http: http.build().map_err(ApiError::unavailable)?, keys: Mutex::default() })
    }

    async fn all<K>(&self, namespace: Option<&str>) -> Result<Vec<Arc<K>>, ApiError>
    where
        K: kube::Resource<DynamicType = (), Scope = kube::core::NamespaceResourceScope>
            + DeserializeOwned
            + Clone
            + std::fmt::Debug,
    {
        let api = Api::<DeserializeGuard<K>>::namespaced(self.client.clone(), namespace_of(&self.client, namespace)?);
        Ok(api.list(&ListParams::default()).await?.into_iter().filter_map(|found| found.0.ok().map(Arc::new)).collect())
    }

    fn owner(&self, namespace: Option<&str>, name: &str, is_pipeline: bool) -> Result<wire::Owner, ApiError> {
        Ok(wire::Owner {
            namespace: namespace_of(&self.client, namespace)?.into(),
            name: checked(name)?.into(),
            is_pipeline,
        })
    }

    async fn key_of(&self, owner: &wire::Owner) -> Result<String, ApiError> {
        let keys = || self.keys.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(key) = keys().get(&url_of(owner)) {
            return Ok(key.clone());
        }
        let key =
            self.controller.client().key_of(owner.clone()).await.map_err(|_| unreachable("the controller", owner))?;
        Ok(keys().entry(url_of(owner)).or_insert(key.into_inner().key).clone())
    }

    /// It may run the user's code, so it is sent only once.
    pub async fn try_out(&self, namespace: Option<&str>, pipeline: &str, trial: &Trial) -> Result<Value, ApiError> {
        let owner = self.owner(namespace, pipeline, true)?;
        let answer = async {
            successful(self.call(&owner, |url| self.http.get(format!("{url}{TRIAL_PATH}"))).await?).await?;
            let request =
                self.http.post(url_of(&owner) + TRIAL_PATH).bearer_auth(self.key_of(&owner).await?).json(trial);
            let ended =
                |_| ApiError::unavailable("its pod ended before it had answered; it may have run out of memory");
            successful(request.send().await.map_err(ended)?).await?.json().await.map_err(ended)
        };
        let answer = answer.await;
        self.keys.lock().unwrap_or_else(PoisonError::into_inner).remove(&url_of(&owner));
        answer
    }

    /// Sends a request that changes nothing, until a pod that serves has it.
    async fn call(&self, owner: &wire::Owner, request: impl Fn(&str) -> RequestBuilder) -> Result<Response, ApiError> {
        let (url, started) = (url_of(owner), Instant::now());
        while started.elapsed() <= HANDOVER {
            let (key, sent) = (self.key_of(owner).await?, Instant::now());
            match request(&url).bearer_auth(key).send().await {
                Ok(response) if response.status() == StatusCode::UNAUTHORIZED => {
                    self.keys.lock().unwrap_or_else(PoisonError::into_inner).remove(&url);
                }
                Ok(response) if response.status() == NOT_SERVING => {}
                Ok(response) => return Ok(response),
                Err(error) if error.is_connect() || sent.elapsed() < ASK_AGAIN => {}
                // The request itself may be what brought the pod down.
                Err(_) => break,
            }
            tokio::time::sleep(ASK_AGAIN).await;
        }
        Err(unreachable(if owner.is_pipeline { "the pipeline's pod" } else { "the database's pod" }, owner))
    }
}

#[async_trait]
impl Databases for Pods {
    async fn list(&self, namespace: Option<&str>) -> Result<Vec<Arc<Database>>, ApiError> {
        self.all(namespace).await
    }

    async fn query(&self, namespace: Option<&str>, database: &str, query: Query) -> Result<Answer, ApiError> {
        let request =
            |url: &str| self.http.post(format!("{url}{QUERY_PATH}")).header(ACCEPT, ARROW_STREAM).json(&query);
        read_answer(self.call(&self.owner(namespace, database, false)?, request).await?).await
    }
}

#[async_trait]
impl Doors for Pods {
    async fn pipelines(&self, namespace: Option<&str>) -> Result<Vec<Arc<Pipeline>>, ApiError> {
        Ok(self.all::<Pipeline>(namespace).await?.into_iter().filter(|pipeline| !pipeline.spec.suspend).collect())
    }

    async fn push(&self, unit: &UnitId, delivery: Delivery, body: Body) -> Result<Receipt, ApiError> {
        let (owner, path) = (
            self.owner(unit.namespace.as_deref(), &unit.pipeline, true)?,
            format!("{INBOX_PATH}/{}", checked(&unit.unit)?),
        );
        // A body can be sent only once, so a pod is found first.
        successful(self.call(&owner, |url| self.http.get(format!("{url}{path}"))).await?).await?;
        let request = self.http.post(url_of(&owner) + &path).bearer_auth(self.key_of(&owner).await?).query(&delivery);
        let unsure = |_| {
            ApiError::unavailable(
                "the pipeline's pod did not answer. It may have been stored; with a key, it is safe to send again",
            )
        };
        match request.body(reqwest::Body::wrap_stream(body)).send().await.map_err(unsure)? {
            response if [NOT_SERVING, StatusCode::UNAUTHORIZED].contains(&response.status()) => {
                Err(unreachable("the pipeline's pod", &owner))
            }
            response => successful(response).await?.json().await.map_err(unsure),
        }
    }

    async fn subscribe(&self, unit: &UnitId, endpoint: &str) -> Result<BoxStream<'static, Bytes>, ApiError> {
        // It comes from a spec that may have been refused.
        weir_worker::check_name("", endpoint).map_err(|fault| ApiError::not_found(fault.message))?;
        // Only the leader has rows, so each try needs a connection of its own.
        let request = |url: &str| self.http.get(format!("{url}{ROWS_PATH}/{endpoint}")).header(CONNECTION, "close");
        let response =
            successful(self.call(&self.owner(unit.namespace.as_deref(), &unit.pipeline, true)?, request).await?)
                .await?;
        let lines = AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), MAX_LINE);
        let lines = FramedRead::new(StreamReader::new(response.bytes_stream().map_err(std::io::Error::other)), lines);
        Ok(lines.scan((), |(), line| std::future::ready(line.ok())).boxed())
    }
}
