//! Rows in the order of a number, such as their time, which is their first column. They lie in immutable sorted runs, so
//! a save stores only what is new, and rows are forgotten by moving a floor.

use std::{ops::Range, sync::Arc};

use anyhow::Result;
use arrow::{
    array::{AsArray, Int64Array, RecordBatch, UInt32Array},
    compute::{concat_batches, filter_record_batch, interleave_record_batch, take_record_batch},
    datatypes::{Int64Type, SchemaRef},
};
use weir_engine::operator::Part;

/// Past this many, the newest are merged without waiting for a save.
const MOST_RUNS: usize = 24;

/// Makes sorted rows fewer, without changing what they come to.
pub type Shrink = Arc<dyn Fn(RecordBatch) -> Result<RecordBatch> + Send + Sync>;

pub struct Runs {
    schema: SchemaRef,
    shrink: Option<Shrink>,
    /// The oldest first.
    runs: Vec<Run>,
    pub floor: i64,
}

struct Run {
    part: Part,
    /// Its rows and bytes, for as long as it has not been made.
    guess: (usize, usize),
    is_saved: bool,
}

pub fn numbers(batch: &RecordBatch) -> &[i64] {
    batch.column(0).as_primitive::<Int64Type>().values()
}

pub fn renumbered(batch: &RecordBatch, numbers: Vec<i64>) -> Result<RecordBatch> {
    let mut columns = batch.columns().to_vec();
    columns[0] = Arc::new(Int64Array::from(numbers));
    Ok(RecordBatch::try_new(batch.schema(), columns)?)
}

/// Rows of one number keep their order.
fn sorted(batch: RecordBatch) -> Result<RecordBatch> {
    let numbers = numbers(&batch);
    if numbers.is_sorted() {
        return Ok(batch);
    }
    let mut order: Vec<_> = numbers.iter().copied().zip(0u32..).collect();
    order.sort_by_key(|(number, _)| *number);
    Ok(take_record_batch(&batch, &order.into_iter().map(|(_, row)| row).collect::<UInt32Array>())?)
}

fn rows_within(batch: &RecordBatch, Range { start, end }: Range<i64>) -> Range<usize> {
    let [start, end] = [start, end].map(|bound| numbers(batch).partition_point(|number| *number < bound));
    start..end.max(start)
}

fn joined<'a>(schema: &SchemaRef, parts: impl Iterator<Item = &'a Part>, range: Range<i64>) -> Result<RecordBatch> {
    let mut slices = Vec::new();
    for part in parts {
        let (batch, rows) = part.rows().map(|batch| (batch, rows_within(batch, range.clone())))?;
        slices.extend((!rows.is_empty()).then(|| batch.slice(rows.start, rows.len())));
    }
    sorted(concat_batches(schema, &slices)?)
}

impl Runs {
    pub fn new(schema: SchemaRef, shrink: Option<Shrink>) -> Self {
        Self { schema, shrink, runs: Vec::new(), floor: i64::MIN }
    }

    fn parts(&self) -> impl Iterator<Item = &Part> {
        self.runs.iter().map(|run| &run.part)
    }

    pub fn push(&mut self, batch: RecordBatch) -> Result<()> {
        if batch.num_rows() > 0 {
            self.runs.push(Run { part: Part::new(sorted(batch)?), guess: (0, 0), is_saved: false });
        }
        if self.runs.len() > MOST_RUNS {
            self.merge_from(self.runs.len() - MOST_RUNS / 3);
            self.parts().try_for_each(|part| part.rows().map(drop))?;
        }
        Ok(())
    }

    /// `guess` is its rows and bytes.
    pub fn push_later(&mut self, guess: (usize, usize), make: impl FnOnce() -> Result<RecordBatch> + Send + 'static) {
        self.runs.push(Run { part: Part::later(|| sorted(make()?)), guess, is_saved: false });
    }

    /// Like the digits of a binary counter, it takes in the earlier runs of like size.
    fn merge_from(&mut self, mut first: usize) {
        let mut rows: usize = self.runs[first..].iter().map(|run| self.rows_of(run)).sum();
        while let Some(earlier) =
            first.checked_sub(1).map(|at| self.rows_of(&self.runs[at])).filter(|it| *it <= 2 * rows)
        {
            (first, rows) = (first - 1, rows + earlier);
        }
        let (runs, schema, floor) = (self.runs.split_off(first), self.schema.clone(), self.floor);
        let shrink = self.shrink.clone().filter(|_| runs.len() > 1);
        self.push_later((rows, runs.iter().map(Run::bytes).sum()), move || {
            let batch = joined(&schema, runs.iter().map(|run| &run.part), floor..i64::MAX)?;
            shrink.iter().try_fold(batch, |batch, shrink| shrink(batch))
        });
    }

    fn rows_of(&self, run: &Run) -> usize {
        run.part.peek().map_or(run.guess.0, |(batch, _)| rows_within(batch, self.floor..i64::MAX).len())
    }

    /// Until a merge has been made, the rows that it will shrink count too.
    pub fn rows(&self) -> usize {
        self.runs.iter().map(|run| self.rows_of(run)).sum()
    }

    pub fn range(&self, Range { start, end }: Range<i64>) -> Result<RecordBatch> {
        joined(&self.schema, self.parts(), start.max(self.floor)..end)
    }

    /// A number below which, from `start` on, no run has more than `rows` rows. With 0, that is the lowest number.
    pub fn after(&self, start: i64, rows: usize) -> Result<Option<i64>> {
        let of = |batch: &RecordBatch| {
            numbers(batch).get(rows_within(batch, start.max(self.floor)..0).start + rows).copied()
        };
        Ok(self.parts().map(|part| part.rows().map(of)).collect::<Result<Vec<_>>>()?.into_iter().flatten().min())
    }

    /// For each pair in turn, the rows that have its first number, which are given its second.
    pub fn pick(&self, pairs: impl Iterator<Item = (i64, i64)>) -> Result<RecordBatch> {
        let batches: Vec<_> = self.parts().map(Part::rows).collect::<Result<_>>()?;
        let (all, mut places, mut given): (Vec<_>, _, _) =
            (batches.iter().map(|it| numbers(it)).collect(), Vec::new(), Vec::new());
        for (wanted, number) in pairs {
            for (run, numbers) in all.iter().enumerate().filter(|(_, it)| it.last() >= Some(&wanted)) {
                let first = numbers.partition_point(|number| *number < wanted);
                places.extend((first..numbers.len()).take_while(|row| numbers[*row] == wanted).map(|row| (run, row)));
            }
            given.resize(places.len(), number);
        }
        renumbered(&interleave_record_batch(&batches, &places)?, given)
    }

    pub fn forget_before(&mut self, floor: i64) {
        self.floor = self.floor.max(floor);
        let is_spent = |run: &Run| run.part.peek().is_some_and(|(batch, _)| numbers(batch).last() < Some(&self.floor));
        self.runs.retain(|run| !is_spent(run));
    }

    pub fn retain(&mut self, keep: impl Fn(i64) -> bool) -> Result<()> {
        let all = self.range(i64::MIN..i64::MAX)?;
        let kept = filter_record_batch(&all, &numbers(&all).iter().map(|number| Some(keep(*number))).collect())?;
        self.runs.clear();
        self.push(self.shrink.iter().try_fold(kept, |batch, shrink| shrink(batch))?)
    }

    pub fn size(&self) -> usize {
        self.runs.iter().map(Run::bytes).sum()
    }

    pub fn save(&mut self) -> Vec<Part> {
        if let Some(first) = self.runs.iter().position(|run| !run.is_saved) {
            self.merge_from(first);
        }
        self.runs.iter_mut().for_each(|run| run.is_saved = true);
        self.parts().cloned().collect()
    }

    pub fn restore(&mut self, parts: Vec<Part>, floor: i64) -> Result<()> {
        let kinds = |schema: &SchemaRef| schema.fields().iter().map(|it| it.data_type().clone()).collect::<Vec<_>>();
        for part in &parts {
            anyhow::ensure!(kinds(&part.rows()?.schema()) == kinds(&self.schema), "its state has other columns");
        }
        self.runs = parts.into_iter().map(|part| Run { part, guess: (0, 0), is_saved: true }).collect();
        self.floor = floor;
        Ok(())
    }

    pub fn clear(&mut self) {
        (self.runs, self.floor) = (Vec::new(), i64::MIN);
    }
}

impl Run {
    fn bytes(&self) -> usize {
        self.part.peek().map_or(self.guess.1, |(_, bytes)| *bytes)
    }
}
