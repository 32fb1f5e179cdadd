//! The nodes of a pipeline, and the options of each.

mod decoders;
mod parse;
mod readers;
mod statistics;
mod transforms;
mod writers;

pub use decoders::{DecodeCsv, Header};
pub use readers::{FileOptions, OnChange, ReadDatabase, ReadFiles, ReadS3};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use statistics::Sma;
pub use transforms::ApplySchema;
pub use writers::WriteDatabase;

use crate::SecretRef;

/// A node has a name and exactly one key that says what it is.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Node {
    /// Unique in the pipeline. A reader's name becomes its unit's, so it takes lowercase letters, digits and hyphens.
    pub name: String,
    /// The nodes that feed this one. The default is the node above; readers have none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inputs: Option<Vec<String>>,
    #[serde(flatten)]
    pub kind: NodeKind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum NodeKind {
    /// Reads files from a disk, each one once, in name order.
    ReadFiles(ReadFiles),
    /// Reads objects from Amazon S3 or a compatible server, each one once, in name order.
    ReadS3(ReadS3),
    /// Reads the answer to a query of a database, each time that it is triggered.
    ReadDatabase(Box<ReadDatabase>),
    /// Decodes delimited text. Before `applySchema` or `writeDatabase` it parses straight into their types.
    DecodeCsv(DecodeCsv),
    /// Picks columns by name and converts them to their types.
    ApplySchema(ApplySchema),
    /// A simple moving average: the mean of a column over each group's last rows. Nulls and NaNs count as rows, not as values.
    Sma(Sma),
    /// Writes rows to a table, exactly once.
    WriteDatabase(WriteDatabase),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Reader,
    Decoder,
    Transform,
    Writer,
}

impl NodeKind {
    /// The manifest's key for this kind, and its place in a graph.
    pub fn describe(&self) -> (&'static str, Role) {
        match self {
            Self::ReadFiles(_) => ("readFiles", Role::Reader),
            Self::ReadS3(_) => ("readS3", Role::Reader),
            Self::ReadDatabase(_) => ("readDatabase", Role::Reader),
            Self::Sma(_) => ("sma", Role::Transform),
            Self::DecodeCsv(_) => ("decodeCsv", Role::Decoder),
            Self::ApplySchema(_) => ("applySchema", Role::Transform),
            Self::WriteDatabase(_) => ("writeDatabase", Role::Writer),
        }
    }

    pub fn role(&self) -> Role {
        self.describe().1
    }

    /// The Secret that this node's pod must mount.
    pub fn secret(&self) -> Option<&SecretRef> {
        match self {
            Self::ReadS3(options) => options.secret_ref.as_ref(),
            _ => None,
        }
    }

    /// False for a reader whose output needs a decoder.
    pub fn gives_rows(&self) -> bool {
        !matches!(self, Self::ReadFiles(_) | Self::ReadS3(_))
    }
}
