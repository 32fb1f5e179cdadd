//! From a chunk to a batch for each writer.

use std::{collections::VecDeque, sync::Arc};

use arrow::{array::RecordBatch, error::ArrowError};
use weir_crds::Failure;
use weir_formats::{BadRecord, Decoded, Rows};
use weir_ledger::Tally;

use crate::node::Transform;

/// A node that takes rows, and what follows it. A node that rows reach in two ways is in two branches.
#[derive(Clone)]
pub enum Branch {
    /// Runs the transform with this number.
    Transform { node: Arc<str>, number: usize, next: Arc<[Branch]> },
    /// Hands rows to the operator with this number. Its inlet says what follows.
    Operator { number: usize, inlet: usize },
    /// Hands rows to the output with this number.
    Write(usize),
    /// Counts the rows as those of this node.
    Count(Arc<str>),
}

/// One of a unit's readers, and where its rows go.
#[derive(Clone)]
pub struct Intake {
    pub reader: String,
    /// The name of the first node that gives rows, and the nodes that it feeds.
    pub first: Arc<str>,
    pub branches: Arc<[Branch]>,
    /// At most one of a unit's does.
    pub takes_triggers: bool,
}

#[derive(Clone)]
pub(crate) struct Flow {
    pub transforms: Arc<[Arc<dyn Transform>]>,
    /// Operators tell partitions apart.
    pub splits: bool,
}

/// What became of one chunk.
#[derive(Default)]
pub(crate) struct Flowed {
    pub tally: Tally,
    pub batches: Vec<(usize, RecordBatch)>,
    /// Each with the node that found it.
    pub bad: Vec<(Arc<str>, BadRecord)>,
    pub late: Vec<(Arc<str>, BadRecord)>,
    /// The rows and bytes that nodes gave.
    pub counts: Vec<(Arc<str>, usize, usize)>,
    /// Rows that have reached an operator, and must wait there for the chunks before them.
    pub waiting: VecDeque<Waiting>,
}

pub(crate) struct Waiting {
    pub operator: usize,
    pub inlet: usize,
    pub partition: u32,
    pub rows: Rows,
}

pub(crate) fn fault(node: &str, error: anyhow::Error) -> Failure {
    Failure::Fault(format!("{node}: {error:#}"))
}

impl Flow {
    /// `tally` is what the reader has counted.
    pub fn run(
        &self,
        intake: &Intake,
        decoded: Result<Decoded, ArrowError>,
        mut tally: Tally,
    ) -> Result<Flowed, Failure> {
        let decoded = decoded.map_err(|error| fault(&intake.first, error.into()))?;
        tally.rows_read = (decoded.rows.batch.num_rows() + decoded.bad.len()) as u64;
        // A reader that gives rows by itself is counted like any other node.
        let read = (*intake.first != intake.reader)
            .then(|| (intake.reader.as_str().into(), tally.rows_read as usize, tally.bytes_read as usize));
        let mut flowed = Flowed { tally, counts: Vec::from_iter(read), ..Flowed::default() };
        let rows = flowed.sift(&intake.first, decoded);
        for (partition, rows) in if self.splits { rows.by_partition() } else { vec![(0, rows)] } {
            self.enter(&intake.branches, partition, &rows, &mut flowed)?;
        }
        Ok(flowed)
    }

    pub fn enter(&self, branches: &[Branch], partition: u32, rows: &Rows, flowed: &mut Flowed) -> Result<(), Failure> {
        for branch in branches.iter().filter(|_| rows.batch.num_rows() > 0) {
            match *branch {
                Branch::Write(output) => flowed.batches.push((output, rows.batch.clone())),
                Branch::Count(ref node) => {
                    let bytes = rows.batch.columns().iter().map(|it| it.to_data().get_slice_memory_size().unwrap_or(0));
                    flowed.counts.push((node.clone(), rows.batch.num_rows(), bytes.sum()));
                }
                Branch::Operator { number, inlet } => {
                    flowed.waiting.push_back(Waiting { operator: number, inlet, partition, rows: rows.clone() })
                }
                Branch::Transform { ref node, number, ref next } => {
                    let decoded = self.transforms[number].apply(rows).map_err(|error| fault(node, error))?;
                    let rows = flowed.sift(node, decoded);
                    self.enter(next, partition, &rows, flowed)?;
                }
            }
        }
        Ok(())
    }
}

impl Flowed {
    /// Keeps what a node has set aside.
    pub fn sift(&mut self, node: &Arc<str>, Decoded { rows, bad, ignored }: Decoded) -> Rows {
        self.tally.ignore(ignored.into_iter());
        self.bad.extend(bad.into_iter().map(|record| (node.clone(), record)));
        rows
    }
}
