//! gzip, under any other decoder.

use std::{
    io::{self, BufRead, Read},
    sync::Arc,
};

use flate2::bufread::GzDecoder;

use super::{Input, Pieces, Start, Unpacker, stream::Source};

pub struct Gzip(pub Arc<dyn Unpacker>);

impl Unpacker for Gzip {
    fn unpack(&self, mut start: Start) -> Result<Box<dyn Pieces>, String> {
        match &start.input.read(0..2).map_err(|error| format!("{}: {error}", start.name))?[..] {
            [] => self.0.unpack(start),
            [0x1f, 0x8b] => self.0.unpack(Start { input: inflated(start.input), ..start }),
            _ => Err(format!("{} is not a gzip file", start.name)),
        }
    }
}

pub(crate) fn inflated(input: Box<dyn Input>) -> Box<dyn Input> {
    Source::new(input).through(|source| Members::of(source, Source::taken))
}

/// Every member in turn. Tape and block tools pad a file with zeros, which the library's own reader of many refuses.
pub(crate) struct Members<R> {
    member: Option<GzDecoder<R>>,
    place: fn(&R) -> u64,
}

impl<R: BufRead> Members<R> {
    pub fn of(compressed: R, place: fn(&R) -> u64) -> Self {
        Self { member: Some(GzDecoder::new(compressed)), place }
    }
}

impl<R: BufRead> Read for Members<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = self.member.as_mut().filter(|_| !out.is_empty()) {
            let read = member.read(out).map_err(|error| {
                let at = (self.place)(member.get_ref());
                io::Error::other(format!("its gzip is damaged or cut short near byte {at} ({error})"))
            })?;
            if read > 0 {
                return Ok(read);
            }
            let rest = member.get_mut();
            while let zeros @ 1.. = rest.fill_buf()?.iter().take_while(|byte| **byte == 0).count() {
                rest.consume(zeros);
            }
            let has_more = !rest.fill_buf()?.is_empty();
            self.member = self.member.take().filter(|_| has_more).map(|ended| GzDecoder::new(ended.into_inner()));
        }
        Ok(0)
    }
}
