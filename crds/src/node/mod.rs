//! The nodes of a pipeline, and the options of each.

/// Declares a node's options. Macros add shared ones, since `flatten` would let unknown keys by.
macro_rules! options {
    ($name:ident { $($fields:tt)* }) => {
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(rename_all = "camelCase", deny_unknown_fields)]
        pub struct $name { $($fields)* }
    };
}

/// Declares an option that is one of a few words, the first by default.
macro_rules! choice {
    ($name:ident { $($words:tt)* }) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(rename_all = "camelCase")]
        pub enum $name { #[default] $($words)* }
    };
}

/// Declares the options of a node that treats each group of rows by itself.
macro_rules! grouped {
    ($name:ident { $($own:tt)* }) => {
        options!($name {
            $($own)*
            /// The columns whose values each make a group. The default is those of `keyBy`.
            pub group_by: Option<Vec<String>>,
        });
    };
}

/// Declares those of a node that learns from its rows.
macro_rules! learner {
    ($name:ident { $($own:tt)* }) => {
        grouped!($name {
            $($own)*
            /// How many rows to hold back and learn from, before any is passed on.
            #[serde(default)]
            pub buffer_size: u32,
        });
    };
}

mod decoders;
mod encoders;
#[macro_use]
mod files;
mod functions;
mod kafka;
mod kind;
mod learning;
mod parse;
mod pushed;
mod statistics;
mod strings;
mod transforms;
mod triggered;
mod windows;
mod writers;

pub use decoders::*;
pub use encoders::*;
pub use files::*;
pub use functions::*;
pub use kafka::*;
pub use kind::{NodeKind, Payload, Role};
pub use learning::*;
pub use pushed::*;
use schemars::JsonSchema;
use serde::Serialize;
pub use statistics::*;
pub use strings::*;
pub use transforms::*;
pub use triggered::*;
pub use windows::*;
pub use writers::*;

/// A node has a name and exactly one key that says what it is.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Node {
    /// Unique in the pipeline. A reader's name becomes its unit's, so it takes lowercase letters, digits and hyphens.
    pub name: String,
    /// The nodes that feed this one. The default is the node above; readers have none. `merge` has two, and `union` two or more.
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
