//! Finds, from a sample of a source, how to decode it and what columns it has. Each guess is tried with the same
//! decoders and parsers that will read the rest.

mod columnar;
mod file;
mod json;
mod table;
mod text;

use arrow::array::ArrayRef;
pub use file::of_file;
pub use json::{of_records, stated_by, whole_record};
use serde_json::{Map, Value};
pub use table::{name_columns, time_column};
pub use text::{as_written, no_column, of_texts};
use weir_crds::Column;

/// What the user has said.
#[derive(Clone, Default)]
pub struct Hints {
    /// The key of the decoder that gives the rows, and options for it or for whichever is found.
    pub decoder: Option<String>,
    pub options: Map<String, Value>,
    /// The `format` of dates that could start with their days or their months.
    pub dates: Option<String>,
    /// Bad records will be set aside, so they need not stop the import.
    pub rejects: bool,
}

#[derive(Default)]
pub struct Inferred {
    /// Each one's key and options.
    pub decoders: Vec<(String, Map<String, Value>)>,
    /// Under the names that the source has. There are none if only the decoder can tell.
    pub columns: Vec<Guess>,
}

impl Inferred {
    /// The sample had columns, and no value in any.
    pub fn is_blank(&self) -> bool {
        !self.columns.is_empty() && self.columns.iter().all(|guess| guess.note.as_deref() == Some(text::NO_VALUES))
    }
}

/// What a source says of a column, beyond how its values are spelt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stated {
    Nothing,
    /// So digits alone make no number.
    Text,
    Decimal,
    Float,
}

pub struct Guess {
    pub column: Column,
    /// Why, where that may come as a surprise.
    pub note: Option<String>,
    /// The sample's, in the column's type.
    values: Option<ArrayRef>,
}

impl From<Column> for Guess {
    fn from(column: Column) -> Self {
        Self { column, note: None, values: None }
    }
}

impl Guess {
    fn noted(self, note: impl Into<String>) -> Self {
        Self { note: Some(note.into()), ..self }
    }
}
