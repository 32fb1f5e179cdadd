//! Rows whose source has typed their values, and which lie in no one text: a database's answer, or a kdb+ message.

use std::{borrow::Cow, sync::Arc};

use weir_crds::ColumnType;

use super::{Datum, Reason, Sheet, Time, Wanted};
use crate::{Work, bind, rows::Origin, value::Span};

pub enum Field<'a> {
    /// One that has no text.
    Value(Datum<'a>),
    Text(Cow<'a, [u8]>),
    Bytes(&'a [u8]),
    /// A list, or any other document.
    Json(Cow<'a, [u8]>),
}

pub trait Typed: Send + Sync + 'static {
    fn rows(&self) -> usize;

    /// Gives each of a row's values, with the number of its wanted column.
    fn walk<'a>(&'a self, row: usize, put: impl FnMut(usize, Field<'a>)) -> Result<(), Reason>;
}

/// Where a source has each wanted column, and its columns that nothing takes.
#[derive(Debug, Default)]
pub struct Found {
    pub places: Vec<Option<usize>>,
    pub ignored: Vec<String>,
}

impl Field<'_> {
    pub(crate) fn write_json(&self, items: &ColumnType, out: &mut Vec<u8>) -> Result<(), Reason> {
        match self {
            Self::Value(datum) => datum.write_json(items, &[], out),
            Self::Text(text) => Datum::Text(Span::new(0, text.len())).write_json(items, text, out),
            Self::Bytes(bytes) => Datum::Bytes(Span::new(0, bytes.len())).write_json(items, bytes, out),
            Self::Json(json) => {
                out.extend_from_slice(json);
                Ok(())
            }
        }
    }
}

impl Wanted {
    /// An error follows the source's name.
    pub fn find(&self, names: &[&str]) -> Result<Found, String> {
        let places = bind(&self.columns.iter().map(|it| (it.source_name(), it.optional)).collect::<Vec<_>>(), names)?;
        let ignored = (0..names.len()).filter(|place| !places.contains(&Some(*place)));
        Ok(Found { ignored: ignored.map(|place| names[place].into()).collect(), places })
    }

    /// `bytes` is how much `rows` holds, and `first_row` counts from 1.
    pub fn work(self: &Arc<Self>, rows: impl Typed, bytes: usize, source: Arc<str>, first_row: u64) -> Work {
        let (wanted, rows) = (self.clone(), Arc::new(rows));
        Work::new((bytes, rows.rows(), &self.schema), move || {
            let zoneless: Vec<_> = wanted.columns.iter().map(Time::zoneless_in).collect();
            let mut sheet = Sheet::new(&wanted, &[], rows.rows());
            for row in 0..rows.rows() {
                let record = Span::new(row, row + 1);
                sheet.read(record, |sheet| {
                    sheet.begin()?;
                    rows.walk(row, |column, field| sheet.put_field(column, field, zoneless[column]))?;
                    sheet.end(record);
                    Ok(())
                });
            }
            let columns = wanted.clone();
            let raw = Arc::new(move |row| as_json(&columns, &*rows, row));
            sheet.finish(Origin::Numbered { source, first_row, raw }, Vec::new())
        })
    }
}

impl Sheet<'_> {
    #[inline(always)]
    fn put_field(&mut self, column: usize, field: Field, zoneless: Time) {
        let (start, kind) = (self.made.len(), self.kind(column));
        match field {
            Field::Value(Datum::Time(Time::Local, count, unit)) => {
                return self.put(column, Datum::Time(zoneless, count, unit));
            }
            Field::Value(datum) => return self.put(column, datum),
            Field::Text(text) if super::is_list_of_text(kind) => {
                Datum::Text(Span::new(0, text.len())).spell(kind, &text, &mut self.made)
            }
            Field::Text(text) | Field::Json(text) => self.made.extend_from_slice(&text),
            Field::Bytes(bytes) => self.made.extend_from_slice(bytes),
        }
        self.set(column, self.made_since(start));
    }
}

/// As much of a row as can be read.
fn as_json(wanted: &Wanted, rows: &impl Typed, row: usize) -> Vec<u8> {
    let mut pairs = Vec::new();
    let _ = rows.walk(row, |column, field| {
        let mut pair = format!("{}:", serde_json::json!(wanted.columns[column].source_name())).into_bytes();
        pairs.extend(field.write_json(&ColumnType::String, &mut pair).ok().map(|()| pair));
    });
    [b"{", &pairs.join(&b',')[..], b"}"].concat()
}
