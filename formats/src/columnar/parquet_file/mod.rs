//! Parquet, a row group at a time. One that is too large to hold is read page by page.

mod pages;
mod vet;

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, AsArray, BinaryArray, Decimal128Array, RecordBatch},
    datatypes::{
        DataType, Field, Schema, TimeUnit, TimestampMicrosecondType as Micros, TimestampNanosecondType as Nanos,
    },
};
use parquet::{
    arrow::{
        ProjectionMask,
        arrow_reader::{
            ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
        },
    },
    basic::{LogicalType, Type},
    errors::{ParquetError, Result},
    file::metadata::{FileMetaData, ParquetMetaData, ParquetMetaDataReader},
};

use self::pages::{File, HELD_BYTES};
use super::{
    guarded,
    shape::{ColumnShape, UUID},
};
use crate::{
    Input, Mark, Piece, Pieces, Start, Unpacker, Wanted,
    file::NoPieces,
    most_rows,
    record::{Datum, Time},
};

/// About how much a batch should hold, going by the sizes that its row group states.
const BATCH_BYTES: u64 = 2 << 20;

pub struct ParquetFile(pub Arc<Wanted>);

/// `None` if the file is empty.
fn open(input: Box<dyn Input>, name: &str) -> Result<Option<(File, ArrowReaderMetadata)>, String> {
    let size =
        input.size().ok_or_else(|| format!("{name} is Parquet within gzip, which cannot be read from its end"))?;
    if size == 0 {
        return Ok(None);
    }
    let file = File::new(input, size);
    let metadata = guarded(|| metadata_in(&file.footer()?).map_err(|error| format!("cannot be read: {error}")));
    let damaged = |cause| format!("{name} is not Parquet, or is damaged or cut short: its footer {cause}");
    Ok(Some((file, metadata.map_err(damaged)?)))
}

impl ParquetFile {
    pub(crate) fn schema_in(Start { input, name, .. }: Start) -> Result<Schema, String> {
        Ok(open(input, &name)?.map_or(Schema::empty(), |(_, metadata)| with_uuids(&metadata)))
    }
}

impl Unpacker for ParquetFile {
    fn unpack(&self, Start { input, name, from, .. }: Start) -> Result<Box<dyn Pieces>, String> {
        let Some((file, metadata)) = open(input, &name)? else { return Ok(Box::new(NoPieces)) };
        let mut shape =
            ColumnShape::new(&with_uuids(&metadata), self.0.clone()).map_err(|fault| format!("{name} {fault}"))?;
        let needed = shape.project();
        let old_times = old_times(&metadata, &needed).map_err(|error| format!("{name} {error}"))?;
        let (most_rows, rows, shape) = (most_rows(&self.0.schema), from.map_or(0, |mark| mark.offset), shape.into());
        Ok(Box::new(Groups {
            file,
            name,
            metadata,
            shape,
            needed,
            old_times,
            most_rows,
            rows,
            end: 0,
            next: 0,
            row_bytes: 0,
            readers: Vec::new(),
        }))
    }
}

fn metadata_in(footer: &[u8]) -> Result<ArrowReaderMetadata> {
    let found = ParquetMetaDataReader::decode_metadata(footer)?;
    // Some writers leave the file's count of rows at zero, and the library would then read none.
    let (file, rows) =
        (found.file_metadata(), found.row_groups().iter().map(|it| it.num_rows()).fold(0, i64::saturating_add));
    let notes = file.key_value_metadata().cloned();
    let file = FileMetaData::new(file.version(), rows, None, notes, file.schema_descr_ptr(), None);
    let metadata = ParquetMetaData::new(file, found.into_builder().take_row_groups());
    ArrowReaderMetadata::try_new(metadata.into(), ArrowReaderOptions::new())
}

/// The library leaves them unmarked.
fn with_uuids(metadata: &ArrowReaderMetadata) -> Schema {
    let roots = metadata.parquet_schema().root_schema().get_fields().iter().zip(metadata.schema().fields());
    let marked = roots.map(|(root, field)| match root.get_basic_info().logical_type_ref() {
        Some(LogicalType::Uuid) => {
            Field::clone(field).with_metadata([("ARROW:extension:name".into(), UUID.into())].into())
        }
        _ => Field::clone(field),
    });
    Schema::new(marked.collect::<Vec<_>>())
}

/// The needed columns that are INT96 times, and the metadata by which they are read as microseconds. As nanoseconds
/// they would wrap around outside the years 1678 to 2261.
fn old_times(
    metadata: &ArrowReaderMetadata,
    needed: &[usize],
) -> Result<Option<(Vec<usize>, ArrowReaderMetadata)>, String> {
    let (leaves, mut fields) = (metadata.parquet_schema(), metadata.schema().fields().to_vec());
    let old = (0..leaves.num_columns()).filter(|leaf| leaves.column(*leaf).physical_type() == Type::INT96);
    let roots: Vec<_> = old.map(|leaf| leaves.get_column_root_idx(leaf)).filter(|root| needed.contains(root)).collect();
    for root in &roots {
        let (name, DataType::Timestamp(_, zone)) = (fields[*root].name(), fields[*root].data_type()) else {
            return Err(format!(
                "has INT96 times within `{}`, which Weir reads only as columns of their own",
                fields[*root].name()
            ));
        };
        fields[*root] =
            Field::new(name, DataType::Timestamp(TimeUnit::Microsecond, zone.clone()), fields[*root].is_nullable())
                .into();
    }
    let options = ArrowReaderOptions::new().with_schema(Schema::new(fields).into());
    let again = (!roots.is_empty()).then(|| ArrowReaderMetadata::try_new(metadata.metadata().clone(), options));
    Ok(again
        .transpose()
        .map_err(|error| format!("has INT96 times that cannot be read: {error}"))?
        .map(|again| (roots, again)))
}

/// Nanoseconds if none has wrapped around; microseconds if they lose nothing; and otherwise text, which holds any time.
/// A count is always of nanoseconds. They are instants, as Spark writes them.
fn exact_times(first: &ArrayRef, coarse: &ArrayRef, is_counted: bool) -> ArrayRef {
    let Some(wrapped) = first.as_primitive_opt::<Nanos>() else { return first.clone() };
    let exact = |(wrapped, micros): (Option<i64>, Option<i64>)| {
        Some(i128::from(micros?) * 1000 + i128::from(wrapped?.wrapping_sub(micros?.wrapping_mul(1000))))
    };
    let all = || wrapped.iter().zip(coarse.as_primitive::<Micros>()).map(exact);
    let spelt = |nanos| {
        let mut text = Vec::new();
        Datum::Time(Time::Instant, nanos, 1).spell(&weir_crds::ColumnType::String, &[], &mut text);
        text
    };
    match () {
        () if all().flatten().all(|nanos| i64::try_from(nanos).is_ok()) => {
            Arc::new(wrapped.clone().with_timezone_utc())
        }
        () if is_counted => {
            let counts: Decimal128Array = all().collect();
            Arc::new(counts.with_data_type(DataType::Decimal128(38, 0)))
        }
        () if all().flatten().all(|nanos| nanos % 1000 == 0) => {
            Arc::new(coarse.as_primitive::<Micros>().clone().with_timezone_utc())
        }
        () => Arc::new(all().map(|nanos| nanos.map(spelt)).collect::<BinaryArray>()),
    }
}

struct Groups {
    file: File,
    name: Arc<str>,
    metadata: ArrowReaderMetadata,
    shape: Arc<ColumnShape>,
    needed: Vec<usize>,
    old_times: Option<(Vec<usize>, ArrowReaderMetadata)>,
    most_rows: usize,
    /// The rows that have been passed; those up to the end of the open group; and the next group's number.
    rows: u64,
    end: u64,
    next: usize,
    /// What a row of the open group comes to.
    row_bytes: usize,
    /// The open group's, and one more if it has old times.
    readers: Vec<ParquetRecordBatchReader>,
}

impl Groups {
    fn open(&mut self, number: usize, skipped: u64) -> Result<()> {
        let group = self.metadata.metadata().row_group(number);
        let chunks = || group.columns().iter().map(|column| column.byte_range());
        let (start, end) =
            (chunks().map(|it| it.0).min().unwrap_or(0), chunks().map(|it| it.0 + it.1).max().unwrap_or(0));
        if end - start <= HELD_BYTES {
            self.file.window(start..end, end - start)?;
        }
        self.file.settle(end)?;
        let leaves = self.metadata.parquet_schema();
        let read = group
            .columns()
            .iter()
            .enumerate()
            .filter(|(leaf, _)| self.needed.contains(&leaves.get_column_root_idx(*leaf)));
        self.file.share_among(read.clone().count());
        let (mut stated, mut shared) = (0i64, 0);
        for (_, column) in read {
            let plain = column.unencoded_byte_array_data_bytes();
            stated = stated.saturating_add(plain.unwrap_or(0).max(column.uncompressed_size()));
            // Where the size of a dictionary's values once spelt out is not stated, its entries' own stands in.
            if plain.is_none() && column.column_type() == Type::BYTE_ARRAY {
                shared += self.file.entry_bytes(column.byte_range().0)?;
            }
        }
        let row_bytes = (stated / group.num_rows().max(1)).saturating_add(shared as i64);
        let rows = self.most_rows.min((BATCH_BYTES / row_bytes.max(1) as u64).max(1) as usize);
        self.row_bytes = row_bytes.clamp(0, BATCH_BYTES as i64) as usize;
        let reader = |(roots, metadata): (&Vec<usize>, &ArrowReaderMetadata)| {
            ParquetRecordBatchReaderBuilder::new_with_metadata(self.file.clone(), metadata.clone())
                .with_projection(ProjectionMask::roots(metadata.parquet_schema(), roots.iter().copied()))
                .with_row_groups(vec![number])
                .with_offset(skipped as usize)
                .with_batch_size(rows)
                .build()
        };
        let both =
            [(&self.needed, &self.metadata)].into_iter().chain(self.old_times.iter().map(|(roots, it)| (roots, it)));
        self.readers = both.map(reader).collect::<Result<_>>()?;
        Ok(())
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        while self.rows >= self.end {
            let Some(group) = self.metadata.metadata().row_groups().get(self.next) else { return Ok(None) };
            let first = self.end;
            (self.end, self.next) = (first + u64::try_from(group.num_rows())?, self.next + 1);
            if self.rows < self.end {
                self.open(self.next - 1, self.rows - first)?;
            }
        }
        let short = || ParquetError::General("a row group has fewer rows than it says".into());
        let mut batches =
            self.readers.iter_mut().map(|reader| Ok::<_, ParquetError>(reader.next().ok_or_else(short)??));
        let (batch, micros) = (batches.next().ok_or_else(short)??, batches.next().transpose()?);
        let Some((micros, (roots, _))) = micros.zip(self.old_times.as_ref()) else { return Ok(Some(batch)) };
        let (schema, mut columns, _) = batch.into_parts();
        for (root, micros) in roots.iter().zip(micros.columns()) {
            let place = self.needed.partition_point(|needed| needed < root);
            columns[place] = exact_times(&columns[place], micros, self.shape.counts(place));
        }
        Ok(Some(RecordBatch::try_from_iter(schema.fields().iter().map(|field| field.name()).zip(columns))?))
    }
}

impl Pieces for Groups {
    fn next(&mut self) -> Result<Option<Piece>, String> {
        let batch = guarded(|| self.next_batch().map_err(|error| error.to_string()));
        let batch = batch.map_err(|cause| format!("{} cannot be read after row {}: {cause}", self.name, self.rows))?;
        Ok(batch.map(|batch| {
            let first = self.rows + 1;
            self.rows += batch.num_rows() as u64;
            Piece {
                after: Mark { offset: self.rows, line: self.rows + 1 },
                work: self.shape.work(batch, self.row_bytes, self.name.clone(), first),
            }
        }))
    }

    fn ignored(&self) -> Vec<String> {
        self.shape.ignored.clone()
    }
}
