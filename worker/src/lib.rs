//! Turns manifests into a [`Plan`], and runs it: in a pod under the controller, or embedded.

#[cfg(test)]
mod cases;
mod crew;
mod database;
mod doors;
mod edits;
pub mod plan;
pub mod pod;
mod python;
mod queries;
mod running;
pub mod trial;
mod wiring;

pub use crew::{FOLLOW_PATH, Followed};
pub use database::{DatabaseState, OpenDatabase, RunningDatabase};
pub use doors::Doors;
pub use plan::{Plan, check_database, check_name, plan};
pub use queries::{QUERIES_COMMAND, Queries, answer_queries};
pub use running::{RunningPipeline, Shift};
pub use weir_connectors::inbox::{Body, Delivery, Receipt, Refusal};
pub use weir_engine::{Unavailable, UnitHandle, trace_roll};
pub use wiring::Surroundings;
