//! `readKafka`. Partitions are assigned with explicit offsets, which live in the unit's log: no consumer group decides
//! anything. Offsets have gaps, so every end is judged by position and never by counting.

mod batch;
mod group;
mod partitions;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use rdkafka::{Offset, consumer::Consumer};
use serde_json::Value;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;
use weir_crds::{
    Failure,
    node::{ReadKafka, StartAt},
};
use weir_engine::{
    UnitName,
    node::{Acknowledge, Backlog, Cut, Holdings, Read, Reader, Share, Standings},
};
use weir_formats::message::{MessageDecoder, Shape};
use weir_ledger::{Resume, Tally};

use self::{
    batch::{Batch, Batching},
    group::Group,
    partitions::{Partitions, starts_at_oldest},
};
use crate::{
    Connection, Registry,
    client::{Closing, Fetcher, Probe, Survey, blocking},
};

/// How often the reader looks for a roll while it waits for the brokers.
const ATTENTION: Duration = Duration::from_millis(100);
const JUST_OPENED: Duration = Duration::from_secs(5);

pub struct KafkaReader {
    options: ReadKafka,
    probe: Arc<Closing<Probe>>,
    fetcher: Arc<Closing<Fetcher>>,
    batching: Arc<Batching>,
    decoder: MessageDecoder,
    registry: Option<Registry>,
    partitions: Partitions,
    surveys: mpsc::Receiver<Result<Survey, Failure>>,
    /// Why the latest surveys failed, and how many have in a row.
    outage: Option<(String, u32)>,
    opened: Instant,
    _surveyor: AbortOnDropHandle<()>,
}

impl KafkaReader {
    pub async fn open(
        options: ReadKafka,
        to: Connection,
        decoder: MessageDecoder,
        registry: Option<Registry>,
        unit: &UnitName,
    ) -> Result<Self, Failure> {
        let group = format!("weir.{}.{}.{}", unit.namespace, unit.pipeline, unit.unit);
        // A topic that cannot be read is found out before the unit is claimed.
        let (probe, fetcher) = blocking(move || {
            let (fetcher, probe) = (Closing::new(Fetcher::new(&to, &group, &[])?), Closing::new(Probe::new(to)?));
            probe.survey().map(|_| (probe, fetcher))
        })
        .await?;
        let ((sender, surveys), surveying, pause) = (mpsc::channel(1), probe.clone(), options.retry_wait.0);
        let surveyor = tokio::spawn(async move {
            while let Ok(place) = sender.reserve().await {
                tokio::time::sleep(pause).await;
                place.send(survey(&surveying).await);
            }
        });
        Ok(Self {
            batching: Arc::new(Batching::new(&options, &decoder)?),
            partitions: Partitions::new(&options, unit),
            outage: None,
            _surveyor: AbortOnDropHandle::new(surveyor),
            options,
            probe,
            fetcher,
            decoder,
            registry,
            surveys,
            opened: Instant::now(),
        })
    }

    /// Checks the topic against the position, and starts on any partitions that are new.
    async fn follow(&mut self, survey: &Survey) -> Result<(), Failure> {
        let (starts, fetcher, topic) =
            (self.partitions.follow(survey)?, self.fetcher.clone(), self.options.topic.clone());
        if starts.is_empty() { Ok(()) } else { blocking(move || fetcher.add(&topic, &starts)).await }
    }

    async fn take_survey(&mut self, outcome: Result<Survey, Failure>) -> Result<(), Failure> {
        let tries = self.outage.take().map_or(0, |(_, tries)| tries);
        match outcome {
            Ok(survey) => self.follow(&survey).await,
            Err(Failure::Transient(cause)) if tries < self.options.retry_attempts => {
                self.outage = Some((cause, tries + 1));
                Ok(())
            }
            Err(failure) => Err(failure),
        }
    }

    /// A partition that stands still must be waiting for somebody's open transaction, or else the client is stuck.
    async fn check_stalled(&mut self) -> Result<(), Failure> {
        let Some((partition, offset)) = self.partitions.stalled(Instant::now()) else { return Ok(()) };
        let (probe, fetcher) = (self.probe.clone(), self.fetcher.clone());
        let ends = blocking(move || probe.offsets_by(&fetcher.client, Offset::End, partition + 1)).await?;
        if ends.last().is_some_and(|end| *end > Some(offset)) {
            let topic = &self.options.topic;
            return Err(Failure::Transient(format!(
                "topic {topic}, partition {partition} is stuck at offset {offset}"
            )));
        }
        Ok(())
    }

    async fn read(&mut self) -> Result<Read, Failure> {
        let (fetcher, batching, mut places) = (self.fetcher.clone(), self.batching.clone(), self.partitions.places());
        let (batch, places) = blocking(move || batching.fetch(&fetcher, &mut places).map(|it| (it, places))).await?;
        let Batch { messages, tombstones, error } = batch;
        if let Some((code, detail)) = error {
            // If offsets have expired or the topic is new, this says so.
            let survey = survey(&self.probe).await?;
            self.follow(&survey).await?;
            self.partitions.check_offsets(&survey)?;
            let Connection { topic, brokers, .. } = &self.probe.to;
            return Err(self.fetcher.client.context().explain(Some(code), &detail, topic, brokers));
        }
        if let (Some(registry), Shape::Registered(known)) = (&mut self.registry, &mut self.decoder.shape) {
            registry.learn(&messages, known, &self.decoder.wanted).await?;
        }
        if !messages.is_empty() && self.partitions.note_first_messages() {
            // Another worker may have read sound messages meanwhile, which starting again finds out.
            let is_late = self.partitions.is_shared() && self.opened.elapsed() > JUST_OPENED;
            let failure = if is_late { Failure::Transient } else { Failure::Fault };
            let lacking = |fault| failure(format!("topic {} starts with a batch that {fault}", self.options.topic));
            self.decoder.check_first(&messages).map_err(lacking)?;
        }
        let offsets = self.partitions.move_to(places);
        self.check_stalled().await?;
        if offsets.is_empty() {
            return Ok(if self.partitions.are_caught_up() { Read::Idle(Duration::ZERO) } else { Read::Busy });
        }
        let tally = Tally { bytes_read: messages.sizes().1 as u64, tombstones, offsets, ..Tally::default() };
        Ok(Read::Input { work: self.decoder.work(messages), tally, position: Some(self.partitions.position()) })
    }
}

async fn survey(probe: &Arc<Closing<Probe>>) -> Result<Survey, Failure> {
    let probe = probe.clone();
    blocking(move || probe.survey()).await
}

#[async_trait]
impl Reader for KafkaReader {
    async fn resume(&mut self, from: Resume, share: Share) -> Result<Vec<Value>, Failure> {
        // Until the claim, another worker could still log offsets past the end of an earlier survey.
        let (first, probe) = (survey(&self.probe).await?, self.probe.clone());
        let start = from.reset_to.map_or(self.options.offset, StartAt::Time);
        let at_time = match start {
            StartAt::Time(time) if from.position.is_empty() && !starts_at_oldest(&from) => {
                let (when, count) = (Offset::Offset(time.timestamp_millis().max(0)), first.partitions.len() as i32);
                blocking(move || probe.offsets_at(when, count)).await?
            }
            _ => Vec::new(),
        };
        self.partitions.resume(from, share, &first, &at_time)?;
        self.follow(&first).await?;
        Ok(self.partitions.position())
    }

    async fn next(&mut self) -> Result<Read, Failure> {
        if let Some(overrun) = self.partitions.end_drain() {
            let (fetcher, topic) = (self.fetcher.clone(), self.options.topic.clone());
            return blocking(move || fetcher.go_back(&topic, &overrun)).await.map(|()| Read::Drained);
        } else if self.partitions.have_ended() {
            return Ok(Read::Ended);
        }
        if self.outage.is_some() {
            tokio::time::sleep(ATTENTION).await;
        }
        if let Ok(outcome) = self.surveys.try_recv() {
            self.take_survey(outcome).await?;
        }
        match &self.outage {
            Some((cause, _)) => Ok(Read::Outage(cause.clone())),
            None => self.read().await,
        }
    }

    async fn cut(&mut self, cut: Cut) -> Result<Vec<Value>, Failure> {
        if cut == Cut::Complete {
            self.follow(&survey(&self.probe).await?).await?;
        }
        Ok(self.partitions.cut(cut))
    }

    fn backlog(&self) -> Backlog {
        Backlog { bytes: 0, lag: Some(self.partitions.lag()), shares: self.partitions.count() as u64 }
    }

    async fn holdings(&mut self) -> Result<Holdings, Failure> {
        Ok(Holdings::Timed)
    }

    fn standings(&self) -> Standings {
        self.partitions.standings()
    }

    fn acknowledger(&self) -> Option<Arc<dyn Acknowledge>> {
        Some(Arc::new(Group(self.fetcher.clone())))
    }
}
