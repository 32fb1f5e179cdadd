//! The loops that fill arrays from cells.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, BinaryArray, BooleanArray, BooleanBufferBuilder, PrimitiveArray, StringArray},
    buffer::{NullBuffer, OffsetBuffer},
    datatypes::{ArrowPrimitiveType, DataType, UInt8Type},
    error::ArrowError,
};
use weir_crds::ColumnType;

use super::{Builder, Cells, Misfit, Span, scalar};

type Finished = Result<(ArrayRef, Vec<Misfit>), ArrowError>;

/// The rows that have no value, or a bad one.
#[derive(Default)]
pub struct Gaps {
    pub nulls: Vec<u32>,
    pub misfits: Vec<Misfit>,
}

impl Gaps {
    /// Notes a row that could not be parsed: a null if that is what it spells, or else a misfit.
    pub fn add(&mut self, row: usize, cell: &[u8]) {
        self.nulls.push(row as u32);
        if !scalar::is_null(cell.trim_ascii()) {
            self.misfits.push(Misfit::new(row, cell));
        }
    }

    pub fn null_buffer(&self, rows: usize) -> Option<NullBuffer> {
        (!self.nulls.is_empty()).then(|| {
            let mut valid = BooleanBufferBuilder::new(rows);
            valid.append_n(rows, true);
            self.nulls.iter().for_each(|row| valid.set_bit(*row as usize, false));
            valid.finish().into()
        })
    }
}

pub struct Primitives<T: ArrowPrimitiveType, F> {
    kind: DataType,
    parse: F,
    values: Vec<T::Native>,
    gaps: Gaps,
}

impl<T: ArrowPrimitiveType, F: FnMut(&[u8]) -> Option<T::Native>> Primitives<T, F> {
    pub fn new(kind: DataType, rows: usize, parse: F) -> Self {
        Self { kind, parse, values: Vec::with_capacity(rows), gaps: Gaps::default() }
    }
}

#[cold]
fn second_look<T: Default>(parse: &mut dyn FnMut(&[u8]) -> Option<T>, cell: &[u8], row: usize, gaps: &mut Gaps) -> T {
    let trimmed = cell.trim_ascii();
    (trimmed.len() < cell.len()).then(|| parse(trimmed)).flatten().unwrap_or_else(|| {
        gaps.add(row, cell);
        T::default()
    })
}

impl<T: ArrowPrimitiveType, F: FnMut(&[u8]) -> Option<T::Native>> Builder for Primitives<T, F> {
    fn append(&mut self, cells: Cells) {
        let Self { parse, values, gaps, .. } = self;
        let first = values.len();
        values.extend(cells.spans.iter().enumerate().map(|(index, span)| match cells.text.get(span.range()) {
            Some(cell) => parse(cell).unwrap_or_else(|| second_look(parse, cell, first + index, gaps)),
            None => {
                gaps.nulls.push((first + index) as u32);
                T::Native::default()
            }
        }));
    }

    fn finish(self: Box<Self>) -> Finished {
        let nulls = self.gaps.null_buffer(self.values.len());
        let array = PrimitiveArray::<T>::try_new(self.values.into(), nulls)?.with_data_type(self.kind);
        Ok((Arc::new(array), self.gaps.misfits))
    }
}

/// Packs a builder of zeros and ones into bits.
pub struct Booleans(pub Box<dyn Builder>);

impl Builder for Booleans {
    fn append(&mut self, cells: Cells) {
        self.0.append(cells);
    }

    fn finish(self: Box<Self>) -> Finished {
        let (bytes, misfits) = self.0.finish()?;
        Ok((Arc::new(BooleanArray::from_unary(bytes.as_primitive::<UInt8Type>(), |byte| byte != 0)), misfits))
    }
}

pub struct Texts {
    kind: ColumnType,
    bytes: Vec<u8>,
    offsets: Vec<i32>,
    gaps: Gaps,
}

impl Texts {
    pub fn new(kind: ColumnType, rows: usize) -> Self {
        let mut offsets = Vec::with_capacity(rows + 1);
        offsets.push(0);
        Self { kind, bytes: Vec::new(), offsets, gaps: Gaps::default() }
    }

    /// Appends each cell through `write`, which says whether it was a value.
    #[inline(always)]
    fn append_with(&mut self, cells: Cells, write: impl Fn(Span, &[u8], &mut Vec<u8>) -> bool) {
        let Self { bytes, offsets, gaps, .. } = self;
        let first = offsets.len() - 1;
        let wanted = offsets.capacity();
        offsets.extend(cells.spans.iter().enumerate().map(|(index, span)| {
            match cells.text.get(span.range()) {
                Some(cell) if write(*span, cell, bytes) => {}
                Some(cell) => gaps.add(first + index, cell),
                None => gaps.nulls.push((first + index) as u32),
            }
            bytes.len() as i32
        }));
        // The first cells tell how much room the rest will need, which saves copying as the buffer grows.
        if first == 0 && !cells.spans.is_empty() {
            bytes.reserve((bytes.len() * wanted / cells.spans.len()).min(1 << 20));
        }
    }

    fn as_utf8(&mut self, array: BinaryArray) -> StringArray {
        StringArray::try_from_binary(array.clone()).unwrap_or_else(|_| {
            let valid = |(row, value): (usize, Option<_>)| {
                str::from_utf8(value?).inspect_err(|_| self.gaps.misfits.push(Misfit::new(row, array.value(row)))).ok()
            };
            array.iter().enumerate().map(valid).collect()
        })
    }
}

/// Copies a cell. A copy of a fixed size needs no call and no branch, so a short cell is copied long and cut back.
#[inline(always)]
fn copy(text: &[u8], span: Span, cell: &[u8], out: &mut Vec<u8>) -> bool {
    match text.get(span.range().start..).and_then(<[u8]>::first_chunk::<32>) {
        Some(padded) if cell.len() <= padded.len() => {
            let end = out.len() + cell.len();
            out.extend_from_slice(padded);
            out.truncate(end);
        }
        _ => out.extend_from_slice(cell),
    }
    true
}

impl Builder for Texts {
    fn append(&mut self, cells: Cells) {
        let text = cells.text;
        match self.kind {
            ColumnType::Symbol => self.append_with(cells, |span, cell, out| match cell {
                [first, ..] if *first > b' ' && cell[cell.len() - 1] > b' ' => copy(text, span, cell, out),
                _ => {
                    out.extend_from_slice(cell.trim_ascii());
                    !cell.trim_ascii().is_empty()
                }
            }),
            ColumnType::Char => self.append_with(cells, |span, cell, out| {
                (cell.len() == 1 || str::from_utf8(cell).is_ok_and(|cell| cell.chars().count() == 1))
                    && copy(text, span, cell, out)
            }),
            ColumnType::Guid => self.append_with(cells, |_, cell, out| {
                let guid = uuid::Uuid::try_parse_ascii(cell.trim_ascii());
                guid.map(|guid| out.extend_from_slice(guid.hyphenated().encode_lower(&mut [0; 36]).as_bytes())).is_ok()
            }),
            _ => self.append_with(cells, |span, cell, out| copy(text, span, cell, out)),
        }
    }

    fn finish(mut self: Box<Self>) -> Finished {
        let nulls = self.gaps.null_buffer(self.offsets.len() - 1);
        self.bytes.shrink_to_fit();
        let offsets = OffsetBuffer::new(std::mem::take(&mut self.offsets).into());
        let binary = BinaryArray::try_new(offsets, std::mem::take(&mut self.bytes).into(), nulls)?;
        let array = match self.kind {
            ColumnType::Binary => Arc::new(binary) as Arc<dyn Array>,
            _ => Arc::new(self.as_utf8(binary)),
        };
        Ok((array, self.gaps.misfits))
    }
}
