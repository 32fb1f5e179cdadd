//! Rows to messages.

use std::sync::Arc;

use arrow::{
    array::{BinaryArray, RecordBatch},
    datatypes::{DataType, Field, Schema},
    error::ArrowError,
};

use crate::{Decoded, Rows, answer::json_lines};

pub trait Encoder: Send + Sync {
    /// The rows as they came, so that a writer can take its key from them, with a last column of their messages.
    fn encode(&self, rows: &Rows) -> Result<Decoded, ArrowError>;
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
}

impl Rows {
    pub(crate) fn with_messages(&self, messages: BinaryArray) -> Result<Self, ArrowError> {
        let (schema, mut columns, _) = self.batch.clone().into_parts();
        let fields = schema.fields().iter().cloned().chain([Field::new("", DataType::Binary, false).into()]);
        columns.push(Arc::new(messages));
        Ok(self.with_batch(RecordBatch::try_new(Schema::new(fields.collect::<Vec<_>>()).into(), columns)?))
    }
}
