//! The nodes that change text.

use std::sync::Arc;

use arrow::{
    array::{AsArray, RecordBatch, StringArray},
    datatypes::SchemaRef,
};
use datafusion::{
    functions::{regex::expr_fn::regexp_replace, string::expr_fn as string},
    functions_nested::expr_fn::{array_element, string_to_array},
    logical_expr::{Expr, lit},
    scalar::ScalarValue,
};
use regex::Regex;
use weir_crds::{
    Column, ColumnType, Diagnostic,
    node::{ExtractText, ReplaceText, SplitText, TextColumns},
};
use weir_engine::node::Transform;
use weir_formats::{Decoded, Rows, arrow_schema};

use crate::{
    Input, Planned,
    planned::{Sort, distinct},
    sql::{Selection, column},
};

const TEXT: Sort = Sort("a string or a symbol", |kind| matches!(kind, ColumnType::String | ColumnType::Symbol));

fn each(names: &[String], input: &Input, change: impl Fn(Expr) -> Expr) -> Result<Planned, Diagnostic> {
    let mut selection = Selection::of(input)?;
    input.chosen(names, TEXT, &[])?.into_iter().for_each(|own| selection.put(own.clone(), change(column(own))));
    selection.planned()
}

fn regex(pattern: &str) -> Result<Regex, Diagnostic> {
    let cause = |error: regex::Error| error.to_string().lines().last().unwrap_or_default().replace("error: ", "");
    Regex::new(pattern)
        .map_err(|error| Diagnostic::new("pattern", format!("is not a regular expression: {}", cause(error))))
}

pub fn upper(options: &TextColumns, input: &Input) -> Result<Planned, Diagnostic> {
    each(&options.columns, input, string::upper)
}

pub fn lower(options: &TextColumns, input: &Input) -> Result<Planned, Diagnostic> {
    each(&options.columns, input, string::lower)
}

pub fn trim(options: &TextColumns, input: &Input) -> Result<Planned, Diagnostic> {
    each(&options.columns, input, |text| string::btrim(vec![text, lit(" \t\r\n\u{a0}")]))
}

pub fn replace(
    ReplaceText { columns, find, pattern, with }: &ReplaceText,
    input: &Input,
) -> Result<Planned, Diagnostic> {
    match (find.as_deref(), pattern) {
        (Some(""), None) => Err(Diagnostic::new("find", "is empty")),
        (Some(find), None) => each(columns, input, |text| string::replace(text, lit(find), lit(with))),
        (None, Some(pattern)) => {
            regex(pattern)?;
            each(columns, input, |text| regexp_replace(text, lit(pattern), lit(with), Some(lit("g"))))
        }
        _ => Err(Diagnostic::new("", "needs either `find` or `pattern`")),
    }
}

pub fn split(SplitText { column: name, separator, into }: &SplitText, input: &Input) -> Result<Planned, Diagnostic> {
    if separator.is_empty() {
        return Err(Diagnostic::new("separator", "is empty"));
    }
    let parts =
        string_to_array(column(input.column("column", name, TEXT)?), lit(separator), lit(ScalarValue::Utf8(None)));
    let mut selection = Selection::of(input)?;
    for (place, name) in (1i64..).zip(distinct("into", into)?) {
        selection.put(Column::new(name, ColumnType::String), array_element(parts.clone(), lit(place)));
    }
    if into.is_empty() {
        selection.put(Column::new(name, ColumnType::List(ColumnType::String.into())), parts);
    }
    selection.planned()
}

/// SQL's `regexp_match` leaves out the groups that took no part in a match, so it cannot say which is which.
struct Extract {
    regex: Regex,
    source: usize,
    /// For each column of the output, the group that it takes, if it is not the input's own.
    groups: Vec<Option<usize>>,
    schema: SchemaRef,
}

impl Transform for Extract {
    fn apply(&self, rows: &Rows) -> anyhow::Result<Decoded> {
        let texts = rows.batch.column(self.source).as_string::<i32>();
        let found: Vec<_> = texts.iter().map(|text| self.regex.captures(text?)).collect();
        let column = |(place, group): (usize, &Option<usize>)| match *group {
            Some(group) => {
                Arc::new(found.iter().map(|it| Some(it.as_ref()?.get(group)?.as_str())).collect::<StringArray>()) as _
            }
            None => rows.batch.column(place).clone(),
        };
        let columns = self.groups.iter().enumerate().map(column).collect();
        Ok(rows.with_batch(RecordBatch::try_new(self.schema.clone(), columns)?).into())
    }
}

pub fn extract(
    ExtractText { column: name, pattern, into }: &ExtractText,
    input: &Input,
) -> Result<Planned, Diagnostic> {
    let (source, regex) = (input.places(&[input.column("column", name, TEXT)?])[0], regex(pattern)?);
    let (count, names) = (regex.captures_len() - 1, if into.is_empty() { std::slice::from_ref(name) } else { into });
    if distinct("into", names)?.len() > count.max(1) {
        return Err(Diagnostic::new("into", format!("has {} names, and the pattern has {count} groups", names.len())));
    }
    let mut columns = input.columns.clone();
    for new in names.iter().map(|name| Column::new(name, ColumnType::String)) {
        match columns.iter_mut().find(|own| own.name == new.name) {
            Some(own) => *own = new,
            None => columns.push(new),
        }
    }
    let groups =
        columns.iter().map(|own| Some(names.iter().position(|name| *name == own.name)? + count.min(1))).collect();
    Ok(Planned::transform(Extract { regex, source, groups, schema: arrow_schema(&columns) }, input, columns))
}
