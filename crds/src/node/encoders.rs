use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Header, yes};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EncodeJson {}

options!(EncodeProtobuf {
    /// The type of message to write. Each column fills the field of its name, or of its path such as `quote.bid`.
    pub message: String,
    /// The `.proto` text that defines it.
    pub definition: String,
});

options!(EncodeCsv {
    /// The character between fields. The default is a comma.
    pub delimiter: Option<String>,
    /// `first`: each file or request starts with the columns' names. `always`: so does each Kafka message.
    #[serde(default)]
    pub header: Header,
    /// Put an apostrophe before text that a spreadsheet would run as a formula.
    #[serde(default = "yes")]
    pub escape_formulas: bool,
});

options!(EncodeArrow {});
