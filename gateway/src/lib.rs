//! The REST API, written once over a thin back end: Kubernetes, or pipelines that run in this process.

mod backend;
mod embedded;
mod error;
mod health;
mod kubernetes;
mod review;
mod routes;

pub use backend::{Access, Guard, UnitId, UnitSummary, Units, wait_for_term};
pub use embedded::{Embedded, SharedToken};
pub use error::ApiError;
pub use health::health_routes;
pub use kubernetes::Kubernetes;
pub use review::Reviews;
pub use routes::{Gateway, routes};
