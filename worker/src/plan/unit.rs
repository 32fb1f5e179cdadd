//! Plans one unit: follows its columns from the decoder to each writer.

use std::sync::Arc;

use weir_crds::{
    Column, ColumnType, Database, Diagnostics, OnBadRecord, Pipeline, Table, TableName, did_you_mean,
    graph::{self, Graph},
    node::{self, Header, NodeKind},
};
use weir_engine::{Branch, RejectPolicy, Settings, UnitName, rejected_table};
use weir_formats::{Conversion, csv::CsvFormat, loose_name};
use weir_operators::{ApplySchema, DecodeCsv};

use super::{OutputPlan, ReaderPlan, UnitPlan, checks::check_columns};

pub struct Planner<'a> {
    pub namespace: &'a str,
    pub pipeline: &'a Pipeline,
    pub graph: &'a Graph,
    pub databases: &'a [Database],
    pub faults: &'a mut Diagnostics,
}

/// What the nodes of a unit add up to.
#[derive(Default)]
struct Found {
    outputs: Vec<OutputPlan>,
    ignored_columns: Vec<String>,
}

impl<'a> Planner<'a> {
    /// `None` comes with at least one fault.
    pub fn unit(&mut self, first: usize) -> Option<UnitPlan> {
        let spec = &self.pipeline.spec;
        let reader = ReaderPlan::new(&spec.nodes[first].kind, &self.options_of(first), self.faults);
        let decoder = *self.graph.outputs[first].first()?;
        let NodeKind::DecodeCsv(options) = &spec.nodes[decoder].kind else { return None };
        let takers = self.takers_of(decoder)?;
        let format = self.csv_format(decoder, options, &takers)?;
        let mut found = Found::default();
        let branches = self.branches(&format.output().cloned().collect::<Vec<_>>(), takers, &mut found)?;

        let Found { mut outputs, ignored_columns } = found;
        let rejects = (spec.on_bad_record == OnBadRecord::Reject)
            .then_some(RejectPolicy { output: outputs.len(), limit: spec.max_rejected });
        if rejects.is_some() {
            let (table, first) = (rejected_table(), outputs.first()?.clone());
            let name = TableName { table: table.name.clone(), ..first.name };
            outputs.push(OutputPlan {
                name,
                table,
                storage: first.storage,
                direct: outputs.iter().all(|output| output.direct),
            });
        }
        let pipeline = self.pipeline.metadata.name.clone().unwrap_or_default();
        let settings = Settings {
            name: UnitName { namespace: self.namespace.into(), pipeline, unit: spec.nodes[first].name.clone() },
            checkpoint_interval: spec.checkpoint_interval.0,
            decoder: spec.nodes[decoder].name.as_str().into(),
            branches,
            ignored_columns,
            rejects,
            reclaim: false,
        };
        Some(UnitPlan { settings, reader: reader?, decoder: Arc::new(DecodeCsv(format)), outputs })
    }

    /// The path of a node's options.
    fn options_of(&self, node: usize) -> String {
        graph::field(node, &format!(".{}", self.pipeline.spec.nodes[node].kind.describe().0))
    }

    fn fault<T>(&mut self, node: usize, option: &str, message: impl std::fmt::Display) -> Option<T> {
        self.faults.add(self.options_of(node) + option, message);
        None
    }

    /// The nodes that `node` feeds, and the columns that each wants.
    fn takers_of(&mut self, node: usize) -> Option<Vec<(usize, &'a [Column])>> {
        let graph = self.graph;
        let takers: Vec<_> = graph.outputs[node].iter().map(|taker| Some((*taker, self.columns_of(*taker)?))).collect();
        takers.into_iter().collect()
    }

    fn columns_of(&mut self, node: usize) -> Option<&'a [Column]> {
        match &self.pipeline.spec.nodes[node].kind {
            NodeKind::ApplySchema(node::ApplySchema { columns, database: None, table: None })
                if !columns.is_empty() =>
            {
                check_columns(columns, &self.options_of(node), self.faults).then_some(columns)
            }
            NodeKind::ApplySchema(node::ApplySchema { columns, database: Some(database), table: Some(table) })
                if columns.is_empty() =>
            {
                Some(&self.table(node, database, table)?.1.columns)
            }
            NodeKind::WriteDatabase(options) => Some(&self.table(node, &options.database, &options.table)?.1.columns),
            _ => self.fault(node, "", "needs either `columns`, or `database` and `table`"),
        }
    }

    fn table(&mut self, node: usize, database: &str, table: &str) -> Option<(&'a Database, &'a Table)> {
        let names = self.databases.iter().filter_map(|database| database.metadata.name.as_deref());
        let Some(found) = self.databases.iter().find(|found| found.metadata.name.as_deref() == Some(database)) else {
            let message = format!("there is no valid Database named `{database}`{}", did_you_mean(database, names));
            return self.fault(node, ".database", message);
        };
        let hint = || did_you_mean(table, found.spec.tables.iter().map(|table| table.name.as_str()));
        match found.spec.tables.iter().find(|found| found.name == table) {
            Some(table) => Some((found, table)),
            None => self.fault(node, ".table", format!("Database `{database}` has no table `{table}`{}", hint())),
        }
    }

    /// A decoder with no columns of its own parses straight into those of the node that it feeds. If it feeds
    /// several, it decodes as text what any of them wants.
    fn csv_format(
        &mut self,
        node: usize,
        options: &node::DecodeCsv,
        takers: &[(usize, &[Column])],
    ) -> Option<CsvFormat> {
        let columns = match takers {
            _ if !options.columns.is_empty() => {
                check_columns(&options.columns, &self.options_of(node), self.faults).then(|| options.columns.clone())?
            }
            [(_, first), rest @ ..] if rest.iter().all(|(_, columns)| columns == first) => first.to_vec(),
            _ if options.header == Header::Never => {
                return self.fault(node, "", "has no header and feeds several schemas, so it needs `columns`");
            }
            _ => as_text(takers.iter().flat_map(|(_, columns)| *columns)),
        };
        match CsvFormat::new(options, &columns) {
            Ok(format) => Some(format),
            Err(fault) => self.fault(node, &format!(".{}", fault.field), fault.message),
        }
    }

    fn branches(
        &mut self,
        input: &[Column],
        takers: Vec<(usize, &'a [Column])>,
        found: &mut Found,
    ) -> Option<Vec<Branch>> {
        let mut untaken: Vec<_> = input.iter().map(|column| column.name.clone()).collect();
        let mut branch = |(node, columns): (usize, &'a [Column])| {
            let conversion = match Conversion::new(input, columns) {
                Ok(conversion) => conversion,
                Err(fault) => return self.fault(node, "", format!("its input {fault}")),
            };
            untaken.retain(|name| conversion.ignored.contains(name));
            let next = match &self.pipeline.spec.nodes[node].kind {
                NodeKind::WriteDatabase(options) => {
                    vec![Branch::Write(self.output(node, options, &mut found.outputs)?)]
                }
                _ => self.takers_of(node).and_then(|takers| self.branches(columns, takers, found))?,
            };
            let node = self.pipeline.spec.nodes[node].name.as_str().into();
            Some(Branch::Transform { node, transform: Arc::new(ApplySchema(conversion)), next })
        };
        let branches: Vec<_> = takers.into_iter().map(&mut branch).collect();
        found.ignored_columns.extend(untaken);
        branches.into_iter().collect()
    }

    /// The number of the output that writes the node's table.
    fn output(&mut self, node: usize, options: &node::WriteDatabase, outputs: &mut Vec<OutputPlan>) -> Option<usize> {
        let (database, table) = self.table(node, &options.database, &options.table)?;
        let name = TableName { database: options.database.clone(), table: options.table.clone() };
        match outputs.iter().position(|output| output.name == name) {
            Some(number) if outputs[number].direct == options.direct_write => Some(number),
            Some(_) => self.fault(node, ".directWrite", format!("must agree with the unit's other writer of {name}")),
            None => {
                let (table, storage) = (table.clone(), database.spec.storage.clone());
                outputs.push(OutputPlan { name, table, storage, direct: options.direct_write });
                Some(outputs.len() - 1)
            }
        }
    }
}

/// A text column for each source column that is wanted. It is optional if it is to all who want it.
fn as_text<'c>(wanted: impl Iterator<Item = &'c Column>) -> Vec<Column> {
    let mut columns: Vec<Column> = Vec::new();
    for column in wanted {
        match columns.iter_mut().find(|known| loose_name(&known.name) == loose_name(column.source_name())) {
            Some(known) => known.optional &= column.optional,
            None => columns
                .push(Column { optional: column.optional, ..Column::new(column.source_name(), ColumnType::String) }),
        }
    }
    columns
}
