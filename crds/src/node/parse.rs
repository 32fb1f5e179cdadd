//! Parses a node by hand, because serde's `deny_unknown_fields` does not reach through `flatten`.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, Error, IntoDeserializer, MapAccess, Visitor, value::MapAccessDeserializer},
};

use super::{Node, NodeKind};

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(NodeVisitor)
    }
}

struct NodeVisitor;

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a node: a name and one key that says what it is")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Node, A::Error> {
        let (mut name, mut inputs, mut kind) = (None, None, None::<NodeKind>);
        while let Some(key) = map.next_key::<String>()? {
            match (key.as_str(), &kind) {
                ("name", _) => name = Some(map.next_value()?),
                ("inputs", _) => inputs = map.next_value()?,
                (_, Some(first)) => {
                    let (first, _) = first.describe();
                    return Err(Error::custom(format!(
                        "unexpected key `{key}`: a node has `name`, `inputs` and one kind, and this one is `{first}`"
                    )));
                }
                (_, None) => {
                    let entry = Resumed { key: Some(key), map: &mut map };
                    kind = Some(NodeKind::deserialize(MapAccessDeserializer::new(entry))?);
                }
            }
        }
        Ok(Node {
            name: name.ok_or_else(|| Error::missing_field("name"))?,
            inputs,
            kind: kind
                .ok_or_else(|| Error::custom("the node needs a key that says what it is, such as `readFiles`"))?,
        })
    }
}

/// The one entry of a map whose key has already been taken.
struct Resumed<'a, A> {
    key: Option<String>,
    map: &'a mut A,
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Resumed<'_, A> {
    type Error = A::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, A::Error> {
        self.key.take().map(|key| seed.deserialize(key.into_deserializer())).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, A::Error> {
        self.map.next_value_seed(seed)
    }
}
