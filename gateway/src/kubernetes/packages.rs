use std::time::{Duration, Instant};

use async_trait::async_trait;
use k8s_openapi::api::core::v1::{self as core, Pod};
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DynamicObject, ListParams, LogParams, Patch, PatchParams, PostParams},
};
use serde_json::{Value, json};
use weir_crds::{
    DATABASE_LABEL, Database, PIPELINE_LABEL, Pipeline, REMOVE_DATA_ANNOTATION, TRIAL_ANNOTATION, manifest::Resource,
};

use super::{Kubernetes, checked, namespace_of};
use crate::{ApiError, Applying, Doomed, Event, Packages, Resources, backend::LOG_LINES, resource::edited, teardown};

const MANAGER: &str = "weir";
const PATIENCE: Duration = Duration::from_secs(300);
/// The controller may judge a Pipeline a moment before it hears of its Database.
const SECOND_THOUGHTS: Duration = Duration::from_secs(2);

impl Kubernetes {
    /// Pipelines first, since they write to databases.
    fn kinds(&self, namespace: &str) -> [(&'static str, Api<DynamicObject>); 2] {
        [("pipeline", ApiResource::erase::<Pipeline>(&())), ("database", ApiResource::erase::<Database>(&()))]
            .map(|(kind, resource)| (kind, Api::namespaced_with(self.client.clone(), namespace, &resource)))
    }
}

async fn annotate(api: &Api<DynamicObject>, name: &str, removal: Option<String>) -> Result<DynamicObject, ApiError> {
    let patch = Patch::Merge(json!({"metadata": {"annotations": {REMOVE_DATA_ANNOTATION: removal}}}));
    Ok(api.patch(name, &PatchParams::default(), &patch).await?)
}

/// An edit replaces the spec whole, so that what it leaves out goes, whoever wrote it.
async fn write(
    api: &Api<DynamicObject>,
    name: &str,
    new: &Value,
    how: Applying,
    dry_run: bool,
) -> Result<DynamicObject, ApiError> {
    let (params, object) = (PostParams { dry_run, field_manager: Some(MANAGER.into()) }, |value| {
        serde_json::from_value(value).map_err(ApiError::bad_request)
    });
    if !how.create && new["metadata"]["resourceVersion"].is_null() {
        return Ok(api
            .patch(name, &PatchParams { dry_run, ..PatchParams::apply(MANAGER).force() }, &Patch::Apply(new))
            .await?);
    }
    loop {
        let written = match edited(new, api.get_opt(name).await?.map(|current| json!(current)).as_ref(), how)? {
            Some(edited) => api.replace(name, &params, &object(edited)?).await,
            None => api.create(&params, &object(new.clone())?).await,
        };
        match written {
            // It is judged again, since perhaps only its status has moved.
            Err(kube::Error::Api(status)) if status.code == 409 => tokio::time::sleep(Duration::from_millis(20)).await,
            written => return Ok(written?),
        }
    }
}

async fn until_ready(kind: &str, api: &Api<DynamicObject>, name: &str) -> Result<(), ApiError> {
    let started = Instant::now();
    loop {
        let object = api.get(name).await?;
        let (status, ready) = (&object.data["status"], &object.data["status"]["conditions"][0]);
        let is_current = status["observedGeneration"].as_i64() == object.metadata.generation;
        let has_failed = matches!(ready["reason"].as_str(), Some("InvalidSpec" | "Refused" | "UnitFailed" | "Failed"));
        if is_current && (ready["status"] == "True" || ready["reason"] == "Suspended") {
            return Ok(());
        }
        if started.elapsed() > if is_current && has_failed { SECOND_THOUGHTS } else { PATIENCE } {
            let cause = ready["message"].as_str().unwrap_or("the controller has not answered");
            return Err(ApiError::conflict(format!("{kind}/{name} is deployed, but not ready: {cause}")));
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

/// Has the resource's own pod, which has the credentials, delete its data.
async fn remove_data(kind: &str, api: &Api<DynamicObject>, name: &str) -> Result<(), ApiError> {
    let (started, before) =
        (Instant::now(), annotate(api, name, Some(format!("{}", k8s_openapi::jiff::Timestamp::now()))).await?);
    loop {
        let object = api.get(name).await?;
        let ready = &object.data["status"]["conditions"][0];
        // An earlier attempt's failure is given a moment to be replaced.
        let is_news = object.data["status"] != before.data["status"] || started.elapsed() > Duration::from_secs(10);
        match ready["reason"].as_str() {
            Some("DataRemoved") => return Ok(()),
            reason if (reason == Some("DataNotRemoved") && is_news) || started.elapsed() > PATIENCE => {
                let cause = ready["message"].as_str().unwrap_or_default();
                return Err(ApiError::unavailable(format!(
                    "the data of {kind}/{name} is not deleted yet, so tear down again: {cause}"
                )));
            }
            _ => tokio::time::sleep(Duration::from_millis(200)).await,
        }
    }
}

#[async_trait]
impl Packages for Kubernetes {
    async fn apply(
        &self,
        namespace: Option<&str>,
        resources: Vec<Value>,
        how: Applying,
    ) -> Result<Vec<String>, ApiError> {
        let mut targets = Vec::new();
        for mut value in resources {
            let place = match Resource::parse(&value).map_err(ApiError::bad_request)? {
                Resource::Pipeline(_) => 0,
                Resource::Database(_) => 1,
                Resource::Foreign => return Err(ApiError::bad_request("only Pipelines and Databases can be deployed")),
            };
            let metadata = &mut value["metadata"];
            metadata
                .get_mut("annotations")
                .and_then(Value::as_object_mut)
                .map(|annotations| annotations.remove(crate::FOLDER_ANNOTATION));
            let name = checked(metadata["name"].as_str().unwrap_or_default())?.to_owned();
            let within = namespace_of(&self.client, namespace.or(metadata["namespace"].as_str()))?;
            targets.push((place, self.kinds(within)[place].clone(), name, value));
        }
        targets.sort_by_key(|(place, ..)| std::cmp::Reverse(*place));
        // A dry run first, so that a package is not left half applied.
        for dry_run in [true, false] {
            for (_, (_, api), name, value) in &targets {
                let applied = write(api, name, value, how, dry_run).await?;
                if !dry_run && applied.annotations().contains_key(REMOVE_DATA_ANNOTATION) {
                    annotate(api, name, None).await?;
                }
            }
        }
        for (_, (kind, api), name, _) in targets.iter().filter(|_| how.wait) {
            until_ready(kind, api, name).await?;
        }
        Ok(targets.iter().map(|(_, (kind, _), name, _)| format!("{kind}/{name}")).collect())
    }

    async fn teardown(
        &self,
        namespace: Option<&str>,
        doomed: &Doomed,
        with_data: bool,
    ) -> Result<Vec<String>, ApiError> {
        let (mut all, mut found) = (Vec::new(), Vec::new());
        for (kind, api) in self.kinds(namespace_of(&self.client, namespace)?) {
            for object in api.list(&ListParams::default()).await? {
                let resource = json!(object);
                found.extend(doomed.has(&resource).then(|| (kind, api.clone(), object.name_any())));
                all.push(resource);
            }
        }
        teardown::check(all.iter(), doomed, with_data)?;
        for (kind, api, name) in found.iter().filter(|_| with_data) {
            remove_data(kind, api, name).await?;
        }
        for (_, api, name) in &found {
            api.delete(name, &Default::default()).await?;
        }
        Ok(found.iter().map(|(kind, _, name)| format!("{kind}/{name}")).collect())
    }

    async fn logs(&self, namespace: Option<&str>, name: &str) -> Result<Vec<String>, ApiError> {
        let pods = Api::<Pod>::namespaced(self.client.clone(), namespace_of(&self.client, namespace)?);
        for label in [PIPELINE_LABEL, DATABASE_LABEL] {
            let found =
                pods.list_metadata(&ListParams::default().labels(&format!("{label}={}", checked(name)?))).await?;
            if let Some(pod) = found.iter().max_by_key(|pod| pod.creation_timestamp()) {
                let text = pods
                    .logs(&pod.name_any(), &LogParams { tail_lines: Some(LOG_LINES as i64), ..Default::default() })
                    .await?;
                return Ok(text.lines().map(Into::into).collect());
            }
        }
        Err(ApiError::not_found(format!("no pipeline or database named `{name}` has a pod")))
    }
}

#[async_trait]
impl Resources for Kubernetes {
    async fn all(&self, namespace: Option<&str>) -> Result<Vec<Value>, ApiError> {
        let mut all = Vec::new();
        for (_, api) in self.kinds(namespace_of(&self.client, namespace)?) {
            all.extend(api.list(&ListParams::default()).await?);
        }
        all.retain(|object| !object.annotations().contains_key(TRIAL_ANNOTATION));
        all.iter_mut().for_each(|object| object.metadata.managed_fields = None);
        Ok(all.iter().map(|object| json!(object)).collect())
    }

    async fn events(&self, namespace: Option<&str>, name: &str) -> Result<Vec<Event>, ApiError> {
        let api = Api::<core::Event>::namespaced(self.client.clone(), namespace_of(&self.client, namespace)?);
        let all = api
            .list(&ListParams::default().fields(&format!("involvedObject.apiVersion={}", weir_crds::API_VERSION)))
            .await?;
        // A unit's name starts with its pipeline's.
        let is_own =
            |event: &core::Event| event.involved_object.name.as_ref().and_then(|it| it.split('.').next()) == Some(name);
        let event = |event: core::Event| Event {
            time: event
                .series
                .and_then(|it| it.last_observed_time)
                .or(event.event_time)
                .map(|it| format!("{:.6}", it.0))
                .unwrap_or_default(),
            kind: event.type_.unwrap_or_default(),
            reason: event.reason.unwrap_or_default(),
            message: event.message.unwrap_or_default(),
        };
        let mut events: Vec<_> = all.into_iter().filter(is_own).map(event).collect();
        events.sort_by(|one, other| other.time.cmp(&one.time));
        Ok(events)
    }
}
