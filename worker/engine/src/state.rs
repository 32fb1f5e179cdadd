//! Operators' state on its way to and from the log. It is made of immutable parts, and only new ones are stored.

use std::{
    collections::HashMap,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicU64, Ordering},
    },
};

use anyhow::{Context, Result, anyhow};
use arrow::{
    array::RecordBatch,
    datatypes::Schema,
    ipc::{reader::StreamReader, writer::StreamWriter},
};
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use weir_crds::Failure;
use weir_ledger::{Ledger, OperatorState};

use crate::{flow::fault, on_pool};

/// All of an operator's state.
#[derive(Default)]
pub struct Saved {
    /// What is small enough for every entry to hold.
    pub head: Value,
    /// The parts of each of its collections.
    pub shelves: Vec<Vec<Part>>,
}

impl Saved {
    /// The default if there is none.
    pub fn head<T: DeserializeOwned + Default>(&self) -> Result<T> {
        Ok(Option::deserialize(&self.head)?.unwrap_or_default())
    }

    pub fn shelf(&mut self, number: usize) -> Vec<Part> {
        self.shelves.get_mut(number).map(std::mem::take).unwrap_or_default()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.head.is_null() && self.shelves.iter().all(Vec::is_empty)
    }
}

/// Rows, with the memory that they take.
type Made = Result<(RecordBatch, usize), String>;

#[derive(Clone)]
pub struct Part {
    id: u64,
    made: Arc<LazyLock<Made, Box<dyn FnOnce() -> Made + Send>>>,
}

impl Part {
    pub fn new(batch: RecordBatch) -> Self {
        let part = Self::later(|| Ok(batch));
        LazyLock::force(&part.made);
        part
    }

    /// It is made by whoever needs it first, which at a checkpoint is not the flow.
    pub fn later(make: impl FnOnce() -> Result<RecordBatch> + Send + 'static) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let weigh = |batch: RecordBatch| {
            let bytes = batch.columns().iter().map(|it| it.to_data().get_slice_memory_size().unwrap_or(0)).sum();
            (batch, bytes)
        };
        let make = move || make().map(weigh).map_err(|error| format!("{error:#}"));
        Self { id: NEXT.fetch_add(1, Ordering::Relaxed), made: Arc::new(LazyLock::new(Box::new(make))) }
    }

    /// Stands for this part in later saves, without keeping its rows in memory.
    pub fn receipt(&self) -> Self {
        Self { id: self.id, ..Self::new(RecordBatch::new_empty(Schema::empty().into())) }
    }

    pub fn rows(&self) -> Result<&RecordBatch> {
        LazyLock::force(&self.made).as_ref().map(|(batch, _)| batch).map_err(|error| anyhow!("{error}"))
    }

    /// Its rows and their bytes, if they have been made.
    pub fn peek(&self) -> Option<&(RecordBatch, usize)> {
        LazyLock::get(&self.made)?.as_ref().ok()
    }

    fn encode(&self) -> Result<Vec<u8>> {
        let batch = self.rows()?;
        let room = self.peek().map_or(0, |(_, bytes)| bytes + bytes / 16);
        let mut stream = StreamWriter::try_new(Vec::with_capacity(room), &batch.schema())?;
        stream.write(batch)?;
        Ok(stream.into_inner()?)
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        Ok(Self::new(StreamReader::try_new(bytes, None)?.next().context("it is empty")??))
    }
}

/// One operator's state, with what it means.
pub(crate) struct Snapshot {
    pub node: String,
    pub schema: String,
    pub saved: Saved,
}

/// The segment that holds each part of the newest entry.
#[derive(Default)]
pub(crate) struct Stored(HashMap<u64, String>);

/// A few at once, since each waits for the store.
async fn in_order<T>(jobs: Vec<impl Future<Output = Result<T, Failure>>>) -> Result<Vec<T>, Failure> {
    stream::iter(jobs).buffered(4).try_collect().await
}

impl Stored {
    pub async fn load(ledger: &Ledger) -> Result<(Self, Vec<Snapshot>), Failure> {
        let (mut stored, mut snapshots) = (Self::default(), Vec::new());
        for OperatorState { node, schema, head, shelves } in ledger.operators().to_vec() {
            let mut saved = Saved { head, shelves: Vec::new() };
            for names in shelves {
                let load = async |name: &String| {
                    let part = Part::decode(&ledger.segment(name).await?);
                    part.map_err(|error| fault(&format!("the state of `{node}` in {name}"), error))
                };
                let parts = in_order(names.iter().map(load).collect()).await?;
                stored.0.extend(parts.iter().map(|part| part.id).zip(names));
                saved.shelves.push(parts);
            }
            snapshots.push(Snapshot { node, schema, saved });
        }
        Ok((stored, snapshots))
    }

    pub async fn store(&mut self, ledger: &Ledger, snapshots: Vec<Snapshot>) -> Result<Vec<OperatorState>, Failure> {
        let (earlier, mut states) = (std::mem::take(&mut self.0), Vec::new());
        for Snapshot { node, schema, saved } in snapshots {
            let mut shelves = Vec::new();
            for parts in saved.shelves {
                let store = async |part: &Part| {
                    let (part, node) = (part.clone(), node.clone());
                    match earlier.get(&part.id) {
                        Some(name) => Ok(name.clone()),
                        None => {
                            ledger
                                .keep_segment(on_pool(move || part.encode().map_err(|it| fault(&node, it))).await?)
                                .await
                        }
                    }
                };
                let names = in_order(parts.iter().map(store).collect()).await?;
                self.0.extend(parts.iter().map(|part| part.id).zip(names.clone()));
                shelves.push(names);
            }
            states.push(OperatorState { node, schema, head: saved.head, shelves });
        }
        Ok(states)
    }
}
