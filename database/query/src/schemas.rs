//! Each database is a SQL schema. A table's bare name serves where it is unique.

use std::{collections::BTreeMap, fmt, sync::Arc};

use async_trait::async_trait;
use datafusion::{
    catalog::{CatalogProvider, SchemaProvider, TableProvider},
    error::Result,
};
use weir_crds::{Failure, REJECTED, TableName, did_you_mean, rejected_table};
use weir_tables::{DeltaLog, Layout};

use crate::{
    error::{external, invalid},
    gathered::Pending,
    table::Table,
};

/// The default schema, which looks in every database. No database can have this name.
pub const ANY: &str = "_any";

tokio::task_local! {
    /// The versions that the query being planned has pinned. DataFusion gives a catalog nothing but a table's name.
    pub static PINNED: BTreeMap<String, u64>;
}

/// All that a query can reach.
#[derive(Default)]
pub struct Tables {
    pub tables: Vec<(TableName, Source)>,
    /// Databases that could not be listed. They fail only the queries that may need them.
    pub unreachable: Vec<(String, Failure)>,
}

pub enum Source {
    Stored(Box<DeltaLog>),
    /// For planning alone.
    Declared(Layout),
    Gathered(Layout, Vec<Pending>),
}

impl Tables {
    fn within<'a>(&'a self, database: &'a str) -> impl Iterator<Item = &'a (TableName, Source)> {
        self.tables.iter().filter(move |(name, _)| database == ANY || database == name.database)
    }

    pub fn has(&self, written: &str) -> bool {
        self.tables.iter().any(|(name, _)| name.table == written || name.to_string() == written)
    }

    pub async fn open(&self, database: &str, table: &str) -> Result<Table> {
        let missing = || {
            let hint = did_you_mean(
                table,
                self.within(database).map(|(name, _)| name.table.as_str()).filter(|name| *name != table),
            );
            let place = if database == ANY { String::new() } else { format!(" in database `{database}`") };
            invalid(format!("there is no table `{table}`{place}{hint}"))
        };
        match self.within(database).filter(|(name, _)| name.table == table).collect::<Vec<_>>()[..] {
            [(_, Source::Declared(layout))] => Ok(Table::declared(layout.clone())),
            [(_, Source::Gathered(layout, parts))] => Table::gathered(layout.clone(), parts),
            [(name, Source::Stored(log))] => {
                let pinned = PINNED
                    .try_with(|pinned| pinned.get(&name.to_string()).or(pinned.get(table)).copied())
                    .ok()
                    .flatten();
                let snapshot = log.with_files(pinned).await.map_err(|failure| match failure {
                    Failure::Fault(fault) if pinned.is_some() => invalid(format!("table {name}: {fault}")),
                    other => external(other),
                });
                match snapshot? {
                    Some(snapshot) => Ok(Table::stored(log.place(), snapshot)),
                    // It is made by the first pipeline that may reject a record.
                    None if table == REJECTED => Ok(Table::declared(Layout::of(&rejected_table()))),
                    None => Err(missing()),
                }
            }
            [] => match self.unreachable.iter().find(|(name, _)| database == ANY || database == name) {
                Some((name, failure)) => Err(external(failure.clone().during(format_args!("database `{name}`")))),
                None => Err(missing()),
            },
            ref several => {
                let names: Vec<_> = several.iter().map(|(name, _)| name.to_string()).collect();
                Err(invalid(format!("`{table}` is in several databases; write {}", names.join(" or "))))
            }
        }
    }
}

impl fmt::Debug for Tables {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.tables.iter().map(|(name, _)| name)).finish()
    }
}

#[derive(Debug)]
pub struct Databases(pub Arc<Tables>);

impl CatalogProvider for Databases {
    fn schema_names(&self) -> Vec<String> {
        let mut names: Vec<_> = self.0.tables.iter().map(|(name, _)| name.database.clone()).collect();
        names.dedup();
        names
    }

    fn schema(&self, name: &str) -> Option<Arc<dyn SchemaProvider>> {
        Some(Arc::new(Schema { tables: self.0.clone(), database: name.into() }))
    }
}

#[derive(Debug)]
struct Schema {
    tables: Arc<Tables>,
    database: String,
}

#[async_trait]
impl SchemaProvider for Schema {
    fn table_names(&self) -> Vec<String> {
        self.tables.within(&self.database).map(|(name, _)| name.table.clone()).collect()
    }

    fn table_exist(&self, table: &str) -> bool {
        self.tables.within(&self.database).any(|(name, _)| name.table == table)
    }

    async fn table(&self, table: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        // DataFusion asks for table functions here first.
        if crate::statement::TABLE_FUNCTIONS.contains(&table) && !self.table_exist(table) {
            return Ok(None);
        }
        Ok(Some(Arc::new(self.tables.open(&self.database, table).await?)))
    }
}
