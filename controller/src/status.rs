//! The `Ready` condition.

use k8s_openapi::{
    apimachinery::pkg::apis::meta::v1::{Condition, Time},
    jiff::Timestamp,
};
use kube::{Resource, api::DynamicObject};
use weir_crds::Status;

use crate::context::{Context, status_of};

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

    /// Writes a Pipeline's or Database's status if it has changed, and an Event if its reason has.
    pub async fn record<K: Resource<DynamicType = ()>>(
        &self,
        object: &DynamicObject,
        context: &Context,
    ) -> kube::Result<()> {
        let (earlier, generation): (Status, _) = (status_of(object), object.metadata.generation);
        let status =
            Status { observed_generation: generation, conditions: self.conditions(&earlier.conditions, generation) };
        if status != earlier {
            context.apply_status::<K>(object, &status).await?;
            self.announce::<K>(&earlier.conditions, object, context).await;
        }
        Ok(())
    }

    pub async fn announce<K: Resource<DynamicType = ()>>(
        &self,
        earlier: &[Condition],
        object: &DynamicObject,
        context: &Context,
    ) {
        if earlier.iter().all(|condition| condition.reason != self.reason) {
            context.announce::<K>(object, self.is_ready || self.reason == "Starting", self.reason, &self.message).await;
        }
    }
}
