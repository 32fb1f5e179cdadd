//! How Weir's SQL functions differ from DataFusion's.

mod arithmetic;
mod costly;
mod product;
mod restore;
mod sum;

use datafusion::{error::Result, prelude::SessionContext};
pub use product::product;
pub use restore::Restore;
pub use sum::sum;

pub fn register(context: &SessionContext, memory: Option<u64>) -> Result<()> {
    context.add_analyzer_rule(std::sync::Arc::new(arithmetic::CheckArithmetic));
    context.register_udaf(product());
    context.register_udaf(sum());
    // They parse a type from text, by recursion with no limit.
    ["arrow_cast", "arrow_try_cast"].into_iter().for_each(|name| context.deregister_udf(name));
    memory.map_or(Ok(()), |memory| costly::limit_calls(context, memory))
}
