//! When things happen by themselves.

use chrono::{DateTime, Utc};
use chrono_tz::Tz;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de::Error};
use serde_json::Value;

use crate::{Interval, manifest::typed, quantity::has_own_shape};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Schedule {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub every: Option<Interval>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cron: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timezone: Option<String>,
}

impl Schedule {
    /// The first time that it falls due after `last`. An error means that it never can.
    pub fn next_after(&self, last: DateTime<Utc>) -> Result<DateTime<Utc>, String> {
        match (self.every, &self.cron, &self.timezone) {
            (Some(Interval(every)), None, None) => Ok(last + every),
            (None, Some(text), zone) => {
                let zone = zone.as_deref().unwrap_or("UTC");
                let zone: Tz =
                    zone.parse().map_err(|_| format!("`{zone}` is not a time zone such as Europe/London"))?;
                let next = text
                    .parse::<croner::Cron>()
                    .and_then(|cron| cron.find_next_occurrence(&last.with_timezone(&zone), false));
                next.map(|next| next.to_utc())
                    .map_err(|error| format!("`{text}` is not a cron schedule that falls due: {error}"))
            }
            _ => Err("needs either `every`, or `cron` with an optional `timezone`".into()),
        }
    }
}

/// When a triggered reader reads.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum ReadWhen {
    #[default]
    Once,
    Api,
    #[serde(untagged)]
    Scheduled(Schedule),
}

impl<'de> Deserialize<'de> for ReadWhen {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(word) if word == "once" => Ok(Self::Once),
            Value::String(word) if word == "api" => Ok(Self::Api),
            schedule @ Value::Object(_) => typed(&schedule).map(Self::Scheduled).map_err(D::Error::custom),
            other => Err(D::Error::custom(format!("{other} is not `once`, `api`, {{every: 5m}} or {{cron: …}}"))),
        }
    }
}

has_own_shape!(ReadWhen);

/// The unit rolls when any one of these is met.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RollOn {
    /// The term has been open for this long.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub every: Option<Interval>,
    /// A cron schedule, such as `0 17 * * MON-FRI`, has fallen due.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cron: Option<String>,
    /// The zone of `cron`. The default is UTC.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timezone: Option<String>,
    /// The term has at least this many rows. A file is never split, so it may get more.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub rows: Option<u64>,
    /// The term has input, and no more has come for this long.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idle: Option<Interval>,
}

impl RollOn {
    pub fn schedule(&self) -> Option<Schedule> {
        let Self { every, cron, timezone, .. } = self.clone();
        Some(Schedule { every, cron, timezone }).filter(|schedule| *schedule != Schedule::default())
    }
}
