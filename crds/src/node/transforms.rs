use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Column;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ApplySchema {
    /// The columns. Give these, or `database` and `table`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<Column>,
    /// The Database that holds `table`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub database: Option<String>,
    /// The table whose columns to take.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub table: Option<String>,
}
