//! Turns a location and its credentials into an object store.

mod disk;
mod failure;
mod place;
mod s3;
mod secrets;

pub use failure::{failure, io_failure};
pub use place::Place;
pub use s3::{S3Access, split_s3_url};
pub use secrets::Secrets;
