//! Starts manifests in this process, as the controller and workers would on a cluster.

use futures::future::join_all;
use tokio::signal::unix::{SignalKind, signal};
use weir_crds::Failure;
use weir_storage::Place;
use weir_tables::Catalog;
use weir_worker::{RunningPipeline, Surroundings, declare_tables};

use crate::{args::Data, manifests::Manifests};

pub fn catalog(data: &Data) -> Result<Catalog, Failure> {
    Ok(Catalog { home: Place::open(&data.storage(), &data.secrets())?, secrets: data.secrets() })
}

pub struct Pipelines(pub Vec<(String, RunningPipeline)>);

impl Pipelines {
    pub fn start(manifests: &Manifests, data: &Data) -> Self {
        let start = |(plan, folder): &(weir_worker::Plan, std::path::PathBuf)| {
            let surroundings =
                Surroundings { storage: data.storage(), secrets: data.secrets(), folder: folder.clone() };
            (plan.name.clone(), RunningPipeline::start(plan.clone(), &surroundings))
        };
        Self(manifests.plans.iter().map(start).collect())
    }

    pub async fn stop(self) {
        join_all(self.0.into_iter().map(|(_, pipeline)| pipeline.stop())).await;
    }
}

/// Makes every declared table exist, even one that no unit writes, and tells `weir query` where it is.
pub async fn declare(manifests: &Manifests, data: &Data) -> Result<(), Failure> {
    let surroundings = Surroundings { storage: data.storage(), secrets: data.secrets(), folder: "/".into() };
    let declare = async |database: &weir_crds::Database| {
        let name = database.metadata.name.as_deref().unwrap_or_default();
        let declared = async {
            catalog(data)?.locate(name, database.spec.storage.as_ref()).await?;
            declare_tables(database, &surroundings).await
        };
        declared.await.map_err(|failure| failure.during(format_args!("database `{name}`")))
    };
    join_all(manifests.databases.iter().map(declare)).await.into_iter().collect()
}

/// Ends at the first Ctrl-C or SIGTERM after this call.
pub fn interruption() -> std::io::Result<impl Future<Output = ()> + Send + 'static> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
