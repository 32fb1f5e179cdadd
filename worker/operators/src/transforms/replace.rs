//! Replaces nulls and infinities by what their columns have had.

use std::collections::VecDeque;

use arrow::datatypes::DataType;
use datafusion::{
    functions::{core::expr_fn::coalesce, math::expr_fn::round},
    logical_expr::cast,
};
use serde::{Deserialize, Serialize};
use weir_crds::{
    Column, ColumnType, Diagnostic,
    node::{ReplaceInfinity, ReplaceNull},
};
use weir_formats::arrow_type;

use super::fill::put_defaults;
use crate::{
    Input, Planned,
    planned::{ANY, NUMBER, Sort, listed},
    sql::{Selection, column},
    state::{EachColumn, Fold, Folded, Kept},
};

const MEDIAN_OF: usize = 1000;
const FLOAT: Sort = Sort("a float or a real", |kind| arrow_type(kind).is_floating());

fn flag(own: &Column, what: &str) -> Column {
    Column::new(format!("{}_{what}", own.name), ColumnType::Boolean)
}

pub fn replace_null(options: &ReplaceNull, input: &Input) -> Result<Planned, Diagnostic> {
    let (group, given) = (input.group(&options.group_by)?, options.values.keys().cloned().collect::<Vec<_>>());
    let names: Vec<_> = options.columns.iter().filter(|name| !given.contains(name)).cloned().collect();
    let columns =
        if names.is_empty() && !given.is_empty() { Vec::new() } else { input.chosen(&names, NUMBER, &group)? };
    let finish = |selection: &mut Selection| {
        put_defaults(&options.values, input, selection)?;
        for own in columns.iter().chain(&input.named("values", &given, ANY)?).filter(|_| options.new_col) {
            selection.put(flag(own, "null"), column(own).is_null());
        }
        Ok(())
    };
    if columns.is_empty() {
        let mut selection = Selection::of(input)?;
        return finish(&mut selection).and_then(|()| selection.planned());
    }
    let folded = Folded { buffer_size: options.buffer_size, ..Folded::of_columns(input, group, &columns) };
    folded.plan(format!("medians{}", listed("of", &columns)), EachColumn(Median), |selection, medians| {
        for (own, median) in columns.iter().zip(medians.iter().cloned()) {
            let kind = arrow_type(&own.kind);
            let median = if kind.is_integer() { round(vec![median]) } else { median };
            selection.put((*own).clone(), coalesce(vec![column(own), cast(median, kind)]));
        }
        finish(selection)
    })
}

struct Median;

/// The last values, and their median once it has been asked for.
#[derive(Default, Serialize, Deserialize)]
struct Latest {
    values: VecDeque<f64>,
    #[serde(skip)]
    median: std::sync::OnceLock<f64>,
}

impl Kept for Latest {
    fn heap(&self) -> usize {
        8 * self.values.capacity()
    }
}

impl Fold for Median {
    type State = Latest;

    fn learn(&self, latest: &mut Latest, values: &[f64]) -> Result<(), &'static str> {
        if values[0].is_finite() {
            latest.values.drain(..latest.values.len().saturating_sub(MEDIAN_OF - 1));
            latest.values.push_back(values[0]);
            latest.median.take();
        }
        Ok(())
    }

    fn give(&self, latest: &Latest, values: &[f64], results: &mut [f64]) {
        if values[0].is_nan() && !latest.values.is_empty() {
            results[0] = *latest.median.get_or_init(|| {
                let (mut all, count) = (Vec::from(latest.values.clone()), latest.values.len());
                let (lower, upper, _) = all.select_nth_unstable_by(count / 2, f64::total_cmp);
                lower
                    .iter()
                    .copied()
                    .reduce(f64::max)
                    .filter(|_| count % 2 == 0)
                    .map_or(*upper, |it| it.midpoint(*upper))
            });
        }
    }
}

pub fn replace_infinity(options: &ReplaceInfinity, input: &Input) -> Result<Planned, Diagnostic> {
    let group = input.group(&options.group_by)?;
    let columns = input.chosen(&options.columns, FLOAT, &group)?;
    let what = format!("the ranges{}", listed("of", &columns));
    Folded::of_columns(input, group, &columns).plan(what, EachColumn(Extreme), |selection, extremes| {
        for (own, extreme) in columns.iter().zip(extremes) {
            let value = cast(column(own), DataType::Float64);
            selection.put((*own).clone(), coalesce(vec![extreme.clone(), value]));
            if options.new_col {
                selection.put(flag(own, "inf"), extreme.clone().is_not_null());
            }
        }
        Ok(())
    })
}

/// The lowest and the highest finite value.
#[derive(Default, Serialize, Deserialize)]
pub struct Range(pub Option<[f64; 2]>);

impl Kept for Range {}

impl Range {
    pub fn widen(&mut self, value: f64) {
        if value.is_finite() {
            self.0 = Some(self.0.map_or([value; 2], |[low, high]| [low.min(value), high.max(value)]));
        }
    }
}

struct Extreme;

impl Fold for Extreme {
    type State = Range;

    fn learn(&self, range: &mut Range, values: &[f64]) -> Result<(), &'static str> {
        range.widen(values[0]);
        if values[0].is_infinite() && range.0.is_none() {
            Err("has an infinity before any finite value")
        } else {
            Ok(())
        }
    }

    fn give(&self, range: &Range, values: &[f64], results: &mut [f64]) {
        if let Some(ends) = range.0.filter(|_| values[0].is_infinite()) {
            results[0] = ends[usize::from(values[0] > 0.0)];
        }
    }
}
