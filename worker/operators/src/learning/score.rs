use arrow::datatypes::DataType;
use datafusion::logical_expr::{cast, lit};
use serde::{Deserialize, Serialize};
use weir_crds::{
    Column, ColumnType, Diagnostic,
    node::{Metric, Score},
};

use super::Moments;
use crate::{
    Input, Planned,
    sql::{Scope, at},
    state::{Fold, Folded, Kept},
};

pub fn score(options: &Score, input: &Input) -> Result<Planned, Diagnostic> {
    let (scope, target, prediction) =
        (Scope::new(input)?, &options.target, options.prediction.as_deref().unwrap_or("prediction"));
    let numbers =
        || Ok::<_, Diagnostic>(vec![scope.number("target", target)?, scope.number("prediction", prediction)?]);
    let (values, kept) = match numbers() {
        // Labels of any type are right or wrong.
        Err(_) if options.metric == Metric::Accuracy => {
            let is_right = scope.coerce(scope.value("target", target)?.0.eq(scope.value("prediction", prediction)?.0));
            (vec![lit(1.0), cast(is_right.map_err(at("prediction"))?, DataType::Float64)], "hits")
        }
        numbers => (numbers?, "errors"),
    };
    let folded = Folded { input, group: input.group(&options.group_by)?, values, results: 1, buffer_size: 0 };
    let output = Column::new(options.output.as_deref().unwrap_or("score"), ColumnType::Float);
    folded.giving(output, format!("the {kept} of {prediction} against {target}"), Scoring(options.metric))
}

struct Scoring(Metric);

#[derive(Default, Serialize, Deserialize)]
struct Sums {
    targets: Moments,
    squared_error: f64,
    absolute_error: f64,
    equal: f64,
    /// The rows that are 1 in their target, in their prediction, and in both.
    ones: [f64; 3],
}

impl Kept for Sums {}

impl Fold for Scoring {
    type State = Sums;

    fn learn(&self, sums: &mut Sums, values: &[f64]) -> Result<(), &'static str> {
        let (target, prediction) = (values[0], values[1]);
        let is_binary = matches!(self.0, Metric::Precision | Metric::Recall | Metric::F1);
        if !(target - prediction).is_finite() {
            return Ok(());
        } else if is_binary && values.iter().any(|value| *value != 0.0 && *value != 1.0) {
            return Err("has a label that is not 0, 1, true or false");
        }
        sums.targets.add(target);
        sums.squared_error += (target - prediction).powi(2);
        sums.absolute_error += (target - prediction).abs();
        sums.equal += f64::from(target == prediction);
        let ones = [target == 1.0, prediction == 1.0, target == 1.0 && prediction == 1.0];
        sums.ones.iter_mut().zip(ones).for_each(|(count, is_one)| *count += f64::from(is_one));
        Ok(())
    }

    fn give(&self, sums: &Sums, _: &[f64], results: &mut [f64]) {
        let (rows, [real, predicted, both]) = (sums.targets.count, sums.ones);
        let result = match self.0 {
            Metric::Mse => sums.squared_error / rows,
            Metric::Rmse => (sums.squared_error / rows).sqrt(),
            Metric::Mae => sums.absolute_error / rows,
            Metric::R2 => 1.0 - sums.squared_error / sums.targets.squares,
            Metric::Accuracy => sums.equal / rows,
            Metric::Precision => both / predicted,
            Metric::Recall => both / real,
            Metric::F1 => 2.0 * both / (real + predicted),
        };
        results[0] = if result.is_finite() { result } else { f64::NAN };
    }
}
