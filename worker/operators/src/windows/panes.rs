//! What open windows hold, by the number of each pane: rows, or the states of their aggregates.
//!
//! New rows go to a table of accumulators. When a window closes or the state is saved, that table's states become a run.

use std::sync::Arc;

use anyhow::Result;
use arrow::{
    array::{ArrayRef, AsArray, Int64Array, RecordBatch, UInt32Array},
    compute::take_record_batch,
    datatypes::Int64Type,
};
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use weir_engine::operator::{Part, Turn};

use super::contents::Contents;
use crate::{
    sql::Groups,
    state::{Packed, Runs, numbers},
};

/// About how many rows or states are put together at a time.
pub const AT_ONCE: usize = 1 << 16;

pub struct Panes {
    pub contents: Arc<Contents>,
    table: Option<Groups>,
    runs: Runs,
}

impl Panes {
    pub fn new(contents: Arc<Contents>) -> Self {
        let runs = match contents.aggregation.clone() {
            Some(plan) => {
                Runs::new(plan.states.clone(), Some(Arc::new(move |it| Groups::merged(&plan, &it)?.states())))
            }
            None => Runs::new(contents.rows.clone(), None),
        };
        Self { contents, table: None, runs }
    }

    /// The rows' first column is their pane.
    pub fn add(&mut self, rows: RecordBatch) -> Result<()> {
        match (&self.contents.aggregation, &mut self.table) {
            _ if rows.num_rows() == 0 => Ok(()),
            (None, _) => self.runs.push(rows),
            (_, Some(table)) => table.update(&rows),
            (Some(plan), none) => none.insert(Groups::new(plan)?).update(&rows),
        }
    }

    /// With all that has been added.
    pub fn runs(&mut self) -> Result<&mut Runs> {
        self.table.take().map_or(Ok(()), |table| self.runs.push(table.states()?))?;
        Ok(&mut self.runs)
    }

    /// Without the latest rows.
    pub fn settled(&self) -> &Runs {
        &self.runs
    }

    /// How many rows went into these.
    pub fn rows_in(&self, held: &RecordBatch) -> u64 {
        match held.columns().last().filter(|_| self.contents.aggregation.is_some()) {
            Some(counts) => counts.as_primitive::<Int64Type>().values().iter().sum::<i64>() as u64,
            None => held.num_rows() as u64,
        }
    }

    /// Closes windows. The first column of `held` is the place of each row's window among `bounds`, and it rises.
    pub fn give(&self, held: &RecordBatch, bounds: &[[i64; 2]], turn: &mut Turn) -> Result<()> {
        let Some(plan) = &self.contents.aggregation else {
            let keys = Packed::new(held.num_rows(), &held.columns()[..=self.contents.keys])?;
            let mut groups = IndexMap::<_, Vec<u32>, RandomState>::default();
            keys.rows().zip(0..).for_each(|(key, row)| groups.entry(key).or_default().push(row));
            for rows in groups.into_values() {
                turn.give(self.closed(&take_record_batch(held, &UInt32Array::from(rows))?, bounds)?);
            }
            return Ok(());
        };
        turn.give(self.closed(&Groups::merged(plan, held)?.results()?, bounds)?);
        Ok(())
    }

    fn closed(&self, batch: &RecordBatch, bounds: &[[i64; 2]]) -> Result<RecordBatch> {
        let bound = |side: usize| -> ArrayRef {
            Arc::new(Int64Array::from_iter_values(numbers(batch).iter().map(|window| bounds[*window as usize][side])))
        };
        Ok(RecordBatch::try_new(self.contents.closed.clone(), [&[bound(0), bound(1)], &batch.columns()[1..]].concat())?)
    }

    pub fn size(&self) -> usize {
        self.runs.size() + self.table.as_ref().map_or(0, Groups::size)
    }

    pub fn save(&mut self) -> Vec<Part> {
        if let Some(table) = self.table.take() {
            self.runs.push_later((table.count(), table.size()), || table.states());
        }
        self.runs.save()
    }

    pub fn restore(&mut self, parts: Vec<Part>, floor: i64) -> Result<()> {
        self.table = None;
        self.runs.restore(parts, floor)
    }
}
