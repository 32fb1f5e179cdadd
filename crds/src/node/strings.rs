options!(TextColumns {
    /// The columns to change. The default is every string and symbol.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<String>,
});

options!(ReplaceText {
    /// The columns to change. The default is every string and symbol.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<String>,
    /// The text to find. Give this or `pattern`.
    pub find: Option<String>,
    /// A regular expression to find.
    pub pattern: Option<String>,
    /// What each match becomes. After a `pattern`, `${1}` stands for its first group.
    pub with: String,
});

options!(SplitText {
    /// The column to split.
    pub column: String,
    /// The text between its parts.
    pub separator: String,
    /// A new column for each part, in order. With none, `column` becomes a list of its parts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub into: Vec<String>,
});

options!(ExtractText {
    /// The column to search.
    pub column: String,
    /// A regular expression. Where it does not match, the results are null.
    pub pattern: String,
    /// A new column for each of its groups, or for the whole match if it has none. With none, the first replaces `column`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub into: Vec<String>,
});
