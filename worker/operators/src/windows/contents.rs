//! Plans what is in a node's windows, and the columns that they give.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::{
    common::tree_node::{Transformed, TreeNode},
    logical_expr::{Expr, cast, ident, lit},
};
use weir_crds::{Column, ColumnType, Diagnostic};
use weir_engine::{node::Transform, operator::Operator};
use weir_formats::{Decoded, Rows, arrow_type};

use crate::{
    Gives, Input, Planned, Stateful,
    planned::{TIME, listed},
    sql::{Aggregation, Groups, Item, Projection, Scope, Selection, at, column, item_field, nanos},
};

const BOUNDS: [&str; 2] = ["windowStart", "windowEnd"];

/// What `windowStart` and `windowEnd` are.
#[derive(Clone, Copy)]
pub enum Bounds<'a> {
    Time(&'a Column),
    Clock,
    Rows,
    None,
}

impl<'a> Bounds<'a> {
    pub fn of(input: &'a Input, time_column: Option<&String>) -> Result<Self, Diagnostic> {
        time_column.map_or(Ok(Self::Rows), |name| input.column("timeColumn", name, TIME).map(Self::Time))
    }

    fn kind(self) -> Option<ColumnType> {
        match self {
            Self::Time(time) if matches!(arrow_type(&time.kind), DataType::Time32(_) | DataType::Duration(_)) => {
                Some(ColumnType::Timespan)
            }
            Self::Time(_) | Self::Clock => Some(ColumnType::Timestamp),
            Self::Rows => Some(ColumnType::Long),
            Self::None => None,
        }
    }
}

pub struct Shape<'a> {
    input: &'a Input,
    group: Vec<&'a Column>,
    pub(super) bounds: Bounds<'a>,
    /// With none, windows keep their rows.
    pub items: Vec<Item>,
}

pub struct Contents {
    /// Rows come as a time, then this many keys, then the rest.
    pub rows: SchemaRef,
    pub keys: usize,
    pub aggregation: Option<Arc<Aggregation>>,
    /// Closed windows are the same rows, or results, with two bounds in place of the first column.
    pub closed: SchemaRef,
}

impl<'a> Shape<'a> {
    pub fn new(input: &'a Input, group_by: &Option<Vec<String>>, bounds: Bounds<'a>) -> Result<Self, Diagnostic> {
        Ok(Self { input, group: input.group(group_by)?, bounds, items: Vec::new() })
    }

    fn of_all(input: &'a Input, group_by: &Option<Vec<String>>) -> Result<Self, Diagnostic> {
        Self::new(input, group_by, Bounds::None)
    }

    /// The bounds of windows that have been made already are keys.
    pub fn of_batches(input: &'a Input, group_by: &Option<Vec<String>>) -> Result<Self, Diagnostic> {
        let mut shape = Self::of_all(input, group_by)?;
        let is_bound = |own: &&Column| input.is_windowed && BOUNDS.contains(&&*own.name) && !shape.group.contains(own);
        shape.group = input.columns.iter().filter(is_bound).chain(shape.group.clone()).collect();
        Ok(shape)
    }

    /// With `by_time`, an aggregate that minds the order of its rows and names none takes them by their times.
    pub fn aggregate(&mut self, texts: &[String], by_time: bool) -> Result<(), Diagnostic> {
        let scope = Scope::new(self.input)?;
        let in_order = |part: Expr| match (part, self.bounds) {
            (Expr::AggregateFunction(mut call), Bounds::Time(time))
                if by_time
                    && call.params.order_by.is_empty()
                    && !call.params.distinct
                    && minds_order(call.func.name()) =>
            {
                call.params.order_by.push(column(time).sort(true, false));
                Ok(Transformed::yes(Expr::AggregateFunction(call)))
            }
            (other, _) => Ok(Transformed::no(other)),
        };
        for (place, text) in texts.iter().enumerate() {
            let field = item_field("aggregates", place);
            let (name, expression) = scope.named(&field, scope.parse(&field, text)?)?;
            let expression = scope.resolve(&field, &expression)?.transform_up(in_order).map_err(at(&field))?.data;
            self.items.push((field, name, expression));
        }
        Ok(())
    }

    /// What prepares its rows, and what is in its windows.
    fn contents(&mut self) -> Result<(Projection, Contents), Diagnostic> {
        let (scope, time) = match self.bounds {
            Bounds::Time(time) => (Scope::new(self.input)?, (format!("({})", time.name), nanos(time))),
            _ => (Scope::new(self.input)?, ("(time)".into(), lit(0i64))),
        };
        let named = |own: &Column| (own.name.clone(), column(own));
        let mut start: Vec<_> = [time].into_iter().chain(self.group.iter().copied().map(named)).collect();
        let (rows, aggregation) = if self.items.is_empty() {
            start.extend(self.input.columns.iter().filter(|own| !self.group.contains(own)).map(named));
            (Projection::of_any(&scope.schema, start).map_err(at(""))?, None)
        } else {
            Aggregation::new(&scope, start, &mut self.items).map(|(rows, plan)| (rows, Some(Arc::new(plan))))?
        };
        let bounds = ["(start)", "(end)"].map(|name| Arc::new(Field::new(name, DataType::Int64, true)));
        let rest = &aggregation.as_ref().map_or(&rows.schema, |plan| &plan.results).fields()[1..];
        let (closed, keys) = (Arc::new(Schema::new([&bounds[..], rest].concat())), self.group.len());
        let contents = Contents { rows: rows.schema.clone(), keys, aggregation, closed };
        Ok((rows, contents))
    }

    fn output(&self, closed: SchemaRef) -> Result<Planned, Diagnostic> {
        let mut selection = Selection::of(self.input)?.reading(closed)?;
        if !self.items.is_empty() {
            selection.items = self.group.iter().map(|own| ((*own).clone(), column(own))).collect();
        }
        if let Some(kind) = self.bounds.kind() {
            let bound = |name, read| (Column::new(name, kind.clone()), cast(ident(read), arrow_type(&kind)));
            selection.items.retain(|(own, _)| !BOUNDS.contains(&&*own.name));
            selection.items.splice(..0, [bound(BOUNDS[0], "(start)"), bound(BOUNDS[1], "(end)")]);
        }
        for (field, name, expression) in &self.items {
            if selection.items.iter().any(|(own, _)| own.name == *name) {
                return Err(Diagnostic::new(field, format!("there is a column `{name}` already")));
            }
            selection.infer(field, name, expression.clone())?;
        }
        let mut planned = selection.planned()?;
        let Input { columns, key, is_windowed, .. } = &mut planned.output;
        *is_windowed = self.items.is_empty();
        *key = if *is_windowed { self.group.iter().map(|own| own.name.clone()).collect() } else { key.clone() };
        key.retain(|name| columns.iter().any(|own| own.name == *name));
        Ok(planned)
    }

    pub(super) fn plan<O: Operator + 'static>(
        mut self,
        what: String,
        has_watermark: bool,
        make: impl Fn(Arc<Contents>) -> O + Send + Sync + 'static,
    ) -> Result<Planned, Diagnostic> {
        let (rows, contents) = self.contents()?;
        let kept = match &contents.aggregation {
            Some(plan) => format!(", with {}", plan.described),
            None => listed("with", &self.input.columns.iter().collect::<Vec<_>>()),
        };
        let time = if let Bounds::Time(time) = self.bounds { listed("at", &[time]) } else { String::new() };
        let (planned, contents) = (self.output(contents.closed.clone())?, Arc::new(contents));
        let schema = format!("{what}{time}{}{kept}", listed("by", &self.group));
        let stateful = Stateful { has_watermark, ..Stateful::new(schema, Gives::Own, move || make(contents.clone())) };
        Ok(Planned { before: vec![Arc::new(rows)], stateful: Some(stateful), ..planned })
    }

    pub fn each_batch(mut self) -> Result<Planned, Diagnostic> {
        let (rows, contents) = self.contents()?;
        let plan = contents.aggregation.ok_or_else(|| Diagnostic::new("", "has nothing to work out"))?;
        Ok(Planned { before: vec![Arc::new(Reduce(rows, plan.clone()))], ..self.output(plan.results.clone())? })
    }
}

fn minds_order(function: &str) -> bool {
    ["first_value", "last_value", "nth_value", "array_agg", "string_agg"].contains(&function)
}

struct Reduce(Projection, Arc<Aggregation>);

impl Transform for Reduce {
    fn apply(&self, rows: &Rows) -> anyhow::Result<Decoded> {
        let (sound, mut groups) = (self.0.apply(rows)?, Groups::new(&self.1)?);
        groups.update(&sound.rows.batch)?;
        Ok(Decoded { rows: Rows::of_batch(groups.results()?, "a batch's results".into(), 1), ..sound })
    }
}
