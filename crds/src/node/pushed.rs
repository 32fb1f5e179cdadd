//! The readers whose input is sent to them, and the writers that feed such readers.

use std::collections::BTreeMap;

use super::{Envelope, count};
use crate::{Column, SecretRef, Size, Tls};

/// Declares a reader that keeps what it is sent in an inbox.
macro_rules! with_inbox {
    ($name:ident { $($own:tt)* }) => {
        options!($name {
            /// How much may wait to be read. Past that, senders are refused or held back.
            #[serde(default = "default_inbox_size")]
            pub inbox_size: Size,
            $($own)*
        });
    };
}

with_inbox!(ReadUpload {
    /// The last part of the route `/streamprocessor/upload/{endpoint}`.
    pub endpoint: String,
});

with_inbox!(ReadCallback {
    /// The name that Flight clients and kdb+ processes publish to.
    pub callback: String,
    /// The column that is each row's key, and so the default `groupBy` of the nodes that follow.
    pub key: Option<String>,
    /// Listen for kdb+ IPC on this port. A pipeline's callbacks may share one.
    #[schemars(with = "Option<u32>", range(min = 1024, max = 65535))]
    pub port: Option<u16>,
    /// A Secret with the `password`, and perhaps the `username`, that kdb+ clients must give.
    pub secret_ref: Option<SecretRef>,
    /// The columns to read. The default is those of the next node.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<Column>,
});

with_inbox!(ReadMqtt {
    /// `tcp://host:1883` or `mqtt://…`; with TLS, `ssl://host:8883` or `mqtts://…`.
    pub broker: String,
    /// A topic, or a filter with `+` and `#`.
    pub topic: String,
    /// At 0, the broker does not send again what a crash loses.
    #[serde(default = "count::<1>")]
    #[schemars(range(max = 2))]
    pub qos: u32,
    /// The default is the Secret's `username`.
    pub username: Option<String>,
    /// A Secret with the `password`.
    pub secret_ref: Option<SecretRef>,
    /// Connect with TLS. `{}` trusts the system's authorities.
    pub tls: Option<Tls>,
    /// Names the session that the broker keeps. The default is `weir.<namespace>.<pipeline>.<unit>`.
    pub client_id: Option<String>,
    /// How many messages an MQTT 5 broker may send before they are acknowledged.
    #[serde(default = "count::<65_535>")]
    #[schemars(range(min = 1, max = 65535))]
    pub max_in_flight: u32,
    /// Columns that come from a message's envelope: each name, and `topic` or `timestamp`, which is when it came.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub metadata: BTreeMap<String, Envelope>,
});

/// Declares a node that calls a kdb+ process.
macro_rules! kdb_node {
    ($name:ident { $($own:tt)* }) => {
        options!($name {
            /// `host:port`.
            pub address: String,
            /// A Secret with `username` and `password`.
            pub secret_ref: Option<SecretRef>,
            /// Connect with TLS. `{}` trusts the system's authorities.
            pub tls: Option<Tls>,
            $($own)*
        });
    };
}

kdb_node!(KdbAccess {});

kdb_node!(ReadTickerplant {
    /// The tables to subscribe to. The default is all. A column named `table` takes each row's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tables: Vec<String>,
    /// The symbols to subscribe to. The default is all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub symbols: Vec<String>,
    /// The folder of the tickerplant's logs, from which the day so far, and whatever a break has missed, is replayed.
    pub log_dir: Option<String>,
    /// Carry on after a break that no log can fill, instead of stopping. The term records the gap.
    #[serde(default)]
    pub allow_gaps: bool,
    /// The columns to read. The default is those of the next node.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<Column>,
});

kdb_node!(WriteKdb {
    /// A function to call with each batch; with `table` too, with that name and the batch, as `.u.upd` takes them.
    pub function: Option<String>,
    /// Without `function`, a table to upsert into.
    pub table: Option<String>,
    /// Send a list of columns, as a tickerplant takes it, and not a table.
    #[serde(default)]
    pub as_list: bool,
});

options!(ReadStream {
    /// A stream in the pipeline's storage.
    pub stream: String,
    /// Read only what was written under this name. The default is everything.
    pub table: Option<String>,
    /// The entry that a new unit starts from. After that its log decides.
    #[serde(default)]
    pub replay_index: u64,
    /// The columns to read. The default is those of the next node.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<Column>,
});

options!(WriteStream {
    /// A stream in the pipeline's storage. Several units may write one.
    pub stream: String,
    /// A name that readers can pick these rows by.
    pub table: Option<String>,
    /// Add a term's rows as one entry, when it is rolled. Without it, each checkpoint adds one.
    #[serde(default)]
    pub direct_write: bool,
});

fn default_inbox_size() -> Size {
    Size(16 << 30)
}
