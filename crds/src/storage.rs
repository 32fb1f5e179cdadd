use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{SecretRef, node::BucketAccess};

/// A place for tables and unit logs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Storage {
    /// `s3://bucket/prefix`, `gs://bucket/prefix`, `az://container/prefix`, or a folder.
    pub url: String,
    /// The server's address, if it is not the cloud's own, such as `http://minio:9000`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub endpoint: Option<String>,
    /// An S3 bucket's region. The default is `us-east-1`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    /// An Azure storage account. The default is the credentials' own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account: Option<String>,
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

    pub fn access(&self) -> BucketAccess {
        let Self { endpoint, region, account, secret_ref, workload_identity, .. } = self.clone();
        BucketAccess { endpoint, region, account, secret_ref, workload_identity, ..BucketAccess::default() }
    }

    /// The path, if this is a folder and not a bucket.
    pub fn folder(&self) -> Option<&str> {
        self.url.strip_prefix("file://").or((!self.url.contains("://")).then_some(&self.url))
    }
}
