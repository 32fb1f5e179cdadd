//! The nodes that decode and transform rows, a module each.

mod apply_schema;
mod decode_csv;
mod sma;
mod tails;

pub use apply_schema::ApplySchema;
pub use decode_csv::DecodeCsv;
pub use sma::plan_sma;
