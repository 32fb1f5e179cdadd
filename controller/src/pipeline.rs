//! A Pipeline becomes a worker Deployment, a PipelineUnit for each unit, and an assignment for the worker.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{PersistentVolumeClaim, Pod, ServiceAccount},
};
use kube::{
    Api, Resource, ResourceExt,
    api::{DynamicObject, ObjectMeta},
    runtime::{controller::Action, reflector::ObjectRef},
};
use weir_crds::{
    Database, Diagnostics, PIPELINE_LABEL, Phase, Pipeline, PipelineUnit, PipelineUnitSpec, PodTemplate, Storage,
};
use weir_protocol::{Assignment, Report, from_json, to_json};
use weir_worker::{Plan, plan};

use crate::{
    context::{Context, parse},
    database,
    deployment::{self, CLAIM, Workload},
    hub::PipelineId,
    status::Readiness,
};

/// The Deployment keeps the last spec that was accepted, so that it outlasts the controller.
const ACCEPTED: &str = "weir.dev/accepted";
const MAX_ANNOTATION: usize = 200 << 10;
const USABLE_LABEL: &str = "weir.dev/usable";
/// Service accounts and the Deployment's own troubles are not watched, so a pipeline that is not ready looks again.
const LOOK_AGAIN: Duration = Duration::from_secs(30);

pub async fn reconcile(object: Arc<DynamicObject>, context: Arc<Context>) -> kube::Result<Action> {
    context.listed().await;
    context.hub.retain(|id| context.pipelines.get(&id.reference()).is_some());
    if object.metadata.deletion_timestamp.is_some() {
        return Ok(Action::await_change());
    }
    let id = PipelineId { namespace: object.namespace().unwrap_or_default(), name: object.name_any() };
    // Whatever was running keeps running when an edit is refused.
    let deployed = deploy(&id, &object, &context).await;
    if let (Err(_) | Ok(Err(_)), Some(accepted)) = (&deployed, last_accepted(&id, &context)) {
        context.hub.assign(&id, accepted);
    }
    let readiness = match deployed {
        Ok(Ok(revision)) => match (context.hub.report(&id), context.grace()) {
            (Some(report), _) => judge(&report, &revision),
            (None, Some(grace))
                if object.data["status"]["observedGeneration"].as_i64() == object.metadata.generation =>
            {
                return Ok(Action::requeue(grace));
            }
            (None, _) => absent_worker(&id, &context),
        },
        Ok(Err(faults)) => Readiness::not("InvalidSpec", faults),
        Err(kube::Error::Api(status)) if matches!(status.code, 400 | 403 | 422) => {
            Readiness::not("Refused", &status.message)
        }
        Err(error) => return Err(error),
    };
    readiness.record::<Pipeline>(&object, &context).await?;
    Ok(if matches!(readiness.reason, "InvalidSpec" | "Refused") {
        Action::requeue(LOOK_AGAIN)
    } else {
        Action::await_change()
    })
}

/// Gives the revision that the worker has been assigned.
async fn deploy(
    id: &PipelineId,
    object: &DynamicObject,
    context: &Context,
) -> kube::Result<Result<String, Diagnostics>> {
    let neighbours =
        context.databases.state().into_iter().filter(|database| database.namespace().as_ref() == Some(&id.namespace));
    let mut databases: Vec<_> = neighbours.filter_map(|database| database::checked(&database).ok()).collect();
    databases.sort_by_key(ResourceExt::name_any);
    let planned = parse::<Pipeline>(object)
        .map_err(Diagnostics::from)
        .and_then(|pipeline| Ok((plan(&pipeline, &databases)?, pipeline)));
    let (plan, pipeline) = match planned {
        Ok(planned) => planned,
        Err(faults) => return Ok(Err(faults)),
    };
    let (installation, template) = (&context.installation, pipeline.spec.pod_template.clone().unwrap_or_default());
    let storage = installation.storage_of(&id.namespace);
    let uses_default = plan.storage.is_none() || plan.databases.iter().any(|database| database.spec.storage.is_none());
    let mut secrets = plan.secrets.clone();
    secrets.extend(storage.secret_ref.iter().filter(|_| uses_default).map(|secret| secret.name.clone()));
    if let Err(faults) = check_for_cluster(&plan, &template, &secrets, context).await?.or(()) {
        return Ok(Err(faults));
    }

    let mounts_claim = uses_default && installation.storage.is_none();
    let claims = Api::<PersistentVolumeClaim>::namespaced(context.client.clone(), &id.namespace);
    if mounts_claim && claims.get_opt(CLAIM).await?.is_none() {
        claims.create(&Default::default(), &installation.claim(&id.namespace)).await?;
    }
    let child = |name: String| ObjectMeta {
        name: Some(name),
        namespace: Some(id.namespace.clone()),
        labels: Some(deployment::labels(&id.name)),
        owner_references: Some(pipeline.controller_owner_ref(&()).into_iter().collect()),
        ..Default::default()
    };
    let stamp = |metadata: &ObjectMeta| {
        format!("{}/{}", metadata.uid.as_deref().unwrap_or_default(), metadata.generation.unwrap_or(0))
    };
    let stamps = plan.databases.iter().map(Database::meta).chain([pipeline.meta()]).map(stamp);
    let revision = stamps.chain([to_json(&storage)]).collect::<Vec<_>>().join(" ");
    let bare =
        |ObjectMeta { name, namespace, labels, .. }| ObjectMeta { name, namespace, labels, ..Default::default() };
    let databases =
        plan.databases.into_iter().map(|database| Database { metadata: bare(database.metadata), ..database }).collect();
    let assigned = Pipeline { metadata: bare(pipeline.metadata.clone()), ..pipeline.clone() };
    let assignment = Assignment { revision: revision.clone(), pipeline: assigned, databases, storage };

    let record = Some(to_json(&assignment)).filter(|json| json.len() <= MAX_ANNOTATION);
    let metadata =
        ObjectMeta { annotations: record.map(|json| [(ACCEPTED.into(), json)].into()), ..child(deployment_name(id)) };
    context.apply(&Workload { metadata, template, secrets: &secrets, mounts_claim }.deployment(installation)).await?;
    let units = plan.units.iter().map(|unit| {
        let spec = PipelineUnitSpec { pipeline: id.name.clone(), unit: unit.settings.name.unit.clone() };
        PipelineUnit { metadata: child(PipelineUnit::name_for(&id.name, &spec.unit)), spec, status: None }
    });
    context.hub.assign(id, assignment);
    keep_units(id, units.collect(), context).await?;
    Ok(Ok(revision))
}

fn deployment_name(id: &PipelineId) -> String {
    format!("{}-weir-worker", id.name)
}

fn deployment_of(id: &PipelineId, context: &Context) -> Option<Arc<Deployment>> {
    context.deployments.get(&ObjectRef::new(&deployment_name(id)).within(&id.namespace))
}

fn last_accepted(id: &PipelineId, context: &Context) -> Option<Assignment> {
    from_json(deployment_of(id, context)?.annotations().get(ACCEPTED)?).ok()
}

/// The rules that hold only on a cluster.
async fn check_for_cluster(
    plan: &Plan,
    template: &PodTemplate,
    secrets: &BTreeSet<String>,
    context: &Context,
) -> kube::Result<Diagnostics> {
    let (mut faults, installation) = (Diagnostics::default(), &context.installation);
    let mut mounted =
        secrets.iter().chain(template.volumes.iter().filter_map(|volume| volume.secret.as_ref()?.secret_name.as_ref()));
    if plan.namespace == installation.namespace && mounted.any(|name| *name == installation.tls_secret) {
        faults.add("spec", format!("Secret `{}` is the controller's own", installation.tls_secret));
    }
    let is_claim = |name: &String| {
        template.volumes.iter().any(|volume| volume.name == *name && volume.persistent_volume_claim.is_some())
    };
    let lasts = |folder: &str| {
        let mut claims = template.volume_mounts.iter().filter(|mount| is_claim(&mount.name));
        !folder.contains("..") && claims.any(|mount| std::path::Path::new(folder).starts_with(&mount.mount_path))
    };
    let storages =
        plan.storage.iter().chain(plan.databases.iter().filter_map(|database| database.spec.storage.as_ref()));
    for folder in storages.filter_map(Storage::folder).filter(|folder| !lasts(folder)) {
        faults.add(
            "spec.podTemplate",
            format!("storage `{folder}` would vanish with the pod; mount a volume claim there, or use a bucket"),
        );
    }
    if let Some(name) = &template.service_account_name {
        let account = match name.split('.').all(|part| weir_crds::graph::is_dns_label(part, 1..=253)) {
            true => Api::<ServiceAccount>::namespaced(context.client.clone(), &plan.namespace).get_opt(name).await?,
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

/// Makes the units that are missing, and deletes those that the pipeline no longer has. Their logs stay.
async fn keep_units(id: &PipelineId, wanted: Vec<PipelineUnit>, context: &Context) -> kube::Result<()> {
    let mut existing = context.units.state();
    existing.retain(|unit| {
        unit.namespace().as_ref() == Some(&id.namespace) && unit.labels().get(PIPELINE_LABEL) == Some(&id.name)
    });
    for unit in &wanted {
        if !existing
            .iter()
            .any(|found| found.name_any() == unit.name_any() && found.owner_references() == unit.owner_references())
        {
            context.apply(unit).await?;
        }
    }
    for name in
        existing.iter().map(|unit| unit.name_any()).filter(|name| wanted.iter().all(|unit| unit.name_any() != *name))
    {
        context.api::<PipelineUnit>(&id.namespace).delete(&name, &Default::default()).await?;
    }
    Ok(())
}

fn judge(report: &Report, revision: &str) -> Readiness {
    let in_phase = |phase| report.units.iter().filter(move |(_, view)| view.phase == phase);
    let described = |phase| {
        in_phase(phase).map(|(name, view)| format!("unit `{name}`: {}", view.message)).collect::<Vec<_>>().join("; ")
    };
    if let Some(refusal) = &report.refusal {
        Readiness::not("InvalidSpec", format!("the worker's image cannot run this spec: {refusal}"))
    } else if report.revision != revision {
        Readiness::not("Starting", "the worker is taking the new spec")
    } else if in_phase(Phase::Failed).next().is_some() {
        Readiness::not("UnitFailed", described(Phase::Failed))
    } else if in_phase(Phase::Starting).any(|(_, view)| !view.message.is_empty()) {
        Readiness::not("Waiting", described(Phase::Starting))
    } else if in_phase(Phase::Starting).next().is_some() {
        Readiness::not("Starting", "the units are starting")
    } else if in_phase(Phase::Running).next().is_some() {
        Readiness::ready("Running", "")
    } else {
        Readiness::ready("Finished", "every unit has finished")
    }
}

/// Why no worker has reported, as far as its pod tells.
pub fn absent_worker(id: &PipelineId, context: &Context) -> Readiness {
    let is_ours = |pod: &Arc<Pod>| {
        pod.namespace().as_ref() == Some(&id.namespace) && pod.labels().get(PIPELINE_LABEL) == Some(&id.name)
    };
    let newest = context.pods.state().into_iter().filter(is_ours).max_by_key(|pod| pod.creation_timestamp());
    let trouble = newest.and_then(|pod| {
        let status = pod.status.as_ref()?;
        let mut waits = status
            .container_statuses
            .iter()
            .flatten()
            .filter_map(|container| container.state.as_ref()?.waiting.as_ref());
        let stuck = waits.find(|waiting| waiting.message.is_some()).map(|waiting| (&waiting.reason, &waiting.message));
        let unplaced =
            status.conditions.iter().flatten().find(|found| found.type_ == "PodScheduled" && found.status == "False");
        let (reason, message) = stuck.or(unplaced.map(|found| (&found.reason, &found.message)))?;
        Some(format!("pod {}: {}: {}", pod.name_any(), reason.as_deref()?, message.as_deref()?))
    });
    let uncreated = deployment_of(id, context).and_then(|deployment| {
        let mut conditions = deployment.status.as_ref()?.conditions.iter().flatten();
        conditions.find(|condition| condition.type_ == "ReplicaFailure")?.message.clone()
    });
    trouble.or(uncreated).map_or_else(
        || Readiness::not("Starting", "waiting for the worker's pod"),
        |trouble| Readiness::not("WorkerUnavailable", trouble),
    )
}
