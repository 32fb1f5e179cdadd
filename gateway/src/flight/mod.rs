//! Arrow Flight, on the REST API's own port. Flight SQL keeps no state: a handle or a ticket is the query itself.

mod callback;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow_flight::{
    Action, FlightDescriptor, FlightEndpoint, FlightInfo, Ticket,
    decode::FlightRecordBatchStream,
    encode::FlightDataEncoderBuilder,
    error::FlightError,
    flight_service_server::{FlightService, FlightServiceServer},
    sql::{
        self, DoPutPreparedStatementResult, SqlInfo,
        metadata::SqlInfoDataBuilder,
        server::{FlightSqlService, PeekableFlightDataStream},
    },
};
use axum::{
    Router,
    body::Body,
    extract::State,
    http::{HeaderMap, StatusCode},
    middleware::Next,
};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Map, Value};
use tonic::{Code, Request, Response, Status};
use weir_crds::{Json, Question};
use weir_formats::{answer::json_lines, arrow_schema};
use weir_protocol::{from_json, to_json};

use crate::{
    ApiError, Backend,
    caller::{Caller, Selector, bearer},
};

const CATALOG: &str = "weir";

type Rows = Result<Response<<Flight as FlightService>::DoGetStream>, Status>;
type Info = Result<Response<FlightInfo>, Status>;

pub fn flight_routes(backend: Arc<dyn Backend>) -> Router {
    let service = FlightServiceServer::new(Flight(backend.clone())).max_decoding_message_size(callback::MAX_MESSAGE);
    let router = Router::new().route_service("/arrow.flight.protocol.FlightService/{*method}", service);
    router.route_layer(axum::middleware::from_fn_with_state(backend, admit))
}

/// A message can be large, so none is read for a stranger.
async fn admit(
    State(backend): State<Arc<dyn Backend>>,
    request: axum::extract::Request,
    next: Next,
) -> axum::response::Response {
    let caller = caller_of(&backend, request.headers());
    let allowed = async { caller?.may("list", "databases", None).await };
    if let Err(refusal) = allowed.await {
        return Status::from(refusal).into_http();
    }
    // tonic takes a call that is cancelled for one that has ended, and would have its half stored as a whole.
    let cut_off = |body: Body| {
        Body::from_stream(body.into_data_stream().map_err(|_| std::io::Error::other("the call was cut off")))
    };
    next.run(request.map(cut_off)).await
}

fn header(headers: &HeaderMap, name: &str) -> Option<String> {
    headers.get(name).and_then(|value| value.to_str().ok()).map(str::to_owned)
}

/// The header `weir-namespace` stands in for the REST API's parameter.
fn caller_of(backend: &Arc<dyn Backend>, headers: &HeaderMap) -> Result<Caller, ApiError> {
    Ok(Caller {
        backend: backend.clone(),
        token: bearer(headers)?.into(),
        namespace: header(headers, "weir-namespace"),
    })
}

pub struct Flight(Arc<dyn Backend>);

impl From<ApiError> for Status {
    fn from(ApiError { status, message }: ApiError) -> Self {
        let code = match status {
            StatusCode::UNAUTHORIZED => Code::Unauthenticated,
            StatusCode::FORBIDDEN => Code::PermissionDenied,
            StatusCode::UNPROCESSABLE_ENTITY | StatusCode::TOO_MANY_REQUESTS | StatusCode::PAYLOAD_TOO_LARGE => {
                Code::ResourceExhausted
            }
            StatusCode::SERVICE_UNAVAILABLE => Code::Unavailable,
            _ => Code::InvalidArgument,
        };
        Self::new(code, message)
    }
}

impl Flight {
    /// Every command is its own ticket.
    async fn info(&self, request: Request<FlightDescriptor>, ticket: Option<Vec<u8>>) -> Info {
        let descriptor = request.into_inner();
        let endpoint =
            FlightEndpoint::new().with_ticket(Ticket::new(ticket.map_or(descriptor.cmd.clone(), Into::into)));
        Ok(Response::new(FlightInfo::new().with_endpoint(endpoint).with_descriptor(descriptor)))
    }

    /// The header `weir-database` stands in for the REST API's parameter.
    fn caller(&self, request: Request<Ticket>) -> Result<(Caller, Selector), ApiError> {
        let headers = request.into_parts().0.into_headers();
        Ok((
            caller_of(&self.0, &headers)?,
            Selector { database: header(&headers, "weir-database"), ..Selector::default() },
        ))
    }

    async fn run(&self, handle: &[u8], request: Request<Ticket>) -> Rows {
        let (caller, selector) = self.caller(request)?;
        let question = question(handle)?;
        let answer = caller.query(&caller.databases_for(&selector, &question).await?, question.into()).await?;
        let batches = answer.batches.map_err(|error| FlightError::from(Status::from(ApiError::from(error))));
        Ok(Response::new(
            FlightDataEncoderBuilder::new().with_schema(answer.schema).build(batches).map_err(Status::from).boxed(),
        ))
    }
}

fn handle(text: String) -> prost::bytes::Bytes {
    to_json(&Question::Sql { text, params: Default::default() }).into()
}

fn question(handle: &[u8]) -> Result<Question, Status> {
    from_json(&String::from_utf8_lossy(handle))
}

fn one(batch: Result<RecordBatch, FlightError>) -> Rows {
    let batch = batch?;
    let encoder = FlightDataEncoderBuilder::new().with_schema(batch.schema());
    Ok(Response::new(encoder.build(stream::iter([Ok(batch)])).map_err(Status::from).boxed()))
}

#[tonic::async_trait]
impl FlightSqlService for Flight {
    type FlightService = Self;

    async fn get_flight_info_statement(
        &self,
        query: sql::CommandStatementQuery,
        request: Request<FlightDescriptor>,
    ) -> Info {
        let ticket = sql::ProstMessageExt::as_any(&sql::TicketStatementQuery { statement_handle: handle(query.query) });
        self.info(request, Some(prost::Message::encode_to_vec(&ticket))).await
    }

    async fn do_get_statement(&self, ticket: sql::TicketStatementQuery, request: Request<Ticket>) -> Rows {
        self.run(&ticket.statement_handle, request).await
    }

    async fn do_action_create_prepared_statement(
        &self,
        query: sql::ActionCreatePreparedStatementRequest,
        _: Request<Action>,
    ) -> Result<sql::ActionCreatePreparedStatementResult, Status> {
        Ok(sql::ActionCreatePreparedStatementResult {
            prepared_statement_handle: handle(query.query),
            ..Default::default()
        })
    }

    /// Binds one row of values to `$1`, `$2` and so on.
    async fn do_put_prepared_statement_query(
        &self,
        query: sql::CommandPreparedStatementQuery,
        request: Request<PeekableFlightDataStream>,
    ) -> Result<DoPutPreparedStatementResult, Status> {
        let values = request.into_inner();
        let batches = FlightRecordBatchStream::new_from_flight_data(values.map_err(FlightError::from));
        let batches: Vec<_> =
            batches.try_filter(|batch| std::future::ready(batch.num_rows() > 0)).take(2).try_collect().await?;
        let Question::Sql { text, mut params } = question(&query.prepared_statement_handle)? else {
            return Err(Status::invalid_argument("the handle is not a statement's"));
        };
        match &batches[..] {
            [] => params.clear(),
            [batch] if batch.num_rows() == 1 => {
                let numbered =
                    batch.columns().iter().enumerate().map(|(place, column)| ((place + 1).to_string(), column.clone()));
                let row = RecordBatch::try_from_iter(numbered)
                    .and_then(|batch| json_lines(&batch))
                    .map_err(FlightError::from)?;
                let row: Map<String, Value> = from_json(&String::from_utf8_lossy(&row))?;
                params = row.into_iter().map(|(name, value)| (name, Json(value))).collect();
            }
            _ => return Err(Status::invalid_argument("a query takes one row of parameters")),
        }
        Ok(DoPutPreparedStatementResult {
            prepared_statement_handle: Some(to_json(&Question::Sql { text, params }).into()),
        })
    }

    async fn get_flight_info_prepared_statement(
        &self,
        _: sql::CommandPreparedStatementQuery,
        request: Request<FlightDescriptor>,
    ) -> Info {
        self.info(request, None).await
    }

    async fn do_get_prepared_statement(
        &self,
        query: sql::CommandPreparedStatementQuery,
        request: Request<Ticket>,
    ) -> Rows {
        self.run(&query.prepared_statement_handle, request).await
    }

    async fn do_action_close_prepared_statement(
        &self,
        _: sql::ActionClosePreparedStatementRequest,
        _: Request<Action>,
    ) -> Result<(), Status> {
        Ok(())
    }

    async fn get_flight_info_sql_info(&self, _: sql::CommandGetSqlInfo, request: Request<FlightDescriptor>) -> Info {
        self.info(request, None).await
    }

    async fn do_get_sql_info(&self, query: sql::CommandGetSqlInfo, _: Request<Ticket>) -> Rows {
        let mut info = SqlInfoDataBuilder::new();
        info.append(SqlInfo::FlightSqlServerName, "Weir");
        info.append(SqlInfo::FlightSqlServerVersion, env!("CARGO_PKG_VERSION"));
        info.append(SqlInfo::FlightSqlServerReadOnly, true);
        one(query.into_builder(&info.build()?).build())
    }

    async fn get_flight_info_catalogs(&self, _: sql::CommandGetCatalogs, request: Request<FlightDescriptor>) -> Info {
        self.info(request, None).await
    }

    async fn do_get_catalogs(&self, query: sql::CommandGetCatalogs, _: Request<Ticket>) -> Rows {
        let mut catalogs = query.into_builder();
        catalogs.append(CATALOG);
        one(catalogs.build())
    }

    async fn get_flight_info_schemas(&self, _: sql::CommandGetDbSchemas, request: Request<FlightDescriptor>) -> Info {
        self.info(request, None).await
    }

    async fn do_get_schemas(&self, query: sql::CommandGetDbSchemas, request: Request<Ticket>) -> Rows {
        let (databases, mut schemas) = (self.caller(request)?.0.databases().await?, query.into_builder());
        databases.iter().for_each(|database| schemas.append(CATALOG, database.name()));
        one(schemas.build())
    }

    async fn get_flight_info_tables(&self, _: sql::CommandGetTables, request: Request<FlightDescriptor>) -> Info {
        self.info(request, None).await
    }

    async fn do_get_tables(&self, query: sql::CommandGetTables, request: Request<Ticket>) -> Rows {
        let (databases, mut tables) = (self.caller(request)?.0.databases().await?, query.into_builder());
        for (database, table) in
            databases.iter().flat_map(|database| database.spec.tables.iter().map(move |table| (database, table)))
        {
            tables.append(CATALOG, database.name(), &table.name, "TABLE", &arrow_schema(&table.columns))?;
        }
        one(tables.build())
    }

    async fn do_put_fallback(
        &self,
        request: Request<PeekableFlightDataStream>,
        _: sql::Any,
    ) -> Result<Response<<Self as FlightService>::DoPutStream>, Status> {
        let (metadata, _, mut messages) = request.into_parts();
        let descriptor = messages.peek().await.and_then(|first| first.as_ref().ok()?.flight_descriptor.clone());
        let headers = metadata.into_headers();
        let (caller, path) = (caller_of(&self.0, &headers)?, descriptor.unwrap_or_default().path);
        callback::put(caller, &path, header(&headers, "weir-key"), messages.boxed()).await.map(Response::new)
    }

    async fn register_sql_info(&self, _: i32, _: &SqlInfo) {}
}
