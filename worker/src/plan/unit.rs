//! Plans one unit: follows its columns from its reader to each writer.

use std::sync::Arc;

use weir_crds::{
    Column, ColumnType, Database, Diagnostic, Diagnostics, OnBadRecord, Pipeline, Table, TableName, did_you_mean,
    graph::{self, Graph},
    node::{self, Header, NodeKind},
    rejected_table,
};
use weir_engine::{Branch, OperatorPlan, RejectPolicy, Settings, UnitName};
use weir_formats::{Conversion, csv::CsvFormat};
use weir_operators::{ApplySchema, DecodeCsv, plan_sma};
use weir_tables::Replaces;

use super::{OutputPlan, ReaderPlan, UnitPlan, checks::check_columns, reader};

pub struct Planner<'a> {
    pub namespace: &'a str,
    pub pipeline: &'a Pipeline,
    pub graph: &'a Graph,
    pub databases: &'a [Database],
    /// Those of them that the nodes refer to.
    pub used: Vec<&'a Database>,
    pub faults: &'a mut Diagnostics,
}

/// What the nodes of a unit add up to.
#[derive(Default)]
struct Found {
    /// Its rows were text, in which a time need not name its zone.
    is_from_text: bool,
    outputs: Vec<OutputPlan>,
    operators: Vec<OperatorPlan>,
    ignored_columns: Vec<String>,
}

impl<'a> Planner<'a> {
    /// `None` comes with at least one fault.
    pub fn unit(&mut self, first: usize) -> Option<UnitPlan> {
        let (spec, field) = (&self.pipeline.spec, self.options_of(first));
        let (source, columns, reader) = match &spec.nodes[first].kind {
            NodeKind::ReadDatabase(options) => {
                let planned = reader::database(options, self.databases).map_err(|fault| self.report(first, fault));
                let (database, query) = planned.ok()?;
                self.used.push(database);
                (first, query.columns.clone(), Some(ReaderPlan::Database(Box::new(query))))
            }
            kind => {
                let (files, decoder) = (reader::files(kind, &field, self.faults), *self.graph.outputs[first].first()?);
                let format = self.csv_format(decoder)?;
                let columns = format.output().cloned().collect();
                (decoder, columns, files.map(|files| ReaderPlan::Files(files, Arc::new(DecodeCsv(format)))))
            }
        };
        let mut found = Found { is_from_text: source != first, ..Found::default() };
        let branches = self.branches(source, &columns, &mut found)?;

        let Found { mut outputs, operators, ignored_columns, .. } = found;
        let rejects = RejectPolicy { output: outputs.len(), limit: spec.max_rejected };
        let rejects = Some(rejects).filter(|_| spec.on_bad_record == OnBadRecord::Reject);
        if rejects.is_some() {
            let (table, first, direct) =
                (rejected_table(), outputs.first()?.clone(), outputs.iter().all(|output| output.direct));
            let name = TableName { table: table.name.clone(), ..first.name };
            outputs.push(OutputPlan { name, table, storage: first.storage, direct, replaces: None });
        }
        let (pipeline, unit) =
            (self.pipeline.metadata.name.clone().unwrap_or_default(), spec.nodes[first].name.clone());
        let (options, reader) =
            (spec.units.iter().find(|options| options.name == unit).cloned().unwrap_or_default(), reader?);
        let settings = Settings {
            name: UnitName { namespace: self.namespace.into(), pipeline, unit },
            checkpoint_interval: spec.checkpoint_interval.0,
            first: spec.nodes[source].name.as_str().into(),
            branches,
            operators,
            takes_triggers: matches!(reader, ReaderPlan::Database(_)) && reader.is_endless(),
            roll_on: options.roll_on,
            state_per_term: options.state_per_term,
            ignored_columns,
            rejects,
            reclaim: false,
        };
        Some(UnitPlan { settings, reader, outputs })
    }

    /// The path of a node's options.
    fn options_of(&self, node: usize) -> String {
        graph::field(node, &format!(".{}", self.pipeline.spec.nodes[node].kind.describe().0))
    }

    /// The fault's field is one of the node's options, or empty for the node.
    fn report(&mut self, node: usize, Diagnostic { field, message }: Diagnostic) {
        self.faults.add(format!("{}.{field}", self.options_of(node)).trim_end_matches('.'), message);
    }

    fn fault<T>(&mut self, node: usize, option: &str, message: impl std::fmt::Display) -> Option<T> {
        self.report(node, Diagnostic::new(option, message));
        None
    }

    /// The columns that a node wants of its input.
    fn columns_of(&mut self, node: usize) -> Option<&'a [Column]> {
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
            _ => {
                self.fault(node, "", "needs typed columns: give its decoder `columns`, or put `applySchema` before it")
            }
        }
    }

    fn table(&mut self, node: usize, database: &str, table: &str) -> Option<(&'a Database, &'a Table)> {
        let found = reader::named(database, self.databases).map_err(|fault| self.report(node, fault)).ok()?;
        self.used.push(found);
        let hint = || did_you_mean(table, found.spec.tables.iter().map(|table| table.name.as_str()));
        match found.table(table) {
            Some(table) => Some((found, table)),
            None => self.fault(node, "table", format!("Database `{database}` has no table `{table}`{}", hint())),
        }
    }

    /// A decoder with no columns of its own parses straight into those of the node that it feeds. If it feeds
    /// several, it decodes as text what any of them wants.
    fn csv_format(&mut self, node: usize) -> Option<CsvFormat> {
        let (NodeKind::DecodeCsv(options), graph) = (&self.pipeline.spec.nodes[node].kind, self.graph) else {
            return None;
        };
        let columns = if options.columns.is_empty() {
            let wanted: Vec<_> = graph.outputs[node].iter().map(|taker| self.columns_of(*taker)).collect();
            match &wanted.into_iter().collect::<Option<Vec<_>>>()?[..] {
                [first, rest @ ..] if rest.iter().all(|columns| columns == first) => first.to_vec(),
                _ if options.header == Header::Never => {
                    return self.fault(node, "", "has no header and feeds several schemas, so it needs `columns`");
                }
                several => as_text(several.iter().copied().flatten()),
            }
        } else {
            check_columns(&options.columns, &self.options_of(node), self.faults).then(|| options.columns.clone())?
        };
        CsvFormat::new(options, &columns).map_err(|fault| self.report(node, fault)).ok()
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
            let (operator, columns) = plan_sma(name, options, input).map_err(|fault| self.report(node, fault)).ok()?;
            let number = found.operators.len();
            found.operators.push(operator);
            untaken.clear();
            return Some(Branch::Operator { number, next: self.branches(node, &columns, found)? });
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
            NodeKind::WriteDatabase(options) => [Branch::Write(self.output(node, options, &mut found.outputs)?)].into(),
            _ => self.branches(node, columns, found)?,
        };
        Some(Branch::Transform { node: name.as_str().into(), transform: Arc::new(ApplySchema(conversion)), next })
    }

    /// The number of the output that writes the node's table.
    fn output(&mut self, node: usize, options: &node::WriteDatabase, outputs: &mut Vec<OutputPlan>) -> Option<usize> {
        let (database, table) = self.table(node, &options.database, &options.table)?;
        let names = || table.columns.iter().map(|column| column.name.as_str());
        if let Some(unknown) = options.upsert_key.iter().find(|key| names().all(|name| name != *key)) {
            return self.fault(
                node,
                "upsertKey",
                format!("the table has no column `{unknown}`{}", did_you_mean(unknown, names())),
            );
        }
        let replaces = match (options.overwrite, &options.upsert_key[..]) {
            (false, []) => None,
            (false, key) => Some(Replaces::Key(key.into())),
            (true, []) if options.direct_write => Some(Replaces::Partition),
            (true, []) => {
                return self.fault(
                    node,
                    "overwrite",
                    "needs `directWrite: true`, so that a term replaces each partition once",
                );
            }
            (true, _) => return self.fault(node, "overwrite", "cannot be combined with `upsertKey`"),
        };
        let (name, direct) =
            (TableName { database: options.database.clone(), table: options.table.clone() }, options.direct_write);
        match outputs.iter().position(|output| output.name == name) {
            Some(number) if (outputs[number].direct, &outputs[number].replaces) == (direct, &replaces) => Some(number),
            Some(_) => self.fault(node, "", format!("must have the same options as the unit's other writer of {name}")),
            None => {
                outputs.push(OutputPlan {
                    name,
                    table: table.clone(),
                    storage: database.spec.storage.clone(),
                    direct,
                    replaces,
                });
                Some(outputs.len() - 1)
            }
        }
    }
}

/// A text column for each source column that is wanted. It is optional if it is to all who want it.
fn as_text<'c>(wanted: impl Iterator<Item = &'c Column>) -> Vec<Column> {
    let mut columns: Vec<Column> = Vec::new();
    for column in wanted {
        match columns.iter_mut().find(|known| known.name == column.source_name()) {
            Some(known) => known.optional &= column.optional,
            None => columns
                .push(Column { optional: column.optional, ..Column::new(column.source_name(), ColumnType::String) }),
        }
    }
    columns
}
