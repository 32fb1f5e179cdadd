//! Gathers rows and stages them as Parquet files, in bounded memory however many partitions they touch.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use arrow::array::RecordBatch;
use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio_util::task::AbortOnDropHandle;
use weir_crds::Failure;
use weir_engine::{
    node::{Claim, Label, Writer},
    on_pool,
};
use weir_storage::Place;
use weir_tables::{
    DATA_FOLDER, DataFile, Layout, Partition, Replaces, Split, encode, labelled_extension, last_of_each_key,
};

use super::{
    destination::Staged,
    spill::{Piece, Spill},
};
use crate::staging::Staging;

/// How many bytes of rows are encoded at a time, and so the most that one file holds.
const FLUSH_BYTES: usize = 32 << 20;
/// Fewer bytes than this make a poor file.
const SMALL_BYTES: usize = FLUSH_BYTES / 8;
/// A flush writes up to this many small files. More than that are spilled.
const SMALL_FILES: usize = 4;
/// How many files one flush has on their way to storage at once.
const PUTS: usize = 16;
const PARQUET: &str = "parquet";
const COLLECT_EVERY: Duration = Duration::from_secs(6 * 3600);

/// All writers in the process share these: bytes that are being gathered, and bytes that are being encoded and stored.
static GATHERING: Semaphore = Semaphore::const_new(FLUSH_BYTES * 3 / 2);
static ENCODING: Semaphore = Semaphore::const_new(FLUSH_BYTES * 2);

pub struct TableWriter {
    files: Arc<Files>,
    gathered: Vec<RecordBatch>,
    gathered_bytes: usize,
    room: Vec<SemaphorePermit<'static>>,
    flushes: VecDeque<AbortOnDropHandle<Result<Flushed, Failure>>>,
    spill: Arc<Spill>,
    spilled: BTreeMap<Partition, Vec<Piece>>,
    staged: Vec<Staged>,
    last_collection: Instant,
}

/// Where the files go.
#[derive(Clone)]
struct Files {
    table: Place,
    layout: Layout,
    replaces: Option<Replaces>,
    staging: Arc<Staging>,
    extension: String,
}

#[derive(Default)]
struct Flushed {
    files: Vec<DataFile>,
    spilled: Vec<(Partition, Piece)>,
}

async fn room_to_encode(bytes: usize) -> Result<SemaphorePermit<'static>, Failure> {
    ENCODING.acquire_many(bytes.min(FLUSH_BYTES) as u32).await.map_err(Failure::fault)
}

impl Files {
    fn key_places(&self) -> Vec<usize> {
        let Some(Replaces::Key(key)) = &self.replaces else { return Vec::new() };
        (0..self.layout.columns.len()).filter(|place| key.contains(&self.layout.columns[*place].name)).collect()
    }

    fn stage<R>(
        self: &Arc<Self>,
        partition: Partition,
        rows: R,
    ) -> impl Future<Output = Result<DataFile, Failure>> + use<R>
    where
        R: FnOnce() -> Result<Vec<RecordBatch>, Failure> + Send + 'static,
    {
        let path = format!("{DATA_FOLDER}/{}", self.staging.next(&self.extension));
        let (files, table, replaces) = (self.clone(), self.table.clone(), self.replaces.clone());
        async move {
            let encoded = on_pool(move || encode(&rows()?, &files.layout, partition, path).map_err(Failure::fault));
            let (bytes, file) = encoded.await?;
            table.stage(&file.path, bytes).await.map(|()| DataFile { replaces, ..file })
        }
    }

    async fn flush(
        self: Arc<Self>,
        batches: Vec<RecordBatch>,
        bytes: usize,
        spill: Arc<Spill>,
    ) -> Result<Flushed, Failure> {
        let rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
        let files = self.clone();
        let (split, spilled) = on_pool(move || {
            // A key's last row wins, and the order of files is all that tells which that is.
            let key = files.key_places();
            let batches =
                if key.is_empty() { batches } else { last_of_each_key(&batches, &key).map_err(Failure::fault)? };
            let mut split =
                Split::new(batches.into_iter().filter(|batch| batch.num_rows() > 0).collect(), &files.layout)
                    .map_err(Failure::fault)?;
            let (small, large): (Vec<_>, Vec<_>) = std::mem::take(&mut split.groups)
                .into_iter()
                .partition(|(_, group)| group.rows * bytes < SMALL_BYTES * rows);
            split.groups = large;
            let mut spilled = Vec::new();
            if small.len() <= SMALL_FILES || !key.is_empty() {
                split.groups.extend(small);
                split.groups.sort_by_key(|(partition, _)| *partition);
            } else {
                for (partition, group) in small {
                    spilled.push((partition, spill.write(&split.rows_of(&group).map_err(Failure::fault)?)?));
                }
            }
            Ok((Arc::new(split), spilled))
        })
        .await?;
        let stage = |number: usize| {
            let split = split.clone();
            self.stage(split.groups[number].0, move || split.rows_of(&split.groups[number].1).map_err(Failure::fault))
        };
        let stages: Vec<_> = (0..split.groups.len()).map(stage).collect();
        // The rows are freed as soon as they are encoded, while their files are still being stored.
        drop(split);
        Ok(Flushed { files: stream::iter(stages).buffered(PUTS).try_collect().await?, spilled })
    }
}

impl TableWriter {
    pub fn new(table: Place, layout: Layout, replaces: Option<Replaces>) -> Self {
        let files = Arc::new(Files { table, layout, replaces, staging: Arc::default(), extension: PARQUET.into() });
        let (gathered, gathered_bytes, room, flushes, spill, spilled, staged) = Default::default();
        Self { files, gathered, gathered_bytes, room, flushes, spill, spilled, staged, last_collection: Instant::now() }
    }

    async fn flush(&mut self) -> Result<(), Failure> {
        let (batches, bytes) = (std::mem::take(&mut self.gathered), std::mem::take(&mut self.gathered_bytes));
        if !batches.is_empty() {
            let room = room_to_encode(bytes).await?;
            let flush = self.files.clone().flush(batches, bytes, self.spill.clone());
            self.flushes.push_back(AbortOnDropHandle::new(tokio::spawn(async { (flush.await, room).0 })));
        }
        self.room.clear();
        self.collect(false).await
    }

    /// Takes in the flushes that have ended, in order; or waits for them all.
    async fn collect(&mut self, wait: bool) -> Result<(), Failure> {
        while let Some(flush) = self.flushes.pop_front_if(|flush| wait || flush.is_finished()) {
            let Flushed { files, spilled } = flush.await.map_err(Failure::fault)??;
            self.staged.extend(files.into_iter().map(Staged::File));
            spilled.into_iter().for_each(|(partition, piece)| self.spilled.entry(partition).or_default().push(piece));
        }
        Ok(())
    }

    async fn stage_all(&mut self) -> Result<(), Failure> {
        self.flush().await?;
        self.collect(true).await?;
        let spill = std::mem::take(&mut self.spill);
        let mut loads: Vec<(Partition, usize, Vec<Piece>)> = Vec::new();
        for (partition, pieces) in std::mem::take(&mut self.spilled) {
            for piece in pieces {
                match loads.last_mut().filter(|(same, bytes, _)| *same == partition && *bytes < FLUSH_BYTES / 2) {
                    Some((_, bytes, pieces)) => {
                        *bytes += piece.bytes;
                        pieces.push(piece);
                    }
                    None => loads.push((partition, piece.bytes, vec![piece])),
                }
            }
        }
        let files = self.files.clone();
        let stages = stream::iter(loads).map(move |(partition, bytes, pieces)| {
            let spill = spill.clone();
            let stage = files.stage(partition, move || spill.read(&pieces));
            async move {
                let _room = room_to_encode(bytes).await?;
                stage.await
            }
        });
        self.staged.extend(stages.buffered(PUTS).map_ok(Staged::File).boxed().try_collect::<Vec<_>>().await?);
        Ok(())
    }
}

#[async_trait]
impl Writer for TableWriter {
    async fn resume(&mut self, claim: &Claim, seals: &[String]) -> Result<(), Failure> {
        let staging = Staging::resume(&self.files.table.join(DATA_FOLDER), claim, seals).await?;
        Arc::make_mut(&mut self.files).staging = staging.into();
        Ok(())
    }

    async fn label(&mut self, Label { name, replaces }: &Label) -> Result<(), Failure> {
        self.stage_all().await?;
        Arc::make_mut(&mut self.files).extension = name.as_deref().map_or(PARQUET.into(), labelled_extension);
        self.staged.extend(name.clone().filter(|_| *replaces).map(|drop_label| Staged::Drop { drop_label }));
        Ok(())
    }

    async fn write(&mut self, batch: RecordBatch) -> Result<(), Failure> {
        let bytes = batch.get_array_memory_size();
        self.gathered.push(batch);
        self.gathered_bytes += bytes;
        let room = GATHERING.try_acquire_many(bytes.min(FLUSH_BYTES) as u32).ok();
        let limit = if room.is_some() { FLUSH_BYTES } else { SMALL_BYTES };
        self.room.extend(room);
        if self.gathered_bytes >= limit { self.flush().await } else { Ok(()) }
    }

    async fn prepare(&mut self) -> Result<(Vec<Value>, String), Failure> {
        self.stage_all().await?;
        let files =
            self.staged.drain(..).map(serde_json::to_value).collect::<Result<_, _>>().map_err(Failure::fault)?;
        // The worker that this one replaced may have woken up since, and staged more.
        if self.last_collection.elapsed() > COLLECT_EVERY {
            self.files.staging.collect_abandoned(&self.files.table.join(DATA_FOLDER)).await?;
            self.last_collection = Instant::now();
        }
        Ok((files, self.files.staging.sealed()))
    }
}
