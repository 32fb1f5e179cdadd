//! Values that manifests write as text.

use std::{fmt, str::FromStr, time::Duration};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

/// Gives a type its schema. With none given, the API server passes anything, for the type's own parser to judge.
macro_rules! has_own_shape {
    ($type:ty) => {
        $crate::quantity::has_own_shape!($type, {"x-kubernetes-preserve-unknown-fields": true});
    };
    ($type:ty, $schema:tt) => {
        impl schemars::JsonSchema for $type {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!($schema)
            }
        }
    };
}

pub(crate) use has_own_shape;

/// Gives a type with `FromStr` and `Display` its serde and schema forms.
macro_rules! written_as_text {
    ($type:ty, $schema:tt) => {
        impl Serialize for $type {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                match serde_json::Value::deserialize(deserializer)? {
                    serde_json::Value::String(text) => text.trim().parse(),
                    other => other.to_string().parse(),
                }
                .map_err(D::Error::custom)
            }
        }

        has_own_shape!($type, $schema);
    };
}

written_as_text!(Interval, {"type": "string"});
written_as_text!(Lapse, {"x-kubernetes-int-or-string": true});
written_as_text!(Size, {"x-kubernetes-int-or-string": true});
written_as_text!(crate::MaxRejected, {"x-kubernetes-int-or-string": true});
written_as_text!(crate::node::StartAt, {"type": "string"});
written_as_text!(crate::node::Envelope, {"type": "string"});
written_as_text!(crate::ColumnType, {"type": "string"});

const LONGEST: Duration = Duration::from_secs(100 * 366 * 86_400);

/// A length of time, such as `500ms` or `5s`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interval(pub Duration);

impl Interval {
    pub(crate) const fn two_seconds() -> Self {
        Self(Duration::from_secs(2))
    }

    pub(crate) const fn one_minute() -> Self {
        Self(Duration::from_secs(60))
    }

    pub const fn five_seconds() -> Self {
        Self(Duration::from_secs(5))
    }
}

impl FromStr for Interval {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let allowed = Duration::from_millis(1)..=LONGEST;
        match humantime::parse_duration(text) {
            Ok(duration) if allowed.contains(&duration) => Ok(Self(duration)),
            _ => Err(format!("`{text}` is not a duration from 1ms to 100 years; write it like 500ms, 5s, 2m or 90d")),
        }
    }
}

impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

/// A length of time that may be nothing, or as little as a nanosecond.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lapse(pub Duration);

impl FromStr for Lapse {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let duration = humantime::parse_duration(text).ok().filter(|duration| *duration <= LONGEST);
        duration
            .map(Self)
            .ok_or_else(|| format!("`{text}` is not a duration up to 100 years; write it like 0s, 5s or 2m"))
    }
}

impl fmt::Display for Lapse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

/// A number of bytes, such as `4096`, `64Ki` or `1MB`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size(pub u64);

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
        let scale = match unit.trim().to_ascii_lowercase().trim_end_matches('b') {
            "" => Some(1),
            "k" => Some(1_000),
            "m" => Some(1_000_000),
            "g" => Some(1_000_000_000),
            "ki" => Some(1 << 10),
            "mi" => Some(1 << 20),
            "gi" => Some(1 << 30),
            _ => None,
        };
        let bytes = digits.parse::<u64>().ok().zip(scale).and_then(|(count, scale)| count.checked_mul(scale));
        bytes.map(Self).ok_or_else(|| format!("`{text}` is not a size; write it like 4096, 64Ki or 1Mi"))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            bytes if bytes > 0 && bytes % (1 << 30) == 0 => write!(f, "{}Gi", bytes >> 30),
            bytes if bytes > 0 && bytes % (1 << 20) == 0 => write!(f, "{}Mi", bytes >> 20),
            bytes => write!(f, "{bytes}"),
        }
    }
}
