//! The nodes that decode and transform rows, a module each.

mod apply_schema;
mod decode_csv;

pub use apply_schema::ApplySchema;
pub use decode_csv::DecodeCsv;
