//! Turns manifests into a [`Plan`], and runs it: in a pod under the controller, or embedded.

pub mod plan;
pub mod pod;
mod running;
mod wiring;

pub use plan::{Plan, check_database, plan};
pub use running::RunningPipeline;
pub use weir_engine::{Unavailable, UnitHandle};
pub use wiring::{Surroundings, declare_tables};
