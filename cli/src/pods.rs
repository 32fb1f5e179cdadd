//! The commands that pods run.

use std::{
    process::ExitCode,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::Context;
use tokio_util::sync::CancellationToken;
use weir_controller::{Installation, Listener};
use weir_gateway::{Cluster, health_routes, pod_routes, routes};
use weir_protocol::SECRETS_FOLDER;
use weir_storage::Secrets;

use crate::{
    args::{ControllerArgs, PodArgs},
    embedded::interruption,
    serve::{answer, bind},
};

pub async fn controller(args: ControllerArgs) -> anyhow::Result<ExitCode> {
    let read = |name| {
        std::fs::read_to_string(args.tls.join(name))
            .with_context(|| format!("cannot read {name} in {}", args.tls.display()))
    };
    let mut installation: Installation =
        serde_json::from_str(&args.installation).context("the installation's settings")?;
    installation.authority = read("ca.crt")?;
    let listener = Listener { address: args.grpc, certificate: read("tls.crt")?.into(), key: read("tls.key")?.into() };
    let ready = Arc::new(AtomicBool::new(false));
    let seen = ready.clone();
    let health = answer(bind(&args.listen).await?, health_routes(move || seen.load(Ordering::Relaxed)));
    let controller = weir_controller::run(kube::Client::try_default().await?, installation, listener, || {
        ready.store(true, Ordering::Relaxed)
    });
    tokio::select! {
        ended = controller => ended?,
        ended = health => ended?,
        () = interruption()? => {}
    }
    Ok(ExitCode::SUCCESS)
}

pub async fn gateway(args: PodArgs) -> anyhow::Result<ExitCode> {
    let cluster = Cluster::new(kube::Config::infer().await?, args.controller().client()?)?;
    let router = routes(Arc::new(cluster)).merge(health_routes(|| true));
    tokio::select! {
        ended = answer(bind(&args.listen).await?, router) => ended?,
        () = interruption()? => {}
    }
    Ok(ExitCode::SUCCESS)
}

/// A pipeline's pod or a database's: its token tells the controller which.
pub async fn worker(args: PodArgs) -> anyhow::Result<ExitCode> {
    let (stop, interrupted) = (CancellationToken::new(), interruption()?);
    let (served, serving) = tokio::sync::watch::channel(None);
    let work =
        weir_worker::pod::work(args.controller().client()?, Secrets(SECRETS_FOLDER.into()), served, stop.clone());
    let routes = pod_routes(serving.clone()).merge(health_routes(move || serving.borrow().is_some()));
    let stop_on_signal = async {
        interrupted.await;
        stop.cancel();
    };
    tokio::select! {
        _ = futures::future::join(work, stop_on_signal) => {}
        ended = answer(bind(&args.listen).await?, routes) => ended?,
    }
    Ok(ExitCode::SUCCESS)
}
