//! The back end on a cluster. It reads and writes the same status fields that `kubectl` does.

use std::time::Duration;

use async_trait::async_trait;
use futures::TryStreamExt;
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, Patch, PatchParams, WatchEvent, WatchParams},
};
use serde_json::json;
use weir_crds::{
    PIPELINE_LABEL, Phase, Pipeline, PipelineUnit, Roll, RollAnswer, Term, TermsPage, UnitStatus, graph::is_dns_label,
};
use weir_protocol::{Reply, Request, UnitRequest, from_json, to_json, wire::Question};

use crate::{ApiError, UnitId, UnitSummary, Units};

/// How long a caller waits for a roll's answer. One with `expect` is answered only when the term has drained.
const ANSWER_WITHIN: Duration = Duration::from_secs(120);

pub struct Kubernetes {
    pub client: Client,
    /// Reaches a unit's whole history. Without it there is only what the status holds.
    pub controller: Option<weir_protocol::Client>,
}

/// Names go into URLs and selectors, so one that Kubernetes could not hold goes no further.
fn checked(name: &str) -> Result<&str, ApiError> {
    if is_dns_label(name, 1..=63) {
        Ok(name)
    } else {
        Err(ApiError::not_found(format!("nothing can be named `{name}`")))
    }
}

impl Kubernetes {
    fn namespace<'a>(&'a self, given: Option<&'a str>) -> Result<&'a str, ApiError> {
        checked(given.unwrap_or(self.client.default_namespace()))
    }

    fn api(&self, namespace: Option<&str>) -> Result<Api<PipelineUnit>, ApiError> {
        Ok(Api::namespaced(self.client.clone(), self.namespace(namespace)?))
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
            namespace: self.namespace(id.namespace.as_deref()).ok()?.into(),
            pipeline: id.pipeline.clone(),
            json: to_json(&UnitRequest { unit: id.unit.clone(), request }),
        };
        let mut controller = self.controller.clone()?;
        let reply = tokio::time::timeout(Duration::from_secs(10), controller.ask(question)).await.ok()?;
        from_json(&reply.ok()?.into_inner().json).ok()
    }

    /// The controller removes a request in the same write that answers it.
    async fn answer(&self, api: &Api<PipelineUnit>, asked: &PipelineUnit) -> Result<RollAnswer, ApiError> {
        let params = WatchParams::default().fields(&format!("metadata.name={}", asked.name_any()));
        let mut events = std::pin::pin!(api.watch(&params, &asked.resource_version().unwrap_or_default()).await?);
        let earlier = asked.status.as_ref().and_then(|status| status.last_roll.as_ref());
        while let Some(event) = events.try_next().await? {
            match event {
                WatchEvent::Modified(PipelineUnit {
                    status: Some(UnitStatus { roll: None, last_roll, .. }), ..
                }) => {
                    // An unchanged answer means that the request was withdrawn, unless it is a repeat's.
                    let is_stale = |answer: &RollAnswer| {
                        Some(answer) == earlier && answer.outcome == weir_crds::RollOutcome::Rolled
                    };
                    return last_roll
                        .filter(|answer| !is_stale(answer))
                        .ok_or_else(|| ApiError::conflict("the roll was withdrawn"));
                }
                WatchEvent::Deleted(_) => return Err(ApiError::not_found("the unit was deleted")),
                WatchEvent::Error(_) => break,
                _ => {}
            }
        }
        Err(ApiError::unavailable(
            "contact with Kubernetes was lost; the roll is still asked for, and is safe to repeat",
        ))
    }
}

#[async_trait]
impl Units for Kubernetes {
    async fn pipelines(&self, namespace: Option<&str>) -> Result<Vec<String>, ApiError> {
        let pipelines = Api::<Pipeline>::namespaced(self.client.clone(), self.namespace(namespace)?);
        Ok(pipelines.list_metadata(&ListParams::default()).await?.iter().map(ResourceExt::name_any).collect())
    }

    async fn units(&self, namespace: Option<&str>, pipeline: &str) -> Result<Vec<UnitSummary>, ApiError> {
        let of_pipeline = ListParams::default().labels(&format!("{PIPELINE_LABEL}={}", checked(pipeline)?));
        let units = self.api(namespace)?.list(&of_pipeline).await?.items;
        if units.is_empty() {
            let namespace = self.namespace(namespace)?;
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
            return Ok(term);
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
                if pending.as_ref() == Some(&roll) {
                    return self.answer(&api, &unit).await;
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
                        return repeat
                            .ok_or_else(|| ApiError::conflict(format!("the unit is not running: {}", view.message)));
                    }
                    _ if pending.is_some() || is_ahead => tokio::time::sleep(Duration::from_millis(100)).await,
                    _ => {
                        let patch =
                            json!({"metadata": {"resourceVersion": unit.resource_version()}, "status": {"roll": roll}});
                        match api.patch_status(&unit.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await {
                            Err(kube::Error::Api(status)) if status.code == 409 => {}
                            asked => return self.answer(&api, &asked?).await,
                        }
                    }
                }
            }
        };
        let late = "the roll has not been answered yet; it may still take effect, and is safe to repeat";
        tokio::time::timeout(ANSWER_WITHIN, request).await.unwrap_or_else(|_| Err(ApiError::unavailable(late)))
    }
}

fn too_old() -> ApiError {
    ApiError::unavailable(
        "the unit's status holds only its latest terms; older ones come from its worker, through the gateway",
    )
}
