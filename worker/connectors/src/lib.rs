//! The nodes that read and write, a module each; what several of them share; and the store that holds a unit's log.

pub mod database;
pub mod files;
pub mod http;
pub mod inbox;
pub mod kdb;
pub mod live;
mod log_store;
pub mod mqtt;
mod net;
pub mod postgres;
mod sql_server;
pub mod staging;
pub mod stream;
pub mod triggered;

pub use log_store::LogStore;
pub use sql_server::SqlServerFetch;
