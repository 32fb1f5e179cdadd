//! The `weir` binary, as a user runs it, on a local disk.
#![allow(clippy::unwrap_used)]

mod bad_input;
mod check;
mod controller;
mod edits;
mod files;
mod layout;
mod packages;
mod pods;
mod project;
mod query;
mod replace;
mod rolls;
mod run;
mod triggered;
