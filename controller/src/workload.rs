//! What Pipelines and Databases have in common: a pod, an assignment for it, and a `Ready` condition from its reports.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{PersistentVolumeClaim, ServiceAccount},
};
use kube::{
    Api, Resource, ResourceExt,
    api::{DynamicObject, ObjectMeta},
    runtime::{controller::Action, reflector::ObjectRef},
};
use weir_crds::{Database, Diagnostics, Pipeline, PodTemplate, REMOVE_DATA_ANNOTATION, Storage, graph::is_dns_label};
use weir_protocol::{Assignment, from_json, to_json};

use crate::{
    context::Context,
    crew::crew,
    deployment::{CLAIM, Workload},
    owner::{Kind, Owner},
    readiness::Readiness,
};

/// The Deployment keeps the last spec that was accepted, so that it outlasts the controller.
const ACCEPTED: &str = "weir.dev/accepted";
const MAX_ANNOTATION: usize = 200 << 10;
const USABLE_LABEL: &str = "weir.dev/usable";
/// Service accounts and admission rules are not watched, so a resource that was refused is looked at again.
const LOOK_AGAIN: Duration = Duration::from_secs(30);

/// A spec that is valid wherever it runs.
pub struct Wanted {
    pub pipeline: Option<Pipeline>,
    pub databases: Vec<Database>,
    pub secrets: BTreeSet<String>,
    pub template: PodTemplate,
    pub is_trial: bool,
}

/// `children` applies whatever else the resource needs, given the Deployment's name, owner and labels.
pub async fn reconcile<F: Future<Output = kube::Result<()>>>(
    owner: &Owner,
    object: &DynamicObject,
    wanted: Result<Wanted, Diagnostics>,
    children: impl FnOnce(ObjectMeta) -> F,
    context: &Context,
) -> kube::Result<Action> {
    context.hub.retain(|owner| context.exists(owner));
    if object.metadata.deletion_timestamp.is_some() {
        return Ok(Action::await_change());
    }
    let metadata = ObjectMeta {
        name: Some(owner.deployment_name()),
        namespace: Some(owner.namespace.clone()),
        labels: Some(owner.labels()),
        owner_references: Some(object.controller_owner_ref(&owner.kind.resource()).into_iter().collect()),
        ..Default::default()
    };
    let removal = object.annotations().get(REMOVE_DATA_ANNOTATION);
    let deployed = async {
        let wanted = match wanted {
            Ok(wanted) => wanted,
            Err(faults) => return Ok(Err(faults)),
        };
        let assignment = deploy(owner, wanted, metadata.clone(), removal.is_some(), context).await?;
        if assignment.is_ok() {
            children(metadata).await?;
        }
        Ok(assignment)
    };
    // Whatever was running keeps running when an edit is refused.
    let (assignment, refusal) = match deployed.await {
        Ok(Ok(assignment)) => (Some(assignment), None),
        Ok(Err(faults)) => (last_accepted(owner, object, context), Some(Readiness::not("InvalidSpec", faults))),
        Err(kube::Error::Api(status)) if matches!(status.code, 400 | 403 | 422) => {
            (last_accepted(owner, object, context), Some(Readiness::not("Refused", &status.message)))
        }
        Err(error) => return Err(error),
    };
    let (uid, is_stopped) = (object.uid().unwrap_or_default(), object.data["spec"]["replicas"] == 0);
    let (crew, ready) = crew(owner, &uid, context.pods.state());
    // Each request to remove data is a revision of its own, so that one that failed can be made again.
    let revision = assignment.map(|mut assignment| {
        assignment.revision.extend(removal.map(|request| format!(" remove {request}")));
        let revision = assignment.revision.clone();
        context.hub.assign(owner, uid, Assignment { crew, remove_data: removal.is_some(), ..assignment });
        revision
    });
    let action = if refusal.is_some() { Action::requeue(LOOK_AGAIN) } else { Action::await_change() };
    let is_known = object.data["status"]["observedGeneration"].as_i64() == object.metadata.generation;
    let readiness = match (refusal.filter(|_| removal.is_none()), revision, context.hub.report(owner), context.grace())
    {
        (Some(refusal), ..) => refusal,
        (_, None, ..) => Readiness::not(
            "DataNotRemoved",
            "its spec is refused, so it has no pod to delete its data; mend it, or tear down without `--rm-data`",
        ),
        _ if is_stopped && removal.is_none() => Readiness::not("Stopped", "`replicas` is 0"),
        (_, Some(revision), Some(report), _) => Readiness::of_report(&report, &revision),
        (.., Some(grace)) if is_known => return Ok(Action::requeue(grace)),
        _ => Readiness::of_pod(owner, deployment_of(owner, context).as_deref(), &context.pods.state()),
    };
    let labels = owner.labels().into_iter().map(|(key, value)| format!("{key}={value}"));
    let scale = (owner.kind == Kind::Pipeline).then(|| (ready, labels.collect::<Vec<_>>().join(",")));
    readiness.record(&owner.kind.resource(), object, scale, context).await?;
    Ok(action)
}

async fn deploy(
    owner: &Owner,
    wanted: Wanted,
    mut metadata: ObjectMeta,
    is_removing: bool,
    context: &Context,
) -> kube::Result<Result<Assignment, Diagnostics>> {
    let Wanted { mut pipeline, mut databases, mut secrets, template, is_trial } = wanted;
    let (installation, storage) = (&context.installation, context.installation.storage_of(&owner.namespace));
    let storages = pipeline
        .iter()
        .map(|pipeline| &pipeline.spec.storage)
        .chain(databases.iter().map(|database| &database.spec.storage));
    let storages: Vec<_> = storages.map(Option::as_ref).collect();
    let uses_default = storages.contains(&None);
    secrets.extend(storage.secret_ref.iter().filter(|_| uses_default).map(|secret| secret.name.clone()));
    if let Err(faults) = check_for_cluster(owner, &storages, &template, &secrets, context).await?.or(()) {
        return Ok(Err(faults));
    }
    let mounts_claim = uses_default && installation.storage.is_none();
    let claims = Api::<PersistentVolumeClaim>::namespaced(context.client.clone(), &owner.namespace);
    if mounts_claim && claims.get_opt(CLAIM).await?.is_none() {
        claims.create(&Default::default(), &installation.claim(&owner.namespace)).await?;
    }

    let mut revision = to_json(&storage);
    for metadata in databases.iter_mut().map(Database::meta_mut).chain(pipeline.iter_mut().map(Pipeline::meta_mut)) {
        let ObjectMeta { name, namespace, labels, uid, generation, .. } = std::mem::take(metadata);
        revision += &format!(" {}/{}", uid.unwrap_or_default(), generation.unwrap_or(0));
        *metadata = ObjectMeta { name, namespace, labels, ..Default::default() };
    }
    // Data is removed by one pod, even if the pipeline has been scaled to none.
    let replicas = pipeline.as_ref().filter(|_| !is_removing && !is_trial).map_or(1, |pipeline| pipeline.spec.replicas);
    let (crew, pod) = Default::default();
    let assignment =
        Assignment { revision, pipeline, databases, storage, crew, pod, key: None, remove_data: false, is_trial };
    let record = Some(to_json(&assignment)).filter(|json| json.len() <= MAX_ANNOTATION);
    metadata.annotations = record.map(|json| [(ACCEPTED.into(), json)].into());
    let workload = Workload { kind: owner.kind, metadata, replicas, template, secrets: &secrets, mounts_claim };
    context.apply(&workload.deployment(installation)).await.map(|()| Ok(assignment))
}

pub fn deployment_of(owner: &Owner, context: &Context) -> Option<Arc<Deployment>> {
    context.deployments.get(&ObjectRef::new(&owner.deployment_name()).within(&owner.namespace))
}

fn last_accepted(owner: &Owner, object: &DynamicObject, context: &Context) -> Option<Assignment> {
    let is_own = |found: &Arc<Deployment>| {
        found.owner_references().iter().any(|of| Some(&of.uid) == object.metadata.uid.as_ref())
    };
    from_json(deployment_of(owner, context).filter(is_own)?.annotations().get(ACCEPTED)?).ok()
}

/// The rules that hold only on a cluster.
async fn check_for_cluster(
    owner: &Owner,
    storages: &[Option<&Storage>],
    template: &PodTemplate,
    secrets: &BTreeSet<String>,
    context: &Context,
) -> kube::Result<Diagnostics> {
    let (mut faults, installation) = (Diagnostics::default(), &context.installation);
    let mut mounted =
        secrets.iter().chain(template.volumes.iter().filter_map(|volume| volume.secret.as_ref()?.secret_name.as_ref()));
    if owner.namespace == installation.namespace && mounted.any(|name| *name == installation.tls_secret) {
        faults.add("spec", format!("Secret `{}` is the controller's own", installation.tls_secret));
    }
    let is_claim = |name: &String| {
        template.volumes.iter().any(|volume| volume.name == *name && volume.persistent_volume_claim.is_some())
    };
    let lasts = |folder: &str| {
        let mut claims = template.volume_mounts.iter().filter(|mount| is_claim(&mount.name));
        !folder.contains("..") && claims.any(|mount| std::path::Path::new(folder).starts_with(&mount.mount_path))
    };
    for folder in storages.iter().filter_map(|storage| storage.as_ref()?.folder()).filter(|folder| !lasts(folder)) {
        faults.add(
            "spec.podTemplate",
            format!("storage `{folder}` would vanish with the pod; mount a volume claim there, or use a bucket"),
        );
    }
    if let Some(name) = &template.service_account_name {
        let account = match name.split('.').all(|part| is_dns_label(part, 1..=253)) {
            true => Api::<ServiceAccount>::namespaced(context.client.clone(), &owner.namespace).get_opt(name).await?,
            false => None,
        };
        if account.is_none_or(|account| account.labels().get(USABLE_LABEL).is_none_or(|value| value == "false")) {
            faults.add(
                "spec.podTemplate.serviceAccountName",
                format!("there is no service account `{name}` labelled {USABLE_LABEL}"),
            );
        }
    }
    Ok(faults)
}
