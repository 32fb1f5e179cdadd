//! What can be asked of a database.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{DeserializeOwned, Error},
};
use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Query {
    pub question: Question,
    /// The version at which to read a table, by its name with or without its database's. Others are read at their newest.
    pub versions: BTreeMap<String, u64>,
    /// A time limit that is shorter than the database's own.
    pub timeout_millis: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Question {
    /// `params` are bound to `$name` or `$1`.
    Sql {
        text: String,
        params: BTreeMap<String, Json>,
    },
    Data(Box<GetData>),
    Analytic {
        name: String,
        args: BTreeMap<String, Json>,
    },
}

impl From<Question> for Query {
    fn from(question: Question) -> Self {
        Self { question, versions: BTreeMap::new(), timeout_millis: None }
    }
}

/// Any JSON value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Json(pub Value);

crate::quantity::has_own_shape!(Json);

/// kdb Insights takes a lone name for a list of one.
pub fn one_or_many<'de, D: Deserializer<'de>, T: DeserializeOwned>(given: D) -> Result<Vec<T>, D::Error> {
    let given = Value::deserialize(given)?;
    Vec::deserialize(if given.is_string() { Value::Array(vec![given]) } else { given }).map_err(D::Error::custom)
}

/// Declares a type with getData's options, then its own. `flatten` would let unknown keys by. It needs [`one_or_many`].
#[macro_export]
macro_rules! with_get_data {
    ($(#[$attribute:meta])* $name:ident { $($own:tt)* }) => {
        $(#[$attribute])*
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(rename_all = "camelCase", deny_unknown_fields)]
        pub struct $name {
            /// The table to read.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub table: Option<String>,
            /// The first time to include.
            #[serde(rename = "startTS", skip_serializing_if = "Option::is_none")]
            pub start: Option<String>,
            /// The first time to leave out.
            #[serde(rename = "endTS", skip_serializing_if = "Option::is_none")]
            pub end: Option<String>,
            /// The zone of the request's times that name none. The default is UTC.
            #[serde(rename = "inputTZ", skip_serializing_if = "Option::is_none")]
            pub input_zone: Option<String>,
            /// The zone in which the answer writes its times. The default is UTC.
            #[serde(rename = "outputTZ", skip_serializing_if = "Option::is_none")]
            pub output_zone: Option<String>,
            /// Conditions that must all hold, each `[operator, column, value]`.
            #[serde(default, skip_serializing_if = "Vec::is_empty")]
            pub filter: Vec<$crate::Json>,
            /// The columns to group by.
            #[serde(default, deserialize_with = "one_or_many", skip_serializing_if = "Vec::is_empty")]
            pub group_by: Vec<String>,
            /// The answer's columns: each a column's name, or `[name, function, column]`.
            #[serde(default, deserialize_with = "one_or_many", skip_serializing_if = "Vec::is_empty")]
            pub agg: Vec<$crate::Json>,
            /// What replaces nulls: `zero` in numeric columns, or `forward`, the last value above.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub fill: Option<$crate::Fill>,
            /// `snapshot` reads one range of time; `slice` reads the same hours of each day in it.
            #[serde(default)]
            pub temporality: $crate::Temporality,
            /// The times of day at which a slice starts and ends. The default is those of `startTS` and `endTS`.
            #[serde(default, skip_serializing_if = "Vec::is_empty")]
            pub slice: Vec<String>,
            /// The columns to sort by, ascending. The default is the groups, or the time.
            #[serde(default, deserialize_with = "one_or_many", skip_serializing_if = "Vec::is_empty")]
            pub sort_cols: Vec<String>,
            /// The first so many rows or, if negative, the last.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub limit: Option<i64>,
            $($own)*
        }

        impl $name {
            pub fn get_data(&self) -> $crate::GetData {
                #[allow(clippy::rest_pat_in_fully_bound_structs)]
                let Self { table, start, end, input_zone, output_zone, filter, group_by, agg, fill, temporality, slice, sort_cols, limit, .. } = self.clone();
                $crate::GetData { table, start, end, input_zone, output_zone, filter, group_by, agg, fill, temporality, slice, sort_cols, limit }
            }
        }
    };
}

with_get_data!(
    #[derive(Default)]
    GetData {}
);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Fill {
    Zero,
    Forward,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Temporality {
    #[default]
    Snapshot,
    Slice,
}
