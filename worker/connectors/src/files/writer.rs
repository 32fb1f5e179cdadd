//! `writeFiles`. A file is staged under `_weir/`, and published by moving it out, which can be repeated.

use std::collections::HashSet;

use arrow::{
    array::RecordBatch,
    compute::cast,
    datatypes::{DataType, Field, FieldRef, Schema, TimeUnit},
    error::ArrowError,
};
use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use parquet::{arrow::ArrowWriter, basic::Compression, file::properties::WriterProperties};
use serde_json::{Value, json};
use weir_crds::Failure;
use weir_formats::{Wrapping, messages_of};
use weir_ledger::{Commit, Destination, Head};
use weir_storage::Place;

use crate::staging::{Outbox, Packer, Staged};

const FORMAT: u32 = 1;
const FILE_BYTES: usize = 32 << 20;
const OWNER: &str = "_weir/owner";
const STAGED: &str = "_weir/staged";
/// So that a glob for the published files never matches one that is staged.
const MARK: &str = "-staged";
const AT_ONCE: usize = 8;

pub struct Folder(pub Place);

impl Folder {
    /// With no `wrapping`, rows are written as Parquet.
    pub fn writer(&self, wrapping: Option<Wrapping>) -> Outbox {
        let (place, extension) =
            (self.0.join(STAGED), wrapping.as_ref().map_or("parquet", |it| it.extension).to_owned() + MARK);
        match wrapping {
            Some(wrapping) => Outbox::new(place, Document(wrapping, Vec::new()), FILE_BYTES, &extension),
            None => Outbox::new(place, Parquet(None), FILE_BYTES, &extension),
        }
    }
}

/// Where a term's commits are listed until it has finished, since its files may be taken away before that.
fn notes_of(term: u64) -> String {
    format!("_weir/terms/{term:010}")
}

fn manifest_of(term: u64) -> String {
    format!("_terms/{term:010}.json")
}

#[async_trait]
impl Destination for Folder {
    async fn head(&self, log_id: &str) -> Result<Option<Head>, Failure> {
        if self.0.first_to_write(OWNER, log_id).await? == log_id {
            return Ok(None);
        }
        Err(Failure::Fault(format!(
            "{} has files from another unit, or from a log that has been deleted, so rows could be written twice; \
             name another folder, empty this one, or `reset` the unit",
            self.0
        )))
    }

    async fn commit(&self, Commit { marker, term, files, .. }: Commit<'_>) -> Result<bool, Failure> {
        let (files, note) = (Staged::all(files)?, format!("{}/{marker:020}", notes_of(term)));
        let name_of = |file: &Staged| {
            let (folder, own) = file.name.trim_end_matches(MARK).split_once('/').unwrap_or_default();
            let worker = folder.split_once('-').map_or("0", |(_, worker)| worker);
            format!("{term:010}-{}", own.replacen('.', &format!("-{worker}."), 1))
        };
        // The note comes before any move, so a file that is missing where there is no note has been lost.
        let staged: HashSet<_> = self.0.list(STAGED, "").await?.into_iter().map(|found| found.location).collect();
        let from = |file: &Staged| format!("{STAGED}/{}", file.name);
        match files.iter().find(|file| !staged.contains(&self.0.path(&from(file)))) {
            None => {
                let listed =
                    files.iter().map(|file| json!({"name": name_of(file), "rows": file.rows, "bytes": file.bytes}));
                self.0.put(&note, listed.collect::<Value>().to_string().into()).await?;
            }
            Some(_) if self.0.get(&note).await?.is_some() || self.0.get(&manifest_of(term)).await?.is_some() => {}
            Some(lost) => {
                return Err(Failure::Fault(format!(
                    "{}/{} has rows that are in a checkpoint, and is gone; restore it",
                    self.0,
                    from(lost)
                )));
            }
        }
        let moves: Vec<_> = files.iter().map(async |file| self.0.rename(&from(file), &name_of(file)).await).collect();
        stream::iter(moves).buffered(AT_ONCE).try_collect().await.map(|()| true)
    }

    async fn forget(&self, files: &[Value]) -> Result<(), Failure> {
        Staged::delete(files, &self.0.join(STAGED)).await
    }

    async fn adopt(&self, log_id: &str, term: u64) -> Result<(), Failure> {
        let later = self.0.list("", &format!("{term:010}")).await?;
        let is_published =
            |name: &str| name.get(..10).is_some_and(|number| number.parse().is_ok_and(|its: u64| its >= term));
        let is_taken = later
            .iter()
            .any(|it| it.location.filename().is_some_and(is_published) && !it.location.as_ref().contains("_weir/"));
        if is_taken && self.0.first_to_write(OWNER, log_id).await? != log_id {
            let fault =
                "has files of terms that the unit has yet to run, which it would overwrite; name another folder";
            return Err(Failure::Fault(format!("{} {fault}", self.0)));
        }
        self.0.put(OWNER, log_id.to_owned().into()).await
    }

    async fn finish(&self, term: u64) -> Result<(), Failure> {
        let (notes, mut files) = (self.0.join(&notes_of(term)), Vec::<Value>::new());
        let mut names: Vec<_> =
            notes.list("", "").await?.iter().filter_map(|it| Some(it.location.filename()?.to_owned())).collect();
        names.sort();
        let mut read = stream::iter(names.iter().map(|name| notes.get(name)).collect::<Vec<_>>()).buffered(AT_ONCE);
        // One that has gone was cleared by a worker that has written the manifest.
        while let Some(note) = read.try_next().await? {
            files.extend(serde_json::from_slice::<Vec<_>>(note.as_deref().unwrap_or(b"[]")).map_err(Failure::fault)?);
        }
        let manifest = format!("{:#}\n", json!({"format": FORMAT, "term": term, "files": files}));
        self.0.first_to_write(&manifest_of(term), &manifest).await?;
        notes.clear().await
    }
}

struct Document(Wrapping, Vec<u8>);

impl Packer for Document {
    fn add(&mut self, batch: &RecordBatch) -> Result<usize, Failure> {
        messages_of(batch).map_err(Failure::fault)?.for_each(|message| self.0.add(message, &mut self.1));
        Ok(self.1.len())
    }

    fn finish(&mut self) -> Result<Vec<u8>, Failure> {
        self.1.extend(&self.0.tail);
        Ok(std::mem::take(&mut self.1))
    }
}

struct Parquet(Option<ArrowWriter<Vec<u8>>>);

/// Parquet has no time of day in seconds, so other readers would see a bare integer.
fn storable(field: &FieldRef) -> Field {
    field.as_ref().clone().with_data_type(match field.data_type() {
        DataType::Time32(TimeUnit::Second) => DataType::Time32(TimeUnit::Millisecond),
        DataType::List(item) => DataType::List(storable(item).into()),
        other => other.clone(),
    })
}

fn for_parquet(batch: &RecordBatch) -> Result<RecordBatch, ArrowError> {
    let fields: Vec<_> = batch.schema().fields().iter().map(storable).collect();
    let columns = batch.columns().iter().zip(&fields).map(|(column, field)| cast(column, field.data_type()));
    let columns = columns.collect::<Result<_, _>>()?;
    RecordBatch::try_new(Schema::new(fields).into(), columns)
}

/// Times seldom repeat, so a dictionary of them would be built only to be given up.
fn properties(schema: &Schema) -> WriterProperties {
    let times = schema.fields().iter().filter(|field| matches!(field.data_type(), DataType::Timestamp(..)));
    let usual =
        WriterProperties::builder().set_compression(Compression::SNAPPY).set_dictionary_page_size_limit(128 << 10);
    times.fold(usual, |all, time| all.set_column_dictionary_enabled(time.name().as_str().into(), false)).build()
}

impl Packer for Parquet {
    fn add(&mut self, batch: &RecordBatch) -> Result<usize, Failure> {
        let batch = &for_parquet(batch).map_err(Failure::fault)?;
        let new = || ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties(batch.schema_ref())));
        let file = self.0.take().map_or_else(new, Ok).map_err(Failure::fault)?;
        let file = self.0.insert(file);
        file.write(batch).map(|()| file.bytes_written() + file.in_progress_size()).map_err(Failure::fault)
    }

    fn finish(&mut self) -> Result<Vec<u8>, Failure> {
        self.0.take().map_or(Ok(Vec::new()), ArrowWriter::into_inner).map_err(Failure::fault)
    }
}
