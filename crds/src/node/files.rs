//! The nodes that read and write files.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{Column, Interval, SecretRef, Setting, Size};

/// Declares a file reader: the options that all of them share, then its own.
macro_rules! file_reader {
    ($name:ident { $($own:tt)* }) => {
        options!($name {
            /// Paths or globs. `*` stays within a folder and `**` crosses folders.
            pub paths: Vec<String>,
            /// Keep looking for new files. Without it the unit finishes when the files are read.
            #[serde(default)]
            pub watch: bool,
            /// How often a watch looks for new files. A roll always looks once more.
            #[serde(default = "Interval::five_seconds")]
            pub poll_interval: Interval,
            /// With `disabled`, a file is decoded 16Mi at a time, whatever `chunkSize` says. It never changes the result.
            #[serde(default)]
            pub chunking: Chunking,
            /// How much of a file is decoded at a time, up to 16Mi. It never changes the result.
            #[serde(default = "default_chunk_size")]
            pub chunk_size: Size,
            /// What happens when a file's content changes after it was read: `fail` stops the unit; `ignore` carries on; `replace` swaps its rows.
            #[serde(default)]
            pub on_change: OnChange,
            $($own)*
        });
    };
}

/// Declares one that gives its files' bytes.
macro_rules! byte_reader {
    ($name:ident { $($own:tt)* }) => {
        file_reader!($name {
            /// With `text` and no decoder, each line is a row with the one column `line`.
            #[serde(default)]
            pub mode: Mode,
            /// How many bytes of each file to pass over; in `text` mode, how many characters.
            #[serde(default)]
            pub offset: u64,
            $($own)*
        });
    };
}

/// Adds the options that reach any bucket.
macro_rules! with_bucket {
    ($declare:ident, $name:ident { $($own:tt)* }) => {
        $declare!($name {
            /// The server's address, if it is not the cloud's own, such as `http://minio:9000`.
            pub endpoint: Option<String>,
            /// The Secret that holds the credentials. Without one, the standard environment variables are used, or requests go unsigned.
            pub secret_ref: Option<SecretRef>,
            /// Which of the Secret's sets of credentials to use.
            pub profile: Option<String>,
            /// Take credentials from the pod's cloud identity. Nothing else reaches the metadata service.
            #[serde(default)]
            pub workload_identity: bool,
            $($own)*
        });
    };
}

/// Adds those of each cloud as well.
macro_rules! with_any_bucket {
    ($declare:ident, $name:ident { $($own:tt)* }) => {
        with_bucket!($declare, $name {
            /// An S3 bucket's region. The default is `us-east-1`.
            pub region: Option<String>,
            /// A Google Cloud project.
            pub project: Option<String>,
            /// An Azure storage account. The default is the credentials' own.
            pub account: Option<String>,
            /// An Azure connection string, as `{valueFrom: {secretKeyRef: {name, key}}}`.
            pub connection_string: Option<Setting>,
            /// The path of a PEM file with more certificate authorities to trust.
            pub trust_store: Option<String>,
            $($own)*
        });
    };
}

byte_reader!(ReadFiles {});

with_bucket!(byte_reader, ReadS3 {
    /// The bucket's region. The default is `us-east-1`.
    pub region: Option<String>,
});

with_bucket!(byte_reader, ReadGcs {
    /// The Google Cloud project.
    pub project: Option<String>,
});

with_bucket!(byte_reader, ReadAzure {
    /// The storage account. The default is the credentials' own, or `AZURE_STORAGE_ACCOUNT`.
    pub account: Option<String>,
});

with_any_bucket!(file_reader, ReadParquet {
    /// The columns take the file's in order, whatever their names.
    #[serde(default)]
    pub as_list: bool,
    /// The columns to read. The default is those of the next node.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<Column>,
});

with_any_bucket!(options, WriteFiles {
    /// A folder on a disk, or under `s3://`, `gs://` or `az://`, for this writer alone.
    pub path: String,
    /// Show none of a term's files until it is rolled. Without it, files show at each checkpoint.
    #[serde(default)]
    pub direct_write: bool,
});

/// The options that every file reader has.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FileOptions {
    pub paths: Vec<String>,
    pub watch: bool,
    pub poll_interval: Interval,
    pub chunking: Chunking,
    pub chunk_size: Size,
    pub on_change: OnChange,
    #[serde(default)]
    pub mode: Mode,
    #[serde(default)]
    pub offset: u64,
}

/// How to reach a bucket.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct BucketAccess {
    pub endpoint: Option<String>,
    pub secret_ref: Option<SecretRef>,
    pub profile: Option<String>,
    pub workload_identity: bool,
    pub region: Option<String>,
    pub project: Option<String>,
    pub account: Option<String>,
    pub connection_string: Option<Setting>,
    pub trust_store: Option<String>,
    /// No request is sent a second time.
    #[serde(skip)]
    pub tries_once: bool,
}

choice!(OnChange { Fail, Ignore, Replace });
choice!(Mode { Binary, Text });
choice!(Chunking { Auto, Enabled, Disabled });

fn default_chunk_size() -> Size {
    Size(1 << 20)
}
