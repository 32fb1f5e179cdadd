//! Walks a document, and notes where the wanted values are.

use weir_crds::ColumnType;

use super::{
    keys::{Keys, Target},
    scan::{self, Scanned, blanks, byte},
};
use crate::{
    record::{Binding, Datum, ROOT, Reason, Sheet, Wanted},
    value::Span,
};

const NOT_AN_OBJECT: Reason = Reason::Borrowed("is not a JSON object");

pub struct Parser<'a> {
    keys: Keys<'a>,
}

/// Such a column would take the number 10 for sixteen.
pub fn reads_hex(kind: &ColumnType) -> bool {
    *kind.item() == ColumnType::Byte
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
        Self { keys: Keys::new(wanted) }
    }

    /// The keys that the documents had.
    pub fn binding(self) -> Binding {
        self.keys.binding
    }

    /// Each line that is not blank stands or falls by itself.
    pub fn lines(&mut self, sheet: &mut Sheet<'a>, within: Span, mut finish: impl FnMut(&mut Sheet<'a>, usize)) {
        let (text, mut start) = (&sheet.text[within.range()], 0);
        for end in memchr::memchr_iter(b'\n', text).chain([text.len()]) {
            let first = within.start as usize + start;
            let line = Span::new(first, first + text[start..end].trim_ascii_end().len());
            if line.start < line.end {
                let before = sheet.rows();
                sheet.read(line, |sheet| self.documents(sheet, line).map(|()| finish(sheet, before)));
            }
            start = end + 1;
        }
    }

    /// Objects, and arrays of them.
    #[inline]
    pub fn documents(&mut self, sheet: &mut Sheet<'a>, within: Span) -> Result<(), Reason> {
        let text = &sheet.text[..within.end as usize];
        let mut at = blanks(text, within.start as usize);
        loop {
            if byte(text, at) == b'[' {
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
        let is_taken_whole = !sheet.wanted.places[ROOT].columns.is_empty();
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
        while at < limit {
            last = match self.keys.predict(last, text, at) {
                Some(lead) => lead,
                None if last != place && text[at] == b'}' => return Ok(at + 1),
                None => {
                    let text = &text[..limit];
                    match if last == place { scan::inward(text, at, b'}') } else { scan::onward(text, at, b'}')? } {
                        Ok(key) => self.keys.learn(last, place, &text[at..scan::key(text, key, |_| ())?]),
                        Err(end) => return Ok(end),
                    }
                }
            };
            let lead = &self.keys.leads[last];
            at += lead.length;
            at = match lead.target {
                Target::Column(column) => {
                    let (cell, end) = cell(sheet, at, limit)?;
                    sheet.set(column, cell);
                    end
                }
                Target::None => scan::value(&text[..limit], blanks(text, at), 0)?,
                Target::Place(place) => self.place(sheet, place, at, limit, false)?,
                Target::Loose(place) => self.place(sheet, place, at, limit, true)?,
            };
        }
        Err((at, ""))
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
            let numbers = || text.get(at..end).filter(|_| reads_hex(sheet.kind(column)));
            match numbers().and_then(|numbers| serde_json::from_slice::<Bytes>(numbers).ok()) {
                _ if gives_way && !sheet.is_null(column) => {}
                Some(Bytes::One(byte)) => sheet.put(column, Datum::Whole(byte.into())),
                Some(Bytes::Several(bytes)) => {
                    let start = sheet.made.len();
                    let items = bytes.iter().map(|byte| byte.map_or("null".into(), |byte| format!("{byte:02x}")));
                    sheet.made.extend(format!("[{}]", items.collect::<Vec<_>>().join(",")).bytes());
                    sheet.set(column, sheet.made_since(start));
                }
                None => sheet.set(column, cell),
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

#[derive(serde::Deserialize)]
#[serde(untagged)]
enum Bytes {
    One(u8),
    Several(Vec<Option<u8>>),
}

/// A value's text, and where it ends. That of an object or an array is its JSON.
#[inline(always)]
fn cell(sheet: &mut Sheet, at: usize, limit: usize) -> Result<(Span, usize), (usize, &'static str)> {
    let text = sheet.text;
    match byte(text, at) {
        b'"' => match scan::plain_text(text, at + 1) {
            end if byte(text, end) == b'"' => Ok((Span::new(at + 1, end), end + 1)),
            _ => {
                let start = sheet.made.len();
                let end = scan::string(text, at + 1, |piece| sheet.made.extend_from_slice(piece))?;
                Ok((sheet.made_since(start), end))
            }
        },
        b'0'..=b'9' | b'-' => scan::number(text, at).map(|end| (Span::new(at, end), end)),
        _ => {
            let (text, at) = (&text[..limit], blanks(text, at));
            match byte(text, at) {
                b'"' => quoted_cell(sheet, at, limit),
                b'n' => Ok((Span::NULL, scan::word(text, at)?)),
                _ => scan::value(text, at, 0).map(|end| (Span::new(at, end), end)),
            }
        }
    }
}

#[cold]
fn quoted_cell(sheet: &mut Sheet, at: usize, limit: usize) -> Result<(Span, usize), (usize, &'static str)> {
    cell(sheet, at, limit)
}
