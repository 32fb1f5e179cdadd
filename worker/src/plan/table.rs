//! Plans a unit's writers of tables.

use weir_connectors::database::{TableDestination, TableWriter};
use weir_crds::{Storage, Table, TableName, did_you_mean, node, rejected_table};
use weir_tables::{DeltaLog, Layout, Replaces, table_place};

use super::{
    OutputPlan,
    unit::{Found, Planner},
};

#[derive(Clone)]
pub struct TablePlan {
    storage: Option<Storage>,
    pub replaces: Option<Replaces>,
}

fn output(name: TableName, table: &Table, direct: bool, plan: TablePlan) -> OutputPlan {
    let (layout, TablePlan { storage, replaces }) = (Layout::of(table), plan.clone());
    let mut output = OutputPlan::staged(name.clone(), direct, move |site| async move {
        let place = table_place(&site.surroundings.open(storage.as_ref()).await?, &name);
        let log = DeltaLog::new(place.clone());
        log.declare(&layout).await?;
        Ok((TableWriter::new(place, layout.clone(), replaces), TableDestination::new(log, layout, site.name())))
    });
    (output.upserts, output.table) = (matches!(plan.replaces, Some(Replaces::Key(_))), Some(plan));
    output
}

impl Planner<'_> {
    /// The number of the output that writes the node's table. Writers of the same table share one, so that a checkpoint
    /// is one commit.
    pub(super) fn table_output(
        &mut self,
        node: usize,
        options: &node::WriteDatabase,
        outputs: &mut Vec<OutputPlan>,
    ) -> Option<usize> {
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
        match outputs.iter().enumerate().find(|(_, other)| other.name == name) {
            Some((number, other)) if other.direct == direct && other.table.as_ref()?.replaces == replaces => {
                Some(number)
            }
            Some(_) => self.fault(node, "", format!("must have the same options as the unit's other writer of {name}")),
            None => {
                outputs.push(output(
                    name,
                    table,
                    direct,
                    TablePlan { storage: database.spec.storage.clone(), replaces },
                ));
                Some(outputs.len() - 1)
            }
        }
    }

    /// The number of the output for bad records: in the database of the unit's first table, or else any that is named.
    /// If it is only for late rows, it can be in one that has the pipeline's name.
    pub(super) fn rejects(&mut self, found: &mut Found, is_asked_for: bool) -> Option<usize> {
        let written =
            found.outputs.iter().find_map(|it| Some((it.name.database.clone(), it.table.as_ref()?.storage.clone())));
        let named = || self.used.last().map(|database| (database.name().to_owned(), database.spec.storage.clone()));
        let name = self.pipeline.metadata.name.clone().unwrap_or_default();
        let namesake = self.databases.iter().find(|database| database.name() == name);
        let own = (name, namesake.map_or(&self.pipeline.spec.storage, |database| &database.spec.storage).clone());
        let Some((database, storage)) = written.or_else(named).or(Some(own).filter(|_| !is_asked_for)) else {
            let fault = "needs a Database to keep bad records in; name one in `applySchema` or `writeDatabase`";
            self.faults.add("spec.onBadRecord", fault);
            return None;
        };
        let (direct, table) = (found.outputs.iter().all(|output| output.direct), rejected_table());
        let name = TableName { database, table: table.name.clone() };
        found.outputs.push(output(name, &table, direct, TablePlan { storage, replaces: None }));
        Some(found.outputs.len() - 1)
    }
}
