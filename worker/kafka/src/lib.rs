//! `readKafka` and `writeKafka`, on librdkafka; and the schema registry.

mod client;
mod read;
mod registry;
mod write;

pub use client::{Connection, check_options};
pub use read::KafkaReader;
pub use registry::{Registry, Schema};
pub use write::{TopicDestination, outbox};
