//! Weir's tables: plain Delta tables of Parquet files.

mod catalog;
mod encode;
mod layout;
mod log;
mod maintain;
mod partition;
mod rewrite;
mod stored;
mod upsert;

pub use catalog::{Catalog, table_place};
pub use encode::{DataFile, Replaces, encode, label_in, labelled_extension};
pub use layout::Layout;
pub use log::{Change, Commit, DeltaLog, LiveFile, Snapshot};
pub use maintain::{Maintained, maintain};
pub use partition::{Group, Partition, Split};
pub use stored::{NANOS_SUFFIX, restore};
pub use upsert::{Upsert, last_of_each_key};

/// The folder of a table's Parquet files. Other engines' vacuums skip a name that starts with `_`, so a file that is
/// staged for weeks survives them.
pub const DATA_FOLDER: &str = "_data";
