//! `[operator, column, value]`, and `and`, `or` and `not` over those.

use datafusion::{
    error::Result,
    logical_expr::{Expr, Operator, binary_expr, ident, lit},
};
use serde_json::Value;
use weir_crds::{Column, ColumnType};
use weir_formats::arrow_type;

use super::Scope;
use crate::{
    error::invalid,
    params::{typed, untyped},
};

const OPERATORS: &str = "in, within, <, >, <=, >=, =, <>, like, and, or and not";
/// Conditions are joined in a chain, which the planner walks by recursion.
pub const MAX_CONDITIONS: usize = 1000;

pub fn condition(filter: &Value, scope: &Scope) -> Result<Expr> {
    let parts = filter.as_array().map_or(&[][..], Vec::as_slice);
    let joined = |parts: &[Value], join: fn(Expr, Expr) -> Expr| {
        let conditions = parts.iter().map(|part| condition(part, scope)).collect::<Result<Vec<_>>>()?;
        conditions.into_iter().reduce(join).ok_or_else(|| invalid("filter: `and` and `or` need conditions"))
    };
    match parts {
        [operator, rest @ ..] if operator == "and" => joined(rest, Expr::and),
        [operator, rest @ ..] if operator == "or" => joined(rest, Expr::or),
        [operator, inner] if operator == "not" => Ok(!condition(inner, scope)?),
        [Value::String(operator), Value::String(column), value] => {
            compare(operator, scope.column("filter", column)?, value, scope)
        }
        _ => Err(invalid(format!("filter: {filter} is not [operator, column, value]"))),
    }
}

/// How many conditions a filter has.
pub fn size(filter: &Value) -> usize {
    let parts = filter
        .as_array()
        .filter(|parts| parts.first().is_some_and(|first| ["and", "or", "not"].iter().any(|word| first == word)));
    1 + parts.map_or(0, |parts| parts[1..].iter().map(size).sum())
}

fn compare(operator: &str, column: &Column, value: &Value, scope: &Scope) -> Result<Expr> {
    let has_zone = matches!(column.kind, ColumnType::Timestamp | ColumnType::Datetime);
    let column = &Column { timezone: has_zone.then(|| scope.zone.name().into()), ..column.clone() };
    // A number is compared as it is, whatever the column's own range and precision.
    let is_as_it_is = |value: &Value| value.is_number() && arrow_type(&column.kind).is_integer();
    let literal = |value: &Value| match typed(column, value) {
        _ if is_as_it_is(value) => untyped(&column.name, value).map(lit),
        Err(_) if value.is_number() && arrow_type(&column.kind).is_numeric() => untyped(&column.name, value).map(lit),
        typed => typed.map(lit),
    };
    let subject = ident(&column.name);
    let operator = match (operator, value) {
        ("=", Value::Null) => return Ok(subject.is_null()),
        ("<>", Value::Null) => return Ok(subject.is_not_null()),
        ("in", Value::Array(values)) => {
            return Ok(subject.in_list(values.iter().map(literal).collect::<Result<_>>()?, false));
        }
        ("within", Value::Array(ends)) if ends.len() == 2 => {
            return Ok(subject.between(literal(&ends[0])?, literal(&ends[1])?));
        }
        ("within", _) => return Err(invalid("filter: `within` needs [low, high]")),
        ("like", Value::String(pattern)) if arrow_type(&column.kind).is_string() => {
            return Ok(binary_expr(subject, Operator::RegexMatch, lit(as_regex(pattern))));
        }
        ("like", _) => {
            return Err(invalid(format!(
                "filter: `like` needs a pattern and a column of text, and `{}` is a {}",
                column.name, column.kind
            )));
        }
        ("=" | "in", _) => Operator::Eq,
        ("<>", _) => Operator::NotEq,
        ("<", _) => Operator::Lt,
        ("<=", _) => Operator::LtEq,
        (">", _) => Operator::Gt,
        (">=", _) => Operator::GtEq,
        _ => return Err(invalid(format!("filter: there is no operator `{operator}`; there are {OPERATORS}"))),
    };
    Ok(binary_expr(subject, operator, literal(value)?))
}

/// kdb+'s patterns have `*`, `?`, and sets such as `[a-c]` and `[^a]`.
fn as_regex(pattern: &str) -> String {
    let (mut regex, mut in_set) = (String::from("(?s)^"), false);
    for (at, c) in pattern.char_indices() {
        match (c, in_set) {
            ('*', false) => regex += ".*",
            ('?', false) => regex += ".",
            ('[', false) | (']', true) => {
                regex.push(c);
                in_set = !in_set;
            }
            ('-', true) => regex.push(c),
            ('^', true) if pattern[..at].ends_with('[') => regex.push(c),
            _ if c.is_alphanumeric() => regex.push(c),
            _ => regex += &format!("\\x{{{:x}}}", u32::from(c)),
        }
    }
    regex + "$"
}
