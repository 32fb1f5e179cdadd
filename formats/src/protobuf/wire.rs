//! Fields as they lie in a message.

use prost_reflect::Kind;

use super::definition::WellKnown;
use crate::{
    record::{Cursor, Datum, Reason, Time, unzigzag},
    value::Span,
};

pub const VARINT: u8 = 0;
pub const EIGHT_BYTES: u8 = 1;
pub const SIZED: u8 = 2;
pub const FOUR_BYTES: u8 = 5;
pub const NANOS: i128 = 1_000_000_000;

/// A field's type, in a form that is quick to look at.
#[derive(Clone, Debug)]
pub enum Type {
    Plain(Kind),
    /// Sorted by number.
    Enum(Vec<(i32, String)>),
    Time(Time),
    Wrapper(Kind),
}

pub fn wire_type(kind: &Kind) -> u8 {
    match kind {
        Kind::Double | Kind::Fixed64 | Kind::Sfixed64 => EIGHT_BYTES,
        Kind::Float | Kind::Fixed32 | Kind::Sfixed32 => FOUR_BYTES,
        Kind::String | Kind::Bytes | Kind::Message(_) => SIZED,
        _ => VARINT,
    }
}

/// A number's bits or, for what is sized, its bytes. The default is each type's zero.
#[derive(Clone, Copy, Default)]
pub struct Raw(u64);

impl Raw {
    #[inline(always)]
    pub fn read(wire: u8, from: &mut Cursor) -> Result<Self, Reason> {
        Ok(Self(match wire {
            VARINT => from.varint()?,
            EIGHT_BYTES => u64::from_le_bytes(from.array()?),
            FOUR_BYTES => u32::from_le_bytes(from.array()?).into(),
            SIZED => {
                let length = from.varint()?;
                from.take(length).map(|span| u64::from(span.start) | u64::from(span.end) << 32)?
            }
            _ => return Err("is not a Protobuf message, or has a group, which Weir does not read".into()),
        }))
    }

    #[inline(always)]
    pub fn span(self) -> Span {
        Span { start: self.0 as u32, end: (self.0 >> 32) as u32 }
    }
}

/// The next field's number, wire type and value.
#[inline(always)]
pub fn next_field(from: &mut Cursor) -> Result<(u64, u8, Raw), Reason> {
    match from.varint()? {
        0..8 => Err("has a field numbered 0; if its producer uses a schema registry, set `registry`".into()),
        key => Ok((key >> 3, key as u8 & 7, Raw::read(key as u8 & 7, from)?)),
    }
}

/// The first two fields of a message that has no others that matter, if their wire types are these.
#[inline(always)]
pub fn pair(mut from: Cursor, wires: [u8; 2]) -> Result<[Raw; 2], Reason> {
    let mut pair = [Raw::default(); 2];
    while !from.is_done() {
        match next_field(&mut from)? {
            (number @ (1 | 2), wire, raw) if wire == wires[number as usize - 1] => pair[number as usize - 1] = raw,
            (1 | 2, ..) => return Err("has a field of another type than its definition gives it".into()),
            _ => {}
        }
    }
    Ok(pair)
}

impl Type {
    pub fn of(kind: Kind) -> Self {
        match (&kind, kind.as_message().and_then(WellKnown::of)) {
            (Kind::Enum(names), _) => {
                let mut names: Vec<_> = names.values().map(|value| (value.number(), value.name().to_owned())).collect();
                names.sort_by_key(|(number, _)| *number);
                names.dedup_by_key(|(number, _)| *number);
                Self::Enum(names)
            }
            (_, Some(WellKnown::Timestamp)) => Self::Time(Time::Instant),
            (_, Some(WellKnown::Duration)) => Self::Time(Time::Length),
            (_, Some(WellKnown::Wrapper(inner))) => Self::Wrapper(inner),
            (_, None) => Self::Plain(kind),
        }
    }

    /// A message with fields of its own comes as its bytes.
    #[inline(always)]
    pub fn datum(&self, raw: Raw, within: &Cursor) -> Result<Datum<'_>, Reason> {
        Ok(match self {
            Self::Plain(kind) => plain(kind, raw),
            Self::Enum(names) => match names.binary_search_by_key(&(raw.0 as i32), |(number, _)| *number) {
                Ok(place) => Datum::Named(&names[place].1, names[place].0.into()),
                Err(_) => Datum::Whole((raw.0 as i32).into()),
            },
            Self::Time(time) => {
                let [seconds, nanos] = pair(within.within(raw.span()), [VARINT; 2])?;
                Datum::Time(*time, i128::from(seconds.0 as i64) * NANOS + i128::from(nanos.0 as i32), 1)
            }
            Self::Wrapper(kind) => plain(kind, pair(within.within(raw.span()), [wire_type(kind); 2])?[0]),
        })
    }
}

#[inline(always)]
fn plain(kind: &Kind, raw @ Raw(bits): Raw) -> Datum<'static> {
    match kind {
        Kind::Double => Datum::Float(f64::from_bits(bits)),
        Kind::Float => Datum::Real(f32::from_bits(bits as u32)),
        Kind::Int64 | Kind::Sfixed64 => Datum::Whole(bits as i64),
        Kind::Int32 | Kind::Sfixed32 | Kind::Enum(_) => Datum::Whole((bits as i32).into()),
        Kind::Uint32 | Kind::Fixed32 => Datum::Whole((bits as u32).into()),
        Kind::Uint64 | Kind::Fixed64 => i64::try_from(bits).map_or(Datum::Decimal(bits.into(), 0), Datum::Whole),
        Kind::Sint32 | Kind::Sint64 => Datum::Whole(unzigzag(bits)),
        Kind::Bool => Datum::Boolean(bits != 0),
        Kind::String => Datum::Text(raw.span()),
        Kind::Bytes | Kind::Message(_) => Datum::Bytes(raw.span()),
    }
}
