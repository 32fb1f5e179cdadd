//! A plain Flight `DoPut`, whose batches go to a callback. They are passed on as they were sent, and its decoder
//! judges them.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use arrow::ipc;
use arrow_flight::{FlightData, PutResult};
use bytes::{BufMut, Bytes};
use futures::{
    SinkExt, StreamExt, TryStreamExt,
    channel::mpsc,
    stream::{self, BoxStream},
};
use tokio::{
    sync::watch,
    time::{Instant, timeout_at},
};
use tokio_util::task::AbortOnDropHandle;
use tonic::Status;
use weir_crds::DoorKind;
use weir_worker::Delivery;

use crate::{
    ApiError,
    caller::Caller,
    doors::{Choice, check_key},
};

pub const MAX_MESSAGE: usize = 256 << 20;
/// Batches are gathered for this long, or up to this size.
const LINGER: Duration = Duration::from_millis(20);
const ITEM_BYTES: usize = 16 << 20;
const END: Bytes = Bytes::from_static(&[0xff, 0xff, 0xff, 0xff, 0, 0, 0, 0]);

pub type Messages = BoxStream<'static, Result<FlightData, Status>>;

/// A message as an IPC stream has it.
#[derive(Clone)]
struct Framed {
    parts: [Bytes; 2],
    kind: Kind,
}

#[derive(Clone, Copy)]
enum Kind {
    Rows(u64),
    /// The schema, or a dictionary with its id. Each item needs the latest of each, with what has been added to it.
    Context {
        id: Option<i64>,
        is_addition: bool,
    },
}

impl Framed {
    /// `None` for one with only a descriptor, or the sender's own notes.
    fn new(FlightData { data_header: header, data_body: body, .. }: FlightData) -> Result<Option<Self>, Status> {
        if header.is_empty() {
            return Ok(None);
        }
        let message = ipc::root_as_message(&header).ok();
        let length = message
            .and_then(|message| usize::try_from(message.bodyLength()).ok())
            .filter(|length| *length <= body.len());
        let (message, length) =
            message.zip(length).ok_or_else(|| Status::invalid_argument("a message is not Arrow's, or is cut short"))?;
        let kind = match (message.header_as_record_batch(), message.header_as_dictionary_batch()) {
            (Some(batch), _) => Kind::Rows(batch.length().max(0) as u64),
            (_, dictionary) => Kind::Context {
                id: dictionary.map(|it| it.id()),
                is_addition: dictionary.is_some_and(|it| it.isDelta()),
            },
        };
        let (mut head, padded) = (END[..4].to_vec(), header.len().next_multiple_of(8));
        head.put_u32_le(padded as u32);
        head.extend_from_slice(&header);
        head.resize(8 + padded, 0);
        Ok(Some(Self { parts: [head.into(), body.slice(..length)], kind }))
    }

    fn bytes(&self) -> usize {
        self.parts.iter().map(Bytes::len).sum()
    }
}

/// Cuts the messages into whole streams, each with its count of rows.
async fn gather(
    mut messages: BoxStream<'static, Result<Framed, Status>>,
    mut items: mpsc::Sender<(Vec<Bytes>, u64)>,
) -> Result<(), Status> {
    let (mut context, mut has_ended) = (BTreeMap::<_, Vec<Framed>>::new(), false);
    while !has_ended {
        if context.values().flatten().map(Framed::bytes).sum::<usize>() > MAX_MESSAGE {
            return Err(Status::invalid_argument(format!(
                "its dictionaries are past the limit of {} MiB",
                MAX_MESSAGE >> 20
            )));
        }
        let mut parts: Vec<_> = context.values().flatten().flat_map(|message| message.parts.clone()).collect();
        let (mut bytes, mut rows, mut due) = (0, 0u64, None);
        while bytes < ITEM_BYTES {
            let next = match due {
                Some(due) if let Ok(next) = timeout_at(due, messages.try_next()).await => next?,
                Some(_) => break,
                None => messages.try_next().await?,
            };
            let Some(message) = next else {
                has_ended = true;
                break;
            };
            bytes += message.bytes();
            parts.extend(message.parts.clone());
            match message.kind {
                Kind::Rows(count) => (rows, due) = (rows.saturating_add(count), due.or(Some(Instant::now() + LINGER))),
                Kind::Context { id, is_addition: true } => context.entry(id).or_default().push(message),
                Kind::Context { id, .. } => drop(context.insert(id, vec![message])),
            }
        }
        if rows > 0 {
            parts.push(END);
            items.send((parts, rows)).await.map_err(|_| Status::cancelled("the call has ended"))?;
        }
    }
    Ok(())
}

fn acknowledgement(rows: u64) -> PutResult {
    PutResult { app_metadata: serde_json::json!({"rows": rows}).to_string().into() }
}

/// Gives an acknowledgement for each item once it is durable.
pub async fn put(
    caller: Caller,
    path: &[String],
    key: Option<String>,
    messages: Messages,
) -> Result<BoxStream<'static, Result<PutResult, Status>>, Status> {
    let (pipeline, name) = match path {
        [name] => (None, name),
        [pipeline, name] => (Some(pipeline.clone()), name),
        _ => {
            return Err(Status::invalid_argument(
                "the descriptor's path must be a callback, or a pipeline and a callback",
            ));
        }
    };
    check_key(&key)?;
    let unit = caller.door(DoorKind::Callback, name, &Choice { pipeline, table: None }).await?;
    let messages = messages.try_filter_map(async |message| Framed::new(message)).boxed();
    let delivery = Delivery { is_arrow: true, key, finish: false };
    if delivery.key.is_some() {
        let rows = Arc::new(AtomicU64::new(0));
        let counted = rows.clone();
        let parts = messages.map_ok(move |Framed { parts, kind }| {
            counted.fetch_add(if let Kind::Rows(count) = kind { count } else { 0 }, Ordering::Relaxed);
            stream::iter(parts.map(Ok))
        });
        let body = parts.map_err(|status| status.message().to_owned()).try_flatten().chain(stream::iter([Ok(END)]));
        caller.backend.doors().push(&unit, delivery, body.boxed()).await?;
        return Ok(stream::iter([Ok(acknowledgement(rows.load(Ordering::Relaxed)))]).boxed());
    }
    // A client need not read its acknowledgements, so only the latest waits for it.
    let ((sender, mut items), (durable, counts)) = (mpsc::channel(0), watch::channel(0));
    let store = async move {
        while let Some((parts, rows)) = items.next().await {
            caller.backend.doors().push(&unit, delivery.clone(), stream::iter(parts).map(Ok).boxed()).await?;
            durable.send_modify(|durable| *durable += rows);
        }
        Ok::<_, Status>(())
    };
    // One item is stored while the next is gathered.
    let gathering = AbortOnDropHandle::new(tokio::spawn(gather(messages, sender)));
    let work = AbortOnDropHandle::new(tokio::spawn(async {
        store.await?;
        gathering.await.map_err(ApiError::unavailable)?
    }));
    let counts = stream::unfold(counts, async |mut counts| {
        counts.changed().await.ok()?;
        let rows = *counts.borrow_and_update();
        Some((Ok(acknowledgement(rows)), counts))
    });
    let ending = stream::once(work).filter_map(async |ended| {
        ended.unwrap_or_else(|error| Err(ApiError::unavailable(error).into())).err().map(Err)
    });
    Ok(counts.chain(ending).boxed())
}
