//! Runs the reader ahead of the unit loop, starting each chunk's work as soon as it is read.

use std::{
    sync::Arc,
    task::{Context, Poll},
    time::{Duration, Instant},
};

use futures::{FutureExt, future::BoxFuture};
use prometheus::Counter;
use serde_json::Value;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio_util::task::AbortOnDropHandle;
use weir_crds::Failure;
use weir_formats::Work;

use crate::{
    flow::{Flow, Flowed, Intake},
    node::{Backlog, Cut, Label, Read, Reader, SourceEnd, Standings},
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
        standings: Standings,
        room: OwnedSemaphorePermit,
    },
    Labelled(Label),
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
    CaughtUp(Backlog, Standings),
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
    pub fn start(reader: Box<dyn Reader>, flow: (Flow, Intake), in_step: bool, held_up: Counter) -> Self {
        let ((sender, events), (orders, given)) = (mpsc::channel(MOST_EVENTS), mpsc::unbounded_channel());
        let task = tokio::spawn(async move {
            if let Err(failure) = pump(reader, Arc::new(flow), (in_step, held_up), given, &sender).await {
                let _ = sender.send(Err(failure)).await;
            }
        });
        Self { events, orders, _task: AbortOnDropHandle::new(task) }
    }

    pub fn order(&self, order: Order) {
        let _ = self.orders.send(order);
    }

    pub fn has_events(&self) -> bool {
        !self.events.is_empty()
    }

    pub fn poll_next(&mut self, context: &mut Context) -> Poll<Result<Event, Failure>> {
        let stopped = || Err(Failure::fault("the reader stopped; the worker's log says why"));
        self.events.poll_recv(context).map(|event| event.unwrap_or_else(stopped))
    }
}

async fn pump(
    mut reader: Box<dyn Reader>,
    flow: Arc<(Flow, Intake)>,
    (in_step, held_up): (bool, Counter),
    mut orders: mpsc::UnboundedReceiver<Order>,
    events: &mpsc::Sender<Result<Event, Failure>>,
) -> Result<(), Failure> {
    let budget = MOST_AHEAD.min(AHEAD_PER_CORE * std::thread::available_parallelism().map_or(1, usize::from));
    let ahead = Arc::new(Semaphore::new(budget));
    let room_for = async |bytes: usize| {
        let room = if bytes == Work::ALONE { budget } else { bytes.min(budget / 2) };
        ahead.clone().acquire_many_owned(room as u32).await.map_err(Failure::fault)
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
                let (asked, room) = (Instant::now(), room_for(bytes).await?);
                held_up.inc_by(asked.elapsed().as_secs_f64());
                let flowed = on_pool(move || flow.0.run(&flow.1, decode(), tally)).boxed();
                Event::Rows { flowed, position, backlog: reader.backlog(), standings: reader.standings(), room }
            }
            Read::SourceEnd(end) if in_step => {
                send(Event::SourceEnd(end)).await?;
                // The queue is empty only once the unit loop has taken that event, and so judged the rows before it.
                drop(events.reserve_many(MOST_EVENTS).await);
                continue;
            }
            Read::SourceEnd(end) => Event::SourceEnd(end),
            Read::Labelled(label) => Event::Labelled(label),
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
                Event::CaughtUp(reader.backlog(), reader.standings())
            }
            Read::Ended => {
                wait = Some(Duration::MAX);
                Event::Ended
            }
        };
        send(event).await?;
    }
}
