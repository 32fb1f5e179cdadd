use std::{sync::Arc, time::Duration};

use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use weir_engine::{Follower, UnitHandle};

use crate::{Plan, Surroundings, wiring::UnitWiring};

/// How long the last checkpoint may take. Giving up on it loses nothing but the work since the one before.
const STOP_WITHIN: Duration = Duration::from_secs(20);

/// A pipeline's units, each running by itself.
pub struct RunningPipeline {
    /// In the manifest's order.
    pub units: Vec<(String, UnitHandle)>,
    tasks: Vec<JoinHandle<()>>,
    stop: CancellationToken,
}

impl RunningPipeline {
    /// With all its replicas in this process.
    pub fn start(plan: Plan, surroundings: &Surroundings) -> Self {
        let others = plan.replicas.saturating_sub(1);
        let followers = |wiring: &UnitWiring| (0..others).map(|_| Arc::new(wiring.clone().follow()) as _).collect();
        Self::lead(plan, surroundings, followers)
    }

    /// `followers` gives the other workers of each unit that can be shared.
    pub(crate) fn lead(
        plan: Plan,
        surroundings: &Surroundings,
        followers: impl Fn(&UnitWiring) -> Vec<Arc<dyn Follower>>,
    ) -> Self {
        let stop = CancellationToken::new();
        let start = |wiring: UnitWiring| {
            let settings = wiring.unit.settings.clone();
            let (name, followers) =
                (settings.name.unit.clone(), if wiring.unit.can_be_shared() { followers(&wiring) } else { Vec::new() });
            let (handle, task) = weir_engine::start(settings, Box::new(wiring), followers, stop.clone());
            ((name, handle), task)
        };
        let (units, tasks) = UnitWiring::of_each(plan, surroundings).into_iter().map(start).unzip();
        Self { units, tasks, stop }
    }

    pub fn unit(&self, name: &str) -> Option<&UnitHandle> {
        self.units.iter().find(|(known, _)| known == name).map(|(_, handle)| handle)
    }

    /// Ends the units, each at a checkpoint.
    pub async fn stop(mut self) {
        self.stop.cancel();
        let _ = tokio::time::timeout(STOP_WITHIN, futures::future::join_all(&mut self.tasks)).await;
        self.tasks.iter().for_each(JoinHandle::abort);
    }
}
