use std::collections::BTreeMap;

use crate::{Column, Json, Lapse};

options!(ApplySchema {
    /// The columns. Give these, or `database` and `table`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<Column>,
    /// The Database that holds `table`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub database: Option<String>,
    /// The table whose columns to take.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub table: Option<String>,
});

options!(RenameColumns {
    /// Each old name, and its new one.
    pub columns: BTreeMap<String, String>,
});

choice!(FillMode { Static, Down, Up });

grouped!(FillNulls {
    /// With `down`, a null takes the value before it; with `up`, the next one within its batch.
    #[serde(default)]
    pub mode: FillMode,
    /// For each column, the value of a null that nothing else fills.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub values: BTreeMap<String, Json>,
    /// More columns to fill `down` or `up`. With neither these nor `values`, all are.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<String>,
});

learner!(ReplaceNull {
    /// In each, a null becomes the median of the last 1,000 values. With neither these nor `values`, that is every number.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<String>,
    /// For each of these columns, the value that a null becomes.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub values: BTreeMap<String, Json>,
    /// Add a boolean for each column, named as in `price_null`, that says where it was null.
    #[serde(default)]
    pub new_col: bool,
});

grouped!(ReplaceInfinity {
    /// In each, an infinity becomes the highest or lowest value so far. The default is every float.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<String>,
    /// Add a boolean for each column, named as in `price_inf`, that says where it was infinite.
    #[serde(default)]
    pub new_col: bool,
});

options!(TimeSplit {
    /// Each gives a column for each of its parts, named as in `time_hour`. The default is every date and time.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<String>,
    /// The zone whose clock a timestamp is read on. The default is UTC.
    pub timezone: Option<String>,
});

options!(Deduplicate {
    /// The columns that make two rows the same. The default is all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub by: Vec<String>,
    /// The column of times that `within` goes by.
    pub time_column: Option<String>,
    /// How long a row is remembered; an older row is late. The default is for ever.
    pub within: Option<Lapse>,
});
