//! Deploying and tearing down. On a cluster these run with the caller's own token, not the gateway's.

use std::sync::Arc;

use axum::{Json, body::Bytes, extract::Path, http::Method};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{Api, Parameters, Route, body};
use crate::{ApiError, Applying, Doomed, Event, Resources, caller::Caller, resource::version_of};

pub fn add(api: &mut Api) {
    let route = Route::new(Method::PUT, "/api/v1/resources", "Apply Pipelines and Databases; answers with their names");
    api.add(route.parameters::<Applying>().body::<Vec<Value>>().answers::<Vec<String>>(200), apply);
    let route = Route::new(
        Method::DELETE,
        "/api/v1/packages/{package}",
        "Delete a package's resources; answers with their names",
    );
    let package = |caller, Path(package), removal| teardown(caller, Doomed::Package(package), removal);
    api.add(route.parameters::<Removal>().answers::<Vec<String>>(200), package);
    let route = Route::new(Method::DELETE, "/api/v1/resources/{kind}/{name}", "Delete one `pipeline` or `database`");
    let resource = |caller, Path::<(String, String)>((kind, name)), removal| {
        teardown(caller, Doomed::Resource(format!("{}/{name}", kind.to_lowercase())), removal)
    };
    api.add(route.parameters::<Removal>().answers::<Vec<String>>(200), resource);
    let route = Route::get(
        "/api/v1/resources",
        "Every Pipeline and Database, each with the `resourceVersion` of its spec and labels",
    );
    api.add(route.answers::<Vec<Value>>(200), list);
    let route = Route::get("/api/v1/events/{name}", "What has happened to a pipeline or a database, newest first");
    api.add(route.answers::<Vec<Event>>(200), events);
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

async fn packages(caller: &Caller, verb: &'static str) -> Result<Arc<dyn Resources>, ApiError> {
    caller.may(verb, "pipelines", None).await?;
    caller.backend.clone().packages(&caller.token).await
}

async fn list(caller: Caller) -> Result<Json<Vec<Value>>, ApiError> {
    let mut resources = packages(&caller, "list").await?.all(caller.namespace()).await?;
    resources.iter_mut().for_each(|it| it["metadata"]["resourceVersion"] = version_of(it).into());
    Ok(Json(resources))
}

async fn apply(
    caller: Caller,
    Parameters(how): Parameters<Applying>,
    bytes: Bytes,
) -> Result<Json<Vec<String>>, ApiError> {
    let (packages, resources) = (packages(&caller, "patch").await?, body(&bytes)?);
    uninterrupted(async move { packages.apply(caller.namespace(), resources, how).await }).await
}

async fn teardown(
    caller: Caller,
    doomed: Doomed,
    Parameters(removal): Parameters<Removal>,
) -> Result<Json<Vec<String>>, ApiError> {
    let packages = packages(&caller, "delete").await?;
    uninterrupted(async move { packages.teardown(caller.namespace(), &doomed, removal.rm_data).await }).await
}

async fn logs(caller: Caller, Path(name): Path<String>) -> Result<Json<Vec<String>>, ApiError> {
    packages(&caller, "list").await?.logs(caller.namespace(), &name).await.map(Json)
}

async fn events(caller: Caller, Path(name): Path<String>) -> Result<Json<Vec<Event>>, ApiError> {
    packages(&caller, "list").await?.events(caller.namespace(), &name).await.map(Json)
}

/// A change is seen through even if its caller hangs up.
pub(super) async fn uninterrupted<T: Send + 'static>(
    change: impl Future<Output = Result<T, ApiError>> + Send + 'static,
) -> Result<Json<T>, ApiError> {
    tokio::spawn(change).await.map_err(ApiError::unavailable)?.map(Json)
}
