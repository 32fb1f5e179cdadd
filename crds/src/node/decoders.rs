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
    /// The text's encoding, such as `windows-1252`. The default is UTF-8, or the UTF-16 that a byte-order mark shows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encoding: Option<String>,
    /// What stands before a number's fraction; the other may group thousands. The default is what a file's first MiB shows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decimal: Option<DecimalMark>,
    /// It changes nothing: quoted fields may always hold line breaks.
    #[serde(default)]
    pub newlines: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum DecimalMark {
    #[serde(alias = ".")]
    Point,
    #[serde(alias = ",")]
    Comma,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Header {
    #[default]
    First,
    Always,
    #[serde(alias = "none")]
    Never,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct DecodeJson {
    /// Each line is a document of its own, so that a broken one is one bad record. A file that looks so is read so anyway.
    #[serde(default)]
    pub decode_each: bool,
    /// The text's encoding, as for `decodeCsv`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encoding: Option<String>,
    /// The columns to decode. The default is those of the next node. `from` takes a path such as `quote.bids[0]`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<Column>,
}

options!(DecodeProtobuf {
    /// The type of each message.
    pub message: String,
    /// The `.proto` text that defines it. It may import Google's well-known types.
    pub definition: String,
    /// A file holds many messages, each after its length as a varint. Without it, a file is one message.
    #[serde(default)]
    pub delimited: bool,
    /// The columns take the fields in order, whatever their names.
    #[serde(default)]
    pub as_list: bool,
    /// The columns to decode. The default is those of the next node, or else the message's fields.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<Column>,
});

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct DecodeAvro {
    /// The schema that messages were written with, as JSON text. A file carries its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schema: Option<String>,
    /// The columns take the fields in order, whatever their names.
    #[serde(default)]
    pub as_list: bool,
    /// The columns to decode. The default is those of the next node.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<Column>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DecodeGzip {}

/// The options of Parquet and of Arrow.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct DecodeColumns {
    /// The columns take the file's in order, whatever their names.
    #[serde(default)]
    pub as_list: bool,
    /// The columns to decode. The default is those of the next node.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<Column>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DecodePcap {
    /// Any of `time`, `interface`, `length`, `srcMac`, `dstMac`, `vlan`, `srcIp`, `dstIp`, `ttl`, `protocol`, `srcPort`, `dstPort`, `tcpSeq`, `tcpAck`, `tcpFlags` and `payload`. The default is all that the next node takes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<String>,
}
