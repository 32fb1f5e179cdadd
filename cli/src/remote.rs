//! Reaches a running Weir: by its REST API, or through the current kubectl context.

use anyhow::Context;
use async_trait::async_trait;
use reqwest::{Client, Method, RequestBuilder, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;
use weir_crds::{Roll, RollAnswer, Term, TermsPage};
use weir_gateway::{ApiError, Kubernetes, UnitId, UnitSummary, Units};

use crate::args::Target;

pub async fn connect(target: &Target) -> anyhow::Result<Box<dyn Units>> {
    let Some(server) = &target.server else {
        let client = kube::Client::try_default()
            .await
            .ok()
            .context("there is no kubectl context; for `weir serve`, give --server URL")?;
        return Ok(Box::new(Kubernetes { client, controller: None }));
    };
    let url = Url::parse(&if server.contains("://") { server.clone() } else { format!("http://{server}") });
    let url = url.with_context(|| format!("`{server}` is not a URL"))?;
    // The link that `weir serve` prints carries its token.
    let linked = url.fragment().and_then(|fragment| fragment.strip_prefix("token=")).map(str::to_owned);
    let token = linked.or(std::env::var("WEIR_TOKEN").ok()).context("set WEIR_TOKEN to the server's token")?;
    let client = Client::builder().connect_timeout(std::time::Duration::from_secs(10)).build()?;
    Ok(Box::new(Rest { client, url, token: token.trim().into() }))
}

struct Rest {
    client: Client,
    url: Url,
    token: String,
}

impl Rest {
    fn request(&self, method: Method, namespace: Option<&str>, path: &[&str]) -> RequestBuilder {
        let mut url = self.url.clone();
        url.set_fragment(None);
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(["streamprocessor", "pipelines"]).extend(path);
        }
        self.client.request(method, url).bearer_auth(&self.token).query(&[("namespace", namespace)])
    }

    fn to_unit(&self, method: Method, unit: &UnitId, path: &[&str]) -> RequestBuilder {
        self.request(method, unit.namespace.as_deref(), &[&[&unit.pipeline, "units", &unit.unit], path].concat())
    }
}

async fn send<T: DeserializeOwned>(request: RequestBuilder) -> Result<T, ApiError> {
    let unreachable = |error: reqwest::Error| ApiError::unavailable(format!("{:#}", anyhow::Error::from(error)));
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
        let pipelines: Vec<Value> = send(self.request(Method::GET, namespace, &[])).await?;
        Ok(pipelines.iter().filter_map(|pipeline| pipeline["id"].as_str().map(str::to_owned)).collect())
    }

    async fn units(&self, namespace: Option<&str>, pipeline: &str) -> Result<Vec<UnitSummary>, ApiError> {
        send(self.request(Method::GET, namespace, &[pipeline, "units"])).await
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
}
