//! Each column type as the nearest plain Delta type, and back.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, Int32Array, ListArray, PrimitiveArray},
    compute::cast,
    datatypes::*,
    error::ArrowError,
};
use serde_json::{Value, json};
use weir_crds::ColumnType;
use weir_formats::{arrow_type, list_of};

/// Delta's timestamps are microseconds. A column with this after its name holds the nanoseconds left over.
pub const NANOS_SUFFIX: &str = "__ns";

/// The type that a column is stored as.
pub fn stored_kind(kind: &ColumnType) -> ColumnType {
    match kind {
        ColumnType::Timestamp => ColumnType::Datetime,
        ColumnType::Timespan => ColumnType::Long,
        ColumnType::Minute | ColumnType::Second | ColumnType::Time => ColumnType::Int,
        ColumnType::List(item) => ColumnType::List(Box::new(stored_kind(item))),
        other => other.clone(),
    }
}

/// The type of a column's companion, if it has one.
pub fn nanos_kind(kind: &ColumnType) -> Option<ColumnType> {
    match kind {
        ColumnType::Timestamp => Some(ColumnType::Int),
        ColumnType::List(item) => Some(ColumnType::List(Box::new(nanos_kind(item)?))),
        _ => None,
    }
}

pub fn delta_type(kind: &ColumnType) -> Value {
    use ColumnType::*;
    json!(match kind {
        Boolean => "boolean",
        Byte | Short => "short",
        Int | Minute | Second | Time => "integer",
        Long | Timespan => "long",
        Real => "float",
        Float => "double",
        Guid | Char | Symbol | String => "string",
        Binary => "binary",
        Timestamp | Datetime => "timestamp",
        Month | Date => "date",
        Decimal { .. } => return json!(kind.to_string()),
        List(item) => return json!({"type": "array", "elementType": delta_type(item), "containsNull": true}),
    })
}

fn with_items(list: &ListArray, items: ArrayRef) -> Result<ArrayRef, ArrowError> {
    let field = list_of(items.data_type().clone());
    Ok(Arc::new(ListArray::try_new(field, list.offsets().clone(), items, list.nulls().cloned())?))
}

/// The stored form of a column, and its companion if it has one.
pub fn store(kind: &ColumnType, array: &ArrayRef) -> Result<(ArrayRef, Option<ArrayRef>), ArrowError> {
    Ok(match kind {
        ColumnType::Timestamp => {
            let times = array.as_primitive::<TimestampNanosecondType>();
            let micros = times.unary::<_, TimestampMicrosecondType>(|nanos| nanos.div_euclid(1000));
            let left = times
                .values()
                .iter()
                .zip(micros.values())
                .map(|(nanos, micros)| nanos.wrapping_sub(micros.wrapping_mul(1000)) as i32);
            let left = Int32Array::from(left.collect::<Vec<_>>());
            (Arc::new(micros.with_timezone("UTC")), Some(Arc::new(left)))
        }
        ColumnType::Minute => {
            (Arc::new(array.as_primitive::<Time32SecondType>().unary::<_, Int32Type>(|seconds| seconds / 60)), None)
        }
        ColumnType::List(item) => {
            let list = array.as_list();
            let (items, nanos) = store(item, list.values())?;
            (with_items(list, items)?, nanos.map(|nanos| with_items(list, nanos)).transpose()?)
        }
        _ => (cast(array, &arrow_type(&stored_kind(kind)))?, None),
    })
}

/// Undoes [`store`]. A companion that is absent or null counts as zero, as in a file that another engine wrote.
pub fn restore(kind: &ColumnType, array: &ArrayRef, nanos: Option<&ArrayRef>) -> Result<ArrayRef, ArrowError> {
    match kind {
        ColumnType::Timestamp => {
            let micros = array.as_primitive::<TimestampMicrosecondType>();
            let left = nanos.map(|nanos| nanos.as_primitive::<Int32Type>()).filter(|left| left.len() == micros.len());
            let mut fits = true;
            let mut fold = |row: usize, micros: i64| {
                let left = left.filter(|left| left.is_valid(row)).map_or(0, |left| left.value(row));
                let nanos = i128::from(micros) * 1000 + i128::from(left);
                fits &= i64::try_from(nanos).is_ok() || array.is_null(row);
                nanos as i64
            };
            let times: Vec<i64> = micros.values().iter().enumerate().map(|(row, micros)| fold(row, *micros)).collect();
            if !fits {
                return Err(ArrowError::ComputeError("a stored timestamp lies outside 1678 to 2261".into()));
            }
            let times = PrimitiveArray::<TimestampNanosecondType>::try_new(times.into(), micros.nulls().cloned())?;
            Ok(Arc::new(times.with_timezone("UTC")))
        }
        ColumnType::Minute => Ok(Arc::new(
            array.as_primitive::<Int32Type>().unary::<_, Time32SecondType>(|minutes| minutes.wrapping_mul(60)),
        )),
        ColumnType::List(item) => {
            let list = array.as_list();
            with_items(list, restore(item, list.values(), nanos.map(|nanos| nanos.as_list::<i32>().values()))?)
        }
        _ => cast(array, &arrow_type(kind)),
    }
}
