//! How a topic stands.

use std::{ops::Range, time::Duration};

use rdkafka::{Offset, TopicPartitionList, consumer::Consumer};
use weir_crds::Failure;

use super::{
    Connection,
    native::{Client, describe},
};

const ANSWER_WITHIN: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub struct Survey {
    pub id: String,
    /// The offsets that each partition holds.
    pub partitions: Vec<Range<i64>>,
}

/// A client that sees past open transactions. At `read_committed`, one of those would hide the committed messages
/// behind it, and a roll would leave them out.
pub struct Probe {
    client: Client,
    pub to: Connection,
}

impl Probe {
    pub fn new(to: Connection) -> Result<Self, Failure> {
        Ok(Self { client: to.client(&[], &[("isolation.level", "read_uncommitted")])?, to })
    }

    pub fn survey(&self) -> Result<Survey, Failure> {
        let (id, count) = describe(&self.client, &self.to, ANSWER_WITHIN)?;
        let (starts, ends) = (self.offsets_at(Offset::Beginning, count)?, self.offsets_at(Offset::End, count)?);
        let range = |(start, end)| Option::zip(start, end).map(|(start, end)| start..end);
        let partitions = starts.into_iter().zip(ends).map(range).collect::<Option<_>>();
        let leaderless = || Failure::Transient(format!("cannot reach every partition of topic {}", self.to.topic));
        Ok(Survey { id, partitions: partitions.ok_or_else(leaderless)? })
    }

    /// For each partition, the first offset at an end or a time, if it has one.
    pub fn offsets_at(&self, when: Offset, count: i32) -> Result<Vec<Option<i64>>, Failure> {
        self.offsets_by(&self.client, when, count)
    }

    /// Likewise, as another client sees them.
    pub fn offsets_by(&self, client: &Client, when: Offset, count: i32) -> Result<Vec<Option<i64>>, Failure> {
        let (Connection { topic, brokers, .. }, mut asked) = (&self.to, TopicPartitionList::new());
        asked.add_partition_range(topic, 0, count - 1);
        let found = asked.set_all_offsets(when).and_then(|()| client.offsets_for_times(asked, ANSWER_WITHIN));
        // A partition that has only just been made, or is changing its leader, is not yet known: so no code is a fault.
        let failed =
            |error: rdkafka::error::KafkaError| client.context().explain(None, &error.to_string(), topic, brokers);
        let found = found.map_err(failed)?;
        let mut offsets = vec![None; count as usize];
        for entry in found.elements() {
            entry.error().map_err(failed)?;
            if let (Some(place), Offset::Offset(offset)) = (offsets.get_mut(entry.partition() as usize), entry.offset())
            {
                *place = Some(offset);
            }
        }
        Ok(offsets)
    }
}
