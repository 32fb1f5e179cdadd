macro_rules! average {
    ($name:ident { $($own:tt)* }) => {
        grouped!($name {
            /// The numeric column to average.
            pub column: String,
            $($own)*
            /// The name of the result. The default is to replace `column`.
            #[serde(rename = "as")]
            pub output: Option<String>,
        });
    };
}

average!(Sma {
    /// How many rows the mean covers, up to a million. A group's first rows cover fewer.
    pub size: u64,
});

average!(Ema {
    /// The weight of each new value: above 0, and up to 1.
    pub alpha: f64,
});

average!(Twa {
    /// The column of times, which must not go back within a group.
    pub time_column: String,
    /// How many rows the mean covers, from 2 to a million.
    pub size: u64,
});

choice!(Statistic {
    Minimum,
    Maximum,
    Range,
    Length,
    Total,
    Average,
    NumDistinct,
    NumNull,
    NumInfinity,
    Median,
    Quartiles,
    Frequency,
    Mode,
    SampleVar,
    SampleStd,
    PopulationVar,
    PopulationStd,
    StandardError,
    Skew,
});

grouped!(Describe {
    /// The columns to describe.
    pub columns: Vec<String>,
    /// Each gives a column for each of `columns`, named as in `average_price`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stats: Vec<Statistic>,
    /// From 0 to 1. Each gives a column named as in `p95_price`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub percentiles: Vec<f64>,
});
