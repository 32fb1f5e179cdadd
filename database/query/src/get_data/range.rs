//! `startTS`, `endTS`, and slices of each day.

use arrow::datatypes::{DataType, TimeUnit};
use chrono::{DateTime, Timelike};
use datafusion::{
    error::Result,
    logical_expr::{Expr, cast, ident, lit},
    scalar::ScalarValue,
};
use weir_crds::{Column, ColumnType, GetData, Temporality};

use super::Scope;
use crate::{bounds::MICROS_PER_DAY, error::invalid, params::typed};

const NANOS_PER_DAY: i64 = MICROS_PER_DAY * 1000;

pub fn conditions(request: &GetData, scope: &Scope) -> Result<Vec<Expr>> {
    let is_slice = request.temporality == Temporality::Slice;
    if !is_slice && !request.slice.is_empty() {
        return Err(invalid("`slice` needs `temporality: slice`"));
    }
    let time = scope.table.time_column();
    let has_times = time.is_some_and(|time| matches!(time.kind, ColumnType::Timestamp | ColumnType::Datetime));
    // A date is the same date in every zone.
    let timezone = has_times.then(|| scope.zone.name().to_owned());
    let instant = |option: &str, text: &Option<String>| {
        nanos(&Column { timezone: timezone.clone(), ..Column::new(option, ColumnType::Timestamp) }, text.as_deref())
    };
    let (start, end) = (instant("startTS", &request.start)?, instant("endTS", &request.end)?);
    if is_slice && !has_times {
        return Err(invalid("a slice needs a table whose time column is a timestamp"));
    }
    // As in kdb Insights, a table with no time column is read whole.
    let Some(time) = time else { return Ok(Vec::new()) };

    // The first value of the column's type that is not before the instant.
    let bound = |nanos: i64| {
        let ceiling = |unit: i64| nanos.div_euclid(unit) + i64::from(nanos.rem_euclid(unit) > 0);
        lit(match time.kind {
            ColumnType::Timestamp => ScalarValue::TimestampNanosecond(Some(nanos), Some("UTC".into())),
            ColumnType::Datetime => ScalarValue::TimestampMicrosecond(Some(ceiling(1000)), Some("UTC".into())),
            _ => ScalarValue::Date32(Some(ceiling(NANOS_PER_DAY) as i32)),
        })
    };
    let column = || ident(&time.name);
    let mut conditions: Vec<_> = start.map(|start| column().gt_eq(bound(start))).into_iter().collect();
    conditions.extend(end.map(|end| column().lt(bound(end))));
    if is_slice {
        let of_day = |nanos: i64| {
            let local = DateTime::from_timestamp_nanos(nanos).with_timezone(&scope.zone);
            i64::from(local.num_seconds_from_midnight()) * 1_000_000_000 + i64::from(local.nanosecond())
        };
        let given = |text: &String| nanos(&Column::new("slice", ColumnType::Timespan), Some(text));
        let (from, until) = match &request.slice[..] {
            [] => start.map(of_day).zip(end.map(of_day)),
            [from, until] => given(from)?
                .zip(given(until)?)
                .filter(|(from, until)| (0..NANOS_PER_DAY).contains(from) && (0..=NANOS_PER_DAY).contains(until)),
            _ => None,
        }
        .ok_or_else(|| invalid("a slice needs `slice` with two times of day, or else `startTS` and `endTS`"))?;
        let unit = if time.kind == ColumnType::Timestamp { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
        let local = cast(column(), DataType::Timestamp(unit, Some(scope.zone.name().into())));
        let clock = cast(cast(local, DataType::Time64(TimeUnit::Nanosecond)), DataType::Int64);
        let (after, before) = (clock.clone().gt_eq(lit(from)), clock.lt(lit(until)));
        // A slice that ends before it starts runs over midnight.
        conditions.push(if from < until { after.and(before) } else { after.or(before) });
    }
    Ok(conditions)
}

fn nanos(column: &Column, text: Option<&str>) -> Result<Option<i64>> {
    Ok(match typed(column, &text.into())? {
        ScalarValue::TimestampNanosecond(nanos, _) | ScalarValue::DurationNanosecond(nanos) => nanos,
        _ => None,
    })
}
