use std::sync::Arc;

use weir_crds::{Column, ColumnType, Diagnostic, did_you_mean, node::Sma};
use weir_engine::OperatorPlan;
use weir_formats::{arrow_schema, arrow_type};

use crate::tails::{Places, Tail, Tails};

const MAX_SIZE: u64 = 1_000_000;

/// The operator, and the columns that it gives.
pub fn plan_sma(node: &str, options: &Sma, input: &[Column]) -> Result<(OperatorPlan, Vec<Column>), Diagnostic> {
    let find = |field: &str, name: &String| {
        let hint = || did_you_mean(name, input.iter().map(|column| column.name.as_str()));
        let place = input.iter().position(|column| column.name == *name);
        place.ok_or_else(|| Diagnostic::new(field, format!("the input has no column `{name}`{}", hint())))
    };
    let value = find("column", &options.column)?;
    let keys = options.group_by.iter().map(|name| find("groupBy", name)).collect::<Result<Vec<_>, _>>()?;
    if !arrow_type(&input[value].kind).is_numeric() {
        return Err(Diagnostic::new(
            "column",
            format!("`{}` is a {}, and must be a number", options.column, input[value].kind),
        ));
    }
    if !(1..=MAX_SIZE).contains(&options.size) {
        return Err(Diagnostic::new("size", format!("must be from 1 to {MAX_SIZE}")));
    }
    let name = options.output.as_ref().unwrap_or(&options.column);
    let (mut output, result) = (input.to_vec(), find("as", name).unwrap_or(input.len()));
    output.splice(result..input.len().min(result + 1), [Column::new(name, ColumnType::Float)]);

    let groups: String =
        keys.iter().map(|key| format!(", by {} ({})", input[*key].name, arrow_type(&input[*key].kind))).collect();
    let schema = format!("the mean of {} rows of {}{groups}", options.size, options.column);
    let (places, empty) =
        (Places { keys, value, result, output: arrow_schema(&output) }, Mean::over(options.size as usize));
    let make = Arc::new(move || Box::new(Tails::new(places.clone(), empty.clone())) as _);
    Ok((OperatorPlan { node: node.into(), schema, make }, output))
}

/// Values come in blocks of `size`, and a window is the end of one block and the start of the next. So nothing is
/// ever subtracted: a huge value leaves no error behind, and a restart changes no result.
#[derive(Clone)]
struct Mean {
    size: usize,
    /// The last whole block, if there is one, then the block that is filling.
    values: Vec<f64>,
    /// The sum of the whole block from each place on, and that of the filling one.
    endings: Vec<Sum>,
    start: Sum,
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
    fn over(size: usize) -> Self {
        Self { size, values: Vec::new(), endings: Vec::new(), start: Sum::default() }
    }
}

impl Tail for Mean {
    fn push(&mut self, value: f64) -> Option<f64> {
        self.values.push(value);
        self.start = self.start.with(value);
        let filled = self.values.len() - self.endings.len();
        let ending = self.endings.get(filled).copied().unwrap_or_default();
        let (total, count) = (ending.total + self.start.total, ending.count + self.start.count);
        if filled == self.size {
            self.values.drain(..self.endings.len());
            self.endings.resize(self.size, Sum::default());
            let mut sum = Sum::default();
            for (ending, value) in self.endings.iter_mut().zip(&self.values).rev() {
                sum = sum.with(*value);
                *ending = sum;
            }
            self.start = Sum::default();
        }
        (count > 0).then(|| total / f64::from(count))
    }

    fn values(&self) -> &[f64] {
        &self.values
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
            let mut mean = Mean::over(size);
            for row in 0..values.len() {
                let window: Vec<_> =
                    values[(row + 1).saturating_sub(size)..=row].iter().filter(|value| !value.is_nan()).collect();
                let expected = (!window.is_empty()).then(|| window.iter().copied().sum::<f64>() / window.len() as f64);
                assert_eq!(mean.push(values[row]), expected, "size {size}, row {row}");
                for value in std::mem::replace(&mut mean, Mean::over(size)).values {
                    mean.push(value);
                }
            }
        }
    }
}
