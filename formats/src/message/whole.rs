//! Messages that need more than a walk: those that are compressed or not UTF-8, and those that are each a file.

use std::{io::Read, sync::Arc};

use arrow::{
    array::{RecordBatch, UInt32Array},
    compute::{concat_batches, take},
    error::ArrowError,
};
use bytes::Bytes;

use super::{MessageDecoder, Messages};
use crate::{
    Charset, Decoded, Rows, Start, Unpacker, Wanted,
    file::Members,
    record::Sheet,
    rows::{Flaw, Origin},
};

/// What one batch of messages may come to, once inflated or decoded.
const MAX_BATCH: usize = 256 << 20;

/// What is done to each message before it is decoded.
#[derive(Clone, Copy)]
pub enum Unwrap {
    Gzip,
    Text(Charset),
}

fn too_large() -> String {
    format!("brings the messages that are decoded at once past the limit of {} MiB", MAX_BATCH >> 20)
}

impl Unwrap {
    /// A message that cannot be unwrapped stays as it is, with the reason.
    pub(super) fn apply(self, messages: Messages) -> Messages {
        let mut room = MAX_BATCH;
        messages.with_values(|value| {
            let (mut plain, limit) = (Vec::new(), room as u64 + 1);
            match self {
                Self::Gzip => {
                    Members::of(std::io::Cursor::new(value), |it| it.position()).take(limit).read_to_end(&mut plain)
                }
                Self::Text(charset) => charset.decoding(value).take(limit).read_to_end(&mut plain),
            }
            .map_err(|error| format!("cannot be read: {error}"))?;
            room = room.checked_sub(plain.len()).ok_or_else(too_large)?;
            Ok(plain)
        })
    }
}

/// A decoder of files, for the wanted columns that do not come from the envelope.
pub struct FileShape {
    unpacker: Arc<dyn Unpacker>,
    envelope: Wanted,
}

impl FileShape {
    /// `envelope` is just the wanted columns that come from there.
    pub fn new(unpacker: Arc<dyn Unpacker>, envelope: Wanted) -> Self {
        Self { unpacker, envelope }
    }

    /// A message stands or falls as a whole.
    fn batches(&self, value: &[u8], room: &mut usize, ignored: &mut Vec<String>) -> Result<Vec<RecordBatch>, String> {
        let start = Start::of(Bytes::copy_from_slice(value), "it");
        let (mut pieces, mut batches) = (self.unpacker.unpack(start)?, Vec::new());
        while let Some(piece) = pieces.next()? {
            *room = room.checked_sub(piece.work.bytes).ok_or_else(|| format!("it {}", too_large()))?;
            let Decoded { rows, bad, .. } = (piece.work.decode)().map_err(|error| error.to_string())?;
            bad.first().map_or(Ok(()), |record| Err(record.to_string()))?;
            batches.push(rows.batch);
        }
        ignored.extend(pieces.ignored().into_iter().take(100usize.saturating_sub(ignored.len())));
        Ok(batches)
    }

    pub(super) fn decode(&self, decoder: &MessageDecoder, messages: Arc<Messages>) -> Result<Decoded, ArrowError> {
        let (mut batches, mut owners, mut flaws, mut ignored, mut room) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new(), MAX_BATCH);
        let mut sheet = Sheet::new(&self.envelope, &messages.bytes, messages.len());
        for (number, message) in messages.list.iter().enumerate() {
            let value = &messages.bytes[message.value.range()];
            let read = messages.fault(number).and_then(|()| {
                self.batches(value, &mut room, &mut ignored).map_err(|it| format!("cannot be decoded: {it}"))
            });
            match read {
                Ok(found) => {
                    owners.resize(owners.len() + found.iter().map(RecordBatch::num_rows).sum::<usize>(), number as u32);
                    batches.extend(found);
                }
                Err(reason) => flaws.push(Flaw { record: message.value, cell: None, reason: reason.into() }),
            }
            sheet.read(message.value, |sheet| {
                sheet.begin()?;
                self.envelope
                    .envelope
                    .iter()
                    .for_each(|(column, part)| sheet.put(*column, messages.envelope(number, *part)));
                sheet.end(message.value);
                Ok(())
            });
        }
        let (schema, stamps) = (decoder.wanted.schema.clone(), sheet.columns(&mut flaws)?);
        let records = Arc::new(owners.iter().map(|owner| messages.list[*owner as usize].value).collect());
        let batch = match batches.first() {
            None => RecordBatch::new_empty(schema),
            Some(first) => {
                let (mut columns, owners) =
                    (concat_batches(&first.schema(), &batches)?.columns().to_vec(), UInt32Array::from(owners));
                for ((column, _), stamp) in decoder.wanted.envelope.iter().zip(stamps) {
                    columns.insert(*column, take(&stamp, &owners, None)?);
                }
                RecordBatch::try_new(schema, columns)?
            }
        };
        Ok(Decoded { ignored, ..Rows { batch, origin: Origin::Messages(messages.clone()), records }.sift(flaws)? })
    }
}
