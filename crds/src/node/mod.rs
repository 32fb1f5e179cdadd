//! The nodes of a pipeline, and the options of each.

/// Declares a node's options. Macros add shared ones, since `flatten` would let unknown keys by.
macro_rules! options {
    ($name:ident { $($fields:tt)* }) => {
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(rename_all = "camelCase", deny_unknown_fields)]
        pub struct $name { $($fields)* }
    };
}

/// Declares an option that is one of a few words, the first by default.
macro_rules! choice {
    ($name:ident { $($words:tt)* }) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
        #[serde(rename_all = "camelCase")]
        pub enum $name { #[default] $($words)* }
    };
}

mod decoders;
mod encoders;
mod files;
mod kafka;
mod kind;
mod parse;
mod pushed;
mod statistics;
mod transforms;
mod triggered;
mod writers;

pub use decoders::*;
pub use encoders::*;
pub use files::*;
pub use kafka::*;
pub use kind::{NodeKind, Payload, Role};
pub use pushed::*;
use schemars::JsonSchema;
use serde::Serialize;
pub use statistics::*;
pub use transforms::*;
pub use triggered::*;
pub use writers::*;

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

fn yes() -> bool {
    true
}

fn count<const N: u32>() -> u32 {
    N
}
