//! Passes each query on to its database's pod, which alone has the storage's credentials.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use async_trait::async_trait;
use axum::http::{StatusCode, header::ACCEPT};
use kube::{Api, Client, api::ListParams, core::DeserializeGuard};
use weir_crds::{Database, Query};
use weir_protocol::{POD_PORT, database_service, wire};
use weir_query::Answer;

use super::namespace_of;
use crate::{
    ARROW_STREAM, ApiError, Databases,
    pod::{NOT_SERVING, QUERY_PATH},
    read_answer,
};

/// A Service can take this long to lead to a pod that has replaced another.
const HANDOVER: Duration = Duration::from_secs(10);
const ASK_AGAIN: Duration = Duration::from_millis(100);

pub struct DatabasePods {
    client: Client,
    controller: weir_protocol::Client,
    http: reqwest::Client,
    /// By each database's URL. They are kept, so that queries go on while the controller is away.
    keys: Mutex<HashMap<String, String>>,
}

impl DatabasePods {
    pub fn new(client: Client, controller: weir_protocol::Client) -> Result<Self, ApiError> {
        // A pod's image is its author's to choose, so the gateway goes nowhere that a pod sends it.
        let http = reqwest::Client::builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(Duration::from_secs(3));
        Ok(Self { client, controller, http: http.build().map_err(ApiError::unavailable)?, keys: Mutex::default() })
    }
}

#[async_trait]
impl Databases for DatabasePods {
    async fn list(&self, namespace: Option<&str>) -> Result<Vec<Arc<Database>>, ApiError> {
        let api =
            Api::<DeserializeGuard<Database>>::namespaced(self.client.clone(), namespace_of(&self.client, namespace)?);
        Ok(api
            .list(&ListParams::default())
            .await?
            .into_iter()
            .filter_map(|database| database.0.ok().map(Arc::new))
            .collect())
    }

    async fn query(&self, namespace: Option<&str>, database: &str, query: Query) -> Result<Answer, ApiError> {
        let namespace = namespace_of(&self.client, namespace)?;
        let url =
            format!("http://{}.{namespace}.svc:{POD_PORT}{QUERY_PATH}", database_service(super::checked(database)?));
        let keys = || self.keys.lock().unwrap_or_else(PoisonError::into_inner);
        let unreachable = |what: &str| {
            ApiError::unavailable(format!("{what} cannot be reached; see the Ready condition of Database `{database}`"))
        };
        let started = Instant::now();
        loop {
            let known = keys().get(&url).cloned();
            let key = match known {
                Some(key) => key,
                None => {
                    let asked = wire::Database { namespace: namespace.into(), name: database.into() };
                    self.controller
                        .clone()
                        .key_of(asked)
                        .await
                        .map_err(|_| unreachable("the controller"))?
                        .into_inner()
                        .key
                }
            };
            keys().insert(url.clone(), key.clone());
            let sent = Instant::now();
            match self.http.post(&url).bearer_auth(key).header(ACCEPT, ARROW_STREAM).json(&query).send().await {
                Ok(response) if response.status() == StatusCode::UNAUTHORIZED => drop(keys().remove(&url)),
                Ok(response) if response.status() == NOT_SERVING => {}
                Ok(response) => return read_answer(response).await,
                Err(error) if error.is_connect() || sent.elapsed() < ASK_AGAIN => {}
                // The query itself may be what brought the pod down.
                Err(_) => break,
            }
            if started.elapsed() > HANDOVER {
                break;
            }
            tokio::time::sleep(ASK_AGAIN).await;
        }
        Err(unreachable("the database's pod"))
    }
}
