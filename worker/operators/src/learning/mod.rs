//! Machine learning. Whatever learns does so a row at a time, so no result depends on how rows are batched.

mod categories;
mod clusters;
mod forest;
mod onnx;
mod predict;
mod regression;
mod scale;
mod score;

pub use categories::{drop_constant, feature_hash, label_encode, one_hot};
pub use clusters::k_means;
pub use predict::Prediction;
pub use regression::{linear, logistic};
pub use scale::{min_max_scale, standardize};
pub use score::score;
use serde::{Deserialize, Serialize};

use crate::state::Kept;

const MAX_FEATURES: usize = 256;

/// The count, mean and sum of squared deviations of a column's finite values.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Moments {
    count: f64,
    mean: f64,
    squares: f64,
}

impl Kept for Moments {}

impl Moments {
    fn add(&mut self, value: f64) {
        if value.is_finite() {
            let deviation = value - self.mean;
            self.count += 1.0;
            self.mean += deviation / self.count;
            self.squares += deviation * (value - self.mean);
        }
    }
}

/// What a model knows of each of its features. One that is null is taken to have its mean so far.
#[derive(Default, Serialize, Deserialize)]
struct Features(Vec<Moments>);

impl Features {
    fn learn(&mut self, values: &[f64]) -> Result<(), &'static str> {
        if !(1..=MAX_FEATURES).contains(&values.len()) {
            return Err("must have 1 to 256 features");
        } else if values.iter().any(|value| value.is_infinite()) {
            return Err("has a feature that is infinite");
        } else if self.0.is_empty() {
            self.0 = vec![Moments::default(); values.len()];
        } else if self.0.len() != values.len() {
            return Err("has another number of features than the rows before it");
        }
        self.0.iter_mut().zip(values).for_each(|(moments, value)| moments.add(*value));
        Ok(())
    }

    fn filled(&self, values: &[f64]) -> Option<Vec<f64>> {
        let fill = |(value, moments): (&f64, &Moments)| if value.is_nan() { moments.mean } else { *value };
        (values.len() == self.0.len()).then(|| values.iter().zip(&self.0).map(fill).collect())
    }

    fn heap(&self) -> usize {
        self.0.len() * size_of::<Moments>()
    }
}
