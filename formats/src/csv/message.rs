//! Delimited text in messages. Each is indexed by itself, so that a broken quote spoils no other.

use super::{CsvFormat, Layout, index::Index};
use crate::{
    record::{Reason, Sheet},
    value::Span,
};

#[derive(Default)]
pub struct CsvMessages {
    index: Index,
    /// The last message's header, and what was made of it.
    header: Option<(Vec<u8>, Layout)>,
    ignored: Vec<String>,
}

impl CsvMessages {
    pub fn ignored(&self) -> &[String] {
        &self.ignored
    }

    pub fn read(&mut self, format: &CsvFormat, sheet: &mut Sheet, message: Span) -> Result<(), Reason> {
        let Self { index, header, ignored } = self;
        let whole = &sheet.text[message.range()];
        let (header, layout) = match header.take().filter(|(header, _)| whole.starts_with(header)) {
            Some(same) => header.insert(same),
            None => {
                let (layout, (body, _), unused) = format.read_header(whole, true)?;
                ignored.extend(unused.into_iter().take(100usize.saturating_sub(ignored.len())));
                if format.has_header() && !whole[..body].ends_with(b"\n") {
                    return Err("has no line after its header".into());
                }
                header.insert((whole[..body].into(), layout))
            }
        };
        let (text, base) = (&whole[header.len()..], message.start + header.len() as u32);
        index.build(text, layout.delimiter, true);
        for fields in index.records().filter(|fields| !index.are_empty(fields.clone())).collect::<Vec<_>>() {
            let Span { start, end } = index.extent(fields.clone());
            let record = Span { start: base + start, end: base + end };
            if let Some(fault) = layout.fault(index, fields.clone()) {
                sheet.refuse_row(record, fault.to_string().into())?;
                continue;
            }
            sheet.begin()?;
            for (column, field) in layout.columns.iter().enumerate().filter_map(|(at, it)| Some((at, it.1?))) {
                let cells = index.cells(text, &[fields.start as u32], field as u32);
                match cells.spans[0] {
                    Span::NULL => {}
                    Span { start, end } if end as usize <= text.len() => {
                        sheet.set(column, Span { start: base + start, end: base + end })
                    }
                    unescaped => {
                        let start = sheet.made.len();
                        sheet.made.extend(&cells.text[unescaped.range()]);
                        sheet.set(column, sheet.made_since(start));
                    }
                }
            }
            sheet.end(record);
        }
        Ok(())
    }
}
