//! One worker's part of a unit: from its reader's events to its writers, and the count of what has passed.

use std::sync::Arc;

use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use weir_crds::Failure;
use weir_ledger::{Resume, Tally, Written};

use crate::{
    Output, Parts, Settings,
    feed::{Event, Feed, Order},
    flow::{Flow, Flowed},
    metrics::Metrics,
    node::{Acknowledge, Backlog, Claim, Cut, SourceEnd},
    on_pool,
    operators::Operators,
    rejects,
};

/// Where a worker stands.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    /// The reader's position after the last event, and what has been counted since the last checkpoint.
    pub(crate) position: Vec<Value>,
    pub(crate) tally: Tally,
    /// What the writers made durable for a checkpoint.
    pub(crate) written: Vec<Written>,
    /// The input of the term that is being rolled, once the reader has fixed it.
    pub(crate) cut: Option<Vec<Value>>,
    pub(crate) stage: Stage,
    pub(crate) backlog: Backlog,
    /// How often input has come, and whether the reader has since found no more.
    pub(crate) arrivals: u64,
    pub(crate) is_caught_up: bool,
    /// Why the reader cannot reach its source.
    pub(crate) outage: Option<String>,
    pub(crate) last_reject: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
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
    acknowledger: Option<Arc<dyn Acknowledge>>,
    /// The position that the latest checkpoint took.
    prepared: Vec<Value>,
    is_cutting: bool,
    pub feed: Feed,
    pub operators: Operators,
    pub progress: Progress,
    /// The reader is in the middle of a request, so nothing that it has read can be committed yet.
    pub in_request: bool,
    pub wants_roll: bool,
}

impl Lane {
    pub async fn start(settings: &Settings, parts: Parts, briefing: Briefing) -> Result<Self, Failure> {
        let (Parts { mut reader, mut outputs }, Briefing { claim, term, mut resume, seals }) = (parts, briefing);
        let operators = Operators::resume(&settings.operators, std::mem::take(&mut resume.snapshots))?;
        for (output, seals) in outputs.iter_mut().zip(&seals) {
            output.writer.resume(&claim, seals).await?;
        }
        let position = reader.resume(resume, claim.share).await?;
        let flow = Flow { first: settings.first.clone(), branches: settings.branches.clone() };
        Ok(Self {
            settings: settings.clone(),
            metrics: Metrics::of(&settings.name),
            share: claim.share.index,
            term,
            outputs,
            acknowledger: reader.acknowledger(),
            prepared: position.clone(),
            progress: Progress { position, backlog: reader.backlog(), ..Progress::default() },
            feed: Feed::start(reader, flow, settings.roll_on.as_ref().is_some_and(|on| on.rows.is_some())),
            operators,
            in_request: false,
            wants_roll: false,
            is_cutting: false,
        })
    }

    pub fn is_reading(&self) -> bool {
        self.progress.stage == Stage::Reading
    }

    pub fn writes_outside(&self) -> bool {
        self.outputs.iter().any(|output| output.table.is_outside())
    }

    /// Even a reader that has ended looks once more, since the others' shares of the same input will be read.
    pub fn cut(&mut self, cut: Cut) {
        (self.is_cutting, self.progress.stage) = (true, Stage::Reading);
        self.feed.order(Order::Cut(cut));
    }

    pub async fn take(&mut self, event: Event) -> Result<(), Failure> {
        let progress = &mut self.progress;
        progress.is_caught_up = matches!(event, Event::CaughtUp(_) | Event::Ended);
        progress.arrivals += u64::from(!progress.is_caught_up);
        progress.outage = None;
        match event {
            Event::Rows { flowed, position, backlog, room: _room } => {
                let flowed = self.operate(flowed.await?).await?;
                self.write(flowed).await?;
                self.progress.backlog = backlog;
                if let Some(position) = position {
                    self.progress.position = position;
                }
            }
            Event::RequestStart => self.in_request = true,
            Event::RequestEnd { position, was_triggered } => {
                progress.tally.requests_run += 1;
                progress.tally.triggers_served += u64::from(was_triggered);
                progress.tally.ignore(self.settings.ignored_columns.iter().cloned());
                (progress.position, self.in_request) = (position, false);
            }
            Event::SourceEnd(SourceEnd { source, bytes_read, ignored_columns, position }) => {
                progress.tally.bytes_read += bytes_read;
                progress.tally.sources.push(source);
                progress.tally.ignore(ignored_columns.into_iter().chain(self.settings.ignored_columns.iter().cloned()));
                progress.position = position;
            }
            Event::Roll => self.wants_roll = true,
            Event::Cut(cut) => (progress.cut, self.is_cutting, self.wants_roll) = (Some(cut), false, false),
            Event::Ended if self.is_cutting => {}
            Event::Drained => progress.stage = Stage::Drained,
            Event::CaughtUp(backlog) => progress.backlog = backlog,
            Event::Outage(cause) => progress.outage = Some(cause),
            Event::Ended => {
                (progress.stage, progress.backlog) = (Stage::Ended, Backlog { bytes: 0, lag: progress.backlog.lag })
            }
        }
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

    async fn write(&mut self, Flowed { mut tally, batches, bad, .. }: Flowed) -> Result<(), Failure> {
        let Self { settings, metrics, outputs, progress, .. } = self;
        if let Some((_, first)) = bad.first() {
            let policy = settings.rejects.ok_or_else(|| Failure::fault(first))?;
            outputs[policy.output].writer.write(rejects::as_batch(&bad, &settings.name, self.term)?).await?;
            progress.last_reject = bad.last().map(|(_, record)| record.to_string());
        }
        tally.rows_rejected = bad.len() as u64;
        for (output, batch) in batches {
            tally.rows_written += batch.num_rows() as u64;
            outputs[output].writer.write(batch).await?;
            tally.ignore(settings.ignored_columns.iter().cloned());
        }
        metrics.count(&tally);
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
        self.prepared = self.progress.position.clone();
        Ok(Progress { written, tally, ..self.progress.clone() })
    }

    /// What was prepared is in the log.
    pub async fn acknowledge(&mut self, is_last: bool) {
        if let Some(acknowledger) = &self.acknowledger {
            acknowledger.acknowledge(&self.prepared, is_last).await;
        }
    }

    /// The roll is settled, and rows now go to this term.
    pub fn carry_on(&mut self, term: u64) {
        (self.term, self.progress.cut) = (term, None);
        if self.progress.stage == Stage::Drained {
            self.progress.stage = Stage::Reading;
        }
    }
}
