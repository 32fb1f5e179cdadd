//! Parses SQL, letting through only what reads.

use std::ops::ControlFlow;

use datafusion::{
    common::plan_err,
    error::Result,
    execution::SessionState,
    sql::{
        parser::Statement,
        sqlparser::ast::{self, Select, SelectItem, VisitMut, VisitorMut},
    },
};

const MAX_SQL: usize = 256 << 10;

pub fn parse(state: &SessionState, sql: &str) -> Result<Statement> {
    if sql.len() > MAX_SQL {
        return plan_err!("the query is longer than {} KiB", MAX_SQL >> 10);
    }
    let mut statement = state.sql_to_statement(sql, &state.config_options().sql_parser.dialect)?;
    prepare(&mut statement)?;
    Ok(statement)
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
