//! Where tables are, for readers that have no manifests.

use serde::{Deserialize, Serialize};
use weir_crds::{Failure, Storage, TableName, read_stored};
use weir_storage::{Place, Secrets};

const FORMAT: u32 = 1;

pub fn table_place(storage: &Place, name: &TableName) -> Place {
    storage.join(&format!("databases/{}/{}", name.database, name.table))
}

/// The databases in one storage, and those that it has been told are elsewhere.
pub struct Catalog {
    pub home: Place,
    pub secrets: Secrets,
}

#[derive(Serialize, Deserialize)]
struct Pointer {
    format: u32,
    storage: Storage,
}

impl Catalog {
    /// Records where a database is: in `storage`, or at home.
    pub async fn locate(&self, database: &str, storage: Option<&Storage>) -> Result<(), Failure> {
        let name = format!("catalog/{database}.json");
        let Some(storage) = storage.cloned() else { return self.home.delete(vec![self.home.path(&name)]).await };
        self.home
            .put(&name, serde_json::to_vec(&Pointer { format: FORMAT, storage }).map_err(Failure::fault)?.into())
            .await
    }

    /// Each database, and the storage that holds it.
    pub async fn databases(&self) -> Result<Vec<(String, Option<Storage>)>, Failure> {
        let mut databases = Vec::new();
        for object in self.home.list("catalog", "").await? {
            let Some(name) = object.location.filename().and_then(|name| name.strip_suffix(".json")) else { continue };
            let bytes = self.home.get(&format!("catalog/{name}.json")).await?.unwrap_or_default();
            let pointer: Pointer =
                read_stored(&bytes, FORMAT).map_err(|cause| Failure::Fault(cause).during(&object.location))?;
            databases.push((name.to_owned(), Some(pointer.storage)));
        }
        for name in self.home.join("databases").folders().await? {
            if databases.iter().all(|(known, _)| *known != name) {
                databases.push((name, None));
            }
        }
        databases.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(databases)
    }

    pub async fn tables(&self, database: &str, storage: Option<&Storage>) -> Result<Vec<(String, Place)>, Failure> {
        let storage = storage.map_or(Ok(self.home.clone()), |storage| Place::open(storage, &self.secrets))?;
        let mut tables = storage.join(&format!("databases/{database}")).folders().await?;
        tables.sort();
        let place =
            |table: &String| table_place(&storage, &TableName { database: database.into(), table: table.clone() });
        Ok(tables.iter().map(|table| (table.clone(), place(table))).collect())
    }
}
