//! What comes before a deploy: the manifests' schema, checks, tests and imports.

use std::collections::BTreeMap;

use axum::{
    Json,
    body::{Body, Bytes},
    http::StatusCode,
};
use futures::future::join_all;
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use weir_crds::{API_VERSION, Diagnostic, Diagnostics, manifest::Resource, manifest_schema};
use weir_worker::{
    check_database, plan,
    trial::{Import, Imported, MAX_FILE, Report, Test, Trial},
};

use super::{Api, Route, body, packages::uninterrupted};
use crate::{ApiError, caller::Caller, resource::name_of};

/// Room for the largest file in base64, and for what goes with it.
pub const MAX_TRIAL: usize = 2 * MAX_FILE;

/// Each thing that the console offers, and what RBAC must allow for it.
const PERMISSIONS: [(&str, &str, &str); 6] = [
    ("edit", "patch", "pipelines"),
    ("delete", "delete", "pipelines"),
    ("roll", "patch", "pipelineunits/status"),
    ("query", "get", "databases/query"),
    ("upload", "create", "pipelineunits/input"),
    ("logs", "get", "pods/log"),
];

pub fn add(api: &mut Api) {
    let schema = async |caller: Caller| caller.may("list", "pipelines", None).await.map(|()| Json(manifest_schema()));
    api.add(Route::get("/api/v1/schema", "The JSON Schema of a manifest").answers::<Value>(200), schema);
    let route =
        Route::get("/api/v1/permissions", "Whether the caller may edit, delete, roll, query, upload and read logs");
    api.add(route.answers::<BTreeMap<String, bool>>(200), permissions);
    let route = Route::post("/api/v1/check", "Find the faults in resources, beside the Databases that are deployed");
    api.add(route.body::<Vec<Value>>().answers::<Vec<Fault>>(200), check);
    let route = Route::post("/api/v1/test", "Run a pipeline on a sample, storing nothing");
    api.add(route.body::<Test>().answers::<Report>(200), test);
    let route = Route::post("/api/v1/import", "Infer a Database and a Pipeline from a sample of a source");
    api.add(route.body::<Import>().answers::<Imported>(200), import);
}

#[derive(Serialize, JsonSchema)]
struct Fault {
    /// As `kind/name`.
    resource: String,
    /// A path such as `spec.nodes[2].filter.where`.
    field: String,
    message: String,
}

async fn permissions(caller: Caller) -> Result<Json<BTreeMap<&'static str, bool>>, ApiError> {
    caller.may("list", "pipelines", None).await?;
    let asked = join_all(PERMISSIONS.map(|(_, verb, resource)| caller.may(verb, resource, None))).await;
    let answer = |((name, ..), outcome): ((_, _, _), Result<(), ApiError>)| match outcome {
        Err(error) if error.status != StatusCode::FORBIDDEN => Err(error),
        outcome => Ok((name, outcome.is_ok())),
    };
    PERMISSIONS.into_iter().zip(asked).map(answer).collect::<Result<_, _>>().map(Json)
}

/// Those that are sound, and that none of `given` replaces.
async fn deployed_databases(caller: &Caller, given: &[Value]) -> Result<Vec<Value>, ApiError> {
    let sound = caller.databases().await?.into_iter().filter(|database| check_database(database).0.is_empty());
    let bare = sound.map(|it| {
        let metadata = json!({"name": it.name(), "labels": it.metadata.labels});
        json!({"apiVersion": API_VERSION, "kind": "Database", "metadata": metadata, "spec": it.spec})
    });
    Ok(bare.filter(|database| given.iter().all(|resource| name_of(resource) != name_of(database))).collect())
}

async fn check(caller: Caller, bytes: Bytes) -> Result<Json<Vec<Fault>>, ApiError> {
    caller.may("list", "pipelines", None).await?;
    let mut resources: Vec<Value> = body(&bytes)?;
    resources.extend(deployed_databases(&caller, &resources).await?);
    resources.sort_by_key(|resource| resource["kind"] != "Database");
    let (mut databases, mut faults) = (Vec::new(), Vec::new());
    for resource in &resources {
        let found = match Resource::parse(resource) {
            Ok(Resource::Database(database)) => check_database(&database).or(()).map(|()| databases.push(*database)),
            Ok(Resource::Pipeline(pipeline)) => plan(&pipeline, &databases).map(drop),
            Ok(Resource::Foreign) => Ok(()),
            Err(fault) => Err(Diagnostics::from(fault)),
        };
        let fault = |Diagnostic { field, message }| Fault { resource: name_of(resource), field, message };
        faults.extend(found.err().unwrap_or_default().0.into_iter().map(fault));
    }
    Ok(Json(faults))
}

/// So large a body is read only for one who may send it.
async fn asked<T: DeserializeOwned>(caller: &Caller, request: Body) -> Result<T, ApiError> {
    caller.may("create", "pipelines", None).await?;
    let too_large = |_| {
        ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the body is cut short, or past {} MiB", MAX_TRIAL >> 20))
    };
    body(&axum::body::to_bytes(request, MAX_TRIAL).await.map_err(too_large)?)
}

async fn test(caller: Caller, request: Body) -> Result<Json<Value>, ApiError> {
    let mut test: Test = asked(&caller, request).await?;
    test.resources.extend(deployed_databases(&caller, &test.resources).await?);
    let (pipeline, databases) = test.parse().map_err(ApiError::bad_request)?;
    plan(&pipeline, &databases).map_err(ApiError::bad_request)?;
    try_out(caller, Trial::Test(test)).await
}

async fn import(caller: Caller, request: Body) -> Result<Json<Value>, ApiError> {
    let import = asked(&caller, request).await?;
    try_out(caller, Trial::Import(Box::new(import))).await
}

/// It cleans up after itself even if its caller hangs up.
async fn try_out(caller: Caller, trial: Trial) -> Result<Json<Value>, ApiError> {
    uninterrupted(async move { caller.backend.try_out(&caller.token, caller.namespace(), trial).await }).await
}
