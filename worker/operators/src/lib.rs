//! The nodes that transform and encode rows, a module each.

mod apply_schema;
mod encode;
mod sma;
mod tails;

pub use apply_schema::ApplySchema;
pub use encode::Encode;
pub use sma::plan_sma;
