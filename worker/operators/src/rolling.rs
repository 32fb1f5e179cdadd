//! Window functions over each key's last rows. Those rows are the key's tail, and are put before each batch.

use std::{ops::ControlFlow, sync::Arc};

use anyhow::Result;
use arrow::{
    array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch, UInt64Array},
    compute::{cast, concat, interleave_record_batch, take_arrays},
    datatypes::{DataType, Field, Float64Type, Schema, SchemaRef},
};
use datafusion::{
    logical_expr::{Expr as Logical, utils::find_window_exprs},
    sql::sqlparser::ast::{Expr, Function, FunctionArguments, Ident, WindowSpec, WindowType, visit_expressions_mut},
};
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use weir_crds::{Diagnostic, node::Rolling};
use weir_formats::{Decoded, Rows, arrow_schema};

use crate::{
    Input, Planned,
    planned::{listed, some, within},
    sql::{Projection, Query, Scope, Selection, at, column, hidden, is_aggregate, item_field},
    state::{Kept, Keyed, Packed, Pass, Serial, numbers, unpack},
};

const MAX_SIZE: u32 = 100_000;
/// Fewer rows are not worth a query of their own.
const LEAST_SHARE: usize = 2048;

/// The query works out the calls alone. Their arguments are tried before it, and the rest of each expression comes after,
/// so that a row for which either fails is a bad record.
pub fn plan(options: &Rolling, input: &Input) -> Result<Planned, Diagnostic> {
    let (scope, size) = (Scope::new(input)?, within("size", options.size, 1..=MAX_SIZE)?);
    let (mut items, mut calls, mut used) = (Vec::new(), Vec::new(), Vec::new());
    let mut taken: Vec<_> = input.columns.iter().map(|own| (own.name.clone(), column(own))).collect();
    for (place, text) in some("aggregates", &options.aggregates)?.iter().enumerate() {
        let field = item_field("aggregates", place);
        let (name, expression) = scope.named(&field, scope.parse(&field, text)?)?;
        let mut expression = framed(expression, size).map_err(|fault| Diagnostic::new(&field, fault))?;
        for call in find_window_exprs([&scope.resolve(&field, &expression)?]) {
            used.extend(call.column_refs().into_iter().map(|it| it.name.clone()));
            let Logical::WindowFunction(call) = call else { continue };
            for argument in call.params.args.into_iter().chain(call.params.filter.map(|it| *it)) {
                let label = format!("({})", argument.human_display());
                if argument.try_as_col().is_none() && argument.any_column_refs() && taken.iter().all(|it| it.0 != label)
                {
                    taken.push((label, argument));
                }
            }
        }
        take_calls(&mut expression, &mut calls);
        items.push((field, name, expression));
    }
    let (before, width) = (Projection::of_any(&scope.schema, taken).map_err(at("aggregates"))?, input.columns.len());
    let (group, named): (_, Vec<_>) =
        (input.group(&options.group_by)?, input.columns.iter().filter(|own| used.contains(&own.name)).collect());
    let fields = before.schema.fields();
    let floats = (width..fields.len()).filter(|place| fields[*place].data_type().is_floating());
    let read: Vec<_> = input.places(&named).into_iter().chain(floats).collect();
    let marks = ["(key)", "(row)"].map(|name| Arc::new(Field::new(name, DataType::Int64, true)));
    let table: Vec<_> = marks.into_iter().chain(read.iter().map(|place| fields[*place].clone())).collect();
    let table = Arc::new(Schema::new(table));
    let text = format!(
        r#"SELECT * FROM (SELECT "(row)", {} FROM input
           WINDOW tail AS (PARTITION BY "(key)" ORDER BY "(row)" ROWS BETWEEN {} PRECEDING AND CURRENT ROW))
           WHERE "(row)" >= 0"#,
        some("aggregates", &calls)?.join(", "),
        size - 1
    );
    let query = Query::new("aggregates", &text, table.clone())?;
    query.try_out(table.clone()).map_err(|fault| Diagnostic::new("aggregates", fault))?;
    let results = Input { columns: [&input.columns[..], &query.columns[1..]].concat(), ..input.clone() };
    let (schema, after) = (arrow_schema(&results.columns), Scope::new(&results)?);
    let mut selection = Selection::of(input)?.reading(schema.clone())?;
    for (field, name, expression) in &items {
        selection.infer(field, name, after.scalar(field, expression)?)?;
    }
    let arguments: String = table.fields()[2 + named.len()..].iter().map(|it| format!(", of {}", it.name())).collect();
    let what = format!("the last {size} rows{}{arguments}{}", listed("of", &named), listed("by", &group));
    let tails = Tails { query, table, schema, width, keys: input.places(&group), read, length: size as usize - 1 };
    let stateful = Some(tails.stateful(what, before.schema.clone(), 0)?);
    Ok(Planned { before: vec![Arc::new(before)], stateful, ..selection.planned()? })
}

/// Moves each call that has a window into a `SELECT` list, and leaves its column's name in its place.
fn take_calls(expression: &mut Expr, calls: &mut Vec<String>) {
    let _ = visit_expressions_mut(expression, |part| {
        if let Expr::Function(Function { over: Some(window), .. }) = part {
            *window = WindowType::NamedWindow(Ident::new("tail"));
            let name = Ident::with_quote('"', hidden(calls.len()));
            calls.push(format!("{part} AS {name}"));
            *part = Expr::Identifier(name);
        }
        ControlFlow::<()>::Continue(())
    });
}

fn unbounded() -> WindowSpec {
    WindowSpec { window_name: None, partition_by: Vec::new(), order_by: Vec::new(), window_frame: None }
}

/// Puts each aggregate and `lag` over a window.
fn framed(mut expression: Expr, size: u32) -> Result<Expr, String> {
    let fault = visit_expressions_mut(&mut expression, |part| {
        let Expr::Function(call) = part else { return ControlFlow::Continue(()) };
        let name = call.name.to_string().to_lowercase();
        let arguments = if let FunctionArguments::List(list) = &call.args { &list.args[..] } else { &[] };
        let reach = arguments.get(1).map_or(Ok(1), |rows| rows.to_string().parse::<u32>());
        if call.over.is_some() {
            return ControlFlow::Break("takes no `OVER`; `size` and `groupBy` give the window".into());
        } else if name == "lag" && !reach.is_ok_and(|rows| rows < size) {
            return ControlFlow::Break(format!(
                "`lag` can go back up to {} rows, which is one less than `size`",
                size - 1
            ));
        }
        call.over = (name == "lag" || is_aggregate(&name)).then(|| WindowType::WindowSpec(unbounded()));
        ControlFlow::Continue(())
    });
    fault.break_value().map_or(Ok(expression), Err)
}

struct Tails {
    query: Query,
    /// Of what the query reads, and of what the operator gives.
    table: SchemaRef,
    schema: SchemaRef,
    /// How many of the columns that it takes are the input's own.
    width: usize,
    keys: Vec<usize>,
    read: Vec<usize>,
    length: usize,
}

/// Packed rows, end to end.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Tail {
    bytes: Vec<u8>,
    lengths: Vec<u32>,
}

impl Kept for Tail {
    fn heap(&self) -> usize {
        self.bytes.capacity() + 4 * self.lengths.capacity()
    }
}

impl Tails {
    /// The calls' results for the batch's `count` rows, in order. The keys are shared among the cores.
    fn results(&self, columns: &[ArrayRef], series: &[Vec<usize>], count: usize) -> Result<Vec<ArrayRef>> {
        let (share, mut rows) = (LEAST_SHARE.max(count / rayon::current_num_threads()), 0);
        let is_enough = |own: &Vec<usize>| {
            rows = if rows >= share { 0 } else { rows } + own.len();
            rows >= share
        };
        let shares: Vec<_> = series.split_inclusive(is_enough).collect();
        let run = |series| self.query.run(&self.laid_out(columns, series, count)?);
        let parts: Vec<_> = shares.into_par_iter().map(run).collect::<Result<_>>()?;
        let mut places = vec![(0, 0); count];
        for (part, results) in parts.iter().enumerate() {
            numbers(results).iter().enumerate().for_each(|(place, row)| places[*row as usize] = (part, place));
        }
        Ok(interleave_record_batch(&parts.iter().collect::<Vec<_>>(), &places)?.columns()[1..].to_vec())
    }

    /// The query's table, from each key's places in `columns`. Those below `count` are the batch's, and the rest are tails.
    ///
    /// A running sum cannot take an infinity or a NaN back out. So once one has left the window, the key goes on under
    /// a new number, with a copy of its tail.
    fn laid_out(&self, columns: &[ArrayRef], series: &[Vec<usize>], count: usize) -> Result<RecordBatch> {
        let floats = columns.iter().filter(|it| it.data_type().is_floating()).map(|it| cast(it, &DataType::Float64));
        let floats: Vec<_> = floats.collect::<Result<_, _>>()?;
        let floats: Vec<_> = floats.iter().map(|it| it.as_primitive::<Float64Type>()).collect();
        let (mut places, mut keys, mut order, mut key) = (Vec::new(), Vec::new(), Vec::new(), 0i64);
        for rows in series {
            let mut last_wild = vec![None; floats.len()];
            for (at, &row) in rows.iter().enumerate() {
                for (last, values) in last_wild.iter_mut().zip(&floats) {
                    if values.is_valid(row) && !values.value(row).is_finite() {
                        *last = Some(at);
                    }
                }
                let restarts = last_wild.iter().flatten().any(|last| last + self.length + 1 == at);
                key += i64::from(at == 0 || restarts);
                for (step, &place) in rows[..=at].iter().enumerate().skip(if restarts { at - self.length } else { at })
                {
                    order.push(if step == at && place < count { place as i64 } else { i64::MIN / 2 + step as i64 });
                    places.push(place as u64);
                    keys.push(key);
                }
            }
        }
        let marks = [keys, order].map(|marks| Arc::new(Int64Array::from(marks)) as ArrayRef);
        let values = take_arrays(columns, &UInt64Array::from(places), None)?;
        Ok(RecordBatch::try_new(self.table.clone(), [&marks[..], &values].concat())?)
    }
}

impl Serial for Tails {
    type State = Tail;

    fn step(&self, tails: &mut Keyed<Tail>, rows: &Rows, _: Pass) -> Result<Decoded> {
        if rows.batch.num_rows() == 0 {
            return Ok(rows.with_batch(RecordBatch::new_empty(self.schema.clone())).into());
        }
        let (keys, packed) = (Packed::of(&rows.batch, &self.keys)?, Packed::of(&rows.batch, &self.read)?);
        let mut members = IndexMap::<_, Vec<_>, RandomState>::default();
        keys.rows().enumerate().for_each(|(row, key)| members.entry(key).or_default().push(row));
        let (count, mut earlier, mut series) = (rows.batch.num_rows(), Vec::new(), Vec::new());
        for (key, own) in &members {
            let start = count + earlier.len();
            if let Some(tail) = tails.get(key) {
                let mut bytes = &tail.bytes[..];
                earlier.extend(tail.lengths.iter().filter_map(|length| bytes.split_off(..*length as usize)));
            }
            series.push((start..count + earlier.len()).chain(own.iter().copied()).collect());
        }
        let earlier = unpack(self.table.fields()[2..].iter().map(|field| field.data_type()), earlier)?;
        let both = earlier.iter().zip(&self.read).map(|(earlier, place)| concat(&[rows.batch.column(*place), earlier]));
        let results = self.results(&both.collect::<Result<Vec<_>, _>>()?, &series, count)?;
        for (key, rows) in members {
            tails.update(key, |Tail { bytes, lengths }| {
                for row in rows[rows.len().saturating_sub(self.length)..].iter().map(|row| packed.row(*row)) {
                    bytes.extend(row);
                    lengths.push(row.len() as u32);
                }
                let spent: u32 = lengths.drain(..lengths.len().saturating_sub(self.length)).sum();
                bytes.drain(..spent as usize);
            });
        }
        let columns = [&rows.batch.columns()[..self.width], &results].concat();
        Ok(rows.with_batch(RecordBatch::try_new(self.schema.clone(), columns)?).into())
    }
}
