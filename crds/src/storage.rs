use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::SecretRef;

/// A place for tables and unit logs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Storage {
    /// `s3://bucket/prefix`, or a folder.
    pub url: String,
    /// The address of an S3-compatible server, such as `http://minio:9000`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub endpoint: Option<String>,
    /// The bucket's region. The default is `us-east-1`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    /// The Secret that holds the credentials.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<SecretRef>,
    /// Take credentials from the pod's cloud identity. Nothing else reaches the metadata service.
    #[serde(default)]
    pub workload_identity: bool,
}

impl Storage {
    pub fn at(url: impl Into<String>) -> Self {
        Self { url: url.into(), ..Self::default() }
    }

    /// The path, if this is a folder and not a bucket.
    pub fn folder(&self) -> Option<&str> {
        self.url.strip_prefix("file://").or((!self.url.contains("://")).then_some(&self.url))
    }
}
