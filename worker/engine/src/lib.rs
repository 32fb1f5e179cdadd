//! Runs a unit. Nodes implement the traits in [`node`] and [`operator`]; checkpoints, rolls, rejects and metrics are the engine's alone.
//!
//! ```text
//! reader task ──chunks──▶ CPU pool: decode, transform ──in order──▶ unit loop: operators ──▶ writers
//!                                                                      └──▶ ledger
//! ```
//!
//! Each chunk travels with the reader's position after it, and a roll's cut travels in the same queue. So the unit
//! loop can take a checkpoint between any two events. With several workers each has such a lane, and the leader's
//! loop gathers them all into each entry.

mod crew;
mod expect;
mod feed;
mod flow;
mod follow;
mod handle;
mod inputs;
mod lane;
mod metrics;
pub mod node;
pub mod operator;
mod operators;
mod pool;
mod rejects;
mod repair;
mod run;
mod self_roll;
mod settings;
mod state;
mod supervise;
mod trace;

pub use crew::{Call, Follower};
pub use flow::{Branch, Intake};
pub use follow::Following;
pub use handle::{Unavailable, UnitHandle};
pub use lane::Progress;
pub use operators::{Inlet, OperatorPlan, Source};
pub use pool::{on_own_thread, on_pool};
pub use rejects::RejectPolicy;
pub use settings::{Output, Parts, Settings, UnitName, Wiring};
pub use supervise::start;
pub use trace::trace_roll;
