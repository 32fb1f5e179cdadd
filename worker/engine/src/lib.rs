//! Runs a unit. Nodes implement the traits in [`node`]; checkpoints, rolls, rejects and metrics are the engine's alone.
//!
//! ```text
//! reader task ──chunks──▶ CPU pool: decode, transform ──in order──▶ unit loop ──▶ writers
//!                                                                      └──▶ ledger
//! ```
//!
//! Each chunk travels with the reader's position after it, and a roll's cut travels in the same queue. So the unit
//! loop can take a checkpoint between any two events.

mod expect;
mod feed;
mod flow;
mod handle;
mod metrics;
pub mod node;
mod operators;
mod pool;
mod rejects;
mod run;
mod self_roll;
mod supervise;

pub use flow::Branch;
pub use handle::{Unavailable, UnitHandle};
pub use operators::OperatorPlan;
pub use pool::on_pool;
pub use rejects::RejectPolicy;
pub use supervise::{Output, Parts, Settings, UnitName, Wiring, start};
