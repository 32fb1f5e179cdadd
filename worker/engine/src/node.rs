//! What a node must do.

use std::{sync::Arc, time::Duration};

use arrow::{array::RecordBatch, error::ArrowError};
use async_trait::async_trait;
use serde_json::Value;
use weir_crds::Failure;
use weir_formats::{Chunk, Decoded, Rows, csv::Frame};
use weir_ledger::{Resume, Source};

#[async_trait]
pub trait Reader: Send {
    /// Called once, first.
    async fn resume(&mut self, from: Resume) -> Result<(), Failure>;

    /// The next thing that happened. It never waits for input to arrive, but says [`Read::Idle`].
    async fn next(&mut self) -> Result<Read, Failure>;

    /// Fixes what belongs to the term: [`Read::Drained`] comes when that is read. What it returns comes back in
    /// [`Resume::cut`] after a crash.
    async fn cut(&mut self, cut: Cut) -> Result<Vec<Value>, Failure>;

    /// One more trigger has been accepted. Only a reader that takes triggers gets this call.
    fn trigger(&mut self) {}

    /// How many bytes of input are known and not yet read.
    fn backlog(&self) -> u64;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cut {
    /// All the input that has arrived, after looking once more.
    Complete,
    /// Only the file that is being read.
    Soonest,
}

pub enum Read {
    /// Whole records, how to decode them, and the reader's position after them.
    Chunk {
        chunk: Chunk,
        format: Arc<dyn Format>,
        position: Value,
    },
    SourceEnd(SourceEnd),
    /// An answer can differ when it is fetched again, so no checkpoint falls between a request's start and its end.
    RequestStart,
    Rows(Rows),
    RequestEnd {
        position: Value,
        was_triggered: bool,
    },
    /// Input is on its way; ask again at once.
    Busy,
    /// There is nothing to read now; ask again after this long.
    Idle(Duration),
    Drained,
    /// There will never be anything more.
    Ended,
}

/// A source that has been read to its end.
pub struct SourceEnd {
    pub source: Source,
    /// The bytes that were in no chunk.
    pub header_bytes: u64,
    /// Its columns that nothing takes.
    pub ignored_columns: Vec<String>,
}

/// Turns a source's bytes into rows.
pub trait Decoder: Send + Sync {
    /// How much of a source's start `open` needs to see.
    fn head_bytes(&self) -> usize;

    /// Reads what precedes the records. `is_all` says that the source ends with `head`. An error follows its name.
    fn open(&self, head: &[u8], is_all: bool) -> Result<Opened, String>;
}

pub struct Opened {
    pub format: Arc<dyn Format>,
    /// The offset at which the records start, and the line that is on.
    pub body: (usize, u64),
    pub ignored_columns: Vec<String>,
}

/// The shape of one source's records.
pub trait Format: Send + Sync {
    /// The whole records at the start of `bytes`, if there are any.
    fn frame(&self, bytes: &[u8], is_all: bool) -> Option<Frame>;

    /// About how many bytes a decoded row takes, however little text it had.
    fn row_bytes(&self) -> usize;

    /// Pure, so that chunks are decoded on every core.
    fn decode(&self, chunk: Chunk) -> Result<Decoded, ArrowError>;
}

/// Rows to rows. Pure, so that it runs on every core.
pub trait Transform: Send + Sync {
    fn apply(&self, rows: &Rows) -> Result<Decoded, ArrowError>;
}

/// Rows to rows, in their order, with state.
pub trait Operator: Send {
    fn process(&mut self, rows: &Rows) -> Result<Rows, ArrowError>;

    /// The whole state; no bytes if there is none.
    fn snapshot(&self) -> Result<Vec<u8>, ArrowError>;

    /// Called once, first, if there is a snapshot.
    fn restore(&mut self, snapshot: &[u8]) -> Result<(), ArrowError>;
}

/// Makes rows durable but invisible. The ledger publishes them.
#[async_trait]
pub trait Writer: Send {
    /// Called once, first. Output of earlier claims that comes after `sealed` is in no checkpoint, and can go.
    async fn resume(&mut self, log_id: &str, claim: u64, sealed: &str) -> Result<(), Failure>;

    /// Waits while the writer's buffers are full.
    async fn write(&mut self, batch: RecordBatch) -> Result<(), Failure>;

    /// Makes all that was written durable. Gives what to publish, and the writer's new `sealed`.
    async fn prepare(&mut self) -> Result<(Vec<Value>, String), Failure>;
}
