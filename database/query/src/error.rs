use std::fmt;

use datafusion::error::DataFusionError;
use serde::{Deserialize, Serialize};
use weir_crds::Failure;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct QueryError {
    pub kind: ErrorKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorKind {
    /// The query is at fault.
    Invalid,
    /// It needs more time or memory than it may have.
    TooCostly,
    /// The tables could not be read.
    Unavailable,
}

impl From<DataFusionError> for QueryError {
    fn from(error: DataFusionError) -> Self {
        let (kind, message) = match error.find_root() {
            DataFusionError::ResourcesExhausted(_) => (
                ErrorKind::TooCostly,
                "the query needs more memory than the database's `queries.memory` leaves it".into(),
            ),
            DataFusionError::External(cause) if let Some(error) = cause.downcast_ref::<Self>() => return error.clone(),
            DataFusionError::External(cause) if cause.is::<Failure>() => (ErrorKind::Unavailable, cause.to_string()),
            root @ (DataFusionError::ObjectStore(_)
            | DataFusionError::IoError(_)
            | DataFusionError::ParquetError(_)) => {
                let cause = weir_storage::failure(root);
                (
                    ErrorKind::Unavailable,
                    format!("a file of the table cannot be read; an old version's may have been vacuumed: {cause}"),
                )
            }
            DataFusionError::SQL(cause, _) => (ErrorKind::Invalid, cause.to_string()),
            root => (ErrorKind::Invalid, root.message().into_owned()),
        };
        Self { kind, message }
    }
}

impl From<QueryError> for Failure {
    fn from(QueryError { kind, message }: QueryError) -> Self {
        if kind == ErrorKind::Unavailable { Self::Transient(message) } else { Self::Fault(message) }
    }
}

impl fmt::Display for QueryError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for QueryError {}

pub(crate) fn external(failure: Failure) -> DataFusionError {
    DataFusionError::External(failure.into())
}

pub(crate) fn invalid(message: impl fmt::Display) -> DataFusionError {
    DataFusionError::Plan(message.to_string())
}
