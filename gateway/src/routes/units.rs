//! Units, their terms, rolls, triggers and repairs.

use std::time::Duration;

use axum::{
    Json,
    body::Bytes,
    extract::Path,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use weir_crds::{
    PipelineUnit, Repair, RepairAnswer, RepairOutcome, Roll, RollAnswer, RollOutcome, Term, TermsPage, Trigger,
    TriggerAnswer, TriggerOutcome,
};
use weir_worker::trace_roll;

use super::{Api, Parameters, Route, body};
use crate::{ApiError, UnitSummary, caller::Caller, wait_for_term};

const MAX_WAIT: Duration = Duration::from_secs(300);
const DEFAULT_PAGE: usize = 20;
const MAX_PAGE: usize = 1000;

pub fn add(api: &mut Api) {
    const UNITS: &str = "/streamprocessor/pipelines/{pipeline}/units";
    api.add(Route::get("/streamprocessor/pipelines", "List pipelines").answers::<Vec<PipelineSummary>>(200), pipelines);
    api.add(Route::get(UNITS, "List a pipeline's units").answers::<Vec<UnitSummary>>(200), units);
    let route = Route::get(format!("{UNITS}/{{unit}}/terms"), "List a unit's terms, newest first");
    api.add(route.parameters::<Paging>().answers::<TermsPage>(200), terms);
    let route = Route::get(format!("{UNITS}/{{unit}}/terms/{{term}}"), "Read a term");
    api.add(route.parameters::<Waiting>().answers::<Term>(200), term);
    let route = Route::post(format!("{UNITS}/{{unit}}/rolls"), "Roll a unit: 202 if it was rolled, 200 for a repeat");
    api.add(route.body::<Roll>().answers::<RollAnswer>(202).answers::<RollAnswer>(200), roll);
    let route =
        Route::post(format!("{UNITS}/{{unit}}/repairs"), "Skip a file, discard the open term, or reset the unit");
    api.add(route.body::<Repair>().answers::<RepairAnswer>(200), repair);
    let route = Route::post("/streamprocessor/pipeline/{pipeline}/admin/triggerRead", "Have triggered readers read");
    api.add(route.parameters::<Triggering>().body::<Trigger>().answers::<Triggered>(202), trigger);
}

#[derive(Serialize, JsonSchema)]
struct PipelineSummary {
    id: String,
}

#[derive(Deserialize, JsonSchema)]
struct Paging {
    /// Start below this term.
    before: Option<u64>,
    /// From 1 to 1,000. The default is 20.
    limit: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
struct Waiting {
    /// Wait up to this long, such as `30s`, for the term to finish or the unit to fail. The most is 5 minutes.
    wait: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Triggering {
    /// The readers' names, with commas between. The default is every reader that takes triggers.
    #[serde(rename = "opIDs")]
    readers: Option<String>,
    /// As in the body.
    key: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Triggered {
    triggers: Vec<UnitTriggered>,
}

#[derive(Serialize, JsonSchema)]
struct UnitTriggered {
    unit: String,
    #[serde(flatten)]
    answer: TriggerAnswer,
}

async fn pipelines(caller: Caller) -> Result<Json<Vec<PipelineSummary>>, ApiError> {
    caller.may("list", "pipelines", None).await?;
    let names = caller.backend.units().pipelines(caller.namespace()).await?;
    Ok(Json(names.into_iter().map(|id| PipelineSummary { id }).collect()))
}

async fn units(caller: Caller, Path(pipeline): Path<String>) -> Result<Json<Vec<UnitSummary>>, ApiError> {
    caller.may("list", "pipelineunits", None).await?;
    caller.backend.units().units(caller.namespace(), &pipeline).await.map(Json)
}

async fn terms(
    caller: Caller,
    Path((pipeline, unit)): Path<(String, String)>,
    Parameters(paging): Parameters<Paging>,
) -> Result<Json<TermsPage>, ApiError> {
    let unit = caller.unit("get", "pipelineunits", pipeline, unit).await?;
    let limit = paging.limit.unwrap_or(DEFAULT_PAGE);
    if !(1..=MAX_PAGE).contains(&limit) {
        return Err(ApiError::bad_request(format!("limit must be from 1 to {MAX_PAGE}")));
    }
    caller.backend.units().terms(&unit, paging.before, limit).await.map(Json)
}

async fn term(
    caller: Caller,
    Path((pipeline, unit, id)): Path<(String, String, String)>,
    Parameters(waiting): Parameters<Waiting>,
) -> Result<Json<Term>, ApiError> {
    let unit = caller.unit("get", "pipelineunits", pipeline, unit).await?;
    let id = id.parse().map_err(|_| ApiError::bad_request(format!("`{id}` is not a term's number")))?;
    let wait = humantime::parse_duration(waiting.wait.as_deref().unwrap_or("0s"));
    let wait = wait.map_err(|_| ApiError::bad_request("wait must be a duration such as 30s"))?;
    Ok(Json(wait_for_term(caller.backend.units(), &unit, id, wait.min(MAX_WAIT)).await?.0))
}

async fn roll(
    caller: Caller,
    Path((pipeline, unit)): Path<(String, String)>,
    headers: HeaderMap,
    bytes: Bytes,
) -> Result<Response, ApiError> {
    let unit = caller.unit("patch", "pipelineunits/status", pipeline, unit).await?;
    let mut roll: Roll = body(&bytes)?;
    let header = headers.get("traceparent").and_then(|value| value.to_str().ok()).filter(|value| value.len() <= 128);
    roll.traceparent = roll.traceparent.or(header.map(Into::into));
    roll.check().map_err(ApiError::bad_request)?;
    let _span = trace_roll(
        tracing::info_span!("roll request", unit = PipelineUnit::name_for(&unit.pipeline, &unit.unit)),
        &mut roll,
    );
    let answer = caller.backend.units().roll(&unit, roll).await?;
    let mut body = json!(answer);
    let status = match answer.outcome {
        RollOutcome::Rolled => StatusCode::ACCEPTED,
        RollOutcome::AlreadyRolled => StatusCode::OK,
        RollOutcome::Refused => {
            body["error"] = answer.message.into();
            StatusCode::CONFLICT
        }
    };
    Ok((status, Json(body)).into_response())
}

async fn repair(
    caller: Caller,
    Path((pipeline, unit)): Path<(String, String)>,
    bytes: Bytes,
) -> Result<Response, ApiError> {
    let unit = caller.unit("patch", "pipelineunits/status", pipeline, unit).await?;
    let repair: Repair = body(&bytes)?;
    repair.check().map_err(ApiError::bad_request)?;
    let answer = caller.backend.units().repair(&unit, repair).await?;
    let (mut body, is_refused) = (json!(answer), answer.outcome == RepairOutcome::Refused);
    if is_refused {
        body["error"] = answer.message.into();
    }
    Ok((if is_refused { StatusCode::CONFLICT } else { StatusCode::OK }, Json(body)).into_response())
}

async fn trigger(
    caller: Caller,
    Path(pipeline): Path<String>,
    Parameters(asked): Parameters<Triggering>,
    bytes: Bytes,
) -> Result<Response, ApiError> {
    caller.may("list", "pipelineunits", None).await?;
    let trigger = Trigger { key: asked.key.or(body::<Trigger>(&bytes)?.key) };
    trigger.check().map_err(ApiError::bad_request)?;
    let known: Vec<_> =
        caller.backend.units().units(caller.namespace(), &pipeline).await?.into_iter().map(|unit| unit.id).collect();
    let mut named = Vec::new();
    for reader in asked.readers.iter().flat_map(|names| names.split(',')).map(str::trim).filter(|it| !it.is_empty()) {
        named.push(caller.unit_of(&pipeline, reader).await?);
    }
    if let Some(unknown) = named.iter().find(|name| !known.contains(name)) {
        return Err(ApiError::not_found(format!("pipeline `{pipeline}` has no reader `{unknown}`")));
    }
    let (mut triggers, mut refusals) = (Vec::new(), Vec::new());
    for unit in known.into_iter().filter(|unit| named.is_empty() || named.contains(unit)) {
        let id = caller.unit("patch", "pipelineunits/status", pipeline.clone(), unit.clone()).await?;
        let answer = caller.backend.units().trigger(&id, trigger.clone()).await?;
        if answer.outcome == TriggerOutcome::Refused { &mut refusals } else { &mut triggers }
            .push(UnitTriggered { unit, answer });
    }
    if triggers.is_empty() || !(named.is_empty() || refusals.is_empty()) {
        let error = refusals.iter().map(|refused| refused.answer.message.as_str()).collect::<Vec<_>>().join("; ");
        return Ok((StatusCode::CONFLICT, Json(json!({"error": error, "outcome": "Refused", "triggers": triggers})))
            .into_response());
    }
    Ok((StatusCode::ACCEPTED, Json(Triggered { triggers })).into_response())
}
