//! A unit's readers share one list of positions, and one cut. All but the first reader's values are tagged with its name.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::Source;

const READER: &str = "ofReader";

pub fn tag_of(value: &Value) -> Option<&str> {
    value.get(READER)?.as_str()
}

pub fn tagged(value: Value, tag: Option<&str>) -> Value {
    if tag.is_some() { json!({READER: tag, "value": value}) } else { value }
}

/// The values of one reader, as it gave them.
pub fn untagged(values: &[Value], tag: Option<&str>) -> Vec<Value> {
    values.iter().filter(|value| tag_of(value) == tag).map(bare).cloned().collect()
}

fn bare(value: &Value) -> &Value {
    if tag_of(value).is_some() { &value["value"] } else { value }
}

/// The file that a position is within, which its `read` describes.
pub fn half_read(position: &Value) -> Option<Source> {
    let source = Source::deserialize(bare(position).get("read")?).ok()?;
    Some(Source { reader: tag_of(position).map(Into::into), ..source })
}
