//! The readers that fetch an answer, and the writers that go to the same kinds of server.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{count, yes};
use crate::{Column, Interval, Json, ReadWhen, SecretRef, Setting, Tls, one_or_many, with_get_data};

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
    /// How often a query that cannot start is tried again, before the unit starts afresh. It never gives up.
    #[serde(default = "count::<5>")]
    pub retry_attempts: u32,
    /// The time between those tries.
    #[serde(default = "Interval::two_seconds")]
    pub retry_wait: Interval,
});

options!(ReadExpression {
    /// A query that reads no table, such as `SELECT value AS n FROM range(2000)`. Give this or `python`.
    pub sql: Option<String>,
    /// Python, whose first function takes nothing and returns the rows.
    pub python: Option<String>,
    /// The columns that `python` returns. The default is those of the schema or table that follows.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<Column>,
    /// `once`, `api` (on request), `{every: 5m}` or `{cron: …, timezone: …}`. A scheduled reader takes requests too.
    #[serde(default)]
    pub trigger: ReadWhen,
});

/// Declares an HTTP node: the options of any request, then its own.
macro_rules! http_node {
    ($name:ident { $($own:tt)* }) => {
        options!($name {
            /// An `http://` or `https://` URL.
            pub url: String,
            /// Each is a value, or `{valueFrom: {secretKeyRef: {name, key}}}`. None follows a redirect to another host.
            #[serde(default)]
            pub headers: BTreeMap<String, Setting>,
            /// A Secret with a bearer `token`, with `username` and `password`, or with a `query` to add to the URL.
            pub secret_ref: Option<SecretRef>,
            /// Which of the Secret's sets of credentials to use.
            pub profile: Option<String>,
            /// An authority to trust, and a client's certificate.
            pub tls: Option<Tls>,
            /// Trust any server's certificate.
            #[serde(default)]
            pub accept_unverified_certificates: bool,
            /// Without it, a redirect is an answer like any other that is not a success.
            #[serde(default = "yes")]
            pub follow_redirects: bool,
            /// More redirects than this stop the unit.
            #[serde(default = "count::<5>")]
            pub max_redirects: u32,
            /// How often a request is repeated after a timeout, a broken connection, 408, 429 or 5xx.
            #[serde(default = "count::<10>")]
            pub max_retry_attempts: u32,
            /// How long the server may be silent.
            #[serde(default = "Interval::five_seconds")]
            pub timeout: Interval,
            $($own)*
        });
    };
}

http_node!(HttpAccess {});

http_node!(ReadHttp {
    /// The request's method.
    #[serde(default)]
    pub method: Method,
    /// The request's body: text, or `{valueFrom: {secretKeyRef: {name, key}}}`.
    pub body: Option<Setting>,
    /// An answer that is not a success stops the unit. Without it, such an answer is decoded if it can be, or else gives no rows.
    #[serde(default = "yes")]
    pub reject_errors: bool,
    /// Take the answer's bytes as they are, whatever `charset` it states.
    #[serde(default)]
    pub return_binary_data: bool,
    /// It changes nothing: a unit's requests always run one at a time, and hold up no other unit.
    #[serde(default)]
    pub process_request_synchronously: bool,
    /// `once`, `api` (on request), `{every: 5m}` or `{cron: …, timezone: …}`. A scheduled reader takes requests too.
    #[serde(default)]
    pub trigger: ReadWhen,
});

http_node!(WriteHttp {
    /// The requests' method.
    #[serde(default = "post")]
    pub method: Method,
    /// The most messages in one request. The default is as many as make about 1Mi; for Protobuf it is 1.
    #[schemars(range(min = 1))]
    pub batch_size: Option<u32>,
});

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Method {
    #[default]
    Get,
    Post,
    Put,
    Patch,
    Head,
    Delete,
}

fn post() -> Method {
    Method::Post
}

/// Declares a node that reaches a SQL server.
macro_rules! sql_node {
    ($name:ident { $($own:tt)* }) => {
        options!($name {
            /// The server's host name.
            pub server: String,
            /// The default is 5432 for PostgreSQL, and 1433 for SQL Server.
            #[schemars(with = "Option<u32>", range(min = 1, max = 65535))]
            pub port: Option<u16>,
            /// The database on that server.
            pub database: String,
            /// The default is the Secret's `username`.
            pub username: Option<String>,
            /// A Secret with the `password`.
            pub secret_ref: Option<SecretRef>,
            /// Insist on TLS, and verify the server. `{}` trusts the system's authorities.
            pub tls: Option<Tls>,
            $($own)*
        });
    };
}

sql_node!(SqlAccess {});

sql_node!(ReadSql {
    /// The query to run.
    pub query: String,
    /// `once`, `api` (on request), `{every: 5m}` or `{cron: …, timezone: …}`. A scheduled reader takes requests too.
    #[serde(default)]
    pub trigger: ReadWhen,
    /// The columns to read. The default is those of the next node.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<Column>,
});

sql_node!(WritePostgres {
    /// A table that exists, as SQL would name it, such as `market.trades`. Columns bind by name.
    pub table: String,
    /// A row replaces the one that has the same values in these columns. They need a unique index.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub upsert_key: Vec<String>,
    /// Show none of a term's rows until it is rolled, then all at once. Without it, rows show at each checkpoint.
    #[serde(default)]
    pub direct_write: bool,
});
