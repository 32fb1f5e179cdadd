//! A leader's hold on the other workers of a unit. Each reads its own share and stages its own files; only positions,
//! counts and files' names come back. Any call that fails ends the attempt, and the next one is a full recovery.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use futures::future::{join_all, try_join_all};
use serde::{Deserialize, Serialize};
use weir_crds::Failure;

use crate::{
    lane::{Briefing, Progress},
    node::{Claim, Cut, Share},
};

#[async_trait]
pub trait Follower: Send + Sync {
    async fn call(&self, call: Call) -> Result<Progress, Failure>;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Call {
    pub(crate) claim: Claim,
    pub(crate) command: Command,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Command {
    Start(Box<Briefing>),
    Look,
    /// Answered once the reader has made it.
    Cut(Cut),
    Prepare,
    Acknowledge {
        is_last: bool,
    },
    CarryOn {
        term: u64,
    },
    Stop,
}

pub(crate) struct Crew {
    followers: Vec<Arc<dyn Follower>>,
    /// The leader's.
    claim: Claim,
    /// What each follower last said, and when.
    pub seen: Vec<Progress>,
    looked: Instant,
}

impl Crew {
    pub fn new(followers: Vec<Arc<dyn Follower>>, log_id: &str, number: u64) -> Self {
        let claim = Claim { log_id: log_id.into(), number, share: Share { index: 0, count: followers.len() + 1 } };
        Self { followers, claim, seen: Vec::new(), looked: Instant::now() }
    }

    pub fn claim(&self) -> Claim {
        self.claim.clone()
    }

    fn calls(&self, command: &Command) -> Vec<impl Future<Output = Result<Progress, Failure>> + use<>> {
        let call = |(follower, index): (&Arc<dyn Follower>, usize)| {
            let claim = Claim { share: Share { index, ..self.claim.share }, ..self.claim() };
            let (follower, command) = (follower.clone(), command.clone());
            async move { follower.call(Call { claim, command }).await }
        };
        self.followers.iter().zip(1..).map(call).collect()
    }

    pub async fn tell(&mut self, command: Command) -> Result<(), Failure> {
        (self.seen, self.looked) = (try_join_all(self.calls(&command)).await?, Instant::now());
        Ok(())
    }

    /// Each follower's part of a checkpoint.
    pub async fn prepare(&mut self) -> Result<Vec<Progress>, Failure> {
        self.tell(Command::Prepare).await?;
        let take = |seen: &mut Progress| {
            let (tally, written) = (std::mem::take(&mut seen.tally), std::mem::take(&mut seen.written));
            Progress { tally, written, ..seen.clone() }
        };
        Ok(self.seen.iter_mut().map(take).collect())
    }

    /// `None` if there is nobody to look at.
    pub fn next_look(&self, every: Duration) -> Option<Instant> {
        (!self.followers.is_empty()).then(|| self.looked + every)
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        if !self.followers.is_empty() {
            tokio::spawn(join_all(self.calls(&Command::Stop)));
        }
    }
}
