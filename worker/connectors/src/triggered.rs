//! The reader behind every node that fetches an answer: once, on request, or on a schedule.

use std::{ops::Range, time::Duration};

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use futures::{TryStreamExt, stream::BoxStream};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use weir_crds::{Failure, ReadWhen};
use weir_engine::node::{Cut, Read, Reader, Share};
use weir_formats::Work;
use weir_ledger::{Resume, Tally};

/// How long the reader waits for an answer's next rows before it looks for a roll or a trigger.
const ATTENTION: Duration = Duration::from_millis(50);

/// About how much of an answer is decoded at a time.
pub(crate) const PIECE_BYTES: usize = 1 << 20;

/// An answer's pieces, each with what has been counted of it.
pub type Answer = BoxStream<'static, Result<(Work, Tally), Failure>>;

pub trait Fetch: Send {
    fn fetch(&self) -> Answer;
}

pub struct TriggeredReader {
    fetch: Box<dyn Fetch>,
    when: ReadWhen,
    /// What the first read is counted from. It is logged, so that a restart cannot put that read off.
    started: DateTime<Utc>,
    /// When the last read that nobody triggered began. It is the reader's position.
    last: Option<DateTime<Utc>>,
    /// The numbers of the triggers that have yet to be served.
    triggers: Range<u64>,
    request: Option<Request>,
    /// What the term that has been rolled must still wait for.
    owed: Option<Owed>,
}

struct Request {
    answer: Answer,
    /// When it began, unless a trigger asked for it.
    scheduled: Option<DateTime<Utc>>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Owed {
    /// Every trigger below this number.
    triggers: u64,
    /// And a scheduled read that begins no earlier than this.
    scheduled: Option<DateTime<Utc>>,
}

impl TriggeredReader {
    pub fn new(fetch: Box<dyn Fetch>, when: ReadWhen) -> Self {
        Self { fetch, when, started: Utc::now(), last: None, triggers: 0..0, request: None, owed: None }
    }

    /// When a read next falls due by itself. Times that were missed come to one read.
    fn due(&self) -> Result<Option<DateTime<Utc>>, Failure> {
        match (&self.when, self.last) {
            (ReadWhen::Api, _) | (ReadWhen::Once, Some(_)) => Ok(None),
            (ReadWhen::Scheduled(schedule), last) if last.is_some() || schedule.cron.is_some() => {
                schedule.next_after(last.unwrap_or(self.started)).map(Some).map_err(Failure::Fault)
            }
            _ => Ok(Some(self.started)),
        }
    }

    fn begin(&mut self, scheduled: Option<DateTime<Utc>>) -> Read {
        self.request = Some(Request { answer: self.fetch.fetch(), scheduled });
        Read::RequestStart
    }
}

#[async_trait]
impl Reader for TriggeredReader {
    async fn resume(&mut self, from: Resume, _: Share) -> Result<Vec<Value>, Failure> {
        let other_kind = |_| Resume::of_another_kind();
        self.last = serde_json::from_value(from.position.first().cloned().unwrap_or_default()).map_err(other_kind)?;
        // A reader that has joined the unit since it was rolled owes nothing.
        self.owed = from
            .cut
            .map(|cut| cut.into_iter().next().map_or(Ok(Owed::default()), serde_json::from_value))
            .transpose()
            .map_err(other_kind)?;
        (self.started, self.triggers) = (self.started.min(from.since), from.triggers);
        Ok(from.position)
    }

    async fn next(&mut self) -> Result<Read, Failure> {
        if let Some(request) = &mut self.request {
            let Ok(piece) = tokio::time::timeout(ATTENTION, request.answer.try_next()).await else {
                return Ok(Read::Busy);
            };
            if let Some((work, tally)) = piece? {
                return Ok(Read::Input { work, tally, position: None });
            }
            let was_triggered = request.scheduled.is_none();
            (self.last, self.request) = (request.scheduled.or(self.last), None);
            self.triggers.start += u64::from(was_triggered);
            return Ok(Read::RequestEnd {
                position: self.last.iter().map(|last| json!(last)).collect(),
                was_triggered,
            });
        }
        let (now, due) = (Utc::now(), self.due()?);
        let owed = self.owed.unwrap_or(Owed { triggers: self.triggers.end, scheduled: due.filter(|due| *due <= now) });
        Ok(match (owed.scheduled.filter(|owed| self.last < Some(*owed)), due) {
            _ if self.triggers.start < owed.triggers => self.begin(None),
            (Some(owed), _) => self.begin(Some(now.max(owed))),
            _ if self.owed.take().is_some() => Read::Drained,
            (_, None) if self.when == ReadWhen::Once => Read::Ended,
            (_, due) => Read::Idle(due.map_or(Duration::MAX, |due| (due - now).to_std().unwrap_or_default())),
        })
    }

    async fn cut(&mut self, cut: Cut) -> Result<Vec<Value>, Failure> {
        let running = self.request.as_ref().map(|request| request.scheduled);
        let owed = match cut {
            Cut::Complete => {
                Owed { triggers: self.triggers.end, scheduled: self.due()?.filter(|due| *due <= Utc::now()) }
            }
            Cut::Soonest => {
                Owed { triggers: self.triggers.start + u64::from(running == Some(None)), scheduled: running.flatten() }
            }
        };
        Ok(vec![json!(self.owed.insert(owed))])
    }

    fn trigger(&mut self) {
        self.triggers.end += 1;
    }
}
