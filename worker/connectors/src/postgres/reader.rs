use std::{pin::Pin, sync::Arc};

use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use tokio_postgres::{
    CopyOutStream, Error,
    error::SqlState,
    types::{Kind, Type},
};
use weir_crds::{Column, ColumnType, Failure, node::SqlAccess};
use weir_formats::{Datum, Field, Reason, Typed, Wanted, Work, most_rows};
use weir_ledger::Tally;
use weir_storage::Secrets;

use super::{
    Connection,
    shape::{MISSHAPEN, Shape, base_of, holder_of, selecting},
};
use crate::triggered::{Answer, Fetch, PIECE_BYTES};

/// Whatever is cast to text is then spelt exactly, and in a way that Weir reads.
const BEGIN: &str = "BEGIN READ ONLY; SET LOCAL datestyle = ISO; SET LOCAL intervalstyle = iso_8601; \
                     SET LOCAL timezone = UTC; SET LOCAL extra_float_digits = 3";
/// A signature, flags and an empty extension.
const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
const TRAILER: &[u8] = b"\xff\xff";

#[derive(Clone)]
pub struct PostgresFetch {
    pub access: SqlAccess,
    pub query: String,
    pub wanted: Arc<Wanted>,
    pub secrets: Secrets,
}

/// The query without the semicolon that ends it, and the comments after that. Others may lie within text or comments,
/// so the server is asked: the longest start that can be a subquery is all of it.
async fn unterminated<'a>(connection: &Connection, query: &'a str) -> Result<&'a str, Error> {
    let query = query.trim_end_matches(|c: char| c == ';' || c.is_whitespace());
    let ends = query.contains(';').then_some(query.len()).into_iter().chain(query.rmatch_indices(';').map(|it| it.0));
    for end in ends.collect::<Vec<_>>() {
        match connection.prepare(&format!("SELECT FROM ({}\n) AS answer", &query[..end])).await {
            Err(error) if error.code() == Some(&SqlState::SYNTAX_ERROR) => {
                connection.batch_execute(&format!("ROLLBACK; {BEGIN}")).await?
            }
            outcome => return outcome.map(|_| &query[..end]),
        }
    }
    Ok(query)
}

/// The columns of a query's answer, each in the type that holds its values. The query is not run.
pub async fn columns_of(access: &SqlAccess, query: &str, secrets: &Secrets) -> Result<Vec<Column>, Failure> {
    let connection = Connection::open(access, secrets).await?;
    let statement = connection.prepare(query).await.map_err(|error| connection.server.failure(error))?;
    Ok(statement.columns().iter().map(|it| Column::new(it.name(), holder_of(it.type_(), it.type_modifier()))).collect())
}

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
        let failure = |error| connection.server.failure(error);
        let source: Arc<str> = format!("the answer from {}", connection.server.0).into();
        connection.batch_execute(BEGIN).await.map_err(failure)?;
        let statement = connection.prepare(&query).await.map_err(failure)?;
        let query = unterminated(&connection, &query).await.map_err(failure)?;
        let (columns, alias) = (statement.columns(), |place| format!("c{place}"));
        let found = wanted.find(&columns.iter().map(|column| column.name()).collect::<Vec<_>>());
        let found = found.map_err(|fault| Failure::Fault(format!("{source} {fault}")))?;
        let is_bytes =
            |place: usize| matches!(columns[place].type_().kind(), Kind::Array(it) if *base_of(it) == Type::BYTEA);
        for (place, column) in found.places.iter().zip(wanted.columns()) {
            if place.is_some_and(is_bytes) && matches!(column.kind.item(), ColumnType::Binary) {
                let fault = format!("cannot give `{}` as a list of binary; make it a string", column.name);
                return Err(Failure::Fault(format!("{source} {fault}")));
            }
        }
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
