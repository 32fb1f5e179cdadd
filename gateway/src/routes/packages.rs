//! Deploying and tearing down. On a cluster these run with the caller's own token, not the gateway's.

use std::sync::Arc;

use axum::{Json, body::Bytes, extract::Path, http::Method};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{Api, Parameters, Route, body};
use crate::{ApiError, Packages, caller::Caller};

pub fn add(api: &mut Api) {
    let route = Route::new(Method::PUT, "/api/v1/resources", "Apply Pipelines and Databases; answers with their names");
    api.add(route.parameters::<Patience>().body::<Vec<Value>>().answers::<Vec<String>>(200), apply);
    let route = Route::new(
        Method::DELETE,
        "/api/v1/packages/{package}",
        "Delete a package's resources; answers with their names",
    );
    api.add(route.parameters::<Removal>().answers::<Vec<String>>(200), teardown);
    api.add(
        Route::get("/api/v1/logs/{name}", "The latest lines of a pipeline's or a database's log")
            .answers::<Vec<String>>(200),
        logs,
    );
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Removal {
    /// Delete its tables and unit logs too.
    #[serde(default)]
    rm_data: bool,
}

#[derive(Deserialize, JsonSchema)]
struct Patience {
    /// Answer once the new specs are the ones that run.
    #[serde(default)]
    wait: bool,
}

async fn packages(caller: &Caller, verb: &'static str) -> Result<Arc<dyn Packages>, ApiError> {
    caller.may(verb, "pipelines", None).await?;
    caller.backend.clone().packages(&caller.token).await
}

async fn apply(
    caller: Caller,
    Parameters(patience): Parameters<Patience>,
    bytes: Bytes,
) -> Result<Json<Vec<String>>, ApiError> {
    let (packages, resources) = (packages(&caller, "patch").await?, body(&bytes)?);
    uninterrupted(async move { packages.apply(caller.namespace(), resources, patience.wait).await }).await
}

async fn teardown(
    caller: Caller,
    Path(package): Path<String>,
    Parameters(removal): Parameters<Removal>,
) -> Result<Json<Vec<String>>, ApiError> {
    let packages = packages(&caller, "delete").await?;
    uninterrupted(async move { packages.teardown(caller.namespace(), &package, removal.rm_data).await }).await
}

async fn logs(caller: Caller, Path(name): Path<String>) -> Result<Json<Vec<String>>, ApiError> {
    packages(&caller, "list").await?.logs(caller.namespace(), &name).await.map(Json)
}

/// A change is seen through even if its caller hangs up.
async fn uninterrupted<T: Send + 'static>(
    change: impl Future<Output = Result<T, ApiError>> + Send + 'static,
) -> Result<Json<T>, ApiError> {
    tokio::spawn(change).await.map_err(ApiError::unavailable)?.map(Json)
}
