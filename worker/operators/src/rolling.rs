//! Window functions over each key's last rows. Those rows are the key's tail, and are put before each batch.

use std::{ops::ControlFlow, sync::Arc};

use anyhow::Result;
use arrow::{
    array::{ArrayRef, Int64Array, RecordBatch},
    compute::concat,
    datatypes::{DataType, Field, Schema, SchemaRef},
};
use datafusion::sql::sqlparser::ast::{Expr, FunctionArguments, Ident, WindowSpec, WindowType, visit_expressions_mut};
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use weir_crds::{Diagnostic, node::Rolling};
use weir_formats::{Decoded, Rows, arrow_field, arrow_schema};

use crate::{
    Input, Planned,
    planned::{listed, some, within},
    sql::{Query, Scope, Selection, hidden, is_aggregate, item_field},
    state::{Kept, Keyed, Packed, Pass, Serial, unpack},
};

const MAX_SIZE: u32 = 100_000;

pub fn plan(options: &Rolling, input: &Input) -> Result<Planned, Diagnostic> {
    let (scope, size) = (Scope::new(input)?, within("size", options.size, 1..=MAX_SIZE)?);
    let (mut names, mut items, mut used) = (Vec::new(), Vec::new(), Vec::new());
    for (place, text) in some("aggregates", &options.aggregates)?.iter().enumerate() {
        let field = item_field("aggregates", place);
        let (name, expression) = scope.named(&field, scope.parse(&field, text)?)?;
        let over = |window| framed(expression.clone(), window, size).map_err(|fault| Diagnostic::new(&field, fault));
        let resolved = scope.resolve(&field, &over(WindowType::WindowSpec(unbounded()))?)?;
        used.extend(resolved.column_refs().into_iter().map(|it| it.name.clone()));
        items.push(format!("{} AS \"{}\"", over(WindowType::NamedWindow(Ident::new("tail")))?, hidden(place)));
        names.push(name);
    }
    let (group, read): (_, Vec<_>) =
        (input.group(&options.group_by)?, input.columns.iter().filter(|own| used.contains(&own.name)).collect());
    let marks = ["(key)", "(row)"].map(|name| Field::new(name, DataType::Int64, true));
    let table =
        Arc::new(Schema::new(marks.into_iter().chain(read.iter().map(|own| arrow_field(own))).collect::<Vec<_>>()));
    let text = format!(
        r#"SELECT * EXCLUDE ("(row)") FROM (SELECT "(row)", {} FROM input
           WINDOW tail AS (PARTITION BY "(key)" ORDER BY "(row)" ROWS BETWEEN {} PRECEDING AND CURRENT ROW))
           WHERE "(row)" >= 0 ORDER BY "(row)""#,
        items.join(", "),
        size - 1
    );
    let query = Query::new("aggregates", &text, table.clone())?;
    let trial = table.fields().iter().map(|field| arrow::array::new_null_array(field.data_type(), 1)).collect();
    if let Err(fault) = RecordBatch::try_new(table.clone(), trial).map_err(Into::into).and_then(|it| query.run(&it)) {
        return Err(Diagnostic::new("aggregates", fault));
    }
    let schema = arrow_schema(input.columns.iter().chain(&query.columns));
    let mut selection = Selection::of(input)?.reading(schema.clone())?;
    for (name, result) in names.iter().zip(&query.columns) {
        selection.infer("aggregates", name, crate::sql::column(result))?;
    }
    let what = format!("the last {size} rows{}{}", listed("of", &read), listed("by", &group));
    let tails = Tails {
        query,
        table,
        schema,
        keys: input.places(&group),
        read: input.places(&read),
        length: size as usize - 1,
    };
    Ok(Planned { stateful: Some(tails.stateful(what, arrow_schema(&input.columns), 0)?), ..selection.planned()? })
}

fn unbounded() -> WindowSpec {
    WindowSpec { window_name: None, partition_by: Vec::new(), order_by: Vec::new(), window_frame: None }
}

/// Puts each aggregate and `lag` over the window.
fn framed(mut expression: Expr, window: WindowType, size: u32) -> Result<Expr, String> {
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
        call.over = (name == "lag" || is_aggregate(&name)).then(|| window.clone());
        ControlFlow::Continue(())
    });
    fault.break_value().map_or(Ok(expression), Err)
}

struct Tails {
    query: Query,
    /// Of what the query reads, and of what the operator gives.
    table: SchemaRef,
    schema: SchemaRef,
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

impl Serial for Tails {
    type State = Tail;

    fn step(&self, tails: &mut Keyed<Tail>, rows: &Rows, _: Pass) -> Result<Decoded> {
        let (keys, packed) = (Packed::of(&rows.batch, &self.keys)?, Packed::of(&rows.batch, &self.read)?);
        let (mut members, mut own_keys) = (IndexMap::<_, Vec<_>, RandomState>::default(), Vec::new());
        for (row, key) in keys.rows().enumerate() {
            let entry = members.entry(key);
            own_keys.push(entry.index() as i64);
            entry.or_default().push(row);
        }
        let (mut earlier, mut all_keys) = (Vec::new(), Vec::new());
        for (number, tail) in members.keys().enumerate().filter_map(|(number, key)| Some((number, tails.get(key)?))) {
            let mut bytes = &tail.bytes[..];
            earlier.extend(tail.lengths.iter().filter_map(|length| bytes.split_off(..*length as usize)));
            all_keys.resize(earlier.len(), number as i64);
        }
        let order = -(earlier.len() as i64)..own_keys.len() as i64;
        let earlier = unpack(self.table.fields()[2..].iter().map(|field| field.data_type()), earlier)?;
        all_keys.extend(own_keys);
        let mut columns =
            vec![Arc::new(Int64Array::from(all_keys)) as ArrayRef, Arc::new(order.collect::<Int64Array>())];
        for (earlier, place) in earlier.iter().zip(&self.read) {
            columns.push(concat(&[earlier, rows.batch.column(*place)])?);
        }
        let results = self.query.run(&RecordBatch::try_new(self.table.clone(), columns)?)?;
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
        let columns = [rows.batch.columns(), results.columns()].concat();
        Ok(rows.with_batch(RecordBatch::try_new(self.schema.clone(), columns)?).into())
    }
}
