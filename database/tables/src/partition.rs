//! Sorts rows into partitions.

use std::ops::Range;

use arrow::{
    array::{Array, AsArray, RecordBatch, UInt32Array},
    compute::{concat_batches, interleave_record_batch, take_record_batch},
    datatypes::*,
    error::ArrowError,
};
use chrono::{DateTime, Datelike, Months, NaiveDate};
use foldhash::HashMap;
use weir_crds::PartitionBy;

use crate::Layout;

const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;
/// Rows that lie in runs shorter than this are picked one by one, not sliced.
const SHORT_RUN: usize = 16;
/// Slices of fewer rows than this in all are joined. The encoder joins a larger group's, a page at a time.
const SMALL_GROUP: usize = 8192;

/// A partition, by the second at which it starts. `None` holds the rows with no time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Partition(Option<i64>);

impl Partition {
    pub(crate) fn around(second: i64, period: PartitionBy) -> Self {
        Self(Some(period_around(second, period).start))
    }

    /// Delta's partition value.
    pub(crate) fn value(self, period: PartitionBy) -> Option<String> {
        let start = DateTime::from_timestamp(self.0?, 0)?;
        Some(start.format(if period == PartitionBy::Hour { "%Y-%m-%dT%H" } else { "%Y-%m-%d" }).to_string())
    }
}

/// The seconds of the period that holds `second`.
fn period_around(second: i64, period: PartitionBy) -> Range<i64> {
    let fixed = |length: i64| second - second.rem_euclid(length)..second - second.rem_euclid(length) + length;
    let months = |length: u32| {
        let date = NaiveDate::from_epoch_days(second.div_euclid(DAY).try_into().ok()?)?;
        let first = NaiveDate::from_ymd_opt(date.year(), date.month0() / length * length + 1, 1)?;
        let next = first.checked_add_months(Months::new(length))?;
        Some(i64::from(first.to_epoch_days()) * DAY..i64::from(next.to_epoch_days()) * DAY)
    };
    match period {
        PartitionBy::Hour => Some(fixed(HOUR)),
        PartitionBy::Day => None,
        PartitionBy::Month => months(1),
        PartitionBy::Year => months(12),
    }
    .unwrap_or(fixed(DAY))
}

/// Neighbouring rows of one batch.
struct Run {
    batch: u32,
    rows: Range<u32>,
}

/// The rows of a [`Split`] that belong to one partition, in their order.
#[derive(Default)]
pub struct Group {
    runs: Vec<Run>,
    pub rows: usize,
}

/// Batches, and the partition of each of their rows.
pub struct Split {
    batches: Vec<RecordBatch>,
    pub groups: Vec<(Partition, Group)>,
}

impl Split {
    pub fn new(mut batches: Vec<RecordBatch>, layout: &Layout) -> Result<Self, ArrowError> {
        let (mut groups, mut own) = (HashMap::<_, Group>::default(), HashMap::<_, Vec<Range<u32>>>::default());
        for (number, batch) in (0..).zip(&mut batches) {
            each_run(batch, layout, |partition, rows| {
                own.entry(partition).or_default().push(rows.start as u32..rows.end as u32)
            });
            // Rows in no order are put together while their batch is in the processor's cache.
            if own.values().map(Vec::len).sum::<usize>() > own.len().max(batch.num_rows() / SHORT_RUN) {
                let mut order = Vec::with_capacity(batch.num_rows());
                for runs in own.values_mut().filter(|runs| !runs.is_empty()) {
                    let start = order.len() as u32;
                    runs.drain(..).for_each(|run| order.extend(run));
                    runs.push(start..order.len() as u32);
                }
                *batch = take_record_batch(batch, &UInt32Array::from(order))?;
            }
            own.retain(|partition, runs| {
                let was_met = !runs.is_empty();
                for rows in runs.drain(..) {
                    let group = groups.entry(*partition).or_default();
                    group.rows += rows.len();
                    group.runs.push(Run { batch: number, rows });
                }
                was_met
            });
        }
        let mut groups: Vec<_> = groups.into_iter().collect();
        groups.sort_unstable_by_key(|(partition, _)| *partition);
        Ok(Self { batches, groups })
    }

    pub fn rows_of(&self, group: &Group) -> Result<Vec<RecordBatch>, ArrowError> {
        if group.rows < group.runs.len() * SHORT_RUN && group.runs.len() > 1 {
            let rows = group.runs.iter().flat_map(|run| run.rows.clone().map(|row| (run.batch as usize, row as usize)));
            return Ok(vec![interleave_record_batch(
                &self.batches.iter().collect::<Vec<_>>(),
                &rows.collect::<Vec<_>>(),
            )?]);
        }
        let slice = |run: &Run| self.batches[run.batch as usize].slice(run.rows.start as usize, run.rows.len());
        let slices: Vec<_> = group.runs.iter().map(slice).collect();
        match &slices[..] {
            [first, _, ..] if group.rows < SMALL_GROUP => Ok(vec![concat_batches(&first.schema(), &slices)?]),
            _ => Ok(slices),
        }
    }
}

fn each_run(batch: &RecordBatch, layout: &Layout, mut add: impl FnMut(Partition, Range<usize>)) {
    let Some((place, period)) = layout.time else { return add(Partition(None), 0..batch.num_rows()) };
    let column = batch.column(place);
    match column.data_type() {
        DataType::Timestamp(TimeUnit::Nanosecond, _) => {
            runs::<TimestampNanosecondType>(column, period, |time| time.div_euclid(1_000_000_000), add)
        }
        DataType::Timestamp(..) => {
            runs::<TimestampMicrosecondType>(column, period, |time| time.div_euclid(1_000_000), add)
        }
        _ => runs::<Date32Type>(column, period, |day| i64::from(day) * DAY, add),
    }
}

fn runs<T: ArrowPrimitiveType>(
    column: &dyn Array,
    period: PartitionBy,
    second: impl Fn(T::Native) -> i64,
    mut add: impl FnMut(Partition, Range<usize>),
) {
    let times = column.as_primitive::<T>();
    let mut start = 0;
    while start < times.len() {
        let seconds = times.is_valid(start).then(|| period_around(second(times.value(start)), period));
        let belongs = |row: &usize| match &seconds {
            Some(seconds) => times.is_valid(*row) && seconds.contains(&second(times.value(*row))),
            None => times.is_null(*row),
        };
        let end = (start + 1..times.len()).find(|row| !belongs(row)).unwrap_or(times.len());
        add(Partition(seconds.map(|seconds| seconds.start)), start..end);
        start = end;
    }
}
