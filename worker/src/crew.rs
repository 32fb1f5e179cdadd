//! How a leader's pod reaches its followers' pods: straight, so that they carry on while the controller is away.

use std::{collections::HashMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use weir_crds::Failure;
use weir_engine::{Call, Follower, Following, Progress};
use weir_protocol::{Member, POD_PORT};

use crate::{Doors, Plan, Surroundings, running::Followers, wiring::Site};

pub const FOLLOW_PATH: &str = "/follow";
/// A checkpoint can take long. A pod that has died is found out sooner, by the connection.
const ANSWER_WITHIN: Duration = Duration::from_secs(300);
const SILENCE: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
pub struct FollowerCall {
    /// Workers that run different specs must not share a unit.
    revision: String,
    unit: String,
    call: Call,
}

/// A follower's units.
pub struct Followed {
    revision: String,
    units: HashMap<String, Following>,
    pub doors: Doors,
    _feeders: tokio::task::JoinSet<()>,
}

impl Followed {
    pub(crate) fn new(plan: Plan, surroundings: &Surroundings, revision: &str) -> Self {
        let (doors, _feeders) = Doors::open(&plan, surroundings, false);
        let follow = |site: Site| (site.name().unit.clone(), site.follow());
        let units = Site::of_each(plan, surroundings, &doors).into_iter().map(follow).collect();
        Self { revision: revision.into(), units, doors, _feeders }
    }

    pub async fn answer(&self, FollowerCall { revision, unit, call }: FollowerCall) -> Result<Progress, Failure> {
        let following = self.units.get(&unit).filter(|_| revision == self.revision);
        following.ok_or_else(|| Failure::Transient("a worker does not have the new spec yet".into()))?.call(call).await
    }
}

/// Makes the followers of each of a leader's units.
pub(crate) fn followers(members: &[Member], revision: &str, key: &str) -> Result<Followers, String> {
    let client = reqwest::Client::builder().no_proxy().tls_built_in_root_certs(false).timeout(ANSWER_WITHIN);
    let client = client.connect_timeout(SILENCE).tcp_keepalive(SILENCE).tcp_keepalive_interval(SILENCE);
    let client = client.tcp_user_timeout(3 * SILENCE).build().map_err(|error| error.to_string())?;
    let (members, revision, key) = (members.to_vec(), revision.to_owned(), key.to_owned());
    Ok(Box::new(move |site: &Site| {
        let remote = |member: &Member| {
            let (revision, unit) = (revision.clone(), site.name().unit.clone());
            Arc::new(Remote { client: client.clone(), member: member.clone(), key: key.clone(), revision, unit }) as _
        };
        members.iter().map(remote).collect()
    }))
}

struct Remote {
    client: reqwest::Client,
    member: Member,
    key: String,
    revision: String,
    unit: String,
}

#[async_trait]
impl Follower for Remote {
    async fn call(&self, call: Call) -> Result<Progress, Failure> {
        let away = || Failure::Transient(format!("worker {} does not answer as a follower", self.member.pod));
        let address = std::net::SocketAddr::new(self.member.address.ok_or_else(away)?, POD_PORT);
        let call = FollowerCall { revision: self.revision.clone(), unit: self.unit.clone(), call };
        let request = self.client.post(format!("http://{address}{FOLLOW_PATH}")).bearer_auth(&self.key).json(&call);
        async { request.send().await?.error_for_status()?.json().await }.await.map_err(|_| away())?
    }
}
