//! Runs the reader ahead of the unit loop, starting each chunk's work as soon as it is read.

use std::{sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use serde_json::Value;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio_util::task::AbortOnDropHandle;
use weir_crds::Failure;
use weir_formats::Work;

use crate::{
    flow::{Flow, Flowed},
    node::{Backlog, Cut, Read, Reader, SourceEnd},
    on_pool,
};

/// How much input may be read but not yet written: this much for each core, up to the most.
const AHEAD_PER_CORE: usize = 4 << 20;
const MOST_AHEAD: usize = 32 << 20;
/// Bounds the events that carry few bytes or none.
const MOST_EVENTS: usize = 256;

pub enum Event {
    /// `position` is the reader's after these rows, unless they are part of a request.
    Rows {
        flowed: BoxFuture<'static, Result<Flowed, Failure>>,
        position: Option<Vec<Value>>,
        backlog: Backlog,
        room: OwnedSemaphorePermit,
    },
    SourceEnd(SourceEnd),
    RequestStart,
    RequestEnd {
        position: Vec<Value>,
        was_triggered: bool,
    },
    /// The reader has fixed the input of the term that is being rolled.
    Cut(Vec<Value>),
    Roll,
    Drained,
    CaughtUp(Backlog),
    Outage(String),
    Ended,
}

/// What the unit loop tells the reader. The order matters: a cut takes in the triggers before it.
pub enum Order {
    /// An [`Event::Cut`] will follow.
    Cut(Cut),
    Trigger,
}

pub struct Feed {
    events: mpsc::Receiver<Result<Event, Failure>>,
    orders: mpsc::UnboundedSender<Order>,
    _task: AbortOnDropHandle<()>,
}

impl Feed {
    /// With `in_step`, the reader starts no file before the unit loop has seen the last one end, so that a
    /// [`Cut::Soonest`] falls where it was asked for.
    pub fn start(reader: Box<dyn Reader>, flow: Flow, in_step: bool) -> Self {
        let ((sender, events), (orders, given)) = (mpsc::channel(MOST_EVENTS), mpsc::unbounded_channel());
        let task = tokio::spawn(async move {
            if let Err(failure) = pump(reader, Arc::new(flow), in_step, given, &sender).await {
                let _ = sender.send(Err(failure)).await;
            }
        });
        Self { events, orders, _task: AbortOnDropHandle::new(task) }
    }

    pub fn order(&self, order: Order) {
        let _ = self.orders.send(order);
    }

    pub async fn next(&mut self) -> Result<Event, Failure> {
        self.events.recv().await.unwrap_or_else(|| Err(Failure::fault("the reader stopped; the worker's log says why")))
    }
}

async fn pump(
    mut reader: Box<dyn Reader>,
    flow: Arc<Flow>,
    in_step: bool,
    mut orders: mpsc::UnboundedReceiver<Order>,
    events: &mpsc::Sender<Result<Event, Failure>>,
) -> Result<(), Failure> {
    let budget = MOST_AHEAD.min(AHEAD_PER_CORE * rayon::current_num_threads());
    let ahead = Arc::new(Semaphore::new(budget));
    let room_for = async |bytes: usize| {
        ahead.clone().acquire_many_owned(bytes.min(budget / 2) as u32).await.map_err(Failure::fault)
    };
    let send = async |event| events.send(Ok(event)).await.map_err(|_| Failure::fault("the unit has stopped"));
    let (mut wait, arrivals) = (None, reader.arrivals().unwrap_or_default());
    loop {
        let mut order = match wait.take() {
            Some(wait) => tokio::select! {
                order = tokio::time::timeout(wait, orders.recv()) => order.ok().flatten(),
                () = arrivals.notified(), if wait < Duration::MAX => None,
            },
            None => None,
        };
        while let Some(order) = order.take().or_else(|| orders.try_recv().ok()) {
            match order {
                Order::Cut(cut) => send(Event::Cut(reader.cut(cut).await?)).await?,
                Order::Trigger => reader.trigger(),
            }
        }
        let flow = flow.clone();
        let event = match reader.next().await? {
            Read::Input { work: Work { bytes, decode }, tally, position } => {
                let room = room_for(bytes).await?;
                let flowed = on_pool(move || flow.run(decode(), tally)).boxed();
                Event::Rows { flowed, position, backlog: reader.backlog(), room }
            }
            Read::SourceEnd(end) if in_step => {
                send(Event::SourceEnd(end)).await?;
                // The queue is empty only once the unit loop has taken that event, and so judged the rows before it.
                drop(events.reserve_many(MOST_EVENTS).await);
                continue;
            }
            Read::SourceEnd(end) => Event::SourceEnd(end),
            Read::RequestStart => Event::RequestStart,
            Read::RequestEnd { position, was_triggered } => Event::RequestEnd { position, was_triggered },
            Read::Outage(cause) => Event::Outage(cause),
            Read::Busy => continue,
            Read::Roll => {
                wait = Some(Duration::MAX);
                Event::Roll
            }
            Read::Drained => Event::Drained,
            Read::Idle(duration) => {
                wait = Some(duration);
                Event::CaughtUp(reader.backlog())
            }
            Read::Ended => {
                wait = Some(Duration::MAX);
                Event::Ended
            }
        };
        send(event).await?;
    }
}
