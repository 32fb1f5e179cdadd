//! SQL over batches, on DataFusion: expressions, aggregates and whole queries.

mod aggregation;
mod groups;
mod pick;
mod projection;
mod query;
mod scope;
mod selection;

use std::sync::LazyLock;

pub use aggregation::{Aggregation, Item};
use datafusion::{
    common::tree_node::TreeNode,
    error::{DataFusionError, Result},
    execution::{
        SessionState,
        disk_manager::{DiskManagerBuilder, DiskManagerMode},
        runtime_env::RuntimeEnvBuilder,
    },
    logical_expr::{Expr, Volatility},
    prelude::{SessionConfig, SessionContext},
};
pub use groups::Groups;
pub use projection::Projection;
pub use query::Query;
pub use scope::{Scope, item_field};
pub use selection::{Selection, column, hidden, nanos};
use weir_crds::Diagnostic;

/// What one query or function call may take.
const MEMORY: usize = 1 << 30;

static SESSION: LazyLock<SessionState> = LazyLock::new(|| session().expect("its settings are constants").state());

fn session() -> Result<SessionContext> {
    // Batches are shared among the cores already.
    let mut config = SessionConfig::new().with_target_partitions(1);
    config.options_mut().sql_parser.collect_spans = true;
    let no_disk = DiskManagerBuilder::default().with_mode(DiskManagerMode::Disabled);
    let runtime = RuntimeEnvBuilder::new().with_memory_limit(MEMORY, 1.0).with_disk_manager_builder(no_disk);
    weir_query::session(config, runtime.build_arc()?, Some(MEMORY as u64))
}

/// DataFusion's message, without its advice to its own developers.
pub fn cause(error: &DataFusionError) -> String {
    let message = match error.find_root() {
        DataFusionError::ResourcesExhausted(_) => format!("it needs more than {} MiB", MEMORY >> 20),
        DataFusionError::SQL(cause, _) => cause.to_string().replace("sql parser error: ", ""),
        root => root.message().into_owned(),
    };
    message.lines().next().unwrap_or_default().trim_end_matches('.').into()
}

pub fn at(field: &str) -> impl Fn(DataFusionError) -> Diagnostic {
    move |error| Diagnostic::new(field, cause(&error))
}

/// Planning fixes the value of a function such as `now()`.
fn reads_clock(expression: &Expr) -> bool {
    let is_stable = |part: &Expr| matches!(part, Expr::ScalarFunction(call) if call.func.signature().volatility == Volatility::Stable);
    expression.exists(|part| Ok(is_stable(part))).unwrap_or(true)
}

pub fn is_aggregate(function: &str) -> bool {
    SESSION.aggregate_functions().contains_key(function)
}

pub fn checked_sum(values: Expr) -> Expr {
    SESSION.aggregate_functions()["sum"].call(vec![values])
}
