//! Keeps a unit going: after any failure it starts again from the log, as it would after a crash.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::{mpsc, watch},
    task::JoinHandle,
};
use tokio_util::sync::CancellationToken;
use weir_crds::{
    Failure, Phase, Repair, RepairAction, RepairAnswer, RepairOutcome, Roll, RollAnswer, Term, Trigger, TriggerAnswer,
    UnitView,
};
use weir_ledger::Source;

use crate::{
    Follower, Settings, Unavailable, UnitHandle, Wiring,
    handle::{Asked, Request, SharedHistory},
    metrics::Metrics,
    node::Backlog,
    run::{Ending, Run},
};

const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// A fault is retried too, because the file or the Secret may be mended; but that takes a person.
const LONGEST_WAIT_WHEN_FAILED: Duration = Duration::from_secs(15);
/// How many requests can wait for their answers before callers are held back.
const QUEUED_REQUESTS: usize = 64;

/// What outlasts each attempt to run the unit.
pub(crate) struct Supervisor {
    pub settings: Settings,
    pub followers: Vec<Arc<dyn Follower>>,
    pub view: watch::Sender<UnitView>,
    pub requests: mpsc::Receiver<Request>,
    pub history: SharedHistory,
    pub metrics: Metrics,
    pub stop: CancellationToken,
    /// This worker's name in the log, and whether it has claimed the unit before.
    pub worker: String,
    pub has_claimed: bool,
    /// How many attempts in a row have failed without getting anywhere.
    pub setbacks: u32,
    /// A repair that waits for the attempt to end.
    pub repair: Option<Asked<Repair, RepairAnswer>>,
    /// The files that the last attempt had read when it failed, and had not logged.
    pub unlogged: Vec<Source>,
}

/// Runs a unit until `stop`, when it takes a last checkpoint and the task ends.
pub fn start(
    settings: Settings,
    wiring: Box<dyn Wiring>,
    followers: Vec<Arc<dyn Follower>>,
    stop: CancellationToken,
) -> (UnitHandle, JoinHandle<()>) {
    let (view, watched) = watch::channel(UnitView::default());
    let (sender, requests) = mpsc::channel(QUEUED_REQUESTS);
    let history = SharedHistory::default();
    let handle = UnitHandle { view: watched, requests: sender, history: history.clone() };
    let (metrics, worker) = (Metrics::of(&settings.name), uuid::Uuid::new_v4().to_string());
    let supervisor = Supervisor {
        settings,
        followers,
        view,
        requests,
        history,
        metrics,
        stop,
        worker,
        has_claimed: false,
        setbacks: 0,
        repair: None,
        unlogged: Vec::new(),
    };
    (handle, tokio::spawn(supervisor.supervise(wiring)))
}

impl Supervisor {
    async fn supervise(mut self, wiring: Box<dyn Wiring>) {
        while !self.stop.is_cancelled() {
            if let Some(asked) = self.repair.take() {
                self.take_repair(asked, &*wiring).await;
            }
            let ending = Run::attempt(&mut self, &*wiring).await;
            let is_fenced = matches!(ending, Err(Failure::Fenced));
            let pause = match ending {
                Ok(Ending::Stopped) => continue,
                Ok(Ending::Finished) => {
                    self.set_phase(Phase::Finished, "");
                    None
                }
                Err(failure) => self.note(failure),
            };
            if self.repair.is_none() {
                self.rest(pause).await;
            }
            // Nothing may take the unit back from whoever has it for good.
            while is_fenced
                && pause.is_none()
                && let Some(asked) = self.repair.take()
            {
                asked.answer(Err(self.not_running()));
                self.rest(pause).await;
            }
            while is_fenced && !self.stop.is_cancelled() && self.settings.reclaim.iter().any(|may| !*may.borrow()) {
                self.repair.take().into_iter().for_each(|asked| asked.answer(Err(self.not_running())));
                self.rest(pause).await;
            }
        }
    }

    async fn take_repair(&mut self, asked: Asked<Repair, RepairAnswer>, wiring: &dyn Wiring) {
        let term = self.view.borrow().current_term_id.unwrap_or(0);
        let answer = match self.repair(&asked.request, wiring).await {
            Err(Failure::Fault(cause)) => Ok(RepairAnswer::new(&asked.request, RepairOutcome::Refused, term, cause)),
            answer => answer.map_err(Unavailable::from),
        };
        let made = answer
            .as_ref()
            .is_ok_and(|answer| answer.outcome == RepairOutcome::Repaired)
            .then_some(asked.request.action);
        if made.is_some() {
            self.setbacks = 0;
            self.set_phase(Phase::Starting, "");
        }
        asked.answer(answer);
        if made == Some(RepairAction::Reset) {
            self.stop.run_until_cancelled(wiring.was_reset()).await;
        }
    }

    /// Reports a failure, and says how long to wait before the next attempt; `None` for ever.
    fn note(&mut self, failure: Failure) -> Option<Duration> {
        self.metrics.failures.inc();
        let backoff = FIRST_RETRY * (1 << self.setbacks.min(8));
        self.setbacks += 1;
        match failure {
            Failure::Transient(cause) => {
                self.set_waiting(&cause);
                Some(backoff.min(LONGEST_WAIT))
            }
            Failure::Fault(cause) => {
                self.set_phase(Phase::Failed, &cause);
                Some((2 * backoff).min(LONGEST_WAIT_WHEN_FAILED))
            }
            Failure::Fenced => {
                self.set_phase(Phase::Failed, &failure.to_string());
                self.has_claimed = false;
                self.settings.reclaim.as_ref().map(|_| LONGEST_WAIT)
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
                Some(request) = self.requests.recv() => match request {
                    Request::Roll(asked) => {
                        let answer = self.settle_roll(&asked.request).await.map_err(Unavailable::from);
                        asked.answer(answer.and_then(|answer| answer.ok_or_else(|| self.not_running())));
                    }
                    Request::Repair(asked) => return self.repair = Some(asked),
                    Request::Trigger(asked) => {
                        let answer = self.settle_trigger(&asked.request).await.map_err(Unavailable::from);
                        asked.answer(answer.and_then(|answer| answer.ok_or_else(|| self.not_running())));
                    }
                },
            }
        }
    }

    pub fn not_running(&self) -> Unavailable {
        Unavailable(format!("the unit is not running: {}", self.view.borrow().message))
    }

    /// The answer to a roll that calls for no action: a repeat, or one that is refused outright.
    pub async fn settle_roll(&self, roll: &Roll) -> Result<Option<RollAnswer>, Failure> {
        let view = self.view.borrow().clone();
        let Some((history, current)) = self.history.get().zip(view.current_term_id) else { return Ok(None) };
        let refusal = match view.phase {
            Phase::Finished => Some("the unit has finished: its readers have ended"),
            _ => self.settings.roll_on.as_ref().map(|_| "the unit rolls itself, by its `rollOn`"),
        };
        Ok(history
            .answer(roll, &view.terms)
            .await?
            .or(refusal.map(|reason| RollAnswer::refused(roll, current, reason.into()))))
    }

    /// Likewise for a trigger.
    pub async fn settle_trigger(&self, trigger: &Trigger) -> Result<Option<TriggerAnswer>, Failure> {
        if self.settings.intakes.iter().all(|intake| !intake.takes_triggers) {
            let (current, reader) = (self.view.borrow().current_term_id.unwrap_or(0), &self.settings.name.unit);
            let reason = format!("`{reader}` takes no triggers; a reader does with `trigger: api` or a schedule");
            return Ok(Some(TriggerAnswer::refused(trigger, current, reason)));
        }
        let Some((history, key)) = self.history.get().zip(trigger.key.as_ref()) else { return Ok(None) };
        Ok(history.triggered(key).await?.map(|term| TriggerAnswer::accepted(trigger, term, true)))
    }

    /// `terms` are the latest, newest first.
    pub fn show(&self, terms: Vec<Term>, backlog: Option<Backlog>) {
        let unknown = || Backlog { lag: self.view.borrow().lag, ..Backlog::default() };
        let Backlog { bytes, lag, shares } = backlog.unwrap_or_else(unknown);
        let shares = if self.settings.can_be_shared { shares } else { shares.min(1) };
        self.metrics.current_term.set(terms.first().map_or(0, |term| term.id as i64));
        self.metrics.lag.set(lag.unwrap_or(0) as i64);
        self.metrics.backlog_bytes.set(bytes as i64);
        self.view.send_if_modified(|view| {
            let is_news = view.terms != terms || (view.backlog_bytes, view.lag, view.shares) != (bytes, lag, shares);
            (view.backlog_bytes, view.lag, view.shares) = (bytes, lag, shares);
            view.set_terms(terms);
            is_news
        });
    }

    pub fn set_waiting(&self, cause: &str) {
        self.set_phase(Phase::Starting, &format!("waiting to retry: {cause}"));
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
