//! The writer behind every destination but a table: it packs batches into files, and stages those.

use arrow::{
    array::RecordBatch,
    ipc::{
        CompressionType,
        writer::{IpcWriteOptions, StreamWriter},
    },
};
use async_trait::async_trait;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;
use weir_crds::Failure;
use weir_engine::{
    node::{Claim, Writer},
    on_pool,
};
use weir_storage::Place;

use super::Staging;

const FORMAT: u32 = 1;

/// Makes one file after another. It runs on the CPU pool.
pub trait Packer: Send {
    /// Gives the file's size so far.
    fn add(&mut self, batch: &RecordBatch) -> Result<usize, Failure>;

    fn finish(&mut self) -> Result<Vec<u8>, Failure>;
}

pub struct Outbox {
    place: Place,
    /// It is away while it works.
    packer: Option<Box<dyn Packer>>,
    file_bytes: usize,
    extension: String,
    staging: Staging,
    /// Those in the open file.
    rows: u64,
    /// One file is stored while the next is packed.
    storing: Option<AbortOnDropHandle<Result<(), Failure>>>,
    staged: Vec<Value>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Staged {
    format: u32,
    pub name: String,
    pub rows: u64,
    pub bytes: u64,
}

impl Staged {
    pub fn all(files: &[Value]) -> Result<Vec<Self>, Failure> {
        let one = |file| match Self::deserialize(file).map_err(Failure::fault)? {
            Self { format, name, .. } if format > FORMAT => Err(Failure::Fault(format!("{name} is from a newer Weir"))),
            staged => Ok(staged),
        };
        files.iter().map(one).collect()
    }

    pub async fn read(&self, place: &Place) -> Result<Bytes, Failure> {
        // A newer worker may have published it; starting again finds that out.
        place.get(&self.name).await?.ok_or_else(|| Failure::Transient(format!("{place}/{} is gone", self.name)))
    }

    pub async fn delete(files: &[Value], place: &Place) -> Result<(), Failure> {
        place.delete(Self::all(files)?.iter().map(|file| place.path(&file.name)).collect()).await
    }
}

impl Outbox {
    pub fn new(place: Place, packer: impl Packer + 'static, file_bytes: usize, extension: &str) -> Self {
        let (staging, rows, storing, staged) = Default::default();
        Self {
            place,
            packer: Some(Box::new(packer)),
            file_bytes,
            extension: extension.into(),
            staging,
            rows,
            storing,
            staged,
        }
    }

    async fn pack<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut dyn Packer) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let mut packer = self.packer.take().ok_or_else(|| Failure::fault("a writer was used after it had failed"))?;
        let (outcome, packer) = on_pool(move || Ok((work(&mut *packer)?, packer))).await?;
        self.packer = Some(packer);
        Ok(outcome)
    }

    async fn stored(&mut self) -> Result<(), Failure> {
        let Some(storing) = self.storing.take() else { return Ok(()) };
        storing.await.map_err(Failure::fault)?
    }

    async fn flush(&mut self) -> Result<(), Failure> {
        let rows @ 1.. = std::mem::take(&mut self.rows) else { return Ok(()) };
        let (bytes, name) = (self.pack(|packer| packer.finish()).await?, self.staging.next(&self.extension));
        self.staged.push(json!(Staged { format: FORMAT, name: name.clone(), rows, bytes: bytes.len() as u64 }));
        self.stored().await?;
        let place = self.place.clone();
        self.storing =
            Some(AbortOnDropHandle::new(tokio::spawn(async move { place.stage(&name, bytes.into()).await })));
        Ok(())
    }
}

#[async_trait]
impl Writer for Outbox {
    async fn resume(&mut self, claim: &Claim, seals: &[String]) -> Result<(), Failure> {
        self.staging = Staging::resume(&self.place, claim, seals).await?;
        Ok(())
    }

    async fn write(&mut self, batch: RecordBatch) -> Result<(), Failure> {
        self.rows += batch.num_rows() as u64;
        if self.pack(move |packer| packer.add(&batch)).await? >= self.file_bytes { self.flush().await } else { Ok(()) }
    }

    async fn prepare(&mut self) -> Result<(Vec<Value>, String), Failure> {
        self.flush().await?;
        self.stored().await.map(|()| (std::mem::take(&mut self.staged), self.staging.sealed()))
    }
}

/// Packs batches as an Arrow stream.
#[derive(Default)]
pub struct ArrowPacker {
    compression: Option<CompressionType>,
    stream: Option<StreamWriter<Vec<u8>>>,
}

impl ArrowPacker {
    pub fn compressing() -> Self {
        Self { compression: Some(CompressionType::LZ4_FRAME), stream: None }
    }
}

impl Packer for ArrowPacker {
    fn add(&mut self, batch: &RecordBatch) -> Result<usize, Failure> {
        let mut add = || {
            let options = IpcWriteOptions::default().try_with_compression(self.compression)?;
            let new = || StreamWriter::try_new_with_options(Vec::new(), &batch.schema(), options);
            let stream = self.stream.take().map_or_else(new, Ok)?;
            let stream = self.stream.insert(stream);
            stream.write(batch).map(|()| stream.get_ref().len())
        };
        add().map_err(Failure::fault)
    }

    fn finish(&mut self) -> Result<Vec<u8>, Failure> {
        self.stream.take().map_or(Ok(Vec::new()), StreamWriter::into_inner).map_err(Failure::fault)
    }
}
