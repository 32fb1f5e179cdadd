//! The commands that pods run.

use std::{
    process::ExitCode,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::Context;
use tokio_util::sync::CancellationToken;
use weir_controller::{Candidate, Installation, Listener};
use weir_gateway::{Cluster, health_routes, pod_routes, routes};
use weir_protocol::SECRETS_FOLDER;
use weir_storage::Secrets;

use crate::{
    args::{ControllerArgs, PodArgs},
    http::{answer, bind},
    signals::interruption,
};

pub async fn controller(args: ControllerArgs) -> anyhow::Result<ExitCode> {
    let read = |name| {
        std::fs::read_to_string(args.tls.join(name))
            .with_context(|| format!("cannot read {name} in {}", args.tls.display()))
    };
    let mut installation: Installation =
        serde_json::from_str(&args.installation).context("the installation's settings")?;
    let tls = || Ok::<_, anyhow::Error>([read("ca.crt")?, read("tls.crt")?, read("tls.key")?]);
    let [authority, certificate, key] = tls()?;
    let first = [authority.clone(), certificate.clone(), key.clone()];
    // Kubernetes starts it again, and the new process serves the new certificate.
    let rotation = async {
        while tls().ok().is_none_or(|now| now == first) {
            tokio::time::sleep(Duration::from_secs(2)).await;
        }
    };
    installation.authority = authority;
    let listener = Listener { address: args.grpc, certificate: certificate.into(), key: key.into() };
    let (client, ready) = (kube::Client::try_default().await?, Arc::new(AtomicBool::new(false)));
    let pod = args.pod_name.as_ref().zip(args.pod_ip);
    let candidate = pod.map(|(name, address)| Candidate::new(client.clone(), &installation, name, address));
    let seen = ready.clone();
    let health = answer(bind(&args.listen).await?, health_routes(move || seen.load(Ordering::Relaxed)));
    let on_ready = || ready.store(true, Ordering::Relaxed);
    tokio::select! {
        ended = weir_controller::run(client, installation, listener, candidate.as_ref(), on_ready) => ended?,
        ended = health => ended?,
        () = rotation => tracing::info!("the certificate has changed, so the controller starts again"),
        () = interruption()? => {}
    }
    if let Some(candidate) = candidate {
        candidate.resign().await;
    }
    Ok(ExitCode::SUCCESS)
}

pub async fn gateway(args: PodArgs) -> anyhow::Result<ExitCode> {
    let cluster = Cluster::new(kube::Config::infer().await?, args.controller()?)?;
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
    let work = weir_worker::pod::work(args.controller()?, Secrets(SECRETS_FOLDER.into()), served, stop.clone());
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
