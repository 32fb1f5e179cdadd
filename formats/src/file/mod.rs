//! What a reader of files asks of a decoder: to cut a file into pieces that can be decoded on any core, and to start
//! again after any of them.

mod cut;
mod framed;
mod gzip;
mod sort;
mod stream;
mod text;

use std::{io, ops::Range, sync::Arc};

use arrow::{array::RecordBatch, datatypes::Schema, error::ArrowError};
use bytes::Bytes;
pub use cut::CutShort;
pub use framed::{Decoder, Format, Frame, Framed, Opened};
pub(crate) use framed::{MAX_RECORD, mark_length};
pub use gzip::Gzip;
pub(crate) use gzip::{Members, inflated};
pub use sort::Sort;
pub use text::{Charset, Lines, Offset, Transcoded};
pub(crate) use text::{frame_lines, in_utf8};

use crate::{Decoded, Rows};

/// How much of a text's start is looked at, before any of it is decoded.
pub(crate) const HEAD_BYTES: usize = 1 << 20;

/// A file's bytes. Its calls block.
pub trait Input: Send {
    /// Fewer bytes than were asked for mean that the file ends with them.
    fn read(&mut self, range: Range<u64>) -> io::Result<Bytes>;

    /// The pieces from here on rest on the bytes before `offset`, which must not change from now on.
    fn settle(&mut self, offset: u64) -> io::Result<()>;

    /// `None` for a stream, which can only be read forward.
    fn size(&self) -> Option<u64>;
}

impl Input for Bytes {
    fn read(&mut self, range: Range<u64>) -> io::Result<Bytes> {
        let end = self.len().min(range.end as usize);
        Ok(self.slice(end.min(range.start as usize)..end))
    }

    fn settle(&mut self, _: u64) -> io::Result<()> {
        Ok(())
    }

    fn size(&self) -> Option<u64> {
        Some(self.len() as u64)
    }
}

/// How far a file has been decoded, in its format's own terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    pub offset: u64,
    /// The number of the next line or record, from 1.
    pub line: u64,
}

pub struct Start {
    pub input: Box<dyn Input>,
    pub name: Arc<str>,
    /// `None` for the file's beginning.
    pub from: Option<Mark>,
    /// About how many bytes a piece should have.
    pub piece_bytes: usize,
    /// The input is only the file's start, so its end is no record's.
    pub is_cut: bool,
}

impl Start {
    pub fn of(input: impl Input + 'static, name: &str) -> Self {
        Self { input: Box::new(input), name: name.into(), from: None, piece_bytes: 1 << 20, is_cut: false }
    }
}

/// Errors are whole sentences that name the file.
pub trait Unpacker: Send + Sync {
    fn unpack(&self, start: Start) -> Result<Box<dyn Pieces>, String>;
}

pub trait Pieces: Send {
    fn next(&mut self) -> Result<Option<Piece>, String>;

    /// The file's columns that nothing takes.
    fn ignored(&self) -> Vec<String>;
}

/// An empty file has no rows, and so lacks no column.
pub struct NoPieces;

impl Pieces for NoPieces {
    fn next(&mut self) -> Result<Option<Piece>, String> {
        Ok(None)
    }

    fn ignored(&self) -> Vec<String> {
        Vec::new()
    }
}

pub struct Piece {
    pub after: Mark,
    pub work: Work,
}

/// Decoding that is pure, so that it is done on every core.
pub struct Work {
    /// About how much memory it holds, before or after.
    pub bytes: usize,
    pub decode: Box<dyn FnOnce() -> Result<Decoded, ArrowError> + Send>,
}

impl Work {
    /// As `bytes`, it keeps any other work from starting until this has gone all its way.
    pub const ALONE: usize = usize::MAX;

    /// Rows that need no decoding. `first_row` counts from 1.
    pub fn of_batch(batch: RecordBatch, source: Arc<str>, first_row: u64) -> Self {
        let bytes = batch.get_array_memory_size();
        Self { bytes, decode: Box::new(move || Ok(Rows::of_batch(batch, source, first_row).into())) }
    }

    pub fn none() -> Self {
        Self::of_batch(RecordBatch::new_empty(Schema::empty().into()), "".into(), 1)
    }

    /// It makes about `rows` rows of `schema` out of `bytes` bytes.
    pub fn new(
        (bytes, rows, schema): (usize, usize, &Schema),
        decode: impl FnOnce() -> Result<Decoded, ArrowError> + Send + 'static,
    ) -> Self {
        let row: usize = schema.fields().iter().map(|field| field.data_type().primitive_width().unwrap_or(4)).sum();
        Self { bytes: bytes.max(rows.saturating_mul(row)), decode: Box::new(decode) }
    }
}

/// Bounds what one piece can turn into, however short its records are.
pub fn most_rows(schema: &Schema) -> usize {
    const MOST_ROWS: usize = 1 << 15;
    const MOST_CELLS: usize = 1 << 18;
    MOST_ROWS.min(MOST_CELLS / schema.fields().len().max(1))
}
