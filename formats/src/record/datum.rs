//! A value that its source has typed. It goes to a column of that type as it is, and to any other as text, so that
//! one set of rules decides what fits.

use std::io::Write;

use chrono::{DateTime, SecondsFormat};
use weir_crds::ColumnType;

use super::Reason;
use crate::value::Span;

const SECOND: i128 = 1_000_000_000;

#[derive(Clone, Copy, Debug)]
pub enum Datum<'a> {
    Null,
    Boolean(bool),
    Whole(i64),
    /// Digits, and how many of them follow the point.
    Decimal(i128, u8),
    Real(f32),
    Float(f64),
    /// Text within the record.
    Text(Span),
    Bytes(Span),
    Guid(u128),
    /// An enum's name and number.
    Named(&'a str, i64),
    /// A count of units of so many nanoseconds.
    Time(Time, i128, i64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Time {
    Instant,
    /// In no zone.
    Local,
    Day,
    Length,
}

impl Datum<'_> {
    /// The bits of the value as a column of this type holds it, if no parser need look at it.
    #[inline(always)]
    pub fn bits_as(self, kind: &ColumnType) -> Option<u64> {
        const FIRST_DAY: i128 = -719_162;
        const LAST_DAY: i128 = 2_932_896;
        match (self, kind) {
            (Self::Whole(value), ColumnType::Long) => Some(value as u64),
            (Self::Whole(value), ColumnType::Int) => i32::try_from(value).ok().map(|value| value as u64),
            (Self::Float(value), ColumnType::Float) => Some(value.to_bits()),
            (Self::Real(value), ColumnType::Real) => Some(value.to_bits().into()),
            (Self::Boolean(value), ColumnType::Boolean) => Some(value.into()),
            (Self::Time(Time::Instant, count, unit), ColumnType::Timestamp)
            | (Self::Time(Time::Length, count, unit), ColumnType::Timespan) => {
                i64::try_from(count).ok()?.checked_mul(unit).map(|nanos| nanos as u64)
            }
            (Self::Time(Time::Day, day @ FIRST_DAY..=LAST_DAY, _), ColumnType::Date) => Some(day as u64),
            _ => None,
        }
    }

    /// Writes the value as a column of this type reads it. `text` holds the record.
    pub fn write_as(self, kind: &ColumnType, text: &[u8], out: &mut Vec<u8>) {
        let is_counted = matches!(kind, ColumnType::Short | ColumnType::Int | ColumnType::Long);
        // Writing to a vector cannot fail.
        let _ = match self {
            Self::Null => Ok(()),
            Self::Boolean(value) => write!(out, "{value}"),
            Self::Whole(byte @ 0..=255) if *kind == ColumnType::Byte => write!(out, "{byte:02x}"),
            Self::Whole(value) => out.write_all(itoa::Buffer::new().format(value).as_bytes()),
            Self::Decimal(digits, 0) => write!(out, "{digits}"),
            Self::Decimal(digits, scale) => {
                let (sign, scale) = (if digits < 0 { "-" } else { "" }, usize::from(scale));
                let digits = format!("{:01$}", digits.unsigned_abs(), scale + 1);
                let (whole, fraction) = digits.split_at(digits.len() - scale);
                write!(out, "{sign}{whole}.{fraction}")
            }
            Self::Real(value) => out.write_all(zmij::Buffer::new().format(value).as_bytes()),
            Self::Float(value) => out.write_all(zmij::Buffer::new().format(value).as_bytes()),
            Self::Text(span) | Self::Bytes(span) => out.write_all(&text[span.range()]),
            Self::Guid(bits) => write!(out, "{}", uuid::Uuid::from_u128(bits)),
            Self::Named(_, number) if is_counted => write!(out, "{number}"),
            Self::Named(name, _) => out.write_all(name.as_bytes()),
            Self::Time(_, count, _) if is_counted => write!(out, "{count}"),
            Self::Time(time, count, unit) => write_time(time, count * i128::from(unit), out),
        };
    }

    /// Writes the value within a JSON document, which may be a list of `items`.
    pub fn write_json(self, items: &ColumnType, text: &[u8], out: &mut Vec<u8>) -> Result<(), Reason> {
        let (start, not_text) = (out.len(), |_| Reason::from("has a string that is not UTF-8"));
        match self {
            Self::Null => out.extend(b"null"),
            Self::Bytes(span) => text[span.range()].iter().for_each(|byte| drop(write!(out, "{byte:02x}"))),
            _ => self.write_as(items, text, out),
        }
        let is_bare = match self {
            Self::Null | Self::Boolean(_) | Self::Decimal(..) => true,
            Self::Whole(_) => *items != ColumnType::Byte,
            Self::Real(value) => value.is_finite(),
            Self::Float(value) => value.is_finite(),
            _ => false,
        };
        if !is_bare {
            let plain = String::from_utf8(out.split_off(start)).map_err(not_text)?;
            serde_json::to_writer(out, &plain).map_err(|error| error.to_string())?;
        }
        Ok(())
    }
}

fn write_time(time: Time, nanos: i128, out: &mut Vec<u8>) -> std::io::Result<()> {
    let seconds = i64::try_from(nanos.div_euclid(SECOND)).ok();
    match (time, seconds.and_then(|seconds| DateTime::from_timestamp(seconds, nanos.rem_euclid(SECOND) as u32))) {
        (Time::Length, _) => {
            let (sign, seconds) = (if nanos < 0 { "-" } else { "" }, nanos.abs() / SECOND);
            let days = Some(seconds / 86_400).filter(|days| *days > 0).map(|days| format!("{days}D"));
            let (hour, minute, second) = (seconds / 3600 % 24, seconds / 60 % 60, seconds % 60);
            write!(
                out,
                "{sign}{}{hour:02}:{minute:02}:{second:02}.{:09}",
                days.unwrap_or_default(),
                nanos.abs() % SECOND
            )
        }
        (Time::Instant, Some(time)) => out.write_all(time.to_rfc3339_opts(SecondsFormat::AutoSi, true).as_bytes()),
        (Time::Local, Some(time)) => write!(out, "{:?}", time.naive_utc()),
        (Time::Day, Some(time)) => write!(out, "{}", time.date_naive()),
        (_, None) => write!(out, "{nanos} ns after 1970"),
    }
}
