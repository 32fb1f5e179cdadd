//! getData: a request in JSON becomes a plan. Names are looked up and values are bound; no SQL text is made.

mod aggregate;
mod filter;
mod range;

use std::sync::Arc;

pub use aggregate::is_grouped;
use arrow::datatypes::DataType;
use chrono_tz::Tz;
use datafusion::{
    datasource::provider_as_source,
    error::Result,
    functions::core::expr_fn::coalesce,
    logical_expr::{
        Expr, ExprFunctionExt, LogicalPlan, LogicalPlanBuilder, SortExpr, WindowFrame, cast, expr::NullTreatment,
        ident, lit,
    },
    scalar::ScalarValue,
};
use weir_crds::{Column, Fill, GetData, did_you_mean};

use crate::{error::invalid, functions::last_value, table::Table};

/// The table's columns, and the zone in which the request writes times.
struct Scope<'a> {
    table: &'a Table,
    zone: Tz,
}

impl Scope<'_> {
    fn column(&self, option: &str, name: &str) -> Result<&Column> {
        let columns = &self.table.layout.columns;
        let hint = || did_you_mean(name, columns.iter().map(|column| column.name.as_str()));
        columns
            .iter()
            .find(|column| column.name == name)
            .ok_or_else(|| invalid(format!("{option}: there is no column `{name}`{}", hint())))
    }

    fn by_time(&self) -> Vec<SortExpr> {
        self.table.time_column().map(|time| ascending(&time.name)).into_iter().collect()
    }

    /// Breaks ties by these columns, since the order of the stored rows changes with compaction.
    fn by_values(&self, is_used: impl Fn(&String) -> bool) -> impl Iterator<Item = SortExpr> {
        let others = self.table.layout.columns.iter().filter(|column| Some(*column) != self.table.time_column());
        others.filter(move |column| is_used(&column.name)).map(|column| ascending(&column.name))
    }
}

/// Nulls come first, as in kdb+.
fn ascending(name: &str) -> SortExpr {
    ident(name).sort(true, true)
}

fn zone(option: &str, name: Option<&String>) -> Result<Tz> {
    let name = name.map_or("UTC", String::as_str);
    name.parse().map_err(|_| invalid(format!("{option}: `{name}` is not a time zone such as Europe/London")))
}

/// `None` for a type that holds no times.
fn in_zone(kind: &DataType, zone: Tz) -> Option<DataType> {
    match kind {
        DataType::Timestamp(unit, _) => Some(DataType::Timestamp(*unit, Some(zone.name().into()))),
        DataType::List(item) => Some(DataType::new_list(in_zone(item.data_type(), zone)?, true)),
        _ => None,
    }
}

pub fn plan(request: &GetData, table: Table) -> Result<LogicalPlan> {
    let table = Arc::new(table);
    let scope = Scope { table: &table, zone: zone("inputTZ", request.input_zone.as_ref())? };
    let output_zone = zone("outputTZ", request.output_zone.as_ref())?;
    if request.filter.iter().map(|filter| filter::size(&filter.0)).sum::<usize>() + request.agg.len()
        > filter::MAX_CONDITIONS
    {
        return Err(invalid(format!("a request has at most {} conditions and aggregates", filter::MAX_CONDITIONS)));
    }
    let mut conditions = range::conditions(request, &scope)?;
    conditions
        .extend(request.filter.iter().map(|filter| filter::condition(&filter.0, &scope)).collect::<Result<Vec<_>>>()?);
    let mut plan = LogicalPlanBuilder::scan("t", provider_as_source(table.clone()), None)?;
    if let Some(condition) = conditions.into_iter().reduce(Expr::and) {
        plan = plan.filter(condition)?;
    }
    let (mut plan, names, usual_order) = aggregate::apply(plan, request, &scope)?;

    let sortable = |name: &String| match plan.schema().has_column_with_unqualified_name(name) {
        true => Ok(ascending(name)),
        false => Err(invalid(format!(
            "sortCols: the answer has no column `{name}`{}",
            did_you_mean(name, names.iter().map(String::as_str))
        ))),
    };
    let mut order = request.sort_cols.iter().map(sortable).collect::<Result<Vec<_>>>()?;
    order.extend(usual_order.into_iter().filter(|usual| !order.contains(usual)).collect::<Vec<_>>());
    let is_from_end = request.limit.is_some_and(|limit| limit < 0);
    if order.is_empty() && !aggregate::is_one_row(request) && (is_from_end || request.fill == Some(Fill::Forward)) {
        return Err(invalid("the table has no time column, so a negative `limit` or `fill: forward` needs `sortCols`"));
    }
    if !aggregate::is_grouped(request) && (!order.is_empty() || request.limit.is_some()) {
        order.extend(scope.by_values(|name| names.contains(name) && !request.sort_cols.contains(name)));
    }
    let mut outputs = Vec::new();
    for name in &names {
        let kind = plan.schema().field_with_unqualified_name(name)?.data_type().clone();
        let filled = match request.fill {
            Some(Fill::Zero) if kind.is_numeric() => coalesce(vec![ident(name), lit(ScalarValue::new_zero(&kind)?)]),
            Some(Fill::Forward) if !order.is_empty() => {
                let last = last_value()
                    .call(vec![ident(name)])
                    .order_by(order.clone())
                    .window_frame(WindowFrame::new(Some(true)));
                let filled = format!("{name} (filled)");
                plan = plan.window([last.null_treatment(NullTreatment::IgnoreNulls).build()?.alias(&filled)])?;
                ident(filled)
            }
            _ => ident(name),
        };
        let zoned = match in_zone(&kind, output_zone).filter(|_| output_zone != Tz::UTC) {
            Some(kind) => cast(filled, kind),
            None => filled,
        };
        outputs.push(zoned.alias(name));
    }
    let count = request.limit.map(|limit| limit.unsigned_abs().min(i64::MAX as u64) as usize);
    if !order.is_empty() {
        if is_from_end {
            plan = plan.sort(order.iter().map(SortExpr::reverse))?.limit(0, count)?;
        }
        plan = plan.sort(order)?;
    }
    if count.is_some() { plan.limit(0, count)? } else { plan }.project(outputs)?.build()
}
