//! A file with spaces after each delimiter, as in `a, "b, c"`. Those spaces are no part of its values.

/// Whether a header's names are written so.
pub fn is_padded(names: &[String]) -> bool {
    names.len() > 1 && names[1..].iter().all(|name| name.starts_with(' '))
}

/// The text, with `pad` in place of each such space. It starts at a record.
pub fn replaced(text: &[u8], delimiter: u8, pad: Option<u8>) -> Vec<u8> {
    let (mut out, mut in_quotes) = (Vec::with_capacity(text.len()), false);
    // Whether a quote here would open a field or follow a closing one; and whether a field has just ended.
    let (mut can_open, mut is_after_delimiter) = (true, false);
    for &byte in text {
        if byte == b' ' && is_after_delimiter {
            out.extend(pad);
            continue;
        }
        let is_mark = byte == b'"' && (in_quotes || can_open);
        in_quotes ^= is_mark;
        is_after_delimiter = !in_quotes && byte == delimiter;
        can_open = !in_quotes && (is_mark || is_after_delimiter || b"\r\n".contains(&byte));
        out.push(byte);
    }
    out
}
