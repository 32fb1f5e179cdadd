use std::{sync::Arc, time::Duration};

use tokio::task::{JoinHandle, JoinSet};
use tokio_util::sync::CancellationToken;
use weir_engine::{Follower, UnitHandle};

use crate::{Doors, Plan, Surroundings, wiring::Site};

/// How long the last checkpoint may take. Giving up on it loses nothing but the work since the one before.
const STOP_WITHIN: Duration = Duration::from_secs(20);

/// A pipeline's units, each running by itself.
pub struct RunningPipeline {
    /// In the manifest's order.
    pub units: Vec<(String, UnitHandle)>,
    pub doors: Doors,
    feeders: JoinSet<()>,
    tasks: Vec<JoinHandle<()>>,
    stop: CancellationToken,
}

impl RunningPipeline {
    /// With all its replicas in this process.
    pub fn start(plan: Plan, surroundings: &Surroundings) -> Self {
        let others = plan.replicas.saturating_sub(1);
        let followers = |site: &Site| (0..others).map(|_| Arc::new(site.clone().follow()) as _).collect();
        Self::lead(plan, surroundings, followers)
    }

    /// `followers` gives the other workers of each unit that can be shared.
    pub(crate) fn lead(
        plan: Plan,
        surroundings: &Surroundings,
        followers: impl Fn(&Site) -> Vec<Arc<dyn Follower>>,
    ) -> Self {
        let (stop, (doors, feeders)) = (CancellationToken::new(), Doors::open(&plan, surroundings, true));
        let start = |site: Site| {
            let settings = site.unit.settings.clone();
            let (name, followers) =
                (settings.name.unit.clone(), if site.unit.can_be_shared() { followers(&site) } else { Vec::new() });
            let (handle, task) = weir_engine::start(settings, Box::new(site), followers, stop.clone());
            ((name, handle), task)
        };
        let (units, tasks) = Site::of_each(plan, surroundings, &doors).into_iter().map(start).unzip();
        Self { units, doors, feeders, tasks, stop }
    }

    pub fn unit(&self, name: &str) -> Option<&UnitHandle> {
        self.units.iter().find(|(known, _)| known == name).map(|(_, handle)| handle)
    }

    /// Ends the units, each at a checkpoint.
    pub async fn stop(mut self) {
        self.feeders.shutdown().await;
        self.stop.cancel();
        let _ = tokio::time::timeout(STOP_WITHIN, futures::future::join_all(&mut self.tasks)).await;
        self.tasks.iter().for_each(JoinHandle::abort);
        self.doors.python.inspect(|python| python.stop());
    }
}
