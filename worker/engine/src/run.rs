//! The unit loop: one attempt to run a unit, from its claim to its end or its first failure.

use std::time::Instant;

use futures::future::try_join_all;
use serde_json::Value;
use tokio::time::sleep_until;
use weir_crds::{Failure, Phase, RollAnswer, Term, TermState};
use weir_formats::BadRecord;
use weir_ledger::{Checkpoint, Ledger, Step, Tally, Written};

use crate::{
    Output, Parts, Unavailable, Wiring, expect,
    feed::{Event, Feed},
    flow::{Flow, Flowed},
    handle::RollRequest,
    node::SourceEnd,
    rejects,
    supervise::Supervisor,
};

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
    /// The reader's position after the last event, and what has been counted since the last checkpoint.
    position: Value,
    tally: Tally,
    backlog: u64,
    next_checkpoint: Instant,
    /// A roll that is under way, but not yet in the log. Others wait behind it.
    rolling: Option<RollRequest>,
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
        let (position, tally, backlog) = Default::default();
        let mut run =
            Self { unit, ledger, outputs, position, tally, backlog, next_checkpoint, rolling: None, last_reject: None };
        run.report();
        let resume = run.ledger.recover().await?;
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
        let flow = Flow { decoder: run.unit.settings.decoder.clone(), branches: run.unit.settings.branches.clone() };
        Ok((run, Feed::start(reader, flow)))
    }

    async fn follow(&mut self, mut feed: Feed) -> Result<Ending, Failure> {
        loop {
            tokio::select! {
                biased;
                () = self.unit.stop.cancelled() => {
                    if self.has_news() {
                        self.checkpoint(Step::Stay).await?;
                    }
                    return Ok(Ending::Stopped);
                }
                () = sleep_until(self.next_checkpoint.into()), if self.has_news() => self.checkpoint(Step::Stay).await?,
                Some(request) = self.unit.rolls.recv(), if self.rolling.is_none() => self.take_roll(request, &feed).await?,
                event = feed.next() => match event? {
                    Event::Ended => return self.finish().await.map(|()| Ending::Finished),
                    event => self.take_event(event).await?,
                },
            }
        }
    }

    async fn take_event(&mut self, event: Event) -> Result<(), Failure> {
        if !self.has_news() && self.next_checkpoint < Instant::now() {
            // After a quiet spell, let the rest of this arrival join its first rows.
            self.next_checkpoint = Instant::now() + self.unit.settings.checkpoint_interval;
        }
        match event {
            Event::Rows { flowed, position, backlog, room: _room } => {
                self.write(flowed.await?).await?;
                (self.position, self.backlog) = (position, backlog);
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
                Some(RollRequest { roll, .. }) if roll.expect.is_none() => {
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

    async fn write(&mut self, Flowed { bytes, rows_read, batches, mut bad }: Flowed) -> Result<(), Failure> {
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

    async fn take_roll(&mut self, request: RollRequest, feed: &Feed) -> Result<(), Failure> {
        let Term { id, state, .. } = *self.ledger.term();
        match self.ledger.history().answer(&request.roll, &self.ledger.terms(&self.tally)).await? {
            Some(answer) => request.answer(Ok(answer)),
            None if state != TermState::Open => {
                request.answer(Err(Unavailable(format!("term {id} is still draining"))))
            }
            None if self.unit.view.borrow().phase == Phase::Failed => request
                .answer(Err(Unavailable(format!("the unit is not running: {}", self.unit.view.borrow().message)))),
            None => {
                self.rolling = Some(request);
                feed.ask_for_cut();
            }
        }
        Ok(())
    }

    /// All of the term's input has been written: finishes it, unless the roll expected more.
    async fn end_term(&mut self) -> Result<(), Failure> {
        if let Some(expect) = self.rolling.as_ref().and_then(|request| request.roll.expect.clone()) {
            let mut files = self.ledger.files_of_term().await?;
            files.extend(self.tally.sources.iter().map(|source| source.path.clone()));
            if let Some(reason) = expect::shortfall(&expect, &self.live_term(), &files) {
                self.report();
                self.answer_roll(|roll, term| RollAnswer::refused(roll, term, reason));
                return Ok(());
            }
        }
        let key = self.rolling.as_ref().and_then(|request| request.roll.key.clone());
        self.checkpoint(Step::Finish { key }).await
    }

    /// The reader has ended. A unit that is run again, and finds nothing new, makes no new term.
    async fn finish(&mut self) -> Result<(), Failure> {
        self.backlog = 0;
        if self.rolling.is_some() {
            self.end_term().await?;
        }
        let term = self.live_term();
        if term.state != TermState::Open || term.files_processed > 0 || term.bytes_read > 0 {
            self.checkpoint(Step::Finish { key: None }).await?;
        }
        Ok(())
    }

    async fn checkpoint(&mut self, step: Step) -> Result<(), Failure> {
        let started = Instant::now();
        let is_ending = matches!(step, Step::Finish { .. });
        if let Some(excess) = self.unit.settings.rejects.and_then(|policy| policy.excess(&self.live_term(), is_ending))
        {
            let example = self.last_reject.as_ref().map(|record| format!("; the last is {record}")).unwrap_or_default();
            return Err(Failure::Fault(excess + &example));
        }
        let prepare = async |Output { table, direct, writer, .. }: &mut Output| {
            let (files, sealed) = writer.prepare().await?;
            Ok::<_, Failure>(Written { table: table.clone(), files, sealed, direct: *direct })
        };
        let written = try_join_all(self.outputs.iter_mut().map(prepare).collect::<Vec<_>>()).await?;
        let is_roll = !matches!(step, Step::Stay);
        let (position, tally) = (self.position.clone(), std::mem::take(&mut self.tally));
        let has_read = tally != Tally::default();
        self.ledger.commit(Checkpoint { position, tally, written, step }).await?;
        self.report();
        if is_roll {
            self.answer_roll(RollAnswer::rolled);
        }
        self.ledger.complete().await?;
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

    fn answer_roll(&mut self, answer: impl FnOnce(&weir_crds::Roll, u64) -> RollAnswer) {
        if let Some(request) = self.rolling.take() {
            let answer = answer(&request.roll, self.ledger.term().id);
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
        let terms = self.ledger.terms(&self.tally);
        self.unit.metrics.current_term.set(terms.first().map_or(0, |term| term.id as i64));
        self.unit.view.send_if_modified(|view| {
            let is_news = view.terms != terms || view.backlog_bytes != self.backlog;
            view.backlog_bytes = self.backlog;
            view.set_terms(terms);
            is_news
        });
    }
}
