//! Starts manifests in this process, as the controller and workers would on a cluster.

use std::path::PathBuf;

use futures::{StreamExt, future::join_all, stream::FuturesUnordered};
use tokio::sync::watch;
use weir_crds::Failure;
use weir_storage::Place;
use weir_tables::Catalog;
use weir_worker::{OpenDatabase, RunningPipeline, Shift};

use crate::{args::Data, manifests::Manifests};

pub fn catalog(data: &Data) -> Result<Catalog, Failure> {
    Ok(Catalog { home: Place::open(&data.storage(), &data.secrets())?, secrets: data.secrets() })
}

pub struct Pipelines(pub Vec<(String, RunningPipeline)>);

impl Pipelines {
    pub fn start(manifests: &Manifests, data: &Data) -> Self {
        let start = |(plan, folder): &(weir_worker::Plan, PathBuf)| {
            (plan.name.clone(), RunningPipeline::start(plan.clone(), &data.surroundings(folder.clone())))
        };
        Self(manifests.plans.iter().map(start).collect())
    }

    /// Ends when an edit has been refused.
    pub async fn refusal(&self) {
        let refused = async |mut shift: watch::Receiver<Shift>| drop(shift.wait_for(|it| it.refusal.is_some()).await);
        let mut each: FuturesUnordered<_> =
            self.0.iter().map(|(_, pipeline)| refused(pipeline.shift.clone())).collect();
        each.next().await;
    }

    /// Gives the pipelines whose edits were refused, and why.
    pub async fn stop(self) -> Vec<(String, String)> {
        let stop = async |(name, pipeline): (String, RunningPipeline)| {
            let shift = pipeline.shift.clone();
            pipeline.stop().await;
            Some((name, shift.borrow().refusal.clone()?))
        };
        join_all(self.0.into_iter().map(stop)).await.into_iter().flatten().collect()
    }
}

/// Makes every declared table exist, even one that no unit writes, and tells `weir query` where it is.
pub async fn declare(manifests: &Manifests, data: &Data) -> Result<(), Failure> {
    let surroundings = data.surroundings("/".into());
    let declare = async |database: &weir_crds::Database| {
        let name = database.name();
        let declared = async {
            catalog(data)?.locate(name, database.spec.storage.as_ref()).await?;
            OpenDatabase::open(database, &surroundings).await?.declare().await
        };
        declared.await.map_err(|failure| failure.during(format_args!("database `{name}`")))
    };
    join_all(manifests.databases.iter().map(declare)).await.into_iter().collect()
}
