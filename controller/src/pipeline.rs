//! A Pipeline becomes a worker Deployment, a PipelineUnit for each unit, and a Service if it has nodes for others to call.

use std::{collections::BTreeSet, sync::Arc};

use k8s_openapi::api::{apps::v1::Deployment, core::v1::Service};
use kube::{
    ResourceExt,
    api::{DynamicObject, ObjectMeta, Patch},
    runtime::controller::Action,
};
use serde_json::json;
use weir_crds::{
    Diagnostics, Phase, Pipeline, PipelineUnit, PipelineUnitSpec, REMOVE_DATA_ANNOTATION, TRIAL_ANNOTATION,
};
use weir_worker::plan;

use crate::{
    context::{Context, parse},
    database,
    deployment::service,
    owner::{Kind, Owner},
    readiness::Readiness,
    trial,
    workload::{self, Wanted},
};

pub async fn reconcile(object: Arc<DynamicObject>, context: Arc<Context>) -> kube::Result<Action> {
    context.listed().await;
    let owner = Owner::new(Kind::Pipeline, &object);
    let neighbours =
        context.databases.state().into_iter().filter(|database| database.namespace() == object.namespace());
    let mut databases: Vec<_> = neighbours.filter_map(|database| database::checked(&database).ok()).collect();
    databases.sort_by_key(ResourceExt::name_any);
    let annotations = object.annotations();
    if annotations.contains_key(TRIAL_ANNOTATION) {
        return trial::reconcile(&owner, &object, databases, &context).await;
    } else if object.data["spec"]["suspend"] == true && !annotations.contains_key(REMOVE_DATA_ANNOTATION) {
        return suspend(&owner, &object, &context).await;
    }
    let (mut units, mut ports) = (Vec::new(), None);
    let wanted = parse::<Pipeline>(&object).map_err(Diagnostics::from).and_then(|pipeline| {
        let plan = plan(&pipeline, &databases)?;
        ports = (!plan.doors.is_empty()).then_some(plan.ports);
        units.extend(plan.units.into_iter().map(|unit| unit.settings.name.unit));
        let template = pipeline.spec.pod_template.clone().unwrap_or_default();
        Ok(Wanted {
            pipeline: Some(pipeline),
            databases: plan.databases,
            secrets: plan.secrets,
            template,
            is_trial: false,
        })
    });
    let children = async |metadata: ObjectMeta| {
        if let Some(ports) = &ports {
            context.apply(&pipeline_service(&owner, metadata.clone(), ports)).await?;
        }
        // An edit may be refused, so a unit goes only once the worker runs without it.
        let report = context.hub.report(&owner).unwrap_or_default();
        let is_judged = report.units.values().any(|view| view.phase != Phase::Starting);
        let planned = units.iter().filter(|_| report.refused_edit.is_none());
        keep_units(&owner, planned.chain(report.units.keys()).collect(), is_judged, metadata, &context).await
    };
    workload::reconcile(&owner, &object, wanted, children, &context).await
}

pub fn pipeline_service(owner: &Owner, metadata: ObjectMeta, ports: &BTreeSet<u16>) -> Service {
    service(ObjectMeta { name: Some(weir_protocol::pipeline_service(&owner.name)), ..metadata }, ports)
}

/// Its workers stop, each at a checkpoint, and its units go. It is not planned, since a draft need not be sound.
async fn suspend(owner: &Owner, object: &DynamicObject, context: &Context) -> kube::Result<Action> {
    if workload::deployment_of(owner, context).is_some_and(|it| it.spec.as_ref().and_then(|it| it.replicas) != Some(0))
    {
        let (api, patch) =
            (context.api::<Deployment>(&owner.namespace), Patch::Merge(json!({"spec": {"replicas": 0}})));
        api.patch(&owner.deployment_name(), &Default::default(), &patch).await?;
    }
    keep_units(owner, BTreeSet::new(), true, ObjectMeta::default(), context).await?;
    Readiness::not("Suspended", "`suspend` is true").record(&owner.kind.resource(), object, None, context).await?;
    Ok(Action::await_change())
}

/// Makes the units that are missing, and if it `prunes` deletes the others. Their logs stay.
async fn keep_units(
    owner: &Owner,
    units: BTreeSet<&String>,
    prunes: bool,
    metadata: ObjectMeta,
    context: &Context,
) -> kube::Result<()> {
    let mut existing = context.units.state();
    existing.retain(|unit| Owner::of(&**unit).as_ref() == Some(owner));
    for unit in units {
        let metadata = ObjectMeta { name: Some(PipelineUnit::name_for(&owner.name, unit)), ..metadata.clone() };
        let found = existing
            .iter()
            .position(|found| found.metadata.name == metadata.name)
            .map(|place| existing.swap_remove(place));
        if found.is_none_or(|found| found.metadata.owner_references != metadata.owner_references) {
            let spec = PipelineUnitSpec { pipeline: owner.name.clone(), unit: unit.clone() };
            context.apply(&PipelineUnit { metadata, spec, status: None }).await?;
        }
    }
    for unit in existing.iter().filter(|_| prunes) {
        context.api::<PipelineUnit>(&owner.namespace).delete(&unit.name_any(), &Default::default()).await?;
    }
    Ok(())
}
