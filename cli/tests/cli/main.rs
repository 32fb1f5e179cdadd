//! The `weir` binary, as a user runs it, on a local disk.
#![allow(clippy::unwrap_used)]

mod bad_input;
mod check;
mod files;
mod project;
mod query;
mod rolls;
mod run;
