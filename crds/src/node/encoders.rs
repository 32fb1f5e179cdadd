use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EncodeJson {}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct EncodeProtobuf {
    /// The type of message to write. Each column fills the field of its name, or of its path such as `quote.bid`.
    pub message: String,
    /// The `.proto` text that defines it.
    pub definition: String,
}
