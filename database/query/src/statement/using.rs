//! In an outer join with `USING` or `NATURAL`, a key that is named without a table is that of whichever side has a
//! row. DataFusion takes it from one side, where it may be null. So that side's is given the other's value too.

use std::collections::HashSet;

use datafusion::{
    common::{Column, tree_node::Transformed},
    error::Result,
    functions::core::expr_fn::coalesce,
    logical_expr::{Expr, Join, JoinConstraint, JoinType, LogicalPlan, Projection},
    sql::sqlparser::ast::{self, Select, SelectItem, SelectItemQualifiedWildcardKind::ObjectName},
};

use super::invalid;

/// How a query names columns, which its plan no longer shows.
#[derive(Default)]
pub struct Mentions {
    /// Each a table, which may be empty, and a column, which may be `*`.
    names: HashSet<(String, String)>,
}

impl Mentions {
    pub fn note(&mut self, expression: &ast::Expr) {
        match expression {
            ast::Expr::Identifier(name) => self.names.extend([(String::new(), name.value.clone())]),
            ast::Expr::CompoundIdentifier(path) => {
                self.names.extend(path.windows(2).map(|pair| (pair[0].value.clone(), pair[1].value.clone())))
            }
            _ => {}
        }
    }

    pub fn note_select(&mut self, select: &Select) {
        let is_nested = |side: &ast::TableFactor| matches!(side, ast::TableFactor::NestedJoin { .. });
        if select.from.iter().all(|from| from.joins.is_empty() && !is_nested(&from.relation)) {
            return;
        }
        let table = |item: &SelectItem| match item {
            SelectItem::Wildcard(_) => Some(String::new()),
            SelectItem::QualifiedWildcard(ObjectName(name), _) => Some(name.0.last()?.as_ident()?.value.clone()),
            _ => None,
        };
        self.names.extend(select.projection.iter().filter_map(table).map(|table| (table, "*".into())));
    }

    /// Each step of a pipe passes on all its columns.
    pub fn note_query(&mut self, query: &ast::Query) {
        self.names.extend((!query.pipe_operators.is_empty()).then(|| (String::new(), "*".into())));
    }

    fn has(&self, table: &str, column: &str) -> bool {
        self.names.contains(&(table.into(), column.into()))
    }

    pub fn merge_keys(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        // A later join can name the key of an earlier.
        let has_chain = plan.using_columns()?.len() > 1;
        let merged = plan.transform_up_with_subqueries(|step| {
            let LogicalPlan::Join(join @ Join { join_constraint: JoinConstraint::Using, .. }) = &step else {
                return Ok(Transformed::no(step));
            };
            let earlier = [join.left.using_columns()?, join.right.using_columns()?];
            let outputs =
                step.schema().columns().into_iter().map(|column| self.output(join, (&earlier, has_chain), column));
            let projection = Projection::try_new(outputs.collect::<Result<_>>()?, step.into())?;
            Ok(Transformed::yes(LogicalPlan::Projection(projection)))
        })?;
        Ok(merged.data)
    }

    fn output(
        &self,
        join: &Join,
        (earlier, has_chain): (&[Vec<HashSet<Column>>; 2], bool),
        column: Column,
    ) -> Result<Expr> {
        let own = Expr::Column(column.clone());
        let (is_left, name) = (join.left.schema().has_column(&column), &column.name);
        // The keys of an earlier join are one, and all stand for the one that this join names.
        let earlier = &earlier[usize::from(!is_left)];
        let is_key = |key: &Expr| {
            *key == own
                || key
                    .try_as_col()
                    .is_some_and(|key| key.name == *name && earlier.iter().any(|keys| keys.contains(&column)))
        };
        let Some((left, right)) = join.on.iter().find(|(left, right)| is_key(left) || is_key(right)) else {
            return Ok(own);
        };
        let may_be_missing = match join.join_type {
            JoinType::Left => !is_left,
            JoinType::Right => is_left,
            other => other == JoinType::Full,
        };
        let table = column.relation.as_ref().map(|table| table.table());
        let named_by = table.filter(|table| self.has(table, name) || self.has(table, "*"));
        // A bare name is the left side's, and `*` takes either side's.
        let is_implied = self.has("", "*") || (is_left && (self.has("", name) || has_chain));
        match named_by {
            _ if !may_be_missing || !is_implied => Ok(own),
            None => Ok(coalesce(vec![left.clone(), right.clone()]).alias_qualified(column.relation.clone(), name)),
            Some(table) => Err(invalid(format!(
                "an outer join's key cannot be used both as `{table}.{name}` and by `*` or its bare name; join with ON"
            ))),
        }
    }
}
