//! Delimited text. A [`CsvFormat`] reads each file's header into a layout, which cuts the file at record ends
//! and decodes the pieces, in any order and on any thread.

mod decode;
mod dialect;
mod header;
mod index;
mod message;
mod padding;
mod scan;

use decode::Layout;
pub(crate) use dialect::Dialect;
pub use header::CsvFormat;
pub(crate) use header::delimiter_of;
pub(crate) use header::numbered;
pub(crate) use message::CsvMessages;
