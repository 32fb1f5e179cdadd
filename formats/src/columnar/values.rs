//! Reads any Arrow array a value at a time.

use arrow::{
    array::{Array, ArrayRef, AsArray},
    buffer::{Buffer, NullBuffer, OffsetBuffer},
    compute::{CastOptions, cast_with_options},
    datatypes::*,
    error::ArrowError,
};
use weir_crds::ColumnType;

use crate::{
    record::{Datum, Reason, Time},
    value::Span,
};

const DAY: i64 = 86_400_000_000_000;

type Reader = Box<dyn Fn(usize) -> Datum<'static>>;

pub struct Values {
    nulls: Option<NullBuffer>,
    /// What the spans of its values lie in.
    pub text: Buffer,
    shape: Shape,
}

enum Shape {
    Simple(Reader),
    List(OffsetBuffer<i32>, Box<Values>),
    Map(OffsetBuffer<i32>, Box<[Values; 2]>),
    Struct(Vec<(String, Values)>),
}

/// The type with no dictionary, view or wide offsets at its top; or why no column can take it.
pub fn plain(kind: &DataType) -> Result<DataType, String> {
    use DataType::*;
    Ok(match kind {
        Dictionary(_, values) => plain(values)?,
        RunEndEncoded(_, values) => plain(values.data_type())?,
        LargeUtf8 | Utf8View => Utf8,
        LargeBinary | BinaryView | FixedSizeBinary(_) => Binary,
        Int8 | Int16 | Int32 | UInt8 | UInt16 | UInt32 => Int64,
        Float16 => Float32,
        Decimal32(precision, scale) | Decimal64(precision, scale) => Decimal128(*precision, *scale),
        Decimal128(_, ..0) | Decimal256(_, ..0) | Interval(_) | Union(..) => return Err(kind.to_string()),
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) | FixedSizeList(item, _) => {
            plain(item.data_type()).map(|_| List(item.clone()))?
        }
        Map(entry, _) => plain(entry.data_type()).map(|_| kind.clone())?,
        Struct(fields) => {
            fields.iter().try_for_each(|field| plain(field.data_type()).map(drop)).map(|()| kind.clone())?
        }
        other => other.clone(),
    })
}

fn numbers<T: ArrowPrimitiveType>(array: &dyn Array, datum: impl Fn(T::Native) -> Datum<'static> + 'static) -> Shape {
    let values = array.as_primitive::<T>().values().clone();
    Shape::Simple(Box::new(move |row| datum(values[row])))
}

fn spans(offsets: &OffsetBuffer<i32>, datum: fn(Span) -> Datum<'static>) -> Shape {
    let offsets = offsets.clone();
    Shape::Simple(Box::new(move |row| datum(Span::new(offsets[row] as usize, offsets[row + 1] as usize))))
}

pub fn nanos_in(unit: &TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    }
}

impl Values {
    /// `zoneless` is what a timestamp with no zone is taken for.
    pub fn of(array: &dyn Array, zoneless: Time) -> Result<Self, ArrowError> {
        let exactly = CastOptions { safe: false, ..Default::default() };
        let array = cast_with_options(array, &plain(array.data_type()).map_err(ArrowError::CastError)?, &exactly)?;
        let inner = |array: &ArrayRef| Self::of(array, zoneless);
        let time = |time: Time, unit: i64| {
            let width = array.data_type().primitive_width();
            let counts =
                cast_with_options(&array, &if width == Some(4) { DataType::Int32 } else { DataType::Int64 }, &exactly)?;
            let counts = cast_with_options(&counts, &DataType::Int64, &exactly)?;
            Ok::<_, ArrowError>(numbers::<Int64Type>(&counts, move |count| Datum::Time(time, count.into(), unit)))
        };
        let mut text = Buffer::default();
        let shape = match array.data_type() {
            DataType::Boolean => {
                let bits = array.as_boolean().values().clone();
                Shape::Simple(Box::new(move |row| Datum::Boolean(bits.value(row))))
            }
            DataType::Int64 => numbers::<Int64Type>(&array, Datum::Whole),
            DataType::UInt64 => numbers::<UInt64Type>(&array, |value| {
                value.try_into().map_or(Datum::Decimal(value.into(), 0), Datum::Whole)
            }),
            DataType::Float32 => numbers::<Float32Type>(&array, Datum::Real),
            DataType::Float64 => numbers::<Float64Type>(&array, Datum::Float),
            &DataType::Decimal128(_, scale) => {
                numbers::<Decimal128Type>(&array, move |it| Datum::Decimal(it, scale as u8))
            }
            &DataType::Decimal256(_, scale) => {
                text = array.as_primitive::<Decimal256Type>().values().iter().flat_map(|it| it.to_be_bytes()).collect();
                Shape::Simple(Box::new(move |row| Datum::LongDecimal(Span::new(32 * row, 32 * row + 32), scale as u8)))
            }
            DataType::Timestamp(unit, zone) => {
                time(if zone.is_some() { Time::Instant } else { zoneless }, nanos_in(unit))?
            }
            DataType::Time32(unit) | DataType::Time64(unit) | DataType::Duration(unit) => {
                time(Time::Length, nanos_in(unit))?
            }
            DataType::Date32 => time(Time::Day, DAY)?,
            DataType::Date64 => time(Time::Local, 1_000_000)?,
            DataType::Utf8 => {
                text = array.as_string::<i32>().values().clone();
                spans(array.as_string::<i32>().offsets(), Datum::Text)
            }
            DataType::Binary => {
                text = array.as_binary::<i32>().values().clone();
                spans(array.as_binary::<i32>().offsets(), Datum::Bytes)
            }
            DataType::List(_) => {
                // The items of a slice's neighbours are not converted along with its own.
                let (offsets, items) = (array.as_list::<i32>().offsets(), array.as_list::<i32>().values());
                let items = items.slice(offsets[0] as usize, (offsets[array.len()] - offsets[0]) as usize);
                Shape::List(OffsetBuffer::from_lengths(offsets.lengths()), inner(&items)?.into())
            }
            DataType::Map(..) => {
                let map = array.as_map();
                Shape::Map(map.offsets().clone(), [inner(map.keys())?, inner(map.values())?].into())
            }
            DataType::Struct(fields) => {
                let fields = fields.iter().zip(array.as_struct().columns());
                Shape::Struct(
                    fields
                        .map(|(field, it)| Ok((field.name().clone(), inner(it)?)))
                        .collect::<Result<_, ArrowError>>()?,
                )
            }
            _ => Shape::Simple(Box::new(|_| Datum::Null)),
        };
        Ok(Self { nulls: array.logical_nulls(), text, shape })
    }

    /// `None` for a value that has parts.
    #[inline(always)]
    pub fn get(&self, row: usize) -> Option<Datum<'static>> {
        match &self.shape {
            _ if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) => Some(Datum::Null),
            Shape::Simple(read) => Some(read(row)),
            _ => None,
        }
    }

    pub fn write_json(&self, row: usize, items: &ColumnType, out: &mut Vec<u8>) -> Result<(), Reason> {
        let within = |offsets: &OffsetBuffer<i32>| offsets[row] as usize..offsets[row + 1] as usize;
        let (marks, parts) = match (self.get(row), &self.shape) {
            (Some(datum), _) => return datum.write_json(items, &self.text, out),
            (_, Shape::List(offsets, _)) => (b"[]", within(offsets)),
            (_, Shape::Map(offsets, _)) => (b"{}", within(offsets)),
            (_, Shape::Struct(fields)) => (b"{}", 0..fields.len()),
            (_, Shape::Simple(_)) => return Ok(()),
        };
        out.push(marks[0]);
        for part in parts.clone() {
            out.extend((part > parts.start).then_some(b','));
            let (key, values, row) = match &self.shape {
                Shape::List(_, values) => (None, &**values, part),
                Shape::Map(_, entries) => (Some(entries[0].as_key(part)?), &entries[1], part),
                Shape::Struct(fields) => (Some(fields[part].0.clone()), &fields[part].1, row),
                Shape::Simple(_) => break,
            };
            if let Some(key) = key {
                Datum::Named(&key, 0).write_json(&ColumnType::String, &[], out)?;
                out.push(b':');
            }
            values.write_json(row, items, out)?;
        }
        out.push(marks[1]);
        Ok(())
    }

    fn as_key(&self, row: usize) -> Result<String, Reason> {
        let mut json = Vec::new();
        self.write_json(row, &ColumnType::String, &mut json)?;
        Ok(serde_json::from_slice(&json).unwrap_or_else(|_| String::from_utf8_lossy(&json).into()))
    }
}
