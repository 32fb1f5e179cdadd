//! Units on a cluster, through the same status fields that `kubectl` does.

use std::time::Duration;

use async_trait::async_trait;
use futures::TryStreamExt;
use kube::{
    Api, ResourceExt,
    api::{ListParams, Patch, PatchParams, WatchEvent, WatchParams},
};
use serde_json::{Value, json};
use weir_crds::{
    PIPELINE_LABEL, Phase, Pipeline, PipelineUnit, Repair, RepairAnswer, Roll, RollAnswer, TRIAL_ANNOTATION, Term,
    TermsPage, Trigger, TriggerAnswer, UnitStatus, UnitView,
};
use weir_protocol::{Reply, Request, UnitRequest, from_json, to_json, wire::Question};

use super::{Kubernetes, checked, namespace_of};
use crate::{ApiError, UnitId, UnitSummary, Units};

/// How long a caller waits for a roll's answer. One with `expect` is answered only when the term has drained.
const ANSWER_WITHIN: Duration = Duration::from_secs(120);
/// A request waits for an earlier one to be answered.
const LOOK_AGAIN: Duration = Duration::from_millis(100);

impl Kubernetes {
    fn api(&self, namespace: Option<&str>) -> Result<Api<PipelineUnit>, ApiError> {
        Ok(Api::namespaced(self.client.clone(), namespace_of(&self.client, namespace)?))
    }

    async fn get(&self, id: &UnitId) -> Result<PipelineUnit, ApiError> {
        let name = PipelineUnit::name_for(checked(&id.pipeline)?, checked(&id.unit)?);
        self.api(id.namespace.as_deref())?.get_opt(&name).await?.ok_or_else(|| id.unknown())
    }

    async fn status(&self, id: &UnitId) -> Result<(UnitStatus, u64), ApiError> {
        let status = self.get(id).await?.status.unwrap_or_default();
        let unread =
            || ApiError::unavailable(format!("the unit's log has not been read yet. {}", status.view.message).trim());
        status.view.current_term_id.ok_or_else(unread).map(|current| (status.clone(), current))
    }

    /// The worker's own reply, if it can be had.
    async fn ask(&self, id: &UnitId, request: Request) -> Option<Reply> {
        let question = Question {
            namespace: namespace_of(&self.client, id.namespace.as_deref()).ok()?.into(),
            pipeline: id.pipeline.clone(),
            json: to_json(&UnitRequest { unit: id.unit.clone(), request }),
        };
        let mut controller = self.controller.as_ref()?.client();
        let reply = tokio::time::timeout(Duration::from_secs(10), controller.ask(question)).await.ok()?;
        from_json(&reply.ok()?.into_inner().json).ok()
    }

    /// Writes a request into the status of `unit`, unless that has changed since it was read.
    async fn request(
        api: &Api<PipelineUnit>,
        unit: &PipelineUnit,
        request: Value,
    ) -> Result<Option<PipelineUnit>, ApiError> {
        let patch = json!({"metadata": {"resourceVersion": unit.resource_version()}, "status": request});
        match api.patch_status(&unit.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await {
            Err(kube::Error::Api(status)) if status.code == 409 => Ok(None),
            asked => Ok(Some(asked?)),
        }
    }

    /// The first status after `asked` that has lost the request. The controller answers it in the write that removes it.
    async fn answered(
        api: &Api<PipelineUnit>,
        asked: &PipelineUnit,
        is_pending: fn(&UnitStatus) -> bool,
    ) -> Result<UnitStatus, ApiError> {
        let params = WatchParams::default().fields(&format!("metadata.name={}", asked.name_any()));
        let mut events = std::pin::pin!(api.watch(&params, &asked.resource_version().unwrap_or_default()).await?);
        while let Some(event) = events.try_next().await? {
            match event {
                WatchEvent::Modified(PipelineUnit { status: Some(status), .. }) if !is_pending(&status) => {
                    return Ok(status);
                }
                WatchEvent::Deleted(_) => return Err(ApiError::not_found("the unit was deleted")),
                WatchEvent::Error(_) => break,
                _ => {}
            }
        }
        Err(ApiError::unavailable("contact with Kubernetes was lost; the request may still take effect"))
    }

    async fn roll_answer(api: &Api<PipelineUnit>, asked: &PipelineUnit) -> Result<RollAnswer, ApiError> {
        let earlier = asked.status.as_ref().and_then(|status| status.last_roll.as_ref());
        // An unchanged answer means that the request was withdrawn, unless it is a repeat's.
        let is_stale =
            |answer: &RollAnswer| Some(answer) == earlier && answer.outcome == weir_crds::RollOutcome::Rolled;
        let answer = Self::answered(api, asked, |status| status.roll.is_some()).await?.last_roll;
        answer.filter(|answer| !is_stale(answer)).ok_or_else(|| ApiError::conflict("the roll was withdrawn"))
    }
}

async fn in_time<T>(request: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
    let late = "the request has not been answered yet, and may still take effect";
    tokio::time::timeout(ANSWER_WITHIN, request).await.unwrap_or_else(|_| Err(ApiError::unavailable(late)))
}

#[async_trait]
impl Units for Kubernetes {
    async fn pipelines(&self, namespace: Option<&str>) -> Result<Vec<String>, ApiError> {
        let pipelines = Api::<Pipeline>::namespaced(self.client.clone(), namespace_of(&self.client, namespace)?);
        let all = pipelines.list_metadata(&ListParams::default()).await?;
        Ok(all
            .iter()
            .filter(|it| !it.annotations().contains_key(TRIAL_ANNOTATION))
            .map(ResourceExt::name_any)
            .collect())
    }

    async fn units(&self, namespace: Option<&str>, pipeline: &str) -> Result<Vec<UnitSummary>, ApiError> {
        let of_pipeline = ListParams::default().labels(&format!("{PIPELINE_LABEL}={}", checked(pipeline)?));
        let units = self.api(namespace)?.list(&of_pipeline).await?.items;
        if units.is_empty() {
            let namespace = namespace_of(&self.client, namespace)?;
            return Err(ApiError::not_found(format!(
                "there is no valid pipeline `{pipeline}` in namespace `{namespace}`"
            )));
        }
        Ok(units
            .into_iter()
            .map(|unit| UnitSummary::new(unit.spec.unit, unit.status.unwrap_or_default().view))
            .collect())
    }

    async fn terms(&self, unit: &UnitId, before: Option<u64>, limit: usize) -> Result<TermsPage, ApiError> {
        if let Some(Reply::Terms(page)) = self.ask(unit, Request::Terms { before, limit }).await {
            return Ok(page);
        }
        let (UnitStatus { view, .. }, current) = self.status(unit).await?;
        let terms: Vec<_> =
            view.terms.into_iter().filter(|term| before.is_none_or(|before| term.id < before)).take(limit).collect();
        if terms.is_empty() && before != Some(0) {
            return Err(too_old());
        }
        Ok(TermsPage::new(current, view.can_roll, terms))
    }

    async fn term(&self, unit: &UnitId, id: u64) -> Result<Option<Term>, ApiError> {
        if let Some(Reply::Term(term)) = self.ask(unit, Request::Term(id)).await {
            return Ok(term.map(|term| *term));
        }
        let (status, current) = self.status(unit).await?;
        match status.view.terms.into_iter().find(|term| term.id == id) {
            None if id <= current => Err(too_old()),
            term => Ok(term),
        }
    }

    async fn roll(&self, id: &UnitId, roll: Roll) -> Result<RollAnswer, ApiError> {
        let api = self.api(id.namespace.as_deref())?;
        let request = async {
            loop {
                let unit = self.get(id).await?;
                let UnitStatus { roll: pending, view, .. } = unit.status.clone().unwrap_or_default();
                if pending
                    .clone()
                    .is_some_and(|pending| Roll { traceparent: roll.traceparent.clone(), ..pending } == roll)
                {
                    return Self::roll_answer(&api, &unit).await;
                }
                // Status can be a moment behind the worker, whose word a caller may have had already.
                let is_ahead = roll.from_term_id > view.current_term_id;
                let live =
                    if is_ahead { self.terms(id, None, 1).await.ok().map(|page| page.current_term_id) } else { None };
                match (roll.from_term_id, live.or(view.current_term_id)) {
                    (Some(from), Some(current)) if from > current => {
                        return Ok(RollAnswer::too_high(&roll, from, current));
                    }
                    (Some(from), Some(current)) if from < current && roll.key.is_none() => {
                        return Ok(RollAnswer::already_rolled(&roll, from));
                    }
                    // A request that was refused must not be left to take effect later.
                    _ if matches!(view.phase, Phase::Starting | Phase::Failed) => {
                        let repeat = view.terms.iter().find(|term| roll.key.is_some() && term.key == roll.key);
                        let repeat = repeat.map(|term| RollAnswer::already_rolled(&roll, term.id));
                        return repeat.ok_or_else(|| not_running(&view));
                    }
                    _ if pending.is_some() || is_ahead => tokio::time::sleep(LOOK_AGAIN).await,
                    _ => {
                        if let Some(asked) = Self::request(&api, &unit, json!({"roll": roll})).await? {
                            return Self::roll_answer(&api, &asked).await;
                        }
                    }
                }
            }
        };
        in_time(request).await
    }

    async fn trigger(&self, id: &UnitId, trigger: Trigger) -> Result<TriggerAnswer, ApiError> {
        let api = self.api(id.namespace.as_deref())?;
        let request = async {
            loop {
                let unit = self.get(id).await?;
                let UnitStatus { trigger: pending, last_trigger: earlier, view, .. } =
                    unit.status.clone().unwrap_or_default();
                if matches!(view.phase, Phase::Starting | Phase::Failed) {
                    return Err(not_running(&view));
                } else if pending.is_some() {
                    tokio::time::sleep(LOOK_AGAIN).await;
                } else if let Some(asked) = Self::request(&api, &unit, json!({"trigger": trigger})).await? {
                    let answer = Self::answered(&api, &asked, |status| status.trigger.is_some()).await?.last_trigger;
                    return answer
                        .filter(|answer| Some(answer) != earlier.as_ref())
                        .ok_or_else(|| ApiError::conflict("the trigger was withdrawn"));
                }
            }
        };
        in_time(request).await
    }

    async fn repair(&self, id: &UnitId, repair: Repair) -> Result<RepairAnswer, ApiError> {
        let api = self.api(id.namespace.as_deref())?;
        let request = async {
            loop {
                let unit = self.get(id).await?;
                let UnitStatus { repair: pending, last_repair: earlier, .. } = unit.status.clone().unwrap_or_default();
                if pending.is_some() {
                    tokio::time::sleep(LOOK_AGAIN).await;
                } else if let Some(asked) = Self::request(&api, &unit, json!({"repair": repair})).await? {
                    let answer = Self::answered(&api, &asked, |status| status.repair.is_some()).await?.last_repair;
                    let answer = answer.filter(|answer| Some(answer) != earlier.as_ref());
                    return answer.ok_or_else(|| ApiError::conflict("the repair was withdrawn"));
                }
            }
        };
        in_time(request).await
    }
}

fn not_running(view: &UnitView) -> ApiError {
    ApiError::conflict(format!("the unit is not running: {}", view.message))
}

fn too_old() -> ApiError {
    ApiError::unavailable(
        "the unit's status holds only its latest terms; older ones come from its worker, through the gateway",
    )
}
