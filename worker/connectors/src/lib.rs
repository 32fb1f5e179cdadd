//! The nodes that read and write, a module each; and the store that holds a unit's log.

pub mod database;
pub mod files;
mod log_store;
pub mod triggered;

pub use log_store::LogStore;
