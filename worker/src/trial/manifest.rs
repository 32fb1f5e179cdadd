//! Writes what an import has found, as a person would have.

use std::fmt;

use serde_json::{Map, Value, json};
use weir_crds::{API_VERSION, PACKAGE_LABEL};
use weir_formats::infer::{Guess, time_column};

type Node = (String, Map<String, Value>);

pub struct Draft {
    pub table: String,
    pub reader: Node,
    pub decoders: Vec<Node>,
    pub columns: Vec<Guess>,
    pub rejects: bool,
}

fn words(text: &str) -> Vec<String> {
    text.split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_ascii_lowercase)
        .collect()
}

impl Draft {
    /// A name that SQL takes without quotes, from the last part of a path that has one. A glob's files differ after its first wildcard.
    pub fn table_for(source: &str) -> String {
        let stem = |part: &str| {
            Some(words(part.split(['.', '*', '?', '[', '{']).next()?).join("_")).filter(|it| !it.is_empty())
        };
        let mut name = source.rsplit('/').find_map(stem).unwrap_or("data".into());
        name.truncate(64);
        if name.starts_with(|c: char| c.is_ascii_digit()) { format!("data_{name}") } else { name }
    }

    /// For the Pipeline, the Database and their package.
    pub fn name_for(table: &str) -> String {
        let name = words(table).join("-");
        let name = name[..name.len().min(32)].trim_end_matches('-');
        if name.len() < 2 { format!("import-{name}").trim_end_matches('-').into() } else { name.into() }
    }
}

/// YAML's flow style, with quotes only where some reader would need them.
fn flow(value: &Value) -> String {
    const KEYWORDS: [&str; 11] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null", "nan", "inf"];
    match value {
        Value::Array(items) => format!("[{}]", items.iter().map(flow).collect::<Vec<_>>().join(", ")),
        Value::Object(fields) => {
            let field = |(key, value): (&String, &Value)| format!("{}: {}", flow(&json!(key)), flow(value));
            format!("{{{}}}", fields.iter().map(field).collect::<Vec<_>>().join(", "))
        }
        Value::String(text)
            if text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
                && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-./".contains(c))
                && !KEYWORDS.contains(&&*text.to_lowercase()) =>
        {
            text.clone()
        }
        // YAML has no place for these but in escapes.
        _ => value.to_string().chars().map(escaped).collect(),
    }
}

fn escaped(c: char) -> String {
    let is_unprintable = c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    if is_unprintable { format!("\\u{:04x}", u32::from(c)) } else { c.into() }
}

impl fmt::Display for Draft {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (table, name) = (flow(&json!(self.table)), Self::name_for(&self.table));
        let metadata = flow(&json!({"name": name, "labels": {PACKAGE_LABEL: name}}));
        let head = |kind| format!("apiVersion: {API_VERSION}\nkind: {kind}\nmetadata: {metadata}\nspec:");
        writeln!(
            f,
            "# Inferred from a sample. Check the types: a later value that does not fit its column is a bad record."
        )?;
        writeln!(f, "{}\n  tables:\n    - name: {table}", head("Database"))?;
        match time_column(&self.columns) {
            Some((column, period)) => {
                writeln!(f, "      timeColumn: {}\n      partitionBy: {}", flow(&json!(column)), flow(&json!(period)))?
            }
            None => {
                writeln!(f, "      # No column has dates, so there is no timeColumn and the table is not partitioned.")?
            }
        }
        writeln!(f, "      columns:")?;
        for Guess { column, note, .. } in &self.columns {
            let mut fields = json!(column);
            fields.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| *value != false));
            let note = note.as_ref().map(|note| format!(" # {}", note.chars().map(escaped).collect::<String>()));
            writeln!(f, "        - {}{}", flow(&fields), note.unwrap_or_default())?;
        }
        writeln!(f, "---\n{}", head("Pipeline"))?;
        if self.rejects {
            writeln!(f, "  onBadRecord: reject # Bad records go to the table _rejected.")?;
        }
        let (key, options) = &self.reader;
        let hint = match key.as_str() {
            "readKafka" if options.contains_key("until") => " # Without `until`, it keeps reading.",
            _ if options.contains_key("paths") && !options.contains_key("watch") => {
                " # With `watch: true`, it reads new files too."
            }
            _ => "",
        };
        writeln!(f, "  nodes:\n    - name: read{hint}\n      {key}: {}", flow(&json!(options)))?;
        for (key, options) in &self.decoders {
            let node = if key == "decodeGzip" { "inflate" } else { "decode" };
            writeln!(f, "    - name: {node}\n      {key}: {}", flow(&json!(options)))?;
        }
        writeln!(f, "    - name: write\n      writeDatabase: {}", flow(&json!({"database": name, "table": self.table})))
    }
}
