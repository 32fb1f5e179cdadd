//! From a chunk to a batch for each writer.

use std::sync::Arc;

use arrow::{array::RecordBatch, error::ArrowError};
use weir_crds::Failure;
use weir_formats::{BadRecord, Decoded, Rows};
use weir_ledger::Tally;

use crate::{node::Transform, operators::Operators};

/// A node that takes rows, and what follows it.
#[derive(Clone)]
pub enum Branch {
    Transform {
        node: Arc<str>,
        transform: Arc<dyn Transform>,
        next: Arc<[Branch]>,
    },
    /// Runs the operator with this number.
    Operator {
        number: usize,
        next: Arc<[Branch]>,
    },
    /// Hands rows to the output with this number.
    Write(usize),
}

pub(crate) struct Flow {
    /// The name of the first node that gives rows.
    pub first: Arc<str>,
    pub branches: Arc<[Branch]>,
}

/// What became of one chunk.
#[derive(Default)]
pub(crate) struct Flowed {
    pub tally: Tally,
    pub batches: Vec<(usize, RecordBatch)>,
    /// Each with the node that found it.
    pub bad: Vec<(Arc<str>, BadRecord)>,
    /// Rows that have reached an operator, and must wait there for the chunks before them.
    waiting: Vec<(usize, Rows, Arc<[Branch]>)>,
}

impl Flow {
    /// `tally` is what the reader has counted.
    pub fn run(&self, decoded: Result<Decoded, ArrowError>, mut tally: Tally) -> Result<Flowed, Failure> {
        let mut decoded = decoded.map_err(|error| Failure::fault(error).during(&self.first))?;
        tally.rows_read = (decoded.rows.batch.num_rows() + decoded.bad.len()) as u64;
        tally.ignore(decoded.ignored.drain(..));
        let mut flowed = Flowed { tally, ..Flowed::default() };
        flowed.pass_on(&self.first, decoded, &self.branches)?;
        Ok(flowed)
    }
}

impl Flowed {
    pub fn is_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Takes the rows that wait at operators the rest of their way.
    pub fn operate(&mut self, operators: &mut Operators) -> Result<(), Failure> {
        while self.is_waiting() {
            for (number, rows, next) in std::mem::take(&mut self.waiting) {
                let rows = operators.process(number, &rows)?;
                next.iter().try_for_each(|branch| self.enter(branch, &rows))?;
            }
        }
        Ok(())
    }

    fn pass_on(&mut self, node: &Arc<str>, Decoded { rows, bad, .. }: Decoded, next: &[Branch]) -> Result<(), Failure> {
        self.bad.extend(bad.into_iter().map(|record| (node.clone(), record)));
        next.iter().try_for_each(|branch| self.enter(branch, &rows))
    }

    fn enter(&mut self, branch: &Branch, rows: &Rows) -> Result<(), Failure> {
        match branch {
            _ if rows.batch.num_rows() == 0 => {}
            Branch::Write(output) => self.batches.push((*output, rows.batch.clone())),
            Branch::Operator { number, next } => self.waiting.push((*number, rows.clone(), next.clone())),
            Branch::Transform { node, transform, next } => {
                let decoded = transform.apply(rows).map_err(|error| Failure::fault(error).during(node))?;
                self.pass_on(node, decoded, next)?;
            }
        }
        Ok(())
    }
}
