//! A file that is one message, or messages that each follow their length.

use std::sync::Arc;

use arrow::{datatypes::Schema, error::ArrowError};

use super::ProtobufShape;
use crate::{
    Chunk, Decoded, Decoder, Format, Frame, Opened, Wanted,
    file::most_rows,
    record::{Cursor, Reason, Sheet},
    rows::Origin,
    value::Span,
};

#[derive(Clone)]
pub struct ProtobufDecoder {
    pub wanted: Arc<Wanted>,
    pub shape: Arc<ProtobufShape>,
    pub is_delimited: bool,
}

impl Decoder for ProtobufDecoder {
    fn head_bytes(&self) -> usize {
        0
    }

    fn open(&self, _: &[u8], _: bool) -> Result<Opened, String> {
        Ok(Opened { format: Arc::new(self.clone()), body: (0, 1), ignored: self.shape.ignored.clone() })
    }
}

impl ProtobufDecoder {
    fn next(&self, rest: &mut Cursor) -> Result<Span, Reason> {
        let length = if self.is_delimited { rest.varint()? } else { rest.rest().range().len() as u64 };
        rest.take(length)
    }
}

impl Format for ProtobufDecoder {
    fn frame(&self, bytes: &[u8], is_all: bool) -> Option<Frame> {
        let (mut rest, most) = (Cursor::new(bytes, Span::new(0, bytes.len())), most_rows(self.schema()));
        let mut frame = Frame { bytes: 0, lines: 0 };
        while self.is_delimited && frame.lines < most && self.next(&mut rest).is_ok() {
            frame = Frame { bytes: rest.at, lines: frame.lines + 1 };
        }
        if is_all && frame.lines < most { Some(Frame { bytes: bytes.len(), ..frame }) } else { Some(frame) }
            .filter(|frame| frame.bytes > 0)
    }

    fn schema(&self) -> &Schema {
        &self.wanted.schema
    }

    fn decode(&self, chunk: Chunk) -> Result<Decoded, ArrowError> {
        let mut sheet = Sheet::new(&self.wanted, &chunk.bytes, chunk.lines + 1);
        let (mut rest, mut starts) = (Cursor::new(&chunk.bytes, Span::new(0, chunk.bytes.len())), Vec::new());
        while !rest.is_done() {
            let whole = rest.rest();
            starts.push(whole.start);
            match self.next(&mut rest) {
                Ok(message) => {
                    let record = Span { end: message.end, ..whole };
                    sheet.read(record, |sheet| self.shape.read(sheet, message, record));
                }
                Err(reason) => {
                    sheet.refuse(whole, reason);
                    break;
                }
            }
        }
        sheet.finish(Origin::Records(chunk.clone(), starts.into()), Vec::new())
    }
}
