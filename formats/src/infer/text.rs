//! A column's type, from some of its values as text. A type is chosen only if it holds every one of them exactly.

use arrow::array::{AsArray, BinaryArray, RecordBatch};
use weir_crds::{Column, ColumnType, node::DecimalMark};

use super::{Guess, Hints, Stated, table::is_named_as_time};
use crate::{
    ValueParser,
    rows::excerpt,
    value::{DAY_FIRST, Evidence, MONTH_FIRST, Marks, SERIALS, SPREADSHEET, is_null},
};

/// Longer text, or text with spaces, is unlikely to be one of a few names.
const LONGEST_SYMBOL: usize = 32;
/// A float keeps any number of 15 digits, and is itself written with up to 17.
const FLOAT_DIGITS: usize = 17;
const SAFE_DIGITS: usize = 15;
pub(super) const NO_VALUES: &str = "the sample has no values";

pub(super) struct Source {
    pub name: String,
    pub values: BinaryArray,
    pub stated: Stated,
}

/// One that no source has.
pub fn no_column() -> Column {
    Column { optional: true, ..Column::new("(none)", ColumnType::String) }
}

/// Columns that take any value.
pub fn as_written(names: Vec<String>) -> Vec<Column> {
    names.into_iter().map(|name| Column::new(name, ColumnType::Binary)).collect()
}

/// `rows` has columns [`as_written`]. An error follows the source's name.
pub fn of_texts(rows: &RecordBatch, stated: &dyn Fn(&str) -> Stated, hints: &Hints) -> Result<Vec<Guess>, String> {
    Ok(guess_all(sources_of(rows, stated), (Marks::Known(DecimalMark::Point), false), hints)?.0)
}

pub(super) fn sources_of(rows: &RecordBatch, stated: &dyn Fn(&str) -> Stated) -> Vec<Source> {
    let columns = rows.schema_ref().fields().iter().zip(rows.columns());
    columns
        .map(|(field, it)| Source {
            name: field.name().clone(),
            values: it.as_binary().clone(),
            stated: stated(field.name()),
        })
        .collect()
}

/// With how the numbers are written, if the values show that.
pub(super) fn guess_all(
    sources: Vec<Source>,
    (given, is_parted_by_commas): (Marks, bool),
    hints: &Hints,
) -> Result<(Vec<Guess>, Marks), String> {
    let evidence = |source: &Source| {
        let (mut evidence, marks) = (Evidence::default(), [DecimalMark::Point, DecimalMark::Comma].map(Marks::Known));
        if marks.into_iter().any(|marks| source.numbers(marks).is_some()) {
            evidence.add_numbers(&source.values);
        } else {
            evidence.add_dates(&source.values);
        }
        evidence
    };
    let file: Vec<_> = sources.iter().map(evidence).collect();
    let doubt = |source: &Source, cause, hint| format!("is ambiguous: column `{}` {cause}; give {hint}", source.name);
    let marks = Evidence::default().marks(&file, given)?;
    let guess = |(source, own): (&Source, &Evidence)| {
        // Among commas, another column's `1,2` is as likely a list, and too little to make 1.500 thousands.
        let is_alone = is_parted_by_commas && marks != given && marks == Marks::Known(DecimalMark::Comma);
        let settled = if is_alone { own.marks(&[], Marks::Wary) } else { own.marks(&file, marks) };
        settled.map_err(|cause| doubt(source, cause, "`--decimal point` or `--decimal comma`"))?;
        let format = match (hints.dates.as_deref(), own.format(&file)) {
            (Some(given), _) if own.has_year_last() => Some(given),
            (_, Err(cause)) if [DAY_FIRST, MONTH_FIRST].iter().any(|order| source.time(Some(order)).is_some()) => {
                return Err(doubt(source, cause, "`--dates dayFirst` or `--dates monthFirst`"));
            }
            (_, found) => found.ok().flatten(),
        };
        Ok(source.guess(marks, format))
    };
    Ok((sources.iter().zip(&file).map(guess).collect::<Result<_, _>>()?, marks))
}

fn is_whole(number: &[u8]) -> bool {
    number.strip_prefix(b"-").unwrap_or(number).iter().all(u8::is_ascii_digit)
}

impl Source {
    fn filled(&self) -> impl Iterator<Item = &[u8]> {
        self.values.iter().flatten().map(<[u8]>::trim_ascii).filter(|value| !is_null(value))
    }

    fn all(&self, test: impl Fn(&[u8]) -> bool) -> bool {
        self.filled().all(test)
    }

    /// The guess, and the rows that it does not hold.
    fn tried(&self, kind: ColumnType, format: Option<&str>, marks: Marks) -> Option<(Guess, Vec<usize>)> {
        let column = Column { format: format.map(Into::into), ..Column::new(&self.name, kind) };
        let (values, misfits) = ValueParser::new(&column).ok()?.with_marks(marks).parse_all(&self.values).ok()?;
        Some((Guess { column, note: None, values: Some(values) }, misfits))
    }

    fn first_fit(&self, kinds: &[ColumnType], format: Option<&str>, marks: Marks) -> Option<Guess> {
        let mut tried = kinds.iter().filter_map(|kind| self.tried(kind.clone(), format, marks));
        tried.find(|(_, misfits)| misfits.is_empty()).map(|(guess, _)| guess)
    }

    /// Each value with a point, if all are numbers. Digits in groups of one fixed pattern are a telephone's or a host's.
    fn numbers(&self, marks: Marks) -> Option<Vec<Vec<u8>>> {
        let first = self.filled().next()?;
        let is_code = |value: &[u8]| {
            value.len() == first.len() && (value.contains(&b' ') || value.iter().filter(|it| **it == b'.').count() > 1)
        };
        let numbers: Vec<_> =
            self.filled().map(|value| marks.respell(value).or_else(|| infinity(value))).collect::<Option<_>>()?;
        let has_commas = || self.filled().any(|value| value.contains(&b','));
        let is_host = |value: &[u8]| str::from_utf8(value).is_ok_and(|it| it.parse::<std::net::Ipv4Addr>().is_ok());
        let are_codes = (self.all(is_code) && numbers.iter().all(|it| is_whole(it))) || self.all(is_host);
        (!(are_codes || (self.stated == Stated::Text && has_commas()))).then_some(numbers)
    }

    fn guess(&self, marks: Marks, format: Option<&str>) -> Guess {
        let is_word =
            |value: &[u8]| ["true", "false", "yes", "no"].iter().any(|it| value.eq_ignore_ascii_case(it.as_bytes()));
        let typed = match self.numbers(marks) {
            _ if self.filled().next().is_none() => Some(self.text().noted(NO_VALUES)),
            _ if self.all(is_word) => self.first_fit(&[ColumnType::Boolean], None, marks),
            Some(numbers) => self.counted_time(&numbers).or_else(|| self.number(&numbers, marks)),
            None if self.all(|value| value.len() == 36)
                && let Some(guid) = self.first_fit(&[ColumnType::Guid], None, marks) =>
            {
                Some(guid)
            }
            None => self.time(format),
        };
        typed.unwrap_or_else(|| Guess { note: self.near_miss(marks, format), ..self.text() })
    }

    fn text(&self) -> Guess {
        let is_name =
            |value: &[u8]| (1..=LONGEST_SYMBOL).contains(&value.len()) && !value.iter().any(u8::is_ascii_whitespace);
        let values = || self.values.iter().flatten();
        let kind = match () {
            () if values().any(|value| str::from_utf8(value).is_err()) => ColumnType::Binary,
            () if values().next().is_some() && values().all(is_name) => ColumnType::Symbol,
            () => ColumnType::String,
        };
        Column::new(&self.name, kind).into()
    }

    /// What keeps a column of numbers or times from being one.
    fn near_miss(&self, marks: Marks, format: Option<&str>) -> Option<String> {
        let count = self.filled().count();
        [(ColumnType::Float, None, "numbers"), (ColumnType::Datetime, format, "times")].into_iter().find_map(
            |(kind, format, what)| {
                let (_, misfits) = self.tried(kind, format, marks)?;
                let value = excerpt(&String::from_utf8_lossy(self.values.value(*misfits.first()?)));
                (misfits.len() * 2 <= count).then(|| format!("mostly {what}, but `{value}` is not"))
            },
        )
    }

    fn number(&self, numbers: &[Vec<u8>], marks: Marks) -> Option<Guess> {
        let are_whole = numbers.iter().all(|number| is_whole(number));
        let has_leading_zero = |it: &[u8]| {
            matches!(it, [b'0', b'0'..=b'9', ..] | [b'-', b'0', b'0'..=b'9', ..]) || (are_whole && it[0] == b'+')
        };
        let has_exponent = |number: &[u8]| number.iter().any(u8::is_ascii_alphabetic);
        // Such as 12E45.
        let is_code = |number: &Vec<u8>| !number.iter().any(|byte| b".+-".contains(byte));
        let fits_float = |number: &Vec<u8>| {
            let digits: Vec<_> = number.iter().filter(|it| it.is_ascii_digit()).skip_while(|it| **it == b'0').collect();
            let significant = digits.iter().rposition(|digit| **digit != b'0').map_or(0, |last| last + 1);
            has_exponent(number) || significant <= if is_whole(number) { SAFE_DIGITS } else { FLOAT_DIGITS }
        };
        let scale = numbers.iter().filter_map(|it| it.iter().rev().position(|byte| *byte == b'.')).max().unwrap_or(0);
        let kind = match () {
            () if self.filled().any(has_leading_zero) => {
                return Some(self.text().noted("text, to keep its leading zeros or signs"));
            }
            () if are_whole && self.stated == Stated::Text => return Some(self.text()),
            () if self.stated == Stated::Decimal => ColumnType::Decimal { precision: 38, scale: scale.min(38) as u8 },
            () if self.stated == Stated::Float => ColumnType::Float,
            () if are_whole => ColumnType::Long,
            () if numbers.iter().all(is_code) && numbers.iter().all(|it| it[0].is_ascii_digit()) => {
                return Some(self.text());
            }
            () if numbers.iter().all(fits_float) => ColumnType::Float,
            () => ColumnType::Decimal { precision: 38, scale: scale.min(38) as u8 },
        };
        self.first_fit(&[kind], None, marks)
            .or_else(|| Some(self.text().noted("text, since no number has so many digits")))
    }

    /// Numbers are times only if their column's name says so, and they all fall in likely years.
    fn counted_time(&self, numbers: &[Vec<u8>]) -> Option<Guess> {
        // From 1990 to 2100, but for spreadsheets' days.
        let (seconds, date) = (6.4e8..4.1e9, &[ColumnType::Date, ColumnType::Timestamp][..]);
        let in_units = |unit: f64| seconds.start * unit..seconds.end * unit;
        let counts = [
            (SERIALS, SPREADSHEET, date),
            (19_000_101.0..21_000_101.0, "%Y%m%d", &date[..1]),
            (in_units(1.0), "epochSeconds", &date[1..]),
            (in_units(1e3), "epochMillis", &date[1..]),
            (in_units(1e6), "epochMicros", &date[1..]),
            (in_units(1e9), "epochNanos", &date[1..]),
        ];
        let values: Vec<f64> = numbers.iter().map(|it| fast_float2::parse(it).ok()).collect::<Option<_>>()?;
        let (_, format, kinds) = counts.into_iter().find(|(range, ..)| values.iter().all(|it| range.contains(it)))?;
        // A `time` of 40000 is more likely a length of time.
        let is_named =
            is_named_as_time(&self.name) && (format != SPREADSHEET || self.name.to_lowercase().contains("date"));
        is_named.then(|| self.first_fit(kinds, Some(format), Marks::Usual))?
    }

    fn time(&self, format: Option<&str>) -> Option<Guess> {
        use ColumnType::*;
        let has_clock = |value: &[u8]| value.contains(&b':');
        let has_seconds = |value: &[u8]| value.iter().filter(|byte| **byte == b':').count() == 2;
        let is_on_clock = |value: &[u8]| has_seconds(value) || value.len() >= 5;
        let (dated, others): (&[_], &[_]) = match self.filled().any(has_clock) {
            false => (&[Date, Timestamp, Month], &[]),
            true if self.filled().any(|value| value.contains(&b'D')) => (&[Timestamp, Datetime], &[Timespan]),
            true if self.all(|value| has_clock(value) && is_on_clock(value)) => {
                (&[Timestamp, Datetime], &[Time, Timespan])
            }
            true => (&[Timestamp, Datetime], &[]),
        };
        self.first_fit(dated, format, Marks::Usual).or_else(|| self.first_fit(others, None, Marks::Usual))
    }
}

fn infinity(value: &[u8]) -> Option<Vec<u8>> {
    fast_float2::parse::<f64, _>(value).is_ok_and(f64::is_infinite).then(|| b"-inf".into())
}
