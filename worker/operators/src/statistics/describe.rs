//! Each statistic is a SQL aggregate, and they are worked out as a window's are.

use arrow::datatypes::DataType;
use datafusion::{
    functions::math::expr_fn::{abs, isnan, sqrt},
    functions_aggregate::expr_fn::{
        array_agg, avg, count, count_distinct, max, min, stddev, stddev_pop, var_pop, var_sample,
    },
    functions_nested::expr_fn::make_array,
    logical_expr::{Expr, ExprFunctionExt, cast, lit, when},
};
use weir_crds::{
    ColumnType, Diagnostic,
    node::{Describe, Statistic},
};

use super::lists;
use crate::{
    Input, Planned,
    planned::{ANY, NUMBER, some, within},
    sql::{Scope, at, checked_sum, column},
    windows::Shape,
};

pub fn describe(options: &Describe, input: &Input) -> Result<Planned, Diagnostic> {
    use Statistic::*;
    let usual = [Length, NumNull, Average, SampleStd, Minimum, Median, Maximum];
    let stats = if options.stats.is_empty() && options.percentiles.is_empty() { &usual[..] } else { &options.stats };
    let (scope, mut shape) = (Scope::new(input)?, Shape::of_batches(input, &options.group_by)?);
    for name in some("columns", &options.columns)? {
        let own = input.column("columns", name, ANY)?;
        // To pandas, a NaN is a null.
        let value = match own.kind {
            ColumnType::Float | ColumnType::Real => {
                when(!isnan(column(own)), column(own)).end().map_err(at("columns"))?
            }
            _ => column(own),
        };
        let float = || input.column("columns", name, NUMBER).map(|_| cast(value.clone(), DataType::Float64));
        let percentile = |share: f64| Ok::<_, Diagnostic>(lists::percentile(array_agg(float()?), share));
        let counted = |rows: Expr| count(lit(1i64)).filter(rows).build().map_err(at("stats"));
        let mut results = Vec::new();
        for statistic in stats {
            let result = match statistic {
                Minimum => min(value.clone()),
                Maximum => max(value.clone()),
                Range => max(value.clone()) - min(value.clone()),
                Length => count(lit(1i64)),
                Total => float().map(|_| checked_sum(value.clone()))?,
                Average => avg(float()?),
                NumDistinct => count_distinct(value.clone()),
                NumNull => counted(value.clone().is_null())?,
                NumInfinity => counted(abs(float()?).eq(lit(f64::INFINITY)))?,
                Median => percentile(0.5)?,
                Quartiles => make_array(vec![percentile(0.25)?, percentile(0.5)?, percentile(0.75)?]),
                Frequency => lists::frequency(array_agg(value.clone())),
                Mode => lists::mode(array_agg(value.clone())),
                SampleVar => var_sample(float()?),
                SampleStd => stddev(float()?),
                PopulationVar => var_pop(float()?),
                PopulationStd => stddev_pop(float()?),
                StandardError => stddev(float()?) / sqrt(cast(count(value.clone()), DataType::Float64)),
                Skew => lists::skew(array_agg(float()?)),
            };
            results.push((serde_json::json!(statistic).as_str().unwrap_or_default().to_owned(), result));
        }
        for share in &options.percentiles {
            let percent = (within("percentiles", *share, 0.0..=1.0)? * 1e8).round() / 1e6;
            results.push((format!("p{percent}").replace('.', "_"), percentile(*share)?));
        }
        for (label, result) in results {
            shape.items.push(("stats".into(), format!("{label}_{name}"), scope.coerce(result).map_err(at("stats"))?));
        }
    }
    match input {
        Input { is_windowed: true, .. } => shape.each_batch(),
        Input { is_bounded: true, .. } => shape.in_all(),
        _ => shape.so_far(),
    }
}
