//! What a node must do.

use std::{sync::Arc, time::Duration};

use arrow::array::RecordBatch;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::Notify;
use weir_crds::Failure;
use weir_formats::{Decoded, Rows, Work};
use weir_ledger::{Found, Resume, Source, Tally};

#[async_trait]
pub trait Reader: Send {
    /// Called once, first. `from` has every worker's position and cut, however many there were, and the reader picks
    /// out its own share. It gives its position, which like every later one must hold all of that share.
    async fn resume(&mut self, from: Resume, share: Share) -> Result<Vec<Value>, Failure>;

    /// The next thing that happened. It never waits for input to arrive, but says [`Read::Idle`].
    async fn next(&mut self) -> Result<Read, Failure>;

    /// Fixes what belongs to the term: [`Read::Drained`] comes when that is read. What it returns comes back in
    /// [`Resume::cut`] after a crash.
    async fn cut(&mut self, cut: Cut) -> Result<Vec<Value>, Failure>;

    /// For a repair, which calls this instead of [`Reader::resume`].
    async fn holdings(&mut self) -> Result<Holdings, Failure> {
        Ok(Holdings::Unknown)
    }

    /// One more trigger has been accepted. Only a reader that takes triggers gets this call.
    fn trigger(&mut self) {}

    fn backlog(&self) -> Backlog {
        Backlog::default()
    }

    /// How each partition stands after what was last read. A reader that has just one need not say.
    fn standings(&self) -> Standings {
        Vec::new()
    }

    /// What ends a [`Read::Idle`] early.
    fn arrivals(&self) -> Option<Arc<Notify>> {
        None
    }

    /// Who is to hear of each position that is logged.
    fn acknowledger(&self) -> Option<Arc<dyn Acknowledge>> {
        None
    }
}

/// What a reader's source holds now.
pub enum Holdings {
    Files(Vec<Found>),
    /// Records that it can find by their time.
    Timed,
    Unknown,
}

#[async_trait]
pub trait Acknowledge: Send + Sync {
    /// It may wait a moment only if `is_last`, when the process is about to end.
    async fn acknowledge(&self, position: &[Value], is_last: bool);
}

/// One of a unit's workers. The leader is number 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share {
    pub index: usize,
    pub count: usize,
}

impl Share {
    /// Whether the partition or file with this number is dealt to this worker.
    pub fn has(self, number: u32) -> bool {
        number as usize % self.count == self.index
    }
}

/// What a worker writes under. Every later claim of a log has a higher number.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Claim {
    pub log_id: String,
    pub number: u64,
    pub share: Share,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    Behind,
    /// Its reader is caught up, but an operator on the way holds rows that are still to come.
    HeldUp,
    CaughtUp,
    Ended,
}

pub type Standings = Vec<(u32, Standing)>;

/// The input that is known and not yet read.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Backlog {
    pub bytes: u64,
    /// In offsets.
    pub lag: Option<u64>,
    /// The partitions or files that it lies in.
    pub shares: u64,
}

impl std::iter::Sum for Backlog {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        let lag = |sum: Self, part: Self| part.lag.map(|lag| lag + sum.lag.unwrap_or(0)).or(sum.lag);
        parts.fold(Self::default(), |sum, part| Self {
            bytes: sum.bytes + part.bytes,
            lag: lag(sum, part),
            shares: sum.shares + part.shares,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cut {
    /// All the input that has arrived, after looking once more.
    Complete,
    /// Only the file that is being read.
    Soonest,
}

impl Read {
    /// No records, but a count or a new position.
    pub fn passed(tally: Tally, position: Vec<Value>) -> Self {
        Self::Input { work: Work::none(), tally, position: Some(position) }
    }
}

pub enum Read {
    /// Records to decode, what the reader has counted of them, and its position after them unless they are part of a request.
    Input {
        work: Work,
        tally: Tally,
        position: Option<Vec<Value>>,
    },
    /// The records that follow are those of a file whose rows may be replaced one day.
    Labelled(Label),
    SourceEnd(SourceEnd),
    /// An answer can differ when it is fetched again, so no checkpoint falls between a request's start and its end.
    RequestStart,
    RequestEnd {
        position: Vec<Value>,
        was_triggered: bool,
    },
    /// Input is on its way; ask again at once.
    Busy,
    /// There is nothing to read now; ask again after this long.
    Idle(Duration),
    /// The source cannot be reached, and the reader is waiting for it; ask again at once.
    Outage(String),
    /// The source has ended a term of its own. The reader is asked for no more until it has been cut.
    Roll,
    Drained,
    /// There will be nothing more, unless a cut finds it.
    Ended,
}

pub struct Label {
    /// Letters and digits, which no other file of any unit has; or `None`, for a file whose rows cannot be.
    pub name: Option<String>,
    /// Its rows take the place of all that had this label. No checkpoint falls between this and the file's end.
    pub replaces: bool,
}

/// A source that has been read to its end.
pub struct SourceEnd {
    pub source: Source,
    /// The bytes that were not counted with any of its records.
    pub bytes_read: u64,
    /// Its columns that nothing takes.
    pub ignored_columns: Vec<String>,
    /// The reader's, after it.
    pub position: Vec<Value>,
}

impl SourceEnd {
    /// For a source that the log need not remember, and that a term does not list.
    pub fn unlisted(self) -> Read {
        Read::passed(Tally::of(self.bytes_read, self.ignored_columns), self.position)
    }
}

/// Rows to rows. Pure, so that it runs on every core.
pub trait Transform: Send + Sync {
    fn apply(&self, rows: &Rows) -> anyhow::Result<Decoded>;
}

/// Makes rows durable but invisible, for the ledger to publish; or with no destination, sends them at once.
#[async_trait]
pub trait Writer: Send {
    /// Called once, first. A worker's output of earlier claims that comes after its seal is in no checkpoint, and can go.
    async fn resume(&mut self, _claim: &Claim, _seals: &[String]) -> Result<(), Failure> {
        Ok(())
    }

    /// It applies to the rows that follow, until the next call. Only a table's writer gets it.
    async fn label(&mut self, _label: &Label) -> Result<(), Failure> {
        Ok(())
    }

    /// Waits while the writer's buffers are full.
    async fn write(&mut self, batch: RecordBatch) -> Result<(), Failure>;

    /// Makes all that was written durable. Gives what to publish, and the writer's new seal.
    async fn prepare(&mut self) -> Result<(Vec<Value>, String), Failure> {
        Ok(Default::default())
    }
}
