//! The one route of a database's pod. Only the gateway has its key.

use axum::{
    Json, Router,
    extract::State,
    http::{HeaderMap, StatusCode},
    response::Response,
    routing::post,
};
use subtle::ConstantTimeEq;
use tokio::sync::watch;
use weir_crds::Query;
use weir_query::Answer;
use weir_worker::{DatabaseState, pod::Served};

use crate::{ApiError, answer::respond, caller::bearer};

pub const QUERY_PATH: &str = "/query";
/// The pod is starting or stopping, so the gateway should ask again.
pub const NOT_SERVING: StatusCode = StatusCode::MISDIRECTED_REQUEST;

pub fn database_routes(served: watch::Receiver<Served>) -> Router {
    Router::new().route(QUERY_PATH, post(query)).with_state(served)
}

async fn query(
    State(served): State<watch::Receiver<Served>>,
    headers: HeaderMap,
    body: axum::body::Bytes,
) -> Result<Response, ApiError> {
    let (state, key) = served.borrow().clone().ok_or_else(|| ApiError::new(NOT_SERVING, "the database is starting"))?;
    if !bool::from(bearer(&headers)?.as_bytes().ct_eq(key.as_bytes())) {
        return Err(ApiError::new(StatusCode::UNAUTHORIZED, "queries come through the gateway"));
    }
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
