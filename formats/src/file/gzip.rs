//! gzip, under any other decoder. A stream cannot be entered in the middle, so after a crash it is inflated again up to
//! where the unit had got, and those bytes are passed over.

use std::{
    io::{self, BufRead, Read},
    ops::Range,
    sync::Arc,
};

use bytes::{Buf, Bytes};
use flate2::bufread::MultiGzDecoder;

use super::{Input, Pieces, Start, Unpacker};

const BLOCK: u64 = 256 << 10;

pub struct Gzip(pub Arc<dyn Unpacker>);

impl Unpacker for Gzip {
    fn unpack(&self, mut start: Start) -> Result<Box<dyn Pieces>, String> {
        match &start.input.read(0..2).map_err(|error| format!("{}: {error}", start.name))?[..] {
            [] => self.0.unpack(start),
            [0x1f, 0x8b] => {
                let stream = MultiGzDecoder::new(Compressed { input: start.input, held: Bytes::new(), at: 0 });
                self.0.unpack(Start { input: Box::new(Inflated { stream, held: Bytes::new(), start: 0 }), ..start })
            }
            _ => Err(format!("{} is not a gzip file", start.name)),
        }
    }
}

struct Compressed {
    input: Box<dyn Input>,
    held: Bytes,
    /// The offset of `held`.
    at: u64,
}

impl BufRead for Compressed {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.held.is_empty() {
            self.input.settle(self.at)?;
            self.held = self.input.read(self.at..self.at + BLOCK)?;
        }
        Ok(&self.held)
    }

    fn consume(&mut self, length: usize) {
        self.held.advance(length);
        self.at += length as u64;
    }
}

impl Read for Compressed {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?.read(out).inspect(|length| self.consume(*length))
    }
}

struct Inflated {
    stream: MultiGzDecoder<Compressed>,
    /// The latest bytes, which may be asked for again, and their offset.
    held: Bytes,
    start: u64,
}

impl Input for Inflated {
    fn read(&mut self, range: Range<u64>) -> io::Result<Bytes> {
        let skipped = range.start.checked_sub(self.start).ok_or(io::Error::other("gzip cannot be read backward"))?;
        let (length, unheld) = ((range.end - range.start) as usize, skipped.saturating_sub(self.held.len() as u64));
        (self.held, self.start) = (self.held.slice((skipped - unheld) as usize..), range.start);
        if self.held.len() < length {
            let mut bytes = Vec::with_capacity(length);
            bytes.extend_from_slice(&self.held);
            let read = io::copy(&mut self.stream.by_ref().take(unheld), &mut io::sink())
                .and_then(|_| self.stream.by_ref().take((length - bytes.len()) as u64).read_to_end(&mut bytes));
            let at = self.stream.get_ref().at;
            read.map_err(|error| {
                io::Error::other(format!("its gzip is damaged or cut short near byte {at} ({error})"))
            })?;
            self.held = bytes.into();
        }
        Ok(self.held.slice(..length.min(self.held.len())))
    }

    fn settle(&mut self, _: u64) -> io::Result<()> {
        let Compressed { input, at, .. } = self.stream.get_mut();
        input.settle(*at)
    }

    fn size(&self) -> Option<u64> {
        None
    }
}
