use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Column, Interval, Json, ReadWhen, SecretRef, Size, with_get_data};

/// Declares a file reader: the options that all of them share, then its own. `flatten` would let unknown keys by.
macro_rules! file_reader {
    ($name:ident { $($own:tt)* }) => {
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(rename_all = "camelCase", deny_unknown_fields)]
        pub struct $name {
            /// Paths or globs. `*` stays within a folder and `**` crosses folders.
            pub paths: Vec<String>,
            /// Keep looking for new files. Without it the unit finishes when the files are read.
            #[serde(default)]
            pub watch: bool,
            /// How often a watch looks for new files. A roll always looks once more.
            #[serde(default = "Interval::five_seconds")]
            pub poll_interval: Interval,
            /// How much of a file is decoded at a time, up to 16Mi. It never changes the result.
            #[serde(default = "default_chunk_size")]
            pub chunk_size: Size,
            /// What happens when a file's content changes after it was read: `fail` stops the unit; `ignore` carries on.
            #[serde(default)]
            pub on_change: OnChange,
            $($own)*
        }

        impl $name {
            pub fn files(&self) -> FileOptions {
                let Self { watch, poll_interval, chunk_size, on_change, .. } = *self;
                FileOptions { paths: self.paths.clone(), watch, poll_interval, chunk_size, on_change }
            }
        }
    };
}

file_reader!(ReadFiles {});

/// Declares a file reader that can reach a bucket.
macro_rules! bucket_reader {
    ($name:ident { $($own:tt)* }) => {
        file_reader!($name {
            /// The bucket's region. The default is `us-east-1`.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub region: Option<String>,
            /// The address of an S3-compatible server, such as `http://minio:9000`.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub endpoint: Option<String>,
            /// The Secret that holds the credentials. Without one, the standard environment variables are used, or requests go unsigned.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub secret_ref: Option<SecretRef>,
            /// The set of credentials to take from the Secret's `credentials` file. The default is `default`.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub profile: Option<String>,
            /// Take credentials from the pod's cloud identity. Nothing else reaches the metadata service.
            #[serde(default)]
            pub workload_identity: bool,
            $($own)*
        });
    };
}

bucket_reader!(ReadS3 {});

bucket_reader!(ReadParquet {
    /// The columns take the file's in order, whatever their names.
    #[serde(default)]
    pub as_list: bool,
    /// The columns to read. The default is those of the next node.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<Column>,
});

with_get_data!(ReadDatabase {
    /// The Database to read. Give this, or `labels`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub database: Option<String>,
    /// Labels that pick out the Database.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// A query, in place of `table` and its options.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sql: Option<String>,
    /// One of the Database's analytics, in place of `table` and its options.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub analytic: Option<String>,
    /// The values of the analytic's parameters, or of `$name` in `sql`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub args: BTreeMap<String, Json>,
    /// `once`, `api` (on request), `{every: 5m}` or `{cron: …, timezone: …}`. A scheduled reader takes requests too.
    #[serde(default)]
    pub trigger: ReadWhen,
});

/// The options that every file reader has.
#[derive(Clone, Debug, PartialEq)]
pub struct FileOptions {
    pub paths: Vec<String>,
    pub watch: bool,
    pub poll_interval: Interval,
    pub chunk_size: Size,
    pub on_change: OnChange,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum OnChange {
    #[default]
    Fail,
    Ignore,
}

fn default_chunk_size() -> Size {
    Size(1 << 20)
}
