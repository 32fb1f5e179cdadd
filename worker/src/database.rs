//! A Database at work: its tables declared, its queries answered and its files maintained.

use std::{sync::Arc, time::Duration};

use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use weir_crds::{Database, Failure, Phase, Table, TableName, rejected_table};
use weir_query::Service;
use weir_storage::Place;
use weir_tables::{DeltaLog, Layout, Maintained, maintain, table_place};

use crate::{Queries, Surroundings};

const RETRY_AFTER: Duration = Duration::from_secs(3);

#[derive(Clone, Default)]
pub struct DatabaseState {
    pub phase: Phase,
    pub message: String,
    /// Set once the storage has been opened. Tables can be read even while one of them cannot be declared.
    pub service: Option<Arc<Queries>>,
}

/// Dropping it stops it, which is safe at any point.
pub struct RunningDatabase {
    pub state: watch::Receiver<DatabaseState>,
    _task: AbortOnDropHandle<()>,
}

/// A database's tables, in its storage.
pub struct OpenDatabase {
    database: Database,
    storage: Place,
    /// The declared tables, then `_rejected`.
    tables: Vec<(Table, DeltaLog)>,
}

impl OpenDatabase {
    pub async fn open(database: &Database, surroundings: &Surroundings) -> Result<Self, Failure> {
        Ok(Self::at(database, surroundings.open(database.spec.storage.as_ref()).await?))
    }

    pub(crate) fn at(database: &Database, storage: Place) -> Self {
        let with_log = |table: Table| {
            let place =
                table_place(&storage, &TableName { database: database.name().into(), table: table.name.clone() });
            (table, DeltaLog::new(place))
        };
        let tables = database.spec.tables.iter().cloned().chain([rejected_table()]).map(with_log).collect();
        Self { database: database.clone(), storage, tables }
    }

    pub fn service(&self) -> Result<Arc<Service>, Failure> {
        Service::of_database(&self.database, &self.storage).map(Arc::new)
    }

    /// Makes the declared tables exist, with all their columns.
    pub async fn declare(&self) -> Result<(), Failure> {
        let declare = async |(table, log): &(Table, DeltaLog)| log.declare(&Layout::of(table)).await;
        let declared = &self.tables[..self.database.spec.tables.len()];
        futures::future::join_all(declared.iter().map(declare).collect::<Vec<_>>()).await.into_iter().collect()
    }

    /// One pass over each table. A failure of one does not keep the others from theirs.
    pub async fn maintain(&self, settle: Duration) -> Vec<(String, Result<Maintained, Failure>)> {
        let mut outcomes = Vec::new();
        for (table, log) in &self.tables {
            let name = format!("{}.{}", self.database.name(), table.name);
            outcomes.push((name, maintain(log, table, &self.database.spec.maintenance, settle).await));
        }
        outcomes
    }

    /// Deletes every table that the database has ever had.
    pub async fn remove_data(&self) -> Result<(), Failure> {
        self.storage.join(&format!("databases/{}", self.database.name())).clear().await
    }
}

impl RunningDatabase {
    pub fn start(database: Database, surroundings: Surroundings) -> Self {
        let (sender, state) = watch::channel(DatabaseState::default());
        let task = tokio::spawn(async move {
            // Opening it again picks up new credentials.
            loop {
                let own =
                    database.spec.storage.iter().flat_map(|storage| &storage.secret_ref).map(|secret| &secret.name);
                let outdated = surroundings.secrets_changed(own);
                let Err(failure) = tokio::select! {
                    served = serve(&database, &surroundings, &sender) => served,
                    () = outdated => continue,
                };
                let (phase, message) = (
                    if matches!(failure, Failure::Fault(_)) { Phase::Failed } else { Phase::Starting },
                    failure.to_string(),
                );
                if sender.borrow().message != message {
                    tracing::warn!(database = database.name(), "{message}");
                }
                sender.send_modify(|state| (state.phase, state.message) = (phase, message));
                tokio::time::sleep(RETRY_AFTER).await;
            }
        });
        Self { state, _task: AbortOnDropHandle::new(task) }
    }
}

async fn serve(
    database: &Database,
    surroundings: &Surroundings,
    state: &watch::Sender<DatabaseState>,
) -> Result<std::convert::Infallible, Failure> {
    let open = OpenDatabase::open(database, surroundings).await?;
    let (declared, service) = (open.declare().await, Arc::new(Queries::new(database, surroundings)));
    state.send_modify(|state| state.service = Some(service));
    declared?;
    state.send_modify(|state| (state.phase, state.message) = (Phase::Running, String::new()));
    let interval = database.spec.maintenance.interval.0;
    loop {
        tokio::time::sleep(interval).await;
        for (table, outcome) in open.maintain(interval).await {
            let done = outcome.map_err(|failure| failure.during(format_args!("cannot maintain {table}")))?;
            if done != Maintained::default() {
                tracing::info!(database = database.name(), "{table}: {done}");
            }
        }
    }
}
