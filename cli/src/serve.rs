use std::{
    path::PathBuf,
    process::ExitCode,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Context;
use axum::Router;
use tokio::net::TcpListener;
use weir_crds::Phase;
use weir_gateway::{Embedded, Gateway, SharedToken, health_routes, routes};

use crate::{
    args::Data,
    embedded::{self, Pipelines, interruption},
    manifests::Manifests,
    output::say,
};

pub async fn bind(address: &str) -> anyhow::Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))
}

/// Never ends, short of an error.
pub async fn answer(listener: TcpListener, router: Router) -> anyhow::Result<()> {
    let listener = axum::serve::ListenerExt::tap_io(listener, |connection| drop(connection.set_nodelay(true)));
    Ok(axum::serve(listener, router).await?)
}

pub async fn serve(paths: &[PathBuf], data: &Data, listen: String) -> anyhow::Result<ExitCode> {
    let (manifests, interrupted) = (Manifests::load(paths)?, interruption()?);
    if !manifests.faults.is_empty() && manifests.plans.is_empty() {
        return Ok(ExitCode::FAILURE);
    }
    let listener = bind(&listen).await?;
    let given = std::env::var("WEIR_TOKEN").ok().map(|token| token.trim().to_owned()).filter(|token| !token.is_empty());
    let token = given.clone().unwrap_or_else(|| uuid::Uuid::new_v4().simple().to_string());
    let fragment = if given.is_some() { String::new() } else { format!("/#token={token}") };
    let mut undeclared = embedded::declare(&manifests, data).await.err();

    let pipelines = Pipelines::start(&manifests, data);
    let units: Vec<_> = pipelines.0.iter().map(|(name, pipeline)| (name.clone(), pipeline.units.clone())).collect();
    let handles: Arc<[_]> = units.iter().flat_map(|(_, units)| units).map(|(_, handle)| handle.clone()).collect();
    // A unit that says why it waits has got as far as it can.
    let is_ready = move || {
        handles.iter().map(|unit| unit.view()).all(|view| view.phase != Phase::Starting || !view.message.is_empty())
    };
    // Whoever acts on the next line should find the units running, unless they are slow to start.
    let started = Instant::now();
    while !is_ready() && started.elapsed() < Duration::from_secs(2) {
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    say(format_args!("listening on http://{}{fragment}", listener.local_addr()?))?;
    let gateway = Gateway { units: Arc::new(Embedded(units)), guard: Arc::new(SharedToken(token)) };
    let keep_declaring = async {
        while let Some(failure) = undeclared {
            tracing::warn!("{failure}");
            tokio::time::sleep(Duration::from_secs(10)).await;
            undeclared = embedded::declare(&manifests, data).await.err();
        }
        std::future::pending().await
    };
    tokio::select! {
        served = answer(listener, routes(gateway).merge(health_routes(is_ready))) => served?,
        () = keep_declaring => {}
        () = interrupted => {}
    }
    pipelines.stop().await;
    Ok(ExitCode::SUCCESS)
}
