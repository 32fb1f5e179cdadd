//! A store and two tables in memory. Every call can be paused, failed, or left to land later.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, MutexGuard},
    task::Poll,
};

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use serde_json::Value;
use weir_crds::{Failure, TableName};
use weir_ledger::{Destination, Destinations, Head, Store};

/// The first table takes direct writes, and the second may show rows at each checkpoint.
pub const TABLES: [&str; 2] = ["direct", "streamed"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// The process dies before the call, or just after it took effect.
    CrashBefore,
    CrashAfter,
    Error,
    /// It takes effect, and the caller gets an error.
    LostReply,
    /// A put takes effect and, retried by the client, finds its own object.
    SelfConflict,
    /// A put is reported as a conflict, and nothing lands.
    FalseConflict,
    /// A put fails, and takes effect some time afterwards.
    LandsLate,
}

pub const FAULTS: [Fault; 7] = {
    use Fault::*;
    [CrashBefore, CrashAfter, Error, LostReply, SelfConflict, FalseConflict, LandsLate]
};

#[derive(Clone, Debug, Default)]
pub struct Commit {
    pub marker: Option<(String, u64)>,
    pub rows: Vec<u64>,
    /// Of the staged files that they came in.
    pub names: Vec<u64>,
}

type Put = Box<dyn Fn(&mut State) -> bool + Send>;

#[derive(Default)]
pub struct State {
    pub objects: BTreeMap<String, Vec<u8>>,
    /// Each table's commits, from version 1.
    pub tables: [Vec<Commit>; 2],
    pub table_generation: u32,
    /// The staged files that have been deleted.
    pub forgotten: BTreeSet<u64>,
    pub calls: usize,
    /// The fault that the call with each number meets.
    pub faults: BTreeMap<usize, Fault>,
    /// Set for the scheduler, which then drops the worker that is running.
    pub has_crashed: bool,
    pub late_puts: Vec<Put>,
    pub uniques: u64,
}

#[derive(Clone, Default)]
pub struct World(Arc<Mutex<State>>);

/// Gives the scheduler a turn.
pub async fn pause() {
    let mut is_over = false;
    std::future::poll_fn(|_| if std::mem::replace(&mut is_over, true) { Poll::Ready(()) } else { Poll::Pending }).await
}

fn outage<T>() -> Result<T, Failure> {
    Err(Failure::Transient("outage".into()))
}

pub fn table_name(table: &str) -> TableName {
    TableName { database: "db".into(), table: table.into() }
}

impl World {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    pub fn destinations(&self) -> Destinations {
        (0..2).map(|number| (table_name(TABLES[number]), Arc::new(Table(self.clone(), number)) as _)).collect()
    }

    async fn next_fault(&self) -> Option<Fault> {
        pause().await;
        let mut state = self.state();
        state.calls += 1;
        state.faults.get(&state.calls).copied()
    }

    async fn with_fault<T>(&self, fault: Option<Fault>, effect: impl FnOnce(&mut State) -> T) -> Result<T, Failure> {
        let result = (!matches!(fault, Some(Fault::CrashBefore | Fault::Error))).then(|| effect(&mut self.state()));
        self.state().has_crashed = matches!(fault, Some(Fault::CrashBefore | Fault::CrashAfter));
        pause().await;
        result.filter(|_| fault.is_none()).map_or_else(outage, Ok)
    }

    async fn call<T>(&self, effect: impl FnOnce(&mut State) -> T) -> Result<T, Failure> {
        self.with_fault(self.next_fault().await, effect).await
    }

    async fn put(&self, put: impl Fn(&mut State) -> bool + Send + 'static) -> Result<bool, Failure> {
        match self.next_fault().await {
            Some(Fault::SelfConflict) => self.with_fault(None, put).await.map(|_| false),
            Some(Fault::FalseConflict) => Ok(false),
            Some(Fault::LandsLate) => {
                self.state().late_puts.push(Box::new(put));
                outage()
            }
            fault => self.with_fault(fault, put).await,
        }
    }
}

#[async_trait]
impl Store for World {
    async fn get(&self, name: &str) -> Result<Option<Vec<u8>>, Failure> {
        self.call(|state| state.objects.get(name).cloned()).await
    }

    async fn create(&self, name: &str, bytes: Vec<u8>) -> Result<bool, Failure> {
        let name = name.to_owned();
        self.put(move |state| {
            !state.objects.contains_key(&name) && state.objects.insert(name.clone(), bytes.clone()).is_none()
        })
        .await
    }

    /// Like a disk's, this listing is no snapshot: it reads the names, and then drops those that have gone.
    async fn list(&self, folder: &str) -> Result<Vec<String>, Failure> {
        let names = self.call(|state| state.objects.keys().cloned().collect::<Vec<_>>()).await?;
        let (state, folder) = (self.state(), format!("{folder}/"));
        let present = names.iter().rev().filter(|name| state.objects.contains_key(*name));
        Ok(present.filter_map(|name| name.strip_prefix(&folder).map(str::to_owned)).collect())
    }

    async fn delete(&self, names: Vec<String>) -> Result<(), Failure> {
        self.call(|state| state.objects.retain(|name, _| !names.contains(name))).await
    }

    fn now(&self) -> DateTime<Utc> {
        DateTime::from_timestamp_nanos(self.state().calls as i64)
    }

    fn unique(&self) -> String {
        let mut state = self.state();
        state.uniques += 1;
        state.uniques.to_string()
    }

    fn location(&self) -> String {
        "memory".into()
    }
}

struct Table(World, usize);

fn row_and_name(file: &Value) -> (u64, u64) {
    (file[0].as_u64().unwrap(), file[1].as_u64().unwrap())
}

impl State {
    /// The version and number of the log's last marker in a table.
    fn marker(&self, table: usize, log_id: &str) -> Option<(u64, u64)> {
        let ours = |(index, commit): (usize, &Commit)| {
            Some((index as u64 + 1, commit.marker.as_ref().filter(|m| m.0 == log_id)?.1))
        };
        self.tables[table].iter().enumerate().rev().find_map(ours)
    }
}

#[async_trait]
impl Destination for Table {
    async fn head(&self, log_id: &str) -> Result<Option<Head>, Failure> {
        let head = |state: &mut State| Head {
            table_id: format!("{}-{}", TABLES[self.1], state.table_generation),
            version: state.tables[self.1].len() as u64,
            marker: state.marker(self.1, log_id).map(|(_, number)| number),
            knows_unit: state.tables[self.1].iter().any(|commit| commit.marker.is_some()),
        };
        self.0.call(head).await.map(Some)
    }

    async fn commit(&self, commit: weir_ledger::Commit<'_>) -> Result<bool, Failure> {
        let weir_ledger::Commit { version, log_id, marker, files, .. } = commit;
        let (table, (rows, names)) = (self.1, files.iter().map(row_and_name).unzip());
        let commit = Commit { marker: Some((log_id.into(), marker)), rows, names };
        let put = move |state: &mut State| {
            let is_free = state.tables[table].len() as u64 + 1 == version;
            state.tables[table].extend(is_free.then(|| commit.clone()));
            is_free
        };
        self.0.put(put).await
    }

    async fn forget(&self, files: &[Value]) -> Result<(), Failure> {
        self.0.call(|state| state.forgotten.extend(files.iter().map(|file| row_and_name(file).1))).await
    }

    async fn version_of_marker(&self, log_id: &str, newest: u64) -> Result<u64, Failure> {
        let is_ours = |commit: &Commit| commit.marker.as_ref().is_some_and(|marker| marker.0 == log_id);
        self.0.call(|state| state.tables[self.1][..newest as usize].iter().rposition(is_ours).unwrap() as u64 + 1).await
    }
}
