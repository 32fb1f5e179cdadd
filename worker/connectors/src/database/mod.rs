//! `readDatabase`; and `writeDatabase`, which is a writer that stages Parquet files, and the table that the ledger publishes them to.

mod destination;
mod reader;
mod spill;
mod writer;

pub use destination::TableDestination;
pub use reader::DatabaseFetch;
pub use writer::TableWriter;
