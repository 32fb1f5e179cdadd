//! Dates and times, as ISO 8601 and kdb+ write them or as a column's `format` says.

use std::sync::Arc;

use chrono::{
    DateTime, Datelike, NaiveDate, TimeZone, Timelike,
    format::{Item, Parsed, StrftimeItems},
};
use chrono_tz::Tz;
use weir_crds::{Column, ColumnType, Diagnostic};

use super::{
    dates::{Order, YearLast, numeric_date, other_date, two},
    scalar::scaled,
};
use crate::arrow_type;

pub const DAY_FIRST: &str = "dayFirst";
pub const MONTH_FIRST: &str = "monthFirst";
pub const SPREADSHEET: &str = "spreadsheet";
pub const NANOS_PER_SECOND: i64 = 1_000_000_000;
const SECONDS_PER_DAY: i64 = 86_400;
const NANOS_PER_DAY: i64 = SECONDS_PER_DAY * NANOS_PER_SECOND;

/// Reads one column's times.
#[derive(Clone, Debug)]
pub struct Clock {
    format: Format,
    zone: Option<Tz>,
    /// The last date's text and its day since 1970. Neighbouring rows mostly share it.
    last_date: ([u8; 10], i32),
}

#[derive(Clone, Debug)]
enum Format {
    /// With the order of dates that end in their years, if that is known.
    Usual(Option<Order>),
    /// Days and their fractions, as spreadsheets count them.
    Serial,
    /// A count from zero, and the power of ten that makes it nanoseconds.
    Count(u8),
    Pattern(Arc<[Item<'static>]>),
}

#[derive(Clone, Copy)]
pub struct Instant {
    seconds: i64,
    nanos: i64,
}

/// What a text said, before any zone is applied.
struct Reading {
    day: i32,
    nanos_of_day: i64,
    offset_seconds: Option<i32>,
}

impl Instant {
    #[inline(always)]
    pub fn nanos(self) -> Option<i64> {
        (i128::from(self.seconds) * i128::from(NANOS_PER_SECOND) + i128::from(self.nanos)).try_into().ok()
    }

    pub fn micros(self) -> Option<i64> {
        // Other engines fail on a table that has any year outside 1 to 9999.
        const YEARS: std::ops::Range<i64> = -62_135_596_800..253_402_300_800;
        (self.nanos % 1000 == 0 && YEARS.contains(&self.seconds)).then(|| self.seconds * 1_000_000 + self.nanos / 1000)
    }
}

impl Clock {
    pub fn new(column: &Column) -> Result<Self, Diagnostic> {
        let kind = column.kind.item();
        let format = match column.format.as_deref() {
            None => Format::Usual(None),
            Some(_) if !arrow_type(kind).is_temporal() => {
                return Err(Diagnostic::new("format", format!("is for dates and times, and this column is a {kind}")));
            }
            Some(DAY_FIRST) => Format::Usual(Some(Order::DayFirst)),
            Some(MONTH_FIRST) => Format::Usual(Some(Order::MonthFirst)),
            Some(SPREADSHEET) => Format::Serial,
            Some("epochSeconds") => Format::Count(9),
            Some("epochMillis") => Format::Count(6),
            Some("epochMicros") => Format::Count(3),
            Some("epochNanos") => Format::Count(0),
            Some(pattern) => {
                let pattern = pattern.replace(".%f", "%.f");
                // chrono would skip a zone's name, and read a bare %f as a count of nanoseconds.
                for (code, instead) in
                    [("%Z", "the column's `timezone`, or %z for an offset"), ("%f", ".%f, or %3f, %6f or %9f")]
                {
                    if pattern.replace("%%", "").contains(code) {
                        return Err(Diagnostic::new("format", format!("{code} would be misread here; use {instead}")));
                    }
                }
                let items = StrftimeItems::new(&pattern).parse_to_owned().ok().filter(|_| pattern.contains('%'));
                let fault = "must be a strftime pattern such as %d/%m/%Y, or dayFirst, monthFirst, spreadsheet, epochSeconds, epochMillis, epochMicros or epochNanos";
                Format::Pattern(items.ok_or(Diagnostic::new("format", fault))?.into())
            }
        };
        let zone = column.timezone.as_deref().map(|zone| match kind {
            ColumnType::Timestamp | ColumnType::Datetime => {
                zone.parse().map_err(|_| format!("`{zone}` is not a time zone such as Europe/London"))
            }
            _ => Err(format!("is for timestamps and datetimes, and this column is a {kind}")),
        });
        let zone = zone.transpose().map_err(|fault| Diagnostic::new("timezone", fault))?;
        Ok(Self { format, zone, last_date: (*b"1970-01-01", 0) })
    }

    #[inline(always)]
    pub fn instant(&mut self, text: &[u8]) -> Option<Instant> {
        let Reading { day, nanos_of_day, offset_seconds } = self.read(text)?;
        let (seconds, nanos) =
            (nanos_of_day as u64 / NANOS_PER_SECOND as u64, nanos_of_day as u64 % NANOS_PER_SECOND as u64);
        let local = i64::from(day) * SECONDS_PER_DAY + seconds as i64;
        let seconds = match (offset_seconds, self.zone) {
            (None, Some(zone)) => {
                zone.from_local_datetime(&DateTime::from_timestamp(local, 0)?.naive_utc()).single()?.timestamp()
            }
            (offset, _) => local - i64::from(offset.unwrap_or(0)),
        };
        Some(Instant { seconds, nanos: nanos as i64 })
    }

    /// Days since 1970. A time of day is allowed only if it is midnight, which loses nothing.
    #[inline(always)]
    pub fn date(&mut self, text: &[u8]) -> Option<i32> {
        const FIRST_OF_YEAR_1: i32 = -719_162;
        self.read(text)
            .filter(|reading| reading.nanos_of_day == 0 && reading.day >= FIRST_OF_YEAR_1)
            .map(|reading| reading.day)
    }

    /// The first day of a month.
    pub fn month(&mut self, text: &[u8]) -> Option<i32> {
        match (text.strip_suffix(b"m").unwrap_or(text), &self.format) {
            (&[a, b, c, d, b'-' | b'.' | b'/', e, f] | &[a, b, c, d, e, f], Format::Usual(_)) => {
                self.date(&[a, b, c, d, b'-', e, f, b'-', b'0', b'1'])
            }
            _ => self.date(text).filter(|day| NaiveDate::from_epoch_days(*day).is_some_and(|date| date.day() == 1)),
        }
    }

    /// A time of day, as a whole number of `unit` nanoseconds.
    pub fn of_day(&mut self, text: &[u8], unit: i64) -> Option<i32> {
        let other = || packed_time(text).or_else(|| with_half_of_day(time_of_day(text)?)).and_then(whole);
        let other = || matches!(self.format, Format::Usual(_)).then(other).flatten();
        let nanos = self.span(text).or_else(other).filter(|nanos| (0..NANOS_PER_DAY).contains(nanos))?;
        (nanos % unit == 0).then_some((nanos / unit) as i32)
    }

    /// A length of time in nanoseconds.
    pub fn span(&self, text: &[u8]) -> Option<i64> {
        match &self.format {
            Format::Serial => serial_nanos(text)?.try_into().ok(),
            Format::Usual(_) => match text.strip_prefix(b"-") {
                Some(text) => unsigned_span(text).map(|nanos| -nanos),
                None => unsigned_span(text),
            },
            Format::Count(scale) => scaled(text, *scale)?.try_into().ok(),
            Format::Pattern(items) => parsed_time(&mut parse(text, items)?),
        }
    }

    #[inline(always)]
    fn read(&mut self, text: &[u8]) -> Option<Reading> {
        match &self.format {
            &Format::Usual(order) => match self.read_usual(text, order) {
                None => read_epoch(text),
                read => read,
            },
            Format::Serial => read_serial(text),
            Format::Count(scale) => read_count(text, *scale),
            Format::Pattern(items) => read_pattern(text, items),
        }
    }

    #[inline(always)]
    fn read_usual(&mut self, text: &[u8], order: Option<Order>) -> Option<Reading> {
        let (day, rest) = match text.split_first_chunk() {
            Some((date, rest)) if *date == self.last_date.0 => (self.last_date.1, rest),
            Some((date, rest)) if let Some(day) = numeric_date(date) => {
                self.last_date = (*date, day);
                (day, rest)
            }
            _ if let Some(date) = YearLast::read(text) => {
                (order.map_or(date.day_in_any_order(), |it| date.day(it))?, date.rest)
            }
            _ => other_date(text)?,
        };
        let (nanos_of_day, rest) = match rest {
            [] => (0, rest),
            [b'T' | b' ' | b'D' | b't', time @ ..] | [b',', b' ', time @ ..] => match time_of_day(time) {
                Some(read) => read,
                None => packed_time(time)?,
            },
            [b'-', time @ ..] if text.len() - rest.len() == 8 => time_of_day(time)?,
            _ => return None,
        };
        let (nanos_of_day, offset_seconds) = match rest {
            [] => (nanos_of_day, None),
            [b'Z'] => (nanos_of_day, Some(0)),
            _ => match with_half_of_day((nanos_of_day, rest))? {
                (nanos, []) => (nanos, None),
                (nanos, zone) => (nanos, Some(offset(zone.trim_ascii_start())?)),
            },
        };
        Some(Reading { day, nanos_of_day, offset_seconds })
    }
}

fn whole<T>((value, rest): (T, &[u8])) -> Option<T> {
    rest.is_empty().then_some(value)
}

/// What follows a time of day may say that it is on a clock of twelve hours.
fn with_half_of_day((nanos, rest): (i64, &[u8])) -> Option<(i64, &[u8])> {
    const HOUR: i64 = 3600 * NANOS_PER_SECOND;
    let spaced = rest.strip_prefix("\u{202f}".as_bytes()).unwrap_or(rest.trim_ascii_start());
    let [half @ (b'a' | b'A' | b'p' | b'P'), b'm' | b'M', after @ ..] = spaced else { return Some((nanos, rest)) };
    let noon = if half.eq_ignore_ascii_case(&b'p') { 12 * HOUR } else { 0 };
    (HOUR..13 * HOUR).contains(&nanos).then_some((nanos % (12 * HOUR) + noon, after))
}

/// `14:30`, `14:30:59` or `14:30:59.123`, with one or two digits for the hour.
#[inline(always)]
fn time_of_day(text: &[u8]) -> Option<(i64, &[u8])> {
    let (hour, rest) = match text {
        [a, b, b':', rest @ ..] => (two(*a, *b)?, rest),
        [a, b':', rest @ ..] => (two(b'0', *a)?, rest),
        _ => return None,
    };
    let (nanos, rest) = within_hour(rest).filter(|_| hour < 24)?;
    Some((i64::from(hour) * 3600 * NANOS_PER_SECOND + nanos, rest))
}

/// What follows the hour and its colon.
#[inline(always)]
fn within_hour(text: &[u8]) -> Option<(i64, &[u8])> {
    let (minute, second, (nanos, rest)) = match text {
        [a, b, b':', c, d, b'.' | b',', rest @ ..] => (two(*a, *b)?, two(*c, *d)?, fraction(rest)?),
        [a, b, b':', c, d, rest @ ..] => (two(*a, *b)?, two(*c, *d)?, (0, rest)),
        [a, b, rest @ ..] => (two(*a, *b)?, 0, (0, rest)),
        _ => return None,
    };
    (minute < 60 && second < 60).then_some((i64::from(minute * 60 + second) * NANOS_PER_SECOND + nanos, rest))
}

/// `1430`, `143059`, `143059.123` or `143059123`.
fn packed_time(text: &[u8]) -> Option<(i64, &[u8])> {
    let (clock, (nanos, rest)) = match (text.iter().take_while(|byte| byte.is_ascii_digit()).count(), text) {
        (4, &[a, b, c, d, ref rest @ ..]) => ([a, b, b':', c, d, b':', b'0', b'0'], (0, rest)),
        (6 | 9, &[a, b, c, d, e, f, ref rest @ ..]) => {
            ([a, b, b':', c, d, b':', e, f], fraction(rest.strip_prefix(b".").unwrap_or(rest)).unwrap_or((0, rest)))
        }
        _ => return None,
    };
    Some((time_of_day(&clock)?.0 + nanos, rest))
}

/// The digits after a second's point, as nanoseconds. Any past the ninth must be zeros.
#[inline(always)]
fn fraction(text: &[u8]) -> Option<(i64, &[u8])> {
    const SCALE: [u64; 10] = [0, 100_000_000, 10_000_000, 1_000_000, 100_000, 10_000, 1_000, 100, 10, 1];
    let (value, digits) = atoi_simd::parse_prefix_pos::<u64, false>(text).ok()?;
    let nanos = match SCALE.get(digits) {
        Some(scale) => value * scale,
        None => {
            let excess = 10u64.pow(digits as u32 - 9);
            (value % excess == 0).then_some(value / excess)?
        }
    };
    Some((nanos as i64, &text[digits..]))
}

/// `UTC`, `+01`, `+0130` or `+01:30`, in seconds.
fn offset(text: &[u8]) -> Option<i32> {
    let (sign, hours, minutes) = match *text {
        [b'Z' | b'z'] | [b'U', b'T', b'C'] | [b'G', b'M', b'T'] => return Some(0),
        [sign, a, b] => (sign, two(a, b)?, 0),
        [sign, a, b, c, d] | [sign, a, b, b':', c, d] => (sign, two(a, b)?, two(c, d)?),
        _ => return None,
    };
    let seconds = (hours < 24 && minutes < 60).then_some((hours * 3600 + minutes * 60) as i32)?;
    match sign {
        b'+' => Some(seconds),
        b'-' => Some(-seconds),
        _ => None,
    }
}

/// `36:00:00`, `1D12:00:00` or `P1DT12H`.
fn unsigned_span(text: &[u8]) -> Option<i64> {
    if let Some(period) = text.strip_prefix(b"P") {
        return iso_period(period);
    }
    let count = |text| atoi_simd::parse_prefix_pos::<u32, false>(text).ok().map(|(n, at)| (i128::from(n), &text[at..]));
    let (days, text) = match count(text)? {
        (days, [b'D', rest @ ..]) => (days, rest),
        _ => (0, text),
    };
    let (hours, rest) = count(text)?;
    let nanos = within_hour(rest.strip_prefix(b":")?).and_then(whole)?;
    ((days * 24 + hours) * 3600 * i128::from(NANOS_PER_SECOND) + i128::from(nanos)).try_into().ok()
}

fn iso_period(text: &[u8]) -> Option<i64> {
    let (mut nanos, mut in_time) = (None, false);
    for part in text.split_inclusive(u8::is_ascii_alphabetic) {
        let seconds = match (part.split_last()?, in_time) {
            ((b'T', []), false) => {
                in_time = true;
                continue;
            }
            ((b'D', _), false) => SECONDS_PER_DAY,
            ((b'H', _), true) => 3600,
            ((b'M', _), true) => 60,
            ((b'S', _), true) => 1,
            _ => return None,
        };
        let length = i64::try_from(scaled(&part[..part.len() - 1], 9)?).ok().filter(|length| *length >= 0)?;
        nanos = Some(length.checked_mul(seconds)?.checked_add(nanos.unwrap_or(0))?);
    }
    nanos
}

/// A count since 1970 whose unit its length gives away: seconds as kdb+ reads them, or a finer unit since 2001.
fn read_epoch(text: &[u8]) -> Option<Reading> {
    match text.iter().take_while(|byte| byte.is_ascii_digit()).count() {
        // 2024010209 is more likely a date and an hour than a second in 2034.
        10 if text.len() == 10
            && matches!(text, [b'1', b'9', ..] | [b'2', b'0', ..])
            && other_date(&text[..8]).is_some() =>
        {
            None
        }
        9..=11 => read_count(text, 9),
        13 => read_count(text, 6),
        16 => read_count(text, 3),
        19 => read_count(text, 0),
        _ => None,
    }
}

/// A spreadsheet's number has no more than milliseconds in it; the digits past those are noise.
fn serial_nanos(text: &[u8]) -> Option<i128> {
    let days: f64 = str::from_utf8(text).ok()?.replace(',', ".").parse().ok()?;
    (0.0..3e6).contains(&days).then(|| (days * 86_400_000.0).round() as i128 * 1_000_000)
}

/// Spreadsheets disagree about the days before March 1900.
fn read_serial(text: &[u8]) -> Option<Reading> {
    const DAY: i128 = NANOS_PER_DAY as i128;
    let nanos = serial_nanos(text).filter(|nanos| *nanos >= 61 * DAY)?;
    Some(Reading { offset_seconds: None, ..since_1970(nanos - 25_569 * DAY)? })
}

fn read_count(text: &[u8], scale: u8) -> Option<Reading> {
    since_1970(scaled(text, scale)?)
}

fn since_1970(nanos: i128) -> Option<Reading> {
    let day = nanos.div_euclid(NANOS_PER_DAY.into());
    let date = NaiveDate::from_epoch_days(day.try_into().ok()?).filter(|date| (0..=9999).contains(&date.year()))?;
    let nanos_of_day = (nanos - day * i128::from(NANOS_PER_DAY)) as i64;
    Some(Reading { day: date.to_epoch_days(), nanos_of_day, offset_seconds: Some(0) })
}

fn parse(text: &[u8], items: &[Item]) -> Option<Parsed> {
    let mut parsed = Parsed::new();
    chrono::format::parse(&mut parsed, str::from_utf8(text).ok()?, items.iter()).ok()?;
    Some(parsed)
}

fn parsed_time(parsed: &mut Parsed) -> Option<i64> {
    // Setting a part fails, harmlessly, if the text gave it.
    if parsed.hour_mod_12().is_none() {
        let _ = parsed.set_hour(0);
    }
    let _ = parsed.set_minute(0);
    let time = parsed.to_naive_time().ok().filter(|time| i64::from(time.nanosecond()) < NANOS_PER_SECOND)?;
    Some(i64::from(time.num_seconds_from_midnight()) * NANOS_PER_SECOND + i64::from(time.nanosecond()))
}

fn read_pattern(text: &[u8], items: &[Item]) -> Option<Reading> {
    let mut parsed = parse(text, items)?;
    if let Some(seconds) = parsed.timestamp() {
        let nanos = i128::from(seconds) * i128::from(NANOS_PER_SECOND) + i128::from(parsed.nanosecond().unwrap_or(0));
        return since_1970(nanos);
    }
    if parsed.month().is_some() {
        let _ = parsed.set_day(1);
    }
    // %Y takes `26` too, which is never meant as the year 26.
    let date = parsed.to_naive_date().ok().filter(|date| date.year() <= 9999 && !(2..100).contains(&date.year()))?;
    Some(Reading {
        day: date.to_epoch_days(),
        nanos_of_day: parsed_time(&mut parsed)?,
        offset_seconds: parsed.offset(),
    })
}
