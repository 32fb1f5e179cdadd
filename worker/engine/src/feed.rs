//! Runs the reader ahead of the unit loop, starting each chunk's work as soon as it is read.

use std::sync::Arc;

use futures::{FutureExt, future::BoxFuture};
use serde_json::Value;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, mpsc};
use tokio_util::task::AbortOnDropHandle;
use weir_crds::Failure;

use crate::{
    flow::{Flow, Flowed},
    node::{Read, Reader, SourceEnd},
    on_pool,
};

/// How much input may be read but not yet written: this much for each core, up to the most.
const AHEAD_PER_CORE: usize = 4 << 20;
const MOST_AHEAD: usize = 32 << 20;
/// Bounds the events that carry few bytes or none.
const MOST_EVENTS: usize = 256;

pub enum Event {
    Rows {
        flowed: BoxFuture<'static, Result<Flowed, Failure>>,
        position: Value,
        backlog: u64,
        room: OwnedSemaphorePermit,
    },
    SourceEnd(SourceEnd),
    /// The reader has fixed the input of the term that is being rolled.
    Cut(Vec<Value>),
    Drained,
    CaughtUp,
    Ended,
}

pub struct Feed {
    events: mpsc::Receiver<Result<Event, Failure>>,
    cut_wanted: Arc<Notify>,
    _task: AbortOnDropHandle<()>,
}

impl Feed {
    pub fn start(reader: Box<dyn Reader>, flow: Flow) -> Self {
        let (sender, events) = mpsc::channel(MOST_EVENTS);
        let cut_wanted = Arc::new(Notify::new());
        let wanted = cut_wanted.clone();
        let task = tokio::spawn(async move {
            if let Err(failure) = pump(reader, Arc::new(flow), &wanted, &sender).await {
                let _ = sender.send(Err(failure)).await;
            }
        });
        Self { events, cut_wanted, _task: AbortOnDropHandle::new(task) }
    }

    /// An [`Event::Cut`] will follow, unless [`Event::Ended`] comes first.
    pub fn ask_for_cut(&self) {
        self.cut_wanted.notify_one();
    }

    pub async fn next(&mut self) -> Result<Event, Failure> {
        self.events.recv().await.unwrap_or_else(|| Err(Failure::fault("the reader stopped; the worker's log says why")))
    }
}

async fn pump(
    mut reader: Box<dyn Reader>,
    flow: Arc<Flow>,
    cut_wanted: &Notify,
    events: &mpsc::Sender<Result<Event, Failure>>,
) -> Result<(), Failure> {
    let budget = MOST_AHEAD.min(AHEAD_PER_CORE * rayon::current_num_threads());
    let ahead = Arc::new(Semaphore::new(budget));
    let send = async |event| events.send(Ok(event)).await.map_err(|_| Failure::fault("the unit has stopped"));
    let mut cut = std::pin::pin!(cut_wanted.notified());
    let mut wait = None;
    loop {
        let is_wanted = match wait.take() {
            Some(wait) => tokio::time::timeout(wait, &mut cut).await.is_ok(),
            None => (&mut cut).now_or_never().is_some(),
        };
        if is_wanted {
            cut.set(cut_wanted.notified());
            send(Event::Cut(reader.cut().await?)).await?;
        }
        let event = match reader.next().await? {
            Read::Chunk { chunk, format, position } => {
                let room = ahead.clone().acquire_many_owned(chunk.bytes.len().min(budget / 2) as u32).await;
                let flow = flow.clone();
                let flowed = on_pool(move || flow.run(chunk, &*format)).boxed();
                Event::Rows { flowed, position, backlog: reader.backlog(), room: room.map_err(Failure::fault)? }
            }
            Read::SourceEnd(end) => Event::SourceEnd(end),
            Read::Drained => Event::Drained,
            Read::Idle(duration) => {
                wait = Some(duration);
                Event::CaughtUp
            }
            Read::Ended => return send(Event::Ended).await,
        };
        send(event).await?;
    }
}
