//! The way to a cluster. librdkafka's calls block, so they are made on threads that may.

mod config;
mod native;
mod topic;
mod trouble;

use std::{ops::Deref, sync::Arc};

pub use config::{Connection, check_options};
pub use native::{Fetched, Fetcher, attend};
pub use topic::{Probe, Survey};
pub use trouble::Troubles;
use weir_crds::Failure;

pub async fn blocking<T: Send + 'static>(
    call: impl FnOnce() -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    tokio::task::spawn_blocking(call).await.map_err(|error| Failure::Transient(error.to_string()))?
}

/// Closing a client can block for good, so it is left to a thread of its own.
pub struct Closing<T: Send + 'static>(Option<T>);

impl<T: Send + 'static> Closing<T> {
    pub fn new(client: T) -> Arc<Self> {
        Arc::new(Self(Some(client)))
    }
}

impl<T: Send + 'static> Deref for Closing<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("it is taken only when it is dropped")
    }
}

impl<T: Send + 'static> Drop for Closing<T> {
    fn drop(&mut self) {
        let client = self.0.take();
        let _ = std::thread::Builder::new().name("kafka-close".into()).spawn(move || drop(client));
    }
}
