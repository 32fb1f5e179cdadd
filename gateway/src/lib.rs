//! The REST API and Flight SQL, written once over a thin back end: Kubernetes, or resources that run in this process.

mod answer;
mod backend;
mod caller;
mod console;
mod doors;
mod embedded;
mod error;
mod flight;
mod health;
mod kubernetes;
mod pod;
mod resource;
mod routes;
mod teardown;

pub use answer::{ARROW_STREAM, read_answer};
pub use backend::{
    Access, Applying, Backend, Databases, Doomed, Doors, Event, Packages, Resources, UnitId, UnitSummary, Units,
    wait_for_term,
};
pub use console::missing_console;
pub use embedded::{Embedded, FOLDER_ANNOTATION, LogLines};
pub use error::ApiError;
pub use health::health_routes;
pub use kubernetes::{Cluster, Kubernetes};
pub use pod::pod_routes;
pub use routes::routes;
