//! A few functions can make gigabytes of a short argument, in one call that DataFusion neither counts against the memory
//! limit nor interrupts. Each call of one is priced first.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, Float64Array},
    compute::{cast, kernels::length::length},
    datatypes::{DataType, FieldRef, Float64Type, IntervalMonthDayNanoType},
};
use datafusion::{
    error::{DataFusionError, Result},
    execution::FunctionRegistry,
    logical_expr::{ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature},
    prelude::SessionContext,
};

const FUNCTIONS: [&str; 8] =
    ["repeat", "lpad", "rpad", "array_repeat", "array_resize", "range", "generate_series", "levenshtein"];
/// A result is copied a few times on its way out.
const COPIES: f64 = 4.0;
const NANOS_PER_DAY: f64 = 86_400e9;

pub fn limit_calls(context: &SessionContext, limit: u64) -> Result<()> {
    for name in FUNCTIONS {
        context.register_udf(Limited { inner: context.udf(name)?, limit }.into());
    }
    Ok(())
}

/// About how many bytes a row's result takes, or steps in the case of `levenshtein`, from its arguments' magnitudes.
fn price(function: &str, arguments: &[f64], step: f64) -> f64 {
    match (function, arguments) {
        ("repeat" | "levenshtein", [first, second]) => first * second,
        ("lpad" | "rpad", [_, width, ..]) => *width,
        ("array_repeat" | "array_resize", [_, count, ..]) => 16.0 * count,
        (_, [end]) => 8.0 * end,
        (_, [start, end, ..]) => 8.0 * (end - start) / step,
        _ => 0.0,
    }
}

/// A number's value, a text's length, and times in nanoseconds.
fn magnitudes(array: &ArrayRef) -> Result<Float64Array> {
    let floats =
        |array: &dyn Array| cast(array, &DataType::Float64).map(|all| all.as_primitive::<Float64Type>().clone());
    Ok(match array.data_type() {
        DataType::Date32 => floats(&cast(array, &DataType::Int64)?)?.unary(|days| days * NANOS_PER_DAY),
        DataType::Timestamp(..) => floats(array)?,
        DataType::Interval(_) if let Some(spans) = array.as_primitive_opt::<IntervalMonthDayNanoType>() => {
            spans.unary(|span| (30.0 * span.months as f64 + span.days as f64) * NANOS_PER_DAY + span.nanoseconds as f64)
        }
        kind if kind.is_numeric() => floats(array)?,
        _ => length(array).and_then(|lengths| floats(&lengths)).unwrap_or_else(|_| Float64Array::new_null(array.len())),
    })
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Limited {
    inner: Arc<ScalarUDF>,
    limit: u64,
}

impl ScalarUDFImpl for Limited {
    fn name(&self) -> &str {
        self.inner.name()
    }

    fn aliases(&self) -> &[String] {
        self.inner.aliases()
    }

    fn signature(&self) -> &Signature {
        self.inner.signature()
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        self.inner.coerce_types(types)
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.inner.return_type(types)
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs) -> Result<FieldRef> {
        self.inner.return_field_from_args(arguments)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let measured = call.args.iter().map(|value| magnitudes(&value.to_array(1)?)).collect::<Result<Vec<_>>>()?;
        let (mut total, mut arguments) = (0.0, Vec::new());
        for row in 0..call.number_rows {
            // A constant has one value for all the rows.
            let at_row =
                |all: &Float64Array| Some(row % all.len()).filter(|row| all.is_valid(*row)).map(|row| all.value(row));
            arguments.clear();
            arguments.extend(measured.iter().map(|all| at_row(all).unwrap_or(f64::NAN)));
            let usual_step = if call.args[0].data_type().is_temporal() { NANOS_PER_DAY } else { 1.0 };
            // A null makes the price NaN, which `max` drops.
            total += price(self.name(), &arguments, *arguments.get(2).unwrap_or(&usual_step)).max(0.0);
        }
        if COPIES * total > self.limit as f64 {
            return Err(DataFusionError::ResourcesExhausted(self.name().into()));
        }
        self.inner.invoke_with_args(call)
    }
}
