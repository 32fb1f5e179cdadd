//! Read-only queries over Weir's tables, on DataFusion: SQL, getData and analytics.

mod apart;
mod bounds;
mod error;
mod functions;
mod gathered;
mod get_data;
mod grouping;
mod params;
mod schemas;
mod service;
mod statement;
mod table;

pub use error::{ErrorKind, QueryError};
pub use functions::session;
pub use gathered::Gathering;
pub use service::{Answer, Service, check_analytic, columns_of};
pub use statement::{parse, plan, tables_named};
