//! The `Ready` condition.

use std::sync::Arc;

use k8s_openapi::{
    api::{apps::v1::Deployment, core::v1::Pod},
    apimachinery::pkg::apis::meta::v1::{Condition, Time},
    jiff::Timestamp,
};
use kube::{
    ResourceExt,
    api::{ApiResource, DynamicObject},
};
use weir_crds::{Phase, Status};
use weir_protocol::Report;

use crate::{
    context::{Context, status_of},
    owner::Owner,
};

const MAX_MESSAGE: usize = 8 << 10;

#[derive(Clone, Debug, PartialEq)]
pub struct Readiness {
    pub is_ready: bool,
    /// Stable, for programs.
    pub reason: &'static str,
    pub message: String,
}

impl Readiness {
    pub fn ready(reason: &'static str, message: impl ToString) -> Self {
        Self { is_ready: true, reason, message: message.to_string() }
    }

    pub fn not(reason: &'static str, message: impl ToString) -> Self {
        Self { is_ready: false, reason, message: message.to_string() }
    }

    pub fn of_report(report: &Report, revision: &str) -> Self {
        let units = report.units.iter().map(|(name, view)| (view.phase, &view.message, format!("unit `{name}`: ")));
        let parts: Vec<_> =
            units.chain(report.database.iter().map(|(phase, message)| (*phase, message, String::new()))).collect();
        let any = |phase| parts.iter().any(|part| part.0 == phase);
        let said = |phase| {
            let speaking = parts.iter().filter(|part| part.0 == phase && !part.1.is_empty());
            speaking.map(|(_, message, name)| format!("{name}{message}")).collect::<Vec<_>>().join("; ")
        };
        match (&report.refusal, &report.data_removed) {
            (Some(refusal), _) => Self::not("InvalidSpec", format!("the pod's image cannot run this spec: {refusal}")),
            _ if report.revision != revision => Self::not("Starting", "the pod is taking the new spec"),
            _ if let Some(reason) = &report.refused_edit => Self::not("EditRefused", reason),
            (_, Some(Ok(()))) => Self::not("DataRemoved", "its data has been deleted, as asked"),
            (_, Some(Err(cause))) => Self::not("DataNotRemoved", cause),
            _ if any(Phase::Failed) => {
                Self::not(if report.database.is_some() { "Failed" } else { "UnitFailed" }, said(Phase::Failed))
            }
            _ if !said(Phase::Starting).is_empty() => Self::not("Waiting", said(Phase::Starting)),
            _ if any(Phase::Starting) => Self::not("Starting", "the pod is starting its work"),
            _ if any(Phase::Running) => Self::ready("Running", ""),
            _ => Self::ready("Finished", "every unit has finished"),
        }
    }

    /// Why no pod has reported, as far as Kubernetes tells.
    pub fn of_pod(owner: &Owner, deployment: Option<&Deployment>, pods: &[Arc<Pod>]) -> Self {
        let newest = pods
            .iter()
            .filter(|pod| Owner::of(&***pod).as_ref() == Some(owner))
            .max_by_key(|pod| pod.creation_timestamp());
        let trouble = newest.and_then(|pod| {
            let status = pod.status.as_ref()?;
            let container = status.container_statuses.iter().flatten().next();
            let stuck = container.and_then(|container| {
                container.state.as_ref()?.waiting.as_ref().filter(|waiting| waiting.message.is_some())
            });
            let unplaced = status
                .conditions
                .iter()
                .flatten()
                .find(|found| found.type_ == "PodScheduled" && found.status == "False");
            let (reason, message) = stuck
                .map(|stuck| (&stuck.reason, &stuck.message))
                .or(unplaced.map(|found| (&found.reason, &found.message)))?;
            let ended =
                container.and_then(|container| container.last_state.as_ref()?.terminated.as_ref()?.reason.as_ref());
            let ended = ended.map(|reason| format!(" (it last ended with {reason})")).unwrap_or_default();
            Some(format!("pod {}: {}: {}{ended}", pod.name_any(), reason.as_deref()?, message.as_deref()?))
        });
        let mut conditions =
            deployment.iter().filter_map(|deployment| deployment.status.as_ref()?.conditions.as_ref()).flatten();
        match trouble.or_else(|| conditions.find(|condition| condition.type_ == "ReplicaFailure")?.message.clone()) {
            Some(trouble) => Self::not("WorkerUnavailable", trouble),
            None => Self::not("Starting", format!("waiting for the pod of Deployment {}", owner.deployment_name())),
        }
    }

    /// The conditions that replace `earlier`. The transition time moves only when the status flips.
    pub fn conditions(&self, earlier: &[Condition], generation: Option<i64>) -> Vec<Condition> {
        let status = if self.is_ready { "True" } else { "False" };
        let unchanged = earlier.iter().find(|condition| condition.type_ == "Ready" && condition.status == status);
        vec![Condition {
            type_: "Ready".into(),
            status: status.into(),
            reason: self.reason.into(),
            message: self.message[..self.message.floor_char_boundary(MAX_MESSAGE)].into(),
            observed_generation: generation,
            last_transition_time: unchanged
                .map_or_else(|| Time(Timestamp::now()), |ready| ready.last_transition_time.clone()),
        }]
    }

    /// Writes a Pipeline's or Database's status if it has changed, and an Event if its reason has. `scale` is a
    /// Pipeline's number of ready pods, and their labels.
    pub async fn record(
        &self,
        kind: &ApiResource,
        object: &DynamicObject,
        scale: Option<(u32, String)>,
        context: &Context,
    ) -> kube::Result<()> {
        let (replicas, selector) = scale.unzip();
        let (earlier, generation): (Status, _) = (status_of(object), object.metadata.generation);
        let status = Status {
            observed_generation: generation,
            replicas,
            selector,
            conditions: self.conditions(&earlier.conditions, generation),
        };
        if status != earlier {
            context.apply_status(kind, object, &status).await?;
            self.announce(kind, &earlier.conditions, object, context).await;
        }
        Ok(())
    }

    pub async fn announce(&self, kind: &ApiResource, earlier: &[Condition], object: &DynamicObject, context: &Context) {
        if earlier.iter().all(|condition| condition.reason != self.reason) {
            context
                .announce(
                    kind,
                    object,
                    self.is_ready || ["Starting", "Stopped", "Suspended", "DataRemoved"].contains(&self.reason),
                    self.reason,
                    &self.message,
                )
                .await;
        }
    }
}
