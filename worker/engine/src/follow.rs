//! A worker that reads a share of a unit for its leader. It never touches the log, and publishes nothing.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use async_trait::async_trait;
use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::task::AbortOnDropHandle;
use weir_crds::Failure;

use crate::{
    Settings, Wiring,
    crew::{Call, Command, Follower},
    lane::{Briefing, Lane, Progress},
    node::Claim,
};

/// With no word from its leader for this long, a follower stops staging what may never be committed.
const PATIENCE: Duration = Duration::from_secs(30);

type Outcome = Result<Progress, Failure>;
type Asked = (Command, oneshot::Sender<Progress>);

pub struct Following {
    settings: Settings,
    wiring: Arc<dyn Wiring>,
    attempt: Mutex<Option<Attempt>>,
}

struct Attempt {
    claim: Claim,
    commands: mpsc::UnboundedSender<Asked>,
    /// Lets the leader look without waiting for the work in hand.
    latest: watch::Receiver<Outcome>,
    _task: AbortOnDropHandle<()>,
}

impl Following {
    pub fn new(settings: Settings, wiring: Arc<dyn Wiring>) -> Self {
        Self { settings, wiring, attempt: Mutex::default() }
    }

    fn attempt(&self) -> MutexGuard<'_, Option<Attempt>> {
        self.attempt.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn start(&self, briefing: Briefing) -> Attempt {
        let ((commands, mut given), (progress, latest)) =
            (mpsc::unbounded_channel(), watch::channel(Ok(Progress::default())));
        let (settings, wiring, claim) = (self.settings.clone(), self.wiring.clone(), briefing.claim.clone());
        let task = tokio::spawn(async move {
            let mut owed = None;
            let run = async {
                let lane = Lane::start(&settings, wiring.parts().await?, briefing, Vec::new()).await?;
                follow(lane, &mut given, &mut owed, &progress).await
            };
            // Callers are let go only once the cause is there for them to read.
            if let Err(failure) = run.await {
                progress.send_modify(|latest| *latest = Err(failure));
            }
        });
        Attempt { claim, commands, latest, _task: AbortOnDropHandle::new(task) }
    }
}

fn gone() -> Failure {
    Failure::Transient("a worker has started again".into())
}

#[async_trait]
impl Follower for Following {
    async fn call(&self, Call { claim, command }: Call) -> Outcome {
        let (is_look, (reply, answer)) = (matches!(command, Command::Look), oneshot::channel());
        let latest = {
            let mut attempt = self.attempt();
            let held = attempt.as_ref().map(|attempt| &attempt.claim).filter(|held| held.log_id == claim.log_id);
            let command = match (command, held.map(|held| held.number)) {
                (_, Some(held)) if held > claim.number => return Err(Failure::Fenced),
                (Command::Start(briefing), _) => {
                    *attempt = Some(self.start(Briefing { claim, ..*briefing }));
                    Command::Look
                }
                (_, held) if held != Some(claim.number) => return Err(gone()),
                (Command::Stop, _) => return Ok(attempt.take().map(|_| Progress::default()).unwrap_or_default()),
                (command, _) => command,
            };
            let Attempt { commands, latest, .. } = attempt.as_ref().ok_or_else(gone)?;
            let _ = commands.send((command, reply));
            latest.clone()
        };
        match if is_look { None } else { Some(answer.await) } {
            Some(Ok(progress)) => Ok(progress),
            Some(Err(_)) => latest.borrow().clone().and(Err(gone())),
            None if latest.has_changed().is_err() => latest.borrow().clone().and(Err(gone())),
            None => latest.borrow().clone(),
        }
    }
}

/// `owed` is the caller whose command is in hand.
async fn follow(
    mut lane: Lane,
    commands: &mut mpsc::UnboundedReceiver<Asked>,
    owed: &mut Option<oneshot::Sender<Progress>>,
    latest: &watch::Sender<Outcome>,
) -> Result<(), Failure> {
    let mut heard = Instant::now();
    loop {
        let mut answer = None;
        tokio::select! {
            biased;
            asked = commands.recv() => {
                let Some((command, reply)) = asked else { return Ok(()) };
                (heard, *owed) = (Instant::now(), Some(reply));
                answer = obey(&mut lane, command).await?;
            }
            event = lane.next(), if lane.is_reading() && heard.elapsed() < PATIENCE => lane.take(event?).await?,
        }
        latest.send_modify(|latest| *latest = Ok(lane.progress.clone()));
        if let Some(reply) = owed.take() {
            let _ = reply.send(answer.unwrap_or_else(|| lane.progress.clone()));
        }
    }
}

/// Gives the answer, if that is other than where the lane stands.
async fn obey(lane: &mut Lane, command: Command) -> Result<Option<Progress>, Failure> {
    match command {
        Command::Cut(cut) => {
            lane.cut(cut);
            while lane.progress.cut.is_none() {
                let event = lane.next().await?;
                lane.take(event).await?;
            }
        }
        Command::Prepare => return lane.prepare().await.map(Some),
        Command::Acknowledge { is_last } => lane.inputs.acknowledge(is_last).await,
        Command::CarryOn { term } => lane.carry_on(term),
        Command::Start(_) | Command::Look | Command::Stop => {}
    }
    Ok(None)
}
