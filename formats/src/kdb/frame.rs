//! A message: a header of eight bytes, then one object, which may be compressed.

use bytes::Bytes;

use super::Object;

pub const MAX_MESSAGE: usize = 256 << 20;
const HEADER: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Asynchronous,
    /// The sender waits for a response.
    Synchronous,
    Response,
}

/// A whole one, as it was sent.
#[derive(Clone, Debug)]
pub struct Message(pub Bytes);

/// The first byte of a message tells its byte order.
fn length_at(message: &[u8], at: usize) -> Option<usize> {
    let bytes = *message.get(at..)?.first_chunk()?;
    Some(if message[0] == 0 { u32::from_be_bytes(bytes) } else { u32::from_le_bytes(bytes) } as usize)
}

fn too_long() -> String {
    format!("is past the limit of {} MiB", MAX_MESSAGE >> 20)
}

impl Message {
    /// The length of the message that `bytes` start with, once they hold its header. An error follows "the message".
    pub fn length(bytes: &[u8]) -> Result<Option<usize>, String> {
        match (bytes, length_at(bytes, 4)) {
            (_, None) => Ok(None),
            ([0 | 1, 0..=2, 0 | 1, 0, ..], Some(length @ ..=MAX_MESSAGE)) if length > HEADER => Ok(Some(length)),
            ([0 | 1, 0..=2, 0..=2, ..], Some(length)) if length > HEADER => Err(too_long()),
            _ => Err("has no kdb+ header".into()),
        }
    }

    pub(super) fn of(kind: Kind, object: &[u8]) -> Self {
        let length = (HEADER + object.len()) as u32;
        Self([&[1, kind as u8, 0, 0], &length.to_le_bytes()[..], object].concat().into())
    }

    pub fn kind(&self) -> Kind {
        match self.0.get(1) {
            Some(1) => Kind::Synchronous,
            Some(2) => Kind::Response,
            _ => Kind::Asynchronous,
        }
    }

    /// An error follows "the message".
    pub fn object(&self) -> Result<Object, String> {
        if Self::length(&self.0)? != Some(self.0.len()) {
            return Err("is cut short".into());
        }
        let body = if self.0[2] == 1 { self.expanded()?.into() } else { self.0.slice(HEADER..) };
        match Object::parse(&body, self.0[0] == 0) {
            Ok(object) if object.bytes() == body.len() => Ok(object),
            Ok(object) => Err(format!("has more after its end, at byte {}", HEADER + object.bytes())),
            Err(fault) => Err(fault.to_string()),
        }
    }

    /// Each bit of a flag byte says whether one byte follows, or a repeat. A repeat names its source by the exclusive or
    /// of that source's first two bytes: it is the latest such pair.
    fn expanded(&self) -> Result<Vec<u8>, String> {
        let size = length_at(&self.0, HEADER).and_then(|size| size.checked_sub(HEADER)).ok_or("is cut short")?;
        if size > MAX_MESSAGE {
            return Err(too_long());
        }
        let (mut input, mut out) = (self.0[HEADER + 4..].iter().copied(), Vec::new());
        let (mut latest, mut noted, mut flags) = ([usize::MAX; 256], 0, 1u16);
        let damaged = |at: usize| format!("is compressed, and damaged or cut short at byte {}", HEADER + at);
        while out.len() < size {
            let at = out.len();
            let mut next = || input.next().ok_or_else(|| damaged(at));
            if flags == 1 {
                flags = 0x100 | u16::from(next()?);
            }
            let is_repeat = flags & 1 == 1;
            flags >>= 1;
            if is_repeat {
                let (source, length) = (latest[usize::from(next()?)], 2 + usize::from(next()?));
                if source >= at || at + length > size {
                    return Err(damaged(at));
                }
                (source..source + length).for_each(|from| out.push(out[from]));
            } else {
                out.push(next()?);
            }
            // The pairs within a repeat are not noted, but for its first.
            (noted..at + usize::from(is_repeat)).for_each(|pair| latest[usize::from(out[pair] ^ out[pair + 1])] = pair);
            noted = if is_repeat { out.len() } else { at };
        }
        Ok(out)
    }
}
