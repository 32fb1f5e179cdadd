//! The ways in which a manifest points at a Secret.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use serde_json::{Value, json};

use crate::quantity::has_own_shape;

/// Whether a parameter of a URL, or a header, looks by its name as if its value belongs in a Secret.
pub fn names_a_credential(name: &str) -> bool {
    const WORDS: [&str; 9] = ["token", "key", "secret", "sig", "pass", "pwd", "auth", "credential", "cookie"];
    let name = name.to_lowercase();
    name == "code" || WORDS.iter().any(|word| name.contains(word))
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SecretRef {
    /// A Secret in this resource's namespace; with no cluster, the folder `<data>/secrets/<name>`.
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Tls {
    /// A Secret with `ca.crt`, the authority to trust; and for mutual TLS `tls.crt`, `tls.key` and, if the key is encrypted, `password`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<SecretRef>,
}

/// One option's value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Setting {
    Plain(String),
    Secret { name: String, key: String },
}

impl Setting {
    pub fn secret(&self) -> Option<&String> {
        if let Self::Secret { name, .. } = self { Some(name) } else { None }
    }

    fn written(&self) -> Value {
        match self {
            Self::Plain(text) => json!(text),
            Self::Secret { name, key } => json!({"valueFrom": {"secretKeyRef": {"name": name, "key": key}}}),
        }
    }
}

has_own_shape!(Setting);

impl Serialize for Setting {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.written().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Setting {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => Ok(Self::Plain(text)),
            plain @ (Value::Number(_) | Value::Bool(_)) => Ok(Self::Plain(plain.to_string())),
            other => {
                let part = |key| other["valueFrom"]["secretKeyRef"][key].as_str().unwrap_or_default().to_owned();
                let secret = Some(Self::Secret { name: part("name"), key: part("key") });
                let fault = "must be a value, or {valueFrom: {secretKeyRef: {name, key}}}";
                secret.filter(|secret| secret.written() == other).ok_or_else(|| D::Error::custom(fault))
            }
        }
    }
}
