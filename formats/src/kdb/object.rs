//! An object, parsed just far enough to find each of its values in its bytes.

use std::{borrow::Cow, fmt};

use bytes::Bytes;
use chrono::{Months, NaiveDate};
use weir_crds::ColumnType;

use super::{DAY, EPOCH_DAYS, MAX_MESSAGE, code::*};
use crate::record::{Datum, Field, MAX_DEPTH, Reason, Time};

#[derive(Debug)]
pub struct Object {
    bytes: Bytes,
    is_big_endian: bool,
    pub(super) root: Part,
}

/// `at` is where a value, or a vector's first, lies.
#[derive(Debug)]
pub(super) enum Part {
    Atom {
        code: u8,
        at: u32,
    },
    Vector {
        code: u8,
        at: u32,
        count: u32,
    },
    Symbols(Box<[u32]>),
    List(Box<[Part]>),
    /// Its keys and its values.
    Dictionary(Box<[Part; 2]>),
    /// Its columns' names and its columns.
    Table(Box<[Part; 2]>),
    /// `::`, which is the null of a mixed list.
    Nothing,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Unreadable {
    /// More bytes may complete it.
    CutShort,
    Damaged(String),
}

impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if let Self::Damaged(cause) = self { cause } else { "ends in the middle of a value" })
    }
}

fn width(code: u8) -> Option<usize> {
    match code {
        BOOLEAN | BYTE | CHAR => Some(1),
        SHORT => Some(2),
        INT | REAL | MONTH | DATE | MINUTE | SECOND | TIME => Some(4),
        LONG | FLOAT | TIMESTAMP | DATETIME | TIMESPAN => Some(8),
        GUID => Some(16),
        _ => None,
    }
}

struct Parser<'a> {
    bytes: &'a [u8],
    is_big_endian: bool,
    at: usize,
    /// How many more bytes the parts may take.
    room: usize,
}

impl Parser<'_> {
    /// Steps over bytes, and gives where they start.
    fn take(&mut self, length: usize) -> Result<u32, Unreadable> {
        let (start, end) = (self.at, self.at.saturating_add(length));
        if end > MAX_MESSAGE {
            return Err(self.damaged(format!("has a length past the limit of {} MiB", MAX_MESSAGE >> 20)));
        }
        self.at = end;
        if end > self.bytes.len() { Err(Unreadable::CutShort) } else { Ok(start as u32) }
    }

    fn damaged(&self, cause: String) -> Unreadable {
        Unreadable::Damaged(format!("{cause}, at its object's byte {}", self.at))
    }

    fn symbol(&mut self) -> Result<u32, Unreadable> {
        self.take(memchr::memchr(0, &self.bytes[self.at..]).ok_or(Unreadable::CutShort)? + 1)
    }

    /// A vector's attribute and count.
    fn count(&mut self) -> Result<u32, Unreadable> {
        let at = self.take(5)? + 1;
        Ok(number(self.bytes, self.is_big_endian, at as usize, 4) as u32)
    }

    /// Memory follows the items that are there, and not their stated count.
    fn items<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T, Unreadable>) -> Result<Box<[T]>, Unreadable> {
        let count = self.count()?;
        self.spend(count as usize * size_of::<T>())?;
        (0..count).map(|_| item(self)).collect()
    }

    fn spend(&mut self, bytes: usize) -> Result<(), Unreadable> {
        let left = self.room.checked_sub(bytes);
        self.room =
            left.ok_or_else(|| self.damaged(format!("has more parts than fit in {} MiB", MAX_MESSAGE >> 20)))?;
        Ok(())
    }

    fn part(&mut self, depth: usize) -> Result<Part, Unreadable> {
        let code = self.bytes[self.take(1)? as usize];
        let atom = code.wrapping_neg();
        Ok(match code {
            _ if depth > MAX_DEPTH => return Err(self.damaged(crate::record::too_deep().into())),
            LIST => Part::List(self.items(|parser| parser.part(depth + 1))?),
            SYMBOL => Part::Symbols(self.items(Self::symbol)?),
            _ if atom == SYMBOL || code == ERROR => Part::Atom { code: atom, at: self.symbol()? },
            _ if let Some(width) = width(atom) => Part::Atom { code: atom, at: self.take(width)? },
            _ if let Some(width) = width(code) => {
                let count = self.count()?;
                Part::Vector { code, at: self.take(count as usize * width)?, count }
            }
            DICTIONARY | SORTED_DICTIONARY => {
                self.spend(2 * size_of::<Part>())?;
                let pair = [self.part(depth + 1)?, self.part(depth + 1)?];
                if pair[0].count().is_none() || pair[0].count() != pair[1].count() {
                    return Err(self.damaged("has a dictionary whose keys and values do not pair up".into()));
                }
                Part::Dictionary(pair.into())
            }
            TABLE => match self.take(1).and_then(|_| self.part(depth + 1))? {
                Part::Dictionary(pair) if matches!(&*pair, [Part::Symbols(_), Part::List(all)] if rows_of(all).is_some()) => {
                    Part::Table(pair)
                }
                _ => return Err(self.damaged("has a table whose columns are not lists of one length".into())),
            },
            IDENTITY if matches!(self.bytes.get(self.at), None | Some(0)) => self.take(1).map(|_| Part::Nothing)?,
            FIRST_FUNCTION..=LAST_FUNCTION => return Err(self.damaged("has a function; Weir runs no q".into())),
            _ => return Err(self.damaged(format!("has a value of type {}, which Weir does not read", code as i8))),
        })
    }
}

/// A signed number of `width` bytes.
#[inline(always)]
fn number(bytes: &[u8], is_big_endian: bool, at: usize, width: usize) -> i64 {
    let mut word = [0; 8];
    word[..width].copy_from_slice(&bytes[at..at + width]);
    let spare = 64 - 8 * width;
    (if is_big_endian { i64::from_be_bytes(word) } else { i64::from_le_bytes(word) << spare }) >> spare
}

/// The length that some columns share.
pub(super) fn rows_of<'a>(columns: impl IntoIterator<Item = &'a Part>) -> Option<usize> {
    let mut counts = columns.into_iter().map(Part::count);
    counts.next().map_or(Some(0), |first| first.filter(|_| counts.all(|count| count == first)))
}

impl Part {
    /// `None` for what is not a list of any kind.
    pub fn count(&self) -> Option<usize> {
        match self {
            Self::Vector { count, .. } => Some(*count as usize),
            Self::Symbols(items) => Some(items.len()),
            Self::List(items) => Some(items.len()),
            Self::Table(pair) => Some(pair[1].items().first().and_then(Self::count).unwrap_or(0)),
            _ => None,
        }
    }

    pub fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
    }
}

impl Object {
    /// The object that `bytes` start with.
    pub fn parse(bytes: &Bytes, is_big_endian: bool) -> Result<Self, Unreadable> {
        let mut parser = Parser { bytes, is_big_endian, at: 0, room: MAX_MESSAGE };
        let root = parser.part(0)?;
        Ok(Self { bytes: bytes.slice(..parser.at), is_big_endian, root })
    }

    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }

    /// What the other side has signalled, if that is what this is.
    pub fn error(&self) -> Option<String> {
        let Part::Atom { code: ERROR, at } = self.root else { return None };
        Some(crate::rows::excerpt(&String::from_utf8_lossy(self.symbol(at))))
    }

    /// A string that asks for nothing.
    pub fn is_blank(&self) -> bool {
        matches!(self.root, Part::Vector { code: CHAR, count: 0, .. } | Part::Nothing)
    }

    fn symbol(&self, at: u32) -> &[u8] {
        let rest = &self.bytes[at as usize..];
        &rest[..memchr::memchr(0, rest).unwrap_or(0)]
    }

    /// The value that these places in lists within lists lead to.
    fn at(&self, path: &[usize]) -> Option<Field<'_>> {
        let (last, within) = path.split_last()?;
        self.item(self.part(within).filter(|list| list.count() > Some(*last))?, *last, &ColumnType::String).ok()
    }

    pub(super) fn part(&self, path: &[usize]) -> Option<&Part> {
        path.iter().try_fold(&self.root, |list, place| list.items().get(*place))
    }

    pub fn text(&self, path: &[usize]) -> Option<&str> {
        if let Field::Text(Cow::Borrowed(text)) = self.at(path)? { str::from_utf8(text).ok() } else { None }
    }

    /// A whole number; or a date, in days since 1970.
    pub fn number(&self, path: &[usize]) -> Option<i64> {
        match self.at(path)? {
            Field::Value(Datum::Whole(number)) => Some(number),
            Field::Value(Datum::Time(Time::Day, day, _)) => day.try_into().ok(),
            _ => None,
        }
    }

    pub(super) fn names(&self, names: &Part) -> Option<Vec<&str>> {
        let Part::Symbols(names) = names else { return None };
        names.iter().map(|at| str::from_utf8(self.symbol(*at)).ok()).collect()
    }

    /// A list's item, which it must have. Any list within that is written as JSON, for a list of `items`.
    #[inline]
    pub(super) fn item(&self, list: &Part, place: usize, items: &ColumnType) -> Result<Field<'_>, Reason> {
        match list {
            Part::Vector { code, at, .. } => Ok(self.atom(*code, *at as usize + place * width(*code).unwrap_or(0))),
            Part::Symbols(all) => Ok(self.atom(SYMBOL, all[place] as usize)),
            Part::List(all) => self.whole(&all[place], items),
            Part::Table(pair) => {
                let value = |column| self.item(&pair[1].items()[column], place, items);
                self.document(Some(&pair[0]), pair[1].items().len(), value, items)
            }
            _ => Ok(Field::Value(Datum::Null)),
        }
    }

    fn whole(&self, part: &Part, items: &ColumnType) -> Result<Field<'_>, Reason> {
        let bytes = |at: u32, count: u32| &self.bytes[at as usize..(at + count) as usize];
        match (part, part.count()) {
            (Part::Atom { code, at }, _) => Ok(self.atom(*code, *at as usize)),
            (Part::Vector { code: CHAR, at, count }, _) => Ok(Field::Text(bytes(*at, *count).into())),
            (Part::Vector { code: BYTE, at, count }, _) if *items != ColumnType::Byte => {
                Ok(Field::Bytes(bytes(*at, *count)))
            }
            (Part::Dictionary(pair), _) => self.document(
                Some(&pair[0]),
                pair[0].count().unwrap_or(0),
                |place| self.item(&pair[1], place, items),
                items,
            ),
            (_, Some(count)) => self.document(None, count, |place| self.item(part, place, items), items),
            _ => Ok(Field::Value(Datum::Null)),
        }
    }

    /// A JSON array or, with keys, an object.
    fn document<'a>(
        &self,
        keys: Option<&Part>,
        count: usize,
        value: impl Fn(usize) -> Result<Field<'a>, Reason>,
        items: &ColumnType,
    ) -> Result<Field<'a>, Reason> {
        let keys =
            keys.map(|keys| self.names(keys).ok_or("has a dictionary whose keys are not symbols")).transpose()?;
        let marks = if keys.is_some() { b"{}" } else { b"[]" };
        let mut json = vec![marks[0]];
        for place in 0..count {
            json.extend((place > 0).then_some(b','));
            if let Some(keys) = &keys {
                json.extend(format!("{}:", serde_json::json!(keys[place])).as_bytes());
            }
            value(place)?.write_json(items, &mut json)?;
            if json.len() > MAX_DOCUMENT {
                return Err(format!("has a nested value past the limit of {} MiB", MAX_DOCUMENT >> 20).into());
            }
        }
        json.push(marks[1]);
        Ok(Field::Json(json.into()))
    }

    #[inline]
    fn atom(&self, code: u8, at: usize) -> Field<'_> {
        let width = width(code).unwrap_or(0);
        match (code, &self.bytes[at..at + width]) {
            (CHAR, b" ") => Field::Value(Datum::Null),
            (CHAR, letter) => Field::Text(letter.into()),
            (GUID, bytes) => {
                let bits = bytes.iter().fold(0, |bits, byte| bits << 8 | u128::from(*byte));
                Field::Value(if bits == 0 { Datum::Null } else { Datum::Guid(bits) })
            }
            (_, []) if let text @ [_, ..] = self.symbol(at as u32) => Field::Text(text.into()),
            (_, []) => Field::Value(Datum::Null),
            _ => Field::Value(datum(code, number(&self.bytes, self.is_big_endian, at, width), width)),
        }
    }
}

const MAX_DOCUMENT: usize = 16 << 20;

#[inline]
fn datum(code: u8, value: i64, width: usize) -> Datum<'static> {
    let infinity = i64::MAX >> (64 - 8 * width);
    let since_1970 =
        |time, count: i64, unit| Datum::Time(time, i128::from(count) + i128::from(EPOCH_DAYS * (DAY / unit)), unit);
    let (real, float) = (f32::from_bits(value as u32), f64::from_bits(value as u64));
    match code {
        BOOLEAN => Datum::Boolean(value != 0),
        BYTE => Datum::Whole(value & 0xff),
        REAL if real.is_nan() => Datum::Null,
        REAL => Datum::Real(real),
        FLOAT | DATETIME if float.is_nan() => Datum::Null,
        FLOAT => Datum::Float(float),
        DATETIME if float.is_finite() => since_1970(Time::Local, (float * 86_400_000.0).round() as i64, 1_000_000),
        DATETIME => Datum::Named("an infinite time", value),
        _ if value == !infinity => Datum::Null,
        SHORT | INT | LONG => Datum::Whole(value),
        _ if value.abs() == infinity => Datum::Named("an infinite time", value),
        TIMESTAMP => since_1970(Time::Local, value, 1),
        DATE => since_1970(Time::Day, value, DAY),
        MONTH => {
            let months = u32::try_from(value + 12 * 2000).ok().map(Months::new);
            let first = months.and_then(|months| NaiveDate::from_ymd_opt(0, 1, 1)?.checked_add_months(months));
            first.map_or(Datum::Named("a month out of range", value), |day| {
                Datum::Time(Time::Day, day.to_epoch_days().into(), DAY)
            })
        }
        MINUTE => Datum::Time(Time::Length, value.into(), 60_000_000_000),
        SECOND => Datum::Time(Time::Length, value.into(), 1_000_000_000),
        TIME => Datum::Time(Time::Length, value.into(), 1_000_000),
        _ => Datum::Time(Time::Length, value.into(), 1),
    }
}
