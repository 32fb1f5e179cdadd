//! Sequential k-means. Its result hangs on where it starts, so it starts again from its first rows each time that they
//! have doubled.

use serde::{Deserialize, Serialize};
use weir_crds::{Column, ColumnType, Diagnostic, node::SequentialKMeans};

use super::Features;
use crate::{
    Input, Planned,
    planned::within,
    sql::Scope,
    state::{Fold, Folded, Kept},
};

const SAMPLE: usize = 1024;
const TRIES: usize = 8;
const ROUNDS: usize = 16;

pub fn k_means(options: &SequentialKMeans, input: &Input) -> Result<Planned, Diagnostic> {
    let (k, values) = (within("k", options.k, 1..=256)?, Scope::new(input)?.features(&options.features)?);
    let folded =
        Folded { input, group: input.group(&options.group_by)?, values, results: 1, buffer_size: options.buffer_size };
    let output = Column::new(options.output.as_deref().unwrap_or("cluster"), ColumnType::Int);
    folded.giving(output, format!("{k} clusters of {}", options.features.join(", ")), Means(k as usize))
}

struct Means(usize);

#[derive(Default, Serialize, Deserialize)]
struct Clusters {
    features: Features,
    centres: Vec<Centre>,
    /// The first rows, until there have been enough.
    sample: Vec<Vec<f64>>,
    is_settled: bool,
}

#[derive(Clone, Serialize, Deserialize)]
struct Centre {
    point: Vec<f64>,
    rows: f64,
}

impl Kept for Clusters {
    fn heap(&self) -> usize {
        (self.centres.len() + self.sample.len() + 3) * (32 + self.features.heap() / 3)
    }
}

impl Centre {
    fn add(&mut self, point: &[f64]) {
        self.rows += 1.0;
        self.point.iter_mut().zip(point).for_each(|(own, value)| *own += (value - *own) / self.rows);
    }
}

/// Its place, and the square of the distance to it.
fn nearest(centres: &[Centre], point: &[f64]) -> Option<(usize, f64)> {
    let distance =
        |centre: &Centre| centre.point.iter().zip(point).map(|(own, value)| (own - value).powi(2)).sum::<f64>();
    centres.iter().map(distance).enumerate().min_by(|one, other| one.1.total_cmp(&other.1))
}

/// Lloyd's rounds from a k-means++ start, whose chance is a fixed sequence. With the sum of squared distances.
fn fit(points: &[Vec<f64>], k: usize, attempt: usize) -> (f64, Vec<Centre>) {
    let distances =
        |centres: &[Centre]| points.iter().map(|it| nearest(centres, it).map_or(1.0, |it| it.1)).collect::<Vec<_>>();
    let mut centres = Vec::new();
    for draw in attempt * k + 1..=attempt * k + k {
        let weights = distances(&centres);
        let point = (draw as f64 * std::f64::consts::GOLDEN_RATIO).fract() * weights.iter().sum::<f64>();
        let chosen = weights
            .iter()
            .scan(0.0, |sum, weight| Some(*sum + weight).inspect(|next| *sum = *next))
            .position(|sum| sum > point);
        centres.extend(chosen.map(|row| Centre { point: points[row].clone(), rows: 0.0 }));
    }
    for _ in 0..ROUNDS {
        let mut next: Vec<_> = centres.iter().map(|centre| Centre { rows: 0.0, ..centre.clone() }).collect();
        points.iter().filter_map(|it| Some((nearest(&centres, it)?.0, it))).for_each(|(place, it)| next[place].add(it));
        centres = next;
    }
    (distances(&centres).iter().sum(), centres)
}

impl Fold for Means {
    type State = Clusters;

    fn learn(
        &self,
        Clusters { features, centres, sample, is_settled }: &mut Clusters,
        values: &[f64],
    ) -> Result<(), &'static str> {
        features.learn(values)?;
        let point = features.filled(values).unwrap_or_default();
        match nearest(centres, &point) {
            Some((place, distance)) if centres.len() == self.0 || distance == 0.0 => centres[place].add(&point),
            _ => centres.push(Centre { point: point.clone(), rows: 1.0 }),
        }
        sample.extend((!*is_settled).then_some(point));
        if sample.len().is_power_of_two() && sample.len() > self.0 {
            let fits = (0..TRIES).map(|attempt| fit(sample, self.0, attempt));
            let (_, mut better) = fits.min_by(|one, other| one.0.total_cmp(&other.0)).unwrap_or_default();
            // Each cluster's number goes to the new one that is nearest, the largest's first.
            let mut order: Vec<_> = (0..centres.len()).collect();
            order.sort_by(|one, other| centres[*other].rows.total_cmp(&centres[*one].rows));
            for place in order {
                if let Some((found, _)) = nearest(&better, &centres[place].point) {
                    centres[place] = better.swap_remove(found);
                }
            }
        }
        if sample.len() == SAMPLE {
            (*sample, *is_settled) = (Vec::new(), true);
        }
        Ok(())
    }

    fn give(&self, Clusters { features, centres, .. }: &Clusters, values: &[f64], results: &mut [f64]) {
        results[0] =
            features.filled(values).and_then(|point| nearest(centres, &point)).map_or(f64::NAN, |it| it.0 as f64);
    }
}
