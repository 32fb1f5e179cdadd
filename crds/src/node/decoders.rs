use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Column;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct DecodeCsv {
    /// The character between fields. The default is a comma, or the semicolon, tab or bar that a file's header uses.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delimiter: Option<String>,
    /// `first` and `always`: each file starts with its columns' names. `never`: fields are taken in the columns' order.
    #[serde(default)]
    pub header: Header,
    /// The columns to decode. The default is those of the next node.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<Column>,
    /// Columns to leave out of the output, and out of the report of ignored columns.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exclude: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Header {
    #[default]
    First,
    Always,
    Never,
}
