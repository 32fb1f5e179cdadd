//! Runs that store nothing and acknowledge nothing: a test of a pipeline on a sample, and an import.

mod expect;
mod import;
mod manifest;
mod probes;
mod readers;
mod stage;
mod test;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
pub use import::{Import, Imported};
pub(crate) use probes::Probes;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use serde_json::{Value, json};
pub use test::{NodeReport, Report, Table, Test};

use crate::Surroundings;

/// The most that one given file may hold.
pub const MAX_FILE: usize = 32 << 20;

#[derive(Clone, Serialize, Deserialize)]
pub enum Trial {
    Test(Test),
    Import(Box<Import>),
}

impl Trial {
    /// The spec whose Secrets and pod it needs.
    pub fn spec(&self) -> Result<Value, String> {
        match self {
            Self::Test(test) => Ok(json!(test.parse()?.0.spec)),
            Self::Import(import) => {
                let ((key, options), _) = import.reader()?;
                Ok(json!({"nodes": [{"name": "read", key: options}]}))
            }
        }
    }

    /// An error is one in the request, or in what it names.
    pub async fn perform(self, surroundings: &Surroundings) -> Result<Value, String> {
        match self {
            Self::Test(test) => test.run(surroundings).await.map(|report| json!(report)),
            Self::Import(import) => import.with_preview(surroundings).await.map(|imported| json!(imported)),
        }
    }
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct File {
    pub name: String,
    /// In base64, of up to 32 MiB.
    #[serde(serialize_with = "to_base64", deserialize_with = "from_base64")]
    #[schemars(with = "String")]
    pub content: Bytes,
    /// It is only the start of the file.
    #[serde(default)]
    pub is_cut: bool,
}

fn to_base64<S: Serializer>(bytes: &Bytes, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
}

fn from_base64<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Bytes, D::Error> {
    match BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(D::Error::custom)? {
        bytes if bytes.len() > MAX_FILE => {
            Err(D::Error::custom(format!("is past the limit of {} MiB", MAX_FILE >> 20)))
        }
        bytes => Ok(bytes.into()),
    }
}
