//! Rows to a Parquet file, with each column encoded as its values call for.

use std::{collections::HashSet, sync::Arc};

use arrow::{
    array::{Array, ArrayRef, AsArray, RecordBatch},
    datatypes::{DataType, Field},
};
use bytes::Bytes;
use chrono::{DateTime, NaiveDate, SecondsFormat};
use parquet::{
    arrow::{
        ArrowSchemaConverter,
        arrow_writer::{ArrowRowGroupWriterFactory, compute_leaves},
    },
    basic::{Compression, Encoding},
    errors::Result,
    file::{
        properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder},
        statistics::Statistics,
        writer::SerializedFileWriter,
    },
    schema::types::ColumnPath,
};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Layout, Partition, stored::store};

/// How many values are looked at to choose a column's encoding.
const SAMPLE: usize = 1024;

/// What a Delta commit says of a file. Unit logs keep it in this form.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DataFile {
    pub path: String,
    pub partition_values: std::collections::HashMap<String, Option<String>>,
    pub size: u64,
    pub stats: String,
}

/// Encodes one partition's batches as the file at `path`, with the columns spread over the CPU pool.
pub fn encode(
    batches: &[RecordBatch],
    layout: &Layout,
    partition: Partition,
    path: String,
) -> Result<(Bytes, DataFile)> {
    let schema = layout.file_schema();
    let stored: Vec<Vec<_>> = (layout.columns.par_iter().enumerate())
        .map(|(place, column)| batches.iter().map(|batch| store(&column.kind, batch.column(place))).collect())
        .collect::<Result<_, _>>()?;
    let (mut columns, companions): (Vec<Vec<ArrayRef>>, Vec<Vec<_>>) =
        stored.into_iter().map(|parts| parts.into_iter().unzip()).unzip();
    columns.extend(companions.into_iter().filter_map(|parts| parts.into_iter().collect::<Option<Vec<_>>>()));

    let descriptor = ArrowSchemaConverter::new().convert(&schema)?;
    let mut properties = WriterProperties::builder()
        .set_statistics_enabled(EnabledStatistics::None)
        .set_compression(Compression::SNAPPY)
        .set_write_batch_size(8192);
    for (place, (leaf, parts)) in descriptor.columns().iter().zip(&columns).enumerate() {
        properties = choose_encoding(properties, leaf.path(), parts);
        if layout.time.is_some_and(|(time, _)| time == place) {
            properties = properties.set_column_statistics_enabled(leaf.path().clone(), EnabledStatistics::Page);
        }
    }
    let mut file = SerializedFileWriter::new(Vec::new(), descriptor.root_schema_ptr(), Arc::new(properties.build()))?;
    let writers = ArrowRowGroupWriterFactory::new(&file, schema.clone()).create_column_writers(0)?;
    let fields: Vec<&Field> = schema.fields().iter().map(AsRef::as_ref).collect();
    let chunks = (writers, columns, fields).into_par_iter().with_max_len(1).map(|(mut writer, parts, field)| {
        for part in parts {
            compute_leaves(field, &part)?.iter().try_for_each(|leaf| writer.write(leaf))?;
        }
        writer.close()
    });
    let chunks = chunks.collect::<Result<Vec<_>>>()?;
    let size: u64 = chunks.iter().map(|chunk| chunk.close().bytes_written).sum();
    file.inner_mut().reserve(size as usize + (16 << 10));
    let mut group = file.next_row_group()?;
    chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
    let group = group.close()?;

    let mut stats = json!({"numRecords": group.num_rows()});
    if let Some((place, _)) = layout.time
        && let Some(found) = group.column(place).statistics()
        && let Some((min, max)) = time_bounds(found)
    {
        let name = &layout.columns[place].name;
        (stats["minValues"], stats["maxValues"]) = (json!({name: min}), json!({name: max}));
        stats["nullCount"] = json!({name: found.null_count_opt()});
    }
    let bytes = Bytes::from(file.into_inner()?);
    let value = layout.time.and_then(|(_, period)| partition.value(period));
    let partition_values = layout.partition_column().map(|name| (name, value)).into_iter().collect();
    Ok((bytes.clone(), DataFile { path, partition_values, size: bytes.len() as u64, stats: stats.to_string() }))
}

/// Delta's statistics are in milliseconds. They are rounded outward, so that they enclose every value.
fn time_bounds(statistics: &Statistics) -> Option<(Value, Value)> {
    let time =
        |millis| Some(json!(DateTime::from_timestamp_millis(millis)?.to_rfc3339_opts(SecondsFormat::Millis, true)));
    let date = |days: &i32| Some(json!(NaiveDate::from_epoch_days(*days)?));
    const LAST_OF_9999: i64 = 253_402_300_799_999;
    match statistics {
        Statistics::Int64(micros) => {
            let max = Some(micros.max_opt()?.div_euclid(1000) + 1).filter(|max| *max <= LAST_OF_9999)?;
            time(micros.min_opt()?.div_euclid(1000)).zip(time(max))
        }
        Statistics::Int32(days) => date(days.min_opt()?).zip(date(days.max_opt()?)),
        _ => None,
    }
}

/// A dictionary pays where values repeat a lot. Whole numbers are otherwise stored as packed differences, which
/// compression would not shrink further.
fn choose_encoding(
    properties: WriterPropertiesBuilder,
    path: &ColumnPath,
    parts: &[ArrayRef],
) -> WriterPropertiesBuilder {
    use DataType::*;
    let Some(first) = parts.first() else { return properties };
    let sample = Sample::of(parts);
    let is_whole = matches!(first.data_type(), Int16 | Int32 | Int64 | Date32 | Timestamp(..) | Decimal128(..=18, _));
    let dictionary = match sample.distinct_values() {
        None => false,
        Some(distinct) if is_whole => distinct.ilog2() + 4 < sample.difference_bits,
        Some(_) => true,
    };
    let properties = properties.set_column_dictionary_enabled(path.clone(), dictionary);
    if is_whole && !dictionary {
        let properties = properties.set_column_encoding(path.clone(), Encoding::DELTA_BINARY_PACKED);
        return properties.set_column_compression(path.clone(), Compression::UNCOMPRESSED);
    }
    properties
}

/// Values from all over a column.
#[derive(Default)]
struct Sample {
    rows: usize,
    taken: usize,
    distinct: usize,
    /// How many bits the difference between neighbouring whole numbers takes, in the top tenth of cases.
    difference_bits: u32,
}

impl Sample {
    fn of(parts: &[ArrayRef]) -> Self {
        let rows: usize = parts.iter().map(|part| part.len() - part.null_count()).sum();
        let data: Vec<_> = parts.iter().map(|part| part.to_data()).collect();
        let (mut seen, mut bits, mut taken) = (HashSet::with_capacity(SAMPLE), Vec::new(), 0);
        for (part, data) in parts.iter().zip(&data) {
            let value = |row: usize| match (part.data_type(), part.data_type().primitive_width()) {
                (DataType::Utf8, _) => Some(part.as_string::<i32>().value(row).as_bytes()),
                (DataType::Binary, _) => Some(part.as_binary::<i32>().value(row)),
                (_, width) => data.buffers().first()?.get((data.offset() + row) * width?..)?.get(..width?),
            };
            // An odd step, so that it does not keep pace with values that come round in turn.
            let step = (rows / SAMPLE).max(8) | 1;
            for row in (1..part.len()).step_by(step).filter(|row| part.is_valid(*row)) {
                let Some(here) = value(row) else { break };
                seen.insert(here);
                taken += 1;
                if let Some(before) = value(row - 1).filter(|_| part.is_valid(row - 1)) {
                    bits.push(64 - whole(here).abs_diff(whole(before)).leading_zeros() + 1);
                }
            }
        }
        bits.sort_unstable();
        Self { rows, taken, distinct: seen.len(), difference_bits: bits.get(bits.len() * 9 / 10).copied().unwrap_or(0) }
    }

    /// About how many different values there are, judging by the repeats; `None` if too many for a dictionary.
    fn distinct_values(&self) -> Option<usize> {
        let repeats = self.taken - self.distinct;
        let estimate = (self.taken * self.taken).checked_div(2 * repeats)?;
        let estimate = if repeats > self.taken / 2 { self.distinct } else { estimate.max(self.distinct) };
        (estimate <= self.rows / 8).then_some(estimate)
    }
}

/// A little-endian integer of up to 64 bits.
fn whole(bytes: &[u8]) -> i64 {
    let mut padded = [if bytes.last().is_some_and(|last| *last >= 0x80) { 0xff } else { 0 }; 8];
    let length = bytes.len().min(8);
    padded[..length].copy_from_slice(&bytes[..length]);
    i64::from_le_bytes(padded)
}
