//! Callers' values as DataFusion's. They are bound to plans, and never become SQL text.

use std::collections::{BTreeMap, HashMap};

use datafusion::{error::Result, logical_expr::LogicalPlan, scalar::ScalarValue};
use serde_json::Value;
use weir_crds::{Analytic, Column, Json, did_you_mean};
use weir_formats::ValueParser;

use crate::error::invalid;

/// Reads a value as a column's, by the same rules as text in a file.
pub fn typed(column: &Column, value: &Value) -> Result<ScalarValue> {
    let text = (!value.is_null()).then(|| value.as_str().map_or_else(|| value.to_string(), Into::into));
    let array = ValueParser::new(column).map_err(invalid)?.parse_one(text.as_deref());
    ScalarValue::try_from_array(&array.map_err(|fault| invalid(format!("{}: {fault}", column.name)))?, 0)
}

/// A value with no declared type. Text is converted to whatever it is compared with.
pub fn untyped(name: &str, value: &Value) -> Result<ScalarValue> {
    Ok(match value {
        Value::Null => ScalarValue::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => number.as_i64().map_or_else(|| number.as_f64().into(), Into::into),
        Value::String(text) => text.as_str().into(),
        _ => return Err(invalid(format!("{name}: must be a string, a number, a boolean or null"))),
    })
}

pub fn arguments(analytic: &Analytic, args: &BTreeMap<String, Json>) -> Result<HashMap<String, ScalarValue>> {
    let names = || analytic.params.iter().map(|param| param.name.as_str());
    if let Some(unknown) = args.keys().find(|given| names().all(|name| name != *given)) {
        return Err(invalid(format!(
            "`{}` has no parameter `{unknown}`{}",
            analytic.name,
            did_you_mean(unknown, names())
        )));
    }
    let argument = |param: &Column| match args.get(&param.name) {
        None if !param.optional => {
            Err(invalid(format!("`{}` needs `{}`, a {}", analytic.name, param.name, param.kind)))
        }
        given => Ok((param.name.clone(), typed(param, given.map_or(&Value::Null, |given| &given.0))?)),
    };
    analytic.params.iter().map(argument).collect()
}

pub fn bind(plan: LogicalPlan, values: HashMap<String, ScalarValue>) -> Result<LogicalPlan> {
    let wanted = plan.get_parameter_names()?;
    match wanted.iter().filter(|name| !values.contains_key(name.trim_start_matches('$'))).min() {
        Some(missing) => Err(invalid(format!("{missing} is given no value"))),
        None if wanted.is_empty() => Ok(plan),
        None => plan.with_param_values(values),
    }
}
