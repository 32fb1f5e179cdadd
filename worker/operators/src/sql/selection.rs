//! A node's output, put together a column at a time.

use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef, TimeUnit};
use datafusion::{
    common::{DFSchema, DFSchemaRef},
    logical_expr::{Expr, ExprSchemable, cast, ident},
};
use weir_crds::{Column, ColumnType, Diagnostic};
use weir_formats::{arrow_schema, arrow_type, column_type};

use super::{Projection, Scope, at};
use crate::{Input, Planned};

pub struct Selection<'a> {
    input: &'a Input,
    /// What its expressions read.
    schema: DFSchemaRef,
    pub items: Vec<(Column, Expr)>,
}

pub fn column(column: &Column) -> Expr {
    ident(&column.name)
}

/// The name of a column that lives only within a node.
pub fn hidden(place: usize) -> String {
    format!("({place})")
}

/// A date or time as nanoseconds, from 1970 or from midnight.
pub fn nanos(time: &Column) -> Expr {
    let exact = match arrow_type(&time.kind) {
        DataType::Time32(_) => DataType::Time64(TimeUnit::Nanosecond),
        kind @ DataType::Duration(_) => kind,
        _ => arrow_type(&ColumnType::Timestamp),
    };
    cast(cast(column(time), exact), DataType::Int64)
}

impl<'a> Selection<'a> {
    /// It starts with all the input's columns.
    pub fn of(input: &'a Input) -> Result<Self, Diagnostic> {
        let items = input.columns.iter().map(|own| (own.clone(), column(own))).collect();
        Ok(Self { input, schema: Scope::new(input)?.schema, items })
    }

    /// Its expressions are to read other rows than the input's.
    pub fn reading(self, schema: SchemaRef) -> Result<Self, Diagnostic> {
        Ok(Self { schema: Arc::new(DFSchema::try_from(schema).map_err(at(""))?), ..self })
    }

    pub fn emptied(self) -> Self {
        Self { items: Vec::new(), ..self }
    }

    /// Adds a column, or replaces the one of its name.
    pub fn put(&mut self, column: Column, expression: Expr) {
        match self.items.iter_mut().find(|(known, _)| known.name == column.name) {
            Some(item) => *item = (column, expression),
            None => self.items.push((column, expression)),
        }
    }

    /// Likewise, for one of whatever type its expression has.
    pub fn infer(&mut self, field: &str, name: &str, expression: Expr) -> Result<(), Diagnostic> {
        let kind = expression.get_type(&self.schema).map_err(at(field))?;
        let source = expression.try_as_col().and_then(|it| self.input.columns.iter().find(|own| own.name == it.name));
        let column = match source.filter(|source| arrow_type(&source.kind) == kind) {
            Some(source) if source.name == name => source.clone(),
            Some(source) => Column::new(name, source.kind.clone()),
            None => column_of(field, name, &kind)?,
        };
        self.put(column, expression);
        Ok(())
    }

    pub fn projection(self) -> Result<(Projection, Vec<Column>), Diagnostic> {
        let (columns, expressions): (Vec<_>, _) = self.items.into_iter().unzip();
        Ok((Projection::new(&self.schema, expressions, arrow_schema(&columns)).map_err(at(""))?, columns))
    }

    pub fn planned(self) -> Result<Planned, Diagnostic> {
        let input = self.input;
        self.projection().map(|(projection, columns)| Planned::transform(projection, input, columns))
    }
}

pub fn column_of(field: &str, name: &str, kind: &DataType) -> Result<Column, Diagnostic> {
    let unfit = || Diagnostic::new(field, format!("`{name}` is a {kind}, which no column can hold; cast it"));
    let time = matches!(kind, DataType::Time64(_)).then_some(ColumnType::Time);
    column_type(kind).or(time).map(|kind| Column::new(name, kind)).ok_or_else(unfit)
}
