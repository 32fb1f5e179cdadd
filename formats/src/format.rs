//! What a reader of files asks of a decoder.

use std::sync::Arc;

use arrow::{datatypes::Schema, error::ArrowError};

use crate::{Chunk, Decoded};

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

/// Bounds what one chunk can turn into, however short its records are.
pub fn most_rows(schema: &Schema) -> usize {
    const MOST_ROWS: usize = 1 << 15;
    const MOST_CELLS: usize = 1 << 18;
    MOST_ROWS.min(MOST_CELLS / schema.fields().len().max(1))
}

/// About how many bytes a decoded row takes, however little text it had.
pub fn row_bytes(schema: &Schema) -> usize {
    schema.fields().iter().map(|field| field.data_type().primitive_width().unwrap_or(4)).sum()
}

/// The length of the byte-order mark that a text starts with, if it does.
pub(crate) fn mark_length(text: &[u8]) -> usize {
    const MARK: &[u8] = "\u{feff}".as_bytes();
    if text.starts_with(MARK) { MARK.len() } else { 0 }
}
