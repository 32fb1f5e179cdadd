//! The unit loop: one attempt to lead a unit, from its claim to its end or its first failure.

use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use serde_json::Value;
use tokio::{sync::oneshot, time::sleep_until};
use weir_crds::{Failure, Phase, Roll, RollAnswer, Term, TermState, Trigger, TriggerAnswer};
use weir_ledger::{Checkpoint, Ledger, Step, Tally};

use crate::{
    Unavailable, Wiring,
    crew::{Command, Crew},
    expect,
    handle::{Asked, Request},
    lane::{Briefing, Lane, Progress, Stage},
    node::Cut,
    self_roll::SelfRoll,
    state::Stored,
    supervise::Supervisor,
    trace::RollTrace,
};

/// How many triggered reads may wait their turn.
const MAX_TRIGGERS: u64 = 1000;
/// A slow checkpoint puts off the next one by this many times its length, so that they never crowd out the work.
const REST_AFTER_CHECKPOINT: u32 = 4;
/// How often the leader asks how its followers stand; and how often when it waits for nothing else.
const LOOK_EVERY: Duration = Duration::from_millis(250);
const LOOK_EVERY_WHEN_DONE: Duration = Duration::from_millis(10);

pub enum Ending {
    /// For good, for a repair, or to be opened afresh.
    Stopped,
    Finished,
}

pub struct Run<'a> {
    unit: &'a mut Supervisor,
    ledger: Ledger,
    stored: Stored,
    lane: Lane,
    crew: Crew,
    next_checkpoint: Instant,
    /// Whether there was anything to commit when this was last looked at.
    had_news: bool,
    has_outage: bool,
    /// A roll that is under way, but not yet in the log. Others wait behind it.
    rolling: Option<Asked<Roll, RollAnswer>>,
    /// The cut that the followers have yet to make for it.
    uncut: Option<Cut>,
    self_roll: Option<SelfRoll>,
    trace: Option<RollTrace>,
}

impl<'a> Run<'a> {
    pub async fn attempt(unit: &'a mut Supervisor, wiring: &dyn Wiring) -> Result<Ending, Failure> {
        let (stop, outdated) = (unit.stop.clone(), wiring.outdated());
        let Some(started) = stop.run_until_cancelled(Self::start(unit, wiring)).await else {
            return Ok(Ending::Stopped);
        };
        let mut run = started?;
        run.unit.unlogged.clear();
        let ending = run.lead(outdated).await;
        let unlogged: Vec<_> = run.workers().flat_map(|worker| &worker.tally.sources).cloned().collect();
        run.unit.unlogged.extend(unlogged);
        if let (Err(failure), Some(request)) = (&ending, run.rolling.take()) {
            request.answer(Err(Unavailable(format!("the unit stopped during the roll: {failure}"))));
        }
        ending
    }

    async fn start(unit: &'a mut Supervisor, wiring: &dyn Wiring) -> Result<Self, Failure> {
        let (store, parts) = (wiring.log().await?, wiring.parts().await?);
        let mut ledger = Ledger::claim(store, parts.destinations(), &unit.worker, unit.has_claimed).await?;
        unit.has_claimed = true;
        unit.history.set(ledger.history());
        unit.show(ledger.terms(ledger.term().clone()), None);
        let resume = ledger.recover().await?;
        let (stored, snapshots) = Stored::load(&ledger).await?;
        unit.show(ledger.terms(ledger.term().clone()), None);

        let (mut crew, logged) =
            (Crew::new(unit.followers.clone(), ledger.log_id(), ledger.claim_number()), resume.position.clone());
        let seals = parts.outputs.iter().map(|output| ledger.seals(&output.table)).collect();
        let briefing = Briefing { claim: crew.claim(), term: ledger.term().id, resume, seals };
        let command = if unit.followers.is_empty() { Command::Look } else { Command::Start(briefing.clone().into()) };
        let (lane, ()) =
            futures::try_join!(Lane::start(&unit.settings, parts, briefing, snapshots), crew.tell(command))?;
        let mut run = Self {
            next_checkpoint: Instant::now() + unit.settings.checkpoint_interval,
            self_roll: unit.settings.roll_on.clone().map(SelfRoll::new),
            had_news: false,
            has_outage: false,
            rolling: None,
            uncut: None,
            trace: None,
            unit,
            ledger,
            stored,
            lane,
            crew,
        };
        // A reader that starts at its source's end must not start at a later end after a crash.
        if run.workers().flat_map(|worker| &worker.position).ne(&logged) {
            run.checkpoint(Step::Stay).await?;
        }
        run.report();
        // A unit that keeps failing on the same record must not flicker to Running on its way there.
        if run.unit.view.borrow().phase != Phase::Failed {
            run.unit.set_phase(Phase::Running, "");
        }
        Ok(run)
    }

    async fn lead(&mut self, mut outdated: BoxFuture<'static, ()>) -> Result<Ending, Failure> {
        loop {
            if self.workers().all(|worker| worker.stage == Stage::Ended) {
                return self.finish().await.map(|()| Ending::Finished);
            }
            if self.lane.has_answer {
                self.checkpoint(Step::Stay).await?;
            }
            self.advance().await?;
            let self_roll = self.self_roll_due();
            if let Some((_, cut)) = self_roll.filter(|(due, _)| *due <= Instant::now()) {
                self.begin_roll(Asked { request: Roll::default(), reply: oneshot::channel().0 }, cut);
                continue;
            }
            let can_commit = self.has_news() && !self.lane.inputs.in_request();
            let usually = LOOK_EVERY.min(self.unit.settings.checkpoint_interval);
            let look = self.crew.next_look(if self.lane.is_reading() { usually } else { LOOK_EVERY_WHEN_DONE });
            let at = |due: Option<Instant>| sleep_until(due.unwrap_or(self.next_checkpoint).into());
            tokio::select! {
                biased;
                () = self.unit.stop.cancelled() => return self.stop().await.map(|()| Ending::Stopped),
                () = &mut outdated, if self.rolling.is_none() && !self.lane.inputs.in_request() => {
                    tracing::info!(unit = %self.unit.settings.name, "a Secret has changed, so the unit connects again");
                    return self.stop().await.map(|()| Ending::Stopped);
                }
                () = at(None), if can_commit => self.commit(Step::Stay, !self.unit.settings.is_in_step()).await?,
                () = at(self_roll.map(|(due, _)| due)), if self_roll.is_some() => {}
                () = at(look), if look.is_some() => self.crew.tell(Command::Look).await?,
                Some(request) = self.unit.requests.recv(), if self.rolling.is_none() => match request {
                    Request::Roll(asked) => self.take_roll(asked).await?,
                    Request::Trigger(asked) => self.take_trigger(asked).await?,
                    Request::Repair(asked) => {
                        self.unit.repair = Some(asked);
                        return self.stop().await.map(|()| Ending::Stopped);
                    }
                },
                next = self.lane.next(), if self.lane.is_reading() => self.lane.take(next?).await?,
            }
        }
    }

    /// The leader first.
    fn workers(&self) -> impl Iterator<Item = &Progress> {
        [&self.lane.progress].into_iter().chain(&self.crew.seen)
    }

    /// Does what the workers' progress calls for.
    async fn advance(&mut self) -> Result<(), Failure> {
        if self.has_news() && !self.had_news && self.next_checkpoint < Instant::now() {
            // After a quiet spell, let the rest of this arrival join its first rows.
            self.next_checkpoint = Instant::now() + self.unit.settings.checkpoint_interval;
        }

        if let Some(cut) = self.uncut.take_if(|_| self.lane.progress.cut.is_some()) {
            self.crew.tell(Command::Cut(cut)).await?;
            // A roll that may be refused is logged only once it has been judged.
            if let Some(Asked { request: Roll { key, expect: None, .. }, .. }) = &self.rolling {
                let cut: Vec<Value> =
                    self.workers().flat_map(|worker| worker.cut.as_deref().unwrap_or_default()).cloned().collect();
                self.checkpoint(Step::Drain { key: key.clone(), cut }).await?;
            }
        }
        let is_rolled = self.rolling.is_some() || self.ledger.term().state != TermState::Open;
        if is_rolled && self.workers().all(|worker| worker.stage != Stage::Reading) {
            self.end_term().await?;
            let term = self.ledger.term().id;
            self.lane.carry_on(term);
            self.crew.tell(Command::CarryOn { term }).await?;
        }
        let is_caught_up = self.workers().all(|worker| worker.is_caught_up);
        let (has_outage, had_outage) = (self.outage().is_some(), self.has_outage);
        self.has_outage = has_outage;
        if has_outage || had_outage || (is_caught_up && !self.has_news()) {
            self.note_progress();
        } else if is_caught_up && self.unit.setbacks > 0 {
            self.checkpoint(Step::Stay).await?;
        }
        let arrivals = self.workers().map(|worker| worker.arrivals).sum();
        self.self_roll.iter_mut().for_each(|self_roll| self_roll.observe(arrivals, is_caught_up));
        self.had_news = self.has_news();
        self.report();
        Ok(())
    }

    fn self_roll_due(&mut self) -> Option<(Instant, Cut)> {
        if self.lane.inputs.want_roll() && self.rolling.is_none() && self.ledger.term().state == TermState::Open {
            return Some((Instant::now(), Cut::Soonest));
        }
        let term = (self.self_roll.is_some() && self.rolling.is_none()).then(|| self.live_term())?;
        self.self_roll.as_mut().filter(|_| term.state == TermState::Open)?.due(&term)
    }

    async fn take_roll(&mut self, asked: Asked<Roll, RollAnswer>) -> Result<(), Failure> {
        let Term { id, state, .. } = *self.ledger.term();
        let is_held_up = self.unit.view.borrow().phase == Phase::Failed || self.outage().is_some();
        match self.unit.settle_roll(&asked.request).await? {
            Some(answer) => asked.answer(Ok(answer)),
            None if state != TermState::Open => asked.answer(Err(Unavailable(format!("term {id} is still draining")))),
            None if is_held_up => asked.answer(Err(self.unit.not_running())),
            None => self.begin_roll(asked, Cut::Complete),
        }
        Ok(())
    }

    fn begin_roll(&mut self, mut asked: Asked<Roll, RollAnswer>, cut: Cut) {
        self.trace = Some(RollTrace::start(&mut asked.request, &self.unit.settings.name, self.ledger.term().id));
        (self.rolling, self.uncut) = (Some(asked), Some(cut));
        self.lane.cut(cut);
    }

    async fn take_trigger(&mut self, asked: Asked<Trigger, TriggerAnswer>) -> Result<(), Failure> {
        let answer = match self.unit.settle_trigger(&asked.request).await? {
            Some(answer) => Ok(answer),
            None if self.ledger.triggers_waiting() >= MAX_TRIGGERS => {
                Err(Unavailable(format!("{MAX_TRIGGERS} triggers are waiting already")))
            }
            None => {
                let term = self.ledger.accept_trigger(asked.request.key.clone()).await?;
                self.lane.inputs.trigger();
                self.report();
                Ok(TriggerAnswer::accepted(&asked.request, term, false))
            }
        };
        asked.answer(answer);
        Ok(())
    }

    /// All of the term's input has been written: finishes it, unless the roll expected more.
    async fn end_term(&mut self) -> Result<(), Failure> {
        let mut trace = self.trace.take();
        if let Some(expect) = self.rolling.as_ref().and_then(|asked| asked.request.expect.clone()) {
            let mut files = self.ledger.files_of_term().await?;
            files.extend(self.workers().flat_map(|worker| &worker.tally.sources).map(|source| source.path.clone()));
            if let Some(reason) = expect::shortfall(&expect, &self.live_term(), &files) {
                self.report();
                self.answer_roll(|roll, term| RollAnswer::refused(roll, term, reason));
                return Ok(());
            }
        }
        let key = self.rolling.as_ref().and_then(|asked| asked.request.key.clone());
        trace.iter_mut().for_each(RollTrace::commit);
        self.checkpoint(Step::Finish { key }).await?;
        trace.inspect(|trace| self.unit.metrics.roll_seconds.observe(trace.started.elapsed().as_secs_f64()));
        Ok(())
    }

    /// The readers have ended. A unit that is run again, and finds nothing new, makes no new term.
    async fn finish(&mut self) -> Result<(), Failure> {
        let term = self.live_term();
        if term.state != TermState::Open || term.has_input() {
            self.checkpoint(Step::Finish { key: None }).await?;
        }
        self.report();
        self.stop().await
    }

    async fn stop(&mut self) -> Result<(), Failure> {
        self.crew.tell(Command::Look).await?;
        if self.has_news() && !self.lane.inputs.in_request() {
            self.checkpoint(Step::Stay).await?;
        }
        self.acknowledge(true).await
    }

    async fn acknowledge(&mut self, is_last: bool) -> Result<(), Failure> {
        futures::join!(self.lane.inputs.acknowledge(is_last), self.crew.tell(Command::Acknowledge { is_last })).1
    }

    async fn checkpoint(&mut self, step: Step) -> Result<(), Failure> {
        self.commit(step, false).await
    }

    /// With `reads_on`, rows flow again as soon as the checkpoint has been prepared.
    async fn commit(&mut self, step: Step, reads_on: bool) -> Result<(), Failure> {
        let started = Instant::now();
        let (is_roll, is_ending) = (!matches!(step, Step::Stay), matches!(step, Step::Finish { .. }));
        let (mut checkpoint, mut state) = (Checkpoint::new(step), None);
        if self.lane.inputs.in_request() {
            // A roll can be logged in the middle of a request, but no rows can: not even those of the other readers.
            checkpoint.position = self.lane.inputs.prepared();
        } else {
            if is_ending && self.unit.settings.state_per_term {
                self.lane.end_batch().await?;
            }
            let (own, others) = futures::try_join!(self.lane.prepare(), self.crew.prepare())?;
            for Progress { position, tally, written, .. } in [own].into_iter().chain(others) {
                checkpoint.position.extend(position);
                checkpoint.tally.add(tally);
                checkpoint.written.extend(written);
            }
            self.judge_rejects(&checkpoint.tally, is_ending)
                .inspect_err(|_| self.unit.unlogged.clone_from(&checkpoint.tally.sources))?;
            state = Some(self.lane.with_operators(|operators| Ok((operators.snapshots()?, operators.held()))).await?);
        }
        let (has_read, prepared) = (checkpoint.tally != Tally::default(), started.elapsed());
        let Self { ledger, stored, lane, .. } = self;
        let logging = async {
            if let Some((snapshots, held)) = state {
                checkpoint.operators = Some((stored.store(ledger, snapshots).await?, held));
            }
            ledger.commit(checkpoint).await?;
            let logged = started.elapsed();
            if is_roll { Ok(logged) } else { ledger.complete().await.map(|()| logged) }
        };
        let until_logged = if reads_on { lane.meanwhile(logging).await } else { logging.await }?;
        if is_roll {
            self.report();
            self.answer_roll(RollAnswer::rolled);
            self.ledger.complete().await?;
        }
        if is_ending {
            tracing::info!(unit = %self.unit.settings.name, "finished term {}", self.ledger.term().id - 1);
        }
        self.report();
        self.acknowledge(false).await?;
        if has_read || is_ending {
            self.note_progress();
        }
        let took = started.elapsed();
        self.unit.metrics.pause_seconds.observe(if reads_on { prepared } else { took }.as_secs_f64());
        self.unit.metrics.checkpoint_seconds.observe(took.as_secs_f64());
        // Publishing outside a database takes as long as there are rows, so a rest would only make the next one longer.
        let rest = REST_AFTER_CHECKPOINT * if self.lane.writes_outside() { until_logged } else { took };
        self.next_checkpoint = Instant::now() + self.unit.settings.checkpoint_interval.max(rest);
        Ok(())
    }

    fn judge_rejects(&self, pending: &Tally, is_ending: bool) -> Result<(), Failure> {
        let mut term = self.ledger.term().clone();
        pending.add_to(&mut term);
        let Some(excess) = self.unit.settings.rejects.and_then(|policy| policy.excess(&term, is_ending)) else {
            return Ok(());
        };
        let example = self.workers().find_map(|worker| worker.last_reject.as_ref());
        Err(Failure::Fault(excess + &example.map(|record| format!("; the last is {record}")).unwrap_or_default()))
    }

    fn answer_roll(&mut self, answer: impl FnOnce(&Roll, u64) -> RollAnswer) {
        if let Some(request) = self.rolling.take() {
            let answer = answer(&request.request, self.ledger.term().id);
            request.answer(Ok(answer));
        }
    }

    /// An idle checkpoint would write nothing, so none is taken.
    fn has_news(&self) -> bool {
        self.workers().any(|worker| worker.tally != Tally::default())
    }

    fn outage(&self) -> Option<&String> {
        self.workers().find_map(|worker| worker.outage.as_ref())
    }

    fn live_term(&self) -> Term {
        let mut term = self.ledger.term().clone();
        self.workers().for_each(|worker| worker.tally.add_to(&mut term));
        Term { rows_held: self.lane.operators().held(), ..term }
    }

    /// Whatever stopped the last attempt is behind us.
    fn note_progress(&mut self) {
        self.unit.setbacks = 0;
        match self.outage() {
            Some(cause) => self.unit.set_waiting(cause),
            None => self.unit.set_phase(Phase::Running, ""),
        }
    }

    fn report(&self) {
        let requests_in_flight = self.ledger.triggers_waiting().max(self.lane.inputs.in_request().into());
        let terms = self.ledger.terms(Term { requests_in_flight, ..self.live_term() });
        self.unit.show(terms, Some(self.workers().map(|worker| worker.backlog).sum()));
    }
}
