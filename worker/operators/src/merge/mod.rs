//! Joins. Each input's rows come as a time, the keys, and then the columns that it gives.

mod lookup;
mod recent;
mod timed;

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use arrow::{
    array::{ArrayRef, RecordBatch},
    buffer::NullBuffer,
    datatypes::{DataType, SchemaRef},
};
use datafusion::logical_expr::{Expr, cast, lit, type_coercion::binary::comparison_coercion};
use weir_crds::{
    Column, Diagnostic,
    node::{Merge, MergeKind},
};
use weir_engine::node::Transform;
use weir_formats::{arrow_schema, arrow_type};

use self::{
    lookup::Lookup,
    timed::{Reach, Timed},
};
use crate::{
    Gives, Input, Planned, Stateful,
    planned::{ANY, TIME, listed},
    sql::{Projection, Scope, at, column, hidden, nanos},
    state::{Packed, Patience},
};

struct Join {
    sides: [SchemaRef; 2],
    keys: usize,
    output: SchemaRef,
    is_inner: bool,
}

impl Join {
    fn keys_of(&self, rows: &RecordBatch) -> Result<Keys> {
        let columns = &rows.columns()[1..=self.keys];
        let nulls = columns.iter().fold(None, |all, column| NullBuffer::union(all.as_ref(), column.nulls()));
        Ok(Keys(Packed::new(rows.num_rows(), columns)?, nulls))
    }

    fn given<'a>(&self, rows: &'a RecordBatch) -> &'a [ArrayRef] {
        &rows.columns()[1 + self.keys..]
    }

    fn right_kinds(&self) -> impl Iterator<Item = &DataType> {
        self.sides[1].fields()[1 + self.keys..].iter().map(|field| field.data_type())
    }
}

struct Keys(Packed, Option<NullBuffer>);

impl Keys {
    /// A key with a null in it matches nothing.
    #[inline]
    fn get(&self, row: usize) -> Option<&[u8]> {
        self.1.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then(|| self.0.row(row))
    }
}

fn of_second(fault: Diagnostic) -> Diagnostic {
    Diagnostic { message: fault.message.replacen("the input", "the second input", 1), ..fault }
}

/// The type that both are compared as.
fn common_type(left: &Column, right: &Column) -> Result<DataType, Diagnostic> {
    let kinds = [left, right].map(|side| arrow_type(&side.kind));
    let are_alike =
        kinds[0] == kinds[1] || kinds.iter().all(DataType::is_numeric) || kinds.iter().all(DataType::is_temporal);
    comparison_coercion(&kinds[0], &kinds[1]).filter(|_| are_alike).ok_or_else(|| {
        Diagnostic::new(
            "by",
            format!("`{}` is a {} in the first input, and a {} in the second", left.name, left.kind, right.kind),
        )
    })
}

fn prepared(
    input: &Input,
    time: Option<&Column>,
    keys: Vec<Expr>,
    given: &[&Column],
) -> Result<Projection, Diagnostic> {
    let time = time.map_or(("(time)".into(), lit(0i64)), |time| (format!("({})", time.name), nanos(time)));
    let keys = keys.into_iter().enumerate().map(|(place, key)| (hidden(place), key));
    let all = [time].into_iter().chain(keys).chain(given.iter().map(|own| (own.name.clone(), column(own))));
    Projection::of_any(&Scope::new(input)?.schema, all.collect()).map_err(at(""))
}

fn reach(options: &Merge) -> Result<Option<Reach>, Diagnostic> {
    let [before, after] = [options.tolerance, options.after].map(|it| it.map(|lapse| lapse.0.as_nanos() as i64));
    match (options.kind, &options.time_column, before, after) {
        (MergeKind::Lookup, None, None, None) if options.by.is_empty() => {
            Err(Diagnostic::new("by", "needs at least one column"))
        }
        (MergeKind::Lookup, None, None, None) => Ok(None),
        (MergeKind::Lookup, ..) => Err(Diagnostic::new("kind", "must be `asOf` or `interval` for a join by time")),
        (_, None, ..) => Err(Diagnostic::new("", "needs `timeColumn`")),
        (MergeKind::AsOf, _, _, Some(_)) => Err(Diagnostic::new("after", "is for `kind: interval`")),
        (MergeKind::AsOf, ..) => Ok(Some(Reach { before, after: 0, takes_all: false })),
        (_, _, None, _) => Err(Diagnostic::new("", "needs `tolerance`")),
        (_, _, Some(tolerance), _) => Ok(Some(Reach { before, after: after.unwrap_or(tolerance), takes_all: true })),
    }
}

pub fn plan(options: &Merge, left: &Input, right: &Input) -> Result<Planned, Diagnostic> {
    let by = if options.by.is_empty() { &left.key } else { &options.by };
    let reach = reach(&Merge { by: by.clone(), ..options.clone() })?;
    let (field, right_by) = if options.right_by.is_empty() { ("by", by) } else { ("rightBy", &options.right_by) };
    let keys = [left.named("by", by, ANY)?, right.named(field, right_by, ANY).map_err(of_second)?];
    if by.len() != right_by.len() {
        return Err(Diagnostic::new("rightBy", "must have as many columns as `by`"));
    }
    let kinds: Vec<_> =
        keys[0].iter().zip(&keys[1]).map(|(one, other)| common_type(one, other)).collect::<Result<_, _>>()?;
    let compared =
        |side: usize| keys[side].iter().zip(&kinds).map(|(key, kind)| cast(column(key), kind.clone())).collect();
    let right_time = options.right_time_column.as_ref().or(options.time_column.as_ref());
    let times = [
        options.time_column.as_ref().map(|name| left.column("timeColumn", name, TIME)).transpose()?,
        right_time.map(|name| right.column("timeColumn", name, TIME).map_err(of_second)).transpose()?,
    ];
    let is_dated = |time: &Column| matches!(arrow_type(&time.kind), DataType::Timestamp(..) | DataType::Date32);
    if times[0].map(is_dated) != times[1].map(is_dated) {
        return Err(Diagnostic::new("timeColumn", "must have a date in both inputs, or in neither"));
    }

    let given: [Vec<_>; 2] =
        [left.columns.iter().collect(), right.columns.iter().filter(|own| !keys[1].contains(own)).collect()];
    let mut columns = left.columns.clone();
    for own in &given[1] {
        let is_taken = |name: &str| columns.iter().any(|known| known.name.eq_ignore_ascii_case(name));
        let suffix = if is_taken(&own.name) { options.suffix.as_deref().unwrap_or("_right") } else { "" };
        match format!("{}{suffix}", own.name) {
            name if is_taken(&name) => {
                return Err(Diagnostic::new("suffix", format!("there would be two columns `{name}`")));
            }
            name => columns.push(Column::new(name, own.kind.clone())),
        }
    }
    let before =
        [prepared(left, times[0], compared(0), &given[0])?, prepared(right, times[1], compared(1), &given[1])?];
    let sides = before.each_ref().map(|side| side.schema.clone());
    let join = Arc::new(Join { sides, keys: by.len(), output: arrow_schema(&columns), is_inner: options.inner });
    let kept = format!("{}{}", listed("by", &keys[1]), listed("with", &given[1]));
    let stateful = match reach {
        None => Stateful::new(format!("a table to look up{kept}"), Gives::LookedUp, move || Lookup::new(join.clone())),
        Some(reach) => {
            let span = Duration::from_nanos(reach.before.unwrap_or(0).max(reach.after) as u64);
            let patience = Patience::new(options.lateness.0, options.idle_after.0, span);
            let times = listed("at", &times.into_iter().flatten().collect::<Vec<_>>());
            let schema = format!("a join within {reach}{times}{}{kept}", listed("of", &given[0]));
            Stateful {
                has_watermark: true,
                ..Stateful::new(schema, Gives::Own, move || Timed::new(join.clone(), reach, patience))
            }
        }
    };
    let output = Input { columns, is_windowed: left.is_windowed && reach.is_none(), ..left.clone() };
    let before = before.map(|side| Arc::new(side) as Arc<dyn Transform>).into();
    Ok(Planned { before, stateful: Some(stateful), after: None, output })
}
