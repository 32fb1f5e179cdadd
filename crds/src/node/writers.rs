options!(WriteDatabase {
    /// A Database in the pipeline's namespace.
    pub database: String,
    /// One of its tables.
    pub table: String,
    /// Show none of a term's rows until it is rolled, then all at once. Without it, rows show at each checkpoint.
    #[serde(default)]
    pub direct_write: bool,
    /// A term replaces the partitions that it has rows for; in a table with no time column, everything. Needs `directWrite`.
    #[serde(default)]
    pub overwrite: bool,
    /// A row replaces any earlier one that has the same values in these columns.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub upsert_key: Vec<String>,
});

options!(WriteSubscriber {
    /// The last part of the WebSocket route `/streamprocessor/subscribe/{endpoint}`.
    pub endpoint: String,
});

options!(WriteConsole {
    /// Text to put before each row.
    #[serde(default)]
    pub prefix: String,
    /// Put the time before that.
    #[serde(default)]
    pub timestamp: Stamp,
});

choice!(Stamp { None, Utc, Local });
