//! Python, in one child process for each pipeline. `runner.py` is that process's side.

mod node;
mod process;

use std::{
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
    time::Duration,
};

use anyhow::Result;
use arrow::array::RecordBatch;
pub use node::{Code, Entry, Table};
use serde_json::json;

use self::process::Process;

/// Stores an Arrow stream for a callback, with a key if it has one.
pub type Publish = Arc<dyn Fn(&str, Option<String>, Vec<u8>) -> Result<(), String> + Send + Sync>;

pub struct Python {
    global_code: Option<String>,
    timeout: Duration,
    folder: PathBuf,
    publish: Publish,
    /// Held while it starts.
    current: Mutex<Option<Arc<Process>>>,
    /// The same, for whoever must not wait for that.
    latest: Mutex<Weak<Process>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Every call here waits for the child.
impl Python {
    /// Nothing is started until it is needed.
    pub fn new(global_code: Option<String>, timeout: Duration, folder: PathBuf, publish: Publish) -> Self {
        Self { global_code, timeout, folder, publish, current: Mutex::default(), latest: Mutex::default() }
    }

    /// Starts a process and runs the global code, unless the last one is still there.
    fn process(&self) -> Result<Arc<Process>> {
        let mut current = lock(&self.current);
        if let Some(process) = current.as_ref().filter(|process| process.is_alive()) {
            return Ok(process.clone());
        }
        let process = Arc::new(Process::start(&self.folder, self.timeout, self.publish.clone())?);
        *lock(&self.latest) = Arc::downgrade(&process);
        process.call(json!({"do": "begin", "code": self.global_code}), &[])?;
        Ok(current.insert(process).clone())
    }

    pub fn run_global_code(&self) -> Result<()> {
        self.global_code.as_ref().map_or(Ok(()), |_| self.process().map(drop))
    }

    /// What the code's first function returns when it is given nothing.
    pub fn evaluate(&self, node: &str, code: &str) -> Result<Vec<RecordBatch>> {
        self.process()?.call(json!({"do": "evaluate", "node": node, "code": code}), &[])?.batches()
    }

    pub fn stop(&self) {
        lock(&self.latest).upgrade().inspect(|process| process.kill());
    }
}
