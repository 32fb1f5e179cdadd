//! Reaches a running Weir: by its REST API, or through the current kubectl context.

use std::collections::BTreeMap;

use anyhow::Context;
use async_trait::async_trait;
use kube::config::{Config, KubeConfigOptions, Kubeconfig};
use reqwest::{Client, Method, RequestBuilder, StatusCode, header::ACCEPT};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use url::Url;
use weir_crds::{Repair, RepairAnswer, Roll, RollAnswer, Term, TermsPage, Trigger, TriggerAnswer};
use weir_gateway::{
    ARROW_STREAM, ApiError, Applying, Doomed, Kubernetes, Packages, UnitId, UnitSummary, Units, read_answer,
};
use weir_query::Answer;

use crate::args::Target;

pub trait Remote: Units + Packages {}

impl<T: Units + Packages> Remote for T {}

pub async fn connect(Target { server, context, kubeconfig, .. }: &Target) -> anyhow::Result<Box<dyn Remote>> {
    if let Some(server) = server {
        return Ok(Box::new(Rest::new(server)?));
    }
    let options = KubeConfigOptions { context: context.clone(), ..Default::default() };
    let config = match (kubeconfig, context) {
        (Some(file), _) => Config::from_custom_kubeconfig(Kubeconfig::read_from(file)?, &options).await?,
        (None, Some(_)) => Config::from_kubeconfig(&options).await?,
        (None, None) => {
            Config::infer().await.ok().context("there is no kubectl context; for `weir serve`, give --server URL")?
        }
    };
    Ok(Box::new(Kubernetes { client: config.try_into()?, controller: None }))
}

pub struct Rest {
    client: Client,
    url: Url,
    token: String,
}

impl Rest {
    pub fn new(server: &str) -> anyhow::Result<Self> {
        let url = Url::parse(&if server.contains("://") { server.into() } else { format!("http://{server}") });
        let mut url = url.with_context(|| format!("`{server}` is not a URL"))?;
        // The link that `weir serve` prints carries its token.
        let linked = url.fragment().and_then(|fragment| fragment.strip_prefix("token=")).map(str::to_owned);
        let token = linked.or(std::env::var("WEIR_TOKEN").ok()).context("set WEIR_TOKEN to the server's token")?;
        url.set_fragment(None);
        let client = Client::builder().connect_timeout(std::time::Duration::from_secs(10)).build()?;
        Ok(Self { client, url, token: token.trim().into() })
    }

    pub async fn sql(
        &self,
        namespace: Option<&str>,
        sql: String,
        versions: BTreeMap<String, u64>,
    ) -> Result<Answer, ApiError> {
        let request = self.request(Method::POST, namespace, &["servicegateway", "sql"]).header(ACCEPT, ARROW_STREAM);
        read_answer(request.json(&json!({"query": sql, "versions": versions})).send().await.map_err(unreachable)?).await
    }

    /// `route` is `test` or `import`.
    pub async fn try_out<T: DeserializeOwned>(
        &self,
        namespace: Option<&str>,
        route: &str,
        trial: &impl Serialize,
    ) -> Result<T, ApiError> {
        send(self.request(Method::POST, namespace, &["api", "v1", route]).json(trial)).await
    }

    fn request(&self, method: Method, namespace: Option<&str>, path: &[&str]) -> RequestBuilder {
        let mut url = self.url.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        self.client.request(method, url).bearer_auth(&self.token).query(&[("namespace", namespace)])
    }

    fn to_unit(&self, method: Method, unit: &UnitId, path: &[&str]) -> RequestBuilder {
        let path = [&["streamprocessor", "pipelines", &unit.pipeline, "units", &unit.unit], path].concat();
        self.request(method, unit.namespace.as_deref(), &path)
    }
}

fn unreachable(error: reqwest::Error) -> ApiError {
    ApiError::unavailable(format!("{:#}", anyhow::Error::from(error)))
}

async fn send<T: DeserializeOwned>(request: RequestBuilder) -> Result<T, ApiError> {
    let response = request.send().await.map_err(unreachable)?;
    let status = response.status();
    let body: Value = serde_json::from_slice(&response.bytes().await.map_err(unreachable)?).unwrap_or_default();
    match body["error"].as_str() {
        Some(message) => Err(ApiError::new(status, message)),
        None => T::deserialize(body).map_err(|_| {
            ApiError::new(StatusCode::BAD_GATEWAY, format!("the server answered {status}, and is not Weir"))
        }),
    }
}

#[async_trait]
impl Units for Rest {
    async fn pipelines(&self, namespace: Option<&str>) -> Result<Vec<String>, ApiError> {
        let pipelines: Vec<Value> =
            send(self.request(Method::GET, namespace, &["streamprocessor", "pipelines"])).await?;
        Ok(pipelines.iter().filter_map(|pipeline| pipeline["id"].as_str().map(str::to_owned)).collect())
    }

    async fn units(&self, namespace: Option<&str>, pipeline: &str) -> Result<Vec<UnitSummary>, ApiError> {
        send(self.request(Method::GET, namespace, &["streamprocessor", "pipelines", pipeline, "units"])).await
    }

    async fn terms(&self, unit: &UnitId, before: Option<u64>, limit: usize) -> Result<TermsPage, ApiError> {
        send(self.to_unit(Method::GET, unit, &["terms"]).query(&[("before", before), ("limit", Some(limit as u64))]))
            .await
    }

    async fn term(&self, unit: &UnitId, id: u64) -> Result<Option<Term>, ApiError> {
        send(self.to_unit(Method::GET, unit, &["terms", &id.to_string()])).await
    }

    async fn roll(&self, unit: &UnitId, roll: Roll) -> Result<RollAnswer, ApiError> {
        send(self.to_unit(Method::POST, unit, &["rolls"]).json(&roll)).await
    }

    async fn repair(&self, unit: &UnitId, repair: Repair) -> Result<RepairAnswer, ApiError> {
        send(self.to_unit(Method::POST, unit, &["repairs"]).json(&repair)).await
    }

    async fn trigger(&self, unit: &UnitId, trigger: Trigger) -> Result<TriggerAnswer, ApiError> {
        let path = ["streamprocessor", "pipeline", &unit.pipeline, "admin", "triggerRead"];
        let request = self.request(Method::POST, unit.namespace.as_deref(), &path).query(&[("opIDs", &unit.unit)]);
        let mut answers: Value = send(request.json(&trigger)).await?;
        serde_json::from_value(answers.pointer_mut("/triggers/0").map(Value::take).unwrap_or_default())
            .map_err(ApiError::unavailable)
    }
}

#[async_trait]
impl Packages for Rest {
    async fn apply(
        &self,
        namespace: Option<&str>,
        resources: Vec<Value>,
        how: Applying,
    ) -> Result<Vec<String>, ApiError> {
        send(self.request(Method::PUT, namespace, &["api", "v1", "resources"]).query(&how).json(&resources)).await
    }

    async fn teardown(
        &self,
        namespace: Option<&str>,
        doomed: &Doomed,
        with_data: bool,
    ) -> Result<Vec<String>, ApiError> {
        let path = match doomed {
            Doomed::Package(package) => vec!["api", "v1", "packages", package],
            Doomed::Resource(name) => ["api", "v1", "resources"].into_iter().chain(name.split('/')).collect(),
        };
        send(self.request(Method::DELETE, namespace, &path).query(&[("rmData", with_data)])).await
    }

    async fn logs(&self, namespace: Option<&str>, name: &str) -> Result<Vec<String>, ApiError> {
        send(self.request(Method::GET, namespace, &["api", "v1", "logs", name])).await
    }
}
