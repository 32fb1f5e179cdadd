//! Who is asking, and the steps that come before anything is done for them.

use std::{collections::BTreeMap, sync::Arc};

use axum::http::{
    HeaderMap, StatusCode,
    header::{AUTHORIZATION, SEC_WEBSOCKET_PROTOCOL},
};
use weir_crds::{Database, PipelineUnit, Query, Question, did_you_mean};
use weir_query::{Answer, Gathering, tables_named};

use crate::{Access, ApiError, Backend, UnitId};

/// Nothing may be done for a caller before [`Caller::may`].
pub struct Caller {
    pub backend: Arc<dyn Backend>,
    pub token: String,
    pub namespace: Option<String>,
}

/// What a request says of the database that it is for. Its tables say the rest.
#[derive(Default)]
pub struct Selector {
    pub database: Option<String>,
    pub labels: BTreeMap<String, String>,
}

/// A browser cannot give a WebSocket headers, so it offers this subprotocol and then its token.
pub const BEARER_PROTOCOL: &str = "bearer";

pub fn bearer(headers: &HeaderMap) -> Result<&str, ApiError> {
    let header = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let token = header.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim());
    let offered = headers.get(SEC_WEBSOCKET_PROTOCOL).and_then(|value| value.to_str().ok()?.split_once(','));
    let token = token.or(offered.filter(|(first, _)| *first == BEARER_PROTOCOL).map(|(_, token)| token.trim()));
    let missing = || ApiError::new(StatusCode::UNAUTHORIZED, "send a token in the header `Authorization: Bearer …`");
    token.filter(|token| !token.is_empty()).ok_or_else(missing)
}

impl Caller {
    pub fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref()
    }

    pub async fn may(&self, verb: &'static str, resource: &'static str, name: Option<String>) -> Result<(), ApiError> {
        let (resource, subresource) =
            resource.split_once('/').map_or((resource, None), |(whole, part)| (whole, Some(part)));
        self.backend
            .allow(&self.token, Access { verb, resource, subresource, namespace: self.namespace.clone(), name })
            .await
    }

    pub async fn unit(
        &self,
        verb: &'static str,
        resource: &'static str,
        pipeline: String,
        unit: String,
    ) -> Result<UnitId, ApiError> {
        self.may(verb, resource, Some(PipelineUnit::name_for(&pipeline, &unit))).await?;
        Ok(UnitId { namespace: self.namespace.clone(), pipeline, unit })
    }

    pub async fn databases(&self) -> Result<Vec<Arc<Database>>, ApiError> {
        self.may("list", "databases", None).await?;
        self.backend.databases().list(self.namespace()).await
    }

    /// The databases that a question is for, if the caller may read them. Only getData by `labels` can be for several.
    pub async fn databases_for(
        &self,
        selector: &Selector,
        question: &Question,
    ) -> Result<Vec<Arc<Database>>, ApiError> {
        let databases = choose(self.databases().await?, selector, question)?;
        for database in &databases {
            self.may("get", "databases/query", Some(database.name().into())).await?;
        }
        Ok(databases)
    }

    pub async fn query(&self, databases: &[Arc<Database>], query: Query) -> Result<Answer, ApiError> {
        let ask = async |database: &Database, query| {
            self.backend.databases().query(self.namespace(), database.name(), query).await
        };
        match (databases, &query.question) {
            ([_, _, ..], Question::Data(request)) => {
                let gathering = Gathering::new(request, databases)?;
                let owner = |table: &str| {
                    databases.iter().find(|it| table.split_once('.').is_some_and(|(of, _)| of == it.name()))
                };
                if let Some(unknown) = query.versions.keys().find(|table| owner(table).is_none()) {
                    return Err(ApiError::bad_request(format!(
                        "versions: write `{unknown}` after one of the databases' names"
                    )));
                }
                let part = |database: &Arc<Database>| {
                    let mut part = Query { question: Question::Data(gathering.part.clone().into()), ..query.clone() };
                    part.versions.retain(|table, _| owner(table).is_some_and(|owner| owner.name() == database.name()));
                    part
                };
                let parts: Vec<_> = databases.iter().map(|database| ask(database, part(database))).collect();
                Ok(gathering.answer(futures::future::try_join_all(parts).await?).await?)
            }
            _ => ask(databases.first().ok_or_else(|| ApiError::bad_request("there is no database"))?, query).await,
        }
    }
}

fn choose(
    mut found: Vec<Arc<Database>>,
    Selector { database, labels }: &Selector,
    question: &Question,
) -> Result<Vec<Arc<Database>>, ApiError> {
    /// Keeps the databases that have `wanted` among their `names`.
    fn narrow(
        found: &mut Vec<Arc<Database>>,
        what: &str,
        wanted: &str,
        names: impl Fn(&Database) -> Vec<&str>,
    ) -> Result<(), ApiError> {
        let hint = did_you_mean(wanted, found.iter().flat_map(|database| names(database)));
        let within = if let [only] = &found[..]
            && what != "database"
        {
            format!(" in database `{}`", only.name())
        } else {
            String::new()
        };
        found.retain(|database| names(database).contains(&wanted));
        if found.is_empty() {
            Err(ApiError::bad_request(format!("there is no {what} `{wanted}`{within}{hint}")))
        } else {
            Ok(())
        }
    }
    found.retain(|database| database.has_labels(labels));
    if found.is_empty() && !labels.is_empty() {
        return Err(ApiError::bad_request(format!("no database has the labels {}", serde_json::json!(labels))));
    }
    let tables = match question {
        Question::Sql { text, .. } => tables_named(text)?,
        Question::Data(request) => {
            vec![(None, request.table.clone().ok_or_else(|| ApiError::bad_request("getData needs a `table`"))?)]
        }
        Question::Analytic { .. } => Vec::new(),
    };
    for name in database.iter().chain(tables.iter().filter_map(|(database, _)| database.as_ref())) {
        narrow(&mut found, "database", name, |database| vec![database.name()]).map_err(|error| match tables.len() {
            0 | 1 => error,
            _ => ApiError::bad_request(format!("{error} (a query reads one database)")),
        })?;
    }
    for (_, table) in &tables {
        narrow(&mut found, "table", table, |database| {
            database.spec.tables.iter().map(|table| &*table.name).chain([weir_crds::REJECTED]).collect()
        })?;
    }
    if let Question::Analytic { name, .. } = question {
        narrow(&mut found, "analytic", name, |database| {
            database.spec.analytics.iter().map(|analytic| &*analytic.name).collect()
        })?;
    }
    match &found[..] {
        [] => Err(ApiError::bad_request("there is no database")),
        [_] => Ok(found),
        _ if !labels.is_empty() && matches!(question, Question::Data(_)) => Ok(found),
        // Any database can answer `SELECT 1`.
        [first, ..] if tables.is_empty() && matches!(question, Question::Sql { .. }) => Ok(vec![first.clone()]),
        several => {
            let names: Vec<_> = several.iter().map(|database| database.name()).collect();
            Err(ApiError::bad_request(format!(
                "several databases fit ({}); choose one with `database` or `labels`",
                names.join(", ")
            )))
        }
    }
}
