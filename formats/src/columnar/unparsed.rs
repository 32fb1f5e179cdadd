//! Whole arrays that a column can take without a parser's looking at each value.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, StringArray},
    compute::{CastOptions, cast_with_options},
    datatypes::{DataType, Date32Type, Int64Type, TimestampNanosecondType},
};
use weir_crds::{Column, ColumnType};

use super::{plain, values::nanos_in};
use crate::{
    arrow_type,
    record::{self, Datum},
};

/// The values as the column holds them, where a glance at them all shows that each fits as it is.
pub fn without_parsing(array: &ArrayRef, column: &Column) -> Option<ArrayRef> {
    use ColumnType::*;
    let kind = arrow_type(&column.kind);
    let cast = |array: &ArrayRef, to: &DataType| {
        cast_with_options(array, to, &CastOptions { safe: false, ..Default::default() }).ok()
    };
    match (&plain(array.data_type()).ok()?, &column.kind) {
        (_, Boolean | Real | Float | Binary | Timestamp | Timespan) if *array.data_type() == kind => {
            Some(array.clone())
        }
        (DataType::Int64, Short | Int | Long) | (DataType::Utf8, String) => cast(array, &kind),
        (DataType::Int64, Float) | (DataType::Float64, Short | Int | Long) => {
            cast(array, &kind).filter(|changed| cast(changed, array.data_type()).as_ref() == Some(array))
        }
        (DataType::Utf8, Symbol) => cast(array, &kind).filter(|texts| are_tidy(texts.as_string())),
        (DataType::Date32, Date) => cast(array, &kind).filter(|days| {
            let fits = |day: &i32| Datum::Time(record::Time::Day, (*day).into(), 0).bits_as(&Date).is_some();
            days.as_primitive::<Date32Type>().values().iter().all(fits)
        }),
        (DataType::Timestamp(unit, zone), Timestamp)
            if array.data_type().is_temporal() && (zone.is_some() || column.timezone.is_none()) =>
        {
            let nanos = cast(array, &DataType::Int64)?
                .as_primitive::<Int64Type>()
                .try_unary::<_, TimestampNanosecondType, _>(|count| count.checked_mul(nanos_in(unit)).ok_or(()));
            Some(Arc::new(nanos.ok()?.with_data_type(kind)))
        }
        _ => None,
    }
}

/// A symbol is not empty, and has no space at either end.
fn are_tidy(texts: &StringArray) -> bool {
    let (ends, bytes) = (texts.value_offsets(), texts.value_data());
    let empty = ends.iter().zip(&ends[1..]).filter(|(start, end)| start == end).count();
    let has_blanks =
        bytes[ends[0] as usize..ends[texts.len()] as usize].iter().fold(false, |any, byte| any | (*byte <= b' '));
    let null_bytes =
        texts.nulls().map_or(0, |nulls| (!nulls.inner()).set_indices().map(|row| texts.value_length(row)).sum());
    (!has_blanks && empty == texts.null_count() && null_bytes == 0)
        || texts.iter().flatten().all(|text| !text.is_empty() && text.trim_ascii().len() == text.len())
}
