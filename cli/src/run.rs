//! `weir run`: a progress bar for each unit, then a summary.

use std::{
    path::PathBuf,
    process::ExitCode,
    time::{Duration, Instant},
};

use chrono::{DateTime, Utc};
use futures::future::join_all;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use weir_crds::{Phase, UnitView};
use weir_worker::UnitHandle;

use crate::{
    args::Data,
    embedded::{self, Pipelines},
    manifests::Manifests,
    output::{account, counted, note, say},
    signals::interruption,
};

const INTERRUPTED: u8 = 130;

struct Unit {
    name: String,
    handle: UnitHandle,
    is_endless: bool,
    bar: ProgressBar,
}

pub async fn run(paths: &[PathBuf], data: &Data) -> anyhow::Result<ExitCode> {
    let (manifests, interrupted) = (Manifests::load(paths)?, interruption()?);
    let (started, started_at) = (Instant::now(), chrono::SubsecRound::trunc_subsecs(Utc::now(), 3));
    // A unit that meets the same trouble says so too, and waits it out if it can.
    let undeclared = embedded::declare(&manifests, data).await.is_err();
    let pipelines = Pipelines::start(&manifests, data);
    let (bars, style) = (
        MultiProgress::new(),
        ProgressStyle::with_template("{prefix} {wide_bar} {decimal_bytes}/{decimal_total_bytes} {msg}")?,
    );
    let planned = manifests.plans.iter().flat_map(|(plan, _)| &plan.units);
    let running = pipelines.0.iter().flat_map(|(_, pipeline)| pipeline.shift.borrow().units.clone());
    let unit = |(plan, (_, handle)): (&weir_worker::plan::UnitPlan, (_, UnitHandle))| {
        let name = plan.settings.name.to_string();
        let bar = bars.add(ProgressBar::new(0).with_style(style.clone()).with_prefix(name.clone()));
        Unit { name, handle, is_endless: plan.is_endless(), bar }
    };
    let units: Vec<_> = planned.zip(running).map(unit).collect();

    let (failures, mut failed) = tokio::sync::mpsc::unbounded_channel();
    let follow = async |is_endless: bool| {
        let some = units.iter().filter(|unit| unit.is_endless == is_endless);
        join_all(some.map(async |unit| unit.follow().await.map(|message| failures.send((unit.name.clone(), message)))))
            .await;
    };
    let ended = async {
        let (finite, mut endless) = (follow(false), std::pin::pin!(futures::future::maybe_done(follow(true))));
        // Units that watch would run for ever, so a failure ends the run once the others are done.
        tokio::select! {
            () = finite => {}
            () = async { endless.as_mut().await; std::future::pending().await } => {}
        }
        let any_failure = async {
            while failed.is_empty() {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        };
        tokio::select! {
            biased;
            () = endless => {}
            () = any_failure => {}
        }
    };
    let was_interrupted = tokio::select! {
        () = ended => false,
        () = pipelines.refusal() => false,
        () = interrupted => true,
    };
    let refusals = pipelines.stop().await;
    units.iter().for_each(|unit| unit.bar.finish_and_clear());

    if !refusals.is_empty() {
        for (name, reason) in refusals {
            note(format_args!("error: the edit of pipeline {name} is refused: {reason}"));
        }
        return Ok(ExitCode::FAILURE);
    }
    let mut is_sound = manifests.faults.is_empty();
    let mut has_failed = Vec::new();
    while let Ok((name, message)) = failed.try_recv() {
        note(format_args!("error: {name} failed: {message}"));
        has_failed.push(name);
        is_sound = false;
    }
    if undeclared && let Err(failure) = embedded::declare(&manifests, data).await {
        if has_failed.is_empty() {
            note(format_args!("error: {failure}"));
        }
        is_sound = false;
    }
    for unit in units.iter().filter(|unit| !has_failed.contains(&unit.name)) {
        say(format_args!("{}: {}", unit.name, summary(&unit.handle.view(), started_at, started.elapsed())))?;
    }
    let is_cut_short =
        was_interrupted && units.iter().any(|unit| !unit.is_endless && unit.handle.view().phase != Phase::Finished);
    Ok(match (is_sound, is_cut_short) {
        (false, _) => ExitCode::FAILURE,
        (true, true) => INTERRUPTED.into(),
        (true, false) => ExitCode::SUCCESS,
    })
}

impl Unit {
    /// Shows progress until the unit finishes, or fails with this message.
    async fn follow(&self) -> Option<String> {
        let (mut views, mut last_wait) = (self.handle.watch(), String::new());
        loop {
            let view = views.borrow_and_update().clone();
            if let Some(term) = view.terms.iter().rev().find(|term| !term.state.has_ended()) {
                self.bar.set_length(term.bytes_read + view.backlog_bytes);
                self.bar.set_position(term.bytes_read);
                self.bar.set_message(counted(term.rows_read, "row"));
            }
            match view.phase {
                Phase::Finished => return None,
                Phase::Failed => return Some(view.message),
                Phase::Starting if !view.message.is_empty() && view.message != last_wait => {
                    self.bar.suspend(|| note(format_args!("{}: {}", self.name, view.message)));
                    last_wait = view.message;
                }
                _ => {}
            }
            views.changed().await.ok()?;
        }
    }
}

fn summary(view: &UnitView, since: DateTime<Utc>, took: Duration) -> String {
    let finished = view.terms.iter().find(|term| term.finished_at >= Some(since));
    let unfinished = view.terms.iter().rev().find(|term| !term.state.has_ended());
    match (view.phase, finished, unfinished) {
        (Phase::Finished, Some(term), _) => format!("finished term {} in {took:.2?}: {}", term.id, account(term)),
        (Phase::Finished, None, _) => "finished: nothing new to read".into(),
        (_, _, Some(term)) => format!("stopped in term {}, and will carry on from there: {}", term.id, account(term)),
        _ => "stopped before it had started".into(),
    }
}
