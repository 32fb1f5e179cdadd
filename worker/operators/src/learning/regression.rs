//! Linear and logistic regression, by recursive least squares. It needs no learning rate and no scaled features, and
//! for a line it gives just what a fit to all the rows so far would. Each time that its first rows have doubled,
//! it is fitted to them afresh, with what is by then known of each feature's spread.

use datafusion::logical_expr::lit;
use serde::{Deserialize, Serialize};
use weir_crds::{Column, ColumnType, Diagnostic, node::Regression};

use super::Features;
use crate::{
    Input, Planned,
    sql::Scope,
    state::{Fold, Folded, Kept},
};

/// The standard deviation that a standardized feature's weight starts with. A logistic model's is that of
/// scikit-learn's default penalty.
const UNKNOWN: f64 = 1e6;
const PENALISED: f64 = 1.0;
const LOGISTIC_INTERCEPT: f64 = 100.0;
const NEWTON_STEPS: usize = 10;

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
    /// The first rows' targets and points, until there have been enough.
    sample: Vec<(f64, Vec<f64>)>,
    is_settled: bool,
}

impl Kept for Model {
    fn heap(&self) -> usize {
        self.features.heap()
            + 8 * (self.origin.len() + self.weights.len() + self.root.len())
            + self.sample.len() * (32 + 8 * self.weights.len())
    }
}

fn dot(one: &[f64], other: &[f64]) -> f64 {
    one.iter().zip(other).map(|(one, other)| one * other).sum()
}

fn logistic_of(score: f64) -> f64 {
    1.0 / (1.0 + (-score).exp())
}

fn unsure(score: f64) -> f64 {
    logistic_of(score).clamp(1e-9, 1.0 - 1e-9)
}

impl Model {
    fn point(&self, values: &[f64]) -> Option<Vec<f64>> {
        let filled = self.features.filled(values).filter(|_| !self.origin.is_empty())?;
        Some(filled.iter().zip(&self.origin).map(|(value, origin)| value - origin).chain([1.0]).collect())
    }

    /// Forgets the weights.
    fn begin(&mut self, [slope, intercept]: [f64; 2]) {
        let width = self.origin.len() + 1;
        (self.weights, self.root) = (vec![0.0; width], vec![0.0; width * width]);
        let units =
            self.features.0.iter().map(|it| if it.squares > 0.0 { (it.squares / it.count).sqrt() } else { 1.0 });
        for (at, spread) in units.map(|unit| slope / unit).chain([intercept]).enumerate() {
            self.root[at * width + at] = spread;
        }
    }

    /// Potter's form of the Kalman update. From the point's score and its variance, `observe` gives how far off that
    /// score is, and the variance of the noise.
    fn update(&mut self, point: &[f64], observe: impl FnOnce(f64, f64) -> (f64, f64)) {
        let mut spread = vec![0.0; point.len()];
        for (row, value) in self.root.chunks(point.len()).zip(point) {
            spread.iter_mut().zip(row).for_each(|(sum, entry)| *sum += entry * value);
        }
        let variance = dot(&spread, &spread);
        let (error, noise) = observe(dot(&self.weights, point), variance);
        let gain = 1.0 / (variance + noise);
        let shrink = gain / (1.0 + (gain * noise).sqrt());
        for (row, weight) in self.root.chunks_mut(point.len()).zip(&mut self.weights) {
            let lean = dot(row, &spread);
            *weight += gain * lean * error;
            row.iter_mut().zip(&spread).for_each(|(entry, spread)| *entry -= shrink * lean * spread);
        }
    }
}

impl Link {
    /// A line needs only a rough idea of its features' spreads.
    fn sample_size(&self) -> usize {
        if *self == Self::Linear { 16 } else { 1024 }
    }

    fn step(&self, model: &mut Model, target: f64, point: &[f64]) {
        model.update(point, |score, variance| match self {
            Self::Linear => (target - score, 1.0),
            Self::Logistic => {
                // An unsure model is less surprised, which keeps its steps from overshooting.
                let doubt = (1.0 + std::f64::consts::PI * variance / 8.0).sqrt();
                let chance = unsure(score / doubt);
                let (pull, curve) = ((target - chance) / doubt, chance * (1.0 - chance) / (doubt * doubt));
                // With these, the update moves the score by `variance * pull`, and takes `variance² * curve` off that.
                (pull / curve, 1.0 / curve - variance)
            }
        });
    }

    fn fit(&self, model: &mut Model, sample: &[(f64, Vec<f64>)]) {
        if *self == Self::Linear {
            model.begin([UNKNOWN; 2]);
            return sample.iter().for_each(|(target, point)| self.step(model, *target, point));
        }
        // Each of Newton's steps is a weighted line through the tangents at the last one's scores.
        model.weights.fill(0.0);
        for _ in 0..NEWTON_STEPS {
            let last = std::mem::take(&mut model.weights);
            model.begin([PENALISED, LOGISTIC_INTERCEPT]);
            for (target, point) in sample {
                let before = dot(&last, point);
                let chance = unsure(before);
                let noise = 1.0 / (chance * (1.0 - chance));
                model.update(point, |score, _| (before + (target - chance) * noise - score, noise));
            }
        }
    }
}

impl Fold for Link {
    type State = Model;
    const LEARNS_FIRST: bool = false;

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
        if model.origin.is_empty() {
            model.origin = model.features.filled(features).unwrap_or_default();
        }
        let Some(point) = model.point(features) else { return Ok(()) };
        let mut sample = std::mem::take(&mut model.sample);
        sample.extend((!model.is_settled).then(|| (target, point.clone())));
        if sample.len().is_power_of_two() {
            self.fit(model, &sample);
        } else {
            self.step(model, target, &point);
        }
        if sample.len() == self.sample_size() {
            model.is_settled = true;
        } else {
            model.sample = sample;
        }
        Ok(())
    }

    fn give(&self, model: &Model, values: &[f64], results: &mut [f64]) {
        if let Some(score) = model.point(&values[1..]).map(|point| dot(&model.weights, &point)) {
            results[0] = if *self == Self::Linear { score } else { logistic_of(score) };
        }
    }
}
