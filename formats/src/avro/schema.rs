//! A writer's schema. Types are known by number, since one may refer to itself.

use std::collections::HashMap;

use serde_json::Value;

use crate::record::Time;

const MAX_SCALE: u64 = 255;

#[derive(Clone, Debug)]
pub enum Type {
    Null,
    Boolean,
    /// An int or a long; for a time, with the nanoseconds in its unit.
    Whole(Option<(Time, i64)>),
    Real,
    Float,
    Text,
    /// With their number, if that is fixed.
    Bytes(Option<u64>, Meaning),
    Enum(Vec<String>),
    Array(usize),
    Map(usize),
    Union(Vec<usize>),
    Record(Vec<(String, usize)>),
}

#[derive(Clone, Copy, Debug)]
pub enum Meaning {
    None,
    Decimal(u8),
    Guid,
}

#[derive(Clone, Debug, Default)]
pub struct AvroSchema {
    pub(super) types: Vec<Type>,
    pub(super) root: usize,
    names: HashMap<String, usize>,
}

impl AvroSchema {
    /// The last text is the schema. Those before it define names that later ones use.
    pub fn parse<'a>(texts: impl IntoIterator<Item = &'a str>) -> Result<Self, String> {
        let mut schema = Self::default();
        for text in texts {
            let json = serde_json::from_str(text).map_err(|error| format!("it is not JSON: {error}"))?;
            schema.root = schema.add(&json, "")?;
        }
        Ok(schema)
    }

    fn add(&mut self, json: &Value, namespace: &str) -> Result<usize, String> {
        let name = match json.get("type").unwrap_or(json) {
            Value::String(name) => name.as_str(),
            Value::Array(_) if json.is_array() => "union",
            inner if json.is_object() && inner != json => return self.add(inner, namespace),
            _ => return Err(format!("`{}` is not a type", crate::rows::excerpt(&json.to_string()))),
        };
        let number = self.types.len();
        self.types.push(Type::Null);
        let lacks = |key: &str| format!("a `{name}` needs `{key}`");
        let list = |key: &str| json[key].as_array().ok_or_else(|| lacks(key));
        let namespace = match json["name"].as_str().filter(|_| ["record", "error", "enum", "fixed"].contains(&name)) {
            Some(own) => {
                let outer = json["namespace"].as_str().unwrap_or(namespace);
                let (namespace, own) = own.rsplit_once('.').unwrap_or((outer, own));
                self.names.insert(format!("{namespace}.{own}"), number);
                namespace
            }
            None => namespace,
        };
        self.types[number] = match name {
            "null" => Type::Null,
            "boolean" => Type::Boolean,
            "int" | "long" => Type::Whole(json["logicalType"].as_str().and_then(time)),
            "float" => Type::Real,
            "double" => Type::Float,
            "string" => Type::Text,
            "bytes" => Type::Bytes(None, meaning(json)?),
            "fixed" => Type::Bytes(Some(json["size"].as_u64().ok_or_else(|| lacks("size"))?), meaning(json)?),
            "enum" => {
                Type::Enum(list("symbols")?.iter().map(|name| name.as_str().unwrap_or_default().into()).collect())
            }
            "array" => Type::Array(self.add(json.get("items").ok_or_else(|| lacks("items"))?, namespace)?),
            "map" => Type::Map(self.add(json.get("values").ok_or_else(|| lacks("values"))?, namespace)?),
            "union" if let Some(branches) = json.as_array() => {
                Type::Union(branches.iter().map(|branch| self.add(branch, namespace)).collect::<Result<_, _>>()?)
            }
            "record" | "error" => {
                let field = |field: &Value| {
                    let name = field["name"].as_str().ok_or("a field needs a `name`")?;
                    Ok((name.to_owned(), self.add(&field["type"], namespace)?))
                };
                Type::Record(list("fields")?.iter().map(field).collect::<Result<_, String>>()?)
            }
            _ => {
                let spellings = [format!("{namespace}.{name}"), name.into(), format!(".{name}")];
                let found = spellings.iter().find_map(|full| self.names.get(full));
                return found.copied().ok_or_else(|| format!("it defines no type `{name}`"));
            }
        };
        Ok(number)
    }
}

fn time(logical: &str) -> Option<(Time, i64)> {
    let (kind, unit) = logical.rsplit_once('-').unwrap_or((logical, ""));
    let unit = [("millis", 1_000_000), ("micros", 1_000), ("nanos", 1)].into_iter().find(|(name, _)| *name == unit);
    match kind {
        "date" => Some((Time::Day, 86_400_000_000_000)),
        "time" => Some((Time::Length, unit?.1)),
        "timestamp" => Some((Time::Instant, unit?.1)),
        "local-timestamp" => Some((Time::Local, unit?.1)),
        _ => None,
    }
}

fn meaning(json: &Value) -> Result<Meaning, String> {
    match (json["logicalType"].as_str(), json["scale"].as_u64().unwrap_or(0)) {
        (Some("decimal"), scale @ 0..=MAX_SCALE) => Ok(Meaning::Decimal(scale as u8)),
        (Some("decimal"), _) => Err(format!("a decimal's scale is at most {MAX_SCALE}")),
        (Some("uuid"), _) if json["size"] == 16 => Ok(Meaning::Guid),
        _ => Ok(Meaning::None),
    }
}
