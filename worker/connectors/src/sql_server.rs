//! `readSqlServer`.

use std::sync::Arc;

use futures::{SinkExt, StreamExt, TryStreamExt, channel::mpsc, stream};
use tiberius::{
    AuthMethod, Client, ColumnData, ColumnType, Config, EncryptionLevel, QueryItem, Row,
    error::Error,
    time::{DateTime2, Time as TimeOfDay},
};
use tokio::net::TcpStream;
use tokio_util::compat::{Compat, TokioAsyncWriteCompatExt};
use weir_crds::{Failure, node::SqlAccess};
use weir_formats::{Datum, Field, Reason, Time, Typed, Wanted, Work, infer::Stated, most_rows};
use weir_ledger::Tally;
use weir_storage::{Secrets, network_failure};

use crate::{
    net,
    triggered::{Answer, Fetch, PIECE_BYTES},
};

const PORT: u16 = 1433;
/// Deadlocks, a database that is starting or moving, and Azure's throttling.
const PASSING: [u32; 10] = [922, 1205, 6005, 10928, 10929, 40197, 40501, 40613, 49918, 49919];
/// The days before 1970 since the years 1 and 1900, from which its types count.
const FROM_YEAR_1: i128 = 719_162;
const FROM_1900: i128 = 25_567;
const DAY: i128 = 86_400_000_000_000;
/// The driver gives `money` as a float, which is exact to the ten-thousandth below this.
const EXACT_MONEY: f64 = 1e11;

#[derive(Clone)]
pub struct SqlServerFetch {
    pub access: SqlAccess,
    pub query: String,
    pub wanted: Arc<Wanted>,
    pub secrets: Secrets,
}

impl SqlServerFetch {
    fn server(&self) -> String {
        format!("SQL Server at {}:{}", self.access.server, self.access.port.unwrap_or(PORT))
    }

    fn failure(&self, error: Error) -> Failure {
        match &error {
            Error::Server(refusal) => {
                let message = format!("{} says: {}", self.server(), refusal.message());
                if PASSING.contains(&refusal.code()) { Failure::Transient(message) } else { Failure::Fault(message) }
            }
            Error::Io { .. } => network_failure(&error, self.server()),
            _ => Failure::Fault(format!("{}: {error}", self.server())),
        }
    }

    async fn connect(&self) -> Result<Client<Compat<TcpStream>>, Failure> {
        let (access, mut config) = (&self.access, Config::new());
        let login = self.secrets.login(access.secret_ref.as_ref(), access.username.as_ref())?;
        config.authentication(AuthMethod::sql_server(
            login.username.unwrap_or_default(),
            login.password.unwrap_or_default(),
        ));
        config.database(&access.database);
        config.application_name("weir");
        config.command_timeout(None);
        match access.tls.as_ref().map(|tls| self.secrets.tls(Some(tls))).transpose()? {
            Some(mut keys) => keys.remove("ca.crt").into_iter().for_each(|pem| config.trust_cert_ca_bundle(pem)),
            None => config.trust_cert(),
        }
        let (mut host, mut port) = (access.server.clone(), access.port.unwrap_or(PORT));
        let (mut level, mut was_routed) = (EncryptionLevel::Required, false);
        loop {
            config.host(&host);
            config.port(port);
            config.encryption(level);
            let stream = net::plain(&host, port).await.map_err(|error| network_failure(&error, self.server()))?;
            match Client::connect(config.clone(), stream.compat_write()).await {
                Err(Error::Protocol(_)) if access.tls.is_none() && level == EncryptionLevel::Required => {
                    level = EncryptionLevel::NotSupported
                }
                // Azure's gateway names the server that has the database.
                Err(Error::Routing { host: next, port: at }) if !was_routed => {
                    (host, port, was_routed) = (next, at, true)
                }
                connected => return connected.map_err(|error| self.failure(error)),
            }
        }
    }

    /// The answer's columns, in order.
    pub async fn columns(&self) -> Result<Vec<(String, Stated)>, Failure> {
        let (mut client, failure) = (self.connect().await?, |error| self.failure(error));
        let mut items = client.simple_query(&self.query).await.map_err(failure)?;
        let columns = items.columns().await.map_err(failure)?;
        let no_table =
            || Failure::Fault(format!("the answer from {} has no table; the query must select one", self.server()));
        let stated = |column: &tiberius::Column| {
            use ColumnType::*;
            match column.column_type() {
                BigVarChar | BigChar | NVarchar | NChar | Text | NText => Stated::Text,
                Decimaln | Numericn | Money | Money4 => Stated::Decimal,
                Float4 | Float8 | Floatn => Stated::Float,
                _ => Stated::Nothing,
            }
        };
        Ok(columns.ok_or_else(no_table)?.iter().map(|column| (column.name().into(), stated(column))).collect())
    }

    async fn run(self, mut pieces: mpsc::Sender<(Work, Tally)>) -> Result<(), Failure> {
        let (mut client, source) =
            (self.connect().await?, Arc::<str>::from(format!("the answer from {}", self.server())));
        let mut items = client.simple_query(&self.query).await.map_err(|error| self.failure(error))?;
        let (mut piece, mut bytes, mut ignored, mut passed) = (None::<Piece>, 0, Vec::new(), 0);
        loop {
            let item = items.try_next().await.map_err(|error| self.failure(error))?;
            let (has_ended, is_row) = (item.is_none(), matches!(item, Some(QueryItem::Row(_))));
            let is_full = |piece: &Piece| bytes >= PIECE_BYTES || piece.rows.len() >= most_rows(self.wanted.schema());
            if let Some(piece) = piece.as_mut().filter(|piece| !piece.rows.is_empty() && (!is_row || is_full(piece))) {
                let (full, size) = (
                    Piece { rows: std::mem::take(&mut piece.rows), places: piece.places.clone() },
                    std::mem::take(&mut bytes),
                );
                let (count, tally) = (full.rows.len() as u64, Tally::of(size as u64, std::mem::take(&mut ignored)));
                pieces
                    .send((self.wanted.work(full, size, source.clone(), passed + 1), tally))
                    .await
                    .map_err(Failure::fault)?;
                passed += count;
            }
            match (item, &mut piece) {
                (Some(QueryItem::Metadata(metadata)), _) => {
                    let places = self.bind(metadata.columns(), &mut ignored);
                    piece = Some(Piece {
                        rows: Vec::new(),
                        places: places.map_err(|fault| Failure::Fault(format!("{source} {fault}")))?,
                    });
                }
                (Some(QueryItem::Row(row)), Some(piece)) => {
                    bytes += row
                        .cells()
                        .map(|(_, value)| size_of_val(value) + text_of(value).map_or(0, <[u8]>::len))
                        .sum::<usize>();
                    piece.rows.push(row);
                }
                (_, None) if has_ended => {
                    return Err(Failure::Fault(format!("{source} has no table; the query must select one")));
                }
                _ => return Ok(()),
            }
        }
    }

    fn bind(&self, columns: &[tiberius::Column], ignored: &mut Vec<String>) -> Result<Arc<[Vec<usize>]>, String> {
        let found = self.wanted.find(&columns.iter().map(tiberius::Column::name).collect::<Vec<_>>())?;
        ignored.extend(found.ignored);
        let takers = |(place, column): (usize, &tiberius::Column)| {
            let takers: Vec<_> = (0..found.places.len()).filter(|taker| found.places[*taker] == Some(place)).collect();
            match column.column_type() {
                ColumnType::Udt | ColumnType::SSVariant if !takers.is_empty() => Err(format!(
                    "has `{}` as a sql_variant or a CLR type, which no column can take; cast it",
                    column.name()
                )),
                _ => Ok(takers),
            }
        };
        columns.iter().enumerate().map(takers).collect()
    }
}

impl Fetch for SqlServerFetch {
    fn fetch(&self) -> Answer {
        // The driver's stream borrows its client, so both live in one future that runs as the pieces are asked for.
        let (sender, pieces) = mpsc::channel(0);
        let failure = stream::once(self.clone().run(sender)).filter_map(async |outcome| outcome.err().map(Err));
        stream::select(pieces.map(Ok), failure).boxed()
    }
}

struct Piece {
    rows: Vec<Row>,
    /// For each of their columns, the wanted ones that take it.
    places: Arc<[Vec<usize>]>,
}

impl Typed for Piece {
    fn rows(&self) -> usize {
        self.rows.len()
    }

    fn walk<'a>(&'a self, row: usize, mut put: impl FnMut(usize, Field<'a>)) -> Result<(), Reason> {
        // The other values are still given, for the record of a rejected row.
        let mut outcome = Ok(());
        for ((column, value), takers) in self.rows[row].cells().zip(&*self.places) {
            for taker in takers {
                outcome = outcome.and(field(column, value).map(|field| put(*taker, field)));
            }
        }
        outcome
    }
}

fn text_of<'a>(value: &'a ColumnData) -> Option<&'a [u8]> {
    match value {
        ColumnData::String(text) => text.as_deref().map(str::as_bytes),
        ColumnData::Xml(xml) => xml.as_deref().map(|xml| xml.as_ref().as_bytes()),
        ColumnData::Binary(bytes) => bytes.as_deref(),
        _ => None,
    }
}

fn field<'a>(column: &tiberius::Column, value: &'a ColumnData) -> Result<Field<'a>, Reason> {
    let of_day = |time: TimeOfDay| i128::from(time.increments()) * 10i128.pow(9u32.saturating_sub(time.scale().into()));
    let moment = |time, at: DateTime2| {
        Datum::Time(time, (i128::from(at.date().days()) - FROM_YEAR_1) * DAY + of_day(at.time()), 1)
    };
    let local = |days: i128, nanos: i128| Datum::Time(Time::Local, (days - FROM_1900) * DAY + nanos, 1);
    let datum = match *value {
        ColumnData::Binary(Some(ref bytes)) => return Ok(Field::Bytes(bytes)),
        _ if let Some(text) = text_of(value) => return Ok(Field::Text(text.into())),
        ColumnData::F64(Some(money)) if matches!(column.column_type(), ColumnType::Money | ColumnType::Money4) => {
            if money.abs() >= EXACT_MONEY {
                return Err(format!(
                    "has too much money in `{}` to be read exactly; cast it to a decimal",
                    column.name()
                )
                .into());
            }
            Some(Datum::Decimal((money * 1e4).round() as i128, 4))
        }
        ColumnData::Bit(value) => value.map(Datum::Boolean),
        ColumnData::U8(value) => value.map(|it| Datum::Whole(it.into())),
        ColumnData::I16(value) => value.map(|it| Datum::Whole(it.into())),
        ColumnData::I32(value) => value.map(|it| Datum::Whole(it.into())),
        ColumnData::I64(value) => value.map(Datum::Whole),
        ColumnData::F32(value) => value.map(Datum::Real),
        ColumnData::F64(value) => value.map(Datum::Float),
        ColumnData::Guid(value) => value.map(|it| Datum::Guid(it.as_u128())),
        ColumnData::Numeric(value) => value.map(|it| Datum::Decimal(it.value(), it.scale())),
        ColumnData::Date(value) => {
            value.map(|it| Datum::Time(Time::Day, i128::from(it.days()) - FROM_YEAR_1, DAY as i64))
        }
        ColumnData::Time(value) => value.map(|it| Datum::Time(Time::Length, of_day(it), 1)),
        ColumnData::DateTime2(value) => value.map(|it| moment(Time::Local, it)),
        // It is sent in UTC, and its offset says only how to show it.
        ColumnData::DateTimeOffset(value) => value.map(|it| moment(Time::Instant, it.datetime2())),
        // These count three-hundredths of a second, and minutes.
        ColumnData::DateTime(value) => {
            value.map(|it| local(it.days().into(), (i128::from(it.seconds_fragments()) * 10 + 1) / 3 * 1_000_000))
        }
        ColumnData::SmallDateTime(value) => {
            value.map(|it| local(it.days().into(), i128::from(it.seconds_fragments()) * 60_000_000_000))
        }
        ColumnData::String(_) | ColumnData::Xml(_) | ColumnData::Binary(_) => None,
    };
    Ok(Field::Value(datum.unwrap_or(Datum::Null)))
}
