//! How the rest of the process sees a unit, and asks things of it.

use std::{
    fmt,
    sync::{Arc, Mutex, PoisonError},
};

use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::{mpsc, oneshot, watch};
use weir_crds::{Failure, Repair, RepairAnswer, Roll, RollAnswer, Term, TermsPage, Trigger, TriggerAnswer, UnitView};
use weir_ledger::History;

/// The unit cannot act on a request now; the same request may work later.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unavailable(pub String);

impl fmt::Display for Unavailable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl From<Failure> for Unavailable {
    fn from(failure: Failure) -> Self {
        Self(failure.to_string())
    }
}

/// A request, and the way back to whoever waits for its answer.
pub(crate) struct Asked<R, A> {
    pub request: R,
    pub reply: oneshot::Sender<Result<A, Unavailable>>,
}

impl<R, A> Asked<R, A> {
    pub fn answer(self, answer: Result<A, Unavailable>) {
        let _ = self.reply.send(answer);
    }
}

pub(crate) enum Request {
    Roll(Asked<Roll, RollAnswer>),
    Trigger(Asked<Trigger, TriggerAnswer>),
    Repair(Asked<Repair, RepairAnswer>),
}

/// Set once the unit's storage has been opened.
#[derive(Clone, Default)]
pub(crate) struct SharedHistory(Arc<Mutex<Option<History>>>);

impl SharedHistory {
    pub fn set(&self, history: History) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(history);
    }

    pub fn get(&self) -> Option<History> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

#[derive(Clone)]
pub struct UnitHandle {
    pub(crate) view: watch::Receiver<UnitView>,
    pub(crate) requests: mpsc::Sender<Request>,
    pub(crate) history: SharedHistory,
}

impl UnitHandle {
    pub fn view(&self) -> UnitView {
        self.view.borrow().clone()
    }

    pub fn watch(&self) -> watch::Receiver<UnitView> {
        self.view.clone()
    }

    /// Answers once the roll is in the log, or is known not to be needed.
    pub async fn roll(&self, roll: Roll) -> Result<RollAnswer, Unavailable> {
        self.ask(roll, Request::Roll).await
    }

    /// Answers once the trigger is in the log.
    pub async fn trigger(&self, trigger: Trigger) -> Result<TriggerAnswer, Unavailable> {
        self.ask(trigger, Request::Trigger).await
    }

    /// Answers once the repair is in the log.
    pub async fn repair(&self, repair: Repair) -> Result<RepairAnswer, Unavailable> {
        self.ask(repair, Request::Repair).await
    }

    async fn ask<R, A>(&self, request: R, wrap: fn(Asked<R, A>) -> Request) -> Result<A, Unavailable> {
        let (reply, answer) = oneshot::channel();
        let _ = self.requests.send(wrap(Asked { request, reply })).await;
        answer.await.unwrap_or_else(|_| {
            let message = self.view().message;
            Err(Unavailable(format!("the unit stopped before it could answer, so ask again. {message}").trim().into()))
        })
    }

    /// At most `limit` terms, newest first, starting below `before`.
    pub async fn terms(&self, before: Option<u64>, limit: usize) -> Result<TermsPage, Unavailable> {
        let (view, current) = self.opened_view()?;
        let ids = (0..before.unwrap_or(u64::MAX).min(current + 1)).rev().take(limit);
        let term = async |id| match view.terms.iter().find(|term| term.id == id) {
            Some(term) => Ok(term.clone()),
            None => self.finished_term(id).await.map(Term::in_brief),
        };
        let terms = stream::iter(ids.map(term).collect::<Vec<_>>()).buffered(8).try_collect().await?;
        Ok(TermsPage::new(current, view.can_roll, terms))
    }

    /// One term; if it is finished, with its files.
    pub async fn term(&self, id: u64) -> Result<Option<Term>, Unavailable> {
        let (view, current) = self.opened_view()?;
        match view.terms.into_iter().find(|term| term.id == id && term.finished_at.is_none()) {
            None if id <= current => self.finished_term(id).await.map(Some),
            unfinished => Ok(unfinished),
        }
    }

    fn opened_view(&self) -> Result<(UnitView, u64), Unavailable> {
        let view = self.view();
        let unread = || Unavailable(format!("the unit's log has not been read yet. {}", view.message).trim().into());
        view.current_term_id.ok_or_else(unread).map(|current| (view.clone(), current))
    }

    async fn finished_term(&self, id: u64) -> Result<Term, Unavailable> {
        let missing = || Unavailable(format!("the record of term {id} is missing from the unit's log"));
        self.history.get().ok_or_else(missing)?.term(id).await?.ok_or_else(missing)
    }
}
