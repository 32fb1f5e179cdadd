//! Rows as bytes, to be keys or to be kept one by one. They are stored, so unlike Arrow's row format they never change.
//!
//! A value is a byte that is 0 for null. After a 1 comes a number's own bytes; or a length of four bytes, and then text,
//! or a list's items each with such a length.

use std::sync::Arc;

use anyhow::{Context, Result};
use arrow::{
    array::{Array, ArrayData, ArrayRef, AsArray, BooleanArray, make_array},
    buffer::{Buffer, MutableBuffer, NullBuffer},
    datatypes::DataType,
};

pub struct Packed {
    bytes: Vec<u8>,
    /// Where each row starts, and then where the last one ends.
    starts: Vec<usize>,
}

enum Values<'a> {
    Fixed(Buffer, usize),
    Bits(&'a BooleanArray),
    Bytes(&'a [i32], &'a [u8]),
    List(&'a [i32], Packed),
}

fn put_sized(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend((bytes.len() as u32).to_le_bytes());
    out.extend_from_slice(bytes);
}

fn take_sized<'a>(from: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u32::from_le_bytes(*from.split_off(..4)?.as_array()?);
    from.split_off(..length as usize)
}

impl<'a> Values<'a> {
    fn of(array: &'a ArrayRef) -> Result<Self> {
        Ok(match array.data_type() {
            DataType::Boolean => Self::Bits(array.as_boolean()),
            DataType::Utf8 => Self::Bytes(array.as_string::<i32>().offsets(), array.as_string::<i32>().values()),
            DataType::Binary => Self::Bytes(array.as_binary::<i32>().offsets(), array.as_binary::<i32>().values()),
            DataType::List(_) => {
                let (offsets, items) = (array.as_list::<i32>().offsets(), array.as_list::<i32>().values());
                let items = items.slice(offsets[0] as usize, (offsets[array.len()] - offsets[0]) as usize);
                Self::List(offsets, Packed::new(items.len(), &[items])?)
            }
            kind => {
                let (width, data) = (kind.primitive_width().context("no column has this type")?, array.to_data());
                Self::Fixed(data.buffers()[0].slice(data.offset() * width), width)
            }
        })
    }

    #[inline]
    fn put(&self, row: usize, out: &mut Vec<u8>) {
        match self {
            Self::Fixed(bytes, width) => out.extend_from_slice(&bytes[row * width..][..*width]),
            Self::Bits(bits) => out.push(bits.value(row).into()),
            Self::Bytes(offsets, bytes) => put_sized(out, &bytes[offsets[row] as usize..offsets[row + 1] as usize]),
            Self::List(offsets, items) => {
                let mut list = Vec::new();
                (offsets[row]..offsets[row + 1])
                    .for_each(|item| put_sized(&mut list, items.row((item - offsets[0]) as usize)));
                put_sized(out, &list);
            }
        }
    }
}

impl Packed {
    pub fn new(rows: usize, columns: &[ArrayRef]) -> Result<Self> {
        let values: Vec<_> = columns.iter().map(|it| Ok((Values::of(it)?, it.nulls()))).collect::<Result<_>>()?;
        let (mut bytes, mut starts) = (Vec::with_capacity(12 * rows * columns.len()), Vec::with_capacity(rows + 1));
        starts.push(0);
        for row in 0..rows {
            for (values, nulls) in &values {
                let is_valid = nulls.is_none_or(|nulls| nulls.is_valid(row));
                bytes.push(is_valid.into());
                if is_valid {
                    values.put(row, &mut bytes);
                }
            }
            starts.push(bytes.len());
        }
        Ok(Self { bytes, starts })
    }

    /// Of the columns at these places.
    pub fn of(batch: &arrow::array::RecordBatch, places: &[usize]) -> Result<Self> {
        Self::new(batch.num_rows(), &places.iter().map(|place| batch.column(*place).clone()).collect::<Vec<_>>())
    }

    #[inline]
    pub fn row(&self, row: usize) -> &[u8] {
        &self.bytes[self.starts[row]..self.starts[row + 1]]
    }

    pub fn rows(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.starts.windows(2).map(|ends| &self.bytes[ends[0]..ends[1]])
    }
}

/// The columns of packed rows. A row of no bytes is all nulls.
pub fn unpack<'a>(kinds: impl IntoIterator<Item = &'a DataType>, mut rows: Vec<&[u8]>) -> Result<Vec<ArrayRef>> {
    kinds.into_iter().map(|kind| unpack_next(kind, &mut rows)).collect()
}

fn unpack_next(kind: &DataType, rows: &mut [&[u8]]) -> Result<ArrayRef> {
    let width = kind.primitive_width().or((*kind == DataType::Boolean).then_some(1));
    let cells = rows.iter_mut().map(|row| match (row.split_off_first(), width) {
        (Some(1), Some(width)) => row.split_off(..width),
        (Some(1), None) => take_sized(row),
        _ => None,
    });
    let cells: Vec<_> = cells.collect();
    let data = ArrayData::builder(kind.clone()).len(cells.len());
    let data = data.nulls(Some(cells.iter().map(Option::is_some).collect::<NullBuffer>()));
    let (mut bytes, mut offsets) = (MutableBuffer::new(0), vec![0i32]);
    let data = match (kind, width) {
        (DataType::Boolean, _) => {
            return Ok(Arc::new(cells.iter().map(|cell| cell.map(|it| it[0] == 1)).collect::<BooleanArray>()));
        }
        (_, Some(width)) => {
            cells.iter().for_each(|cell| bytes.extend_from_slice(cell.unwrap_or(&[0u8; 32][..width])));
            data.add_buffer(bytes.into())
        }
        (DataType::List(item), _) => {
            let mut items = Vec::new();
            for mut list in cells.iter().map(|cell| cell.unwrap_or_default()) {
                items.extend(std::iter::from_fn(|| take_sized(&mut list)));
                offsets.push(items.len().try_into()?);
            }
            data.add_buffer(offsets.into()).add_child_data(unpack_next(item.data_type(), &mut items)?.to_data())
        }
        _ => {
            for cell in &cells {
                bytes.extend_from_slice(cell.unwrap_or_default());
                offsets.push(bytes.len().try_into()?);
            }
            data.add_buffer(offsets.into()).add_buffer(bytes.into())
        }
    };
    Ok(make_array(data.build()?))
}

#[cfg(test)]
mod tests {
    use arrow::{
        array::{Decimal128Array, Int16Array, ListArray, StringArray},
        datatypes::Float64Type,
    };

    use super::*;

    #[test]
    fn rows_come_back_as_they_were_and_their_bytes_never_change() -> Result<()> {
        let lists = [Some(vec![Some(9.0)]), Some(vec![Some(1.5), None]), None, Some(vec![])];
        let columns: [ArrayRef; 5] = [
            Arc::new(Int16Array::from(vec![Some(9), Some(258), None, Some(0)])),
            Arc::new(StringArray::from(vec![Some("x"), Some("é"), None, Some("")])),
            Arc::new(BooleanArray::from(vec![None, Some(true), None, Some(false)])),
            Arc::new(ListArray::from_iter_primitive::<Float64Type, _, _>(lists)),
            Arc::new(Decimal128Array::from(vec![Some(9), None, None, Some(-1)])),
        ];
        let columns = columns.map(|column| column.slice(1, 3));
        let packed = Packed::new(3, &columns)?;
        assert_eq!(unpack(columns.iter().map(|it| it.data_type()), packed.rows().collect())?, columns);
        assert_eq!(Packed::new(3, &columns[..3])?.row(0), [1, 2, 1, 1, 2, 0, 0, 0, 0xc3, 0xa9, 1, 1]);
        Ok(())
    }
}
