//! Reads the start of a file: finds its header and its delimiter, and binds the columns by name.

use weir_crds::{
    Column, Diagnostic,
    node::{DecodeCsv, Header},
};

use super::{Layout, dialect::is_unlike, index::Index, padding};
use crate::{
    Decoder, Opened, Sort, ValueParser, arrow_schema,
    bind::bind,
    file::{HEAD_BYTES, mark_length},
    loose_name,
    rows::count_lines,
    value::{Marks, as_text, is_open_to_doubt, settle},
};

/// A file's header must end within this many bytes.
const HEADER_BYTES: usize = 256 << 10;
/// How many records of titles and notes may stand above the header.
pub(super) const MAX_TITLES: usize = 20;
pub(super) const USUAL_DELIMITERS: [u8; 4] = *b",;\t|";

#[derive(Clone, Debug)]
pub struct CsvFormat {
    delimiter: Option<u8>,
    has_header: bool,
    marks: Marks,
    /// Every column that was declared, and its parser unless it is excluded.
    columns: Vec<(Column, Option<ValueParser>)>,
    excluded: Vec<String>,
}

/// A layout; the offset at which the records start, and the line that is on; and the columns that nothing takes.
type Head = (Layout, (usize, u64), Vec<String>);

/// A record that may be the header.
pub(super) struct Candidate {
    pub names: Vec<String>,
    /// How many fields it has, with the empty ones at its end.
    pub width: usize,
    pub is_padded: bool,
    /// Where the record starts, and where the next one does.
    pub extent: (usize, usize),
}

impl Decoder for CsvFormat {
    fn head_bytes(&self) -> usize {
        HEAD_BYTES
    }

    fn open(&self, head: &[u8], is_all: bool) -> Result<Opened, String> {
        let header = &head[..head.len().min(HEADER_BYTES)];
        let (mut layout, body, ignored) = self.read_header(header, is_all && header.len() == head.len())?;
        self.settle(&mut layout, (&head[body.0..], is_all))?;
        Ok(Opened { format: std::sync::Arc::new(layout), body, ignored })
    }
}

pub(crate) fn delimiter_of(option: Option<&str>) -> Result<Option<u8>, Diagnostic> {
    match option.map(str::as_bytes) {
        None => Ok(None),
        Some(b"\\t") => Ok(Some(b'\t')),
        Some(&[byte]) if !b"\"\r\n\0".contains(&byte) => Ok(Some(byte)),
        _ => Err(Diagnostic::new("delimiter", "must be one ASCII character or \\t, and not a quote or a line break")),
    }
}

impl CsvFormat {
    /// `columns` are the node's own, or else those of the node that it feeds.
    pub fn new(options: &DecodeCsv, columns: &[Column]) -> Result<Self, Diagnostic> {
        let delimiter = delimiter_of(options.delimiter.as_deref());
        let excluded: Vec<_> = options.exclude.iter().map(|name| loose_name(name)).collect();
        let marks = options.decimal.map_or(Marks::Usual, Marks::Known);
        let parser = |column: &Column| {
            let is_kept = [&column.name, column.source_name()].iter().all(|name| !excluded.contains(&loose_name(name)));
            Ok((column.clone(), is_kept.then(|| ValueParser::new(column)).transpose()?.map(|it| it.with_marks(marks))))
        };
        let columns = columns.iter().map(parser).collect::<Result<_, Diagnostic>>()?;
        let format =
            Self { delimiter: delimiter?, has_header: options.header != Header::Never, marks, columns, excluded };
        if format.output().next().is_none() {
            return Err(Diagnostic::new("exclude", "leaves no column"));
        }
        Ok(format)
    }

    /// The columns that decoding gives.
    pub fn output(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().filter(|(_, parser)| parser.is_some()).map(|(column, _)| column)
    }

    pub(super) fn has_header(&self) -> bool {
        self.has_header
    }

    /// Gives each column the parser for the way that this file writes it.
    fn settle(&self, layout: &mut Layout, body: (&[u8], bool)) -> Result<(), String> {
        let (marks, all) = (self.marks.among(layout.delimiter), self.output().zip(&layout.columns).enumerate());
        let doubted = all.filter(|(_, (column, (_, field)))| field.is_some() && is_open_to_doubt(column, marks));
        let (places, columns): (Vec<_>, Vec<_>) = doubted.map(|(place, (column, _))| (place, column)).unzip();
        let (texts, parser): (Vec<_>, _) = (columns.iter().copied().map(as_text).collect(), |column: &Column| {
            ValueParser::new(column).map_err(|fault| fault.message)
        });
        let taken = places.iter().zip(&texts).map(|(place, text)| Ok((parser(text)?, layout.columns[*place].1)));
        let text = Layout { columns: taken.collect::<Result<_, String>>()?, schema: arrow_schema(&texts), ..*layout };
        let has_commas = marks == Marks::Wary || body.0.contains(if layout.delimiter == b',' { &b'"' } else { &b',' });
        let settled = settle(&columns, &text, body, (marks, has_commas))?;
        for ((place, column), settled) in places.into_iter().zip(&columns).zip(settled) {
            layout.columns[place].0 = parser(&settled.column(column))?.with_marks(settled.marks);
        }
        Ok(())
    }

    pub(super) fn read_header(&self, head: &[u8], is_all: bool) -> Result<Head, String> {
        let skipped = mark_length(head);
        let text = &head[skipped..];
        if !self.has_header || (is_all && text.trim_ascii().is_empty()) {
            let fields = (0..self.columns.len()).filter(|field| self.columns[*field].1.is_some()).map(Some);
            let layout = self.layout(self.delimiter.unwrap_or(b','), self.columns.len(), fields.collect());
            return Ok((layout, (skipped, 1), Vec::new()));
        }
        let wanted: Vec<_> = self.output().map(|column| (column.source_name(), column.optional)).collect();
        let loose: Vec<_> = wanted.iter().map(|(name, _)| loose_name(name)).collect();
        let delimiters = self.delimiter.as_ref().map_or(&USUAL_DELIMITERS[..], std::slice::from_ref);
        // The likeliest header has the most wanted names; failing that, the most fields. The earliest wins a tie.
        let mut best: Option<((usize, usize), u8, Vec<Candidate>)> = None;
        // As a rule it is the first record, and then no other is looked at.
        for (delimiter, most) in delimiters.iter().flat_map(|delimiter| [(*delimiter, 1), (*delimiter, MAX_TITLES + 1)])
        {
            let mut candidates = candidates(text, delimiter, is_all, most);
            let known = |at: usize| {
                let names: std::collections::HashSet<_> = candidates[at].names.iter().map(|n| loose_name(n)).collect();
                loose.iter().filter(|name| names.contains(*name)).count()
            };
            let Some((known, at)) = (0..candidates.len()).rev().map(|at| (known(at), at)).max_by_key(|found| found.0)
            else {
                continue;
            };
            let score = (known, if known == 0 { candidates[at].names.len() } else { 0 });
            if best.as_ref().is_none_or(|(best, ..)| score > *best) {
                candidates.truncate(at + 1);
                best = Some((score, delimiter, candidates));
            }
            if known == wanted.len() {
                break;
            }
        }
        let found = best.and_then(|((known, _), delimiter, mut above)| Some((known, delimiter, above.pop()?, above)));
        if found.as_ref().is_none_or(|(known, ..)| *known == 0) {
            Sort::require_text(text)?;
        }
        let (known, delimiter, header, titles) =
            found.ok_or_else(|| format!("has no header line within its first {} KiB", HEADER_BYTES >> 10))?;
        let line_of = |offset: usize| 1 + count_lines(&text[..offset]);
        // A name that the header repeats is told apart only if a column asks for that.
        let numbered = numbered(&header.names);
        let is_asked =
            numbered.iter().zip(&header.names).any(|(new, old)| new != old && loose.contains(&loose_name(new)));
        let names: Vec<_> = if is_asked { &numbered } else { &header.names }.iter().map(String::as_str).collect();
        let in_header = |fault: String| format!("has a header, on line {}, that {fault}", line_of(header.extent.0));
        let fields = bind(&wanted, &names).map_err(in_header)?;
        if known == 0 {
            return Err(in_header("names none of the columns; if the file has no header, set `header: never`".into()));
        }
        let rows = || candidates(&text[header.extent.1..], delimiter, is_all, MAX_TITLES);
        if let Some(row) = titles.iter().find(|title| title.names.len() >= names.len() && !is_unlike(title, &rows())) {
            return Err(in_header(format!("stands below what could be data, on line {}", line_of(row.extent.0))));
        }
        let unused = (0..names.len())
            .filter(|at| !fields.contains(&Some(*at)) && !self.excluded.contains(&loose_name(names[*at])));
        let ignored = unused
            .map(|at| if names[at].is_empty() { format!("(column {})", at + 1) } else { names[at].into() })
            .collect();
        let body = (skipped + header.extent.1, line_of(header.extent.1));
        Ok((Layout { is_padded: header.is_padded, ..self.layout(delimiter, names.len(), fields) }, body, ignored))
    }

    fn layout(&self, delimiter: u8, width: usize, fields: Vec<Option<usize>>) -> Layout {
        let parsers = self.columns.iter().filter_map(|(_, parser)| parser.clone());
        Layout {
            delimiter,
            is_padded: false,
            width,
            columns: parsers.zip(fields).collect(),
            schema: arrow_schema(self.output()),
        }
    }
}

/// The second of one name is `name (2)`, and so on.
pub(crate) fn numbered(names: &[String]) -> Vec<String> {
    let mut counts = std::collections::HashMap::<_, usize>::new();
    let number = |name| match *counts.entry(name).and_modify(|count| *count += 1).or_insert(1) {
        1 => String::clone(name),
        count => format!("{name} ({count})"),
    };
    names.iter().map(number).collect()
}

/// The first records that are not empty, without any empty fields at their ends.
pub(super) fn candidates(text: &[u8], delimiter: u8, is_all: bool, most: usize) -> Vec<Candidate> {
    let (mut index, mut length) = (Index::default(), 256 * most);
    let mut records: Vec<_> = loop {
        index.build(&text[..length.min(text.len())], delimiter, is_all && length >= text.len());
        let filled: Vec<_> = index.records().filter(|fields| !index.are_empty(fields.clone())).take(most).collect();
        if filled.len() == most || length >= text.len() {
            break filled;
        }
        length *= 4;
    };
    records.truncate(records.iter().take_while(|fields| index.quote_fault((*fields).clone()).is_none()).count());
    let candidate = |fields: std::ops::Range<usize>| {
        let extent = index.extent(fields.clone()).range();
        let line_end = if text[extent.end..].starts_with(b"\r\n") { 2 } else { 1 };
        let name = |place: usize| {
            let cells = index.cells(text, &[fields.start as u32], place as u32);
            String::from_utf8_lossy(cells.text.get(cells.spans[0].range()).unwrap_or_default()).into_owned()
        };
        let mut names: Vec<String> = (0..fields.len()).map(name).collect();
        let width = names.len();
        names.truncate(names.iter().rposition(|name| !name.trim().is_empty())? + 1);
        let after = text.len().min(extent.end + line_end);
        let mut found =
            Candidate { is_padded: padding::is_padded(&names), names, width, extent: (extent.start, after) };
        // A space within quotes is a name's own.
        let bare = found.is_padded.then(|| padding::replaced(&text[extent.clone()], delimiter, None));
        match bare.filter(|bare| bare.len() < extent.len()).and_then(|bare| candidates(&bare, delimiter, true, 1).pop())
        {
            Some(Candidate { names, width, .. }) => (found.names, found.width) = (names, width),
            None => found.is_padded = false,
        }
        Some(found)
    };
    records.into_iter().filter_map(candidate).collect()
}
