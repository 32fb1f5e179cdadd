//! From YAML text, or an API server's JSON, to typed resources.

mod lines;

use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::lines::Lines;
use crate::{API_VERSION, Database, Diagnostic, Pipeline, did_you_mean};

/// One YAML document.
pub struct Document {
    pub value: Value,
    pub lines: Lines,
}

/// Text that is not YAML.
#[derive(Debug)]
pub struct SyntaxError {
    pub line: usize,
    pub message: String,
}

pub enum Resource {
    Pipeline(Box<Pipeline>),
    Database(Box<Database>),
    /// Something for Kubernetes alone, such as a Secret.
    Foreign,
}

/// The documents of a YAML or JSON file, without the empty ones.
pub fn documents(text: &str) -> Result<Vec<Document>, SyntaxError> {
    let text = text.trim_start_matches('\u{feff}');
    // A column may well be named `y` or `no`.
    let options = serde_saphyr::options! { strict_booleans: true };
    let values: Vec<Value> = serde_saphyr::from_multiple_with_options(text, options).map_err(|error| SyntaxError {
        line: error.location().map_or(1, |location| location.line() as usize),
        message: error.without_snippet().to_string(),
    })?;
    let values = values.into_iter().filter(|value| !value.is_null());
    let mut lines = Lines::of_documents(text).into_iter();
    Ok(values.map(|value| Document { value, lines: lines.next().unwrap_or_default() }).collect())
}

impl Resource {
    pub fn parse(value: &Value) -> Result<Self, Diagnostic> {
        let text = |key| value.get(key).and_then(Value::as_str).unwrap_or_default();
        let (version, kind) = (text("apiVersion"), text("kind"));
        let kinds = ["Pipeline", "Database"];
        if version != API_VERSION {
            let foreign = !version.is_empty() && !version.contains("weir") && !kinds.contains(&kind);
            let fault = Diagnostic::new("apiVersion", format!("must be `{API_VERSION}`"));
            return if foreign { Ok(Self::Foreign) } else { Err(fault) };
        }
        let keys = ["apiVersion", "kind", "metadata", "spec", "status"];
        if let Some(key) = value.as_object().into_iter().flat_map(|map| map.keys()).find(|key| !keys.contains(&&***key))
        {
            return Err(Diagnostic::new(key, format!("unknown key `{key}`{}", did_you_mean(key, keys))));
        }
        if value.pointer("/metadata/name").is_none() {
            return Err(Diagnostic::new("metadata", "missing key `name`"));
        }
        match kind {
            "Pipeline" => typed(value).map(Self::Pipeline),
            "Database" => typed(value).map(Self::Database),
            _ => Err(Diagnostic::new("kind", format!("must be `Pipeline` or `Database`{}", did_you_mean(kind, kinds)))),
        }
    }
}

/// Parses `value`, naming the field that does not fit.
pub fn typed<T: DeserializeOwned>(value: &Value) -> Result<T, Diagnostic> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let (mut field, message) = (error.path().to_string(), reword(&error.into_inner().to_string()));
        // A node's kind is a key, but serde blames the node as a whole.
        if field.ends_with(']') && ["unknown name", "unexpected key"].iter().any(|start| message.starts_with(start)) {
            field = format!("{field}.{}", message.split('`').nth(1).unwrap_or_default());
        }
        Diagnostic::new(field.trim_start_matches('.'), message)
    })
}

/// Puts serde's messages in a manifest's terms.
fn reword(message: &str) -> String {
    let message = message.replacen("unknown field", "unknown key", 1).replacen("missing field", "missing key", 1);
    let message = message.replacen("unknown variant", "unknown name", 1);
    if let Some((_, kind)) = message.split_once("invalid type: null, expected struct ") {
        return format!("{kind} needs a map of options; write {{}} for none");
    }
    let Some((unknown, expected)) = message.split_once(", expected").filter(|_| message.starts_with("unknown")) else {
        return message;
    };
    let given = unknown.split('`').nth(1).unwrap_or_default();
    match did_you_mean(given, expected.split('`').skip(1).step_by(2)) {
        hint if hint.is_empty() => message,
        hint => format!("{unknown}{hint}"),
    }
}
