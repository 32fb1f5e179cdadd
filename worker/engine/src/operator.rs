//! What a node with state must do.

use std::sync::Arc;

use anyhow::Result;
use arrow::array::RecordBatch;
use serde::{Deserialize, Serialize};
use weir_formats::{BadRecord, Decoded, Rows};

use crate::node::Standing;
pub use crate::state::{Part, Saved};

/// Takes rows one batch at a time, in their order.
pub trait Operator: Send {
    fn process(&mut self, from: Stream, rows: &Rows, turn: &mut Turn) -> Result<()>;

    /// Gives what has become due. It comes after rows, and a few times a second without any. `true` asks to be called
    /// again once that has been written, and no checkpoint falls in between.
    fn advance(&mut self, _: &mut Turn) -> Result<bool> {
        Ok(false)
    }

    /// The rows that it has taken, and has yet to answer for.
    fn held(&self) -> u64 {
        0
    }

    /// The memory that its state takes.
    fn size(&self) -> usize;

    /// The flow waits for this, so heavy work belongs in a [`Part::later`].
    fn save(&mut self) -> Result<Saved>;

    /// Replaces all its state. Called first.
    fn restore(&mut self, saved: Saved) -> Result<()>;

    /// For a term that is a batch of its own. A table to look up is kept, since its reader does not read it again.
    fn start_afresh(&mut self) -> Result<()> {
        self.restore(Saved::default())
    }
}

/// Rows that are in an order of their own: one partition's, by one way through the graph.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Stream {
    /// Which of the node's inputs they come by.
    pub side: u8,
    pub inlet: u32,
    pub partition: u32,
}

/// What an operator is told in one call, and what it gives.
#[derive(Default)]
pub struct Turn {
    /// In nanoseconds since 1970.
    pub now: i64,
    /// Only when advancing: how each stream stands, and whether all have ended.
    pub streams: Vec<(Stream, Standing)>,
    pub has_ended: bool,
    /// The unit's state has taken half of its memory.
    pub is_pressed: bool,
    /// The stream that the operator would have read before the others.
    pub slowest: Option<Stream>,
    pub late: Vec<BadRecord>,
    pub(crate) given: Vec<(Stream, Decoded)>,
    pub(crate) node: Arc<str>,
    pub(crate) rows_made: u64,
}

impl Turn {
    /// Gives rows in place of some that came by this stream.
    pub fn pass_on(&mut self, stream: Stream, rows: impl Into<Decoded>) {
        self.given.push((stream, rows.into()));
    }

    /// Gives rows of its own.
    pub fn give(&mut self, batch: RecordBatch) {
        let rows = self.numbered(batch);
        self.pass_on(Stream::default(), rows);
    }

    /// For rows that no longer have records to be named by.
    pub fn numbered(&mut self, batch: RecordBatch) -> Rows {
        let first = self.rows_made + 1;
        self.rows_made += batch.num_rows() as u64;
        Rows::of_batch(batch, format!("the rows of `{}`", self.node).into(), first)
    }

    /// Gives up on some rows, and returns the others.
    pub fn refuse(&mut self, rows: &Rows, refused: Vec<(usize, Arc<str>)>) -> Result<Rows> {
        let Decoded { rows, bad, ignored } = rows.refuse(refused)?;
        if !bad.is_empty() {
            let none = self.numbered(rows.batch.slice(0, 0));
            self.pass_on(Stream::default(), Decoded { rows: none, bad, ignored });
        }
        Ok(rows)
    }
}
