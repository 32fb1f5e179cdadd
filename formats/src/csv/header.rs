//! Reads the start of a file: finds its header and its delimiter, and binds the columns by name.

use weir_crds::{
    Column, Diagnostic,
    node::{DecodeCsv, Header},
};

use super::{Layout, index::Index};
use crate::{Decoder, Opened, ValueParser, arrow_schema, bind::bind, file::mark_length, loose_name, rows::count_lines};

/// A file's header must end within this many bytes.
const HEAD_BYTES: usize = 256 << 10;
/// How many records of titles and notes may stand above the header.
const MAX_TITLES: usize = 20;
const USUAL_DELIMITERS: [u8; 4] = *b",;\t|";

#[derive(Clone, Debug)]
pub struct CsvFormat {
    delimiter: Option<u8>,
    has_header: bool,
    /// Every column that was declared, and its parser unless it is excluded.
    columns: Vec<(Column, Option<ValueParser>)>,
    excluded: Vec<String>,
}

/// A layout; the offset at which the records start, and the line that is on; and the columns that nothing takes.
type Head = (Layout, (usize, u64), Vec<String>);

/// A record that may be the header.
struct Candidate {
    names: Vec<String>,
    /// Where the record starts, and where the next one does.
    extent: (usize, usize),
}

impl Decoder for CsvFormat {
    fn head_bytes(&self) -> usize {
        HEAD_BYTES
    }

    fn open(&self, head: &[u8], is_all: bool) -> Result<Opened, String> {
        let (layout, body, ignored) = self.read_header(head, is_all)?;
        Ok(Opened { format: std::sync::Arc::new(layout), body, ignored })
    }
}

pub(crate) fn delimiter_of(option: Option<&str>) -> Result<Option<u8>, Diagnostic> {
    match option.map(str::as_bytes) {
        None => Ok(None),
        Some(b"\\t") => Ok(Some(b'\t')),
        Some(&[byte]) if !b"\"\r\n\0".contains(&byte) => Ok(Some(byte)),
        _ => Err(Diagnostic::new("delimiter", "must be one ASCII character, and not a quote or a line break")),
    }
}

impl CsvFormat {
    /// `columns` are the node's own, or else those of the node that it feeds.
    pub fn new(options: &DecodeCsv, columns: &[Column]) -> Result<Self, Diagnostic> {
        let delimiter = delimiter_of(options.delimiter.as_deref());
        let excluded: Vec<_> = options.exclude.iter().map(|name| loose_name(name)).collect();
        let parser = |column: &Column| {
            let is_kept = [&column.name, column.source_name()].iter().all(|name| !excluded.contains(&loose_name(name)));
            Ok((column.clone(), is_kept.then(|| ValueParser::new(column)).transpose()?))
        };
        let columns = columns.iter().map(parser).collect::<Result<_, Diagnostic>>()?;
        let format = Self { delimiter: delimiter?, has_header: options.header != Header::Never, columns, excluded };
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
        for &delimiter in delimiters {
            let mut candidates = candidates(text, delimiter, is_all);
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
        if found.as_ref().is_none_or(|(known, ..)| *known == 0) && text.contains(&0) {
            return Err("is not UTF-8 text: it may be compressed, a workbook or UTF-16; save it as CSV in UTF-8".into());
        }
        let (known, delimiter, header, titles) =
            found.ok_or_else(|| format!("has no header line within its first {} KiB", HEAD_BYTES >> 10))?;
        let line_of = |offset: usize| 1 + count_lines(&text[..offset]);
        let names: Vec<_> = header.names.iter().map(String::as_str).collect();
        let in_header = |fault: String| format!("has a header, on line {}, that {fault}", line_of(header.extent.0));
        let fields = bind(&wanted, &names).map_err(in_header)?;
        if known == 0 {
            return Err(in_header("names none of the columns; if the file has no header, set `header: never`".into()));
        }
        if let Some(row) = titles.iter().find(|title| title.names.len() >= names.len()) {
            return Err(in_header(format!("stands below what could be data, on line {}", line_of(row.extent.0))));
        }
        let unused = (0..names.len())
            .filter(|at| !fields.contains(&Some(*at)) && !self.excluded.contains(&loose_name(names[*at])));
        let ignored = unused
            .map(|at| if names[at].is_empty() { format!("(column {})", at + 1) } else { names[at].into() })
            .collect();
        let body = (skipped + header.extent.1, line_of(header.extent.1));
        Ok((self.layout(delimiter, names.len(), fields), body, ignored))
    }

    fn layout(&self, delimiter: u8, width: usize, fields: Vec<Option<usize>>) -> Layout {
        let parsers = self.columns.iter().filter_map(|(_, parser)| parser.clone());
        Layout { delimiter, width, columns: parsers.zip(fields).collect(), schema: arrow_schema(self.output()) }
    }
}

/// The first records that are not empty, without any empty fields at their ends.
fn candidates(text: &[u8], delimiter: u8, is_all: bool) -> Vec<Candidate> {
    let mut index = Index::default();
    index.build(text, delimiter, is_all);
    let filled = index.records().filter(|fields| !index.are_empty(fields.clone()));
    let records: Vec<_> =
        filled.take(MAX_TITLES + 1).take_while(|fields| index.quote_fault(fields.clone()).is_none()).collect();
    let candidate = |fields: std::ops::Range<usize>| {
        let extent = index.extent(fields.clone()).range();
        let line_end = if text[extent.end..].starts_with(b"\r\n") { 2 } else { 1 };
        let cells = index.cells(text, &fields.map(|field| field as u32).collect::<Vec<_>>(), 0);
        let name = |span: &crate::value::Span| {
            String::from_utf8_lossy(cells.text.get(span.range()).unwrap_or_default()).into_owned()
        };
        let mut names: Vec<String> = cells.spans.iter().map(name).collect();
        names.truncate(names.iter().rposition(|name| !name.trim().is_empty())? + 1);
        Some(Candidate { names, extent: (extent.start, text.len().min(extent.end + line_end)) })
    };
    records.into_iter().filter_map(candidate).collect()
}
