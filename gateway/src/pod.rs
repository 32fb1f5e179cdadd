//! The routes by which pods call one another: the gateway a database's or a pipeline's, and a leader its followers'. Each needs a key.

use axum::{
    Json, Router,
    body::Body,
    extract::{self, Path, State},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use bytes::Bytes;
use futures::{StreamExt, stream};
use subtle::ConstantTimeEq;
use tokio::sync::watch;
use weir_crds::Query;
use weir_query::Answer;
use weir_worker::{
    DatabaseState, Delivery, Doors, FOLLOW_PATH, Receipt,
    pod::{Served, Service},
    trial::Trial,
};

use crate::{ApiError, answer::respond, caller::bearer, doors, routes::MAX_TRIAL};

pub const QUERY_PATH: &str = "/query";
pub const INBOX_PATH: &str = "/inbox";
pub const TRIAL_PATH: &str = "/trial";
pub const ROWS_PATH: &str = "/rows";
/// The pod is starting or stopping, so the gateway should ask again.
pub const NOT_SERVING: StatusCode = StatusCode::MISDIRECTED_REQUEST;
/// A leader's first call lists every file that the unit has read.
const MAX_CALL: usize = 1 << 30;

pub fn pod_routes(served: watch::Receiver<Served>) -> Router {
    Router::new()
        .route(QUERY_PATH, post(query))
        .route(FOLLOW_PATH, post(follow))
        .route(TRIAL_PATH, post(try_out).get(can_try))
        .route(&format!("{INBOX_PATH}/{{unit}}"), post(push).get(can_push))
        .route(&format!("{ROWS_PATH}/{{endpoint}}"), get(rows))
        .with_state(served)
}

fn admit(served: &watch::Receiver<Served>, headers: &HeaderMap) -> Result<Service, ApiError> {
    let (service, key) = served.borrow().clone().ok_or_else(not_serving)?;
    let is_known = bool::from(bearer(headers)?.as_bytes().ct_eq(key.as_bytes()));
    is_known
        .then_some(service)
        .ok_or_else(|| ApiError::new(StatusCode::UNAUTHORIZED, "requests come through the gateway"))
}

fn not_serving() -> ApiError {
    ApiError::new(NOT_SERVING, "the pod is starting")
}

async fn follow(
    State(served): State<watch::Receiver<Served>>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, ApiError> {
    let Service::Following(followed) = admit(&served, &headers)? else { return Err(not_serving()) };
    let body = axum::body::to_bytes(body, MAX_CALL).await.map_err(ApiError::bad_request)?;
    let Json(call) = Json::from_bytes(&body).map_err(ApiError::bad_request)?;
    Ok(Json(followed.answer(call).await).into_response())
}

async fn can_try(State(served): State<watch::Receiver<Served>>, headers: HeaderMap) -> Result<(), ApiError> {
    matches!(admit(&served, &headers)?, Service::Trials(_)).then_some(()).ok_or_else(not_serving)
}

async fn try_out(
    State(served): State<watch::Receiver<Served>>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, ApiError> {
    let Service::Trials(surroundings) = admit(&served, &headers)? else { return Err(not_serving()) };
    let body = axum::body::to_bytes(body, 2 * MAX_TRIAL).await.map_err(ApiError::bad_request)?;
    let Json(trial) = Json::<Trial>::from_bytes(&body).map_err(ApiError::bad_request)?;
    Ok(Json(trial.perform(&surroundings).await.map_err(ApiError::bad_request)?).into_response())
}

fn doors_of(served: &watch::Receiver<Served>, headers: &HeaderMap) -> Result<Doors, ApiError> {
    match admit(served, headers)? {
        Service::Leading(shift) => Ok(shift.borrow().doors.clone()),
        Service::Following(followed) => Ok(followed.doors.clone()),
        _ => Err(not_serving()),
    }
}

async fn can_push(
    State(served): State<watch::Receiver<Served>>,
    Path(unit): Path<String>,
    headers: HeaderMap,
) -> Result<(), ApiError> {
    doors_of(&served, &headers)?.inboxes.contains_key(&unit).then_some(()).ok_or_else(not_serving)
}

async fn push(
    State(served): State<watch::Receiver<Served>>,
    Path(unit): Path<String>,
    extract::Query(delivery): extract::Query<Delivery>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Receipt>, ApiError> {
    doors::push(&doors_of(&served, &headers)?, &unit, delivery, doors::streamed(body)).await.map(Json)
}

/// A line for each message.
async fn rows(
    State(served): State<watch::Receiver<Served>>,
    Path(endpoint): Path<String>,
    headers: HeaderMap,
) -> Result<Body, ApiError> {
    let Service::Leading(shift) = admit(&served, &headers)? else { return Err(not_serving()) };
    let doors = shift.borrow().doors.clone();
    let lines =
        doors::subscribe(&doors, &endpoint)?.flat_map(|message| stream::iter([message, Bytes::from_static(b"\n")]));
    Ok(Body::from_stream(lines.map(Ok::<_, std::convert::Infallible>)))
}

async fn query(
    State(served): State<watch::Receiver<Served>>,
    headers: HeaderMap,
    body: axum::body::Bytes,
) -> Result<Response, ApiError> {
    let Service::Database(state) = admit(&served, &headers)? else { return Err(not_serving()) };
    let Json(query) = Json::from_bytes(&body).map_err(ApiError::bad_request)?;
    respond(&headers, run(state, query).await?).await
}

/// A database that has only just been started is given a moment.
pub async fn run(mut state: watch::Receiver<DatabaseState>, query: Query) -> Result<Answer, ApiError> {
    let has_tried = state.wait_for(|state| state.service.is_some() || !state.message.is_empty());
    let _ = tokio::time::timeout(std::time::Duration::from_secs(5), has_tried).await.map(drop);
    let DatabaseState { service, message, .. } = state.borrow().clone();
    Ok(service
        .ok_or_else(|| ApiError::unavailable(format!("the database is not ready. {message}").trim()))?
        .run(query)
        .await?)
}
