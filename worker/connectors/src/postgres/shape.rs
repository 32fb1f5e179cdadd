//! How each of PostgreSQL's types is selected, and read from a binary COPY.

use tokio_postgres::types::{Kind, Type};
use weir_crds::ColumnType;
use weir_formats::{Datum, Field, Reason, Time};

/// PostgreSQL counts from 2000-01-01.
const EPOCH_DAYS: i128 = 10_957;
const DAY_MICROS: i128 = 86_400_000_000;

/// How a value is written in a binary COPY.
#[derive(Clone, Copy)]
pub enum Shape {
    Boolean,
    Whole,
    Real,
    Float,
    Text,
    Json,
    Bytes,
    Guid,
    Timestamp(Time),
    Date,
    TimeOfDay,
    Interval,
}

/// The expression that selects a column, and what comes of it. The server spells any type that Weir does not know.
pub fn selecting(column: &str, kind: &Type, wanted: &ColumnType) -> (String, Shape) {
    let shape = match *kind {
        Type::BOOL => Shape::Boolean,
        Type::INT2 | Type::INT4 | Type::INT8 => Shape::Whole,
        Type::FLOAT4 => Shape::Real,
        Type::FLOAT8 => Shape::Float,
        Type::TEXT | Type::VARCHAR | Type::BPCHAR | Type::NAME => Shape::Text,
        Type::BYTEA => Shape::Bytes,
        Type::UUID => Shape::Guid,
        Type::TIMESTAMPTZ => Shape::Timestamp(Time::Instant),
        Type::TIMESTAMP => Shape::Timestamp(Time::Local),
        Type::DATE => Shape::Date,
        Type::TIME => Shape::TimeOfDay,
        Type::INTERVAL if !matches!(wanted, ColumnType::String | ColumnType::Symbol) => Shape::Interval,
        Type::JSON | Type::JSONB => return (format!("{column}::text"), Shape::Json),
        _ if let Kind::Array(item) = kind.kind() => {
            let flat = |item| {
                let items = format!("to_json(ARRAY(SELECT {item} FROM unnest({column}) AS item))");
                format!("CASE WHEN array_ndims({column}) = 1 THEN {items} ELSE to_json({column}) END::text")
            };
            let respelt = respelt("item", item, wanted.item());
            return (respelt.map_or_else(|| format!("to_json({column})::text"), flat), Shape::Json);
        }
        _ => return (format!("{}::text", respelt(column, kind, wanted).as_deref().unwrap_or(column)), Shape::Text),
    };
    (column.into(), shape)
}

/// `modifier` has a numeric's precision and scale. One with none may have any number of digits, so it is text.
pub fn holder_of(kind: &Type, modifier: i32) -> ColumnType {
    match *base_of(kind) {
        Type::BOOL => ColumnType::Boolean,
        Type::INT2 => ColumnType::Short,
        Type::INT4 => ColumnType::Int,
        Type::INT8 | Type::OID => ColumnType::Long,
        Type::FLOAT4 => ColumnType::Real,
        Type::FLOAT8 => ColumnType::Float,
        Type::BYTEA => ColumnType::Binary,
        Type::UUID => ColumnType::Guid,
        Type::TIMESTAMP | Type::TIMESTAMPTZ => ColumnType::Datetime,
        Type::DATE => ColumnType::Date,
        Type::TIME => ColumnType::Timespan,
        Type::MONEY => ColumnType::Decimal { precision: 22, scale: 3 },
        Type::NUMERIC
            if let (precision @ 1..=38, scale) = ((modifier - 4) >> 16, (modifier - 4) & 0xffff)
                && scale <= precision =>
        {
            ColumnType::Decimal { precision: precision as u8, scale: scale as u8 }
        }
        _ if let Kind::Array(item) = kind.kind()
            && *base_of(item) != Type::BYTEA =>
        {
            ColumnType::List(holder_of(item, modifier).into())
        }
        _ if let Kind::Enum(_) = kind.kind() => ColumnType::Symbol,
        _ => ColumnType::String,
    }
}

pub fn base_of(kind: &Type) -> &Type {
    if let Kind::Domain(base) = kind.kind() { base_of(base) } else { kind }
}

/// The expression for a value whose own text the column would misread, or not read.
fn respelt(value: &str, kind: &Type, wanted: &ColumnType) -> Option<String> {
    match (base_of(kind), wanted) {
        (&Type::MONEY, _) => Some(format!("{value}::numeric")),
        (
            &Type::INT2 | &Type::INT4 | &Type::INT8 | &Type::NUMERIC | &Type::FLOAT4 | &Type::FLOAT8,
            ColumnType::Byte,
        ) => Some(format!(
            "CASE WHEN {value} IN (SELECT generate_series(0, 255)) THEN lpad(to_hex({value}::int), 2, '0') \
                 ELSE {value}::text END"
        )),
        (&Type::INTERVAL, ColumnType::Timespan) => Some(format!(
            "CASE WHEN date_trunc('month', {value}) <> '0' THEN {value}::text WHEN {value} < '0' \
             THEN '-PT' || -extract(epoch FROM {value}) || 'S' ELSE 'PT' || extract(epoch FROM {value}) || 'S' END"
        )),
        _ => None,
    }
}

impl Shape {
    #[inline(always)]
    pub fn field(self, bytes: &[u8]) -> Result<Field<'_>, Reason> {
        let whole = |bytes: &[u8]| match *bytes {
            [a, b, c, d, e, f, g, h] => Ok(i64::from_be_bytes([a, b, c, d, e, f, g, h])),
            [a, b, c, d] => Ok(i32::from_be_bytes([a, b, c, d]).into()),
            [a, b] => Ok(i16::from_be_bytes([a, b]).into()),
            _ => Err(MISSHAPEN),
        };
        let infinite = |count: i64| Field::Text(if count < 0 { &b"-infinity"[..] } else { b"infinity" }.into());
        Ok(Field::Value(match self {
            Self::Text => return Ok(Field::Text(bytes.into())),
            Self::Json => return Ok(Field::Json(bytes.into())),
            Self::Bytes => return Ok(Field::Bytes(bytes)),
            Self::Boolean => Datum::Boolean(bytes == [1]),
            Self::Whole => Datum::Whole(whole(bytes)?),
            Self::Real => Datum::Real(f32::from_bits(whole(bytes)? as u32)),
            Self::Float => Datum::Float(f64::from_bits(whole(bytes)? as u64)),
            Self::Guid => Datum::Guid(u128::from_be_bytes(bytes.try_into().map_err(|_| MISSHAPEN)?)),
            Self::Timestamp(time) => match whole(bytes)? {
                count @ (i64::MIN | i64::MAX) => return Ok(infinite(count)),
                micros => Datum::Time(time, i128::from(micros) + EPOCH_DAYS * DAY_MICROS, 1000),
            },
            Self::Date => match whole(bytes)? {
                count if count.abs() >= i32::MAX.into() => return Ok(infinite(count)),
                days => Datum::Time(Time::Day, i128::from(days) + EPOCH_DAYS, 1000 * DAY_MICROS as i64),
            },
            Self::TimeOfDay => Datum::Time(Time::Length, whole(bytes)?.into(), 1000),
            Self::Interval if bytes.len() != 16 => return Err(MISSHAPEN),
            Self::Interval => match (whole(&bytes[..8])?, whole(&bytes[8..12])?, whole(&bytes[12..])?) {
                (micros, days, 0) => {
                    Datum::Time(Time::Length, i128::from(micros) + i128::from(days) * DAY_MICROS, 1000)
                }
                (micros, days, months) => {
                    return Ok(Field::Text(
                        format!("{months} months, {days} days and {micros} microseconds").into_bytes().into(),
                    ));
                }
            },
        }))
    }
}

pub const MISSHAPEN: Reason = Reason::Borrowed("is not in COPY's binary form");
