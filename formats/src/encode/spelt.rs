use arrow::{array::Array, error::ArrowError};
use weir_crds::ColumnType;

use crate::{
    columnar::Values,
    record::{Datum, Time},
};

/// A column's values as text that its own type reads back.
pub struct Spelt {
    values: Values,
    kind: ColumnType,
}

impl Spelt {
    pub fn new(array: &dyn Array, kind: &ColumnType) -> Result<Self, ArrowError> {
        Ok(Self { values: Values::of(array, Time::Instant)?, kind: kind.clone() })
    }

    /// A list is no one value, and gives a null.
    pub fn get(&self, row: usize) -> Datum<'static> {
        self.values.get(row).unwrap_or(Datum::Null)
    }

    /// Writes nothing for a null, bytes in hexadecimal, and a list as JSON.
    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        const DIGITS: &[u8; 16] = b"0123456789abcdef";
        let span = match self.values.get(row) {
            Some(Datum::Bytes(span)) => span,
            other => return self.spell(other, row, out),
        };
        let halves = self.values.text[span.range()].iter().flat_map(|byte| [byte >> 4, byte & 15]);
        out.extend(halves.map(|half| DIGITS[usize::from(half)]));
    }

    /// The same, but with bytes as they are.
    pub(crate) fn write_raw(&self, row: usize, out: &mut Vec<u8>) {
        self.spell(self.values.get(row), row, out);
    }

    #[inline(always)]
    fn spell(&self, value: Option<Datum>, row: usize, out: &mut Vec<u8>) {
        match value {
            Some(Datum::Null) => {}
            Some(datum) => datum.spell(&self.kind, &self.values.text, out),
            // It fails only on text that is not UTF-8, which a column cannot hold.
            None => drop(self.values.write_json(row, self.kind.item(), out)),
        }
    }
}
