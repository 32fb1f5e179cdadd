//! The routes that need a token. Each is declared once, for the router and for the OpenAPI document alike.

mod api;
mod doors;
mod editing;
mod packages;
mod queries;
mod units;

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, FromRequestParts, Query},
    http::request::Parts,
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use weir_crds::manifest::typed;

use self::api::{Api, Route};
pub(crate) use self::editing::MAX_TRIAL;
use crate::{
    ApiError, Backend,
    caller::{Caller, bearer},
    flight::flight_routes,
};

const MAX_BODY: usize = 2 << 20;
const MAX_JSON5_BRACKETS: usize = 512;

fn api() -> Api {
    let mut api = Api::default();
    units::add(&mut api);
    doors::add(&mut api);
    queries::add(&mut api);
    packages::add(&mut api);
    editing::add(&mut api);
    let document = async |caller: Caller| caller.may("list", "databases", None).await.map(|()| Json(openapi()));
    api.add(Route::get("/api/v1/openapi.json", "This document").answers::<Value>(200), document);
    api
}

fn openapi() -> Value {
    api().document()
}

pub fn routes(backend: Arc<dyn Backend>) -> Router {
    let router = api().router.fallback(crate::console::file);
    router.layer(DefaultBodyLimit::max(MAX_BODY)).with_state(backend.clone()).merge(flight_routes(backend))
}

/// A request's query string.
struct Parameters<T>(T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Parameters<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        Query::try_from_uri(&parts.uri)
            .map(|Query(query)| Self(query))
            .map_err(|rejection| ApiError::bad_request(rejection.body_text()))
    }
}

impl FromRequestParts<Arc<dyn Backend>> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, backend: &Arc<dyn Backend>) -> Result<Self, ApiError> {
        #[derive(Deserialize)]
        struct Within {
            namespace: Option<String>,
        }
        let token = bearer(&parts.headers)?.into();
        let Parameters(Within { namespace }) = Parameters::from_request_parts(parts, backend).await?;
        Ok(Self { backend: backend.clone(), token, namespace })
    }
}

/// Bodies are read as JSON5, whatever their content type. An empty one is `{}`.
fn body<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, ApiError> {
    let text = str::from_utf8(bytes).map_err(|_| ApiError::bad_request("the body is not UTF-8"))?;
    if let Ok(value) = serde_json::from_str(text) {
        return typed(&value).map_err(ApiError::bad_request);
    }
    // The JSON5 parser recurses with no limit of its own, and a count of the brackets bounds their depth.
    if text.matches(['[', '{']).count() > MAX_JSON5_BRACKETS {
        return Err(ApiError::bad_request(format!(
            "the body is nested too deeply, or is JSON5 with over {} lists and maps",
            MAX_JSON5_BRACKETS
        )));
    }
    let value: Value = json5::from_str(if text.trim().is_empty() { "{}" } else { text })
        .map_err(|error| ApiError::bad_request(format!("the body is not JSON: {error}")))?;
    typed(&value).map_err(ApiError::bad_request)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_generated_openapi_document_is_current() {
        let (path, wanted) =
            (concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/openapi.json"), format!("{:#}\n", super::openapi()));
        if std::env::var_os("WEIR_GENERATE").is_some() {
            std::fs::write(path, &wanted).unwrap();
        }
        assert!(
            std::fs::read_to_string(path).unwrap() == wanted,
            "{path} has drifted from the routes; run `make generate`"
        );
    }
}
