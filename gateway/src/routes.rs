use std::{sync::Arc, time::Duration};

use axum::{
    Json, Router,
    body::Bytes,
    extract::{DefaultBodyLimit, FromRequestParts, Path, Query, State},
    http::{StatusCode, header::AUTHORIZATION, request::Parts},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use weir_crds::{PipelineUnit, Roll, RollOutcome, Term, TermsPage, manifest::typed};

use crate::{Access, ApiError, Guard, UnitId, UnitSummary, Units, wait_for_term};

const MAX_BODY: usize = 2 << 20;
const MAX_NESTING: usize = 64;
const MAX_WAIT: Duration = Duration::from_secs(300);
const DEFAULT_PAGE: usize = 20;
const MAX_PAGE: usize = 1000;

#[derive(Clone)]
pub struct Gateway {
    pub units: Arc<dyn Units>,
    pub guard: Arc<dyn Guard>,
}

/// The routes that need a token.
pub fn routes(gateway: Gateway) -> Router {
    const UNIT: &str = "/streamprocessor/pipelines/{pipeline}/units/{unit}";
    Router::new()
        .route("/streamprocessor/pipelines", get(pipelines))
        .route("/streamprocessor/pipelines/{pipeline}/units", get(units))
        .route(&format!("{UNIT}/terms"), get(terms))
        .route(&format!("{UNIT}/terms/{{term}}"), get(term))
        .route(&format!("{UNIT}/rolls"), post(roll))
        .fallback(async || ApiError::not_found("there is no such route"))
        .layer(DefaultBodyLimit::max(MAX_BODY))
        .with_state(gateway)
}

/// A request's token and query string. Nothing may be done for it before [`Caller::may`].
struct Caller {
    token: String,
    guard: Arc<dyn Guard>,
    query: Parameters,
}

#[derive(Deserialize)]
struct Parameters {
    namespace: Option<String>,
    before: Option<u64>,
    limit: Option<usize>,
    wait: Option<String>,
}

impl FromRequestParts<Gateway> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, gateway: &Gateway) -> Result<Self, ApiError> {
        let header = parts.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let Some((_, token)) =
            header.filter(|(scheme, token)| scheme.eq_ignore_ascii_case("bearer") && !token.trim().is_empty())
        else {
            return Err(ApiError::new(
                StatusCode::UNAUTHORIZED,
                "send a token in the header `Authorization: Bearer …`",
            ));
        };
        let Query(query) =
            Query::try_from_uri(&parts.uri).map_err(|rejection| ApiError::bad_request(rejection.body_text()))?;
        Ok(Self { token: token.trim().into(), guard: gateway.guard.clone(), query })
    }
}

impl Caller {
    async fn may(&self, verb: &'static str, resource: &'static str, name: Option<String>) -> Result<(), ApiError> {
        let (resource, subresource) =
            resource.split_once('/').map_or((resource, None), |(whole, part)| (whole, Some(part)));
        self.guard
            .allow(&self.token, Access { verb, resource, subresource, namespace: self.query.namespace.clone(), name })
            .await
    }

    async fn unit(
        &self,
        verb: &'static str,
        resource: &'static str,
        pipeline: String,
        unit: String,
    ) -> Result<UnitId, ApiError> {
        self.may(verb, resource, Some(PipelineUnit::name_for(&pipeline, &unit))).await?;
        Ok(UnitId { namespace: self.query.namespace.clone(), pipeline, unit })
    }
}

/// Bodies are read as JSON5, whatever their content type. An empty one is `{}`.
fn body<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, ApiError> {
    let text = str::from_utf8(bytes).map_err(|_| ApiError::bad_request("the body is not UTF-8"))?;
    // The parser recurses. Brackets within strings count too, which at worst refuses a very odd body.
    let depth = |depth: &mut usize, byte| {
        *depth = if b"[{".contains(&byte) { *depth + 1 } else { depth.saturating_sub(b"]}".contains(&byte).into()) };
        Some(*depth)
    };
    if text.bytes().scan(0, depth).any(|depth| depth > MAX_NESTING) {
        return Err(ApiError::bad_request(format!("the body is nested more than {MAX_NESTING} deep")));
    }
    let value: Value = json5::from_str(if text.trim().is_empty() { "{}" } else { text })
        .map_err(|error| ApiError::bad_request(format!("the body is not JSON: {error}")))?;
    typed(&value).map_err(ApiError::bad_request)
}

async fn pipelines(State(gateway): State<Gateway>, caller: Caller) -> Result<Json<Vec<Value>>, ApiError> {
    caller.may("list", "pipelines", None).await?;
    let names = gateway.units.pipelines(caller.query.namespace.as_deref()).await?;
    Ok(Json(names.into_iter().map(|id| json!({"id": id})).collect()))
}

async fn units(
    State(gateway): State<Gateway>,
    caller: Caller,
    Path(pipeline): Path<String>,
) -> Result<Json<Vec<UnitSummary>>, ApiError> {
    caller.may("list", "pipelineunits", None).await?;
    gateway.units.units(caller.query.namespace.as_deref(), &pipeline).await.map(Json)
}

async fn terms(
    State(gateway): State<Gateway>,
    caller: Caller,
    Path((pipeline, unit)): Path<(String, String)>,
) -> Result<Json<TermsPage>, ApiError> {
    let unit = caller.unit("get", "pipelineunits", pipeline, unit).await?;
    let limit = caller.query.limit.unwrap_or(DEFAULT_PAGE);
    if !(1..=MAX_PAGE).contains(&limit) {
        return Err(ApiError::bad_request(format!("limit must be from 1 to {MAX_PAGE}")));
    }
    gateway.units.terms(&unit, caller.query.before, limit).await.map(Json)
}

async fn term(
    State(gateway): State<Gateway>,
    caller: Caller,
    Path((pipeline, unit, id)): Path<(String, String, String)>,
) -> Result<Json<Term>, ApiError> {
    let unit = caller.unit("get", "pipelineunits", pipeline, unit).await?;
    let id = id.parse().map_err(|_| ApiError::bad_request(format!("`{id}` is not a term's number")))?;
    let wait = humantime::parse_duration(caller.query.wait.as_deref().unwrap_or("0s"));
    let wait = wait.map_err(|_| ApiError::bad_request("wait must be a duration such as 30s"))?;
    Ok(Json(wait_for_term(&*gateway.units, &unit, id, wait.min(MAX_WAIT)).await?.0))
}

async fn roll(
    State(gateway): State<Gateway>,
    caller: Caller,
    Path((pipeline, unit)): Path<(String, String)>,
    bytes: Bytes,
) -> Result<Response, ApiError> {
    let unit = caller.unit("patch", "pipelineunits/status", pipeline, unit).await?;
    let roll: Roll = body(&bytes)?;
    roll.check().map_err(ApiError::bad_request)?;
    let answer = gateway.units.roll(&unit, roll).await?;
    let (status, mut body) = (answer.outcome, json!(answer));
    let status = match status {
        RollOutcome::Rolled => StatusCode::ACCEPTED,
        RollOutcome::AlreadyRolled => StatusCode::OK,
        RollOutcome::Refused => {
            body["error"] = answer.message.into();
            StatusCode::CONFLICT
        }
    };
    Ok((status, Json(body)).into_response())
}
