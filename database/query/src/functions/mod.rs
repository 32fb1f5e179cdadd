//! How Weir's SQL functions differ from DataFusion's.

mod arithmetic;
mod costly;
mod last_value;
mod product;
mod restore;
mod sum;

use std::sync::Arc;

use datafusion::{
    error::Result,
    execution::{SessionStateBuilder, runtime_env::RuntimeEnv},
    prelude::{SessionConfig, SessionContext},
};
pub use last_value::last_value;
pub use product::product;
pub use restore::Restore;
pub use sum::sum;

use crate::grouping::GroupByDistinctKeys;

/// A session that speaks Weir's SQL. No call of a function may need more than `memory`.
pub fn session(mut config: SessionConfig, runtime: Arc<RuntimeEnv>, memory: Option<u64>) -> Result<SessionContext> {
    config.options_mut().sql_parser.enable_ident_normalization = false;
    let state = SessionStateBuilder::new().with_config(config).with_runtime_env(runtime).with_default_features();
    let context = SessionContext::from(state.with_physical_optimizer_rule(Arc::new(GroupByDistinctKeys)).build());
    context.add_analyzer_rule(Arc::new(arithmetic::CheckArithmetic));
    context.register_udaf(product());
    context.register_udaf(sum());
    context.register_udwf(last_value());
    // They parse a type from text, by recursion with no limit.
    ["arrow_cast", "arrow_try_cast"].into_iter().for_each(|name| context.deregister_udf(name));
    memory.map_or(Ok(()), |memory| costly::limit_calls(&context, memory)).map(|()| context)
}
