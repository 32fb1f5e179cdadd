//! The page encoder against the `parquet` crate's reader, on seeded random columns.
#![allow(clippy::unwrap_used)]

use std::sync::Arc;

use arrow::{
    array::*,
    buffer::{NullBuffer, OffsetBuffer},
    compute::{cast, concat_batches},
    datatypes::DataType,
};
use fastrand::Rng;
use parquet::{arrow::arrow_reader::ParquetRecordBatchReaderBuilder, basic::Encoding};
use weir_crds::{Column, ColumnType};
use weir_formats::{arrow_schema, arrow_type, list_of};
use weir_tables::{Layout, Split, encode, restore};

const KINDS: &str = "boolean short int long real float symbol binary timestamp date timespan decimal(1,0) decimal(9,2) \
                     decimal(18,0) decimal(19,4) decimal(38,0) list(long) list(string) list(boolean) list(timestamp)";

/// Numbers that are constant, few, rising or anything at all, of any width.
fn numbers(random: &mut Rng, rows: usize) -> Vec<i64> {
    let shift = random.u32(..64);
    let pool: Vec<_> = (0..[1, 5, 300][random.usize(..3)]).map(|_| random.i64(..) >> shift).collect();
    match random.u8(..4) {
        0 => (0..rows).map(|_| pool[random.usize(..pool.len())]).collect(),
        1 => (0..rows as i64).map(|row| pool[0].wrapping_add(row * 1000 + random.i64(0..9))).collect(),
        2 => (0..rows).map(|_| [i64::MIN, i64::MAX, 0, i32::MIN.into(), i32::MAX.into()][random.usize(..5)]).collect(),
        _ => (0..rows).map(|_| random.i64(..) >> shift).collect(),
    }
}

/// Null slots keep their values, as Arrow allows.
fn array(random: &mut Rng, kind: &ColumnType, rows: usize) -> ArrayRef {
    let share = [0.0, 0.0, 0.3, 1.0][random.usize(..4)];
    let nulls = (share > 0.0).then(|| (0..rows).map(|_| random.f64() >= share).collect::<NullBuffer>());
    let numbers = numbers(random, rows).into_iter();
    let array: ArrayRef = match (kind, arrow_type(kind)) {
        (ColumnType::List(item), _) => {
            let offsets = OffsetBuffer::from_lengths((0..rows).map(|_| random.usize(..3)));
            let items = array(random, item, offsets[rows] as usize);
            Arc::new(ListArray::new(list_of(arrow_type(item)), offsets, items, None))
        }
        (_, DataType::Boolean) => Arc::new(numbers.map(|n| Some(n & 1 == 1)).collect::<BooleanArray>()),
        (_, DataType::Int16) => Arc::new(numbers.map(|n| n as i16).collect::<Int16Array>()),
        (_, DataType::Float32) => Arc::new(numbers.map(|n| f32::from_bits(n as u32)).collect::<Float32Array>()),
        (_, DataType::Float64) => Arc::new(numbers.map(|n| f64::from_bits(n as u64)).collect::<Float64Array>()),
        (_, to @ (DataType::Int32 | DataType::Date32)) => {
            cast(&numbers.map(|n| n as i32).collect::<Int32Array>(), &to).unwrap()
        }
        (_, to @ (DataType::Utf8 | DataType::Binary)) => {
            let text =
                |n: i64| Some(format!("{n}\0é").chars().take(n.unsigned_abs() as usize % 23).collect::<String>());
            cast(&numbers.map(text).collect::<StringArray>(), &to).unwrap()
        }
        (_, to @ DataType::Decimal128(precision, _)) => Arc::new(
            numbers
                .map(|n| i128::from(n) * i128::from(n | 1).abs() % 10i128.pow(precision.into()))
                .collect::<Decimal128Array>()
                .with_data_type(to),
        ),
        (_, to) => cast(&numbers.collect::<Int64Array>(), &to).unwrap(),
    };
    make_array(array.to_data().into_builder().nulls(nulls).build().unwrap())
}

#[test]
fn every_type_reads_back_as_it_was_written() {
    let columns: Vec<_> = KINDS.split_whitespace().map(|kind| Column::new(kind, kind.parse().unwrap())).collect();
    let (schema, layout) = (arrow_schema(&columns), Layout { columns, time: None });
    let mut encodings = std::collections::BTreeSet::new();
    for seed in 0..120 {
        let mut random = Rng::with_seed(seed);
        let longest = if seed == 0 { 70_000 } else { [3, 300, 300, 3000][random.usize(..4)] };
        let batch = |random: &mut Rng| {
            let (skipped, rows) = (random.usize(..11), random.usize(longest / 2..=longest));
            let arrays = layout.columns.iter().map(|column| array(random, &column.kind, skipped + rows + 2)).collect();
            RecordBatch::try_new(schema.clone(), arrays).unwrap().slice(skipped, rows)
        };
        let batches: Vec<_> = (0..1 + seed % 3).map(|_| batch(&mut random)).collect();
        let partition = Split::new(batches.clone(), &layout).unwrap().groups[0].0;
        let (bytes, _) = encode(&batches, &layout, partition, "f".into()).unwrap();

        let reader = ParquetRecordBatchReaderBuilder::try_new(bytes).unwrap();
        encodings.extend(reader.metadata().row_group(0).columns().iter().flat_map(|column| column.encodings()));
        let read = reader.with_batch_size(1 << 20).build().unwrap().next().unwrap().unwrap();
        for (column, written) in layout.columns.iter().zip(concat_batches(&schema, &batches).unwrap().columns()) {
            let nanos = read.column_by_name(&format!("{}__ns", column.name));
            let restored = restore(&column.kind, read.column_by_name(&column.name).unwrap(), nanos).unwrap();
            assert!(restored.to_data() == written.to_data(), "seed {seed}: {} differs", column.name);
        }
    }
    use Encoding::*;
    assert_eq!(encodings, [PLAIN, RLE, DELTA_BINARY_PACKED, DELTA_LENGTH_BYTE_ARRAY, RLE_DICTIONARY].into());
}
