//! Finds a file's delimiter and header when none of its columns are known.

use weir_crds::node::{DecodeCsv, Header};

use super::{
    delimiter_of,
    header::{Candidate, MAX_TITLES, USUAL_DELIMITERS, candidates, numbered},
};
use crate::{file::mark_length, value::is_null};

/// How many records are looked at.
const RECORDS: usize = 200;
const LONGEST_NAME: usize = 64;

pub struct Dialect {
    pub delimiter: u8,
    /// As a column's `from` would give them; `None` if there is no header.
    pub names: Option<Vec<String>>,
    pub width: usize,
    /// How many records stand above the header.
    pub titles: usize,
}

impl Dialect {
    /// `header` is what the user has said of it.
    pub fn of(head: &[u8], is_all: bool, options: &DecodeCsv, header: Option<Header>) -> Result<Self, String> {
        let text = &head[mark_length(head)..];
        let given = delimiter_of(options.delimiter.as_deref()).map_err(|fault| fault.to_string())?;
        let tried = given.as_ref().map_or(&USUAL_DELIMITERS[..], std::slice::from_ref).iter().map(|&delimiter| {
            let records = candidates(text, delimiter, is_all, RECORDS);
            let alike = |record: &Candidate| records.iter().filter(|other| other.width == record.width).count();
            // Titles are narrower than the table, and may outnumber its rows.
            let usual =
                records.iter().map(|it| (it.width > 1 && (alike(it) > 1 || records.len() < 3), alike(it), it.width));
            let (mut is_parted, mut count, mut width) = usual.max().unwrap_or_default();
            let last = records.last().map_or(0, |it| it.width);
            let tail = records.iter().rposition(|it| it.width != last).map_or(0, |at| at + 1);
            if let [header, rows @ ..] = &records[tail..]
                && last > width.max(1)
                && is_unlike(header, rows)
            {
                (is_parted, count, width) = (true, 1 + rows.len(), last);
            }
            let is_table = is_parted && (records.len() - count <= MAX_TITLES || 2 * count > records.len());
            // A comma may be a decimal mark, so it loses a tie, except where nothing parts the fields.
            let score = if is_table { (count, delimiter != b',', width) } else { (0, delimiter == b',', 0) };
            (score, delimiter, if is_table { width } else { records.first().map_or(0, |it| it.width) }, records)
        });
        let (_, delimiter, width, records) = tried.max_by_key(|found| found.0).unwrap_or_default();
        let filled = records.iter().filter(|it| it.width == width).map(|it| it.names.len()).max().unwrap_or(0);
        // A header that lacks one name is still the header, and its rows are of uneven length.
        let is_table = |record: &Candidate| record.names.len() >= filled - usize::from(filled > 3);
        let mut titles = records.iter().take(MAX_TITLES + 1).position(is_table).unwrap_or(0);
        // A title may be as wide as the table. Then a gap parts it from a header that stands right on its rows.
        let touch = |at: usize| records[at].extent.1 == records[at + 1].extent.0;
        let is_header = |&at: &usize| {
            let is_apart = !touch(at - 1) || !is_table(&records[at - 1]) || records[at - 1].names[0].starts_with('#');
            is_apart && touch(at) && is_table(&records[at]) && !records[at].names.iter().any(|it| is_typed(it))
        };
        titles = (titles + 1..records.len().saturating_sub(1).min(MAX_TITLES + 1))
            .take_while(|at| !records[at - 1].names.iter().any(|it| is_typed(it)))
            .filter(|at| is_header(at) && is_unlike(&records[*at], &records[at + 1..]))
            .last()
            .unwrap_or(titles);
        let Some((first, rest)) = records[titles..].split_first() else {
            return Err(
                "has no whole line in its first MiB; a quote may be left open, or it needs `--delimiter`".into()
            );
        };
        let has_header = header.map_or_else(|| !is_row(first, rest), |header| header != Header::Never);
        // Such as a list of `Smith, John`.
        let is_prose = first.is_padded && records[0].width == 1 && !is_unlike(first, rest);
        if titles > 0 && header.is_none() && (!has_header || is_prose) {
            let (named, fields) = (records[titles - 1].names.len(), first.names.len());
            return Err(format!(
                "is ambiguous: a line that names {named} of the columns stands above rows of {fields} fields; name them \
                 all, or if the commas are within its values give `--delimiter ';'`"
            ));
        }
        let names = has_header.then(|| numbered(&first.names));
        Ok(Self { delimiter, width: names.as_ref().map_or(filled, Vec::len), names, titles })
    }
}

/// Whether most of the values at this place are numbers or times.
fn is_typed_column(place: usize, rows: &[Candidate]) -> bool {
    let (typed, others): (Vec<_>, Vec<_>) = column(place, rows).partition(|value| is_typed(value));
    typed.len() > others.len()
}

fn column(place: usize, rows: &[Candidate]) -> impl Iterator<Item = &str> {
    rows.iter().filter_map(move |row| row.names.get(place)).map(|it| it.trim()).filter(|it| !it.is_empty())
}

/// Whether it has words in every column that has numbers or times in `rows`, and there is one.
pub(super) fn is_unlike(record: &Candidate, rows: &[Candidate]) -> bool {
    let typed = record.names.iter().enumerate().filter(|(place, _)| is_typed_column(*place, rows));
    let mut own = typed.map(|(_, value)| value.trim()).peekable();
    own.peek().is_some() && own.all(|value| !is_typed(value) && !is_null(value.as_bytes()))
}

/// Whether it has a number or a time in each column that has those below it. A header may have those too: years that
/// rise, dates above plain numbers, or the count from 0 that pandas gives to columns with no names.
fn is_row(first: &Candidate, rest: &[Candidate]) -> bool {
    let places = (0..first.names.len())
        .filter(|at| is_typed_column(*at, rest) || (rest.is_empty() && is_typed(&first.names[*at])));
    let (places, own): (Vec<_>, Vec<_>) = places.map(|place| (place, first.names[place].trim())).unzip();
    let is_year = |text: &&str| text.parse().is_ok_and(|year| (1800..2200).contains(&year));
    let are_years = own.len() > 1 && own.iter().all(is_year) && own.is_sorted_by(|one, next| one < next);
    let is_date = |text: &str| {
        is_typed(text)
            && text.split(['-', '/', '.']).filter(|part| !part.is_empty()).count() >= 3
            && !text.contains(['e', 'E'])
    };
    let is_plain = |text: &str| text.replace(',', ".").parse::<f64>().is_ok();
    let are_dates =
        !rest.is_empty() && places.iter().zip(&own).any(|(at, it)| is_date(it) && column(*at, rest).all(is_plain));
    let counted = first.names.strip_prefix(&[String::new()]).unwrap_or(&first.names);
    let is_count = counted.len() > 1
        && counted.iter().zip(0..).all(|(name, number)| name.parse() == Ok(number))
        && (counted.len() < first.names.len()
            || rest.iter().flat_map(|row| &row.names).any(|it| it.parse::<i64>().is_err()));
    // Such as a line of a log.
    if let [line] = &first.names[..]
        && line.len() > LONGEST_NAME
    {
        return true;
    }
    own.iter().any(|it| is_typed(it))
        && own.iter().all(|it| is_typed(it) || is_null(it.as_bytes()))
        && !(are_years || are_dates || is_count)
}

/// It looks like a number, a time or a boolean, and so like no name.
fn is_typed(value: &str) -> bool {
    let is_figure = |c: char| c.is_ascii_digit() || c.is_whitespace() || "+-.,:/'eETZD".contains(c);
    (value.trim_start().starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c))
        && value.contains(|c: char| c.is_ascii_digit())
        && value.chars().all(is_figure))
        || ["true", "false"].iter().any(|word| value.trim().eq_ignore_ascii_case(word))
}
