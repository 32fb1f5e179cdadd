//! The file as the library reads it: here and there, a page at a time.

use std::{
    collections::VecDeque,
    io::{self, Read},
    ops::Range,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use bytes::Bytes;
use parquet::{
    errors::Result,
    file::reader::{ChunkReader, Length},
};

use super::vet;
use crate::Input;

/// How much of the file is held, and how much is fetched at once for a page of a larger row group.
pub const HELD_BYTES: u64 = 48 << 20;
const WINDOW_BYTES: u64 = 1 << 20;
const USUAL_FOOTER: u64 = 64 << 10;
/// A page's statistics can make its header long.
const MAX_HEADER: u64 = 16 << 20;

/// The input; the stretches of it that were read last, each with its offset; and how long a new one is.
type Held = (Box<dyn Input>, VecDeque<(u64, Bytes)>, u64);

#[derive(Clone)]
pub struct File {
    pub size: u64,
    held: Arc<Mutex<Held>>,
}

impl File {
    pub fn new(input: Box<dyn Input>, size: u64) -> Self {
        Self { size, held: Arc::new(Mutex::new((input, VecDeque::new(), WINDOW_BYTES))) }
    }

    pub fn settle(&self, offset: u64) -> io::Result<()> {
        self.held().0.settle(offset.min(self.size))
    }

    /// Each of so many columns must keep its own stretch, or they would be read many times over.
    pub fn share_among(&self, columns: usize) {
        self.held().2 = WINDOW_BYTES.min(HELD_BYTES / 4 / columns.max(1) as u64);
    }

    fn ahead(&self) -> u64 {
        self.held().2
    }

    /// The mean length of the entries of the page at `start`, if it is a dictionary.
    pub fn entry_bytes(&self, start: u64) -> io::Result<usize> {
        Ok(self.page_header(start)?.1.entry_bytes)
    }

    pub fn footer(&self) -> Result<Bytes, String> {
        let last = |length: u64| {
            let start = self.size.checked_sub(length).ok_or("is cut short")?;
            self.window(start..self.size, 0).map_err(|error| error.to_string())
        };
        // One fetch nearly always has it all.
        let tail = last(self.size.clamp(8, USUAL_FOOTER))?;
        let length = vet::footer_length(&tail.slice(tail.len() - 8..))?;
        let footer = last(length as u64 + 8)?.slice(..length);
        Ok(vet::footer(&footer).map(|()| footer)?)
    }

    /// The header of the page at `start`, once it and its page have been checked.
    fn page_header(&self, start: u64) -> io::Result<(Bytes, vet::Page)> {
        let fault = |reason: &str| io::Error::other(format!("the page at byte {start} {reason}"));
        let header = |length: u64| -> io::Result<_> {
            let bytes = self.window(start..self.size.min(start.saturating_add(length)).max(start), self.ahead())?;
            Ok(vet::page(&bytes).map(|page| (bytes.slice(..page.header_bytes), page)))
        };
        let found = match header(1)? {
            Err(_) => header(MAX_HEADER)?,
            found => found,
        };
        let (header, page) = found.map_err(|reason| fault(&reason))?;
        let body = self.get_bytes(start + page.header_bytes as u64, page.stored_bytes)?;
        if page.checksum.is_some_and(|checksum| checksum != crc32fast::hash(&body)) {
            return Err(fault("does not match its checksum"));
        }
        Ok((header, page))
    }

    fn held(&self) -> MutexGuard<'_, Held> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The bytes from the start of `range` on, through its end at least. If they must be read, so are `ahead` in all.
    pub fn window(&self, Range { start, end }: Range<u64>, ahead: u64) -> io::Result<Bytes> {
        let (input, windows, _) = &mut *self.held();
        if let Some((at, bytes)) = windows.iter().rfind(|(at, bytes)| *at <= start && end <= at + bytes.len() as u64) {
            return Ok(bytes.slice((start - at) as usize..));
        } else if end > self.size {
            return Err(io::Error::other(format!("it refers to byte {end}, which is past its end")));
        }
        let length = ahead.max(end - start);
        while windows.iter().map(|(_, bytes)| bytes.len() as u64).sum::<u64>()
            > HELD_BYTES.saturating_sub(length).min(HELD_BYTES / 2)
        {
            windows.pop_front();
        }
        let bytes = input.read(start..start + length)?;
        windows.push_back((start, bytes.clone()));
        Ok(bytes)
    }
}

impl Length for File {
    fn len(&self) -> u64 {
        self.size
    }
}

impl ChunkReader for File {
    type T = PageHeader;

    fn get_read(&self, start: u64) -> Result<PageHeader> {
        Ok(PageHeader { file: self.clone(), start, unread: None })
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        Ok(self.window(start..start.saturating_add(length as u64), self.ahead())?.slice(..length))
    }
}

/// The library reads nothing else in this way. It also asks for some that it then does not read.
pub struct PageHeader {
    file: File,
    start: u64,
    unread: Option<Bytes>,
}

impl Read for PageHeader {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let unread = match &mut self.unread {
            Some(unread) => unread,
            None => self.unread.insert(self.file.page_header(self.start)?.0),
        };
        bytes::Buf::reader(unread).read(out)
    }
}
