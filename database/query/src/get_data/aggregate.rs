//! `groupBy` and `agg`.

use arrow::datatypes::DataType;
use datafusion::{
    error::Result,
    functions_aggregate::expr_fn as sql,
    logical_expr::{Expr, ExprFunctionExt, LogicalPlanBuilder, SortExpr, cast, ident, lit},
};
use serde_json::Value;
use weir_crds::{ColumnType, GetData};
use weir_formats::arrow_type;

use super::{Scope, ascending};
use crate::{
    error::invalid,
    functions::{product, sum},
};

const FUNCTIONS: &str =
    "all, any, avg, count, dev, distinct, first, last, max, min, prd, sdev, scov, sum, svar and var";

fn aggregates(request: &GetData) -> bool {
    request.agg.iter().any(|item| !item.0.is_string())
}

pub fn is_one_row(request: &GetData) -> bool {
    aggregates(request) && request.group_by.is_empty()
}

pub fn is_grouped(request: &GetData) -> bool {
    aggregates(request) || !request.group_by.is_empty()
}

/// The order of a group's rows. It is the same for every aggregate, so that two `last`s come from one row.
fn row_order(request: &GetData, scope: &Scope) -> Vec<SortExpr> {
    let depends_on_order = |item: &Value, name: &String| match item.as_array().map(Vec::as_slice) {
        Some([_, function, column]) => {
            (function == "first" || function == "last") && (column == name || column[0] == *name)
        }
        _ => item == name,
    };
    let is_used = |name: &String| {
        !request.group_by.contains(name)
            && (request.agg.is_empty() || request.agg.iter().any(|item| depends_on_order(&item.0, name)))
    };
    scope.by_time().into_iter().chain(scope.by_values(is_used)).collect()
}

/// The plan, the names of the answer's columns, and the order that it has unless the request gives another.
pub fn apply(
    plan: LogicalPlanBuilder,
    request: &GetData,
    scope: &Scope,
) -> Result<(LogicalPlanBuilder, Vec<String>, Vec<SortExpr>)> {
    request.group_by.iter().try_for_each(|name| scope.column("groupBy", name).map(drop))?;
    let order = row_order(request, scope);
    let last = |name: &str| sql::last_value(ident(name), order.clone());
    let others = scope.table.layout.columns.iter().filter(|column| !request.group_by.contains(&column.name));
    let item = |item: &weir_crds::Json| match &item.0 {
        // As in kdb+, a bare column in a group is the list of its values.
        Value::String(name) => {
            Ok((name.clone(), ordered(sql::array_agg(ident(&scope.column("agg", name)?.name)), order.clone())?))
        }
        Value::Array(parts) if let [Value::String(name), Value::String(function), columns @ ..] = &parts[..] => {
            let columns = if let [Value::Array(several)] = columns { several } else { columns };
            Ok((name.clone(), call(function, columns, &order, scope)?))
        }
        other => Err(invalid(format!("agg: {other} is neither a column's name nor [name, function, column]"))),
    };
    let outputs: Vec<_> = match request.agg.is_empty() {
        true => others.map(|column| (column.name.clone(), last(&column.name))).collect(),
        false => request.agg.iter().map(item).collect::<Result<_>>()?,
    };
    let names: Vec<_> = request.group_by.iter().chain(outputs.iter().map(|(name, _)| name)).cloned().collect();
    if let Some(twice) =
        names.iter().enumerate().find_map(|(place, name)| names[..place].contains(name).then_some(name))
    {
        return Err(invalid(format!("the answer would have two columns named `{twice}`")));
    }
    if !is_grouped(request) {
        return Ok((plan, names, scope.by_time()));
    }
    let plan =
        plan.aggregate(request.group_by.iter().map(ident), outputs.into_iter().map(|(name, value)| value.alias(name)))?;
    Ok((plan, names, request.group_by.iter().map(|name| ascending(name)).collect()))
}

fn ordered(aggregate: Expr, order: Vec<SortExpr>) -> Result<Expr> {
    if order.is_empty() { Ok(aggregate) } else { aggregate.order_by(order).build() }
}

fn call(function: &str, columns: &[Value], order: &[SortExpr], scope: &Scope) -> Result<Expr> {
    let columns = columns
        .iter()
        .map(|name| scope.column("agg", name.as_str().unwrap_or_default()))
        .collect::<Result<Vec<_>>>()?;
    let number = |place: usize| match columns[place] {
        column if column.kind == ColumnType::Boolean => Ok(cast(ident(&column.name), DataType::Int64)),
        column if arrow_type(&column.kind).is_numeric() => Ok(ident(&column.name)),
        column => Err(invalid(format!("agg: `{function}` needs numbers, and `{}` is a {}", column.name, column.kind))),
    };
    if columns.len() != if function == "scov" { 2 } else { 1 } {
        return Err(invalid(format!(
            "agg: `{function}` takes {}",
            if function == "scov" { "two columns" } else { "one column" }
        )));
    }
    let column = ident(&columns[0].name);
    Ok(match function {
        "all" => sql::bool_and(number(0)?.not_eq(lit(0))),
        "any" => sql::bool_or(number(0)?.not_eq(lit(0))),
        "avg" => sql::avg(number(0)?),
        // As in kdb+, nulls count.
        "count" => sql::count(lit(1)),
        "dev" => sql::stddev_pop(number(0)?),
        "distinct" => sql::array_agg(column.clone()).distinct().order_by(vec![column.sort(true, true)]).build()?,
        "first" => sql::first_value(column, order.to_vec()),
        "last" => sql::last_value(column, order.to_vec()),
        "max" => sql::max(column),
        "min" => sql::min(column),
        "prd" => product().call(vec![cast(number(0)?, DataType::Float64)]),
        "scov" => sql::covar_samp(number(0)?, number(1)?),
        "sdev" => sql::stddev(number(0)?),
        "sum" => sum().call(vec![number(0)?]),
        "svar" => sql::var_sample(number(0)?),
        "var" => sql::var_pop(number(0)?),
        _ => return Err(invalid(format!("agg: there is no function `{function}`; there are {FUNCTIONS}"))),
    })
}
