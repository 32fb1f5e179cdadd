use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Sma {
    /// The numeric column to average.
    pub column: String,
    /// How many rows the mean covers, up to a million. A group's first rows cover fewer.
    pub size: u64,
    /// The columns whose values each have an average of their own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub group_by: Vec<String>,
    /// The name of the result. The default is to replace `column`.
    #[serde(rename = "as", skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
}
