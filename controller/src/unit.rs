//! Carries a PipelineUnit's requests to its worker, and the worker's view back to its status.

use std::{sync::Arc, time::Duration};

use kube::{
    ResourceExt,
    api::{DynamicObject, Patch, PatchParams},
    runtime::controller::Action,
};
use serde_json::{Value, json};
use weir_crds::{Phase, PipelineUnit, Repair, RepairAnswer, TermState, Trigger, TriggerAnswer, UnitStatus, UnitView};
use weir_protocol::{Reply, Request, UnitRequest};
use weir_worker::trace_roll;

use crate::{
    context::{Context, parse, resource, status_of},
    owner::{Kind, Owner},
    readiness::Readiness,
};

/// A roll with `expect` is answered only when its term has drained. Asking again is harmless.
const ANSWER_WITHIN: Duration = Duration::from_secs(300);
const ASK_AGAIN: Duration = Duration::from_secs(1);
/// Each request's field and its answer's. A repair comes first, since the others may be waiting for it; then a trigger,
/// so that a roll that was asked with it waits for its read.
const REQUESTS: [(&str, &str); 3] = [("repair", "lastRepair"), ("trigger", "lastTrigger"), ("roll", "lastRoll")];

pub async fn reconcile(object: Arc<DynamicObject>, context: Arc<Context>) -> kube::Result<Action> {
    let Ok(PipelineUnit { spec, .. }) = parse(&object) else { return Ok(Action::await_change()) };
    // RBAC grants rolls by name, so a unit must not answer to any name but its own.
    if object.name_any() != PipelineUnit::name_for(&spec.pipeline, &spec.unit) {
        return Ok(Action::await_change());
    }
    let pipeline =
        Owner { kind: Kind::Pipeline, namespace: object.namespace().unwrap_or_default(), name: spec.pipeline };
    // The request is cleared before any progress shows, so whoever sees a term finish can ask for the next roll.
    let has_requests = REQUESTS.iter().any(|(field, _)| !object.data["status"][field].is_null());
    let is_settled = !has_requests || settle_requests(&object.name_any(), &pipeline, &spec.unit, &context).await?;

    let kind = resource::<PipelineUnit>();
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
    let status = UnitStatus { view, observed_generation: generation, conditions, ..UnitStatus::default() };
    if (&status.view, &status.conditions) != (&earlier.view, &earlier.conditions) {
        context.apply_status(&kind, &object, &status).await?;
        readiness.announce(&kind, &earlier.conditions, &object, &context).await;
        let was_unfinished =
            |id| earlier.view.current_term_id.is_some() && Some(id) > earlier.view.last_finished_term_id;
        for term in
            status.view.terms.iter().rev().filter(|term| term.state == TermState::Finished && was_unfinished(term.id))
        {
            let note =
                format!("term {} is published (rows: {}, files: {})", term.id, term.rows_written, term.files_processed);
            context.announce(&kind, &object, true, "TermFinished", &note).await;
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

/// Answers the requests in the status, unless the unit cannot yet. Returns whether they are out of the way.
async fn settle_requests(name: &str, pipeline: &Owner, unit: &str, context: &Context) -> kube::Result<bool> {
    // The cache may still show a request that has been answered.
    let api = context.api::<PipelineUnit>(&pipeline.namespace);
    let Some(object) = api.get_opt(name).await? else { return Ok(true) };
    for (field, answer_field) in REQUESTS {
        let asked = &object.data["status"][field];
        if asked.is_null() {
            continue;
        }
        let Some(answer) = answer(field, &object, pipeline, unit, context).await else { return Ok(false) };
        // Removing the request, as opposed to owning it, keeps its key and `expect` out of the next merge patch.
        let steps = [
            json!({"op": "test", "path": format!("/status/{field}"), "value": asked}),
            json!({"op": "remove", "path": format!("/status/{field}")}),
            json!({"op": "add", "path": format!("/status/{answer_field}"), "value": answer}),
        ];
        let params = PatchParams { field_manager: Some("weir-controller-answers".into()), ..Default::default() };
        let apply = async |steps: &[Value]| {
            let patch = serde_json::from_value(json!(steps)).map_err(kube::Error::SerdeError)?;
            api.patch_status(name, &params, &Patch::<()>::Json(patch)).await
        };
        match apply(&steps).await {
            // It was withdrawn too late. The answer still counts, or the next trigger would get this one's number.
            Err(kube::Error::Api(status)) if status.code == 422 => apply(&steps[2..]).await?,
            patched => patched?,
        };
        let [outcome, message] = ["outcome", "message"].map(|key| answer[key].as_str().unwrap_or_default());
        let reason =
            if outcome == "Refused" { format!("{}Refused", &answer_field["last".len()..]) } else { outcome.into() };
        context.announce(&resource::<PipelineUnit>(), &object, outcome != "Refused", &reason, message).await;
    }
    Ok(true)
}

async fn answer(field: &str, object: &DynamicObject, pipeline: &Owner, unit: &str, context: &Context) -> Option<Value> {
    let UnitStatus { roll, trigger, last_trigger, repair, last_repair, .. } = status_of(object);
    let (key, last) = match field {
        "repair" => (repair.as_ref().and_then(|it| it.key.clone()), last_repair.and_then(|last| last.number)),
        _ => (trigger.and_then(|it| it.key), last_trigger.and_then(|last| last.number)),
    };
    let number = last.unwrap_or(0) + 1;
    // A request may be passed on twice, if the controller restarts, so one without a key is given one.
    let own_key = key.clone().or(Some(format!("status/{}/{number}", object.uid()?)));
    let (request, _span) = match field {
        "roll" => {
            let mut roll = roll?;
            let span = trace_roll(tracing::info_span!("roll relay", unit = object.name_any()), &mut roll);
            (Request::Roll(roll), Some(span))
        }
        "repair" => (Request::Repair(Repair { key: own_key, ..repair? }), None),
        _ => (Request::Trigger(Trigger { key: own_key }), None),
    };
    match tokio::time::timeout(ANSWER_WITHIN, context.hub.call(pipeline, UnitRequest { unit: unit.into(), request }))
        .await
        .ok()?
    {
        Reply::Roll(answer) => Some(json!(answer)),
        Reply::Trigger(answer) => Some(json!(TriggerAnswer { key, number: Some(number), ..answer })),
        Reply::Repair(answer) => Some(json!(RepairAnswer { key, number: Some(number), ..answer })),
        _ => None,
    }
}
