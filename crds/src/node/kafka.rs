use std::{collections::BTreeMap, fmt, str::FromStr};

use chrono::{DateTime, SecondsFormat, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de::Error};
use serde_json::Value;

use super::count;
use crate::{Interval, SecretRef, Setting, Tls, quantity::has_own_shape};

/// Declares a Kafka node: the options that reach the cluster, then its own.
macro_rules! kafka_node {
    ($name:ident { $($own:tt)* }) => {
        options!($name {
            /// Brokers to start from, each as `host:port`.
            pub brokers: Vec<String>,
            /// The topic's name.
            pub topic: String,
            /// Connect with TLS. `{}` trusts the system's authorities.
            pub tls: Option<Tls>,
            /// Sign in by SASL with this Secret's `username` and `password`. Its `mechanism` is `PLAIN` (the default), `SCRAM-SHA-256` or `SCRAM-SHA-512`.
            pub secret_ref: Option<SecretRef>,
            /// A schema registry: its URL, or `{url, secretRef, tls}` with `username` and `password` in the Secret.
            pub registry: Option<Registry>,
            /// librdkafka's own properties. Each is a value, or `{valueFrom: {secretKeyRef: {name, key}}}`.
            #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
            pub options: BTreeMap<String, Setting>,
            $($own)*
        });
    };
}

kafka_node!(KafkaAccess {});

kafka_node!(ReadKafka {
    /// Where a new unit starts: `start`, `end`, or a time such as `2026-03-02T14:30:00Z`. After that its log decides.
    #[serde(default)]
    pub offset: StartAt,
    /// With `end`, the unit finishes once it has read what the topic held when it started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Until>,
    /// Columns that come from a message's envelope: each name, and `topic`, `partition`, `offset`, `timestamp`, `key` or `header:NAME`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub metadata: BTreeMap<String, Envelope>,
    /// With a `registry`: take Protobuf's and Avro's fields in order, whatever their names.
    #[serde(default)]
    pub as_list: bool,
    /// Carry on with what the topic holds when unread ones have expired or the topic is new, instead of stopping.
    #[serde(default)]
    pub allow_gaps: bool,
    /// How often the brokers are tried again in an outage, before the unit connects afresh. It never gives up.
    #[serde(default = "count::<10>")]
    pub retry_attempts: u32,
    /// The time between those tries, and between looks for new partitions.
    #[serde(default = "Interval::two_seconds")]
    pub retry_wait: Interval,
    /// The most messages taken from the client in one call. It never changes the result.
    #[serde(default = "count::<1000>")]
    #[schemars(range(min = 1, max = 100_000))]
    pub poll_limit: u32,
});

kafka_node!(WriteKafka {
    /// The column whose value, as text, is each message's key and so picks its partition.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// The compacted topic that records what has been published, for this writer alone. The default is `weir.<namespace>.<pipeline>.<unit>.<topic>`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub marker_topic: Option<String>,
});

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self", rename_all = "camelCase", deny_unknown_fields)]
pub struct Registry {
    pub url: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<SecretRef>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls: Option<Tls>,
}

has_own_shape!(Registry);

impl Serialize for Registry {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for Registry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(url) => Ok(Self { url, secret_ref: None, tls: None }),
            whole => Self::deserialize(whole).map_err(D::Error::custom),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum StartAt {
    Start,
    #[default]
    End,
    Time(DateTime<Utc>),
}

impl FromStr for StartAt {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let midnight = || format!("{text}T00:00:00Z").parse();
        match text.to_ascii_lowercase().as_str() {
            "start" => Ok(Self::Start),
            "end" => Ok(Self::End),
            _ => (text.parse().or_else(|_| format!("{text}Z").parse()).or_else(|_| midnight()).map(Self::Time))
                .map_err(|_| format!("`{text}` is not `start`, `end`, or a time such as 2026-03-02T14:30:00Z")),
        }
    }
}

impl fmt::Display for StartAt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Start => f.write_str("start"),
            Self::End => f.write_str("end"),
            Self::Time(time) => f.write_str(&time.to_rfc3339_opts(SecondsFormat::AutoSi, true)),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Until {
    End,
}

/// What a message says of itself, besides its value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Envelope {
    Topic,
    Partition,
    Offset,
    Timestamp,
    Key,
    Header(String),
}

impl FromStr for Envelope {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let plain = [Self::Topic, Self::Partition, Self::Offset, Self::Timestamp, Self::Key];
        let header = text.strip_prefix("header:").map(|name| Self::Header(name.into()));
        (header.or_else(|| plain.into_iter().find(|part| part.to_string() == text)))
            .ok_or_else(|| format!("`{text}` is not topic, partition, offset, timestamp, key or header:NAME"))
    }
}

impl fmt::Display for Envelope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Header(name) => write!(f, "header:{name}"),
            plain => f.write_str(&format!("{plain:?}").to_lowercase()),
        }
    }
}
