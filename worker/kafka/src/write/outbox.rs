//! Stages messages as files of keys and values.

use arrow::{
    array::{ArrayRef, AsArray, BinaryArray, BinaryBuilder, RecordBatch},
    datatypes::DataType,
    error::ArrowError,
    ipc::{reader::StreamReader, writer::StreamWriter},
    util::display::{ArrayFormatter, FormatOptions},
};
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use weir_crds::Failure;
use weir_engine::node::{Claim, Writer};
use weir_storage::Place;

/// The version of a staged file: an Arrow stream of two binary columns.
const FORMAT: u32 = 1;
/// A file is published in one transaction, so this bounds both.
const FILE_BYTES: usize = 8 << 20;

pub struct Outbox {
    place: Place,
    /// The column that has the keys, and what goes before each message.
    key: Option<usize>,
    header: Vec<u8>,
    keys: BinaryBuilder,
    values: BinaryBuilder,
    /// Each file's name is this and a count.
    prefix: String,
    count: u64,
    staged: Vec<Value>,
}

#[derive(Serialize, Deserialize)]
pub struct Staged {
    format: u32,
    pub name: String,
}

impl Staged {
    /// The keys and the values.
    pub async fn read(&self, place: &Place) -> Result<Vec<[BinaryArray; 2]>, Failure> {
        let unreadable = |cause: &str| format!("cannot read the staged messages in {place}/{}: {cause}", self.name);
        if self.format > FORMAT {
            return Err(Failure::Fault(unreadable("they are from a newer Weir")));
        }
        // A newer worker may have published them; starting again finds that out.
        let bytes = place.get(&self.name).await?.ok_or_else(|| Failure::Transient(unreadable("they are gone")))?;
        let columns = |batch: Result<RecordBatch, _>| match batch?.columns() {
            [keys, values] if let Some(pair) = keys.as_binary_opt().zip(values.as_binary_opt()) => {
                Ok([pair.0.clone(), pair.1.clone()])
            }
            _ => Err(ArrowError::IpcError("they have other columns".into())),
        };
        let read = StreamReader::try_new(&bytes[..], None).and_then(|batches| batches.map(columns).collect());
        read.map_err(|error| Failure::Fault(unreadable(&error.to_string())))
    }
}

impl Outbox {
    pub fn new(place: Place, key: Option<usize>, header: Vec<u8>) -> Self {
        let (keys, values, prefix, count, staged) = Default::default();
        Self { place, key, header, keys, values, prefix, count, staged }
    }

    fn gather(&mut self, batch: &RecordBatch) -> Result<(), ArrowError> {
        let messages = batch.columns().last().and_then(|messages| messages.as_binary_opt::<i32>());
        for message in messages.ok_or(ArrowError::SchemaError("it has no messages".into()))?.iter().flatten() {
            std::io::Write::write_all(&mut self.values, &self.header)?;
            self.values.append_value(message);
        }
        match self.key.map(|key| batch.column(key)) {
            None => self.keys.append_nulls(batch.num_rows()),
            Some(keys) if *keys.data_type() == DataType::Binary => self.keys.extend(keys.as_binary::<i32>()),
            Some(keys) if *keys.data_type() == DataType::Utf8 => self.keys.extend(keys.as_string::<i32>()),
            Some(keys) => {
                let text = ArrayFormatter::try_new(keys, &FormatOptions::new())?;
                self.keys.extend((0..keys.len()).map(|row| keys.is_valid(row).then(|| text.value(row).to_string())));
            }
        }
        Ok(())
    }

    async fn flush(&mut self) -> Result<(), Failure> {
        let columns: [ArrayRef; 2] =
            [&mut self.keys, &mut self.values].map(|column| std::sync::Arc::new(column.finish()) as _);
        if columns[1].is_empty() {
            return Ok(());
        }
        let encode = || {
            let batch = RecordBatch::try_from_iter(["key", "value"].into_iter().zip(columns))?;
            let mut stream = StreamWriter::try_new(Vec::with_capacity(batch.get_array_memory_size()), &batch.schema())?;
            stream.write(&batch).and_then(|()| stream.into_inner())
        };
        let name = format!("{}-{:012}.arrow", self.prefix, self.count);
        self.count += 1;
        self.place.stage(&name, encode().map_err(Failure::fault)?.into()).await?;
        self.staged.push(json!(Staged { format: FORMAT, name }));
        Ok(())
    }
}

#[async_trait]
impl Writer for Outbox {
    /// Recovery has published all that the log held, so what earlier claims left is either published or abandoned.
    async fn resume(&mut self, claim: &Claim, _: &[String]) -> Result<(), Failure> {
        let first = format!("{:020}", claim.number);
        self.prefix = format!("{first}-{}", claim.share.index);
        let files = self.place.list("", "").await?.into_iter().map(|file| file.location);
        self.place.delete(files.filter(|path| path.filename().is_some_and(|name| *name < *first)).collect()).await
    }

    async fn write(&mut self, batch: RecordBatch) -> Result<(), Failure> {
        self.gather(&batch).map_err(Failure::fault)?;
        let bytes = |column: &BinaryBuilder| column.values_slice().len() + size_of_val(column.offsets_slice());
        if bytes(&self.keys) + bytes(&self.values) >= FILE_BYTES { self.flush().await } else { Ok(()) }
    }

    async fn prepare(&mut self) -> Result<(Vec<Value>, String), Failure> {
        self.flush().await.map(|()| (std::mem::take(&mut self.staged), String::new()))
    }
}
