//! Parses SQL, letting through only what reads.

mod using;
mod windows;

use std::ops::ControlFlow;

use datafusion::{
    common::plan_err,
    error::{DataFusionError, Result},
    execution::SessionState,
    logical_expr::LogicalPlan,
    prelude::SQLOptions,
    sql::{
        parser::{DFParserBuilder, Statement},
        resolve::resolve_table_references,
        sqlparser::{
            ast::{self, JoinOperator, Select, SelectItem, VisitMut, VisitorMut},
            dialect::GenericDialect,
            tokenizer::{Token, Tokenizer},
        },
    },
};

use self::{using::Mentions, windows::NamedWindows};
use crate::{QueryError, error::invalid};

const MAX_SQL: usize = 1 << 20;
/// A chain of operators is a tree as deep as it is long, and such trees are walked by recursion.
const MAX_WORDS: usize = 4000;
/// Planning takes a time that grows with the square of these, or worse, and cannot be interrupted.
const MAX_DEPTH: usize = 300;
const MAX_PARTS: usize = 200;
/// Of a type such as `int[][]`.
const MAX_DIMENSIONS: usize = 32;
pub const TABLE_FUNCTIONS: [&str; 2] = ["generate_series", "range"];

pub async fn plan(state: &SessionState, sql: &str) -> Result<LogicalPlan> {
    let (statement, mentions) = prepared(sql)?;
    let plan = state.statement_to_plan(statement).await?;
    SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false).verify_plan(&plan)?;
    mentions.merge_keys(plan)
}

pub fn parse(sql: &str) -> Result<Statement> {
    Ok(prepared(sql)?.0)
}

fn prepared(sql: &str) -> Result<(Statement, Mentions)> {
    let is_word = |token: &&Token| {
        !matches!(token, Token::Whitespace(_) | Token::Comma | Token::Number(..) | Token::SingleQuotedString(_))
    };
    let is_surely_small = sql.len() <= MAX_WORDS && !sql.contains('[');
    let tokens = if sql.len() > MAX_SQL || is_surely_small {
        Vec::new()
    } else {
        Tokenizer::new(&GenericDialect, sql).tokenize().unwrap_or_default()
    };
    let words: Vec<_> = tokens.iter().filter(is_word).collect();
    if sql.len() > MAX_SQL || words.len() > MAX_WORDS {
        return plan_err!(
            "a query has at most {} MiB, and {MAX_WORDS} words and operators besides its values",
            MAX_SQL >> 20
        );
    }
    let marks =
        tokens.iter().filter(|token| !matches!(token, Token::Whitespace(_) | Token::Number(..))).collect::<Vec<_>>();
    if marks.split(|mark| !matches!(mark, Token::LBracket | Token::RBracket)).any(|run| run.len() > 2 * MAX_DIMENSIONS)
    {
        return plan_err!("a list has at most {MAX_DIMENSIONS} dimensions");
    }
    let mut statements = DFParserBuilder::new(sql).build()?.parse_statements()?;
    let (Some(mut statement), None) = (statements.pop_front(), statements.pop_front()) else {
        return plan_err!("a query is exactly one statement");
    };
    prepare(&mut statement).map(|mentions| (statement, mentions))
}

/// The tables that a query names, each with its database if it says.
pub fn tables_named(sql: &str) -> Result<Vec<(Option<String>, String)>, QueryError> {
    let (tables, _) = resolve_table_references(&parse(sql)?, false)?;
    let own = tables
        .iter()
        .filter(|table| table.schema() != Some("information_schema") && !TABLE_FUNCTIONS.contains(&table.table()));
    Ok(own.map(|table| (table.schema().map(Into::into), table.table().into())).collect())
}

fn prepare(statement: &mut Statement) -> Result<Mentions> {
    use ast::Statement::{ExplainTable, Query, ShowColumns, ShowFunctions, ShowTables};
    match statement {
        Statement::Explain(explain) => prepare(&mut explain.statement),
        Statement::Statement(inner)
            if matches!(
                **inner,
                Query(_) | ExplainTable { .. } | ShowTables { .. } | ShowColumns { .. } | ShowFunctions { .. }
            ) =>
        {
            let mut preparation = Preparation::default();
            inner.visit(&mut preparation).break_value().map_or(Ok(preparation.mentions), Err)
        }
        _ => plan_err!("queries can only read: use SELECT, DESCRIBE, SHOW TABLES or EXPLAIN"),
    }
}

#[derive(Default)]
struct Preparation {
    depth: usize,
    /// The tables and SELECTs so far.
    parts: usize,
    windows: NamedWindows,
    mentions: Mentions,
}

type Visited = ControlFlow<DataFusionError>;

impl Preparation {
    fn within_limits(&self) -> Visited {
        if self.parts <= MAX_PARTS && self.depth <= MAX_DEPTH {
            return Visited::Continue(());
        }
        Visited::Break(invalid(format!(
            "a query has at most {MAX_PARTS} tables and subqueries, and chains of {MAX_DEPTH} operators; try IN for a long OR"
        )))
    }
}

impl VisitorMut for Preparation {
    type Break = DataFusionError;

    /// Its `ORDER BY` is outside its `SELECT`, and can use that one's windows.
    fn pre_visit_query(&mut self, query: &mut ast::Query) -> Visited {
        self.mentions.note_query(query);
        self.windows.enter(query.body.as_select().map_or(&[], |select| &select.named_window))
    }

    fn post_visit_query(&mut self, _: &mut ast::Query) -> Visited {
        self.windows.leave()
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> Visited {
        // `FROM trades` means all its columns. DataFusion would give none.
        if select.projection.is_empty() {
            select.projection.push(SelectItem::Wildcard(Default::default()));
        }
        if select
            .from
            .iter()
            .flat_map(|from| &from.joins)
            .any(|join| matches!(join.join_operator, JoinOperator::AsOf { .. }))
        {
            return Visited::Break(invalid("a query has no ASOF JOIN; a pipeline has `merge` with `kind: asOf`"));
        }
        self.mentions.note_select(select);
        self.parts += select.from.iter().map(|from| 1 + from.joins.len()).sum::<usize>().max(1);
        self.within_limits()?;
        self.windows.enter(&select.named_window)
    }

    fn post_visit_select(&mut self, _: &mut Select) -> Visited {
        self.windows.leave()
    }

    fn pre_visit_expr(&mut self, expression: &mut ast::Expr) -> Visited {
        self.depth += 1;
        self.mentions.note(expression);
        self.within_limits()
    }

    fn post_visit_expr(&mut self, expression: &mut ast::Expr) -> Visited {
        self.depth -= 1;
        self.windows.spell_out(expression)
    }
}
