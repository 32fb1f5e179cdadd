//! The unit loop: one attempt to run a unit, from its claim to its end or its first failure.

use std::time::Instant;

use futures::future::try_join_all;
use serde_json::Value;
use tokio::{sync::oneshot, time::sleep_until};
use weir_crds::{Failure, Phase, Roll, RollAnswer, Term, TermState, Trigger, TriggerAnswer};
use weir_formats::BadRecord;
use weir_ledger::{Checkpoint, Ledger, Step, Tally};

use crate::{
    Output, Parts, Unavailable, Wiring, expect,
    feed::{Event, Feed, Order},
    flow::{Flow, Flowed},
    handle::{Asked, Request},
    node::{Cut, SourceEnd},
    on_pool,
    operators::Operators,
    rejects,
    self_roll::SelfRoll,
    supervise::Supervisor,
};

/// How many triggered reads may wait their turn.
const MAX_TRIGGERS: u64 = 1000;
/// A slow checkpoint puts off the next one by this many times its length, so that they never crowd out the work.
const REST_AFTER_CHECKPOINT: u32 = 4;

pub enum Ending {
    Stopped,
    Finished,
}

pub struct Run<'a> {
    unit: &'a mut Supervisor,
    ledger: Ledger,
    outputs: Vec<Output>,
    operators: Operators,
    /// The reader's position after the last event, and what has been counted since the last checkpoint.
    position: Value,
    tally: Tally,
    backlog: u64,
    next_checkpoint: Instant,
    /// A roll that is under way, but not yet in the log. Others wait behind it.
    rolling: Option<Asked<Roll, RollAnswer>>,
    self_roll: Option<SelfRoll>,
    /// The reader is in the middle of a request, so nothing that it has read can be committed yet.
    in_request: bool,
    last_reject: Option<BadRecord>,
}

impl<'a> Run<'a> {
    pub async fn attempt(unit: &'a mut Supervisor, wiring: &dyn Wiring) -> Result<Ending, Failure> {
        let stop = unit.stop.clone();
        let Some(started) = stop.run_until_cancelled(Self::start(unit, wiring)).await else {
            return Ok(Ending::Stopped);
        };
        let (mut run, feed) = started?;
        let ending = run.follow(feed).await;
        if let (Err(failure), Some(request)) = (&ending, run.rolling.take()) {
            request.answer(Err(Unavailable(format!("the unit stopped during the roll: {failure}"))));
        }
        ending
    }

    async fn start(unit: &'a mut Supervisor, wiring: &dyn Wiring) -> Result<(Self, Feed), Failure> {
        let store = wiring.log().await?;
        let Parts { mut reader, outputs } = wiring.parts().await?;
        let destinations = outputs.iter().map(|output| (output.table.clone(), output.destination.clone())).collect();
        let ledger = Ledger::claim(store, destinations, &unit.worker, unit.has_claimed).await?;
        unit.has_claimed = true;
        unit.history.set(ledger.history());
        let next_checkpoint = Instant::now() + unit.settings.checkpoint_interval;
        let (operators, position, tally, backlog, rolling, in_request, last_reject) = Default::default();
        let self_roll = unit.settings.roll_on.clone().map(SelfRoll::new);
        let mut run = Self {
            unit,
            ledger,
            outputs,
            operators,
            position,
            tally,
            backlog,
            next_checkpoint,
            rolling,
            self_roll,
            in_request,
            last_reject,
        };
        run.report();
        let mut resume = run.ledger.recover().await?;
        run.operators = Operators::resume(&run.unit.settings.operators, std::mem::take(&mut resume.snapshots))?;
        run.position = resume.position.clone();
        for Output { table, writer, .. } in &mut run.outputs {
            writer.resume(run.ledger.log_id(), run.ledger.claim_number(), run.ledger.sealed(table)).await?;
        }
        reader.resume(resume).await?;
        run.report();
        // A unit that keeps failing on the same record must not flicker to Running on its way there.
        if run.unit.view.borrow().phase != Phase::Failed {
            run.unit.set_phase(Phase::Running, "");
        }
        let settings = &run.unit.settings;
        let flow = Flow { first: settings.first.clone(), branches: settings.branches.clone() };
        let feed = Feed::start(reader, flow, settings.roll_on.as_ref().is_some_and(|on| on.rows.is_some()));
        Ok((run, feed))
    }

    async fn follow(&mut self, mut feed: Feed) -> Result<Ending, Failure> {
        loop {
            let self_roll = self.self_roll_due();
            if let Some((_, cut)) = self_roll.filter(|(due, _)| *due <= Instant::now()) {
                self.begin_roll(Asked { request: Roll::default(), reply: oneshot::channel().0 }, cut, &feed);
                continue;
            }
            let can_commit = self.has_news() && !self.in_request;
            tokio::select! {
                biased;
                () = self.unit.stop.cancelled() => {
                    if can_commit {
                        self.checkpoint(Step::Stay).await?;
                    }
                    return Ok(Ending::Stopped);
                }
                () = sleep_until(self.next_checkpoint.into()), if can_commit => self.checkpoint(Step::Stay).await?,
                () = sleep_until(self_roll.map_or(self.next_checkpoint, |(due, _)| due).into()), if self_roll.is_some() => {}
                Some(request) = self.unit.requests.recv(), if self.rolling.is_none() => match request {
                    Request::Roll(asked) => self.take_roll(asked, &feed).await?,
                    Request::Trigger(asked) => self.take_trigger(asked, &feed).await?,
                },
                event = feed.next() => match event? {
                    Event::Ended => return self.finish().await.map(|()| Ending::Finished),
                    event => self.take_event(event).await?,
                },
            }
        }
    }

    fn self_roll_due(&mut self) -> Option<(Instant, Cut)> {
        let term = (self.self_roll.is_some() && self.rolling.is_none()).then(|| self.live_term())?;
        self.self_roll.as_mut().filter(|_| term.state == TermState::Open)?.due(&term)
    }

    async fn take_event(&mut self, event: Event) -> Result<(), Failure> {
        if !self.has_news() && self.next_checkpoint < Instant::now() {
            // After a quiet spell, let the rest of this arrival join its first rows.
            self.next_checkpoint = Instant::now() + self.unit.settings.checkpoint_interval;
        }
        if let Some(SelfRoll { idle_since, .. }) = &mut self.self_roll {
            *idle_since = matches!(event, Event::CaughtUp).then(|| idle_since.unwrap_or_else(Instant::now));
        }
        match event {
            Event::Rows { flowed, position, backlog, room: _room } => {
                let flowed = self.operate(flowed.await?).await?;
                self.write(flowed).await?;
                (self.position, self.backlog) = (position.unwrap_or(self.position.take()), backlog);
            }
            Event::RequestStart => self.in_request = true,
            Event::RequestEnd { position, was_triggered } => {
                self.tally.requests_run += 1;
                self.tally.triggers_served += u64::from(was_triggered);
                self.tally.ignored_columns.extend(self.unit.settings.ignored_columns.iter().cloned());
                (self.position, self.in_request) = (position, false);
                self.checkpoint(Step::Stay).await?;
            }
            Event::SourceEnd(SourceEnd { source, header_bytes, ignored_columns }) => {
                self.tally.bytes_read += header_bytes;
                self.tally.sources.push(source);
                self.tally.ignored_columns.extend(ignored_columns);
                self.tally.ignored_columns.extend(self.unit.settings.ignored_columns.iter().cloned());
                self.position = Value::Null;
            }
            // A roll that may be refused is logged only once it has been judged.
            Event::Cut(cut) => match &self.rolling {
                Some(Asked { request: roll, .. }) if roll.expect.is_none() => {
                    self.checkpoint(Step::Drain { key: roll.key.clone(), cut }).await?
                }
                _ => {}
            },
            Event::Drained => self.end_term().await?,
            Event::CaughtUp | Event::Ended => {
                self.backlog = 0;
                if !self.has_news() {
                    self.note_progress();
                } else if self.unit.setbacks > 0 {
                    self.checkpoint(Step::Stay).await?;
                }
            }
        }
        self.report();
        Ok(())
    }

    async fn operate(&mut self, mut flowed: Flowed) -> Result<Flowed, Failure> {
        if flowed.is_waiting() {
            let mut operators = std::mem::take(&mut self.operators);
            (flowed, self.operators) =
                on_pool(move || flowed.operate(&mut operators).map(|()| (flowed, operators))).await?;
        }
        flowed.bad.sort_by_key(|(_, record)| record.line);
        Ok(flowed)
    }

    async fn write(&mut self, Flowed { bytes, rows_read, batches, mut bad, .. }: Flowed) -> Result<(), Failure> {
        let Supervisor { settings, metrics, .. } = &*self.unit;
        let rows_rejected = bad.len() as u64;
        if let Some((_, first)) = bad.first() {
            let policy = settings.rejects.ok_or_else(|| Failure::fault(first))?;
            let batch = rejects::as_batch(&bad, &settings.name, self.ledger.term().id)?;
            self.outputs[policy.output].writer.write(batch).await?;
            self.last_reject = bad.pop().map(|(_, record)| record);
        }
        let rows_written = batches.iter().map(|(_, batch)| batch.num_rows() as u64).sum();
        for (output, batch) in batches {
            self.outputs[output].writer.write(batch).await?;
        }
        for (count, total, metric) in [
            (bytes, &mut self.tally.bytes_read, &metrics.bytes_read),
            (rows_read, &mut self.tally.rows_read, &metrics.rows_read),
            (rows_written, &mut self.tally.rows_written, &metrics.rows_written),
            (rows_rejected, &mut self.tally.rows_rejected, &metrics.rows_rejected),
        ] {
            *total += count;
            metric.inc_by(count);
        }
        Ok(())
    }

    async fn take_roll(&mut self, asked: Asked<Roll, RollAnswer>, feed: &Feed) -> Result<(), Failure> {
        let Term { id, state, .. } = *self.ledger.term();
        match self.unit.settle_roll(&asked.request).await? {
            Some(answer) => asked.answer(Ok(answer)),
            None if state != TermState::Open => asked.answer(Err(Unavailable(format!("term {id} is still draining")))),
            None if self.unit.view.borrow().phase == Phase::Failed => asked.answer(Err(self.unit.not_running())),
            None => self.begin_roll(asked, Cut::Complete, feed),
        }
        Ok(())
    }

    fn begin_roll(&mut self, asked: Asked<Roll, RollAnswer>, cut: Cut, feed: &Feed) {
        self.rolling = Some(asked);
        feed.order(Order::Cut(cut));
    }

    async fn take_trigger(&mut self, asked: Asked<Trigger, TriggerAnswer>, feed: &Feed) -> Result<(), Failure> {
        let answer = match self.unit.settle_trigger(&asked.request).await? {
            Some(answer) => Ok(answer),
            None if self.ledger.triggers_waiting() >= MAX_TRIGGERS => {
                Err(Unavailable(format!("{MAX_TRIGGERS} triggers are waiting already")))
            }
            None => {
                let term = self.ledger.accept_trigger(asked.request.key.clone()).await?;
                feed.order(Order::Trigger);
                self.report();
                Ok(TriggerAnswer::accepted(&asked.request, term, false))
            }
        };
        asked.answer(answer);
        Ok(())
    }

    /// All of the term's input has been written: finishes it, unless the roll expected more.
    async fn end_term(&mut self) -> Result<(), Failure> {
        if let Some(expect) = self.rolling.as_ref().and_then(|asked| asked.request.expect.clone()) {
            let mut files = self.ledger.files_of_term().await?;
            files.extend(self.tally.sources.iter().map(|source| source.path.clone()));
            if let Some(reason) = expect::shortfall(&expect, &self.live_term(), &files) {
                self.report();
                self.answer_roll(|roll, term| RollAnswer::refused(roll, term, reason));
                return Ok(());
            }
        }
        let key = self.rolling.as_ref().and_then(|asked| asked.request.key.clone());
        self.checkpoint(Step::Finish { key }).await
    }

    /// The reader has ended. A unit that is run again, and finds nothing new, makes no new term.
    async fn finish(&mut self) -> Result<(), Failure> {
        self.backlog = 0;
        if self.rolling.is_some() {
            self.end_term().await?;
        }
        let term = self.live_term();
        if term.state != TermState::Open || term.has_input() {
            self.checkpoint(Step::Finish { key: None }).await?;
        }
        Ok(())
    }

    async fn checkpoint(&mut self, step: Step) -> Result<(), Failure> {
        let started = Instant::now();
        let is_ending = matches!(step, Step::Finish { .. });
        let is_roll = !matches!(step, Step::Stay);
        let mut checkpoint = Checkpoint {
            position: self.position.clone(),
            tally: Tally::default(),
            written: Vec::new(),
            snapshots: Vec::new(),
            step,
        };
        // A roll can be logged in the middle of a request, but none of the request's rows can.
        if !self.in_request {
            self.judge_rejects(is_ending)?;
            if is_ending && self.unit.settings.state_per_term {
                self.operators.start_afresh();
            }
            checkpoint.written = try_join_all(self.outputs.iter_mut().map(Output::prepare).collect::<Vec<_>>()).await?;
            (checkpoint.tally, checkpoint.snapshots) = (std::mem::take(&mut self.tally), self.operators.snapshots()?);
        }
        let has_read = checkpoint.tally != Tally::default();
        self.ledger.commit(checkpoint).await?;
        self.report();
        if is_roll {
            self.answer_roll(RollAnswer::rolled);
        }
        self.ledger.complete().await?;
        if is_ending {
            tracing::info!(unit = %self.unit.settings.name, "finished term {}", self.ledger.term().id - 1);
        }
        self.report();
        if has_read || is_ending {
            self.note_progress();
        }
        let took = started.elapsed();
        self.unit.metrics.checkpoint_seconds.observe(took.as_secs_f64());
        self.next_checkpoint =
            Instant::now() + self.unit.settings.checkpoint_interval.max(took * REST_AFTER_CHECKPOINT);
        Ok(())
    }

    fn judge_rejects(&self, is_ending: bool) -> Result<(), Failure> {
        let Some(excess) = self.unit.settings.rejects.and_then(|policy| policy.excess(&self.live_term(), is_ending))
        else {
            return Ok(());
        };
        let example = self.last_reject.as_ref().map(|record| format!("; the last is {record}")).unwrap_or_default();
        Err(Failure::Fault(excess + &example))
    }

    fn answer_roll(&mut self, answer: impl FnOnce(&Roll, u64) -> RollAnswer) {
        if let Some(request) = self.rolling.take() {
            let answer = answer(&request.request, self.ledger.term().id);
            request.answer(Ok(answer));
        }
    }

    /// An idle checkpoint would write nothing, so none is taken.
    fn has_news(&self) -> bool {
        self.tally != Tally::default()
    }

    fn live_term(&self) -> Term {
        let mut term = self.ledger.term().clone();
        self.tally.add_to(&mut term);
        term
    }

    /// Whatever stopped the last attempt is behind us.
    fn note_progress(&mut self) {
        self.unit.setbacks = 0;
        self.unit.set_phase(Phase::Running, "");
    }

    fn report(&self) {
        let mut terms = self.ledger.terms(&self.tally);
        if let Some(live) = terms.iter_mut().find(|term| term.id == self.ledger.term().id) {
            live.requests_in_flight = self.ledger.triggers_waiting().max(self.in_request.into());
        }
        self.unit.metrics.current_term.set(terms.first().map_or(0, |term| term.id as i64));
        self.unit.view.send_if_modified(|view| {
            let is_news = view.terms != terms || view.backlog_bytes != self.backlog;
            view.backlog_bytes = self.backlog;
            view.set_terms(terms);
            is_news
        });
    }
}
