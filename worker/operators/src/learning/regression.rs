//! Linear and logistic regression, by recursive least squares. It needs no learning rate and no scaled features, and
//! for a line it gives just what a fit to all the rows so far would.

use datafusion::logical_expr::lit;
use serde::{Deserialize, Serialize};
use weir_crds::{Column, ColumnType, Diagnostic, node::Regression};

use super::Features;
use crate::{
    Input, Planned,
    sql::Scope,
    state::{Fold, Folded, Kept},
};

/// The standard deviation that a weight starts with. A logistic model's is that of scikit-learn's default penalty.
const UNKNOWN: f64 = 1e6;
const PENALISED: f64 = 1.0;
const LOGISTIC_INTERCEPT: f64 = 100.0;

fn folded<'a>(options: &Regression, input: &'a Input) -> Result<(Folded<'a>, String, String), Diagnostic> {
    let scope = Scope::new(input)?;
    let values = [vec![scope.number("target", &options.target)?], scope.features(&options.features)?].concat();
    let folded =
        Folded { input, group: input.group(&options.group_by)?, values, results: 1, buffer_size: options.buffer_size };
    let what = format!("model of {} from {}", options.target, options.features.join(", "));
    Ok((folded, what, options.output.clone().unwrap_or("prediction".into())))
}

pub fn linear(options: &Regression, input: &Input) -> Result<Planned, Diagnostic> {
    let (folded, what, name) = folded(options, input)?;
    folded.giving(Column::new(name, ColumnType::Float), format!("a linear {what}"), Link::Linear)
}

pub fn logistic(options: &Regression, input: &Input) -> Result<Planned, Diagnostic> {
    let (folded, what, name) = folded(options, input)?;
    folded.plan(format!("a logistic {what}"), Link::Logistic, |selection, chance| {
        selection.put(Column::new(&name, ColumnType::Boolean), chance[0].clone().gt(lit(0.5)));
        selection.put(Column::new(format!("{name}_probability"), ColumnType::Float), chance[0].clone());
        Ok(())
    })
}

/// Its values are the target, and then the features.
#[derive(PartialEq)]
enum Link {
    Linear,
    Logistic,
}

#[derive(Default, Serialize, Deserialize)]
struct Model {
    features: Features,
    /// Features are measured from the first row's, so that large ones lose no precision.
    origin: Vec<f64>,
    /// The intercept is last.
    weights: Vec<f64>,
    /// A square root of the weights' covariance, row by row. Unlike the covariance itself, rounding cannot make it negative.
    root: Vec<f64>,
}

impl Kept for Model {
    fn heap(&self) -> usize {
        self.features.heap() + 8 * (self.origin.len() + self.weights.len() + self.root.len())
    }
}

fn dot(one: &[f64], other: &[f64]) -> f64 {
    one.iter().zip(other).map(|(one, other)| one * other).sum()
}

fn logistic_of(score: f64) -> f64 {
    1.0 / (1.0 + (-score).exp())
}

impl Model {
    fn point(&self, values: &[f64]) -> Option<Vec<f64>> {
        let filled = self.features.filled(values).filter(|_| !self.weights.is_empty())?;
        Some(filled.iter().zip(&self.origin).map(|(value, origin)| value - origin).chain([1.0]).collect())
    }

    fn begin(&mut self, origin: Vec<f64>, [slope, intercept]: [f64; 2]) {
        let width = origin.len() + 1;
        (self.origin, self.weights, self.root) = (origin, vec![0.0; width], vec![0.0; width * width]);
        (0..width).for_each(|at| self.root[at * width + at] = if at + 1 < width { slope } else { intercept });
    }
}

impl Fold for Link {
    type State = Model;
    const LEARNS_FIRST: bool = false;

    /// Potter's form of the Kalman update.
    fn learn(&self, model: &mut Model, values: &[f64]) -> Result<(), &'static str> {
        let (target, features) = (values[0], &values[1..]);
        match self {
            _ if target.is_nan() => return Ok(()),
            Self::Logistic if target != 0.0 && target != 1.0 => {
                return Err("has a target that is not 0, 1, true or false");
            }
            _ if target.is_infinite() => return Err("has a target that is infinite"),
            _ => model.features.learn(features)?,
        }
        if model.weights.is_empty() {
            let spreads = if *self == Self::Linear { [UNKNOWN; 2] } else { [PENALISED, LOGISTIC_INTERCEPT] };
            model.begin(model.features.filled(features).unwrap_or_default(), spreads);
        }
        let Some(point) = model.point(features) else { return Ok(()) };
        let mut spread = vec![0.0; point.len()];
        for (row, value) in model.root.chunks(point.len()).zip(&point) {
            spread.iter_mut().zip(row).for_each(|(sum, entry)| *sum += entry * value);
        }
        let (score, variance) = (dot(&model.weights, &point), dot(&spread, &spread));
        let (error, noise) = match self {
            Self::Linear => (target - score, 1.0),
            Self::Logistic => {
                // An unsure model is less surprised, which keeps its first steps from overshooting.
                let doubt = (1.0 + std::f64::consts::PI * variance / 8.0).sqrt();
                let chance = logistic_of(score / doubt).clamp(1e-9, 1.0 - 1e-9);
                let (pull, curve) = ((target - chance) / doubt, chance * (1.0 - chance) / (doubt * doubt));
                // With these, the update moves the score by `variance * pull`, and takes `variance² * curve` off that.
                (pull / curve, 1.0 / curve - variance)
            }
        };
        let gain = 1.0 / (variance + noise);
        let shrink = gain / (1.0 + (gain * noise).sqrt());
        for (row, weight) in model.root.chunks_mut(point.len()).zip(&mut model.weights) {
            let lean = dot(row, &spread);
            *weight += gain * lean * error;
            row.iter_mut().zip(&spread).for_each(|(entry, spread)| *entry -= shrink * lean * spread);
        }
        Ok(())
    }

    fn give(&self, model: &Model, values: &[f64], results: &mut [f64]) {
        if let Some(score) = model.point(&values[1..]).map(|point| dot(&model.weights, &point)) {
            results[0] = if *self == Self::Linear { score } else { logistic_of(score) };
        }
    }
}
