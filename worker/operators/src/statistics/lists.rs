//! The statistics that SQL lacks, as functions of a list of all the values.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, Float64Array, ListArray, StringArray, UInt32Array},
    compute::{partition, sort_to_indices, take},
    datatypes::{DataType, Float64Type},
    util::display::array_value_to_string,
};
use datafusion::{
    error::Result,
    logical_expr::{ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility},
};

#[derive(Debug, PartialEq, Eq, Hash)]
enum Kind {
    Mode,
    Frequency,
    Skew,
    /// The bits of its share.
    Percentile(u64),
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct OfList(Kind, Signature);

fn call(kind: Kind, list: Expr) -> Expr {
    ScalarUDF::from(OfList(kind, Signature::any(1, Volatility::Immutable))).call(vec![list])
}

/// The lowest of the commonest values.
pub fn mode(list: Expr) -> Expr {
    call(Kind::Mode, list)
}

/// A JSON object that has each value's count.
pub fn frequency(list: Expr) -> Expr {
    call(Kind::Frequency, list)
}

/// The adjusted Fisher-Pearson coefficient.
pub fn skew(floats: Expr) -> Expr {
    call(Kind::Skew, floats)
}

/// SQL's `percentile_cont` cuts its place between two values to six digits.
pub fn percentile(floats: Expr, share: f64) -> Expr {
    call(Kind::Percentile(share.to_bits()), floats)
}

impl ScalarUDFImpl for OfList {
    fn name(&self) -> &str {
        match self.0 {
            Kind::Mode => "mode",
            Kind::Frequency => "frequency",
            Kind::Skew => "skew",
            Kind::Percentile(_) => "percentile",
        }
    }

    fn signature(&self) -> &Signature {
        &self.1
    }

    fn return_type(&self, lists: &[DataType]) -> Result<DataType> {
        Ok(match (&self.0, &lists[0]) {
            (Kind::Mode, DataType::List(item)) => item.data_type().clone(),
            (Kind::Frequency, _) => DataType::Utf8,
            _ => DataType::Float64,
        })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let lists = call.args[0].to_array(call.number_rows)?;
        let (lists, rows) = (lists.as_list::<i32>(), 0..lists.len());
        let results: ArrayRef = match self.0 {
            Kind::Mode => {
                let commonest = |row| Ok(counts(lists, row)?.into_iter().rev().max_by_key(|it| it.1).map(|it| it.0));
                take(lists.values(), &rows.map(commonest).collect::<Result<UInt32Array>>()?, None)?
            }
            Kind::Frequency => {
                let entry = |(place, count): (u32, usize)| {
                    Ok((array_value_to_string(lists.values(), place as usize)?, count.into()))
                };
                let object =
                    |row| counts(lists, row)?.into_iter().map(entry).collect::<Result<serde_json::Map<_, _>>>();
                Arc::new(
                    rows.map(|row| Ok(Some(serde_json::Value::from(object(row)?).to_string())))
                        .collect::<Result<StringArray>>()?,
                )
            }
            Kind::Skew => Arc::new(
                lists.iter().map(|list| skew_of(list?.as_primitive::<Float64Type>())).collect::<Float64Array>(),
            ),
            Kind::Percentile(share) => {
                let of = |list: Option<ArrayRef>| percentile_of(list?.as_primitive(), f64::from_bits(share));
                Arc::new(lists.iter().map(of).collect::<Float64Array>())
            }
        };
        Ok(results.into())
    }
}

/// A list's different values in order, each as a place among all the lists' values and a count.
fn counts(lists: &ListArray, row: usize) -> Result<Vec<(u32, usize)>> {
    let (values, start) = (lists.value(row), lists.value_offsets()[row] as u32);
    let order = sort_to_indices(&values, None, None)?;
    let runs =
        partition(&[take(&values, &order, None)?])?.ranges().into_iter().map(|run| (order.value(run.start), run.len()));
    Ok(runs
        .filter(|(place, _)| values.is_valid(*place as usize))
        .map(|(place, count)| (start + place, count))
        .collect())
}

fn percentile_of(values: &Float64Array, share: f64) -> Option<f64> {
    let mut values: Vec<_> = values.iter().flatten().collect();
    let place = values.len().checked_sub(1)? as f64 * share;
    let (_, &mut low, higher) = values.select_nth_unstable_by(place as usize, f64::total_cmp);
    let high = higher.iter().copied().reduce(f64::min).filter(|high| place.fract() > 0.0 && *high > low);
    Some(high.map_or(low, |high| low + (high - low) * place.fract()))
}

fn skew_of(values: &Float64Array) -> Option<f64> {
    let count = (values.len() - values.null_count()) as f64;
    let mean = values.iter().flatten().sum::<f64>() / count;
    let [second, third] =
        [2, 3].map(|power| values.iter().flatten().map(|it| (it - mean).powi(power)).sum::<f64>() / count);
    let is_flat = second <= (f64::EPSILON * mean).powi(2);
    (count > 2.0 && !is_flat).then(|| (count * (count - 1.0)).sqrt() / (count - 2.0) * third / second.powf(1.5))
}
