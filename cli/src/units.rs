//! `weir units`, `weir terms`, `weir roll`, `weir trigger` and the repairs.

use std::{
    process::ExitCode,
    time::{Duration, Instant},
};

use anyhow::bail;
use reqwest::StatusCode;
use serde_json::{Value, json};
use weir_crds::{Expect, Repair, RepairOutcome, Roll, RollOutcome, TermState, Trigger, TriggerOutcome};
use weir_gateway::{UnitId, Units, wait_for_term};

use crate::{
    args::{Format, RequestArgs, RollArgs, TermsArgs, UnitsArgs},
    output::{account, print_texts, say},
    remote::connect,
};

/// How long `--wait` bears with a server that cannot answer, as while a pod is replaced.
const PATIENCE: Duration = Duration::from_secs(60);

pub async fn units(UnitsArgs { pipeline, target, format }: UnitsArgs) -> anyhow::Result<ExitCode> {
    let (weir, namespace) = (connect(&target).await?, target.namespace.as_deref());
    let pipelines = match &pipeline {
        Some(pipeline) => vec![pipeline.clone()],
        None => weir.pipelines(namespace).await?,
    };
    let mut rows = Vec::new();
    for name in pipelines {
        let units = match weir.units(namespace, &name).await {
            Err(error) if error.status == StatusCode::NOT_FOUND && pipeline.is_none() => continue,
            units => units?,
        };
        rows.extend(units.into_iter().map(|unit| {
            let mut row = json!(unit);
            row["pipeline"] = name.as_str().into();
            row
        }));
    }
    print(&rows, &["pipeline", "id", "phase", "currentTermId", "canRoll", "message"], format)
}

pub async fn terms(TermsArgs { pipeline, unit, before, limit, target, format }: TermsArgs) -> anyhow::Result<ExitCode> {
    let unit = UnitId { namespace: target.namespace.clone(), pipeline, unit };
    let page = connect(&target).await?.terms(&unit, before, limit).await?;
    let rows: Vec<_> = page.terms.iter().map(|term| json!(term)).collect();
    print(
        &rows,
        &["id", "state", "filesProcessed", "rowsRead", "rowsWritten", "rowsRejected", "finishedAt", "key"],
        format,
    )
}

/// JSON gets every field; the other formats get `columns`.
fn print(rows: &[Value], columns: &[&str], format: Format) -> anyhow::Result<ExitCode> {
    if format == Format::Json {
        rows.iter().try_for_each(say)?;
        return Ok(ExitCode::SUCCESS);
    }
    let text =
        |value: &Value| (!value.is_null()).then(|| value.as_str().map_or_else(|| value.to_string(), str::to_owned));
    let rows: Vec<_> = rows.iter().map(|row| columns.iter().map(|name| text(&row[*name])).collect()).collect();
    print_texts(columns, &rows, format).map(|()| ExitCode::SUCCESS)
}

pub async fn roll(args: RollArgs) -> anyhow::Result<ExitCode> {
    let RollArgs { pipeline, unit, from, key, min_rows, expect_paths: paths, wait, target } = args;
    let (weir, unit) = (connect(&target).await?, UnitId { namespace: target.namespace, pipeline, unit });
    let from_term_id = match from {
        None if key.is_none() => Some(weir.terms(&unit, None, 1).await?.current_term_id),
        given => given,
    };
    let roll = Roll {
        from_term_id,
        key,
        expect: Some(Expect { min_rows, paths }).filter(|expect| *expect != Expect::default()),
        traceparent: std::env::var("TRACEPARENT").ok(),
    };
    roll.check().map_err(anyhow::Error::msg)?;
    let answer = weir.roll(&unit, roll).await?;
    if answer.outcome == RollOutcome::Refused {
        bail!(answer.message);
    }
    say(&answer.message)?;
    if wait {
        finish(&*weir, &unit, answer.term_id).await?;
    }
    Ok(ExitCode::SUCCESS)
}

pub async fn trigger(RequestArgs { pipeline, unit, key, target }: RequestArgs) -> anyhow::Result<ExitCode> {
    let (unit, trigger) = (UnitId { namespace: target.namespace.clone(), pipeline, unit }, Trigger { key });
    trigger.check().map_err(anyhow::Error::msg)?;
    let answer = connect(&target).await?.trigger(&unit, trigger).await?;
    if answer.outcome == TriggerOutcome::Refused {
        bail!(answer.message);
    }
    say(answer.message)?;
    Ok(ExitCode::SUCCESS)
}

pub async fn repair(
    RequestArgs { pipeline, unit, key, target }: RequestArgs,
    repair: Repair,
) -> anyhow::Result<ExitCode> {
    let (unit, repair) = (UnitId { namespace: target.namespace.clone(), pipeline, unit }, Repair { key, ..repair });
    repair.check().map_err(anyhow::Error::msg)?;
    let answer = connect(&target).await?.repair(&unit, repair).await?;
    if answer.outcome == RepairOutcome::Refused {
        bail!(answer.message);
    }
    say(answer.message)?;
    Ok(ExitCode::SUCCESS)
}

async fn finish(weir: &dyn Units, unit: &UnitId, id: u64) -> anyhow::Result<()> {
    // A status keeps only the latest terms, but any term two behind the current one has finished.
    let mut last_heard = Instant::now();
    loop {
        match wait_for_term(weir, unit, id, Duration::from_secs(10)).await {
            Ok((_, Some(failure))) => bail!("the unit failed before term {id} finished: {failure}"),
            Ok((term, None)) if term.state == TermState::Finished => {
                return Ok(say(format_args!("term {id} finished: {}", account(&term)))?);
            }
            Ok((term, None)) if term.state == TermState::Discarded => bail!("term {id} was discarded"),
            Ok(_) => last_heard = Instant::now(),
            Err(_) if weir.terms(unit, None, 1).await.is_ok_and(|page| page.current_term_id > id + 1) => {
                return Ok(say(format_args!("term {id} finished"))?);
            }
            Err(error) if error.status == StatusCode::SERVICE_UNAVAILABLE && last_heard.elapsed() < PATIENCE => {
                tokio::time::sleep(Duration::from_millis(500)).await
            }
            Err(error) => return Err(error.into()),
        }
    }
}
