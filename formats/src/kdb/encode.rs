//! Objects to send.

use arrow::array::{Array, AsArray, RecordBatch};
use chrono::{Datelike, NaiveDate};
use weir_crds::{Column, ColumnType};

use super::{DAY, EPOCH_DAYS, Kind, Message, code::*};
use crate::{Spelt, record::Datum};

pub struct Encoded(Vec<u8>);

fn vector(code: u8, count: usize, out: &mut Vec<u8>) {
    out.extend([code, 0].into_iter().chain((count as u32).to_le_bytes()));
}

impl Encoded {
    fn terminated(code: u8, text: &str) -> Self {
        Self([code].into_iter().chain(text.bytes().filter(|byte| *byte != 0)).chain([0]).collect())
    }

    pub fn symbol(text: &str) -> Self {
        Self::terminated(SYMBOL.wrapping_neg(), text)
    }

    pub fn symbols(texts: &[impl AsRef<str>]) -> Self {
        let mut out = Vec::new();
        vector(SYMBOL, texts.len(), &mut out);
        texts.iter().for_each(|text| out.extend(&Self::symbol(text.as_ref()).0[1..]));
        Self(out)
    }

    pub fn error(text: &str) -> Self {
        Self::terminated(ERROR, text)
    }

    pub fn null() -> Self {
        Self(vec![IDENTITY, 0])
    }

    pub fn string(text: &str) -> Self {
        let mut out = Vec::new();
        vector(CHAR, text.len(), &mut out);
        Self([&out, text.as_bytes()].concat())
    }

    pub fn list(items: Vec<Self>) -> Self {
        let mut out = Vec::new();
        vector(LIST, items.len(), &mut out);
        items.iter().for_each(|item| out.extend(&item.0));
        Self(out)
    }

    pub fn message(&self, kind: Kind) -> Message {
        Message::of(kind, &self.0)
    }
}

/// A table, or a list of its columns.
pub fn batch(batch: &RecordBatch, columns: &[Column], as_list: bool) -> Result<Encoded, String> {
    let mut out = Vec::new();
    if !as_list {
        out.extend([TABLE, 0, DICTIONARY]);
        out.extend(Encoded::symbols(&columns.iter().map(|column| &column.name).collect::<Vec<_>>()).0);
    }
    vector(LIST, columns.len(), &mut out);
    for (array, Column { name, kind, .. }) in batch.columns().iter().zip(columns) {
        column(array, kind, &mut out).map_err(|fault| format!("column `{name}` has {fault}"))?;
    }
    Ok(Encoded(out))
}

/// A type's number, its width, and for a time its unit and the count of those at kdb+'s zero.
fn shape_of(kind: &ColumnType) -> (u8, usize, i64, i64) {
    match kind {
        ColumnType::Boolean => (BOOLEAN, 1, 1, 0),
        ColumnType::Guid => (GUID, 16, 1, 0),
        ColumnType::Byte => (BYTE, 1, 1, 0),
        ColumnType::Short => (SHORT, 2, 1, 0),
        ColumnType::Int => (INT, 4, 1, 0),
        ColumnType::Long => (LONG, 8, 1, 0),
        ColumnType::Real => (REAL, 4, 1, 0),
        ColumnType::Float => (FLOAT, 8, 1, 0),
        ColumnType::Char => (CHAR, 1, 1, 0),
        ColumnType::Symbol => (SYMBOL, 0, 1, 0),
        ColumnType::Timestamp | ColumnType::Datetime => (TIMESTAMP, 8, 1, EPOCH_DAYS * DAY),
        ColumnType::Month => (MONTH, 4, DAY, 0),
        ColumnType::Date => (DATE, 4, DAY, EPOCH_DAYS),
        ColumnType::Timespan => (TIMESPAN, 8, 1, 0),
        ColumnType::Minute => (MINUTE, 4, 60_000_000_000, 0),
        ColumnType::Second => (SECOND, 4, 1_000_000_000, 0),
        ColumnType::Time => (TIME, 4, 1_000_000, 0),
        ColumnType::String | ColumnType::Binary | ColumnType::Decimal { .. } | ColumnType::List(_) => (LIST, 0, 1, 0),
    }
}

fn column(array: &dyn Array, kind: &ColumnType, out: &mut Vec<u8>) -> Result<(), String> {
    let (code, width, unit, zero) = shape_of(kind);
    vector(code, array.len(), out);
    if let Some(lists) = array.as_list_opt::<i32>() {
        let none = lists.values().slice(0, 0);
        return lists.iter().try_for_each(|list| column(list.as_ref().unwrap_or(&none), kind.item(), out));
    }
    let (values, mut text) = (Spelt::new(array, kind).map_err(|error| error.to_string())?, Vec::new());
    for row in 0..array.len() {
        let datum = values.get(row);
        text.clear();
        if matches!(code, LIST | SYMBOL | CHAR | GUID) {
            values.write_raw(row, &mut text);
        }
        let unfit = || {
            let mut text = Vec::new();
            values.write_raw(row, &mut text);
            let shown = if array.is_null(row) {
                "a null".into()
            } else {
                crate::rows::excerpt(&String::from_utf8_lossy(&text))
            };
            format!("{shown}, which a kdb+ {kind} cannot hold")
        };
        let null = -1i128 << (8 * width.max(1) - 1);
        let bits = match (code, datum) {
            (LIST, _) => {
                vector(if *kind == ColumnType::Binary { BYTE } else { CHAR }, text.len(), out);
                out.extend(&text);
                continue;
            }
            (SYMBOL, _) if !text.contains(&0) => {
                out.extend(text.iter().chain(&[0]));
                continue;
            }
            (CHAR, _) if text.len() <= 1 => Some(text.first().map_or(b' ', |letter| *letter).into()),
            (GUID, _) => Some(uuid::Uuid::try_parse_ascii(&text).unwrap_or_default().to_u128_le() as i128),
            (BOOLEAN | BYTE, Datum::Null) | (SYMBOL | CHAR, _) => None,
            (REAL, Datum::Null) => Some(f32::NAN.to_bits().into()),
            (FLOAT, Datum::Null) => Some(f64::NAN.to_bits().into()),
            (_, Datum::Null) => Some(null),
            (_, Datum::Boolean(value)) => Some(value.into()),
            (_, Datum::Real(value)) => Some(value.to_bits().into()),
            (_, Datum::Float(value)) => Some(value.to_bits().into()),
            (_, Datum::Whole(value)) => Some(value.into()).filter(|value| *value != null),
            (MONTH, Datum::Time(_, day, _)) => NaiveDate::from_epoch_days(day as i32)
                .map(|day| i128::from(day.year() - 2000) * 12 + i128::from(day.month0())),
            (_, Datum::Time(_, count, given)) => {
                Some(count * i128::from(given) / i128::from(unit) - i128::from(zero)).filter(|it| it.abs() < !null)
            }
            _ => None,
        };
        out.extend(&bits.ok_or_else(unfit)?.to_le_bytes()[..width]);
    }
    Ok(())
}
