//! A pipeline at work: the spec that it was given or, while that is refused, the one before.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::{StreamExt, future::BoxFuture, stream::FuturesUnordered};
use tokio::{
    sync::{OnceCell, mpsc, watch},
    task::{JoinHandle, JoinSet},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use weir_crds::{Failure, UnitView};
use weir_engine::{Follower, Parts, UnitHandle, Wiring};

use crate::{
    Doors, Plan, Surroundings,
    edits::{self, Halted, RefusedEdit},
    wiring::Site,
};

/// How long the last checkpoint may take. Giving up on it loses nothing but the work since the one before.
const STOP_WITHIN: Duration = Duration::from_secs(20);

/// Gives the other workers of a unit that can be shared.
pub(crate) type Followers = Box<dyn Fn(&Site) -> Vec<Arc<dyn Follower>> + Send + Sync>;

pub struct RunningPipeline {
    pub shift: watch::Receiver<Shift>,
    task: JoinHandle<()>,
    stop: CancellationToken,
}

/// The units of one spec, each running by itself.
#[derive(Clone)]
pub struct Shift {
    /// In the manifest's order.
    pub units: Vec<(String, UnitHandle)>,
    pub doors: Doors,
    /// Why they are not those of the latest spec.
    pub refusal: Option<String>,
}

impl Shift {
    pub fn unit(&self, name: &str) -> Option<&UnitHandle> {
        self.units.iter().find(|(known, _)| known == name).map(|(_, handle)| handle)
    }
}

impl RunningPipeline {
    /// With all its replicas in this process.
    pub fn start(plan: Plan, surroundings: &Surroundings) -> Self {
        let others = plan.replicas.saturating_sub(1);
        let followers = move |site: &Site| (0..others).map(|_| Arc::new(site.clone().follow()) as _).collect();
        Self::lead(plan, surroundings, Box::new(followers))
    }

    pub(crate) fn lead(plan: Plan, surroundings: &Surroundings, followers: Followers) -> Self {
        let (stop, surroundings) = (CancellationToken::new(), surroundings.clone());
        let mut tasks = Tasks::start(&plan, None, &surroundings, &followers);
        let ((sender, shift), stopped) = (watch::channel(tasks.shift.clone()), stop.clone());
        let task = tokio::spawn(async move {
            while let Some(mut refusal) = stopped.run_until_cancelled(tasks.turn()).await {
                tasks.stop().await;
                // If this fails the units judge it, and say why they cannot.
                if refusal.is_none() {
                    let judged = stopped.run_until_cancelled(edits::judge(&plan, &surroundings)).await;
                    refusal = judged.and_then(Result::ok).flatten();
                }
                tasks = Tasks::start(&plan, refusal, &surroundings, &followers);
                sender.send_replace(tasks.shift.clone());
            }
            tasks.stop().await;
        });
        Self { shift, task, stop }
    }

    /// Ends the units, each at a checkpoint.
    pub async fn stop(self) {
        self.stop.cancel();
        let _ = self.task.await;
    }
}

struct Tasks {
    shift: Shift,
    feeders: JoinSet<()>,
    units: Vec<AbortOnDropHandle<()>>,
    stop: CancellationToken,
    turns: mpsc::UnboundedReceiver<Option<RefusedEdit>>,
    awaits_roll: bool,
}

impl Tasks {
    fn start(wanted: &Plan, refusal: Option<RefusedEdit>, surroundings: &Surroundings, followers: &Followers) -> Self {
        let mut plan = wanted.clone();
        if let Some(RefusedEdit { earlier, reason, .. }) = &refusal {
            plan = Plan { replicas: wanted.replicas, ..earlier.clone() };
            let reclaim = wanted.units.first().and_then(|unit| unit.settings.reclaim.clone());
            plan.units.iter_mut().for_each(|unit| unit.settings.reclaim.clone_from(&reclaim));
            tracing::warn!(unit = %plan.units[0].settings.name, "EditRefused: {reason}");
        }
        let (stop, (doors, feeders)) = (CancellationToken::new(), Doors::open(&plan, surroundings, true));
        let (turn, turns) = mpsc::unbounded_channel();
        let gate = Arc::new(Gate { refusal: refusal.clone(), judged: OnceCell::new(), turn });
        let start = |site: Site| {
            let settings = site.unit.settings.clone();
            // Followers know only the latest spec.
            let followers = if settings.can_be_shared && refusal.is_none() { followers(&site) } else { Vec::new() };
            let name = settings.name.unit.clone();
            let (handle, task) =
                weir_engine::start(settings, Box::new(Gated(site, gate.clone())), followers, stop.clone());
            ((name, handle), AbortOnDropHandle::new(task))
        };
        let (handles, units) = Site::of_each(plan, surroundings, &doors).into_iter().map(start).unzip();
        let awaits_roll = refusal.as_ref().is_some_and(|refusal| refusal.awaits_roll);
        let shift = Shift {
            units: handles,
            doors,
            refusal: refusal.map(|refusal| format!("{}. The earlier spec stays in force", refusal.reason)),
        };
        Self { shift, feeders, units, stop, turns, awaits_roll }
    }

    /// Ends when the earlier spec is to be run; or with `None`, when the latest is to be judged again.
    async fn turn(&mut self) -> Option<RefusedEdit> {
        let term_ends = |(_, unit): &(_, UnitHandle)| {
            let (mut views, oldest) =
                (unit.watch(), |view: &UnitView| view.terms.iter().rfind(|it| !it.state.has_ended()).map(|it| it.id));
            async move {
                let first = views.wait_for(|view| oldest(view).is_some()).await.ok().and_then(|view| oldest(&view));
                drop(views.wait_for(|view| oldest(view) > first).await)
            }
        };
        let mut ends: FuturesUnordered<_> =
            self.shift.units.iter().filter(|_| self.awaits_roll).map(term_ends).collect();
        tokio::select! {
            Some(turn) = self.turns.recv() => turn,
            Some(()) = ends.next() => None,
            else => std::future::pending().await,
        }
    }

    async fn stop(mut self) {
        self.feeders.shutdown().await;
        self.stop.cancel();
        let _ = tokio::time::timeout(STOP_WITHIN, futures::future::join_all(self.units)).await;
        self.shift.doors.python.inspect(|python| python.stop());
    }
}

/// No unit opens its log before the spec has been judged. The units do the judging, so that they report its failures.
struct Gate {
    refusal: Option<RefusedEdit>,
    judged: OnceCell<()>,
    turn: mpsc::UnboundedSender<Option<RefusedEdit>>,
}

impl Gate {
    async fn give_way<T>(&self, refusal: Option<RefusedEdit>) -> T {
        let _ = self.turn.send(refusal);
        std::future::pending().await
    }
}

struct Gated(Site, Arc<Gate>);

#[async_trait]
impl Wiring for Gated {
    async fn log(&self) -> Result<Arc<dyn weir_ledger::Store>, Failure> {
        let Self(site, gate) = self;
        let judge = async || match edits::judge(&site.plan, &site.surroundings).await? {
            None => Ok::<_, Failure>(()),
            refusal => gate.give_way(refusal).await,
        };
        match &gate.refusal {
            None => *gate.judged.get_or_try_init(judge).await?,
            Some(RefusedEdit { waiting, obstacles, .. }) if waiting.contains(&site.name().unit) => {
                let others = obstacles.join("`, `");
                return Err(Failure::Transient(format!(
                    "it has been reset, and the edit is still held up by `{others}`"
                )));
            }
            Some(_) => {}
        }
        site.log().await
    }

    async fn parts(&self) -> Result<Parts, Failure> {
        let Self(site, gate) = self;
        let mut parts = site.parts().await?;
        let mut lacking = gate.refusal.iter().flat_map(|refusal| &refusal.lacking);
        if let Some(node) = lacking.find(|node| site.plan.pipeline.unit_of(node) == Some(site.unit.name())) {
            let halted = |reader| Box::new(Halted { reader, node: node.clone() }) as _;
            parts.readers = parts.readers.into_iter().map(halted).collect();
        }
        Ok(parts)
    }

    fn outdated(&self) -> BoxFuture<'static, ()> {
        self.0.surroundings.secrets_changed(&self.0.plan.secrets)
    }

    /// Until the spec has been judged again, the unit must not read what would put it in the way once more.
    async fn was_reset(&self) {
        if self.1.refusal.as_ref().is_some_and(|refusal| refusal.obstacles.contains(&self.0.name().unit)) {
            self.1.give_way(None).await
        }
    }
}
