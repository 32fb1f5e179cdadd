//! Avro: values of a known schema, and container files, which carry theirs.

mod decode;
mod file;
mod schema;

pub use decode::AvroShape;
pub use file::AvroDecoder;
pub use schema::AvroSchema;
