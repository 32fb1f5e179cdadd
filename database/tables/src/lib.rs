//! Weir's tables: plain Delta tables of Parquet files.

mod catalog;
mod encode;
mod layout;
mod log;
mod partition;
mod stored;

pub use catalog::{Catalog, table_place};
pub use encode::{DataFile, encode};
pub use layout::Layout;
pub use log::{DeltaLog, Marker, Snapshot};
pub use partition::{Group, Partition, Split};
pub use stored::{NANOS_SUFFIX, restore};

/// The folder of a table's Parquet files. Other engines' vacuums skip a name that starts with `_`, so a file that is
/// staged for weeks survives them.
pub const DATA_FOLDER: &str = "_data";
