use std::{pin::Pin, sync::Arc};

use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use tokio_postgres::{
    CopyOutStream,
    types::{Kind, Type},
};
use weir_crds::{ColumnType, Failure, node::SqlAccess};
use weir_formats::{Datum, Field, Reason, Time, Typed, Wanted, Work, most_rows};
use weir_ledger::Tally;
use weir_storage::Secrets;

use super::Connection;
use crate::triggered::{Answer, Fetch, PIECE_BYTES};

/// Whatever is cast to text is then spelt exactly, and in a way that Weir reads.
const BEGIN: &str = "BEGIN READ ONLY; SET LOCAL datestyle = ISO; SET LOCAL intervalstyle = iso_8601; \
                     SET LOCAL timezone = UTC; SET LOCAL extra_float_digits = 3";
/// A signature, flags and an empty extension.
const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
const TRAILER: &[u8] = b"\xff\xff";
/// PostgreSQL counts from 2000-01-01.
const EPOCH_DAYS: i128 = 10_957;
const DAY_MICROS: i128 = 86_400_000_000;

#[derive(Clone)]
pub struct PostgresFetch {
    pub access: SqlAccess,
    pub query: String,
    pub wanted: Arc<Wanted>,
    pub secrets: Secrets,
}

/// How a value is written in a binary COPY.
#[derive(Clone, Copy)]
enum Shape {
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
fn selecting(column: &str, kind: &Type, wanted: &ColumnType) -> (String, Shape) {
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
        Type::MONEY => return (format!("{column}::numeric::text"), Shape::Text),
        Type::JSON | Type::JSONB => return (format!("{column}::text"), Shape::Json),
        _ if matches!(kind.kind(), Kind::Array(_)) => return (format!("to_json({column})::text"), Shape::Json),
        _ => return (format!("{column}::text"), Shape::Text),
    };
    (column.into(), shape)
}

impl Shape {
    #[inline(always)]
    fn field(self, bytes: &[u8]) -> Result<Field<'_>, Reason> {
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

const MISSHAPEN: Reason = Reason::Borrowed("is not in COPY's binary form");

/// Rows end to end. Each is a count of fields, then each field after its length.
struct Tuples {
    /// Each field's wanted column, and its shape.
    fields: Arc<[(usize, Shape)]>,
    bytes: Vec<u8>,
    starts: Vec<usize>,
}

impl Typed for Tuples {
    fn rows(&self) -> usize {
        self.starts.len()
    }

    #[inline]
    fn walk<'a>(&'a self, row: usize, mut put: impl FnMut(usize, Field<'a>)) -> Result<(), Reason> {
        let mut rest = self.bytes.get(self.starts[row] + 2..).unwrap_or_default();
        for (column, shape) in &*self.fields {
            let (length, after) = rest.split_first_chunk().ok_or(MISSHAPEN)?;
            let length = usize::try_from(i32::from_be_bytes(*length)).ok();
            let (value, after) = after.split_at_checked(length.unwrap_or(0)).ok_or(MISSHAPEN)?;
            put(*column, if length.is_some() { shape.field(value)? } else { Field::Value(Datum::Null) });
            rest = after;
        }
        Ok(())
    }
}

struct Copying {
    connection: Connection,
    /// The server sends a message for each row.
    messages: Pin<Box<stream::Fuse<CopyOutStream>>>,
    has_header: bool,
    fields: Arc<[(usize, Shape)]>,
    wanted: Arc<Wanted>,
    source: Arc<str>,
    ignored: Option<Vec<String>>,
    rows: u64,
}

impl Copying {
    async fn start(PostgresFetch { access, query, wanted, secrets }: PostgresFetch) -> Result<Self, Failure> {
        let connection = Connection::open(&access, &secrets).await?;
        let (failure, query) =
            (|error| connection.server.failure(error), query.trim_end_matches(|c: char| c == ';' || c.is_whitespace()));
        let source: Arc<str> = format!("the answer from {}", connection.server.0).into();
        connection.batch_execute(BEGIN).await.map_err(failure)?;
        let statement = connection.prepare(query).await.map_err(failure)?;
        let (columns, alias) = (statement.columns(), |place| format!("c{place}"));
        let found = wanted.find(&columns.iter().map(|column| column.name()).collect::<Vec<_>>());
        let found = found.map_err(|fault| Failure::Fault(format!("{source} {fault}")))?;
        let selected = found.places.iter().zip(wanted.columns()).enumerate().filter_map(|(number, (place, column))| {
            let (expression, shape) = selecting(&alias((*place)?), columns[(*place)?].type_(), &column.kind);
            Some((expression, (number, shape)))
        });
        let (expressions, fields): (Vec<_>, Vec<_>) = selected.unzip();
        let (list, aliases) = (expressions.join(", "), (0..columns.len()).map(alias).collect::<Vec<_>>().join(", "));
        let copy = format!("COPY (SELECT {list} FROM ({query}\n) AS answer({aliases})) TO STDOUT (FORMAT binary)");
        let messages = Box::pin(connection.copy_out(&copy).await.map_err(failure)?.fuse());
        Ok(Self {
            connection,
            messages,
            has_header: true,
            fields: fields.into(),
            wanted,
            source,
            ignored: Some(found.ignored),
            rows: 0,
        })
    }

    async fn next(mut self) -> Result<Option<((Work, Tally), Self)>, Failure> {
        let (mut bytes, mut starts, most) =
            (Vec::with_capacity(PIECE_BYTES + 4096), Vec::new(), most_rows(self.wanted.schema()));
        while bytes.len() < PIECE_BYTES && starts.len() < most {
            let Some(message) =
                self.messages.try_next().await.map_err(|error| self.connection.server.failure(error))?
            else {
                break;
            };
            let row =
                if std::mem::take(&mut self.has_header) { message.strip_prefix(HEADER) } else { Some(&message[..]) };
            let row = row.ok_or_else(|| Failure::Fault(format!("{} {MISSHAPEN}", self.source)))?;
            if !row.is_empty() && row != TRAILER {
                starts.push(bytes.len());
                bytes.extend_from_slice(row);
            }
        }
        let (size, first_row) = (bytes.len(), self.rows + 1);
        self.rows += starts.len() as u64;
        let tally = Tally::of(size as u64, self.ignored.take().unwrap_or_default());
        let tuples = Tuples { fields: self.fields.clone(), bytes, starts };
        Ok((size > 0).then(|| ((self.wanted.work(tuples, size, self.source.clone(), first_row), tally), self)))
    }
}

impl Fetch for PostgresFetch {
    fn fetch(&self) -> Answer {
        Copying::start(self.clone())
            .map_ok(|copying| stream::try_unfold(copying, Copying::next))
            .try_flatten_stream()
            .boxed()
    }
}
