//! JSON: one document, an array of objects, or one a line. Values stay text until their columns' parsers read them.

mod file;
mod keys;
mod parse;
mod scan;

pub use file::JsonDecoder;
pub(crate) use parse::Parser;
pub(crate) use scan::parts_of;
