//! What the formats that are read a record at a time share. Each walks its record, and puts the values that are
//! [`Wanted`] on a [`Sheet`], which hands them to the same parsers that read delimited text.

mod cursor;
mod datum;
mod sheet;
mod typed;
mod wanted;

pub(crate) use cursor::{Cursor, unzigzag};
pub use datum::{Datum, Time};
pub(crate) use datum::{is_list_of_text, write_instant};
pub(crate) use sheet::Sheet;
pub use typed::{Field, Found, Typed};
pub use wanted::Wanted;
pub(crate) use wanted::{Binding, ROOT};

/// What is wrong with a record, in words that follow it.
pub type Reason = std::borrow::Cow<'static, str>;

/// How deep values may lie within one another.
pub(crate) const MAX_DEPTH: usize = 128;

pub(crate) fn too_deep() -> Reason {
    format!("is nested more than {MAX_DEPTH} deep").into()
}
