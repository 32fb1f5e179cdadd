//! Lists, written as JSON writes them (`[1, 2]`) or as kdb+ does (`1 2`).

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, ListArray},
    buffer::OffsetBuffer,
    error::ArrowError,
};

use super::{
    Builder, Cells, Misfit, Span,
    builders::{Gaps, close_gaps},
};
use crate::list_of;

pub struct Lists {
    items: Box<dyn Builder>,
    offsets: Vec<i32>,
    gaps: Gaps,
}

impl Lists {
    pub fn new(items: Box<dyn Builder>) -> Self {
        Self { items, offsets: vec![0], gaps: Gaps::new(0) }
    }
}

/// Appends a list's items to `text` and `spans`.
fn split(cell: &[u8], text: &mut Vec<u8>, spans: &mut Vec<Span>) -> Option<()> {
    let mut push = |item: Option<&[u8]>| {
        spans.push(item.map_or(Span::NULL, |item| Span::new(text.len(), text.len() + item.len())));
        text.extend(item.unwrap_or_default());
    };
    let Some(inner) = cell.strip_prefix(b"[") else {
        cell.split(u8::is_ascii_whitespace).filter(|item| !item.is_empty()).for_each(|item| push(Some(item)));
        return Some(());
    };
    let mut rest = inner.strip_suffix(b"]")?.trim_ascii();
    while !rest.is_empty() {
        let length = if rest[0] == b'"' {
            let mut strings = serde_json::Deserializer::from_slice(rest).into_iter::<String>();
            push(Some(strings.next()?.ok()?.as_bytes()));
            strings.byte_offset()
        } else if matches!(rest[0], b'{' | b'[') {
            let mut objects = serde_json::Deserializer::from_slice(rest).into_iter::<serde::de::IgnoredAny>();
            objects.next()?.ok()?;
            push(Some(&rest[..objects.byte_offset()]));
            objects.byte_offset()
        } else {
            // Numbers are left as text, so that they never pass through floating point.
            let length = memchr::memchr(b',', rest).unwrap_or(rest.len());
            let item = rest[..length].trim_ascii();
            let unquoted = item.strip_prefix(b"'").and_then(|item| item.strip_suffix(b"'"));
            if unquoted.is_none() && matches!(item.first(), None | Some(b'\'')) {
                return None;
            }
            push(unquoted.or(Some(item).filter(|item| *item != b"null")));
            length
        };
        rest = match rest[length..].trim_ascii_start() {
            [] => break,
            [b',', after @ ..] => after.trim_ascii_start(),
            _ => return None,
        };
    }
    Some(())
}

impl Builder for Lists {
    fn append(&mut self, cells: Cells) {
        let (mut text, mut spans) = (Vec::new(), Vec::new());
        let (first, earlier) = (self.offsets.len(), self.offsets[self.offsets.len() - 1]);
        self.offsets.resize(first + cells.spans.len(), 0);
        self.gaps.add_rows(cells.spans, |row, span| {
            let (cell, before) = (cells.text.get(span.range()).unwrap_or_default().trim_ascii(), spans.len());
            if super::scalar::is_null(cell) || split(cell, &mut text, &mut spans).is_none() {
                spans.truncate(before);
                return Err(cell);
            }
            self.offsets[first + row] = earlier + spans.len() as i32;
            Ok(())
        });
        close_gaps(&mut self.offsets[first - 1..]);
        self.items.append(Cells { text: &text, spans: &spans, typed: &[] });
    }

    fn finish(mut self: Box<Self>) -> Result<(ArrayRef, Vec<Misfit>), ArrowError> {
        let (items, misfits) = self.items.finish()?;
        let holder = |item: usize| self.offsets.partition_point(|start| *start as usize <= item) - 1;
        self.gaps.misfits.extend(misfits.into_iter().map(|misfit| Misfit { row: holder(misfit.row), ..misfit }));
        let nulls = self.gaps.take_nulls();
        let field = list_of(items.data_type().clone());
        let lists = ListArray::try_new(field, OffsetBuffer::new(self.offsets.into()), items, nulls)?;
        Ok((Arc::new(lists), self.gaps.misfits))
    }
}
