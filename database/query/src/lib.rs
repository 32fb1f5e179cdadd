//! Read-only SQL over Weir's tables, on DataFusion.

mod restore;
mod schemas;
mod statement;
mod table;

use std::sync::Arc;

use datafusion::prelude::{SQLOptions, SessionConfig, SessionContext};
pub use datafusion::{error::DataFusionError as Error, execution::SendableRecordBatchStream as Answer};
use weir_tables::Catalog;

/// Runs one query. Each table that it names is read at its newest version.
pub async fn sql(catalog: &Catalog, query: &str) -> Result<Answer, Error> {
    let mut config =
        SessionConfig::new().with_information_schema(true).with_default_catalog_and_schema("weir", schemas::ANY);
    config.options_mut().sql_parser.enable_ident_normalization = false;
    let context = SessionContext::new_with_config(config);
    context.register_catalog("weir", Arc::new(schemas::Databases::find(catalog).await?));
    let read_only = SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
    let state = context.state();
    let plan = state.statement_to_plan(statement::parse(&state, query)?).await?;
    read_only.verify_plan(&plan)?;
    context.execute_logical_plan(plan).await?.execute_stream().await
}

fn external(failure: weir_crds::Failure) -> Error {
    Error::External(failure.into())
}
