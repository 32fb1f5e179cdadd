use std::fmt;

use serde::{Deserialize, Serialize};

/// Why a unit cannot go on. The variant decides what happens next.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Failure {
    /// It may pass by itself, like an outage or a full disk: the unit waits and tries again.
    Transient(String),
    /// Somebody must change the input, the manifest or the credentials: the unit is `Failed`.
    Fault(String),
    /// Another worker has claimed the unit.
    Fenced,
}

impl Failure {
    pub fn fault(message: impl fmt::Display) -> Self {
        Self::Fault(message.to_string())
    }

    /// Puts what was being done in front of the cause.
    pub fn during(self, action: impl fmt::Display) -> Self {
        match self {
            Self::Transient(cause) => Self::Transient(format!("{action}: {cause}")),
            Self::Fault(cause) => Self::Fault(format!("{action}: {cause}")),
            Self::Fenced => Self::Fenced,
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Transient(message) | Self::Fault(message) => f.write_str(message),
            Self::Fenced => f.write_str("another worker has taken over this unit"),
        }
    }
}

impl std::error::Error for Failure {}
