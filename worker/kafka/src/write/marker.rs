//! The record, in a compacted topic of its own, of how much of a unit's log has been published.

use std::time::{Duration, Instant};

use rdkafka::{
    admin::{AdminClient, AdminOptions, NewTopic, TopicReplication},
    consumer::Consumer,
    error::RDKafkaErrorCode as Code,
};
use serde::{Deserialize, Serialize};
use weir_crds::{Failure, read_stored};

use crate::{
    Connection,
    client::{Closing, Fetcher, Probe, Troubles, attend},
};

const FORMAT: u32 = 1;
const WITHIN: Duration = Duration::from_secs(20);
/// How many offsets from the end are read at first. Aborted transactions may call for more.
const FIRST_TAIL: i64 = 64;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Marker {
    format: u32,
    pub log_id: String,
    /// The last entry whose files are all published.
    pub entry: Option<u64>,
    /// A later one, and how many of its files are.
    pub partly: Option<(u64, usize)>,
}

impl Marker {
    pub fn new(log_id: &str) -> Self {
        Self { format: FORMAT, log_id: log_id.into(), entry: None, partly: None }
    }

    /// The latest one that was committed. It blocks, and makes the topic if need be.
    pub fn read(to: &Connection) -> Result<Option<Self>, Failure> {
        let (probe, started) = (Closing::new(Probe::new(to.clone())?), Instant::now());
        let mut survey = probe.survey();
        if matches!(survey, Err(Failure::Fault(_))) {
            create(to)?;
        }
        // A new topic takes a moment to be known.
        while survey.is_err() && started.elapsed() < WITHIN / 4 {
            std::thread::sleep(Duration::from_millis(50));
            survey = probe.survey();
        }
        let (held, mut tail) = (survey?.partitions.first().cloned().unwrap_or_default(), FIRST_TAIL);
        let mut until = held.end;
        while until > held.start {
            let from = held.start.max(until - tail);
            if let Some(bytes) = last_within(to, from..until)? {
                let unread = |cause| Failure::Fault(format!("cannot read the marker in topic {}: {cause}", to.topic));
                return read_stored(&bytes, FORMAT).map(Some).map_err(unread);
            }
            (until, tail) = (from, tail * FIRST_TAIL);
        }
        Ok(None)
    }
}

fn create(to: &Connection) -> Result<(), Failure> {
    let admin: AdminClient<Troubles> = to.client(&[], &[])?;
    let topic = NewTopic::new(&to.topic, 1, TopicReplication::Fixed(-1));
    let topic = topic.set("cleanup.policy", "compact").set("segment.bytes", "4194304");
    let created = admin.create_topics([&topic], &AdminOptions::new().request_timeout(Some(WITHIN)));
    let code = match futures::executor::block_on(created).map(|mut outcomes| outcomes.pop()) {
        Ok(Some(Err((_, code)))) if code != Code::TopicAlreadyExists => Some(code),
        Ok(_) => return Ok(()),
        Err(error) => error.rdkafka_error_code(),
    };
    let detail = format!("it is Weir's marker topic, and making it gave {}", code.unwrap_or(Code::Unknown));
    Err(admin.inner().context().explain(code, &detail, &to.topic, &to.brokers))
}

fn last_within(to: &Connection, offsets: std::ops::Range<i64>) -> Result<Option<Vec<u8>>, Failure> {
    let fetcher = Closing::new(Fetcher::new(to, &to.topic, &[("isolation.level", "read_committed")])?);
    fetcher.add(&to.topic, &[(0, offsets.start)])?;
    let (started, mut next, mut last, mut error) = (Instant::now(), offsets.start, None, None);
    while next < offsets.end {
        attend(&fetcher.client)?;
        fetcher.poll(1000, Duration::from_millis(10), |fetched| match fetched.error() {
            None => (next, last) = (fetched.offset() + 1, fetched.value().map(Vec::from)),
            Some(Code::PartitionEOF) => next = fetched.offset(),
            Some(code) => error = Some(code),
        });
        if let Some(code) = error.or((started.elapsed() > WITHIN).then_some(Code::OperationTimedOut)) {
            return Err(fetcher.client.context().explain(Some(code), &code.to_string(), &to.topic, &to.brokers));
        }
    }
    Ok(last)
}
