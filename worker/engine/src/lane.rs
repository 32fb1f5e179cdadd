//! One worker's part of a unit: from its readers' events to its writers, and the count of what has passed.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use futures::{FutureExt, future::try_join_all};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;
use weir_crds::Failure;
use weir_ledger::{Resume, Tally, Written};

use crate::{
    Output, Parts, Settings,
    feed::Event,
    flow::{Flow, Flowed},
    inputs::Inputs,
    metrics::{Metrics, count_node},
    node::{Backlog, Claim, Cut, SourceEnd, Standings},
    operators::Operators,
    pool::on_own_thread,
    rejects,
    state::Snapshot,
};

/// How often operators are shown the clock when no rows come.
const TICK: Duration = Duration::from_millis(100);

/// Where a worker stands.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    /// The reader's position after the last event, and what has been counted since the last checkpoint.
    pub(crate) position: Vec<Value>,
    pub(crate) tally: Tally,
    /// What the writers made durable for a checkpoint.
    pub(crate) written: Vec<Written>,
    /// The input of the term that is being rolled, once the reader has fixed it.
    pub(crate) cut: Option<Arc<[Value]>>,
    pub(crate) stage: Stage,
    pub(crate) backlog: Backlog,
    /// How often input has come, and whether the reader has since found no more.
    pub(crate) arrivals: u64,
    pub(crate) is_caught_up: bool,
    /// Why the reader cannot reach its source.
    pub(crate) outage: Option<String>,
    pub(crate) last_reject: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Stage {
    #[default]
    Reading,
    /// It has read its part of the rolled term, and takes no more until that term is settled.
    Drained,
    Ended,
}

/// What a worker needs to take up its part.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Briefing {
    pub(crate) claim: Claim,
    pub(crate) term: u64,
    pub(crate) resume: Resume,
    /// For each output, each worker's place at the last checkpoint.
    pub(crate) seals: Vec<Vec<String>>,
}

pub(crate) struct Lane {
    settings: Settings,
    metrics: Metrics,
    share: usize,
    term: u64,
    outputs: Vec<Output>,
    operators: Arc<Mutex<Operators>>,
    /// `None` in a unit with no operators.
    next_tick: Option<Instant>,
    /// How the readers stood when the operators last ran.
    shown: Vec<Standings>,
    pub inputs: Inputs,
    pub progress: Progress,
    /// A request has ended since the last checkpoint.
    pub has_answer: bool,
}

impl Lane {
    pub async fn start(
        settings: &Settings,
        Parts { readers, transforms, operators, mut outputs }: Parts,
        Briefing { claim, term, resume, seals }: Briefing,
        snapshots: Vec<Snapshot>,
    ) -> Result<Self, Failure> {
        let flow = Flow { transforms: transforms.into(), splits: !operators.is_empty() };
        let (planned, own_flow) = (settings.clone(), flow.clone());
        let operators = on_own_thread(move || Operators::resume(&planned, own_flow, operators, snapshots)).await?;
        for (output, seals) in outputs.iter_mut().zip(&seals) {
            output.writer.resume(&claim, seals).await?;
        }
        let inputs = Inputs::start(settings, readers, (resume, claim.share), &flow).await?;
        let mut progress = Progress::default();
        inputs.sum_up(&mut progress);
        Ok(Self {
            settings: settings.clone(),
            metrics: Metrics::of(&settings.name),
            share: claim.share.index,
            term,
            outputs,
            operators: Arc::new(operators.into()),
            next_tick: flow.splits.then(Instant::now),
            shown: Vec::new(),
            inputs,
            progress,
            has_answer: false,
        })
    }

    pub fn is_reading(&self) -> bool {
        self.progress.stage == Stage::Reading
    }

    pub fn writes_outside(&self) -> bool {
        self.outputs.iter().any(|output| output.table.is_outside())
    }

    pub fn operators(&self) -> MutexGuard<'_, Operators> {
        self.operators.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn cut(&mut self, cut: Cut) {
        self.inputs.cut(cut);
        self.inputs.sum_up(&mut self.progress);
    }

    /// A reader's event; or none, when it is time for the operators to look at the clock.
    pub async fn next(&mut self) -> Result<Option<(usize, Event)>, Failure> {
        match self.next_tick {
            Some(tick) => timeout_at(tick, self.inputs.next()).await.ok().transpose(),
            None => self.inputs.next().await.map(Some),
        }
    }

    pub async fn take(&mut self, next: Option<(usize, Event)>) -> Result<(), Failure> {
        let Some((reader, mut event)) = next else { return self.operate(Flowed::default(), false).await };
        self.inputs.note(reader, &mut event);
        self.inputs.sum_up(&mut self.progress);
        let (tally, unused) = (&mut self.progress.tally, self.settings.ignored_columns.iter().cloned());
        match event {
            Event::Rows { flowed, room: _room, .. } => return self.operate(flowed.await?, false).await,
            Event::Labelled(label) => {
                for output in &mut self.outputs {
                    output.writer.label(&label).await?;
                }
            }
            Event::RequestEnd { was_triggered, .. } => {
                tally.requests_run += 1;
                tally.triggers_served += u64::from(was_triggered);
                tally.ignore(unused);
                self.has_answer = true;
            }
            Event::SourceEnd(SourceEnd { source, bytes_read, ignored_columns, .. }) => {
                tally.bytes_read += bytes_read;
                tally.sources.push(source);
                tally.ignore(ignored_columns.into_iter().chain(unused));
            }
            _ => {}
        }
        if self.next_tick.is_some_and(|tick| tick <= Instant::now() || self.shown != self.inputs.standings()) {
            self.operate(Flowed::default(), false).await?;
        }
        Ok(())
    }

    /// Keeps the rows flowing until `work` is done.
    pub async fn meanwhile<T>(&mut self, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        let done = CancellationToken::new();
        let read = async {
            while self.is_reading()
                && !self.has_answer
                && let Some(next) = done.run_until_cancelled(self.next()).await
            {
                self.take(next?).await?;
            }
            Ok(())
        };
        let (outcome, read) = futures::join!(work.inspect(|_| done.cancel()), read);
        outcome.and_then(|outcome| read.map(|()| outcome))
    }

    /// Ends a term that is a batch of its own.
    pub async fn end_batch(&mut self) -> Result<(), Failure> {
        self.operate(Flowed::default(), true).await?;
        self.with_operators(Operators::start_afresh).await
    }

    pub async fn with_operators<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut Operators) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let operators = self.operators.clone();
        on_own_thread(move || work(&mut operators.lock().unwrap_or_else(PoisonError::into_inner))).await
    }

    async fn operate(&mut self, mut flowed: Flowed, ends_batch: bool) -> Result<(), Failure> {
        let mut has_more = self.next_tick.is_some();
        while has_more {
            self.shown = self.inputs.standings();
            let (readers, now) = ((!ends_batch).then(|| self.shown.clone()), (self.settings.clock)());
            let run =
                move |all: &mut Operators| Ok((all.run(&mut flowed, readers.as_deref(), now)?, flowed, all.slowest()));
            (has_more, flowed, self.inputs.slowest) = self.with_operators(run).await?;
            self.metrics.state_bytes.set(self.operators().size() as i64);
            self.next_tick = Some(Instant::now() + TICK);
            if has_more {
                self.write(std::mem::take(&mut flowed)).await?;
            }
        }
        self.write(flowed).await
    }

    async fn write(&mut self, Flowed { mut tally, batches, mut bad, late, counts, .. }: Flowed) -> Result<(), Failure> {
        let Self { settings, metrics, outputs, progress, .. } = self;
        bad.sort_by_key(|(_, record)| record.line);
        if let Some((_, first)) = bad.first() {
            let policy = settings.rejects.ok_or_else(|| Failure::fault(first))?;
            outputs[policy.output].writer.write(rejects::as_batch(&bad, &settings.name, self.term)?).await?;
            progress.last_reject = bad.last().map(|(_, record)| record.to_string());
        }
        if let Some((_, first)) = late.first() {
            let output = settings.late_output.ok_or_else(|| Failure::fault(first))?;
            outputs[output].writer.write(rejects::as_batch(&late, &settings.name, self.term)?).await?;
        }
        (tally.rows_rejected, tally.rows_late) = (bad.len() as u64, late.len() as u64);
        for (output, batch) in batches {
            tally.rows_written += batch.num_rows() as u64;
            outputs[output].writer.write(batch).await?;
            tally.ignore(settings.ignored_columns.iter().cloned());
        }
        metrics.count(&tally);
        counts.into_iter().for_each(|(node, rows, bytes)| count_node(&settings.name, &node, rows, bytes));
        progress.tally.add(tally);
        Ok(())
    }

    /// Makes all that was written durable, and hands over its account.
    pub async fn prepare(&mut self) -> Result<Progress, Failure> {
        let prepare = async |Output { table, direct, writer, destination }: &mut Output, share| {
            let (files, sealed) = writer.prepare().await?;
            Ok::<_, Failure>(destination.as_ref().map(|_| Written {
                table: table.clone(),
                files,
                share,
                sealed,
                direct: *direct,
            }))
        };
        let written: Vec<_> = self.outputs.iter_mut().map(|output| prepare(output, self.share)).collect();
        let (written, tally) =
            (try_join_all(written).await?.into_iter().flatten().collect(), std::mem::take(&mut self.progress.tally));
        self.inputs.prepare();
        self.has_answer = false;
        Ok(Progress { written, tally, ..self.progress.clone() })
    }

    /// The roll is settled, and rows now go to this term.
    pub fn carry_on(&mut self, term: u64) {
        self.term = term;
        self.inputs.carry_on();
        self.inputs.sum_up(&mut self.progress);
    }
}
