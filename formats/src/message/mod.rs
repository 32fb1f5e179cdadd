//! Messages from a broker: each is decoded by itself, and a bad one is named by its partition and offset.

mod batch;
mod registered;
mod stored;
mod whole;

use std::sync::Arc;

use arrow::{datatypes::Schema, error::ArrowError};
pub use batch::{Message, Messages};
pub use registered::{Registered, header_of, schema_id};
pub use stored::{StoredMessages, store};
pub use whole::{FileShape, Unwrap};

use crate::{
    Decoded, Wanted, Work,
    avro::AvroShape,
    csv::{CsvFormat, CsvMessages},
    json::Parser,
    protobuf::ProtobufShape,
    record::{Binding, Cursor, Reason, Sheet},
    rows::Origin,
    value::Span,
};

/// How messages are written.
#[derive(Clone)]
pub enum Shape {
    Json,
    JsonLines,
    /// Its columns are the first of those that are wanted.
    Csv(Arc<CsvFormat>),
    Protobuf(Arc<ProtobufShape>),
    Avro(Arc<AvroShape>),
    /// Each as the schema that it names by its id.
    Registered(Registered),
    File(Arc<FileShape>),
}

#[derive(Clone)]
pub struct MessageDecoder {
    pub wanted: Arc<Wanted>,
    pub shape: Shape,
    pub unwraps: Vec<Unwrap>,
}

/// What is kept from one message to the next.
struct Walk<'a> {
    json: Parser<'a>,
    csv: CsvMessages,
    /// The lists of ignored columns of the schemas that have been used.
    ignored: Vec<&'a Vec<String>>,
}

impl MessageDecoder {
    pub fn schema(&self) -> &Schema {
        &self.wanted.schema
    }

    pub fn work(&self, messages: Messages) -> Work {
        let decoder = self.clone();
        Work::new((messages.sizes().0, messages.len(), self.schema()), move || decoder.decode(messages))
    }

    pub fn decode(&self, messages: Messages) -> Result<Decoded, ArrowError> {
        let messages = Arc::new(self.unwraps.iter().fold(messages, |messages, unwrap| unwrap.apply(messages)));
        if let Shape::File(shape) = &self.shape {
            return shape.decode(self, messages);
        }
        let (sheet, ignored, _) = self.read(&messages);
        sheet.finish(Origin::Messages(messages.clone()), ignored)
    }

    /// A key that one JSON message lacks is a null; but one that all of a topic's first messages lack is missing.
    pub fn check_first(&self, messages: &Messages) -> Result<(), String> {
        let unwrapped = self.unwraps.iter().fold(messages.clone(), |messages, unwrap| unwrap.apply(messages));
        let (_, _, keys) = self.read(&unwrapped);
        if keys.is_empty() { Ok(()) } else { keys.require(&self.wanted) }
    }

    fn read<'a>(&'a self, messages: &'a Messages) -> (Sheet<'a>, Vec<String>, Binding) {
        let mut sheet = Sheet::new(&self.wanted, &messages.bytes, messages.list.len());
        let mut walk = Walk { json: Parser::new(&self.wanted), csv: CsvMessages::default(), ignored: Vec::new() };
        for (number, Message { value, .. }) in messages.list.iter().enumerate() {
            let stamp = |sheet: &mut Sheet, before: usize| {
                for (column, part) in &self.wanted.envelope {
                    sheet.put_in_last(sheet.rows() - before, *column, messages.envelope(number, *part));
                }
            };
            let before = sheet.rows();
            match &self.shape {
                _ if let Err(fault) = messages.fault(number) => sheet.refuse(*value, fault.into()),
                Shape::JsonLines => walk.json.lines(&mut sheet, *value, stamp),
                shape => {
                    sheet.read(*value, |sheet| walk.read(shape, sheet, *value, *value).map(|()| stamp(sheet, before)))
                }
            }
        }
        let keys = walk.json.binding();
        let ignored =
            walk.ignored.into_iter().flatten().chain(&keys.ignored).chain(walk.csv.ignored()).cloned().collect();
        (sheet, ignored, keys)
    }
}

impl<'a> Walk<'a> {
    /// `body` is what follows any header within `whole`.
    #[inline]
    fn read(&mut self, shape: &'a Shape, sheet: &mut Sheet<'a>, body: Span, whole: Span) -> Result<(), Reason> {
        let mut from = Cursor::new(sheet.text, body);
        match shape {
            Shape::Json | Shape::JsonLines => match from.bytes(body) {
                [0, ..] => Err("is not JSON; if its producer uses a schema registry, set `registry`".into()),
                _ => self.json.documents(sheet, body),
            },
            Shape::File(_) => Ok(()),
            Shape::Csv(shape) => self.csv.read(shape, sheet, body),
            Shape::Protobuf(shape) => {
                self.ignore(&shape.ignored);
                shape.read(sheet, body, whole)
            }
            Shape::Avro(shape) => {
                self.ignore(&shape.ignored);
                shape.read(sheet, &mut from, whole.start as usize)?;
                let reason = "has more bytes than its schema takes; it may have been written with another";
                if from.is_done() { Ok(()) } else { Err(reason.into()) }
            }
            Shape::Registered(schemas) => {
                let shape = schemas.shape_of(&mut from)?;
                self.read(shape, sheet, from.rest(), whole)
            }
        }
    }

    #[inline(always)]
    fn ignore(&mut self, names: &'a Vec<String>) {
        if !names.is_empty() && !self.ignored.iter().any(|known| std::ptr::eq(*known, names)) {
            self.ignored.push(names);
        }
    }
}
