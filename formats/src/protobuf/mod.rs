//! Protocol Buffers, from `.proto` text.

mod decode;
mod definition;
mod encode;
mod file;
mod wire;

pub use decode::ProtobufShape;
pub use definition::{Definition, Source, fields_as_columns};
pub use encode::ProtobufEncoder;
pub use file::ProtobufDecoder;
