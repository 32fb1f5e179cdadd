use weir_crds::{Column, ColumnType, Diagnostic, node::Scale};

use super::Moments;
use crate::{
    Input, Planned,
    planned::{NUMBER, listed},
    state::{EachColumn, Fold, Folded},
    transforms::Range,
};

fn plan(what: &str, fold: impl Fold, options: &Scale, input: &Input) -> Result<Planned, Diagnostic> {
    let group = input.group(&options.group_by)?;
    let columns = input.chosen(&options.columns, NUMBER, &group)?;
    let folded = Folded { buffer_size: options.buffer_size, ..Folded::of_columns(input, group, &columns) };
    folded.plan(format!("{what}{}", listed("of", &columns)), EachColumn(fold), |selection, results| {
        for (own, result) in columns.iter().zip(results) {
            selection.put(Column::new(&own.name, ColumnType::Float), result.clone());
        }
        Ok(())
    })
}

pub fn standardize(options: &Scale, input: &Input) -> Result<Planned, Diagnostic> {
    plan("the means and deviations", Standard, options, input)
}

pub fn min_max_scale(options: &Scale, input: &Input) -> Result<Planned, Diagnostic> {
    plan("the ranges", MinMax, options, input)
}

/// A column that has not varied is only moved.
fn scaled(value: f64, origin: f64, unit: f64) -> f64 {
    (value - origin) / if unit > 0.0 { unit } else { 1.0 }
}

struct Standard;

impl Fold for Standard {
    type State = Moments;

    fn learn(&self, moments: &mut Moments, values: &[f64]) -> Result<(), &'static str> {
        moments.add(values[0]);
        Ok(())
    }

    fn give(&self, moments: &Moments, values: &[f64], results: &mut [f64]) {
        results[0] = scaled(values[0], moments.mean, (moments.squares / moments.count).sqrt());
    }
}

struct MinMax;

impl Fold for MinMax {
    type State = Range;

    fn learn(&self, range: &mut Range, values: &[f64]) -> Result<(), &'static str> {
        range.widen(values[0]);
        Ok(())
    }

    fn give(&self, range: &Range, values: &[f64], results: &mut [f64]) {
        results[0] = range.0.map_or(values[0], |[low, high]| scaled(values[0], low, high - low));
    }
}
