//! Joins each row to the second input's latest of its key. The engine reads that input first, so no row waits here.

use std::sync::Arc;

use anyhow::Result;
use arrow::array::RecordBatch;
use weir_engine::operator::{Operator, Saved, Stream, Turn};
use weir_formats::Rows;

use super::Join;
use crate::state::{Keyed, Packed, unpack};

pub struct Lookup {
    join: Arc<Join>,
    latest: Keyed<Vec<u8>>,
}

impl Lookup {
    pub(super) fn new(join: Arc<Join>) -> Self {
        Self { join, latest: Keyed::default() }
    }
}

impl Operator for Lookup {
    fn process(&mut self, from: Stream, rows: &Rows, turn: &mut Turn) -> Result<()> {
        let (join, count) = (&self.join, rows.batch.num_rows());
        let (keys, given) = (join.keys_of(&rows.batch)?, join.given(&rows.batch));
        if from.side == 1 {
            for (row, values) in Packed::new(count, given)?.rows().enumerate() {
                // A table that is read again is mostly the same, and need not be saved again.
                if let Some(key) = keys.get(row).filter(|key| self.latest.get(key).is_none_or(|known| known != values))
                {
                    self.latest.update(key, |known| values.clone_into(known));
                }
            }
            return Ok(());
        }
        let found: Vec<_> = (0..count).map(|row| self.latest.get(keys.get(row)?)).collect();
        let matched = unpack(join.right_kinds(), found.iter().map(|row| row.map_or(&[][..], |it| it)).collect())?;
        let rows = rows.with_batch(RecordBatch::try_new(join.output.clone(), [given, &matched].concat())?);
        let kept = || found.iter().map(|row| Some(row.is_some())).collect();
        turn.pass_on(from, if join.is_inner { rows.filter(&kept())? } else { rows });
        Ok(())
    }

    fn size(&self) -> usize {
        self.latest.size()
    }

    fn save(&mut self) -> Result<Saved> {
        Ok(Saved { shelves: vec![self.latest.save()?], ..Saved::default() })
    }

    fn restore(&mut self, mut saved: Saved) -> Result<()> {
        Keyed::restored(saved.shelf(0)).map(|latest| self.latest = latest)
    }

    fn start_afresh(&mut self) -> Result<()> {
        Ok(())
    }
}
