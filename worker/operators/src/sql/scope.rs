//! From an option's text to an expression, or to the place in it that is at fault.

use std::{ops::ControlFlow, sync::Arc};

use arrow::datatypes::DataType;
use datafusion::{
    common::{DFSchema, DFSchemaRef, SchemaError, plan_err},
    error::{DataFusionError, Result},
    logical_expr::{
        Expr, ExprSchemable, cast,
        simplify::SimplifyContext,
        utils::{find_aggregate_exprs, find_window_exprs},
    },
    optimizer::simplify_expressions::ExprSimplifier,
    sql::sqlparser::{
        ast::{self, ExprWithAlias, Ident, SelectItem, Spanned, Visit, Visitor},
        dialect::GenericDialect,
        parser::Parser,
        tokenizer::Token,
    },
};
use weir_crds::{Diagnostic, did_you_mean};
use weir_formats::{arrow_schema, list_of, listed};

use super::{Projection, SESSION, at, cause};
use crate::Input;

/// The columns that expressions can name.
pub struct Scope<'a> {
    pub input: &'a Input,
    pub schema: DFSchemaRef,
}

pub fn item_field(list: &str, place: usize) -> String {
    format!("{list}[{place}]")
}

impl<'a> Scope<'a> {
    pub fn new(input: &'a Input) -> Result<Self, Diagnostic> {
        Ok(Self { input, schema: Arc::new(DFSchema::try_from(arrow_schema(&input.columns)).map_err(at(""))?) })
    }

    /// A column's name needs no quotes where it stands alone.
    pub fn parse(&self, field: &str, text: &str) -> Result<SelectItem, Diagnostic> {
        if self.input.columns.iter().any(|column| column.name == text) {
            return Ok(SelectItem::UnnamedExpr(ast::Expr::Identifier(Ident::with_quote('"', text))));
        }
        let parse = || -> Result<_> {
            // This holds it to a query's limits. An error of syntax comes again below, with its own position.
            if let Err(limit @ DataFusionError::Plan(_)) = weir_query::parse(&format!("SELECT {text}")) {
                return Err(limit);
            }
            let mut parser = Parser::new(&GenericDialect).try_with_sql(text)?;
            Ok(parser.parse_select_item().and_then(|item| parser.expect_token(&Token::EOF).map(|_| item))?)
        };
        let is_split = text.matches('(').count() != text.matches(')').count() && field.ends_with(']');
        let hint = if is_split { "; within YAML's `[…]`, an expression with a comma needs quotes" } else { "" };
        parse().map_err(|error| Diagnostic::new(field, format!("`{text}`: {}{hint}", cause(&error))))
    }

    /// An item that is one expression, and its name.
    pub fn named(&self, field: &str, item: SelectItem) -> Result<(String, ast::Expr), Diagnostic> {
        match item {
            SelectItem::UnnamedExpr(ast::Expr::Identifier(name)) => {
                Ok((name.value.clone(), ast::Expr::Identifier(name)))
            }
            SelectItem::UnnamedExpr(expression) => Ok((expression.to_string(), expression)),
            SelectItem::ExprWithAlias { expr, alias } => Ok((alias.value, expr)),
            other => Err(Diagnostic::new(field, format!("`{other}` is not one expression"))),
        }
    }

    /// It may hold aggregates. Its parts have been cast to the types that their functions take.
    pub fn resolve(&self, field: &str, expression: &ast::Expr) -> Result<Expr, Diagnostic> {
        self.typed(expression).map_err(|whole| {
            let (part, error) =
                expression.visit(&mut Innermost(self)).break_value().unwrap_or((expression.clone(), whole));
            let names = || self.input.columns.iter().map(|column| column.name.as_str());
            let fault = match error.find_root() {
                DataFusionError::SchemaError(cause, _) if let SchemaError::FieldNotFound { field, .. } = &**cause => {
                    let (known, name) = (listed(&names().collect::<Vec<_>>()), field.flat_name());
                    format!("the input has no column `{name}` (it has {known}){}", did_you_mean(&name, names()))
                }
                _ => format!("`{part}`: {}", cause(&error)),
            };
            let start = part.span().start;
            Diagnostic::new(field, format!("{}{fault}", super::query::position(start.line, start.column)))
        })
    }

    fn typed(&self, expression: &ast::Expr) -> Result<Expr> {
        let item = ExprWithAlias { expr: expression.clone(), alias: None };
        self.coerce(SESSION.create_logical_expr_from_sql_expr(item, &self.schema)?)
    }

    pub fn coerce(&self, expression: Expr) -> Result<Expr> {
        let context = SimplifyContext::builder().with_schema(self.schema.clone()).build();
        let coerced = ExprSimplifier::new(context).coerce(expression, &self.schema)?;
        coerced.get_type(&self.schema).map(|_| coerced)
    }

    /// An expression of one row.
    pub fn scalar(&self, field: &str, expression: &ast::Expr) -> Result<Expr, Diagnostic> {
        let resolved = self.resolve(field, expression)?;
        let check = || match (find_aggregate_exprs([&resolved]).len(), find_window_exprs([&resolved]).len()) {
            (0, 0) => Projection::of_any(&self.schema, vec![(String::new(), resolved.clone())]).map(drop),
            _ => plan_err!("`{expression}` needs several rows; that takes a window, `rolling` or `sql`"),
        };
        check().map_err(at(field)).map(|()| resolved)
    }

    pub fn value(&self, field: &str, text: &str) -> Result<(Expr, DataType), Diagnostic> {
        let expression = self.scalar(field, &self.named(field, self.parse(field, text)?)?.1)?;
        expression.get_type(&self.schema).map_err(at(field)).map(|kind| (expression, kind))
    }

    pub fn number(&self, field: &str, text: &str) -> Result<Expr, Diagnostic> {
        match self.value(field, text)? {
            (value, kind) if is_numeric(&kind) => Ok(cast(value, DataType::Float64)),
            _ => Err(Diagnostic::new(field, format!("`{text}` must be a number or a boolean"))),
        }
    }

    /// Each as a float, or a list of floats.
    pub fn features(&self, texts: &[String]) -> Result<Vec<Expr>, Diagnostic> {
        let feature = |(place, text): (usize, &String)| match self.value(&item_field("features", place), text)? {
            (list, DataType::List(item)) if is_numeric(item.data_type()) => {
                Ok(cast(list, DataType::List(list_of(DataType::Float64))))
            }
            _ => self.number(&item_field("features", place), text),
        };
        crate::planned::some("features", texts)?.iter().enumerate().map(feature).collect()
    }
}

fn is_numeric(kind: &DataType) -> bool {
    kind.is_numeric() || *kind == DataType::Boolean
}

/// Finds the first part that is wrong although its own parts are not.
struct Innermost<'a>(&'a Scope<'a>);

impl Visitor for Innermost<'_> {
    type Break = (ast::Expr, DataFusionError);

    fn post_visit_expr(&mut self, part: &ast::Expr) -> ControlFlow<Self::Break> {
        self.0.typed(part).map_or_else(|error| ControlFlow::Break((part.clone(), error)), |_| ControlFlow::Continue(()))
    }
}
