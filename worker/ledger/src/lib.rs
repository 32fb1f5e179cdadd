//! A unit's log: its terms, checkpoints and recovery.
//!
//! Each entry holds the unit's whole state and is written with put-if-absent, so one put commits a checkpoint and
//! fences any older worker. Tables are published only after the entry that calls for it, and publishing can be
//! repeated. All I/O goes through [`Store`] and [`Destination`], which lets a simulation fail every call.

mod edits;
mod history;
mod ledger;
mod log;
mod pile;
mod publish;
mod repair;
mod state;
mod store;
pub mod tags;

pub use history::History;
pub use ledger::{Checkpoint, Ledger, Resume, Step, Written};
pub use repair::{Found, Outlook};
pub use state::{Footprint, OperatorState, Passed, Source, Tally};
pub use store::{Commit, Destination, Destinations, Head, Store};
