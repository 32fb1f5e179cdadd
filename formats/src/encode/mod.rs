//! Rows to messages, and messages to the files and requests that hold many.

mod arrow_stream;
mod delimited;
mod spelt;

use std::sync::Arc;

use arrow::{
    array::{AsArray, BinaryArray, RecordBatch},
    datatypes::{DataType, Field, Schema},
    error::ArrowError,
};
pub use arrow_stream::ArrowEncoder;
pub use delimited::{CsvEncoder, quote};
pub use spelt::Spelt;

use crate::{Decoded, Rows, answer::json_lines};

pub trait Encoder: Send + Sync {
    /// The rows as they came, so that a writer can take its key from them, with a last column of their messages. A
    /// message of many rows is with the first of them.
    fn encode(&self, rows: &Rows) -> Result<Decoded, ArrowError>;

    fn wrapping(&self) -> Wrapping;
}

/// What goes around and between an encoder's messages.
#[derive(Clone, Debug, Default)]
pub struct Wrapping {
    pub extension: &'static str,
    /// Of many messages, and of one alone.
    pub content_types: [&'static str; 2],
    pub head: Vec<u8>,
    pub tail: Vec<u8>,
    pub joint: Joint,
    /// A message that travels alone has the head and the tail too.
    pub wraps_each: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Joint {
    #[default]
    LineEnd,
    /// Each message follows its length.
    Length,
    None,
}

impl Wrapping {
    /// Adds a message to a document, which starts empty and is ended with `tail`.
    pub fn add(&self, message: &[u8], document: &mut Vec<u8>) {
        if document.is_empty() {
            document.extend(&self.head);
        }
        if self.joint == Joint::Length {
            prost::encoding::encode_varint(message.len() as u64, document);
        }
        document.extend(message);
        document.extend((self.joint == Joint::LineEnd).then_some(b'\n'));
    }

    pub fn alone<'a>(&'a self, message: &'a [u8]) -> [&'a [u8]; 3] {
        if self.wraps_each { [&self.head, message, &self.tail] } else { [&[], message, &[]] }
    }
}

/// The messages of a batch that an encoder has made.
pub fn messages_of(batch: &RecordBatch) -> Result<impl Iterator<Item = &[u8]> + Send, ArrowError> {
    let messages = batch.columns().last().and_then(|messages| messages.as_binary_opt::<i32>());
    Ok(messages.ok_or(ArrowError::SchemaError("it has no messages".into()))?.iter().flatten())
}

pub struct JsonEncoder;

impl Encoder for JsonEncoder {
    fn encode(&self, rows: &Rows) -> Result<Decoded, ArrowError> {
        // A line break within a value is escaped, so each one here is the end of a row.
        let (text, mut start) = (json_lines(&rows.batch)?, 0);
        let ends: Vec<_> = memchr::memchr_iter(b'\n', &text).collect();
        let lines = ends.into_iter().map(|end| &text[std::mem::replace(&mut start, end + 1)..end]);
        Ok(rows.with_messages(BinaryArray::from_iter_values(lines))?.into())
    }

    fn wrapping(&self) -> Wrapping {
        Wrapping {
            extension: "jsonl",
            content_types: ["application/x-ndjson", "application/json"],
            ..Wrapping::default()
        }
    }
}

impl Rows {
    pub(crate) fn with_messages(&self, messages: BinaryArray) -> Result<Self, ArrowError> {
        let (schema, mut columns, _) = self.batch.clone().into_parts();
        let fields = schema.fields().iter().cloned().chain([Field::new("", DataType::Binary, true).into()]);
        columns.push(Arc::new(messages));
        Ok(self.with_batch(RecordBatch::try_new(Schema::new(fields.collect::<Vec<_>>()).into(), columns)?))
    }
}
