//! Carries a PipelineUnit's requests to its worker, and the worker's view back to its status.

use std::{sync::Arc, time::Duration};

use kube::{
    ResourceExt,
    api::{DynamicObject, Patch, PatchParams},
    runtime::controller::Action,
};
use serde_json::json;
use weir_crds::{Phase, PipelineUnit, Roll, RollAnswer, RollOutcome, TermState, UnitStatus, UnitView, manifest::typed};
use weir_protocol::{Reply, Request, UnitRequest};

use crate::{
    context::{Context, parse, status_of},
    hub::PipelineId,
    status::Readiness,
};

/// A roll with `expect` is answered only when its term has drained. Asking again is harmless.
const ANSWER_WITHIN: Duration = Duration::from_secs(300);
const ASK_AGAIN: Duration = Duration::from_secs(1);

pub async fn reconcile(object: Arc<DynamicObject>, context: Arc<Context>) -> kube::Result<Action> {
    let Ok(PipelineUnit { spec, .. }) = parse(&object) else { return Ok(Action::await_change()) };
    // RBAC grants rolls by name, so a unit must not answer to any name but its own.
    if object.name_any() != PipelineUnit::name_for(&spec.pipeline, &spec.unit) {
        return Ok(Action::await_change());
    }
    let pipeline = PipelineId { namespace: object.namespace().unwrap_or_default(), name: spec.pipeline };
    // The request is cleared before any progress shows, so whoever sees a term finish can ask for the next roll.
    let is_settled =
        object.data["status"]["roll"].is_null() || settle_roll(&object, &pipeline, &spec.unit, &context).await?;

    let earlier: UnitStatus = status_of(&object);
    let view =
        match (context.hub.report(&pipeline).and_then(|mut report| report.units.remove(&spec.unit)), context.grace()) {
            (Some(view), _) if view.current_term_id.is_some() => view,
            (None, Some(grace)) if !earlier.conditions.is_empty() => return Ok(Action::requeue(grace.min(ASK_AGAIN))),
            // What was last known of the terms still stands.
            (reported, _) => {
                let (phase, message) = reported
                    .map_or((Phase::Starting, "waiting for the worker".into()), |view| (view.phase, view.message));
                let mut view = earlier.view.clone();
                view.set_phase(phase, message);
                view
            }
        };
    let (readiness, generation) = (readiness(&view), object.metadata.generation);
    let conditions = readiness.conditions(&earlier.conditions, generation);
    let status = UnitStatus { roll: None, last_roll: None, view, observed_generation: generation, conditions };
    if status != (UnitStatus { roll: None, last_roll: None, ..earlier.clone() }) {
        context.apply_status::<PipelineUnit>(&object, &status).await?;
        readiness.announce::<PipelineUnit>(&earlier.conditions, &object, &context).await;
        let was_unfinished =
            |id| earlier.view.current_term_id.is_some() && Some(id) > earlier.view.last_finished_term_id;
        for term in
            status.view.terms.iter().rev().filter(|term| term.state == TermState::Finished && was_unfinished(term.id))
        {
            let note =
                format!("term {} is published (rows: {}, files: {})", term.id, term.rows_written, term.files_processed);
            context.announce::<PipelineUnit>(&object, true, "TermFinished", &note).await;
        }
    }
    Ok(if is_settled { Action::await_change() } else { Action::requeue(ASK_AGAIN) })
}

fn readiness(view: &UnitView) -> Readiness {
    match view.phase {
        Phase::Starting => Readiness::not("Starting", &view.message),
        Phase::Failed => Readiness::not("Failed", &view.message),
        Phase::Running => Readiness::ready("Running", ""),
        Phase::Finished => Readiness::ready("Finished", ""),
    }
}

/// Answers `status.roll`, unless the unit cannot yet. Returns whether it is out of the way.
async fn settle_roll(
    cached: &DynamicObject,
    pipeline: &PipelineId,
    unit: &str,
    context: &Context,
) -> kube::Result<bool> {
    // The cache may still show a request that has been answered.
    let api = context.api::<PipelineUnit>(&pipeline.namespace);
    let Some(object) = api.get_opt(&cached.name_any()).await? else { return Ok(true) };
    let asked = &object.data["status"]["roll"];
    if asked.is_null() {
        return Ok(true);
    }
    let answer = match typed::<Roll>(asked) {
        Err(fault) => RollAnswer::refused(
            &Roll::default(),
            object.data["status"]["currentTermId"].as_u64().unwrap_or(0),
            fault.to_string(),
        ),
        Ok(roll) => {
            let call = context.hub.call(pipeline, UnitRequest { unit: unit.into(), request: Request::Roll(roll) });
            let Ok(Reply::Roll(answer)) = tokio::time::timeout(ANSWER_WITHIN, call).await else { return Ok(false) };
            answer
        }
    };
    // Removing the request, as opposed to owning it, keeps its key and `expect` out of the next merge patch.
    let patch = serde_json::from_value(json!([
        {"op": "test", "path": "/status/roll", "value": asked},
        {"op": "remove", "path": "/status/roll"},
        {"op": "add", "path": "/status/lastRoll", "value": answer},
    ]));
    let params = PatchParams { field_manager: Some("weir-controller-answers".into()), ..Default::default() };
    match api
        .patch_status(&object.name_any(), &params, &Patch::<()>::Json(patch.map_err(kube::Error::SerdeError)?))
        .await
    {
        // It was withdrawn meanwhile.
        Err(kube::Error::Api(status)) if status.code == 422 => {}
        patched => drop(patched?),
    }
    let is_refused = answer.outcome == RollOutcome::Refused;
    let reason = if is_refused { "RollRefused".into() } else { format!("{:?}", answer.outcome) };
    context.announce::<PipelineUnit>(&object, !is_refused, &reason, &answer.message).await;
    Ok(true)
}
