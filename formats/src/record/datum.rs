//! A value that its source has typed. It goes to a column of that type as it is, and to any other as text, so that
//! one set of rules decides what fits.

use std::io::Write;

use chrono::{DateTime, Datelike, NaiveDate, SecondsFormat};
use weir_crds::{Column, ColumnType};

use super::Reason;
use crate::value::Span;

const SECOND: i128 = 1_000_000_000;
/// The years 1 to 9999.
const FIRST_DAY: i128 = -719_162;
const LAST_DAY: i128 = 2_932_896;

#[derive(Clone, Copy, Debug)]
pub enum Datum<'a> {
    Null,
    Boolean(bool),
    Whole(i64),
    /// Digits, and how many of them follow the point.
    Decimal(i128, u8),
    /// Likewise, as a big-endian two's complement within the record.
    LongDecimal(Span, u8),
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

impl Time {
    /// What a time with no zone is to a column.
    pub(crate) fn zoneless_in(column: &Column) -> Self {
        let is_utc = column.timezone.is_none() && matches!(column.kind, ColumnType::Timestamp | ColumnType::Datetime);
        if is_utc { Self::Instant } else { Self::Local }
    }
}

impl Datum<'_> {
    /// The bits of the value as a column of this type holds it, if no parser need look at it.
    #[inline(always)]
    pub fn bits_as(self, kind: &ColumnType) -> Option<u64> {
        match (self, kind) {
            (Self::Whole(value), ColumnType::Long) => Some(value as u64),
            (Self::Whole(value), ColumnType::Int) => i32::try_from(value).ok().map(|value| value as u64),
            (Self::Float(value), ColumnType::Float) => Some(value.to_bits()),
            (Self::Real(value), ColumnType::Real) => Some(value.to_bits().into()),
            (Self::Decimal(digits, given), ColumnType::Decimal { precision, scale }) if given == *scale => {
                let fits = digits.unsigned_abs() < 10u128.pow((*precision).into());
                i64::try_from(digits).ok().filter(|_| fits).map(|digits| digits as u64)
            }
            (Self::Boolean(value), ColumnType::Boolean) => Some(value.into()),
            (Self::Time(Time::Instant, count, unit), ColumnType::Timestamp)
            | (Self::Time(Time::Length, count, unit), ColumnType::Timespan) => {
                i64::try_from(count).ok()?.checked_mul(unit).map(|nanos| nanos as u64)
            }
            (Self::Time(Time::Instant, count, unit), ColumnType::Datetime) => micros(count * i128::from(unit)),
            (Self::Time(Time::Day, day @ FIRST_DAY..=LAST_DAY, _), ColumnType::Date) => Some(day as u64),
            _ => None,
        }
    }

    /// Writes the value as a column of this type reads it. `text` holds the record.
    #[inline(never)]
    pub fn spell(self, kind: &ColumnType, text: &[u8], out: &mut Vec<u8>) {
        if !is_list_of_text(kind) {
            return self.write_as(kind, text, out);
        }
        // A lone value is a list of one. Text that is not UTF-8 leaves it open, and so unfit.
        out.push(b'[');
        let written = self.write_json(kind.item(), text, out);
        out.extend(written.ok().map(|()| b']'));
    }

    fn write_as(self, kind: &ColumnType, text: &[u8], out: &mut Vec<u8>) {
        let is_counted = matches!(kind, ColumnType::Short | ColumnType::Int | ColumnType::Long);
        let is_exact = is_counted || matches!(kind, ColumnType::Decimal { .. });
        // Writing to a vector cannot fail.
        let _ = match self {
            Self::Null => Ok(()),
            Self::Boolean(value) => write!(out, "{value}"),
            Self::Whole(byte @ 0..=255) if *kind == ColumnType::Byte => write!(out, "{byte:02x}"),
            Self::Decimal(byte @ 0..=255, 0) if *kind == ColumnType::Byte => write!(out, "{byte:02x}"),
            Self::Whole(value) => out.write_all(itoa::Buffer::new().format(value).as_bytes()),
            Self::Decimal(digits, scale) => {
                write_scaled(digits < 0, itoa::Buffer::new().format(digits.unsigned_abs()).as_bytes(), scale, out)
            }
            Self::LongDecimal(span, scale) => write_decimal(&text[span.range()], scale, out),
            // The shortest digits of a large float are those of another whole number.
            Self::Real(value) if is_exact && value.fract() == 0.0 => write!(out, "{value:.0}"),
            Self::Float(value) if is_exact && value.fract() == 0.0 => write!(out, "{value:.0}"),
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
            Self::Null | Self::Boolean(_) | Self::LongDecimal(..) => true,
            Self::Whole(_) | Self::Decimal(..) => *items != ColumnType::Byte,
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

/// Inlined, its division would be done for every time, whatever its column.
#[inline(never)]
fn micros(nanos: i128) -> Option<u64> {
    let fits = (FIRST_DAY * 86_400 * SECOND..(LAST_DAY + 1) * 86_400 * SECOND).contains(&nanos);
    (fits && nanos % 1000 == 0).then_some((nanos / 1000) as u64)
}

pub fn is_list_of_text(kind: &ColumnType) -> bool {
    matches!(kind, ColumnType::List(item) if matches!(**item, ColumnType::String | ColumnType::Symbol))
}

/// By long division, since it may be wider than any integer.
fn write_decimal(bytes: &[u8], scale: u8, out: &mut Vec<u8>) -> std::io::Result<()> {
    let is_negative = bytes.first().is_some_and(|byte| *byte >= 0x80);
    let mut size: Vec<_> = bytes.iter().map(|byte| if is_negative { !byte } else { *byte }).collect();
    if is_negative && let Some(last) = size.iter().rposition(|byte| *byte < 0xff) {
        size[last] += 1;
        size[last + 1..].fill(0);
    }
    let mut digits = Vec::new();
    while size.iter().any(|byte| *byte > 0) {
        let divide = |rest: u16, byte: &mut u8| {
            let part = rest << 8 | u16::from(*byte);
            *byte = (part / 10) as u8;
            part % 10
        };
        digits.push(b'0' + size.iter_mut().skip_while(|byte| **byte == 0).fold(0, divide) as u8);
    }
    digits.reverse();
    write_scaled(is_negative, &digits, scale, out)
}

fn write_scaled(is_negative: bool, digits: &[u8], scale: u8, out: &mut Vec<u8>) -> std::io::Result<()> {
    out.extend(is_negative.then_some(b'-'));
    out.resize(out.len() + (usize::from(scale) + 1).saturating_sub(digits.len()), b'0');
    out.extend_from_slice(digits);
    if scale > 0 {
        out.insert(out.len() - usize::from(scale), b'.');
    }
    Ok(())
}

/// RFC 3339 in UTC, with none, three, six or nine digits after the point. It is several times as fast as chrono's.
pub fn write_instant(nanos: i64, out: &mut Vec<u8>) {
    const DAY: i64 = 86_400 * SECOND as i64;
    let date = NaiveDate::from_epoch_days(nanos.div_euclid(DAY) as i32).unwrap_or_default();
    let (seconds, fraction) = ((nanos.rem_euclid(DAY) / SECOND as i64) as u32, nanos.rem_euclid(SECOND as i64) as u32);
    let mut text = *b"0000-00-00T00:00:00.000000000";
    let mut put = |place: std::ops::Range<usize>, number: u32| {
        text[place].iter_mut().rfold(number, |left, digit| (*digit += (left % 10) as u8, left / 10).1);
    };
    put(0..4, date.year() as u32);
    put(5..7, date.month());
    put(8..10, date.day());
    put(11..13, seconds / 3600);
    put(14..16, seconds / 60 % 60);
    put(17..19, seconds % 60);
    put(20..29, fraction);
    let lengths = [(1_000_000_000, 19), (1_000_000, 23), (1000, 26)];
    out.extend_from_slice(&text[..lengths.iter().find(|(unit, _)| fraction % unit == 0).map_or(29, |it| it.1)]);
    out.push(b'Z');
}

fn write_time(time: Time, nanos: i128, out: &mut Vec<u8>) -> std::io::Result<()> {
    if let (Time::Instant, Ok(nanos)) = (time, i64::try_from(nanos)) {
        write_instant(nanos, out);
        return Ok(());
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_instant_is_written_as_chrono_writes_it() {
        let mut random = fastrand::Rng::with_seed(1);
        let rounded =
            (0..4000).map(|turn| (random.i64(..), 1000i64.pow(turn % 4))).map(|(any, unit)| any / unit * unit);
        for nanos in rounded.chain([i64::MIN, -1, 0, i64::MAX]) {
            let mut written = Vec::new();
            write_instant(nanos, &mut written);
            let expected = DateTime::from_timestamp_nanos(nanos).to_rfc3339_opts(SecondsFormat::AutoSi, true);
            assert_eq!(str::from_utf8(&written), Ok(&*expected));
        }
    }
}
