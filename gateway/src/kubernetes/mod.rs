//! The back end on a cluster.

mod packages;
mod pods;
mod review;
mod trials;
mod units;

use std::sync::Arc;

use async_trait::async_trait;
use kube::{Client, Config, config::AuthInfo};
use serde_json::Value;
use weir_crds::graph::is_dns_label;
use weir_worker::trial::Trial;

use self::{pods::Pods, review::Reviews};
use crate::{Access, ApiError, Backend, Databases, Doors, Resources, Units};

/// Kubernetes, as one client sees it.
pub struct Kubernetes {
    pub client: Client,
    /// Reaches a unit's whole history. Without it there is only what the status holds.
    pub controller: Option<weir_protocol::Controller>,
}

/// Names go into URLs and selectors, so one that Kubernetes could not hold goes no further.
fn checked(name: &str) -> Result<&str, ApiError> {
    if is_dns_label(name, 1..=63) {
        Ok(name)
    } else {
        Err(ApiError::not_found(format!("nothing can be named `{name}`")))
    }
}

fn namespace_of<'a>(client: &'a Client, given: Option<&'a str>) -> Result<&'a str, ApiError> {
    checked(given.unwrap_or(client.default_namespace()))
}

/// What the gateway's pod runs on.
pub struct Cluster {
    config: Config,
    units: Kubernetes,
    pods: Pods,
    reviews: Reviews,
}

impl Cluster {
    pub fn new(config: Config, controller: weir_protocol::Controller) -> Result<Self, ApiError> {
        let client = Client::try_from(config.clone())?;
        let (pods, reviews) = (Pods::new(client.clone(), controller.clone())?, Reviews::new(client.clone()));
        Ok(Self { config, units: Kubernetes { client, controller: Some(controller) }, pods, reviews })
    }

    fn client_of(&self, token: &str) -> Result<Client, ApiError> {
        let mut config = self.config.clone();
        config.auth_info = AuthInfo { token: Some(token.to_owned().into()), ..AuthInfo::default() };
        Ok(config.try_into()?)
    }
}

#[async_trait]
impl Backend for Cluster {
    async fn allow(&self, token: &str, access: Access) -> Result<(), ApiError> {
        self.reviews.allow(token, access).await
    }

    fn units(&self) -> &dyn Units {
        &self.units
    }

    fn databases(&self) -> &dyn Databases {
        &self.pods
    }

    fn doors(&self) -> &dyn Doors {
        &self.pods
    }

    async fn packages(self: Arc<Self>, token: &str) -> Result<Arc<dyn Resources>, ApiError> {
        Ok(Arc::new(Kubernetes { client: self.client_of(token)?, controller: None }))
    }

    async fn try_out(&self, token: &str, namespace: Option<&str>, trial: Trial) -> Result<Value, ApiError> {
        trials::perform(self.client_of(token)?, &self.pods, namespace, trial).await
    }
}
