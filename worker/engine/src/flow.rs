//! From a chunk to a batch for each writer.

use std::sync::Arc;

use arrow::array::RecordBatch;
use weir_crds::Failure;
use weir_formats::{BadRecord, Chunk, Decoded, Rows};

use crate::{
    node::{Format, Transform},
    operators::Operators,
};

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
    pub bytes: u64,
    pub rows_read: u64,
    pub batches: Vec<(usize, RecordBatch)>,
    /// Each with the node that found it.
    pub bad: Vec<(Arc<str>, BadRecord)>,
    /// Rows that have reached an operator, and must wait there for the chunks before them.
    waiting: Vec<(usize, Rows, Arc<[Branch]>)>,
}

impl Flow {
    pub fn decode(&self, chunk: Chunk, format: &dyn Format) -> Result<Flowed, Failure> {
        let bytes = chunk.bytes.len() as u64;
        let decoded = format.decode(chunk).map_err(|error| Failure::fault(error).during(&self.first))?;
        Ok(Flowed { bytes, ..self.run(decoded)? })
    }

    pub fn run(&self, decoded: Decoded) -> Result<Flowed, Failure> {
        let rows_read = (decoded.rows.batch.num_rows() + decoded.bad.len()) as u64;
        let mut flowed = Flowed { rows_read, ..Flowed::default() };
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

    fn pass_on(&mut self, node: &Arc<str>, Decoded { rows, bad }: Decoded, next: &[Branch]) -> Result<(), Failure> {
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
