//! Reconciles Weir's resources, and talks to the workers. No row passes through it.

mod autoscale;
mod caches;
mod context;
mod crew;
mod database;
mod deployment;
mod election;
mod hub;
mod metrics;
mod owner;
mod pipeline;
mod readiness;
mod server;
mod session;
mod trial;
mod unit;
mod workload;

use std::{net::SocketAddr, sync::Arc, time::Duration};

pub use context::Installation;
pub use election::Candidate;
use futures::{
    StreamExt, TryStreamExt,
    channel::mpsc,
    future::{OptionFuture, ready},
    stream,
};
use k8s_openapi::api::{apps::v1::Deployment, core::v1::Pod};
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject},
    runtime::{Controller, controller::Action, reflector::ObjectRef, watcher},
};
use weir_crds::{Database, Pipeline, PipelineUnit};

use crate::{
    caches::{scopes, typed, watch},
    context::{Context, resource},
    hub::Hub,
    owner::{Kind, MANAGED, Owner},
};

/// Where the gRPC server listens, and its certificate and key in PEM.
pub struct Listener {
    pub address: SocketAddr,
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
}

/// Runs until the gRPC server fails, or the lease is lost. With no `candidate` it leads at once. `on_ready` is called
/// once it can take workers' connections.
pub async fn run(
    client: Client,
    installation: Installation,
    listener: Listener,
    candidate: Option<&Candidate>,
    on_ready: impl Fn(),
) -> anyhow::Result<()> {
    let leads = prometheus::register_int_gauge!("weir_controller_leader", "1 in the controller that leads.")?;
    if let Some(candidate) = candidate {
        candidate.stand_by(listener.address, &on_ready).await?;
        tracing::info!("this controller leads");
    }
    leads.set(1);
    tokio::select! {
        ended = lead(client, installation, listener, on_ready) => ended,
        Some(()) = OptionFuture::from(candidate.map(Candidate::hold)) => anyhow::bail!("the lease has been lost"),
    }
}

async fn lead(
    client: Client,
    installation: Installation,
    listener: Listener,
    on_ready: impl Fn(),
) -> anyhow::Result<()> {
    let served = &installation.namespaces;
    // Objects are watched untyped and parsed one by one, so that one that does not parse harms no other.
    let untyped = |kind: ApiResource| {
        let (all, within) = (Api::<DynamicObject>::all_with(client.clone(), &kind), |name: &str| {
            Api::namespaced_with(client.clone(), name, &kind)
        });
        watch(scopes(served, all, within), kind.clone(), watcher::Config::default())
    };
    let (pipelines, pipeline_events) = untyped(resource::<Pipeline>());
    let (databases, database_events) = untyped(resource::<Database>());
    let (units, unit_events) = untyped(resource::<PipelineUnit>());
    let ours = watcher::Config::default().labels(&format!("{}={}", MANAGED.0, MANAGED.1));
    let (pods, pod_events) = watch(typed::<Pod>(&client, served), (), ours.clone());
    let (deployments, deployment_events) = watch(typed::<Deployment>(&client, served), (), ours);
    metrics::register(pipelines.clone(), databases.clone())?;
    let (wake_pipeline, woken_pipelines) = mpsc::unbounded();
    let (wake_database, woken_databases) = mpsc::unbounded();
    let (wake_unit, woken_units) = mpsc::unbounded();
    let hub = Hub::new(wake_pipeline, wake_database, wake_unit);
    let context = Arc::new(Context::new(
        client.clone(),
        installation,
        hub,
        [pipelines.clone(), databases.clone(), units.clone()],
        pods,
        deployments,
    ));

    // A Database's change, or its deletion, concerns the pipelines of its namespace; a unit's deletion, its own.
    let seen = context.clone();
    let database_events = database_events.inspect_ok(move |database| {
        let neighbours =
            seen.pipelines.state().into_iter().filter(|pipeline| pipeline.namespace() == database.namespace());
        neighbours.for_each(|pipeline| seen.hub.wake(&Owner::new(Kind::Pipeline, &pipeline)));
    });
    let seen = context.clone();
    let unit_events = unit_events.inspect_ok(move |unit| {
        let is_gone = seen.units.get(&ObjectRef::from_obj_with(unit, resource::<PipelineUnit>())).is_none();
        Owner::of(unit).filter(|_| is_gone).inspect(|owner| seen.hub.wake(owner));
    });
    let children =
        stream::select(pod_events.map_ok(|pod| Owner::of(&pod)), deployment_events.map_ok(|child| Owner::of(&child)));
    let children = children.for_each(|owner| {
        owner.ok().flatten().inspect(|owner| context.hub.wake(owner));
        ready(())
    });

    let retry = |object: Arc<DynamicObject>, error: &kube::Error, _| {
        tracing::warn!(namespace = object.namespace(), name = object.name_any(), "will retry: {error}");
        Action::requeue(Duration::from_secs(2))
    };
    let pipelines = Controller::for_stream_with(pipeline_events, pipelines, resource::<Pipeline>())
        .reconcile_on(woken_pipelines)
        .run(pipeline::reconcile, retry, context.clone());
    let databases = Controller::for_stream_with(database_events, databases, resource::<Database>())
        .reconcile_on(woken_databases)
        .run(database::reconcile, retry, context.clone());
    let units = Controller::for_stream_with(unit_events, units, resource::<PipelineUnit>())
        .reconcile_on(woken_units)
        .run(unit::reconcile, retry, context.clone());
    let serve = async {
        context.listed().await;
        on_ready();
        server::serve(context.clone(), listener).await
    };
    let reconcilers = futures::future::join5(
        autoscale::run(&context),
        children,
        pipelines.for_each(|_| ready(())),
        databases.for_each(|_| ready(())),
        units.for_each(|_| ready(())),
    );
    tokio::select! {
        _ = reconcilers => anyhow::bail!("the reconcilers have stopped"),
        served = serve => Ok(served?),
    }
}
