//! The nodes that are one piece of SQL, or that only route rows.

use std::sync::Arc;

use anyhow::Result;
use arrow::{array::AsArray, datatypes::DataType};
use datafusion::sql::sqlparser::ast::{ExcludeSelectItem, SelectItem, WildcardAdditionalOptions};
use weir_crds::{
    Diagnostic,
    node::{KeyBy, Sql},
};
use weir_engine::node::Transform;
use weir_formats::{Conversion, Decoded, Rows, arrow_schema};

use crate::{
    ApplySchema, Input, Planned,
    planned::{ANY, some},
    sql::{Projection, Query, Scope, Selection, at, column, item_field},
};

pub fn map(columns: &[String], input: &Input) -> Result<Planned, Diagnostic> {
    if columns.is_empty() {
        return Err(Diagnostic::new("", "needs either `columns` or `python`"));
    }
    let (scope, mut selection) = (Scope::new(input)?, Selection::of(input)?.emptied());
    for (place, text) in columns.iter().enumerate() {
        let field = item_field("columns", place);
        match scope.parse(&field, text)? {
            SelectItem::Wildcard(options) => {
                let left_out = input.named(&field, &left_out(&field, options)?, ANY)?;
                let kept = input.columns.iter().filter(|own| !left_out.contains(own));
                kept.for_each(|own| selection.put(own.clone(), column(own)));
            }
            item => {
                let (name, expression) = scope.named(&field, item)?;
                selection.infer(&field, &name, scope.scalar(&field, &expression)?)?;
            }
        }
    }
    some("columns", &selection.items)?;
    selection.planned()
}

fn left_out(field: &str, options: WildcardAdditionalOptions) -> Result<Vec<String>, Diagnostic> {
    if options.opt_replace.is_some() || options.opt_rename.is_some() || options.opt_ilike.is_some() {
        return Err(Diagnostic::new(field, "`*` takes only `EXCLUDE`; a later column replaces one of its name"));
    }
    let excluded = options.opt_exclude.into_iter().flat_map(|excluded| match excluded {
        ExcludeSelectItem::Single(name) => vec![name],
        ExcludeSelectItem::Multiple(names) => names,
    });
    let excepted =
        options.opt_except.into_iter().flat_map(|it| [it.first_element].into_iter().chain(it.additional_elements));
    Ok(excluded.filter_map(|name| name.0.last()?.as_ident().cloned()).chain(excepted).map(|name| name.value).collect())
}

struct Where(Projection);

impl Transform for Where {
    fn apply(&self, rows: &Rows) -> Result<Decoded> {
        let (sound, results) = self.0.evaluate(rows)?;
        Ok(Decoded { rows: sound.rows.filter(results[0].as_boolean())?, ..sound })
    }
}

pub fn filter(condition: &str, input: &Input) -> Result<Planned, Diagnostic> {
    if condition.trim().is_empty() {
        return Err(Diagnostic::new("", "needs either `where` or `python`"));
    }
    let scope = Scope::new(input)?;
    let (expression, DataType::Boolean) = scope.value("where", condition)? else {
        return Err(Diagnostic::new("where", format!("`{condition}` must be true or false")));
    };
    let projection = Projection::of_any(&scope.schema, vec![(condition.into(), expression)]).map_err(at("where"))?;
    Ok(Planned::transform(Where(projection), input, input.columns.clone()))
}

impl Transform for Query {
    fn apply(&self, rows: &Rows) -> Result<Decoded> {
        Ok(Rows::of_batch(self.run(&rows.batch)?, "a query's answer".into(), 1).into())
    }
}

pub fn sql(options: &Sql, input: &Input) -> Result<Planned, Diagnostic> {
    let query = Query::new("query", &options.query, arrow_schema(&input.columns))?;
    let columns = query.columns.clone();
    Ok(Planned::transform(query, input, columns))
}

pub fn key_by(options: &KeyBy, input: &Input) -> Result<Planned, Diagnostic> {
    input.named("columns", &options.columns, ANY)?;
    Ok(Planned::unchanged(&Input { key: options.columns.clone(), ..input.clone() }))
}

/// Each input's columns are converted to the first's.
pub fn union(inputs: &[Input]) -> Result<Planned, Diagnostic> {
    let convert = |(place, input): (usize, &Input)| {
        let fault = |fault| Diagnostic::new("", format!("its input number {} {fault}", place + 1));
        let conversion = Conversion::new(&input.columns, &inputs[0].columns).map_err(fault)?;
        match conversion.ignored.first() {
            Some(extra) => Err(fault(format!("has `{extra}`, and the first does not"))),
            None => Ok(Arc::new(ApplySchema(conversion)) as Arc<dyn Transform>),
        }
    };
    let before = inputs.iter().enumerate().map(convert).collect::<Result<_, _>>()?;
    let is_windowed = inputs.iter().all(|input| input.is_windowed);
    Ok(Planned { before, ..Planned::unchanged(&Input { is_windowed, ..inputs[0].clone() }) })
}
