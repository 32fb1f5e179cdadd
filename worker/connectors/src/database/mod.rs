//! `writeDatabase`: a writer that stages Parquet files, and the table that the ledger publishes them to.

mod destination;
mod names;
mod spill;
mod writer;

pub use destination::TableDestination;
pub use writer::TableWriter;
