//! The schema registry's wire format: a zero, the schema's id, and for Protobuf which of its messages this is.

use std::sync::Arc;

use foldhash::HashMap;
use prost::encoding::encode_varint;

use super::Shape;
use crate::{
    Wanted,
    avro::{AvroSchema, AvroShape},
    protobuf::{Definition, ProtobufShape},
    record::{Cursor, MAX_DEPTH, Reason},
};

/// A shape, or why messages of that schema are bad records.
type Bound = Result<Shape, String>;

/// The schemas that have been fetched, by id.
#[derive(Clone, Default)]
pub struct Registered(Arc<HashMap<u32, Schema>>);

#[derive(Clone)]
enum Schema {
    One(Bound),
    Messages(Vec<(Vec<i64>, Bound)>),
}

pub fn schema_id(message: &[u8]) -> Option<u32> {
    message.strip_prefix(&[0])?.first_chunk().copied().map(u32::from_be_bytes)
}

/// What a message of this schema starts with. `path` leads to a Protobuf message within its file.
pub fn header_of(id: u32, path: &[i64]) -> Vec<u8> {
    let mut header = [&[0][..], &id.to_be_bytes()].concat();
    match path {
        [] => {}
        [0] => header.push(0),
        _ => [path.len() as i64].iter().chain(path).for_each(|number| encode_varint(2 * *number as u64, &mut header)),
    }
    header
}

impl Registered {
    pub fn has(&self, id: u32) -> bool {
        self.0.contains_key(&id)
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    fn add(&mut self, id: u32, schema: Schema) {
        Arc::make_mut(&mut self.0).insert(id, schema);
    }

    pub fn forget(&mut self, id: u32) {
        Arc::make_mut(&mut self.0).remove(&id);
    }

    /// `fault` follows "schema 7".
    pub fn add_fault(&mut self, id: u32, fault: &str) {
        self.add(id, Schema::One(Err(fault.into())));
    }

    pub fn add_json(&mut self, id: u32) {
        self.add(id, Schema::One(Ok(Shape::Json)));
    }

    pub fn add_avro(&mut self, id: u32, schema: AvroSchema, wanted: &Wanted) {
        self.add(id, Schema::One(AvroShape::new(schema, wanted).map(|shape| Shape::Avro(shape.into()))));
    }

    pub fn add_protobuf(&mut self, id: u32, definition: &Definition, wanted: &Wanted) {
        let bound = |(path, message)| (path, ProtobufShape::new(&message, wanted).map(|it| Shape::Protobuf(it.into())));
        self.add(id, Schema::Messages(definition.messages().into_iter().map(bound).collect()));
    }

    /// Reads a message's header.
    #[inline]
    pub(super) fn shape_of(&self, from: &mut Cursor) -> Result<&Shape, Reason> {
        let id = from.array::<5>().ok().and_then(|header| schema_id(&header));
        let id = id.ok_or("does not start with a zero and a schema's id, as a registry's messages do")?;
        let bound = match self.0.get(&id) {
            Some(Schema::One(bound)) => Some(bound),
            Some(Schema::Messages(messages)) => {
                let (mut path, length) = ([0; MAX_DEPTH / 4], from.zigzag()?);
                let path = path.get_mut(..length.max(1) as usize).unwrap_or_default();
                for number in path.iter_mut().take(length.max(0) as usize) {
                    *number = from.zigzag()?;
                }
                messages.iter().find(|(known, _)| known == path).map(|(_, bound)| bound)
            }
            None => None,
        };
        match bound {
            Some(Ok(shape)) => Ok(shape),
            Some(Err(fault)) => Err(format!("is of schema {id}, which {fault}").into()),
            None => Err(format!("names a type of message that schema {id} does not have").into()),
        }
    }
}
