//! A file that is made out of another as it is read, such as by inflating it. It cannot be entered in the middle, so
//! after a crash it is made again up to where the unit had got, and those bytes are passed over.

use std::{
    io::{self, BufRead, Read},
    ops::Range,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use bytes::{Buf, Bytes};

use super::Input;

const BLOCK: u64 = 256 << 10;

/// The stored file, from its start on.
#[derive(Clone)]
pub struct Source {
    /// The input, and how much of it has been taken.
    shared: Arc<Mutex<(Box<dyn Input>, u64)>>,
    held: Bytes,
}

impl Source {
    pub fn new(input: Box<dyn Input>) -> Self {
        Self { shared: Arc::new(Mutex::new((input, 0))), held: Bytes::new() }
    }

    fn shared(&self) -> MutexGuard<'_, (Box<dyn Input>, u64)> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn taken(&self) -> u64 {
        self.shared().1
    }

    /// What `make` reads out of this file.
    pub fn through<R: Read + Send + 'static>(self, make: impl FnOnce(Self) -> R) -> Box<dyn Input> {
        Box::new(Made { stream: make(self.clone()), source: self, held: Bytes::new(), start: 0 })
    }
}

impl BufRead for Source {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.held.is_empty() {
            let (input, at) = &mut *self.shared.lock().unwrap_or_else(PoisonError::into_inner);
            input.settle(*at)?;
            self.held = input.read(*at..*at + BLOCK)?;
        }
        Ok(&self.held)
    }

    fn consume(&mut self, length: usize) {
        self.held.advance(length);
        self.shared().1 += length as u64;
    }
}

impl Read for Source {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?.read(out).inspect(|length| self.consume(*length))
    }
}

struct Made<R> {
    stream: R,
    source: Source,
    /// The latest bytes, which may be asked for again, and their offset.
    held: Bytes,
    start: u64,
}

impl<R: Read + Send> Input for Made<R> {
    fn read(&mut self, range: Range<u64>) -> io::Result<Bytes> {
        let skipped = range.start.checked_sub(self.start).ok_or(io::Error::other("it cannot be read backward"))?;
        let (length, unheld) = ((range.end - range.start) as usize, skipped.saturating_sub(self.held.len() as u64));
        (self.held, self.start) = (self.held.slice((skipped - unheld) as usize..), range.start);
        if self.held.len() < length {
            let mut bytes = Vec::with_capacity(length.min(4 << 20));
            bytes.extend_from_slice(&self.held);
            io::copy(&mut self.stream.by_ref().take(unheld), &mut io::sink())?;
            self.stream.by_ref().take((length - bytes.len()) as u64).read_to_end(&mut bytes)?;
            self.held = bytes.into();
        }
        Ok(self.held.slice(..length.min(self.held.len())))
    }

    fn settle(&mut self, _: u64) -> io::Result<()> {
        let (input, at) = &mut *self.source.shared();
        input.settle(*at)
    }

    fn size(&self) -> Option<u64> {
        None
    }
}
