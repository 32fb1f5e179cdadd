//! Publishes staged files to a topic, once, however often it is tried.

use std::{sync::Arc, time::Duration};

use arrow::array::BinaryArray;
use async_trait::async_trait;
use rdkafka::{
    error::{KafkaError, RDKafkaErrorCode as Code},
    producer::{BaseProducer, BaseRecord, Producer},
};
use serde_json::Value;
use tokio::sync::{MappedMutexGuard, Mutex, MutexGuard};
use weir_connectors::staging::Staged;
use weir_crds::Failure;
use weir_ledger::{Commit, Destination, Head};
use weir_storage::Place;

use super::{marker::Marker, outbox::unpack};
use crate::{
    Connection,
    client::{Closing, Probe, Troubles, blocking},
};

const WITHIN: Duration = Duration::from_secs(30);
const MARKER_KEY: &[u8] = b"published";

pub struct TopicDestination {
    to: Connection,
    marker_topic: String,
    outbox: Place,
    /// Starting the producer fences every other, so it waits until the unit has been claimed.
    started: Mutex<Option<Started>>,
}

struct Started {
    publisher: Arc<Closing<Publisher>>,
    /// Nobody else can write one without fencing the producer.
    marker: Marker,
}

struct Publisher {
    producer: BaseProducer<Troubles>,
    to: Connection,
    marker_topic: String,
}

impl TopicDestination {
    /// Checks that the topic is there.
    pub async fn open(to: Connection, marker_topic: String, outbox: Place) -> Result<Self, Failure> {
        let probed = to.clone();
        blocking(move || Closing::new(Probe::new(probed)?).survey()).await?;
        Ok(Self { to, marker_topic, outbox, started: Mutex::default() })
    }

    /// With the marker that it found, whichever log's that is.
    async fn start(&self, log_id: &str) -> Result<MappedMutexGuard<'_, Started>, Failure> {
        let mut guard = self.started.lock().await;
        let started = match guard.take() {
            Some(started) => started,
            None => {
                let (to, marker_topic) = (self.to.clone(), self.marker_topic.clone());
                let (publisher, marker) = blocking(move || Publisher::start(to, marker_topic)).await?;
                Started { publisher, marker: marker.unwrap_or_else(|| Marker::new(log_id)) }
            }
        };
        Ok(MutexGuard::map(guard, |place| place.insert(started)))
    }

    async fn started(&self, log_id: &str) -> Result<MappedMutexGuard<'_, Started>, Failure> {
        let started = self.start(log_id).await?;
        if started.marker.log_id != log_id {
            return Err(Failure::Fault(format!(
                "topic {} has messages from this unit, but its log has no record of them, so they would be written \
                 twice; restore the log, or `reset` the unit if that is meant. The record is in topic {}",
                self.to.topic, self.marker_topic
            )));
        }
        Ok(started)
    }
}

#[async_trait]
impl Destination for TopicDestination {
    async fn head(&self, log_id: &str) -> Result<Option<Head>, Failure> {
        let marker = self.started(log_id).await?.marker.entry;
        Ok(Some(Head { table_id: self.to.topic.clone(), version: 0, marker, knows_unit: marker.is_some() }))
    }

    async fn adopt(&self, log_id: &str, _: u64) -> Result<(), Failure> {
        let mut started = self.start(log_id).await?;
        if started.marker.log_id != log_id {
            let (publisher, marker) = (started.publisher.clone(), Marker::new(log_id));
            started.marker = blocking(move || publisher.publish(&[], &marker).map(|()| marker)).await?;
        }
        Ok(())
    }

    async fn commit(&self, Commit { log_id, marker: entry, files, .. }: Commit<'_>) -> Result<bool, Failure> {
        let files = Staged::all(files)?;
        let mut started = self.started(log_id).await?;
        let done = started.marker.partly.filter(|(partial, _)| *partial == entry).map_or(0, |(_, done)| done);
        for (file, done) in files.iter().zip(1..).skip(done) {
            let mut marker = started.marker.clone();
            (marker.entry, marker.partly) =
                if done == files.len() { (Some(entry), None) } else { (marker.entry, Some((entry, done))) };
            let messages =
                unpack(&file.read(&self.outbox).await?).map_err(|error| Failure::fault(error).during(&file.name))?;
            let publisher = started.publisher.clone();
            started.marker = blocking(move || publisher.publish(&messages, &marker).map(|()| marker)).await?;
        }
        Ok(true)
    }

    async fn published(&self, files: &[Value]) -> Result<(), Failure> {
        Staged::delete(files, &self.outbox).await
    }
}

impl Publisher {
    /// Ends whatever transaction the last worker left open, and only then reads the marker.
    fn start(to: Connection, marker_topic: String) -> Result<(Arc<Closing<Self>>, Option<Marker>), Failure> {
        let defaults = [
            ("transactional.id", marker_topic.as_str()),
            ("message.timeout.ms", "30000"),
            // Keys go where Java's producer would put them. The topic's own limit decides what is too large.
            ("partitioner", "murmur2_random"),
            ("message.max.bytes", "100000000"),
            ("compression.codec", "lz4"),
            ("retry.backoff.ms", "20"),
        ];
        let fixed = [("enable.idempotence", "true"), ("delivery.report.only.error", "true")];
        let mut markers = to.clone();
        markers.topic = marker_topic.clone();
        let publisher = Closing::new(Self { producer: to.client(&defaults, &fixed)?, to, marker_topic });
        publisher.producer.init_transactions(WITHIN).map_err(|error| publisher.explain(error))?;
        Marker::read(&markers).map(|marker| (publisher, marker))
    }

    fn publish(&self, messages: &[[BinaryArray; 2]], marker: &Marker) -> Result<(), Failure> {
        let marker = serde_json::to_vec(marker).map_err(Failure::fault)?;
        let transaction = || {
            self.producer.begin_transaction()?;
            self.send(BaseRecord::to(&self.marker_topic).partition(0).key(MARKER_KEY).payload(&marker[..]))?;
            for (key, payload) in messages.iter().flat_map(|[keys, values]| keys.iter().zip(values)) {
                self.send(BaseRecord { key, payload, ..BaseRecord::to(&self.to.topic) })?;
            }
            // The commit would wait for these too, but a tenth of a second at a time.
            while self.producer.in_flight_count() > 0 {
                self.producer.poll(Duration::from_millis(1));
            }
            self.producer.commit_transaction(WITHIN)
        };
        transaction().map_err(|error| {
            // Left open, it would hold up the topic's readers until the next attempt.
            let failure = self.explain(error);
            let _ = self.producer.abort_transaction(WITHIN / 30);
            failure
        })
    }

    fn send(&self, mut record: BaseRecord<[u8], [u8]>) -> Result<(), KafkaError> {
        loop {
            match self.producer.send(record) {
                Err((KafkaError::MessageProduction(Code::QueueFull), again)) => record = again,
                sent => return sent.map_err(|(error, _)| error),
            }
            self.producer.poll(Duration::from_millis(1));
        }
    }

    fn explain(&self, error: KafkaError) -> Failure {
        self.producer.poll(Duration::from_millis(10));
        let error = self.producer.context().undelivered().unwrap_or(error);
        self.producer.context().explain(
            error.rdkafka_error_code(),
            &error.to_string(),
            &self.to.topic,
            &self.to.brokers,
        )
    }
}
