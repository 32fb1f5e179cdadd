//! The pure part of a unit: from a chunk to a batch for each writer.

use std::sync::Arc;

use arrow::array::RecordBatch;
use weir_crds::Failure;
use weir_formats::{BadRecord, Chunk, Decoded, Rows};

use crate::node::{Format, Transform};

/// A node that takes rows, and what follows it.
#[derive(Clone)]
pub enum Branch {
    Transform {
        node: Arc<str>,
        transform: Arc<dyn Transform>,
        next: Vec<Branch>,
    },
    /// Hands rows to the output with this number.
    Write(usize),
}

pub(crate) struct Flow {
    pub decoder: Arc<str>,
    pub branches: Vec<Branch>,
}

/// What became of one chunk.
#[derive(Default)]
pub(crate) struct Flowed {
    pub bytes: u64,
    pub rows_read: u64,
    pub batches: Vec<(usize, RecordBatch)>,
    /// Each with the node that found it.
    pub bad: Vec<(Arc<str>, BadRecord)>,
}

impl Flow {
    pub fn run(&self, chunk: Chunk, format: &dyn Format) -> Result<Flowed, Failure> {
        let bytes = chunk.bytes.len() as u64;
        let decoded = format.decode(chunk).map_err(|error| Failure::fault(error).during(&self.decoder))?;
        let rows_read = (decoded.rows.batch.num_rows() + decoded.bad.len()) as u64;
        let mut flowed = Flowed { bytes, rows_read, ..Flowed::default() };
        flowed.pass_on(&self.decoder, decoded, &self.branches)?;
        flowed.bad.sort_by_key(|(_, record)| record.line);
        Ok(flowed)
    }
}

impl Flowed {
    fn pass_on(&mut self, node: &Arc<str>, Decoded { rows, bad }: Decoded, next: &[Branch]) -> Result<(), Failure> {
        self.bad.extend(bad.into_iter().map(|record| (node.clone(), record)));
        next.iter().try_for_each(|branch| self.enter(branch, &rows))
    }

    fn enter(&mut self, branch: &Branch, rows: &Rows) -> Result<(), Failure> {
        match branch {
            _ if rows.batch.num_rows() == 0 => {}
            Branch::Write(output) => self.batches.push((*output, rows.batch.clone())),
            Branch::Transform { node, transform, next } => {
                let decoded = transform.apply(rows).map_err(|error| Failure::fault(error).during(node))?;
                self.pass_on(node, decoded, next)?;
            }
        }
        Ok(())
    }
}
