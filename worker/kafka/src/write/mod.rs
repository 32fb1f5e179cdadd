//! `writeKafka`. librdkafka cannot resume a transaction, so messages are staged as files like any rows. Once a
//! checkpoint holds them they are published in bounded transactions, each with a marker that says how far that has got.

mod destination;
mod marker;
mod outbox;

pub use destination::TopicDestination;
pub use outbox::outbox;
