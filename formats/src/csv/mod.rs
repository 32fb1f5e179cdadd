//! Delimited text. A [`CsvFormat`] reads each file's header into a [`Layout`], which cuts the file at record ends
//! and decodes the pieces, in any order and on any thread.

mod decode;
mod header;
mod index;
mod scan;

pub use decode::{Frame, Layout};
pub use header::{CsvFormat, HEAD_BYTES, Opened};
