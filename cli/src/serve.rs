//! `weir serve`.

use std::{
    path::PathBuf,
    process::ExitCode,
    sync::Arc,
    time::{Duration, Instant},
};

use weir_gateway::{Embedded, LogLines, health_routes, missing_console, routes};

use crate::{
    args::Data,
    http::{answer, bind},
    manifests::Manifests,
    output::say,
    signals::interruption,
};

pub async fn serve(paths: &[PathBuf], data: &Data, listen: String, log_lines: LogLines) -> anyhow::Result<ExitCode> {
    let (manifests, interrupted) = (Manifests::load(paths)?, interruption()?);
    if !manifests.faults.is_empty() && manifests.plans.is_empty() {
        return Ok(ExitCode::FAILURE);
    }
    let listener = bind(&listen).await?;
    let given = std::env::var("WEIR_TOKEN").ok().map(|token| token.trim().to_owned()).filter(|token| !token.is_empty());
    let token = given.clone().unwrap_or_else(|| uuid::Uuid::new_v4().simple().to_string());
    let fragment = if given.is_some() { String::new() } else { format!("/#token={token}") };
    let embedded = Arc::new(Embedded::new(data.surroundings(std::env::current_dir()?), token, log_lines));
    embedded.start(manifests.anchored).await?;
    // Whoever acts on the next line should find the units running, unless they are slow to start.
    let started = Instant::now();
    while !embedded.is_ready() && started.elapsed() < Duration::from_secs(2) {
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    say(format_args!("listening on http://{}{fragment}", listener.local_addr()?))?;
    missing_console().inspect(|advice| tracing::warn!("{advice}"));
    let seen = embedded.clone();
    tokio::select! {
        served = answer(listener, routes(embedded.clone()).merge(health_routes(move || seen.is_ready()))) => served?,
        () = interrupted => {}
    }
    embedded.stop().await;
    Ok(ExitCode::SUCCESS)
}
