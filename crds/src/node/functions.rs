//! The nodes that run SQL or Python.

use crate::{Column, Interval, Lapse};

/// Declares a node that can run Python.
macro_rules! python_node {
    ($name:ident { $($own:tt)* }) => {
        options!($name {
            $($own)*
            /// Python, whose first function is called with each batch as a `pyarrow.Table`.
            pub python: Option<String>,
            /// The columns that `python` returns. The default is those of the schema or table that follows, or else its input's.
            #[serde(default, skip_serializing_if = "Vec::is_empty")]
            pub returns: Vec<Column>,
        });
    };
}

python_node!(Map {
    /// The columns to give, as in a `SELECT`: `sym`, `price * size AS notional`, `*`. One replaces an earlier one of its name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<String>,
});

options!(Filter {
    /// A SQL condition. Rows for which it is false or null are dropped.
    #[serde(rename = "where")]
    pub condition: Option<String>,
    /// Python, whose first function is given each batch, and returns a boolean for each row or one for all.
    pub python: Option<String>,
});

options!(Sql {
    /// A query of the table `input`.
    pub query: String,
});

python_node!(Apply {});

choice!(MergeKind { Lookup, AsOf, Interval });

python_node!(Merge {
    /// Which rows of the second input match: its latest of the key, its latest up to the row's time, or all that are near that time.
    #[serde(default)]
    pub kind: MergeKind,
    /// The columns that must be equal. A null matches nothing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub by: Vec<String>,
    /// Their names in the second input, if they differ.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub right_by: Vec<String>,
    /// The column of times, for `asOf` and `interval`.
    pub time_column: Option<String>,
    /// Its name in the second input, if it differs.
    pub right_time_column: Option<String>,
    /// How much earlier a match may be; for `interval`, how much later too.
    pub tolerance: Option<Lapse>,
    /// For `interval`: how much later a match may be, if not `tolerance`.
    pub after: Option<Lapse>,
    /// Drop the first input's rows that match nothing.
    #[serde(default)]
    pub inner: bool,
    /// Added to the name of a column of the second input that the first has too. The default is `_right`.
    pub suffix: Option<String>,
    /// How far out of order each input's rows may be.
    #[serde(default)]
    pub lateness: Lapse,
    /// How long a partition that is caught up is waited for.
    #[serde(default = "Interval::five_seconds")]
    pub idle_after: Interval,
});

options!(NoOptions {});

options!(KeyBy {
    /// The columns that later nodes group by, unless they give `groupBy`.
    pub columns: Vec<String>,
});

grouped!(Aggregates {
    /// SQL aggregates, such as `max(price) AS high`.
    pub aggregates: Vec<String>,
});

grouped!(Rolling {
    /// How many rows each result covers, up to 100,000. A group's first rows cover fewer.
    pub size: u32,
    /// SQL aggregates or `lag`, such as `stddev(price) AS spread`. Each adds a column.
    pub aggregates: Vec<String>,
});
