use std::{sync::Arc, time::Duration};

use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use weir_engine::UnitHandle;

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
    pub fn start(plan: Plan, surroundings: &Surroundings) -> Self {
        let (plan, stop) = (Arc::new(plan), CancellationToken::new());
        let start = |unit: &crate::plan::UnitPlan| {
            let wiring = UnitWiring { plan: plan.clone(), unit: unit.clone(), surroundings: surroundings.clone() };
            let (handle, task) = weir_engine::start(unit.settings.clone(), Box::new(wiring), stop.clone());
            ((unit.settings.name.unit.clone(), handle), task)
        };
        let (units, tasks) = plan.units.iter().map(start).unzip();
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
