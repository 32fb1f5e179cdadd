use arrow::datatypes::{DataType, TimeUnit};
use datafusion::{
    functions::datetime::expr_fn::date_part,
    logical_expr::{cast, lit},
};
use weir_crds::{Column, ColumnType, Diagnostic, node::TimeSplit};
use weir_formats::arrow_type;

use crate::{
    Input, Planned,
    planned::TIME,
    sql::{Selection, column, nanos},
};

/// Each part's name here, and in SQL.
const OF_DATES: [(&str, &str); 5] =
    [("year", "year"), ("quarter", "quarter"), ("month", "month"), ("day", "day"), ("dayOfWeek", "dow")];
const OF_CLOCKS: [&str; 3] = ["hour", "minute", "second"];

pub fn time_split(options: &TimeSplit, input: &Input) -> Result<Planned, Diagnostic> {
    let zone = options.timezone.as_deref().unwrap_or("UTC");
    zone.parse::<arrow::array::timezone::Tz>()
        .map_err(|_| Diagnostic::new("timezone", format!("`{zone}` is not a time zone")))?;
    let mut selection = Selection::of(input)?;
    for own in input.chosen(&options.columns, TIME, &[])? {
        let kind = arrow_type(&own.kind);
        let (time, dates, clocks) = match kind {
            DataType::Timestamp(unit, _) => {
                // Looking a zone up takes most of the time, and UTC needs none.
                (
                    cast(column(own), DataType::Timestamp(unit, (zone != "UTC").then(|| zone.into()))),
                    &OF_DATES[..],
                    &OF_CLOCKS[..],
                )
            }
            DataType::Date32 => (column(own), &OF_DATES[..], &[][..]),
            _ => (cast(nanos(own), DataType::Timestamp(TimeUnit::Nanosecond, None)), &[][..], &OF_CLOCKS[..]),
        };
        for (name, part) in dates.iter().copied().chain(clocks.iter().map(|part| (*part, *part))) {
            let value = match (&kind, part) {
                // A length of time can pass a day, or be negative.
                (DataType::Duration(_), "hour") => nanos(own) / lit(3_600_000_000_000i64),
                (DataType::Duration(_), "minute") => nanos(own) / lit(60_000_000_000i64) % lit(60i64),
                (DataType::Duration(_), _) => nanos(own) / lit(1_000_000_000i64) % lit(60i64),
                _ => date_part(lit(part), time.clone()),
            };
            selection.put(Column::new(format!("{}_{name}", own.name), ColumnType::Int), value);
        }
    }
    selection.planned()
}
