//! A test or an import runs in a pod of its own. That is had by making a Pipeline, as the caller, so it gets no more than
//! the caller's pipelines could.

use std::time::{Duration, Instant};

use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject},
};
use serde_json::{Value, json};
use weir_crds::{API_VERSION, Pipeline, TRIAL_ANNOTATION};
use weir_worker::trial::Trial;

use super::{namespace_of, pods::Pods};
use crate::ApiError;

/// Its image may have to be pulled.
const START_WITHIN: Duration = Duration::from_secs(180);
const LOOK_EVERY: Duration = Duration::from_millis(100);

pub async fn perform(client: Client, pods: &Pods, namespace: Option<&str>, trial: Trial) -> Result<Value, ApiError> {
    let mut spec = trial.spec().map_err(ApiError::bad_request)?;
    spec["suspend"] = true.into();
    let metadata = json!({"generateName": "trial-", "annotations": {TRIAL_ANNOTATION: ""}});
    let pipeline = json!({"apiVersion": API_VERSION, "kind": "Pipeline", "metadata": metadata, "spec": spec});
    let (within, kind) = (namespace_of(&client, namespace)?, ApiResource::erase::<Pipeline>(&()));
    let api = Api::<DynamicObject>::namespaced_with(client.clone(), within, &kind);
    let pipeline = serde_json::from_value(pipeline).map_err(ApiError::bad_request)?;
    let name = api.create(&Default::default(), &pipeline).await?.name_any();
    let answer = async {
        until_started(&api, &name).await?;
        pods.try_out(Some(within), &name, &trial).await
    };
    let answer = answer.await;
    if let Err(error) = api.delete(&name, &Default::default()).await {
        tracing::warn!("pipeline/{name} is left for the controller to delete: {error}");
    }
    answer
}

async fn until_started(api: &Api<DynamicObject>, name: &str) -> Result<(), ApiError> {
    let started = Instant::now();
    loop {
        let ready = api.get(name).await?.data.pointer("/status/conditions/0").cloned().unwrap_or_default();
        let cause = ready["message"].as_str().unwrap_or("the controller has not answered");
        match ready["reason"].as_str() {
            _ if ready["status"] == "True" => return Ok(()),
            Some("InvalidSpec" | "Refused") => return Err(ApiError::bad_request(cause)),
            _ if started.elapsed() > START_WITHIN => {
                return Err(ApiError::unavailable(format!("its pod did not start: {cause}")));
            }
            _ => tokio::time::sleep(LOOK_EVERY).await,
        }
    }
}
