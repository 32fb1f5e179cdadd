//! Each database is a SQL schema. A table's bare name serves where it is unique.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::{
    catalog::{CatalogProvider, SchemaProvider, TableProvider},
    common::plan_err,
    error::Result,
};
use weir_crds::{Failure, TableName, did_you_mean};
use weir_storage::Place;
use weir_tables::{Catalog, DeltaLog};

use crate::{external, table::Table};

/// The default schema, which looks in every database. No database can have this name.
pub const ANY: &str = "_any";

#[derive(Debug, Default)]
pub struct Databases(Arc<Found>);

#[derive(Debug, Default)]
struct Found {
    tables: Vec<(TableName, Place)>,
    /// Databases that could not be listed. They fail only the queries that may need them.
    unreachable: Vec<(String, Failure)>,
}

impl Databases {
    pub async fn find(catalog: &Catalog) -> Result<Self> {
        let mut found = Found::default();
        for (database, storage) in catalog.databases().await.map_err(external)? {
            match catalog.tables(&database, storage.as_ref()).await {
                Ok(tables) => found.tables.extend(
                    tables.into_iter().map(|(table, place)| (TableName { database: database.clone(), table }, place)),
                ),
                Err(failure) => found.unreachable.push((database, failure)),
            }
        }
        Ok(Self(Arc::new(found)))
    }
}

impl CatalogProvider for Databases {
    fn schema_names(&self) -> Vec<String> {
        let mut names: Vec<_> = self.0.tables.iter().map(|(name, _)| name.database.clone()).collect();
        names.dedup();
        names
    }

    fn schema(&self, name: &str) -> Option<Arc<dyn SchemaProvider>> {
        Some(Arc::new(Schema { found: self.0.clone(), database: name.into() }))
    }
}

#[derive(Debug)]
struct Schema {
    found: Arc<Found>,
    database: String,
}

impl Schema {
    fn covers(&self, database: &str) -> bool {
        self.database == ANY || self.database == database
    }

    fn tables(&self) -> impl Iterator<Item = &(TableName, Place)> {
        self.found.tables.iter().filter(|(name, _)| self.covers(&name.database))
    }
}

#[async_trait]
impl SchemaProvider for Schema {
    fn table_names(&self) -> Vec<String> {
        self.tables().map(|(name, _)| name.table.clone()).collect()
    }

    fn table_exist(&self, table: &str) -> bool {
        self.tables().any(|(name, _)| name.table == table)
    }

    async fn table(&self, table: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        match self.tables().filter(|(name, _)| name.table == table).collect::<Vec<_>>()[..] {
            [(_, place)] => Ok(Table::open(DeltaLog::new(place.clone())).await?.map(|table| Arc::new(table) as _)),
            [] => match self.found.unreachable.iter().find(|(database, _)| self.covers(database)) {
                Some((database, failure)) => {
                    Err(external(failure.clone().during(format_args!("database `{database}`"))))
                }
                // It may be a table function, such as generate_series.
                None if self.database == ANY && ["generate_series", "range"].contains(&table) => Ok(None),
                None => {
                    let hint = did_you_mean(table, self.tables().map(|(name, _)| name.table.as_str()));
                    let within =
                        if self.database == ANY { String::new() } else { format!(" in database `{}`", self.database) };
                    plan_err!("there is no table `{table}`{within}{hint}")
                }
            },
            ref several => {
                let names: Vec<_> = several.iter().map(|(name, _)| name.to_string()).collect();
                plan_err!("`{table}` is in several databases; write {}", names.join(" or "))
            }
        }
    }
}
