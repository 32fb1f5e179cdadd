//! Messages that wait in a file: each is when it came, its topic and its payload, the last two after their lengths.

use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes};
use weir_crds::node::Envelope;

use super::{MessageDecoder, Messages};
use crate::{Mark, Piece, Pieces, Start, Unpacker, most_rows};

pub fn store(millis: i64, topic: &[u8], payload: &[u8], file: &mut Vec<u8>) {
    file.put_i64_le(millis);
    for part in [topic, payload] {
        file.put_u32_le(part.len() as u32);
        file.extend_from_slice(part);
    }
}

fn take(file: &mut Bytes) -> Option<(i64, Bytes, Bytes)> {
    let millis = file.try_get_i64_le().ok()?;
    let mut part =
        || Some(file.try_get_u32_le().ok()? as usize).filter(|it| *it <= file.len()).map(|it| file.split_to(it));
    Some((millis, part()?, part()?))
}

#[derive(Clone)]
pub struct StoredMessages {
    pub decoder: MessageDecoder,
    /// Any but the topic and the time are null.
    pub envelope: Vec<Envelope>,
    /// These are the first messages that the unit has ever had.
    pub checks_keys: bool,
}

impl Unpacker for StoredMessages {
    fn unpack(&self, Start { mut input, name, from, piece_bytes, .. }: Start) -> Result<Box<dyn Pieces>, String> {
        let at = from.unwrap_or(Mark { offset: 0, line: 1 });
        let rest = input.read(at.offset..input.size().unwrap_or(0)).map_err(|error| format!("{name}: {error}"))?;
        Ok(Box::new(Unread { of: self.clone(), name, rest, at, piece_bytes }))
    }
}

struct Unread {
    of: StoredMessages,
    name: Arc<str>,
    rest: Bytes,
    at: Mark,
    piece_bytes: usize,
}

impl Pieces for Unread {
    fn next(&mut self) -> Result<Option<Piece>, String> {
        let Self { of, name, rest, at, .. } = self;
        let (mut messages, before) = (Messages::numbered(name.clone(), of.envelope.len()), rest.len());
        while !rest.is_empty()
            && messages.sizes().0 < self.piece_bytes
            && messages.len() < most_rows(of.decoder.schema())
        {
            let (millis, topic, payload) =
                take(rest).ok_or_else(|| format!("{name} is cut short in message {}", at.line))?;
            messages.push(0, at.line as i64, &payload);
            for part in &of.envelope {
                match part {
                    Envelope::Topic => messages.push_text(Some(&topic)),
                    Envelope::Timestamp => messages.push_time(Some(millis)),
                    _ => messages.push_text(None),
                }
            }
            at.line += 1;
        }
        if std::mem::take(&mut of.checks_keys) {
            of.decoder
                .check_first(&messages)
                .map_err(|fault| format!("{name}, which has the first messages, {fault}"))?;
        }
        at.offset += (before - rest.len()) as u64;
        Ok((!messages.is_empty()).then(|| Piece { after: *at, work: of.decoder.work(messages) }))
    }

    fn ignored(&self) -> Vec<String> {
        Vec::new()
    }
}
