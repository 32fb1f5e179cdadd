//! `weir deploy`, `weir teardown` and `weir logs`.

use std::{
    path::PathBuf,
    process::ExitCode,
    time::{Duration, Instant},
};

use anyhow::bail;
use weir_crds::Phase;
use weir_gateway::{Applying, Doomed};

use crate::{
    args::Target,
    manifests::Manifests,
    output::say,
    remote::{Remote, connect},
};

const START_WITHIN: Duration = Duration::from_secs(300);

pub async fn deploy(paths: &[PathBuf], wait: bool, target: &Target) -> anyhow::Result<ExitCode> {
    let manifests = Manifests::load_for_deploy(paths)?;
    if !manifests.faults.is_empty() {
        return Ok(ExitCode::FAILURE);
    }
    let weir = connect(target).await?;
    // A `weir serve` resolves relative paths from each manifest's folder. A cluster drops the note of it.
    let resources = if target.server.is_some() { manifests.anchored } else { manifests.resources };
    for name in weir.apply(target.namespace.as_deref(), resources.clone(), Applying { wait, create: false }).await? {
        say(format_args!("{name} deployed"))?;
    }
    for metadata in resources
        .iter()
        .filter(|resource| wait && resource["kind"] == "Pipeline" && resource["spec"]["suspend"] != true)
        .map(|resource| &resource["metadata"])
    {
        let namespace = target.namespace.as_deref().or(metadata["namespace"].as_str());
        until_running(&*weir, namespace, metadata["name"].as_str().unwrap_or_default()).await?;
    }
    Ok(ExitCode::SUCCESS)
}

async fn until_running(weir: &dyn Remote, namespace: Option<&str>, pipeline: &str) -> anyhow::Result<()> {
    let started = Instant::now();
    loop {
        let waiting = match weir.units(namespace, pipeline).await {
            Err(error) => error.message,
            Ok(units) => match units
                .iter()
                .filter(|unit| matches!(unit.phase, Phase::Starting | Phase::Failed))
                .max_by_key(|unit| unit.phase == Phase::Failed)
            {
                Some(unit) if unit.phase == Phase::Failed => bail!("{pipeline}.{} failed: {}", unit.id, unit.message),
                Some(unit) => format!("{pipeline}.{} has not started. {}", unit.id, unit.message),
                None => return Ok(say(format_args!("pipeline/{pipeline} is running"))?),
            },
        };
        if started.elapsed() > START_WITHIN {
            bail!(waiting);
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

pub async fn teardown(package: &str, with_data: bool, target: &Target) -> anyhow::Result<ExitCode> {
    for name in connect(target)
        .await?
        .teardown(target.namespace.as_deref(), &Doomed::Package(package.into()), with_data)
        .await?
    {
        say(format_args!("{name} deleted{}", if with_data { " with its data" } else { "; its data stays" }))?;
    }
    Ok(ExitCode::SUCCESS)
}

pub async fn logs(name: &str, target: &Target) -> anyhow::Result<ExitCode> {
    connect(target).await?.logs(target.namespace.as_deref(), name).await?.iter().try_for_each(say)?;
    Ok(ExitCode::SUCCESS)
}
