//! Which of a pipeline's pods work, and which leads. It goes by the pods alone, so a controller that starts again
//! comes to the same answer.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use weir_protocol::Member;

use crate::{deployment::OWNER_UID, owner::Owner};

/// The pods that are ready, oldest first, and their number. While none is, the oldest need not wait to be.
pub fn crew(owner: &Owner, uid: &str, mut pods: Vec<Arc<Pod>>) -> (Vec<Member>, u32) {
    pods.retain(|pod| {
        let has_ended =
            pod.status.as_ref().and_then(|status| status.phase.as_deref()).is_some_and(|phase| phase == "Failed");
        Owner::of(&**pod).as_ref() == Some(owner)
            && pod.annotations().get(OWNER_UID).is_some_and(|own| own == uid)
            && pod.metadata.deletion_timestamp.is_none()
            && !has_ended
    });
    pods.sort_by_key(|pod| (!is_ready(pod), pod.creation_timestamp(), pod.name_any()));
    let ready = pods.iter().filter(|pod| is_ready(pod)).count();
    let member = |(place, pod): (usize, &Arc<Pod>)| Member {
        pod: pod.name_any(),
        address: pod.status.as_ref().filter(|_| place > 0).and_then(|status| status.pod_ip.as_ref()?.parse().ok()),
    };
    (pods.iter().take(ready.max(1)).enumerate().map(member).collect(), ready as u32)
}

fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}
