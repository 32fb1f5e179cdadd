//! getData, SQL and analytics.

use std::collections::BTreeMap;

use axum::{body::Bytes, extract::Path, http::HeaderMap, response::Response};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use weir_crds::{Json, Query, Question, TermState, one_or_many, with_get_data};

use super::{Api, Parameters, Route, body};
use crate::{
    ARROW_STREAM, ApiError,
    answer::respond,
    caller::{Caller, Selector},
};

pub fn add(api: &mut Api) {
    let route = |path: &str, summary| {
        Route::post(format!("/servicegateway/{path}"), summary).answers::<Rows>(200).or_as(&["text/csv", ARROW_STREAM])
    };
    api.add(route("data", "Read a table, with getData's options").body::<DataRequest>(), data);
    api.add(route("kxi/getData", "The older path of /servicegateway/data").body::<DataRequest>(), data);
    api.add(route("sql", "Run a SQL query").body::<SqlRequest>(), sql);
    api.add(
        route("analytics/{name}", "Call an analytic; the body is its arguments")
            .parameters::<Choice>()
            .body::<Arguments>(),
        analytic,
    );
}

type Arguments = BTreeMap<String, Json>;

#[derive(JsonSchema)]
#[expect(dead_code, reason = "only its schema is used: answers are streamed")]
struct Rows {
    /// `rc` and `ac` are 0; `columns` has each column's name and type.
    header: BTreeMap<String, Value>,
    payload: Vec<BTreeMap<String, Value>>,
}

with_get_data!(DataRequest {
    /// The database, where the table's name does not tell.
    database: Option<String>,
    /// Labels that pick out the database.
    #[serde(default)]
    labels: BTreeMap<String, String>,
    /// The Delta version at which to read each table.
    #[serde(default)]
    versions: BTreeMap<String, u64>,
    /// Read the tables that a finished term wrote as it left them.
    term: Option<TermOf>,
    #[serde(default)]
    opts: Options,
});

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct SqlRequest {
    query: String,
    /// The values of `$name`; or a list, for `$1` onward.
    params: Option<Json>,
    /// The database, where the tables' names do not tell.
    database: Option<String>,
    /// Labels that pick out the database.
    #[serde(default)]
    labels: BTreeMap<String, String>,
    /// The Delta version at which to read each table.
    #[serde(default)]
    versions: BTreeMap<String, u64>,
    /// Read the tables that a finished term wrote as it left them.
    term: Option<TermOf>,
    #[serde(default)]
    opts: Options,
}

#[derive(Clone, Debug, PartialEq, serde::Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct TermOf {
    pipeline: String,
    unit: String,
    id: u64,
}

#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Options {
    /// A time limit in milliseconds, if it is shorter than the database's.
    timeout: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
struct Choice {
    /// The database, where the analytic's name does not tell.
    database: Option<String>,
}

async fn data(caller: Caller, headers: HeaderMap, bytes: Bytes) -> Result<Response, ApiError> {
    caller.may("list", "databases", None).await?;
    let request: DataRequest = body(&bytes)?;
    let (question, DataRequest { database, labels, versions, term, opts, .. }) =
        (Question::Data(Box::new(request.get_data())), request);
    run(
        &caller,
        &headers,
        Selector { database, labels },
        Query { question, versions, timeout_millis: opts.timeout },
        term,
    )
    .await
}

async fn sql(caller: Caller, headers: HeaderMap, bytes: Bytes) -> Result<Response, ApiError> {
    caller.may("list", "databases", None).await?;
    let SqlRequest { query, params, database, labels, versions, term, opts } = body(&bytes)?;
    let params = match params.map(|params| params.0) {
        None => Arguments::new(),
        Some(Value::Object(named)) => named.into_iter().map(|(name, value)| (name, Json(value))).collect(),
        Some(Value::Array(values)) => {
            values.into_iter().zip(1..).map(|(value, number)| (format!("{number}"), Json(value))).collect()
        }
        Some(_) => return Err(ApiError::bad_request("params: must be a map or a list")),
    };
    let query = Query { question: Question::Sql { text: query, params }, versions, timeout_millis: opts.timeout };
    run(&caller, &headers, Selector { database, labels }, query, term).await
}

async fn analytic(
    caller: Caller,
    Path(name): Path<String>,
    Parameters(choice): Parameters<Choice>,
    headers: HeaderMap,
    bytes: Bytes,
) -> Result<Response, ApiError> {
    caller.may("list", "databases", None).await?;
    let selector = Selector { database: choice.database, ..Selector::default() };
    run(&caller, &headers, selector, Question::Analytic { name, args: body(&bytes)? }.into(), None).await
}

async fn run(
    caller: &Caller,
    headers: &HeaderMap,
    selector: Selector,
    mut query: Query,
    term: Option<TermOf>,
) -> Result<Response, ApiError> {
    let databases = caller.databases_for(&selector, &query.question).await?;
    if let Some(TermOf { pipeline, unit, id }) = term {
        let unit = caller.unit("get", "pipelineunits", pipeline, unit).await?;
        let term = caller.backend.units().term(&unit, id).await?.filter(|term| term.state == TermState::Finished);
        let mut made = term.ok_or_else(|| ApiError::bad_request(format!("term: term {id} has not finished")))?.tables;
        made.retain(|made| databases.iter().any(|database| database.name() == made.database));
        if made.is_empty() {
            let database = databases.iter().map(|database| database.name()).collect::<Vec<_>>().join("` or `");
            return Err(ApiError::bad_request(format!(
                "term: term {id} wrote no rows to database `{database}`, so it made no version"
            )));
        }
        query.versions.extend(made.into_iter().map(|made| (format!("{}.{}", made.database, made.table), made.version)));
    }
    respond(headers, caller.query(&databases, query).await?).await
}
