//! One controller leads, by a Lease. The others pass connections on to it, so that any of them can be behind the Service.

use std::{
    net::{IpAddr, SocketAddr},
    time::{Duration, Instant},
};

use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta},
    jiff::Timestamp,
};
use kube::{Api, Client};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
    time::{sleep, timeout},
};

use crate::Installation;

const RENEW_EVERY: Duration = Duration::from_secs(2);
const LOOK_EVERY: Duration = Duration::from_millis(500);
/// A leader gives up before anyone may take its place.
const GIVE_UP_AFTER: Duration = Duration::from_secs(8);
const TAKE_OVER_AFTER: Duration = Duration::from_secs(10);

pub struct Candidate {
    leases: Api<Lease>,
    lease: String,
    /// The pod's name and address, with `_` between.
    identity: String,
}

impl Candidate {
    pub fn new(client: Client, installation: &Installation, pod: &str, address: IpAddr) -> Self {
        let lease = format!("{}-controller", installation.gateway_account.trim_end_matches("-gateway"));
        Self { leases: Api::namespaced(client, &installation.namespace), lease, identity: format!("{pod}_{address}") }
    }

    /// Ends when this one leads. `on_ready` is called whenever it has found that another does.
    pub(crate) async fn stand_by(&self, address: SocketAddr, on_ready: &impl Fn()) -> std::io::Result<()> {
        let (leader, known) = watch::channel(None);
        tokio::select! {
            () = self.campaign(|holder| { leader.send_replace(holder); on_ready() }) => Ok(()),
            failed = relay(address, known) => failed,
        }
    }

    /// A lease is judged by how long it has been seen not to change, so that clocks need not agree.
    async fn campaign(&self, follow: impl Fn(Option<IpAddr>)) {
        let (mut seen, mut since) = (None, Instant::now());
        loop {
            let turn = async {
                let lease = self.leases.get_opt(&self.lease).await?;
                let spec = lease.as_ref().and_then(|lease| lease.spec.clone());
                if std::mem::replace(&mut seen, spec.clone()) != spec {
                    since = Instant::now();
                }
                match spec.and_then(|spec| spec.holder_identity).filter(|it| !it.is_empty() && *it != self.identity) {
                    Some(holder) if since.elapsed() < TAKE_OVER_AFTER => {
                        follow(holder.rsplit('_').next().and_then(|address| address.parse().ok()));
                        Ok(false)
                    }
                    _ => self.write(lease, Some(&self.identity)).await.map(|()| true),
                }
            };
            match timeout(RENEW_EVERY, turn).await {
                Ok(Ok(true)) => return,
                Ok(Err(error)) if !matches!(&error, kube::Error::Api(status) if status.code == 409) => {
                    tracing::warn!("cannot use Lease {}: {error}", self.lease)
                }
                _ => {}
            }
            sleep(LOOK_EVERY).await;
        }
    }

    /// Ends when this one may no longer lead.
    pub(crate) async fn hold(&self) {
        let mut renewed = Instant::now();
        while let Some(left) = GIVE_UP_AFTER.checked_sub(renewed.elapsed() + RENEW_EVERY) {
            sleep(RENEW_EVERY).await;
            let asked = Instant::now();
            match timeout(left, self.rewrite(Some(&self.identity))).await {
                Ok(Ok(true)) => renewed = asked,
                Ok(Ok(false)) => return,
                _ => {}
            }
        }
    }

    /// Lets another take over at once.
    pub async fn resign(&self) {
        let _ = timeout(RENEW_EVERY, self.rewrite(None)).await;
    }

    /// `false` if the lease is another's.
    async fn rewrite(&self, holder: Option<&String>) -> kube::Result<bool> {
        let is_own =
            |lease: &Lease| lease.spec.as_ref().and_then(|it| it.holder_identity.as_ref()) == Some(&self.identity);
        match self.leases.get_opt(&self.lease).await?.filter(is_own) {
            None => Ok(false),
            own => self.write(own, holder).await.map(|()| true),
        }
    }

    /// It fails if the lease has changed since it was `read`.
    async fn write(&self, read: Option<Lease>, holder: Option<&String>) -> kube::Result<()> {
        let spec = Some(LeaseSpec {
            holder_identity: holder.cloned(),
            lease_duration_seconds: Some(TAKE_OVER_AFTER.as_secs() as i32),
            renew_time: Some(MicroTime(Timestamp::now())),
            ..Default::default()
        });
        let (params, metadata) =
            (Default::default(), ObjectMeta { name: Some(self.lease.clone()), ..Default::default() });
        match read {
            Some(read) => self.leases.replace(&self.lease, &params, &Lease { spec, ..read }).await.map(drop),
            None => self.leases.create(&params, &Lease { metadata, spec }).await.map(drop),
        }
    }
}

/// TLS ends at the leader, so this sees nothing of what it carries.
async fn relay(address: SocketAddr, leader: watch::Receiver<Option<IpAddr>>) -> std::io::Result<()> {
    let (listener, mut connections) = (TcpListener::bind(address).await?, JoinSet::new());
    loop {
        let ((mut caller, _), Some(leader)) = (listener.accept().await?, *leader.borrow()) else { continue };
        while connections.try_join_next().is_some() {}
        connections.spawn(async move {
            let mut leader = timeout(RENEW_EVERY, TcpStream::connect((leader, address.port()))).await??;
            caller.set_nodelay(true).and(leader.set_nodelay(true))?;
            tokio::io::copy_bidirectional(&mut caller, &mut leader).await
        });
    }
}
