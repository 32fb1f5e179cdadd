//! Finds a file's delimiter and header when none of its columns are known.

use weir_crds::node::{DecodeCsv, Header};

use super::{
    delimiter_of,
    header::{Candidate, MAX_TITLES, USUAL_DELIMITERS, candidates, numbered},
};
use crate::file::mark_length;

/// How many records are looked at.
const RECORDS: usize = 200;

pub struct Dialect {
    pub delimiter: u8,
    /// As a column's `from` would give them; `None` if there is no header.
    pub names: Option<Vec<String>>,
    pub width: usize,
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
            let (is_parted, count, width) = usual.max().unwrap_or_default();
            let is_table = is_parted && (records.len() - count <= MAX_TITLES || 2 * count > records.len());
            // A comma may be a decimal mark, so it loses a tie, except where nothing parts the fields.
            let score = if is_table { (count, delimiter != b',', width) } else { (0, delimiter == b',', 0) };
            (score, delimiter, if is_table { width } else { records.first().map_or(0, |it| it.width) }, records)
        });
        let (_, delimiter, width, records) = tried.max_by_key(|found| found.0).unwrap_or_default();
        let filled = records.iter().filter(|it| it.width == width).map(|it| it.names.len()).max().unwrap_or(0);
        // A header that lacks one name is still the header, and its rows are of uneven length.
        let is_table = |record: &Candidate| record.names.len() >= filled - usize::from(filled > 3);
        let first = records.iter().take(MAX_TITLES + 1).position(is_table);
        let Some((first, rest)) = records[first.unwrap_or(0)..].split_first() else {
            return Err("has no whole line in its first MiB; a quote may be left open".into());
        };
        let has_header = header.map_or_else(|| !is_row(first, rest), |header| header != Header::Never);
        let names = has_header.then(|| numbered(&first.names));
        Ok(Self { delimiter, width: names.as_ref().map_or(filled, Vec::len), names })
    }
}

/// Whether it has a number or a time in each column that has those below it. Years that rise are a header's.
fn is_row(first: &Candidate, rest: &[Candidate]) -> bool {
    let is_typed_column = |place: &usize| {
        let values = rest.iter().filter_map(|record| record.names.get(*place)).filter(|it| !it.trim().is_empty());
        let (typed, others): (Vec<_>, Vec<_>) = values.partition(|value| is_typed(value));
        typed.len() > others.len() || (rest.is_empty() && is_typed(&first.names[*place]))
    };
    let own: Vec<_> = (0..first.names.len()).filter(is_typed_column).map(|place| first.names[place].trim()).collect();
    let is_year = |text: &&str| text.parse().is_ok_and(|year| (1800..2200).contains(&year));
    let are_years = own.len() > 1 && own.iter().all(is_year) && own.is_sorted_by(|one, next| one < next);
    own.iter().any(|it| is_typed(it))
        && own.iter().all(|it| is_typed(it) || crate::value::is_null(it.as_bytes()))
        && !are_years
}

/// It looks like a number, a time or a boolean, and so like no name.
fn is_typed(value: &str) -> bool {
    let is_figure = |c: char| c.is_ascii_digit() || c.is_whitespace() || "+-.,:/'eETZD".contains(c);
    (value.trim_start().starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c))
        && value.contains(|c: char| c.is_ascii_digit())
        && value.chars().all(is_figure))
        || ["true", "false"].iter().any(|word| value.trim().eq_ignore_ascii_case(word))
}
