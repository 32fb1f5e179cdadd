//! Text to typed values: the one place that says what fits a column.

mod builders;
mod dates;
mod list;
mod marks;
mod scalar;
mod settle;
mod time;

use std::{ops::Range, sync::Arc};

use arrow::{
    array::{ArrayRef, BinaryArray},
    datatypes::*,
    error::ArrowError,
};
use weir_crds::{Column, ColumnType, Diagnostic, node::DecimalMark};

use self::{
    builders::{Booleans, Primitives, Texts},
    list::Lists,
    time::{Clock, NANOS_PER_SECOND},
};
pub(crate) use self::{
    marks::Marks,
    scalar::is_null,
    settle::{Evidence, SERIALS, as_text, is_open_to_doubt, settle},
    time::{DAY_FIRST, MONTH_FIRST, SPREADSHEET},
};
use crate::{arrow_type, rows::Flaw};

const EXAMPLE: &str = "-1234.5 or 1.2e3";
const FORMAT_HINT: &str = "; for another spelling, set the column's `format`";

/// A range of a text that is shorter than 4 GiB.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    /// No value at all, which for a string is not the same as an empty one. It lies outside any text.
    pub const NULL: Self = Self { start: u32::MAX, end: u32::MAX };

    pub fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32 }
    }

    /// A value that needs no parsing, by its place in [`Cells::typed`].
    pub fn typed(place: usize) -> Self {
        Self { start: u32::MAX, end: place as u32 }
    }

    pub fn is_text(self) -> bool {
        self.start != u32::MAX
    }

    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// Some of one column's values, as text.
#[derive(Clone, Copy)]
pub(crate) struct Cells<'a> {
    pub text: &'a [u8],
    pub spans: &'a [Span],
    /// The bits of values that already have the column's type, if that is a number of up to 64 bits.
    pub typed: &'a [u64],
}

/// One value's text. What follows it is at hand too, so that a short value can be read as one machine word.
#[derive(Clone, Copy)]
pub(crate) struct Cell<'a> {
    onward: &'a [u8],
    length: usize,
}

impl<'a> Cells<'a> {
    #[inline(always)]
    fn get(self, span: Span) -> Option<Cell<'a>> {
        Some(Cell { onward: self.text.get(span.start as usize..)?, length: (span.end - span.start) as usize })
    }
}

impl<'a> Cell<'a> {
    #[inline(always)]
    fn bytes(self) -> &'a [u8] {
        &self.onward[..self.length]
    }

    /// A value of one to eight bytes, in the high end of a word whose other bytes are zero.
    #[inline(always)]
    fn word(self) -> Option<u64> {
        let word = self.onward.first_chunk().filter(|_| (1..=8).contains(&self.length))?;
        Some(u64::from_le_bytes(*word) << (64 - 8 * self.length))
    }
}

/// A value that did not fit, and its row. The array holds a null in its place.
pub(crate) struct Misfit {
    row: usize,
    value: String,
}

impl Misfit {
    fn new(row: usize, value: &[u8]) -> Self {
        Self { row, value: String::from_utf8_lossy(value).into_owned() }
    }
}

/// Parses cells into an array. A column at a time, so that each type gets a tight loop of its own.
pub(crate) trait Builder {
    fn append(&mut self, cells: Cells);
    fn finish(self: Box<Self>) -> Result<(ArrayRef, Vec<Misfit>), ArrowError>;
}

/// A column whose options have been checked.
#[derive(Clone, Debug)]
pub struct ValueParser {
    name: Arc<str>,
    kind: ColumnType,
    clock: Clock,
    marks: Marks,
    reason: Arc<str>,
}

impl ValueParser {
    pub fn new(column: &Column) -> Result<Self, Diagnostic> {
        let clock = Clock::new(column)?;
        let reason = format!("is not {}", expected(&column.kind, column)).into();
        Ok(Self { name: column.name.as_str().into(), kind: column.kind.clone(), clock, marks: Marks::Usual, reason })
    }

    pub(crate) fn with_marks(self, marks: Marks) -> Self {
        if !self.kind.item().is_number() {
            return self;
        }
        let example = if marks == Marks::Known(DecimalMark::Comma) { "-1234,5 or 1,2e3" } else { EXAMPLE };
        Self { marks, reason: self.reason.replace(EXAMPLE, example).into(), ..self }
    }

    /// The array, and the rows of the values that do not fit.
    pub(crate) fn parse_all(&self, values: &BinaryArray) -> Result<(ArrayRef, Vec<usize>), ArrowError> {
        let ends = values.value_offsets().windows(2).zip(values);
        let span =
            |(ends, value): (&[i32], Option<_>)| value.map_or(Span::NULL, |_| Span::new(ends[0] as _, ends[1] as _));
        let (spans, mut builder): (Vec<_>, _) = (ends.map(span).collect(), self.builder(values.offsets().len()));
        builder.append(Cells { text: values.values(), spans: &spans, typed: &[] });
        builder.finish().map(|(array, misfits)| (array, misfits.iter().map(|misfit| misfit.row).collect()))
    }

    /// An array of the one value that `text` spells, or why it spells none.
    pub fn parse_one(&self, text: Option<&str>) -> Result<ArrayRef, String> {
        let mut builder = self.builder(1);
        let span = text.map_or(Span::NULL, |text| Span::new(0, text.len()));
        builder.append(Cells { text: text.unwrap_or_default().as_bytes(), spans: &[span], typed: &[] });
        let (array, misfits) = builder.finish().map_err(|error| error.to_string())?;
        let reason = self.reason.trim_end_matches(FORMAT_HINT);
        misfits.first().map_or(Ok(array), |misfit| Err(format!("`{}` {reason}", crate::rows::excerpt(&misfit.value))))
    }

    pub(crate) fn kind(&self) -> &ColumnType {
        &self.kind
    }

    pub(crate) fn builder(&self, rows: usize) -> Box<dyn Builder> {
        builder(&self.kind, self.clock.clone(), self.marks, rows)
    }

    /// The array, with a flaw added for each value that did not fit.
    pub(crate) fn finish(
        &self,
        builder: Box<dyn Builder>,
        records: &[Span],
        flaws: &mut Vec<Flaw>,
    ) -> Result<ArrayRef, ArrowError> {
        let (array, misfits) = builder.finish()?;
        flaws.extend(misfits.into_iter().map(|Misfit { row, value }| Flaw {
            record: records[row],
            reason: self.reason_for(value.as_bytes()),
            cell: Some((self.name.clone(), value)),
        }));
        Ok(array)
    }

    fn reason_for(&self, value: &[u8]) -> Arc<str> {
        let could_have_comma = !matches!(self.marks, Marks::Known(_)) && marks::marks_of(value)[1];
        match could_have_comma && self.kind.is_number() && self.marks.respell(value).is_none() {
            true => format!("{}; {}", self.reason, settle::DECIMAL_HINT).into(),
            false => self.reason.clone(),
        }
    }
}

fn builder(kind: &ColumnType, mut clock: Clock, marks: Marks, rows: usize) -> Box<dyn Builder> {
    macro_rules! primitives {
        ($type:ty, |$cell:ident| $parse:expr) => {
            Box::new(Primitives::<$type, _>::new(
                arrow_type(kind),
                kind.is_number().then_some(marks),
                rows,
                #[inline(always)]
                move |$cell: Cell| $parse,
            ))
        };
    }
    const MINUTE: i64 = 60 * NANOS_PER_SECOND;
    match *kind {
        ColumnType::Boolean => {
            Box::new(Booleans(Box::new(Primitives::<UInt8Type, _>::new(DataType::UInt8, None, rows, scalar::boolean))))
        }
        ColumnType::Byte => primitives!(Int16Type, |cell| scalar::byte(cell.bytes())),
        ColumnType::Short => primitives!(Int16Type, |cell| scalar::long(cell)?.try_into().ok()),
        ColumnType::Int => primitives!(Int32Type, |cell| scalar::long(cell)?.try_into().ok()),
        ColumnType::Long => primitives!(Int64Type, |cell| scalar::long(cell)),
        ColumnType::Real => primitives!(Float32Type, |cell| scalar::real(cell)),
        ColumnType::Float => primitives!(Float64Type, |cell| scalar::float(cell)),
        ColumnType::Decimal { precision, scale } => {
            let limit = 10u128.pow(precision.into());
            primitives!(Decimal128Type, |cell| scalar::decimal(cell, scale)
                .filter(|value| value.unsigned_abs() < limit))
        }
        ColumnType::Timestamp => primitives!(TimestampNanosecondType, |cell| clock.instant(cell.bytes())?.nanos()),
        ColumnType::Datetime => primitives!(TimestampMicrosecondType, |cell| clock.instant(cell.bytes())?.micros()),
        ColumnType::Date => primitives!(Date32Type, |cell| clock.date(cell.bytes())),
        ColumnType::Month => primitives!(Date32Type, |cell| clock.month(cell.bytes())),
        ColumnType::Timespan => primitives!(DurationNanosecondType, |cell| clock.span(cell.bytes())),
        ColumnType::Minute => primitives!(Time32SecondType, |cell| Some(clock.of_day(cell.bytes(), MINUTE)? * 60)),
        ColumnType::Second => primitives!(Time32SecondType, |cell| clock.of_day(cell.bytes(), NANOS_PER_SECOND)),
        ColumnType::Time => primitives!(Time32MillisecondType, |cell| clock.of_day(cell.bytes(), 1_000_000)),
        ColumnType::Guid | ColumnType::Char | ColumnType::Symbol | ColumnType::String | ColumnType::Binary => {
            Box::new(Texts::new(kind.clone(), rows))
        }
        ColumnType::List(ref item) => Box::new(Lists::new(builder(item, clock, marks, rows))),
    }
}

/// What a value of the column looks like, to follow "is not".
fn expected(kind: &ColumnType, column: &Column) -> String {
    let time = |example: &str, limits: &str| {
        let once =
            column.timezone.as_ref().map(|zone| format!(", that occurs exactly once in {zone}")).unwrap_or_default();
        match &column.format {
            Some(format) => format!("a {kind} in the format `{format}`{limits}{once}"),
            None => {
                format!("a {kind} such as {example}{limits}{once}{FORMAT_HINT}")
            }
        }
    };
    match kind {
        ColumnType::Boolean => "a boolean: true, false, t, f, yes, no, y, n, on, off, 1 or 0".into(),
        ColumnType::Byte => "a byte: two hexadecimal digits".into(),
        ColumnType::Short => "a short: a whole number from -32768 to 32767".into(),
        ColumnType::Int => "an int: a whole number of up to 32 bits".into(),
        ColumnType::Long => "a long: a whole number of up to 64 bits".into(),
        ColumnType::Real | ColumnType::Float => format!("a {kind}: a number in range, written like {EXAMPLE}"),
        ColumnType::Decimal { precision, scale } => {
            format!("a {kind}: at most {} digits before the point and {scale} after it", precision - scale)
        }
        ColumnType::Guid => "a guid: 32 hexadecimal digits".into(),
        ColumnType::Char => "a single character".into(),
        ColumnType::Symbol | ColumnType::String | ColumnType::Binary => "UTF-8 text".into(),
        ColumnType::Timestamp => time("2026-03-02T14:30:00.123456789Z", ", from 1678 to 2261"),
        ColumnType::Datetime => time("2026-03-02T14:30:00.123Z", ", in whole microseconds"),
        ColumnType::Date => time("2026-03-02", ""),
        ColumnType::Month => time("2026-03", ""),
        ColumnType::Timespan => time("1D02:30:00.123456789", ""),
        ColumnType::Minute => time("14:30", ", in whole minutes"),
        ColumnType::Second => time("14:30:59", ", in whole seconds"),
        ColumnType::Time => time("14:30:59.123", ", in whole milliseconds"),
        ColumnType::List(item) => format!("a list such as [a, b] in which each item is {}", expected(item, column)),
    }
}
