//! Where a worker stands in each of its partitions. It does no I/O.

use std::{
    collections::BTreeMap,
    ops::Range,
    sync::LazyLock,
    time::{Duration, Instant},
};

use prometheus::{IntGaugeVec, register_int_gauge_vec};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use weir_crds::{
    Failure, Offsets,
    node::{ReadKafka, StartAt},
};
use weir_engine::{
    UnitName,
    node::{Cut, Share, Standing, Standings},
};
use weir_ledger::Resume;

use crate::client::Survey;

const STALLED_AFTER: Duration = Duration::from_secs(30);

static LAG: LazyLock<IntGaugeVec> = LazyLock::new(|| {
    let (labels, help) = (["namespace", "pipeline", "unit", "partition"], "Offsets of a partition not yet read.");
    register_int_gauge_vec!("weir_kafka_lag", help, &labels).expect("the metric is registered once")
});

/// One worker's, as the log holds it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Position {
    pub topic: String,
    topic_id: String,
    /// Each partition, and the next offset to read.
    pub offsets: Vec<(i32, i64)>,
    has_read: bool,
}

#[derive(Clone, Copy)]
pub struct Place {
    pub next: i64,
    /// No offset from here on is read for now; and whether the client has gone past it, and must come back.
    pub limit: i64,
    pub has_overrun: bool,
    /// The broker has said that nothing more can be read for now.
    pub is_at_end: bool,
}

struct Partition {
    place: Place,
    /// No offset from here on is ever read.
    bound: i64,
    /// The end at the last survey, and since when there has been no progress towards it.
    end: i64,
    behind_since: Option<Instant>,
}

impl Partition {
    fn standing(&self) -> Standing {
        match self.place {
            Place { next, .. } if next >= self.bound => Standing::Ended,
            Place { is_at_end: true, has_overrun: false, .. } => Standing::CaughtUp,
            Place { next, has_overrun: false, .. } if next >= self.end => Standing::CaughtUp,
            _ => Standing::Behind,
        }
    }
}

pub struct Partitions {
    options: ReadKafka,
    unit: UnitName,
    share: Share,
    topic_id: String,
    has_read: bool,
    /// Where partitions start that have not been taken up yet. Any other starts at its oldest message.
    starts: BTreeMap<i32, i64>,
    own: BTreeMap<i32, Partition>,
    has_begun: bool,
    /// The offset that each partition must reach for the term that has been rolled.
    cut: Option<BTreeMap<i32, i64>>,
}

impl Partitions {
    pub fn new(options: &ReadKafka, unit: &UnitName) -> Self {
        let (topic_id, has_read, starts, own, has_begun, cut) = Default::default();
        let (options, unit, share) = (options.clone(), unit.clone(), Share { index: 0, count: 1 });
        Self { options, unit, share, topic_id, has_read, starts, own, has_begun, cut }
    }

    /// [`Partitions::follow`] comes next. `at_time` has each partition's offset for a start at a time.
    pub fn resume(&mut self, from: Resume, share: Share, now: &Survey, at_time: &[Option<i64>]) -> Result<(), Failure> {
        let is_later = !starts_at_oldest(&from) && (from.reset_to.is_some() || self.options.offset != StartAt::Start);
        let other_kind = |_| Resume::of_another_kind();
        let logged: Vec<Position> = serde_json::from_value(from.position.into()).map_err(other_kind)?;
        let cut = from.cut.map(|cut| serde_json::from_value::<Vec<_>>(cut.into())).transpose().map_err(other_kind)?;
        self.cut = cut.map(BTreeMap::from_iter);
        (self.share, self.topic_id) = (share, now.id.clone());
        self.has_read = logged.iter().any(|position| position.has_read);
        self.starts = logged.iter().flat_map(|position| position.offsets.iter().copied()).collect();
        let is_same = |was: &&Position| was.topic == self.options.topic && is_same_id(&was.topic_id, &now.id);
        let has_shrunk = self.starts.last_key_value().is_some_and(|(last, _)| *last as usize >= now.partitions.len());
        if has_shrunk && logged.iter().all(|was| !now.id.is_empty() && was.topic_id == now.id) {
            return Err(Failure::Transient(format!(
                "a broker does not know every partition of topic {}",
                self.options.topic
            )));
        }
        if let Some(was) = logged.iter().find(|was| !is_same(was) || has_shrunk) {
            let stopped = self.starts.iter().map(|(partition, next)| (*partition, *next));
            self.allow_gap(match was.topic == self.options.topic {
                true => self.recreated(stopped),
                false => format!("the unit has been reading topic {}, and now names {}", was.topic, self.options.topic),
            })?;
            self.starts.clear();
            self.cut.iter_mut().for_each(BTreeMap::clear);
        } else if logged.is_empty() && is_later {
            let start =
                |(number, held): (usize, &Range<i64>)| at_time.get(number).copied().flatten().unwrap_or(held.end);
            self.starts = (0..).zip(now.partitions.iter().enumerate().map(start)).collect();
        }
        Ok(())
    }

    fn recreated(&self, stopped: impl Iterator<Item = (i32, i64)>) -> String {
        let unread = stopped.take(8).map(|(partition, next)| format!("partition {partition} from offset {next}"));
        let (topic, unread) = (&self.options.topic, unread.collect::<Vec<_>>().join(", "));
        format!("topic {topic} has been recreated, or is another cluster's, so what the old one had is lost: {unread}")
    }

    /// With `allowGaps`, a gap is only ever stepped over when the reader starts.
    fn allow_gap(&self, gap: String) -> Result<(), Failure> {
        match (self.options.allow_gaps, self.has_begun) {
            (false, _) => Err(Failure::Fault(format!("{gap}. To carry on with what it holds, set `allowGaps: true`"))),
            (true, true) => Err(Failure::Transient(gap)),
            (true, false) => {
                tracing::warn!(unit = %self.unit, "{gap}");
                Ok(())
            }
        }
    }

    /// Gives the partitions that are new to this worker, and where each starts.
    pub fn follow(&mut self, survey: &Survey) -> Result<Vec<(i32, i64)>, Failure> {
        if !is_same_id(&self.topic_id, &survey.id) {
            self.allow_gap(self.recreated(self.own.iter().map(|(number, it)| (*number, it.place.next))))?;
        }
        let (mut new, share, is_bounded) = (Vec::new(), self.share, self.options.until.is_some());
        for (number, held) in (0..).zip(&survey.partitions).filter(|(number, _)| share.has(*number as u32)) {
            if !(self.own.contains_key(&number) || (is_bounded && self.has_begun)) {
                let next = self.checked_start(number, self.starts.get(&number).copied(), held)?;
                let bound = if is_bounded { held.end } else { i64::MAX };
                let place = Place { next, limit: bound, has_overrun: false, is_at_end: false };
                self.own.insert(number, Partition { place, bound, end: held.end, behind_since: None });
                new.push((number, next));
            }
            let Some(Partition { place, bound, end, behind_since }) = self.own.get_mut(&number) else { continue };
            // A survey that was slow in coming may be older than the last.
            *end = held.end.min(*bound).max(*end);
            *behind_since =
                (*end > place.next && !place.has_overrun).then(|| behind_since.unwrap_or_else(Instant::now));
            let lag = (*end - place.next).max(0);
            self.with_labels(number, |labels| LAG.with_label_values(labels).set(lag));
        }
        self.has_begun = true;
        Ok(new)
    }

    /// Says why a partition that is being read cannot be, if its offsets are the cause.
    pub fn check_offsets(&self, survey: &Survey) -> Result<(), Failure> {
        let mut held =
            self.own.iter().filter_map(|(number, it)| Some((number, it, survey.partitions.get(*number as usize)?)));
        held.try_for_each(|(number, it, held)| self.checked_start(*number, Some(it.place.next), held).map(drop))
    }

    fn checked_start(&self, partition: i32, next: Option<i64>, held: &Range<i64>) -> Result<i64, Failure> {
        let (place, Range { start, end }) =
            (format!("topic {}, partition {partition}", self.options.topic), held.clone());
        let gap = match next.unwrap_or(start) {
            next if next < start => format!("{place}: offsets {next} to {} expired before they were read", start - 1),
            next if next > end => {
                format!(
                    "{place} has lost offsets {end} to {}, which were read: it was truncated or recreated",
                    next - 1
                )
            }
            next => return Ok(next),
        };
        // The same topic, cut short, still starts with what has been read.
        self.allow_gap(gap).map(|()| if next > Some(end) && !self.topic_id.is_empty() { end } else { start })
    }

    fn with_labels(&self, partition: i32, act: impl FnOnce(&[&str])) {
        act(&[&self.unit.namespace, &self.unit.pipeline, &self.unit.unit, &partition.to_string()]);
    }

    /// By partition. What lies past a cut is left for the next term.
    pub fn places(&self) -> Vec<Option<Place>> {
        let count = self.own.last_key_value().map_or(0, |(last, _)| last + 1);
        let place = |number| {
            let Partition { place, bound, .. } = self.own.get(&number)?;
            let limit = self.cut.as_ref().map_or(*bound, |cut| cut.get(&number).map_or(0, |end| *end.min(bound)));
            Some(Place { limit, ..*place })
        };
        (0..count).map(place).collect()
    }

    /// Gives the offsets that were passed.
    pub fn move_to(&mut self, places: Vec<Option<Place>>) -> Vec<Offsets> {
        let mut passed = Vec::new();
        for (number, partition) in &mut self.own {
            let Some(Some(place)) = places.get(*number as usize) else { continue };
            if place.next > partition.place.next {
                passed.push(Offsets { partition: *number, from: partition.place.next, to: place.next });
                partition.behind_since = None;
            }
            partition.place = *place;
        }
        passed
    }

    /// True just once in a unit's life.
    pub fn note_first_messages(&mut self) -> bool {
        !std::mem::replace(&mut self.has_read, true)
    }

    pub fn position(&self) -> Vec<Value> {
        let offsets = self.own.iter().map(|(number, partition)| (*number, partition.place.next)).collect();
        let (topic, topic_id) = (self.options.topic.clone(), self.topic_id.clone());
        vec![json!(Position { topic, topic_id, offsets, has_read: self.has_read })]
    }

    pub fn cut(&mut self, cut: Cut) -> Vec<Value> {
        let ends = self.own.iter().filter(|_| cut == Cut::Complete).map(|(number, partition)| (*number, partition.end));
        self.cut.insert(ends.collect()).iter().map(|end| json!(end)).collect()
    }

    /// Once the cut has been reached: the partitions that the client must go back in, and to where.
    pub fn end_drain(&mut self) -> Option<Vec<(i32, i64)>> {
        let is_reached = |(number, end): (&i32, &i64)| {
            self.own.get(number).is_none_or(|partition| partition.place.next >= partition.end.min(*end))
        };
        self.cut.take_if(|cut| cut.iter().all(is_reached))?;
        let overrun = |(number, Partition { place, behind_since, .. }): (&i32, &mut Partition)| {
            *behind_since = None;
            std::mem::take(&mut place.has_overrun).then_some((*number, place.next))
        };
        Some(self.own.iter_mut().filter_map(overrun).collect())
    }

    pub fn count(&self) -> usize {
        self.own.len()
    }

    pub fn is_shared(&self) -> bool {
        self.share.count > 1
    }

    pub fn have_ended(&self) -> bool {
        self.options.until.is_some() && self.own.values().all(|partition| partition.place.next >= partition.bound)
    }

    pub fn are_caught_up(&self) -> bool {
        self.own.values().all(|partition| partition.place.is_at_end || partition.place.next >= partition.end)
    }

    pub fn standings(&self) -> Standings {
        self.own.iter().map(|(number, partition)| (*number as u32, partition.standing())).collect()
    }

    pub fn lag(&self) -> u64 {
        self.own.values().map(|partition| (partition.end - partition.place.next).max(0) as u64).sum()
    }

    /// A partition that has long been behind without moving, and its offset. It is given again only after as long.
    pub fn stalled(&mut self, now: Instant) -> Option<(i32, i64)> {
        self.own.iter_mut().find_map(|(number, partition)| {
            partition
                .behind_since
                .take_if(|since| now - *since > STALLED_AFTER)
                .map(|_| (*number, partition.place.next))
        })
    }
}

/// A reset to the start takes in even messages that have no time.
pub fn starts_at_oldest(from: &Resume) -> bool {
    from.reset_to.is_some_and(|time| time.timestamp() == 0)
}

/// An old broker gives no ids.
fn is_same_id(one: &str, other: &str) -> bool {
    one == other || one.is_empty() || other.is_empty()
}

impl Drop for Partitions {
    fn drop(&mut self) {
        self.own.keys().for_each(|number| self.with_labels(*number, |labels| drop(LAG.remove_label_values(labels))));
    }
}
