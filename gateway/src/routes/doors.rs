//! Uploads and subscribers.

use std::time::Duration;

use axum::{
    Json,
    body::Body,
    extract::{
        Path,
        ws::{CloseFrame, Message, WebSocket, WebSocketUpgrade, close_code, rejection::WebSocketUpgradeRejection},
    },
    response::Response,
};
use bytes::Bytes;
use futures::{StreamExt, stream::BoxStream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;
use weir_crds::DoorKind;
use weir_worker::{Delivery, Receipt};

use super::{Api, Parameters, Route};
use crate::{
    ApiError,
    caller::{BEARER_PROTOCOL, Caller},
    doors::{Choice, check_key, streamed},
};

/// A client that takes nothing for this long is dropped.
const PATIENCE: Duration = Duration::from_secs(10);
/// Proxies close a connection that is silent.
const PING_EVERY: Duration = Duration::from_secs(20);

pub fn add(api: &mut Api) {
    let route =
        Route::post("/streamprocessor/upload/{endpoint}", "Send a file to a `readUpload`: 200 once it is durable");
    api.add(route.parameters::<Uploading>().parameters::<Choice>().answers::<Uploaded>(200), upload);
    let route = Route::get("/streamprocessor/subscribe/{endpoint}", "Follow a `writeSubscriber`'s rows, by WebSocket");
    api.add(route.parameters::<Choice>(), subscribe);
}

#[derive(Deserialize, JsonSchema)]
struct Uploading {
    /// A repeat of a key stores nothing.
    key: Option<String>,
    /// End the reader after this body.
    #[serde(default)]
    finish: bool,
}

#[derive(Serialize, JsonSchema)]
struct Uploaded {
    pipeline: String,
    unit: String,
    bytes: u64,
    /// Its key had been used, so it was not stored.
    repeat: bool,
}

async fn upload(
    caller: Caller,
    Path(endpoint): Path<String>,
    Parameters(Uploading { key, finish }): Parameters<Uploading>,
    Parameters(choice): Parameters<Choice>,
    body: Body,
) -> Result<Json<Uploaded>, ApiError> {
    let unit = caller.door(DoorKind::Upload, &endpoint, &choice).await?;
    check_key(&key)?;
    let delivery = Delivery { is_arrow: false, key, finish };
    let name = caller.unit_of(&unit.pipeline, &unit.unit).await?;
    let Receipt { bytes, repeat } = caller.backend.doors().push(&unit, delivery, streamed(body)).await?;
    Ok(Json(Uploaded { pipeline: unit.pipeline, unit: name, bytes, repeat }))
}

async fn subscribe(
    caller: Caller,
    Path(endpoint): Path<String>,
    Parameters(choice): Parameters<Choice>,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Result<Response, ApiError> {
    let unit = caller.door(DoorKind::Subscriber, &endpoint, &choice).await?;
    let upgrade = upgrade.map_err(|_| ApiError::bad_request("this route needs a WebSocket client"))?;
    let messages = caller.backend.doors().subscribe(&unit, &endpoint).await?;
    Ok(upgrade.protocols([BEARER_PROTOCOL]).max_message_size(4096).on_upgrade(|socket| show(socket, messages)))
}

async fn show(mut socket: WebSocket, mut messages: BoxStream<'static, Bytes>) {
    loop {
        let message = tokio::select! {
            next = timeout(PING_EVERY, messages.next()) => match next.map(|next| next.and_then(|rows| rows.try_into().ok())) {
                Ok(Some(rows)) => Message::Text(rows),
                Ok(None) => {
                    let reason = "the client has fallen behind, or the pipeline has stopped".into();
                    Message::Close(Some(CloseFrame { code: close_code::AGAIN, reason }))
                }
                Err(_) => Message::Ping(Bytes::new()),
            },
            heard = socket.recv() => if let Some(Ok(_)) = heard { continue } else { return },
        };
        let is_last = matches!(message, Message::Close(_));
        if !matches!(timeout(PATIENCE, socket.send(message)).await, Ok(Ok(()))) || is_last {
            return;
        }
    }
}
