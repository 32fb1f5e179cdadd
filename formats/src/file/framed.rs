//! Formats whose records can be told apart, and decoded, with nothing but the start of their file.

use std::sync::Arc;

use arrow::{datatypes::Schema, error::ArrowError};
use bytes::{Buf, Bytes};

use super::{Input, Mark, Piece, Pieces, Start, Unpacker, Work};
use crate::{Chunk, Decoded};

pub const MAX_RECORD: usize = 16 << 20;

/// Turns a source's bytes into rows.
pub trait Decoder: Send + Sync {
    /// How much of a source's start `open` needs to see.
    fn head_bytes(&self) -> usize;

    /// Reads what precedes the records. `is_all` says that the source ends with `head`. An error follows its name.
    fn open(&self, head: &[u8], is_all: bool) -> Result<Opened, String>;
}

pub struct Opened {
    pub format: Arc<dyn Format>,
    /// The offset at which the records start, and the line that is on.
    pub body: (usize, u64),
    /// The source's columns that nothing takes.
    pub ignored: Vec<String>,
}

/// The shape of one source's records.
pub trait Format: Send + Sync {
    /// The whole records at the start of `bytes`, if there are any. `is_all` says that the source ends with them.
    fn frame(&self, bytes: &[u8], is_all: bool) -> Option<Frame>;

    fn schema(&self) -> &Schema;

    /// Pure, so that chunks are decoded on every core.
    fn decode(&self, chunk: Chunk) -> Result<Decoded, ArrowError>;
}

/// The extent of some whole records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame {
    pub bytes: usize,
    pub lines: usize,
}

pub struct Framed<D>(pub D);

impl<D: Decoder> Unpacker for Framed<D> {
    fn unpack(&self, Start { mut input, name, from, piece_bytes, is_cut }: Start) -> Result<Box<dyn Pieces>, String> {
        let wanted = self.0.head_bytes();
        let head = input.read(0..wanted as u64 + 1).map_err(|error| format!("{name}: {error}"))?;
        let is_all = head.len() <= wanted;
        let opened = self
            .0
            .open(&head[..head.len().min(wanted)], is_all && !is_cut)
            .map_err(|fault| format!("{name} {fault}"))?;
        let (Opened { format, body: (offset, line), ignored }, is_fresh) = (opened, from.is_none());
        let (at, ahead) =
            from.map_or((Mark { offset: offset as u64, line }, head.slice(offset..)), |at| (at, Bytes::new()));
        Ok(Box::new(Frames {
            input,
            name,
            format,
            ignored,
            piece_bytes,
            is_cut,
            at,
            ahead,
            has_ended: is_all && is_fresh,
        }))
    }
}

struct Frames {
    input: Box<dyn Input>,
    name: Arc<str>,
    format: Arc<dyn Format>,
    ignored: Vec<String>,
    piece_bytes: usize,
    is_cut: bool,
    at: Mark,
    /// Bytes after the mark that were fetched along with those before it, and whether the file ends with them.
    ahead: Bytes,
    has_ended: bool,
}

impl Pieces for Frames {
    fn next(&mut self) -> Result<Option<Piece>, String> {
        let Self { input, name, format, at, ahead, has_ended, .. } = self;
        let unread = |error| format!("{name}, line {}: {error}", at.line);
        // A byte is kept in hand, so that the last piece is known to be the last.
        let mut length = ahead.len().saturating_sub(usize::from(!*has_ended)).min(self.piece_bytes);
        let frame = loop {
            let is_all = *has_ended && length >= ahead.len();
            if is_all && ahead.is_empty() {
                return Ok(None);
            } else if let Some(frame) = format.frame(&ahead[..length.min(ahead.len())], is_all && !self.is_cut) {
                break frame;
            } else if is_all && self.is_cut {
                return Ok(None);
            } else if length >= MAX_RECORD {
                let limit = format!("the record is longer than the limit of {} MiB", MAX_RECORD >> 20);
                return Err(format!("{name}, line {}: {limit}; a quote or a bracket may be left open", at.line));
            }
            length = self.piece_bytes.max(2 * length).min(MAX_RECORD);
            if length >= ahead.len() && !*has_ended {
                *ahead = input.read(at.offset..at.offset + length as u64 + 1).map_err(unread)?;
                *has_ended = ahead.len() <= length;
            }
        };
        input.settle(at.offset + frame.bytes as u64).map_err(unread)?;
        let (bytes, is_last) = (ahead.slice(..frame.bytes), *has_ended && !self.is_cut && frame.bytes == ahead.len());
        ahead.advance(frame.bytes);
        let (chunk, decoder) =
            (Chunk { source: name.clone(), first_line: at.line, lines: frame.lines, bytes, is_last }, format.clone());
        *at = Mark { offset: at.offset + frame.bytes as u64, line: at.line + frame.lines as u64 };
        let work = Work::new((frame.bytes, frame.lines, format.schema()), move || decoder.decode(chunk));
        Ok(Some(Piece { after: *at, work }))
    }

    fn ignored(&self) -> Vec<String> {
        self.ignored.clone()
    }
}

/// The length of the byte-order mark that a text starts with, if it does.
pub(crate) fn mark_length(text: &[u8]) -> usize {
    const MARK: &[u8] = "\u{feff}".as_bytes();
    if text.starts_with(MARK) { MARK.len() } else { 0 }
}
