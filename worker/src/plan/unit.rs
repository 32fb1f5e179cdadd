//! Plans one unit: follows its columns from its reader to each writer.

use std::{collections::BTreeSet, sync::Arc};

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use weir_crds::{
    Column, Database, Diagnostic, Diagnostics, OnBadRecord, Pipeline, Table, did_you_mean,
    graph::{self, Graph},
    node::{self, NodeKind, Role},
};
use weir_engine::{Branch, OperatorPlan, RejectPolicy, Settings, UnitName};
use weir_formats::Conversion;
use weir_operators::{ApplySchema, plan_sma};

use super::{OutputPlan, UnitPlan, checks::check_columns, query};

pub struct Planner<'a> {
    pub namespace: &'a str,
    pub pipeline: &'a Pipeline,
    pub graph: &'a Graph,
    pub databases: &'a [Database],
    /// Those of them that the nodes refer to.
    pub used: Vec<&'a Database>,
    pub marker_topics: BTreeSet<String>,
    pub faults: &'a mut Diagnostics,
}

/// What the nodes of a unit add up to.
#[derive(Default)]
pub(super) struct Found {
    pub unit: String,
    /// Its rows were text, in which a time need not name its zone.
    is_from_text: bool,
    /// The default `groupBy`.
    key: Option<String>,
    pub outputs: Vec<OutputPlan>,
    operators: Vec<OperatorPlan>,
    ignored_columns: Vec<String>,
}

impl<'a> Planner<'a> {
    /// `None` comes with at least one fault.
    pub fn unit(&mut self, first: usize) -> Option<UnitPlan> {
        let (spec, (source, columns, reader)) = (&self.pipeline.spec, self.reader(first)?);
        let node::Node { name, kind, .. } = &spec.nodes[first];
        let is_from_text = !matches!(kind, NodeKind::ReadDatabase(_) | NodeKind::ReadExpression(_));
        let mut found = Found { unit: name.clone(), is_from_text, key: kind.option("key"), ..Found::default() };
        let branches = self.branches(source, &columns, &mut found)?;

        let rejects = match spec.on_bad_record {
            OnBadRecord::Reject => Some(RejectPolicy { output: self.rejects(&mut found)?, limit: spec.max_rejected }),
            OnBadRecord::Fail => None,
        };
        let Found { outputs, operators, ignored_columns, .. } = found;
        let (pipeline, unit) =
            (self.pipeline.metadata.name.clone().unwrap_or_default(), spec.nodes[first].name.clone());
        let options = spec.units.iter().find(|options| options.name == unit).cloned().unwrap_or_default();
        let settings = Settings {
            name: UnitName { namespace: self.namespace.into(), pipeline, unit },
            checkpoint_interval: spec.checkpoint_interval.0,
            first: spec.nodes[source].name.as_str().into(),
            branches,
            operators,
            takes_triggers: reader.takes_triggers,
            roll_on: options.roll_on,
            state_per_term: options.state_per_term,
            ignored_columns,
            rejects,
            reclaim: None,
        };
        Some(UnitPlan { settings, reader, outputs })
    }

    /// The path of a node's options.
    pub(super) fn options_of(&self, node: usize) -> String {
        graph::field(node, &format!(".{}", self.pipeline.spec.nodes[node].kind.describe().0))
    }

    /// The fault's field is one of the node's options, or empty for the node.
    pub(super) fn report(&mut self, node: usize, Diagnostic { field, message }: Diagnostic) {
        self.faults.add(format!("{}.{field}", self.options_of(node)).trim_end_matches('.'), message);
    }

    pub(super) fn check<T>(&mut self, node: usize, outcome: Result<T, Diagnostic>) -> Option<T> {
        outcome.map_err(|fault| self.report(node, fault)).ok()
    }

    /// A group of the node's options, once they have been checked.
    pub(super) fn shared<T: DeserializeOwned + JsonSchema>(
        &mut self,
        node: usize,
        check: impl Fn(&T) -> Result<(), Diagnostic>,
    ) -> Option<T> {
        let options =
            self.pipeline.spec.nodes[node].kind.shared().ok_or_else(|| Diagnostic::new("", "lacks some options"));
        self.check(node, options.and_then(|options| check(&options).map(|()| options)))
    }

    pub(super) fn fault<T>(&mut self, node: usize, option: &str, message: impl std::fmt::Display) -> Option<T> {
        self.report(node, Diagnostic::new(option, message));
        None
    }

    /// The columns that a node wants of its input.
    pub(super) fn columns_of(&mut self, node: usize) -> Option<&'a [Column]> {
        match &self.pipeline.spec.nodes[node].kind {
            NodeKind::ApplySchema(node::ApplySchema { columns, database, table }) => {
                match (&columns[..], database, table) {
                    ([_, ..], None, None) => {
                        check_columns(columns, &self.options_of(node), self.faults).then_some(columns)
                    }
                    ([], Some(database), Some(table)) => Some(&self.table(node, database, table)?.1.columns),
                    _ => self.fault(node, "", "needs either `columns`, or `database` and `table`"),
                }
            }
            NodeKind::WriteDatabase(options) => Some(&self.table(node, &options.database, &options.table)?.1.columns),
            _ => self.fault(
                node,
                "",
                "needs typed columns: give its decoder or reader `columns`, or put `applySchema` before it",
            ),
        }
    }

    pub(super) fn table(&mut self, node: usize, database: &str, table: &str) -> Option<(&'a Database, &'a Table)> {
        let found = self.check(node, query::named(database, self.databases))?;
        self.used.push(found);
        let hint = || did_you_mean(table, found.spec.tables.iter().map(|table| table.name.as_str()));
        match found.table(table) {
            Some(table) => Some((found, table)),
            None => self.fault(node, "table", format!("Database `{database}` has no table `{table}`{}", hint())),
        }
    }

    /// What follows a node that gives these columns.
    fn branches(&mut self, from: usize, input: &[Column], found: &mut Found) -> Option<Arc<[Branch]>> {
        let (graph, mut untaken) = (self.graph, input.iter().map(|column| column.name.clone()).collect());
        let branches: Vec<_> =
            graph.outputs[from].iter().map(|node| self.branch(*node, input, &mut untaken, found)).collect();
        found.ignored_columns.extend(untaken);
        branches.into_iter().collect()
    }

    fn branch(
        &mut self,
        node: usize,
        input: &[Column],
        untaken: &mut Vec<String>,
        found: &mut Found,
    ) -> Option<Branch> {
        let node::Node { name, kind, .. } = &self.pipeline.spec.nodes[node];
        if let NodeKind::Sma(options) = kind {
            let group_by = if options.group_by.is_empty() {
                found.key.iter().cloned().collect()
            } else {
                options.group_by.clone()
            };
            let (operator, columns) =
                self.check(node, plan_sma(name, &node::Sma { group_by, ..options.clone() }, input))?;
            let number = found.operators.len();
            found.operators.push(operator);
            untaken.clear();
            return Some(Branch::Operator { number, next: self.branches(node, &columns, found)? });
        }
        if kind.role() == Role::Encoder {
            return self.encoder(node, input, untaken, found);
        } else if kind.role() == Role::Writer && !matches!(kind, NodeKind::WriteDatabase(_)) {
            untaken.clear();
            return self.writer(node, input, None, found);
        }
        let columns = self.columns_of(node)?;
        let is_read_as_utc = |to: &&Column| {
            let is_same = |from: &&Column| from.name == to.name || from.name == to.source_name();
            to.timezone.is_some()
                && input.iter().find(is_same).is_some_and(|from| from.timezone.is_none() && from.kind == to.kind)
        };
        if let Some(Column { name, .. }) = columns.iter().find(is_read_as_utc).filter(|_| found.is_from_text) {
            return self.fault(
                node,
                "",
                format!("`{name}` has a `timezone` here, but an earlier node has read it as UTC; give it there too"),
            );
        }
        let conversion = match Conversion::new(input, columns) {
            Ok(conversion) => conversion,
            Err(fault) => return self.fault(node, "", format!("its input {fault}")),
        };
        untaken.retain(|name| conversion.ignored.contains(name));
        let next = match kind {
            NodeKind::WriteDatabase(options) => {
                [Branch::Write(self.table_output(node, options, &mut found.outputs)?)].into()
            }
            _ => self.branches(node, columns, found)?,
        };
        Some(Branch::Transform { node: name.as_str().into(), transform: Arc::new(ApplySchema(conversion)), next })
    }
}
