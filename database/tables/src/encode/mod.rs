//! Rows to a Parquet file. The `parquet` crate writes the file's structure; the pages are encoded here, whole
//! arrays at a time, because its writer works a value at a time and took most of a load's time.

mod chunk;
mod codec;
mod dictionary;
mod packing;
mod page;

use std::{collections::HashMap, sync::Arc};

use arrow::{
    array::{ArrayRef, RecordBatch},
    compute::concat_batches,
};
use bytes::Bytes;
use chrono::{DateTime, NaiveDate, SecondsFormat};
use parquet::{
    arrow::ArrowSchemaConverter,
    errors::Result,
    file::{properties::WriterProperties, statistics::Statistics, writer::SerializedFileWriter},
};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Layout, Partition, stored::store};

/// Each batch becomes a page, after small ones are joined and large ones cut.
const PAGE_ROWS: std::ops::Range<usize> = 1024..32_768;

/// What a Delta commit says of a file. Unit logs keep it in this form.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DataFile {
    pub path: String,
    pub partition_values: HashMap<String, Option<String>>,
    pub size: u64,
    pub stats: String,
    /// It travels with the file, so that an entry is published as it was meant even after an edit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaces: Option<Replaces>,
}

/// Which of a table's rows give way to a staged file's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Replaces {
    /// All those of its partition.
    Partition,
    /// Those with the same values in these columns.
    Key(Vec<String>),
}

/// What ends the name of a file whose rows all came from one source. It is never merged, so that they can be replaced.
pub fn labelled_extension(label: &str) -> String {
    format!("of-{label}.parquet")
}

pub fn label_in(path: &str) -> Option<&str> {
    Some(path.strip_suffix(".parquet")?.rsplit_once(".of-")?.1)
}

impl DataFile {
    /// `times` are the time column's statistics, a row group at a time.
    pub(crate) fn new<'a>(
        path: String,
        size: u64,
        rows: i64,
        layout: &Layout,
        partition: Option<String>,
        times: impl Iterator<Item = &'a Statistics>,
    ) -> Self {
        let mut stats = json!({"numRecords": rows});
        let times: Vec<_> = times.collect();
        if let Some(((place, _), (min, max))) = layout.time.zip(time_bounds(&times)) {
            let (name, nulls) =
                (&layout.columns[place].name, times.iter().map(|group| group.null_count_opt()).sum::<Option<u64>>());
            (stats["minValues"], stats["maxValues"], stats["nullCount"]) =
                (json!({name: min}), json!({name: max}), json!({name: nulls}));
        }
        Self {
            path,
            partition_values: layout.partition_values(partition),
            size,
            stats: stats.to_string(),
            replaces: None,
        }
    }

    pub fn partition(&self) -> Option<String> {
        self.partition_values.values().next().cloned().flatten()
    }
}

/// Encodes one partition's batches as the file at `path`, with the columns spread over the CPU pool.
pub fn encode(
    batches: &[RecordBatch],
    layout: &Layout,
    partition: Partition,
    path: String,
) -> Result<(Bytes, DataFile)> {
    let batches = as_pages(batches)?;
    let schema = ArrowSchemaConverter::new().convert(&layout.file_schema())?;
    let mut companions = layout.columns.len()..;
    let places = layout
        .columns
        .iter()
        .enumerate()
        .map(|(place, column)| (place, column, Layout::has_companion(column).then(|| companions.next()).flatten()));
    let encode_column = |(place, column, companion): (usize, &weir_crds::Column, Option<usize>)| {
        let stored =
            batches.iter().map(|batch| store(&column.kind, batch.column(place))).collect::<Result<Vec<_>, _>>()?;
        let (own, nanos): (Vec<ArrayRef>, Vec<_>) = stored.into_iter().unzip();
        let is_time = layout.time.is_some_and(|(time, _)| time == place);
        let nanos: Vec<_> = nanos.into_iter().flatten().collect();
        let companion = companion.map(|place| chunk::encode(&nanos, schema.column(place), false)).transpose()?;
        Ok((chunk::encode(&own, schema.column(place), is_time)?, companion))
    };
    let chunks =
        places.collect::<Vec<_>>().into_par_iter().with_max_len(1).map(encode_column).collect::<Result<Vec<_>>>()?;
    let (own, companions): (Vec<_>, Vec<_>) = chunks.into_iter().unzip();
    let chunks: Vec<_> = own.into_iter().chain(companions.into_iter().flatten()).collect();

    let room = chunks.iter().map(|(bytes, _)| bytes.len() + 256).sum::<usize>() + 1024;
    let mut file = SerializedFileWriter::new(
        Vec::with_capacity(room),
        schema.root_schema_ptr(),
        Arc::new(WriterProperties::new()),
    )?;
    let mut group = file.next_row_group()?;
    chunks.into_iter().try_for_each(|(bytes, closed)| group.append_column(&bytes, closed))?;
    let group = group.close()?;
    let bytes = Bytes::from(file.into_inner()?);
    let times = layout.time.and_then(|(place, _)| group.column(place).statistics());
    let partition = layout.time.and_then(|(_, period)| partition.value(period));
    Ok((bytes.clone(), DataFile::new(path, bytes.len() as u64, group.num_rows(), layout, partition, times.into_iter())))
}

fn as_pages(batches: &[RecordBatch]) -> Result<Vec<RecordBatch>> {
    let (mut pages, mut rows) = (Vec::new(), 0);
    let is_enough = |batch: &RecordBatch| {
        rows = if rows >= PAGE_ROWS.start { 0 } else { rows } + batch.num_rows();
        rows >= PAGE_ROWS.start
    };
    for run in batches.split_inclusive(is_enough) {
        let joined = if let [batch] = run { batch.clone() } else { concat_batches(&run[0].schema(), run)? };
        let starts = (0..joined.num_rows()).step_by(PAGE_ROWS.end);
        pages.extend(starts.map(|start| joined.slice(start, PAGE_ROWS.end.min(joined.num_rows() - start))));
    }
    Ok(pages)
}

/// Delta's statistics are in milliseconds. They are rounded outward, so that they enclose every value.
fn time_bounds(groups: &[&Statistics]) -> Option<(Value, Value)> {
    const LAST_OF_9999: i64 = 253_402_300_799_999;
    let bounds = |group: &&Statistics| match group {
        Statistics::Int64(micros) => Some((micros.min_opt()?.div_euclid(1000), micros.max_opt()?.div_euclid(1000) + 1)),
        Statistics::Int32(days) => Some((i64::from(*days.min_opt()?), i64::from(*days.max_opt()?))),
        _ => None,
    };
    let bounds = groups.iter().map(bounds).collect::<Option<Vec<_>>>()?;
    let written = |bound: i64| match groups.first()? {
        Statistics::Int32(_) => Some(json!(NaiveDate::from_epoch_days(bound as i32)?)),
        _ if bound > LAST_OF_9999 => None,
        _ => Some(json!(DateTime::from_timestamp_millis(bound)?.to_rfc3339_opts(SecondsFormat::Millis, true))),
    };
    written(bounds.iter().map(|group| group.0).min()?).zip(written(bounds.iter().map(|group| group.1).max()?))
}
