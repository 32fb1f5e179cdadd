//! Reads a table's files as they are stored, and writes new ones in their place.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use arrow::{
    array::{RecordBatch, new_null_array},
    compute::cast,
    datatypes::{DataType, SchemaRef},
};
use bytes::Bytes;
use parquet::{
    arrow::{ArrowWriter, arrow_reader::ParquetRecordBatchReaderBuilder, arrow_writer::ArrowWriterOptions},
    basic::{Compression, Encoding},
    errors::Result,
    file::properties::{EnabledStatistics, WriterProperties},
};
use weir_crds::Failure;
use weir_storage::Place;

use crate::{DATA_FOLDER, DataFile, Layout};

/// The rows of a page, which is the least that a query reads.
pub const PAGE_ROWS: usize = 8192;

/// One attempt at a change that rewrites files.
pub struct Rewriter {
    place: Place,
    pub layout: Arc<Layout>,
    /// See [`crate::Change::attempts`].
    pub attempts: String,
    attempt: String,
    count: AtomicU64,
}

/// CPU work that takes seconds gets a thread of its own, so that it never holds up ingestion's pool.
pub async fn aside<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T, Failure> {
    tokio::task::spawn_blocking(work).await.map_err(Failure::fault)?.map_err(Failure::fault)
}

pub fn rewritten_by(application: &str) -> String {
    format!("{DATA_FOLDER}/rewritten/{application}")
}

impl Rewriter {
    /// For the change that will leave this marker.
    pub fn new(place: &Place, layout: &Layout, application: &str, number: u64) -> Self {
        let (attempts, attempt) =
            (format!("{}/{number:012}", rewritten_by(application)), uuid::Uuid::new_v4().simple().to_string());
        Self { place: place.clone(), layout: Arc::new(layout.clone()), attempts, attempt, count: AtomicU64::new(0) }
    }

    /// A file's rows, with every column that the table now has.
    pub async fn read(&self, path: &str) -> Result<Vec<RecordBatch>, Failure> {
        let gone = || Failure::Transient(format!("{}/{path} is missing", self.place));
        let (bytes, schema) = (self.place.get(path).await?.ok_or_else(gone)?, self.layout.file_schema());
        aside(move || decode(bytes, &schema))
            .await
            .map_err(|failure| failure.during(format_args!("cannot read {}/{path}", self.place)))
    }

    /// Stages the batches that `rows` gives as one file.
    pub async fn write<I>(
        &self,
        partition: Option<String>,
        rows: impl FnOnce() -> Result<I> + Send + 'static,
    ) -> Result<DataFile, Failure>
    where
        I: IntoIterator<Item = Result<RecordBatch>>,
    {
        let path = format!("{}-{}-{}.parquet", self.attempts, self.attempt, self.count.fetch_add(1, Ordering::Relaxed));
        let layout = self.layout.clone();
        let (bytes, file) = aside(move || {
            let options = ArrowWriterOptions::new().with_properties(properties(&layout)).with_skip_arrow_metadata(true);
            let mut writer = ArrowWriter::try_new_with_options(Vec::new(), layout.file_schema(), options)?;
            rows()?.into_iter().try_for_each(|batch| writer.write(&batch?))?;
            let metadata = writer.finish()?;
            let bytes = Bytes::from(std::mem::take(writer.inner_mut()));
            let leaf = layout.time.map(|(place, _)| place);
            let times = metadata.row_groups().iter().filter_map(|group| group.column(leaf?).statistics());
            Ok((
                bytes.clone(),
                DataFile::new(path, bytes.len() as u64, metadata.file_metadata().num_rows(), &layout, partition, times),
            ))
        })
        .await?;
        self.place.stage(&file.path, bytes).await.map(|()| file)
    }
}

fn decode(bytes: Bytes, schema: &SchemaRef) -> Result<Vec<RecordBatch>> {
    let adapt = |batch: RecordBatch| {
        let column = |field: &Arc<arrow::datatypes::Field>| match batch.column_by_name(field.name()) {
            Some(column) => cast(column, field.data_type()),
            None => Ok(new_null_array(field.data_type(), batch.num_rows())),
        };
        RecordBatch::try_new(schema.clone(), schema.fields().iter().map(column).collect::<Result<_, _>>()?)
    };
    let batches = ParquetRecordBatchReaderBuilder::try_new(bytes)?.with_batch_size(8 * PAGE_ROWS).build()?;
    batches.map(|batch| Ok(adapt(batch?)?)).collect()
}

/// These files are read many times, so the stock writer is worth its time: it gives each page its minimum and maximum.
fn properties(layout: &Layout) -> WriterProperties {
    let mut properties =
        WriterProperties::builder().set_compression(Compression::SNAPPY).set_data_page_row_count_limit(PAGE_ROWS);
    for field in layout.file_schema().fields() {
        let path = || field.name().as_str().into();
        properties = match field.data_type() {
            DataType::Int16 | DataType::Int32 | DataType::Int64 | DataType::Date32 | DataType::Timestamp(..) => {
                properties
                    .set_column_dictionary_enabled(path(), false)
                    .set_column_encoding(path(), Encoding::DELTA_BINARY_PACKED)
                    .set_column_compression(path(), Compression::UNCOMPRESSED)
            }
            // Parquet's bounds leave NaN out, so a reader that trusted them would skip it. LZ4 reads floats fastest.
            DataType::Float32 | DataType::Float64 => properties
                .set_column_statistics_enabled(path(), EnabledStatistics::None)
                .set_column_compression(path(), Compression::LZ4_RAW)
                .set_column_dictionary_page_size_limit(path(), 32 << 10),
            // A query for a few rows must read the whole dictionary.
            _ => properties.set_column_dictionary_page_size_limit(path(), 256 << 10),
        };
    }
    properties.build()
}

/// Deletes the files that were written for a change that has landed, and that it did not add.
pub async fn delete_attempts<'a>(
    place: &Place,
    attempts: &str,
    added: impl Iterator<Item = &'a str>,
) -> Result<(), Failure> {
    let Some((folder, stem)) = attempts.rsplit_once('/').filter(|_| attempts.starts_with(&rewritten_by(""))) else {
        return Ok(());
    };
    let added: std::collections::HashSet<_> = added.map(|path| place.path(path)).collect();
    let written = place.list(folder, stem).await?.into_iter().map(|file| file.location);
    place
        .delete(
            written
                .filter(|path| path.filename().is_some_and(|name| name.starts_with(stem)) && !added.contains(path))
                .collect(),
        )
        .await
}
