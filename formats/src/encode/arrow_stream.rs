use arrow::{array::BinaryBuilder, datatypes::SchemaRef, error::ArrowError, ipc::writer::StreamWriter};

use super::{Encoder, Joint, Wrapping};
use crate::{Decoded, Rows};

/// A message must be well within the megabyte that brokers take by default.
const MESSAGE_BYTES: usize = 512 << 10;

/// Each message is one record batch of a stream.
pub struct ArrowEncoder {
    schema: SchemaRef,
    wrapping: Wrapping,
}

impl ArrowEncoder {
    pub fn new(schema: SchemaRef) -> Result<Self, ArrowError> {
        let mut stream = StreamWriter::try_new(Vec::new(), &schema)?;
        let (head, content_types) = (std::mem::take(stream.get_mut()), ["application/vnd.apache.arrow.stream"; 2]);
        let tail = stream.into_inner()?;
        Ok(Self {
            schema,
            wrapping: Wrapping { extension: "arrows", content_types, head, tail, joint: Joint::None, wraps_each: true },
        })
    }
}

impl Encoder for ArrowEncoder {
    fn encode(&self, rows: &Rows) -> Result<Decoded, ArrowError> {
        let (mut stream, mut messages) = (StreamWriter::try_new(Vec::new(), &self.schema)?, BinaryBuilder::new());
        let (mut left, mut count) = (rows.batch.num_rows(), rows.batch.num_rows());
        while left > 0 {
            count = count.min(left);
            stream.get_mut().clear();
            stream.write(&rows.batch.slice(rows.batch.num_rows() - left, count))?;
            let message = stream.get_ref();
            if message.len() > MESSAGE_BYTES && count > 1 {
                count = (count / (message.len() / MESSAGE_BYTES + 1)).max(1);
                continue;
            }
            messages.append_value(message);
            messages.append_nulls(count - 1);
            left -= count;
        }
        Ok(rows.with_messages(messages.finish())?.into())
    }

    fn wrapping(&self) -> Wrapping {
        self.wrapping.clone()
    }
}
