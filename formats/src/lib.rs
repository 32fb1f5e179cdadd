//! Column types, text to value, and decoders. Nothing here does I/O.

pub mod answer;
mod bind;
mod convert;
pub mod csv;
mod rows;
mod types;
mod value;

pub use bind::loose_name;
pub use convert::Conversion;
pub use rows::{BadRecord, Chunk, Decoded, Rows};
pub use types::{TYPE_KEY, arrow_field, arrow_schema, arrow_type, column_type, list_of};
pub use value::ValueParser;
