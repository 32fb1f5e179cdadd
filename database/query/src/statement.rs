//! Parses SQL, letting through only what reads.

use std::ops::ControlFlow;

use datafusion::{
    common::plan_err,
    error::Result,
    sql::{
        parser::{DFParserBuilder, Statement},
        resolve::resolve_table_references,
        sqlparser::{
            ast::{self, Select, SelectItem, VisitMut, VisitorMut},
            dialect::GenericDialect,
            tokenizer::{Token, Tokenizer},
        },
    },
};

use crate::QueryError;

const MAX_SQL: usize = 1 << 20;
/// A chain of operators is a tree as deep as it is long, and such trees are walked by recursion.
const MAX_WORDS: usize = 4000;
pub const TABLE_FUNCTIONS: [&str; 2] = ["generate_series", "range"];

pub fn parse(sql: &str) -> Result<Statement> {
    let is_word = |token: &&Token| {
        !matches!(token, Token::Whitespace(_) | Token::Comma | Token::Number(..) | Token::SingleQuotedString(_))
    };
    let words =
        || Tokenizer::new(&GenericDialect, sql).tokenize().map_or(0, |tokens| tokens.iter().filter(is_word).count());
    if sql.len() > MAX_SQL || (sql.len() > MAX_WORDS && words() > MAX_WORDS) {
        return plan_err!(
            "a query has at most {} MiB, and {MAX_WORDS} words and operators besides its values",
            MAX_SQL >> 20
        );
    }
    let mut statements = DFParserBuilder::new(sql).build()?.parse_statements()?;
    let (Some(mut statement), None) = (statements.pop_front(), statements.pop_front()) else {
        return plan_err!("a query is exactly one statement");
    };
    prepare(&mut statement)?;
    Ok(statement)
}

/// The tables that a query names, each with its database if it says.
pub fn tables_named(sql: &str) -> Result<Vec<(Option<String>, String)>, QueryError> {
    let (tables, _) = resolve_table_references(&parse(sql)?, false)?;
    let own = tables
        .iter()
        .filter(|table| table.schema() != Some("information_schema") && !TABLE_FUNCTIONS.contains(&table.table()));
    Ok(own.map(|table| (table.schema().map(Into::into), table.table().into())).collect())
}

fn prepare(statement: &mut Statement) -> Result<()> {
    use ast::Statement::{ExplainTable, Query, ShowColumns, ShowFunctions, ShowTables};
    match statement {
        Statement::Explain(explain) => prepare(&mut explain.statement),
        Statement::Statement(inner)
            if matches!(
                **inner,
                Query(_) | ExplainTable { .. } | ShowTables { .. } | ShowColumns { .. } | ShowFunctions { .. }
            ) =>
        {
            let _ = inner.visit(&mut ImplyAllColumns);
            Ok(())
        }
        _ => plan_err!("queries can only read: use SELECT, DESCRIBE, SHOW TABLES or EXPLAIN"),
    }
}

/// `FROM trades` means all its columns. DataFusion would give none.
struct ImplyAllColumns;

impl VisitorMut for ImplyAllColumns {
    type Break = ();

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        if select.projection.is_empty() {
            select.projection.push(SelectItem::Wildcard(Default::default()));
        }
        ControlFlow::Continue(())
    }
}
