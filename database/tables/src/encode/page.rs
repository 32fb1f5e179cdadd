//! An array as Parquet sees it: levels that say where the nulls and lists are, and the values that are not null.

use arrow::{
    array::{Array, ArrayRef, AsArray, BinaryArray, BooleanArray, ListArray},
    buffer::{Buffer, ScalarBuffer},
    compute::{cast, filter},
    datatypes::*,
};
use parquet::{
    basic::Type,
    errors::{ParquetError, Result},
    schema::types::ColumnDescriptor,
};

use super::packing::{packed_run, varint};

pub struct Page {
    /// Encoded, as they start a data page.
    pub levels: Vec<u8>,
    pub level_count: usize,
    pub values: Values,
}

pub enum Values {
    /// Integers, or the bits of floats.
    Words(ScalarBuffer<i64>),
    /// Value `n` is `bytes[offsets[n]..offsets[n + 1]]`.
    Texts { offsets: ScalarBuffer<i32>, bytes: Buffer },
    /// Already in the PLAIN encoding.
    Plain(Vec<u8>),
}

impl Values {
    /// How many there are, if they are of a kind that a dictionary could hold.
    pub fn count(&self) -> usize {
        match self {
            Self::Words(words) => words.len(),
            Self::Texts { offsets, .. } => offsets.len() - 1,
            Self::Plain(_) => 0,
        }
    }
}

impl Page {
    pub fn new(array: &ArrayRef, column: &ColumnDescriptor) -> Result<Self> {
        let (mut levels, mut level_count, mut items) = (Vec::new(), array.len(), array.clone());
        match (array.as_list_opt(), array.nulls()) {
            (Some(lists), _) => (level_count, items) = list_levels(lists, &mut levels)?,
            // A validity bitmap is a bit-packed run of one-bit levels already.
            (None, Some(nulls)) => with_length(&mut levels, |out| {
                varint((nulls.len().div_ceil(8) as u64) << 1 | 1, out);
                out.extend_from_slice(&nulls.inner().sliced()[..nulls.len().div_ceil(8)]);
            }),
            (None, None) => with_length(&mut levels, |out| {
                varint((array.len() as u64) << 1, out);
                out.push(1);
            }),
        }
        Ok(Self { levels, level_count, values: values(&items, column)? })
    }
}

fn with_length(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.extend([0; 4]);
    write(out);
    let length = (out.len() - start - 4) as u32;
    out[start..start + 4].copy_from_slice(&length.to_le_bytes());
}

/// Gives the number of levels, and the items of the lists that are not null.
fn list_levels(lists: &ListArray, out: &mut Vec<u8>) -> Result<(usize, ArrayRef)> {
    const NULL_LIST: u32 = 0;
    const EMPTY_LIST: u32 = 1;
    const NULL_ITEM: u32 = 2;
    let (first, last) = (lists.value_offsets()[0] as usize, lists.value_offsets()[lists.len()] as usize);
    let (mut repetitions, mut definitions, mut kept) = (Vec::new(), Vec::new(), Vec::new());
    for (row, ends) in lists.value_offsets().windows(2).enumerate() {
        let items = ends[0] as usize..ends[1] as usize;
        kept.extend(items.clone().map(|_| lists.is_valid(row)));
        if lists.is_null(row) || items.is_empty() {
            repetitions.push(0);
            definitions.push(if lists.is_null(row) { NULL_LIST } else { EMPTY_LIST });
        } else {
            repetitions.extend(items.clone().map(|item| u32::from(item > items.start)));
            definitions.extend(items.map(|item| NULL_ITEM + u32::from(lists.values().is_valid(item))));
        }
    }
    with_length(out, |out| packed_run(&repetitions, 1, out));
    with_length(out, |out| packed_run(&definitions, 2, out));
    Ok((definitions.len(), filter(&lists.values().slice(first, last - first), &BooleanArray::from(kept))?))
}

fn without_nulls(array: &ArrayRef) -> Result<ArrayRef> {
    Ok(match array.nulls().filter(|nulls| nulls.null_count() > 0) {
        Some(nulls) => filter(array, &BooleanArray::new(nulls.inner().clone(), None))?,
        None => array.clone(),
    })
}

fn values(array: &ArrayRef, column: &ColumnDescriptor) -> Result<Values> {
    fn words<T: ArrowNativeType>(array: &ArrayRef) -> ScalarBuffer<T> {
        let data = array.to_data();
        ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
    }
    fn widened<T: ArrowNativeType>(array: &ArrayRef, widen: impl Fn(T) -> i64) -> Values {
        Values::Words(words(array).iter().copied().map(widen).collect::<Vec<_>>().into())
    }
    if column.physical_type() == Type::BYTE_ARRAY {
        return texts(&cast(array, &DataType::Binary)?);
    }
    let array = &without_nulls(array)?;
    Ok(match (array.data_type().primitive_width(), column.physical_type()) {
        (_, Type::BOOLEAN) => Values::Plain(array.as_boolean().values().sliced()[..array.len().div_ceil(8)].to_vec()),
        (Some(16), Type::FIXED_LEN_BYTE_ARRAY) => {
            let (decimals, length) = (words::<i128>(array), column.type_length() as usize);
            Values::Plain(decimals.iter().flat_map(|value| value.to_be_bytes().into_iter().skip(16 - length)).collect())
        }
        (Some(16), _) => widened(array, |value: i128| value as i64),
        (Some(8), _) => Values::Words(words(array)),
        (Some(4), _) => widened::<i32>(array, i64::from),
        (Some(2), _) => widened::<i16>(array, i64::from),
        _ => return Err(ParquetError::NYI(format!("a column of {}", array.data_type()))),
    })
}

fn texts(array: &ArrayRef) -> Result<Values> {
    let binary: &BinaryArray = array.as_binary();
    let (all, bytes) = (binary.offsets().inner(), binary.values().clone());
    let Some(nulls) = binary.nulls().filter(|nulls| nulls.null_count() > 0) else {
        return Ok(Values::Texts { offsets: all.clone(), bytes });
    };
    // A null takes no bytes, as a rule, so it is enough to drop its offset.
    let (mut offsets, mut total) = (Vec::with_capacity(all.len()), 0);
    offsets.push(all[0]);
    for row in nulls.valid_indices() {
        total += all[row + 1] - all[row];
        offsets.push(all[row + 1]);
    }
    if total == all[binary.len()] - all[0] {
        Ok(Values::Texts { offsets: offsets.into(), bytes })
    } else {
        texts(&without_nulls(array)?)
    }
}
