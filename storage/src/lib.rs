//! Turns a location and its credentials into an object store, and a Secret into what a client signs in with.

mod bucket;
mod disk;
mod failure;
mod place;
mod secrets;
mod tls;

pub use bucket::{Bucket, Cloud, check_endpoint};
pub use failure::{failure, io_failure, network_failure};
pub use place::Place;
pub use secrets::{Login, Secrets};
