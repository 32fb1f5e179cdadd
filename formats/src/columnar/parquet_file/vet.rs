//! The library sets aside as much memory as a footer or a page's header says, and checks no page's checksum. So both are
//! walked here first. They are in Thrift's compact protocol.

use crate::{
    record::{Cursor, MAX_DEPTH, Reason},
    value::Span,
};

pub const MAX_PAGE: usize = 256 << 20;
const MAX_FOOTER: usize = 128 << 20;
const STRUCT: u8 = 12;

/// Steps over a value, and shows `visit` each integer within it, with the numbers of the fields that lead there.
fn walk(
    kind: u8,
    from: &mut Cursor,
    path: &mut Vec<i64>,
    depth: usize,
    visit: &mut dyn FnMut(&[i64], i64),
) -> Result<(), Reason> {
    match kind {
        _ if depth > MAX_DEPTH => return Err(crate::record::too_deep()),
        // Outside a field's own header, a boolean takes a byte.
        1..=3 => drop(from.take(1)?),
        4..=6 => visit(path, from.zigzag()?),
        7 => drop(from.take(8)?),
        8 => drop(from.varint().and_then(|length| from.take(length))?),
        9 | 10 => {
            let [head] = from.array()?;
            let count = if head >> 4 == 15 { from.varint()? } else { (head >> 4).into() };
            (0..count).try_for_each(|_| walk(head & 15, from, path, depth + 1, visit))?;
        }
        STRUCT => {
            let mut field = 0i64;
            while let [head @ 1..=255] = from.array()? {
                field = if head >> 4 == 0 { from.zigzag()? } else { field.saturating_add((head >> 4).into()) };
                path.push(field);
                if !matches!(head & 15, 1 | 2) {
                    walk(head & 15, from, path, depth + 1, visit)?;
                }
                path.pop();
            }
            visit(path, 0);
        }
        _ => return Err("has a field of no known type".into()),
    }
    Ok(())
}

/// Gives its length.
fn walk_struct(bytes: &[u8], visit: &mut dyn FnMut(&[i64], i64)) -> Result<usize, Reason> {
    let mut from = Cursor::new(bytes, Span::new(0, bytes.len()));
    walk(STRUCT, &mut from, &mut Vec::new(), 0, visit).map(|()| from.at)
}

/// The length of the footer, from a file's last eight bytes.
pub fn footer_length(tail: &[u8]) -> Result<usize, Reason> {
    match tail.split_first_chunk().map(|(length, magic)| (u32::from_le_bytes(*length) as usize, magic)) {
        Some((length @ ..=MAX_FOOTER, b"PAR1")) => Ok(length),
        Some((_, b"PAR1")) => Err(format!("is past the limit of {} MiB", MAX_FOOTER >> 20).into()),
        Some((_, b"PARE")) => Err("is encrypted".into()),
        _ => Err("is missing".into()),
    }
}

/// Once it has been walked, each of its lists is known to have the items that it claims.
pub fn footer(bytes: &[u8]) -> Result<(), Reason> {
    // The schema is a tree, written as a list. `open` has how many children each unfinished group still lacks.
    let (mut open, mut children, mut is_too_deep) = (Vec::new(), 0, false);
    walk_struct(bytes, &mut |path, value| match path {
        [2, 5] => children = value,
        [2] => {
            open.last_mut().into_iter().for_each(|lacking: &mut i64| *lacking = lacking.saturating_sub(1));
            open.push(std::mem::take(&mut children));
            is_too_deep |= open.len() > MAX_DEPTH / 2;
            while open.pop_if(|lacking| *lacking == 0).is_some() {}
        }
        _ => {}
    })?;
    match (is_too_deep, open.is_empty()) {
        (true, _) => Err(format!("has a schema that is nested more than {} deep", MAX_DEPTH / 2).into()),
        (_, false) => Err("has a schema that lacks some of its fields".into()),
        _ => Ok(()),
    }
}

pub struct Page {
    pub header_bytes: usize,
    pub stored_bytes: usize,
    pub checksum: Option<u32>,
    /// In a dictionary, their mean.
    pub entry_bytes: usize,
}

pub fn page(bytes: &[u8]) -> Result<Page, Reason> {
    let (mut size, mut stored, mut checksum, mut entries, mut values) = (0, 0, None, 0, 0);
    let header_bytes = walk_struct(bytes, &mut |path, value| match path {
        [2] => size = value as usize,
        [3] => stored = value as usize,
        [4] => checksum = Some(value as u32),
        [7, 1] => entries = value as usize,
        [5 | 8, 1] => values = value as usize,
        _ => {}
    })?;
    if size.max(stored).max(values) > MAX_PAGE || entries > size {
        return Err(format!("claims more than it has, or than the limit of {} MiB", MAX_PAGE >> 20).into());
    }
    Ok(Page { header_bytes, stored_bytes: stored, checksum, entry_bytes: size.checked_div(entries).unwrap_or(0) })
}
