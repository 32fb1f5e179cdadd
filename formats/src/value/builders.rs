//! The loops that fill arrays from cells.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, BinaryArray, BooleanArray, PrimitiveArray, StringArray},
    buffer::{BooleanBuffer, NullBuffer, OffsetBuffer},
    datatypes::{ArrowPrimitiveType, DataType, UInt8Type},
    error::ArrowError,
};
use weir_crds::ColumnType;
use wide::bytemuck::{Pod, pod_read_unaligned};

use super::{Builder, Cell, Cells, Marks, Misfit, Span, scalar};

const PADDING: usize = 64;
const GUID: usize = uuid::fmt::Hyphenated::LENGTH;

type Finished = Result<(ArrayRef, Vec<Misfit>), ArrowError>;

/// Which rows have no value, or a bad one.
pub struct Gaps {
    /// A bit for each row.
    valid: Vec<u64>,
    rows: usize,
    pub misfits: Vec<Misfit>,
}

/// A bit for each of up to 64 spans.
#[inline(always)]
fn not_null(spans: &[Span]) -> u64 {
    let mut flags = [0; 64];
    flags.iter_mut().zip(spans).for_each(|(flag, span)| *flag = if span.end == Span::NULL.end { 0 } else { u8::MAX });
    let lanes = flags.as_chunks().0.iter().rev();
    lanes.fold(0, |mask, lane| mask << 16 | u64::from(wide::u8x16::from_array(*lane).to_bitmask()))
}

impl Gaps {
    pub fn new(rows: usize) -> Self {
        Self { valid: Vec::with_capacity(rows / 64 + 2), rows: 0, misfits: Vec::new() }
    }

    /// Adds a row for each span, and shows `read` the place and the span of each that is not null. It gives back text
    /// that it cannot parse, which is a null if that is what it spells, or else a misfit.
    #[inline(always)]
    pub fn add_rows<'a>(&mut self, spans: &[Span], mut read: impl FnMut(usize, Span) -> Result<(), &'a [u8]>) {
        let first = self.rows;
        self.rows += spans.len();
        self.valid.resize(self.rows / 64 + 2, 0);
        for (start, spans) in (0..).step_by(64).zip(spans.chunks(64)) {
            // Nulls come at random, so they are passed over by a mask and not by a branch.
            let mut valid = not_null(spans);
            let mut left = valid;
            while left != 0 {
                let bit = left.trailing_zeros() as usize;
                left &= left - 1;
                if let Err(text) = read(start + bit, spans[bit]) {
                    valid ^= 1 << bit;
                    self.refuse(first + start + bit, text);
                }
            }
            let (word, shifted) = ((first + start) / 64, u128::from(valid) << (first % 64));
            self.valid[word] |= shifted as u64;
            self.valid[word + 1] = (shifted >> 64) as u64;
        }
    }

    #[cold]
    fn refuse(&mut self, row: usize, text: &[u8]) {
        if !scalar::is_null(text.trim_ascii()) {
            self.misfits.push(Misfit::new(row, text));
        }
    }

    pub fn take_nulls(&mut self) -> Option<NullBuffer> {
        let words: Vec<_> = std::mem::take(&mut self.valid).into_iter().map(u64::to_le).collect();
        Some(NullBuffer::new(BooleanBuffer::new(words.into(), 0, self.rows))).filter(|nulls| nulls.null_count() > 0)
    }
}

/// A row with no value, whose offset was left at zero, ends where the one before does.
pub fn close_gaps(offsets: &mut [i32]) {
    let mut latest = 0;
    for offset in offsets {
        latest = latest.max(*offset);
        *offset = latest;
    }
}

pub struct Primitives<T: ArrowPrimitiveType, F> {
    kind: DataType,
    /// Only numbers have any.
    marks: Option<Marks>,
    parse: F,
    values: Vec<T::Native>,
    gaps: Gaps,
}

impl<T: ArrowPrimitiveType, F: FnMut(Cell) -> Option<T::Native>> Primitives<T, F> {
    pub fn new(kind: DataType, marks: Option<Marks>, rows: usize, parse: F) -> Self {
        Self { kind, marks, parse, values: Vec::with_capacity(rows), gaps: Gaps::new(rows) }
    }
}

#[cold]
fn second_look<T>(parse: &mut dyn FnMut(Cell) -> Option<T>, cell: &[u8], marks: Option<Marks>) -> Option<T> {
    let (trimmed, mut parse) = (cell.trim_ascii(), |text: &[u8]| parse(Cell { onward: text, length: text.len() }));
    match marks.map(|marks| marks.respell(trimmed)) {
        Some(Some(number)) => parse(&number),
        Some(None) if trimmed.contains(&b'.') => None,
        _ => (trimmed.len() < cell.len()).then(|| parse(trimmed))?,
    }
}

impl<T: ArrowPrimitiveType<Native: Pod>, F: FnMut(Cell) -> Option<T::Native>> Builder for Primitives<T, F> {
    fn append(&mut self, cells: Cells) {
        let Self { parse, values, gaps, marks, .. } = self;
        let (first, doubts_points) = (values.len(), marks.is_some_and(Marks::doubt_points));
        values.resize(first + cells.spans.len(), T::Native::default());
        let values = &mut values[first..];
        gaps.add_rows(
            cells.spans,
            #[inline(always)]
            |row, span| {
                values[row] = match cells.get(span) {
                    Some(cell) => {
                        let parsed = if doubts_points && cell.bytes().contains(&b'.') { None } else { parse(cell) };
                        parsed.or_else(|| second_look(parse, cell.bytes(), *marks)).ok_or_else(|| cell.bytes())?
                    }
                    None => {
                        let bits = cells.typed.get(span.end as usize).ok_or(&[][..])?;
                        pod_read_unaligned(&i128::from(*bits as i64).to_le_bytes()[..size_of::<T::Native>()])
                    }
                };
                Ok(())
            },
        );
    }

    fn finish(mut self: Box<Self>) -> Finished {
        let nulls = self.gaps.take_nulls();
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
        Self { kind, bytes: Vec::new(), offsets, gaps: Gaps::new(rows) }
    }

    /// `keep` writes a cell's value and gives its length, or `None` if the cell is not a value.
    #[inline(always)]
    fn append_with(&mut self, cells: Cells, mut keep: impl FnMut(Cell, &mut [u8]) -> Option<usize>) {
        let Self { bytes, offsets, gaps, kind } = self;
        let (first, mut end) = (offsets.len() - 1, bytes.len());
        let growth = if *kind == ColumnType::Guid { GUID } else { 0 };
        let room: usize = cells.spans.iter().map(|span| (span.end - span.start) as usize + growth).sum();
        if first == 0 && !cells.spans.is_empty() {
            // The first cells tell how much room the rest will need, which saves copying as the buffer grows.
            bytes.reserve((room * offsets.capacity() / cells.spans.len() * 9 / 8).min(2 << 20));
        }
        bytes.resize(end + room + PADDING, 0);
        offsets.resize(first + 1 + cells.spans.len(), 0);
        let ends = &mut offsets[first + 1..];
        gaps.add_rows(
            cells.spans,
            #[inline(always)]
            |row, span| {
                let cell = cells.get(span).ok_or(&[][..])?;
                end += keep(cell, &mut bytes[end..]).ok_or_else(|| cell.bytes())?;
                ends[row] = end as i32;
                Ok(())
            },
        );
        close_gaps(&mut offsets[first..]);
        bytes.truncate(end);
    }

    fn as_utf8(&mut self, array: BinaryArray) -> StringArray {
        let splits_no_character =
            |text: &str| array.offsets().iter().all(|offset| text.is_char_boundary(*offset as usize));
        if array.values().is_ascii() || simdutf8::basic::from_utf8(array.values()).is_ok_and(splits_no_character) {
            let (offsets, bytes, nulls) = array.into_parts();
            #[allow(unsafe_code)]
            // SAFETY: the parts come from a valid array, and each value has just been found to be UTF-8.
            return unsafe { StringArray::new_unchecked(offsets, bytes, nulls) };
        }
        let valid = |(row, value): (usize, Option<_>)| {
            str::from_utf8(value?).inspect_err(|_| self.gaps.misfits.push(Misfit::new(row, array.value(row)))).ok()
        };
        array.iter().enumerate().map(valid).collect()
    }
}

/// A copy of a fixed size needs no call and no branch, so a short cell is copied along with what follows it.
#[inline(always)]
fn copy(cell: Cell, out: &mut [u8]) -> usize {
    match cell.onward.first_chunk::<PADDING>() {
        Some(padded) if cell.length <= PADDING => out[..PADDING].copy_from_slice(padded),
        _ => out[..cell.length].copy_from_slice(cell.bytes()),
    }
    cell.length
}

impl Builder for Texts {
    fn append(&mut self, cells: Cells) {
        match self.kind {
            ColumnType::Symbol => self.append_with(
                cells,
                #[inline(always)]
                |cell, out| match cell.bytes() {
                    bytes @ [first, ..] if *first > b' ' && bytes[bytes.len() - 1] > b' ' => Some(copy(cell, out)),
                    bytes => Some(copy(Cell { onward: bytes.trim_ascii(), length: bytes.trim_ascii().len() }, out))
                        .filter(|length| *length > 0),
                },
            ),
            ColumnType::Char => self.append_with(cells, |cell, out| {
                (cell.length == 1 || str::from_utf8(cell.bytes()).is_ok_and(|text| text.chars().count() == 1))
                    .then(|| copy(cell, out))
            }),
            ColumnType::Guid => self.append_with(cells, |cell, out| {
                Some(uuid::Uuid::try_parse_ascii(cell.bytes().trim_ascii()).ok()?.hyphenated().encode_lower(out).len())
            }),
            _ => self.append_with(
                cells,
                #[inline(always)]
                |cell, out| Some(copy(cell, out)),
            ),
        }
    }

    fn finish(mut self: Box<Self>) -> Finished {
        let nulls = self.gaps.take_nulls();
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
