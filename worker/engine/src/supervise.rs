//! Keeps a unit going: after any failure it starts again from the log, as it would after a crash.

use std::{fmt, sync::Arc, time::Duration};

use async_trait::async_trait;
use tokio::{
    sync::{mpsc, watch},
    task::JoinHandle,
};
use tokio_util::sync::CancellationToken;
use weir_crds::{Failure, Phase, RollAnswer, TableName, UnitView};
use weir_ledger::{Destination, Store};

use crate::{
    Branch, RejectPolicy, Unavailable, UnitHandle,
    handle::{RollRequest, SharedHistory},
    metrics::Metrics,
    node::{Reader, Writer},
    run::{Ending, Run},
};

const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// A fault is retried too, because the file or the Secret may be mended; but that takes a person.
const LONGEST_WAIT_WHEN_FAILED: Duration = Duration::from_secs(15);
/// How many rolls can wait for their answers before callers are held back.
const QUEUED_ROLLS: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnitName {
    pub namespace: String,
    pub pipeline: String,
    pub unit: String,
}

impl fmt::Display for UnitName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.pipeline, self.unit)
    }
}

#[derive(Clone)]
pub struct Settings {
    pub name: UnitName,
    pub checkpoint_interval: Duration,
    /// The decoder's name, and the nodes that it feeds.
    pub decoder: Arc<str>,
    pub branches: Vec<Branch>,
    /// Columns that the plan already knows to be dropped.
    pub ignored_columns: Vec<String>,
    /// Without one, a bad record stops the unit.
    pub rejects: Option<RejectPolicy>,
    /// When another worker claims the unit, claim it back after a while. For where only one worker is meant to live.
    pub reclaim: bool,
}

/// Opens a unit's connections, afresh for each attempt.
#[async_trait]
pub trait Wiring: Send + Sync {
    async fn log(&self) -> Result<Arc<dyn Store>, Failure>;
    async fn parts(&self) -> Result<Parts, Failure>;
}

pub struct Parts {
    pub reader: Box<dyn Reader>,
    pub outputs: Vec<Output>,
}

pub struct Output {
    pub table: TableName,
    pub direct: bool,
    pub writer: Box<dyn Writer>,
    pub destination: Arc<dyn Destination>,
}

/// What outlasts each attempt to run the unit.
pub(crate) struct Supervisor {
    pub settings: Settings,
    pub view: watch::Sender<UnitView>,
    pub rolls: mpsc::Receiver<RollRequest>,
    pub history: SharedHistory,
    pub metrics: Metrics,
    pub stop: CancellationToken,
    /// This worker's name in the log, and whether it has claimed the unit before.
    pub worker: String,
    pub has_claimed: bool,
    /// How many attempts in a row have failed without getting anywhere.
    pub setbacks: u32,
}

/// Runs a unit until `stop`, when it takes a last checkpoint and the task ends.
pub fn start(settings: Settings, wiring: Box<dyn Wiring>, stop: CancellationToken) -> (UnitHandle, JoinHandle<()>) {
    let (view, watched) = watch::channel(UnitView::default());
    let (requests, rolls) = mpsc::channel(QUEUED_ROLLS);
    let history = SharedHistory::default();
    let handle = UnitHandle { view: watched, rolls: requests, history: history.clone() };
    let (metrics, worker) = (Metrics::of(&settings.name), uuid::Uuid::new_v4().to_string());
    let supervisor =
        Supervisor { settings, view, rolls, history, metrics, stop, worker, has_claimed: false, setbacks: 0 };
    (handle, tokio::spawn(supervisor.supervise(wiring)))
}

impl Supervisor {
    async fn supervise(mut self, wiring: Box<dyn Wiring>) {
        while !self.stop.is_cancelled() {
            let pause = match Run::attempt(&mut self, &*wiring).await {
                Ok(Ending::Stopped) => return,
                Ok(Ending::Finished) => {
                    self.set_phase(Phase::Finished, "");
                    None
                }
                Err(failure) => self.note(failure),
            };
            self.rest(pause).await;
        }
    }

    /// Reports a failure, and says how long to wait before the next attempt; `None` for ever.
    fn note(&mut self, failure: Failure) -> Option<Duration> {
        self.metrics.failures.inc();
        let backoff = FIRST_RETRY * (1 << self.setbacks.min(8));
        self.setbacks += 1;
        match failure {
            Failure::Transient(cause) => {
                self.set_phase(Phase::Starting, &format!("waiting to retry: {cause}"));
                Some(backoff.min(LONGEST_WAIT))
            }
            Failure::Fault(cause) => {
                self.set_phase(Phase::Failed, &cause);
                Some((2 * backoff).min(LONGEST_WAIT_WHEN_FAILED))
            }
            Failure::Fenced => {
                self.set_phase(Phase::Failed, &failure.to_string());
                self.has_claimed = false;
                self.settings.reclaim.then_some(LONGEST_WAIT)
            }
        }
    }

    /// Answers what can be answered while the unit does not run.
    async fn rest(&mut self, pause: Option<Duration>) {
        let mut over = std::pin::pin!(tokio::time::sleep(pause.unwrap_or(Duration::MAX)));
        loop {
            tokio::select! {
                () = self.stop.cancelled() => return,
                () = &mut over => return,
                Some(request) = self.rolls.recv() => {
                    let answer = self.answer_at_rest(&request).await;
                    request.answer(answer);
                }
            }
        }
    }

    async fn answer_at_rest(&self, RollRequest { roll, .. }: &RollRequest) -> Result<RollAnswer, Unavailable> {
        let view = self.view.borrow().clone();
        if let Some((history, current)) = self.history.get().zip(view.current_term_id) {
            if let Some(answer) = history.answer(roll, &view.terms).await? {
                return Ok(answer);
            }
            if view.phase == Phase::Finished {
                return Ok(RollAnswer::refused(roll, current, "the unit has finished: its readers have ended".into()));
            }
        }
        Err(Unavailable(format!("the unit is not running: {}", view.message)))
    }

    pub fn set_phase(&self, phase: Phase, message: &str) {
        self.metrics.running.set((phase == Phase::Running).into());
        self.view.send_if_modified(|view| {
            let is_news = view.phase != phase || view.message != message;
            if is_news && message.is_empty() {
                tracing::info!(unit = %self.settings.name, "{phase:?}");
            } else if is_news {
                tracing::warn!(unit = %self.settings.name, "{phase:?}: {message}");
            }
            view.set_phase(phase, message);
            is_news
        });
    }
}
