//! What a file's start shows of how it writes numbers and dates. It is decided once for the file, and never for a row.

use arrow::array::{AsArray, BinaryArray};
use bytes::Bytes;
use weir_crds::{Column, ColumnType, node::DecimalMark};

use super::{
    Marks,
    dates::{Order, YearLast},
    is_null,
    marks::marks_of,
    time::{DAY_FIRST, MONTH_FIRST, SPREADSHEET},
};
use crate::{Chunk, Format, rows::excerpt};

pub(super) const DECIMAL_HINT: &str = "`decodeCsv` takes `decimal: point` or `decimal: comma`";
/// The first few records nearly always settle it, and spare the rest from being read twice.
const GLIMPSE_BYTES: usize = 4 << 10;
/// 1980 to 2064, as a spreadsheet counts days. Counted from 1970 or 2000, they would all lie far ahead.
pub const SERIALS: std::ops::Range<f64> = 29_221.0..60_000.0;

/// What one column's values say. Each pair counts those that can be read in just the one way, and just the other.
#[derive(Clone, Default)]
pub struct Evidence {
    marks: [usize; 2],
    orders: [usize; 2],
    /// The first that could be read in two ways: one with a comma, any number, and a date.
    with_comma: Option<String>,
    number: Option<String>,
    date: Option<String>,
    values: usize,
    year_last: usize,
    serials: usize,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settled {
    pub marks: Marks,
    /// For a column that has none.
    pub format: Option<&'static str>,
}

fn keep(first: &mut Option<String>, value: &[u8]) {
    first.get_or_insert_with(|| excerpt(&String::from_utf8_lossy(value)));
}

/// A column's own values decide, or else those of all the file's columns.
fn winner<T>(own: [usize; 2], all: impl Iterator<Item = [usize; 2]>, [one, other]: [T; 2]) -> Option<T> {
    let votes = if own == [0; 2] { all.fold(own, |sum, it| [sum[0] + it[0], sum[1] + it[1]]) } else { own };
    (votes[0] != votes[1]).then_some(if votes[0] > votes[1] { one } else { other })
}

impl Evidence {
    pub fn add_numbers(&mut self, values: &BinaryArray) {
        self.values += values.iter().len();
        for value in values.iter().flatten() {
            match marks_of(value) {
                [true, true] => {
                    keep(&mut self.number, value);
                    value.contains(&b',').then(|| keep(&mut self.with_comma, value));
                }
                [point, comma] => self.marks = [self.marks[0] + usize::from(point), self.marks[1] + usize::from(comma)],
            }
        }
    }

    pub fn add_dates(&mut self, values: &BinaryArray) {
        for value in values.iter().flatten().map(<[u8]>::trim_ascii).filter(|value| !is_null(value)) {
            let serial = || str::from_utf8(value).ok()?.replace(',', ".").parse().ok();
            self.values += 1;
            self.serials += usize::from(serial().is_some_and(|days| SERIALS.contains(&days)));
            let Some(date) = YearLast::read(value) else { continue };
            self.year_last += 1;
            match [Order::DayFirst, Order::MonthFirst].map(|order| date.day(order)) {
                [Some(_), None] if !date.is_short => self.orders[0] += 1,
                [None, Some(_)] => self.orders[1] += 1,
                [one, other] if one != other || (date.is_short && one.is_some()) => keep(&mut self.date, value),
                _ => {}
            }
        }
    }

    /// `unsettled` is for a file that does not say. An error follows the column's name.
    pub fn marks(&self, file: &[Self], unsettled: Marks) -> Result<Marks, String> {
        let found = winner(self.marks, file.iter().map(|it| it.marks), [DecimalMark::Point, DecimalMark::Comma]);
        match (unsettled, found, if unsettled == Marks::Wary { &self.number } else { &self.with_comma }) {
            (Marks::Known(_), ..) | (_, None, None) => Ok(unsettled),
            (_, Some(mark), _) => Ok(Marks::Known(mark)),
            (_, None, Some(value)) => Err(format!("has `{value}`, which could have a fraction or thousands")),
        }
    }

    /// An error follows the column's name.
    pub fn format(&self, file: &[Self]) -> Result<Option<&'static str>, String> {
        match (winner(self.orders, file.iter().map(|it| it.orders), [DAY_FIRST, MONTH_FIRST]), &self.date) {
            _ if self.serials > 0 && self.serials == self.values => Ok(Some(SPREADSHEET)),
            (Some(order), _) => Ok(Some(order).filter(|_| self.year_last > 0 || self.values == 0)),
            (None, Some(value)) => Err(format!("has `{value}`, which could start with its day or its month")),
            (None, None) => Ok(None),
        }
    }

    pub fn has_year_last(&self) -> bool {
        self.year_last > 0
    }

    /// More values could not change how the column is read, short of contradicting these.
    fn is_enough(&self, column: &Column, file: &[Self], has_commas: bool) -> bool {
        match column.kind.is_number() {
            true if !has_commas => self.values > 0,
            true => self.marks != [0; 2] || (self.number.is_none() && file.iter().any(|it| it.marks != [0; 2])),
            false => self.orders != [0; 2] || (self.values > 0 && self.year_last == 0),
        }
    }
}

/// Whether a file could write the column's values in more ways than one.
pub fn is_open_to_doubt(column: &Column, marks: Marks) -> bool {
    (column.kind.has_date() && column.format.is_none())
        || (column.kind.is_number() && !matches!(marks, Marks::Known(_)))
}

/// The same column of the source, taken as it is written.
pub fn as_text(column: &Column) -> Column {
    Column { kind: ColumnType::Binary, format: None, timezone: None, ..column.clone() }
}

/// `text` decodes `columns` [`as_text`], and `body` is the start of the file's records. Unless its values may have
/// commas, or stand for them, no number is in doubt. An error follows the file's name.
pub fn settle(
    columns: &[&Column],
    text: &dyn Format,
    (mut body, is_all): (&[u8], bool),
    (unsettled, has_commas): (Marks, bool),
) -> Result<Vec<Settled>, String> {
    let (mut file, mut length) = (vec![Evidence::default(); columns.len()], GLIMPSE_BYTES);
    let is_open = |file: &[Evidence], place: usize| !file[place].is_enough(columns[place], file, has_commas);
    while !body.is_empty() && (0..columns.len()).any(|place| is_open(&file, place)) {
        let is_rest = length >= body.len();
        let frame = text.frame(&body[..length.min(body.len())], is_all && is_rest).filter(|frame| frame.bytes > 0);
        length = length.saturating_mul(4);
        let Some(frame) = frame else { if is_rest { break } else { continue } };
        let bytes = Bytes::copy_from_slice(body.split_off(..frame.bytes).unwrap_or_default());
        let chunk = Chunk { source: "".into(), first_line: 1, lines: frame.lines, bytes, is_last: false };
        let decoded = text.decode(chunk).map_err(|error| format!("cannot be read: {error}"))?;
        for place in (0..columns.len()).filter(|place| is_open(&file, *place)).collect::<Vec<_>>() {
            let values = decoded.rows.batch.column(place).as_binary();
            if columns[place].kind.is_number() {
                file[place].add_numbers(values)
            } else {
                file[place].add_dates(values)
            }
        }
    }
    let settled = |(column, own): (&&Column, &Evidence)| {
        let doubt = |cause, hint| {
            format!(
                "is ambiguous: column `{}` {cause}, and nothing in the file's first MiB says which; {hint}",
                column.name
            )
        };
        Ok(match column.kind.is_number() {
            true => Settled { marks: own.marks(&file, unsettled).map_err(|it| doubt(it, DECIMAL_HINT))?, format: None },
            false => {
                let hint = "give the column `format: dayFirst` or `format: monthFirst`";
                Settled { format: own.format(&file).map_err(|it| doubt(it, hint))?, ..Settled::default() }
            }
        })
    };
    columns.iter().zip(&file).map(settled).collect()
}

impl Settled {
    pub fn column(&self, column: &Column) -> Column {
        Column { format: column.format.clone().or(self.format.map(Into::into)), ..column.clone() }
    }
}
