//! Moving averages.

use arrow::datatypes::DataType;
use datafusion::logical_expr::{cast, lit};
use serde::{Deserialize, Serialize};
use weir_crds::{
    Column, ColumnType, Diagnostic,
    node::{Ema, Sma, Twa},
};

use crate::{
    Input, Planned,
    planned::{NUMBER, TIME, within},
    sql::nanos,
    state::{Fold, Folded, Kept},
};

const MAX_SIZE: u64 = 1_000_000;
const YEAR: f64 = 366.0 * 86_400.0;
const SECOND: i64 = 1_000_000_000;

fn of_column<'a>(input: &'a Input, column: &str, group_by: &Option<Vec<String>>) -> Result<Folded<'a>, Diagnostic> {
    Ok(Folded::of_columns(input, input.group(group_by)?, &[input.column("column", column, NUMBER)?]))
}

pub fn sma(Sma { column, size, output, group_by }: &Sma, input: &Input) -> Result<Planned, Diagnostic> {
    let fold = Simple(within("size", *size, 1..=MAX_SIZE)? as usize);
    let output = Column::new(output.as_ref().unwrap_or(column), ColumnType::Float);
    of_column(input, column, group_by)?.giving(output, format!("the mean of {size} rows of {column}"), fold)
}

pub fn ema(Ema { column, alpha, output, group_by }: &Ema, input: &Input) -> Result<Planned, Diagnostic> {
    if !(*alpha > 0.0 && *alpha <= 1.0) {
        return Err(Diagnostic::new("alpha", "must be above 0, and up to 1"));
    }
    let output = Column::new(output.as_ref().unwrap_or(column), ColumnType::Float);
    of_column(input, column, group_by)?.giving(output, format!("the exponential mean of {column}"), Exponential(*alpha))
}

pub fn twa(Twa { column, time_column, size, output, group_by }: &Twa, input: &Input) -> Result<Planned, Diagnostic> {
    let (mut folded, time) =
        (of_column(input, column, group_by)?, nanos(input.column("timeColumn", time_column, TIME)?));
    // One float cannot hold a time's nanoseconds.
    folded.values.extend([time.clone() / lit(SECOND), time % lit(SECOND)].map(|part| cast(part, DataType::Float64)));
    let fold = Weighted(within("size", *size, 2..=MAX_SIZE)? as usize - 1);
    let output = Column::new(output.as_ref().unwrap_or(column), ColumnType::Float);
    folded.giving(output, format!("the mean of {size} rows of {column}, weighed by {time_column}"), fold)
}

struct Simple(usize);

impl Fold for Simple {
    type State = Mean;

    fn learn(&self, mean: &mut Mean, values: &[f64]) -> Result<(), &'static str> {
        mean.push(self.0, if values[0].is_finite() { values[0] } else { f64::NAN });
        Ok(())
    }

    fn give(&self, mean: &Mean, _: &[f64], results: &mut [f64]) {
        results[0] = mean.result;
    }
}

struct Exponential(f64);

impl Fold for Exponential {
    type State = Option<f64>;

    fn learn(&self, mean: &mut Option<f64>, values: &[f64]) -> Result<(), &'static str> {
        if values[0].is_finite() {
            *mean = Some(mean.map_or(values[0], |mean| (1.0 - self.0) * mean + self.0 * values[0]));
        }
        Ok(())
    }

    fn give(&self, mean: &Option<f64>, _: &[f64], results: &mut [f64]) {
        results[0] = mean.unwrap_or(f64::NAN);
    }
}

/// Over this many spans between rows.
struct Weighted(usize);

#[derive(Default, Serialize, Deserialize)]
struct Spans {
    /// The last row's value, seconds and nanoseconds.
    last: Option<[f64; 3]>,
    areas: Mean,
    lengths: Mean,
}

impl Kept for Spans {
    fn heap(&self) -> usize {
        self.areas.heap() + self.lengths.heap()
    }
}

impl Fold for Weighted {
    type State = Spans;

    fn learn(&self, spans: &mut Spans, values: &[f64]) -> Result<(), &'static str> {
        let row = [values[0], values[1], values[2]];
        let [value, seconds, nanos] = spans.last.unwrap_or(row);
        match (row[1] - seconds) + (row[2] - nanos) / SECOND as f64 {
            length if length.is_nan() => return Err("has no time"),
            // The row before had a stray time, which must not make all that follow it wrong.
            length if length < -YEAR => *spans = Spans::default(),
            ..0.0 => return Err("is earlier than its group's row before it"),
            _ if spans.last.is_none() => {}
            length => {
                spans.areas.push(self.0, value * length);
                spans.lengths.push(self.0, if (value * length).is_nan() { f64::NAN } else { length });
            }
        }
        spans.last = Some(row);
        Ok(())
    }

    /// Where no time has passed, it is the row's own value.
    fn give(&self, Spans { areas, lengths, .. }: &Spans, values: &[f64], results: &mut [f64]) {
        results[0] = if lengths.result > 0.0 { areas.result / lengths.result } else { values[0] };
    }
}

/// Values come in blocks of `size`, and a window is the end of one block and the start of the next. So nothing is
/// ever subtracted: a huge value leaves no error behind, and a restart changes no result.
#[derive(Default, Serialize, Deserialize)]
struct Mean {
    /// The last whole block, if there is one, then the block that is filling.
    values: Vec<f64>,
    /// The sum of the whole block from each place on, and that of the filling one. They are worked out from the values.
    #[serde(skip)]
    sums: Option<(Vec<Sum>, Sum)>,
    #[serde(skip)]
    result: f64,
}

impl Kept for Mean {
    fn heap(&self) -> usize {
        8 * self.values.capacity() + self.sums.as_ref().map_or(0, |(endings, _)| 16 * endings.capacity())
    }
}

#[derive(Clone, Copy, Default)]
struct Sum {
    total: f64,
    count: u32,
}

impl Sum {
    fn with(self, value: f64) -> Self {
        if value.is_nan() { self } else { Self { total: self.total + value, count: self.count + 1 } }
    }
}

impl Mean {
    fn push(&mut self, size: usize, value: f64) {
        let Some((endings, start)) = &mut self.sums else {
            self.sums = Some(Default::default());
            return std::mem::take(&mut self.values).into_iter().chain([value]).for_each(|it| self.push(size, it));
        };
        self.values.push(value);
        *start = start.with(value);
        let filled = self.values.len() - endings.len();
        let ending = endings.get(filled).copied().unwrap_or_default();
        self.result = (ending.total + start.total) / f64::from(ending.count + start.count);
        if filled == size {
            self.values.drain(..endings.len());
            endings.resize(size, Sum::default());
            let mut sum = Sum::default();
            for (ending, value) in endings.iter_mut().zip(&self.values).rev() {
                sum = sum.with(*value);
                *ending = sum;
            }
            *start = Sum::default();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mean_is_that_of_the_last_values_even_when_rebuilt_at_every_row() {
        let mut random = fastrand::Rng::with_seed(1);
        let value =
            |random: &mut fastrand::Rng| [f64::NAN, 2f64.powi(40), random.i8(..).into()][random.usize(..9).min(2)];
        let values: Vec<_> = (0..200).map(|_| value(&mut random)).collect();
        for size in [1, 2, 5, 64] {
            let mut mean = Mean::default();
            for row in 0..values.len() {
                let window: Vec<_> =
                    values[(row + 1).saturating_sub(size)..=row].iter().filter(|value| !value.is_nan()).collect();
                let expected = (!window.is_empty()).then(|| window.iter().copied().sum::<f64>() / window.len() as f64);
                mean.push(size, values[row]);
                assert_eq!(Some(mean.result).filter(|it| !it.is_nan()), expected, "size {size}, row {row}");
                mean.sums = None;
            }
        }
    }
}
