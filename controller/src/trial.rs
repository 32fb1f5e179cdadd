//! A Pipeline that the gateway has made for a test or an import. It gets a pod with its Secrets, and nothing to run.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::{ResourceExt, api::DynamicObject, runtime::controller::Action};
use weir_crds::{Database, Pipeline, node::NodeKind};
use weir_worker::plan::{check_pipeline, secrets_of};

use crate::{
    context::{Context, parse},
    owner::Owner,
    pipeline::pipeline_service,
    workload::{self, Wanted},
};

/// The gateway deletes it when it has its answer. If the gateway has died, this does.
const LIFETIME: Duration = Duration::from_secs(600);
const LOOK_EVERY: Duration = Duration::from_secs(30);

pub async fn reconcile(
    owner: &Owner,
    object: &DynamicObject,
    mut databases: Vec<Database>,
    context: &Context,
) -> kube::Result<Action> {
    if object.creation_timestamp().is_some_and(|created| created.0 + LIFETIME < Timestamp::now()) {
        context.api::<Pipeline>(&owner.namespace).delete(&owner.name, &Default::default()).await?;
        return Ok(Action::await_change());
    }
    let wanted = parse::<Pipeline>(object).map_err(Into::into).and_then(|pipeline| {
        databases.retain(|_| pipeline.spec.nodes.iter().any(|node| matches!(node.kind, NodeKind::ReadDatabase(_))));
        let (secrets, template) =
            (secrets_of(&pipeline, &databases), pipeline.spec.pod_template.clone().unwrap_or_default());
        check_pipeline(&pipeline).or(Wanted { pipeline: Some(pipeline), databases, secrets, template, is_trial: true })
    });
    let service = async |metadata| context.apply(&pipeline_service(owner, metadata, &Default::default())).await;
    workload::reconcile(owner, object, wanted, service, context).await.map(|_| Action::requeue(LOOK_EVERY))
}
