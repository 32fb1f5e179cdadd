//! Finds the unit that an upload, a callback or a subscriber is for, and does what a worker's process does for it.

use std::time::Duration;

use axum::http::StatusCode;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use schemars::JsonSchema;
use serde::Deserialize;
use weir_crds::{DoorKind, PipelineUnit, did_you_mean};
use weir_worker::{Body, Delivery, Receipt, Refusal};

use crate::{ApiError, UnitId, caller::Caller};

const LINGER: Duration = Duration::from_secs(30);

/// What tells apart the nodes that share a name.
#[derive(Default, Deserialize, JsonSchema)]
pub struct Choice {
    /// Where several pipelines have the endpoint: the one that is meant.
    pub pipeline: Option<String>,
    /// Where several units have the endpoint: a table that the one that is meant writes.
    pub table: Option<String>,
}

impl Caller {
    /// The name of the unit that a reader is in; or its own, if there is no such reader.
    pub async fn unit_of(&self, pipeline: &str, reader: &str) -> Result<String, ApiError> {
        let pipelines = self.backend.doors().pipelines(self.namespace()).await?;
        let found = pipelines.iter().find(|found| found.metadata.name.as_deref() == Some(pipeline));
        Ok(found.and_then(|found| found.unit_of(reader)).unwrap_or(reader).into())
    }

    /// The unit that has this door, if the caller may use it.
    pub async fn door(&self, kind: DoorKind, name: &str, choice: &Choice) -> Result<UnitId, ApiError> {
        self.may("list", "pipelines", None).await?;
        let pipelines = self.backend.doors().pipelines(self.namespace()).await?;
        let named =
            pipelines.iter().map(|pipeline| (pipeline.metadata.name.clone().unwrap_or_default(), pipeline.doors()));
        let named = named.filter(|(pipeline, _)| choice.pipeline.as_ref().is_none_or(|meant| meant == pipeline));
        let mut doors: Vec<_> =
            named.flat_map(|(pipeline, doors)| doors.into_iter().map(move |door| (pipeline.clone(), door))).collect();
        doors.retain(|(_, door)| door.kind == kind);
        let (what, hint) =
            (format!("{kind:?}").to_lowercase(), did_you_mean(name, doors.iter().map(|(_, door)| &*door.name)));
        doors.retain(|(_, door)| door.name == name);
        let all: Vec<_> = doors.iter().map(|(pipeline, door)| PipelineUnit::name_for(pipeline, &door.unit)).collect();
        doors.retain(|(_, door)| {
            all.len() == 1 || choice.table.as_ref().is_none_or(|table| door.tables.contains(table))
        });
        let (verb, resource) = if kind == DoorKind::Subscriber {
            ("get", "pipelineunits/rows")
        } else {
            ("create", "pipelineunits/input")
        };
        match <[_; 1]>::try_from(doors) {
            Ok([(pipeline, door)]) => self.unit(verb, resource, pipeline, door.unit).await,
            _ if all.is_empty() => Err(ApiError::not_found(format!("no pipeline has the {what} `{name}`{hint}"))),
            _ => Err(ApiError::conflict(format!(
                "{} each have the {what} `{name}`; choose one by its pipeline or table",
                all.join(", ")
            ))),
        }
    }
}

pub fn check_key(key: &Option<String>) -> Result<(), ApiError> {
    weir_crds::check_key(key.as_deref()).map_err(ApiError::bad_request)
}

/// The rest of a body that is refused is read and dropped, for a while. Many clients look for the answer only when
/// they have sent everything, and would otherwise see just a broken connection.
struct Lingering(Option<Body>);

impl Drop for Lingering {
    fn drop(&mut self) {
        if let (Some(rest), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(async { tokio::time::timeout(LINGER, rest.try_for_each(async |_| Ok(()))).await });
        }
    }
}

pub fn streamed(body: axum::body::Body) -> Body {
    let body = Lingering(Some(body.into_data_stream().map_err(|_| "the connection broke".to_owned()).fuse().boxed()));
    futures::stream::unfold(body, async |mut body| Some((body.0.as_mut()?.next().await?, body))).boxed()
}

/// The pipeline runs with a spec that lacks the node.
fn not_open() -> ApiError {
    ApiError::unavailable("the node is not running; see the pipeline's Ready condition")
}

pub async fn push(doors: &weir_worker::Doors, unit: &str, delivery: Delivery, body: Body) -> Result<Receipt, ApiError> {
    doors.inboxes.get(unit).ok_or_else(not_open)?.receive(delivery, body).await.map_err(|refusal| {
        let status = match refusal {
            Refusal::Bad(_) => StatusCode::BAD_REQUEST,
            Refusal::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Refusal::Full => StatusCode::TOO_MANY_REQUESTS,
            Refusal::Finished => StatusCode::CONFLICT,
            Refusal::Unsure(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        ApiError::new(status, refusal)
    })
}

pub fn subscribe(doors: &weir_worker::Doors, endpoint: &str) -> Result<BoxStream<'static, Bytes>, ApiError> {
    let joined = doors.subscribers.get(endpoint).ok_or_else(not_open)?.join();
    joined.ok_or_else(|| ApiError::new(StatusCode::TOO_MANY_REQUESTS, "the endpoint has too many subscribers"))
}
