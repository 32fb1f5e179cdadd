//! Walks a document, and notes where the wanted values are.

use weir_crds::ColumnType;

use super::{
    keys::{Keys, Lead, Target, takes_text_as_it_is},
    scan::{self, Scanned, blanks, byte},
};
use crate::{
    file::mark_length,
    record::{Binding, ROOT, Reason, Sheet, Wanted, is_list_of_text},
    value::Span,
};

const NOT_AN_OBJECT: Reason = Reason::Borrowed("is not a JSON object");

pub struct Parser<'a> {
    keys: Keys<'a>,
    /// The columns are an array's items by number, so an array is one row and not many.
    is_by_index: bool,
}

/// The lines that are not blank.
#[inline(always)]
pub fn lines_of(text: &[u8], within: Span) -> impl Iterator<Item = Span> {
    let (base, text, mut next) = (within.start as usize, &text[within.range()], 0);
    memchr::memchr_iter(b'\n', text).chain([text.len()]).filter_map(move |end| {
        let start = std::mem::replace(&mut next, end + 1);
        let length = text[start..end].trim_ascii_end().len();
        (length > 0).then(|| Span::new(base + start, base + start + length))
    })
}

#[cold]
fn broken((at, expected): (usize, &str), within: Span) -> Reason {
    match at.checked_sub(within.start as usize).filter(|_| at < within.end as usize) {
        Some(at) => format!("is not valid JSON: expected {expected} at byte {}", at + 1).into(),
        None => "is not valid JSON: it ends too soon".into(),
    }
}

impl<'a> Parser<'a> {
    pub fn new(wanted: &'a Wanted) -> Self {
        Self { keys: Keys::new(wanted), is_by_index: wanted.is_by_index() }
    }

    /// The keys that the documents had.
    pub fn binding(self) -> Binding {
        self.keys.binding
    }

    /// Each line that is not blank stands or falls by itself.
    pub fn lines(&mut self, sheet: &mut Sheet<'a>, within: Span, mut finish: impl FnMut(&mut Sheet<'a>, usize)) {
        for line in lines_of(sheet.text, within) {
            let before = sheet.rows();
            sheet.read(line, |sheet| self.documents(sheet, line).map(|()| finish(sheet, before)));
        }
    }

    /// Objects, and arrays of them.
    #[inline]
    pub fn documents(&mut self, sheet: &mut Sheet<'a>, within: Span) -> Result<(), Reason> {
        let text = &sheet.text[..within.end as usize];
        let mut at = blanks(text, within.start as usize + mark_length(&text[within.start as usize..]));
        loop {
            if byte(text, at) == b'[' && !self.is_by_index {
                let mut next = scan::inward(text, at, b']');
                at = loop {
                    let Ok(item) = next else { break next.unwrap_or_else(|end| end) };
                    let end = self.row(sheet, item, within)?;
                    next = scan::onward(text, end, b']').map_err(|fault| broken(fault, within))?;
                };
            } else {
                at = self.row(sheet, at, within)?;
            }
            at = blanks(text, at);
            // Lines that were copied from an array keep their commas.
            if at == text.len() || text[at..].trim_ascii_end() == b"," {
                return Ok(());
            }
        }
    }

    /// The value at `at` is a row. Tokens are sought in all the text, which is quicker, and must then end `within`.
    #[inline]
    pub fn row(&mut self, sheet: &mut Sheet<'a>, at: usize, within: Span) -> Result<usize, Reason> {
        let (text, limit) = (sheet.text, within.end as usize);
        let ended = |end: Scanned| {
            end.and_then(|end| if end <= limit { Ok(end) } else { Err((end, "")) }).map_err(|at| broken(at, within))
        };
        let is_taken_whole =
            !sheet.wanted.places[ROOT].columns.is_empty() || (self.is_by_index && byte(text, at) == b'[');
        if !is_taken_whole && byte(text, at) != b'{' {
            let end = ended(scan::value(&text[..limit], at, 0))?;
            return sheet.refuse_row(Span::new(at, end), NOT_AN_OBJECT).map(|()| end);
        }
        sheet.begin()?;
        let end = ended(match is_taken_whole {
            true => self.place(sheet, ROOT, at, limit, false),
            false => self.object(sheet, ROOT, at, limit),
        })?;
        sheet.end(Span::new(at, end));
        Ok(end)
    }

    fn object(&mut self, sheet: &mut Sheet<'a>, place: usize, mut at: usize, limit: usize) -> Scanned {
        let (text, mut last) = (sheet.text, place);
        (last, at) = self.keys.skim(last, text, at, limit, sheet.row());
        loop {
            if at >= limit {
                return Err((at, ""));
            } else if last != place && text[at] == b'}' {
                return Ok(at + 1);
            }
            let next = match self.keys.recall(last, &text[at..]) {
                Some(lead) => lead,
                None => {
                    let text = &text[..limit];
                    match if last == place { scan::inward(text, at, b'}') } else { scan::onward(text, at, b'}')? } {
                        Ok(key) => self.keys.learn(last, place, &text[at..scan::key(text, key, |_| ())?]),
                        Err(end) => return Ok(end),
                    }
                }
            };
            // The key is now the predicted one, so most likely it can be skimmed after all.
            let Lead { length, target, .. } = self.keys.leads[next];
            if target.is_simple()
                && let skimmed = self.keys.skim(last, text, at, limit, sheet.row())
                && skimmed.1 > at
            {
                (last, at) = skimmed;
                continue;
            }
            at += length;
            at = match target {
                Target { place: Some(place), gives_way, .. } => self.place(sheet, place, at, limit, gives_way)?,
                _ => scan::value(&text[..limit], blanks(text, at), 0)?,
            };
            (last, at) = self.keys.skim(next, text, at, limit, sheet.row());
        }
    }

    /// Any value that is wanted, whole or in its parts.
    fn place(&mut self, sheet: &mut Sheet<'a>, place: usize, at: usize, limit: usize, gives_way: bool) -> Scanned {
        let (wanted, text) = (sheet.wanted, &sheet.text[..limit]);
        let (found, at) = (&wanted.places[place], blanks(text, at));
        let (cell, end) = match byte(text, at) {
            _ if found.children.is_empty() => cell(sheet, at, limit)?,
            b'{' => self.object(sheet, place, at, limit).map(|end| (Span::new(at, end), end))?,
            b'[' => self.items(sheet, place, at, limit).map(|end| (Span::new(at, end), end))?,
            _ => cell(sheet, at, limit)?,
        };
        for &column in &found.columns {
            match (sheet.kind(column), text.get(at..end)) {
                _ if gives_way && !sheet.is_null(column) => {}
                (kind, Some(written))
                    if !takes_text_as_it_is(kind)
                        && let Some(spelt) = respell(kind, written) =>
                {
                    let start = sheet.made.len();
                    sheet.made.extend(spelt);
                    sheet.set(column, sheet.made_since(start));
                }
                _ => sheet.set(column, cell),
            }
        }
        Ok(end)
    }

    fn items(&mut self, sheet: &mut Sheet<'a>, place: usize, at: usize, limit: usize) -> Scanned {
        let (wanted, text) = (sheet.wanted, &sheet.text[..limit]);
        let (mut next, mut index) = (scan::inward(text, at, b']'), 0);
        while let Ok(at) = next {
            let mut name = itoa::Buffer::new();
            let end = match wanted.named(place, name.format(index)) {
                Some(item) => {
                    self.keys.binding.found(wanted, item);
                    self.place(sheet, item, at, limit, false)?
                }
                None => scan::value(text, at, 0)?,
            };
            (next, index) = (scan::onward(text, end, b']')?, index + 1usize);
        }
        Ok(next.unwrap_or_else(|end| end))
    }
}

/// Numbers as a byte is spelt, or a lone string as a list of it.
fn respell(kind: &ColumnType, written: &[u8]) -> Option<Vec<u8>> {
    let hex = |byte: Option<u8>| byte.map_or("null".into(), |byte| format!("{byte:02x}"));
    match (kind, kind.item(), written) {
        (ColumnType::Byte, ..) => serde_json::from_slice(written).ok().map(|byte| hex(byte).into()),
        (_, ColumnType::Byte, _) => {
            let bytes: Vec<_> = serde_json::from_slice(written).ok()?;
            Some(format!("[{}]", bytes.into_iter().map(hex).collect::<Vec<_>>().join(",")).into())
        }
        (_, _, [b'"', ..]) if is_list_of_text(kind) => Some([b"[", written, b"]"].concat()),
        _ => None,
    }
}

/// The text of the value at `at`, and where it ends. That of an object or an array is its JSON.
fn cell(sheet: &mut Sheet, at: usize, limit: usize) -> Result<(Span, usize), (usize, &'static str)> {
    let (text, start) = (&sheet.text[..limit], sheet.made.len());
    match byte(text, at) {
        b'"' => match scan::plain_text(text, at + 1) {
            end if byte(text, end) == b'"' => Ok((Span::new(at + 1, end), end + 1)),
            _ => {
                let end = scan::string(text, at + 1, |piece| sheet.made.extend_from_slice(piece))?;
                Ok((sheet.made_since(start), end))
            }
        },
        b'n' => Ok((Span::NULL, scan::word(text, at)?)),
        _ => scan::value(text, at, 0).map(|end| (Span::new(at, end), end)),
    }
}
