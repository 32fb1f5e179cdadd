//! Finds where JSON's tokens end, sixteen bytes at a time. Errors carry the offset of the fault.

use wide::u8x16;

use crate::record::MAX_DEPTH;

pub type Scanned = Result<usize, (usize, &'static str)>;

/// The sixteen bytes at `at`, with zeros past the end.
#[inline(always)]
pub fn lanes(text: &[u8], at: usize) -> u8x16 {
    #[cold]
    fn last(text: &[u8], at: usize) -> [u8; 16] {
        std::array::from_fn(|lane| text.get(at + lane).copied().unwrap_or(0))
    }
    u8x16::from_array(text.get(at..).and_then(|rest| rest.first_chunk().copied()).unwrap_or_else(|| last(text, at)))
}

/// Zero past the end.
#[inline(always)]
pub fn byte(text: &[u8], at: usize) -> u8 {
    text.get(at).copied().unwrap_or(0)
}

#[inline(always)]
pub fn blanks(text: &[u8], mut at: usize) -> usize {
    while matches!(byte(text, at), b' ' | b'\n' | b'\r' | b'\t') {
        at += 1;
    }
    at
}

#[inline(always)]
fn first(text: &[u8], mut at: usize, find: impl Fn(u8x16) -> u8x16) -> usize {
    loop {
        match find(lanes(text, at)).to_bitmask() {
            0 => at += 16,
            found => return at + found.trailing_zeros() as usize,
        }
    }
}

/// The next quote, backslash or control character.
#[inline(always)]
pub fn plain_text(text: &[u8], at: usize) -> usize {
    first(text, at, |bytes| {
        let is = |byte| bytes.simd_eq(u8x16::splat(byte));
        is(b'"') | is(b'\\') | bytes.min(u8x16::splat(0x1f)).simd_eq(bytes)
    })
}

#[inline(always)]
fn digits(text: &[u8], at: usize) -> Scanned {
    let end = first(text, at, |bytes| {
        let values = bytes - u8x16::splat(b'0');
        values.max(u8x16::splat(10)).simd_eq(values)
    });
    if end > at { Ok(end) } else { Err((at, "a value")) }
}

#[inline(always)]
pub fn number(text: &[u8], at: usize) -> Scanned {
    let start = at + usize::from(byte(text, at) == b'-');
    let Ok(mut end) = digits(text, start) else { return word(text, at) };
    if byte(text, start) == b'0' && end > start + 1 {
        return Err((start, "a number with no zero in front"));
    }
    if byte(text, end) == b'.' {
        end = digits(text, end + 1)?;
    }
    if byte(text, end) | 0x20 == b'e' {
        end = digits(text, end + 1 + usize::from(matches!(byte(text, end + 1), b'+' | b'-')))?;
    }
    Ok(end)
}

/// The length of a number that ends within these bytes and has no exponent. All its rules are checked at once, so that
/// finding the next token waits for one comparison alone.
#[inline(always)]
pub fn short_number(bytes: &[u8; 32]) -> Option<usize> {
    let masks = |half: usize| {
        let bytes = lanes(bytes, 16 * half);
        let values = bytes - u8x16::splat(b'0');
        (values.min(u8x16::splat(9)).simd_eq(values).to_bitmask(), bytes.simd_eq(u8x16::splat(b'.')).to_bitmask())
    };
    let (sign, (mut digits, mut points)) = (u32::from(bytes[0] == b'-'), masks(0));
    if digits | points | sign == 0xffff {
        (digits, points) = (digits | masks(1).0 << 16, points | masks(1).1 << 16);
    }
    let run = digits | points | sign;
    let (length, points) = (run.trailing_ones() as usize, points & run & !run.wrapping_add(1));
    let ends_are_digits = (digits >> sign & 1 != 0) & (points << 1 & !digits == 0);
    let has_zero_in_front = (bytes[sign as usize] == b'0') & (digits >> sign & 2 != 0);
    let is_sound = ends_are_digits & !has_zero_in_front & (points & points.wrapping_sub(1) == 0);
    (is_sound & (bytes.get(length)? | 0x20 != b'e')).then_some(length)
}

/// The last three are not JSON, but Python writes them.
#[inline]
pub fn word(text: &[u8], at: usize) -> Scanned {
    let rest = text.get(at..).unwrap_or_default();
    let mut words = ["null", "true", "false", "NaN", "Infinity", "-Infinity"].into_iter();
    words.find(|word| rest.starts_with(word.as_bytes())).map(|word| at + word.len()).ok_or((at, "a value"))
}

/// Reads a string from within its quotes to after them, and shows `keep` its text, piece by piece.
pub fn string(text: &[u8], mut at: usize, mut keep: impl FnMut(&[u8])) -> Scanned {
    loop {
        let stop = plain_text(text, at);
        keep(text.get(at..stop).unwrap_or_default());
        let plain = match (byte(text, stop), byte(text, stop + 1)) {
            (b'"', _) => return Ok(stop + 1),
            (b'\\', same @ (b'"' | b'\\' | b'/')) => same,
            (b'\\', b'n') => b'\n',
            (b'\\', b't') => b'\t',
            (b'\\', b'r') => b'\r',
            (b'\\', b'b') => 8,
            (b'\\', b'f') => 12,
            (b'\\', _) => {
                let character = escaped(text, stop).ok_or((stop, "an escape of a whole character"))?;
                keep(character.encode_utf8(&mut [0; 4]).as_bytes());
                at = stop + 6 * character.len_utf16();
                continue;
            }
            _ => return Err((stop, "a closing quote")),
        };
        keep(&[plain]);
        at = stop + 2;
    }
}

fn escaped(text: &[u8], at: usize) -> Option<char> {
    let unit = |at: usize| {
        let digits = text.get(at..at + 6)?.strip_prefix(b"\\u")?;
        digits.iter().try_fold(0, |unit: u16, digit| Some(unit << 4 | char::from(*digit).to_digit(16)? as u16))
    };
    char::decode_utf16([at, at + 6].into_iter().map_while(unit)).next()?.ok()
}

/// After a member or an item: where the next one starts, or else where their container ends.
#[inline(always)]
pub fn onward(text: &[u8], at: usize, close: u8) -> Result<Result<usize, usize>, (usize, &'static str)> {
    let at = blanks(text, at);
    match byte(text, at) {
        b',' => Ok(Ok(blanks(text, at + 1))),
        found if found == close => Ok(Err(at + 1)),
        _ => Err((at, if close == b'}' { "a comma or `}`" } else { "a comma or `]`" })),
    }
}

/// Likewise at a container's start.
#[inline(always)]
pub fn inward(text: &[u8], at: usize, close: u8) -> Result<usize, usize> {
    let at = blanks(text, at + 1);
    if byte(text, at) == close { Err(at + 1) } else { Ok(at) }
}

/// From a key to its value.
pub fn key(text: &[u8], at: usize, keep: impl FnMut(&[u8])) -> Scanned {
    if byte(text, at) != b'"' {
        return Err((at, "a key in quotes"));
    }
    let colon = blanks(text, string(text, at + 1, keep)?);
    if byte(text, colon) == b':' { Ok(blanks(text, colon + 1)) } else { Err((colon, "a colon")) }
}

/// Checks a value that nothing looks into.
pub fn value(text: &[u8], at: usize, depth: usize) -> Scanned {
    let close = match byte(text, at) {
        b'"' => return string(text, at + 1, |_| ()),
        b'{' | b'[' if depth >= MAX_DEPTH => return Err((at, "less nesting than the limit of 128 levels")),
        b'{' => b'}',
        b'[' => b']',
        _ => return number(text, at),
    };
    let mut next = inward(text, at, close);
    loop {
        let at = match next {
            Ok(at) if close == b'}' => key(text, at, |_| ())?,
            Ok(at) => at,
            Err(end) => return Ok(end),
        };
        next = onward(text, value(text, at, depth + 1)?, close)?;
    }
}

/// Where a value ends by its quotes and brackets alone, even if it is broken within; `None` if it is cut off.
pub fn extent(text: &[u8], mut at: usize) -> Option<usize> {
    if !matches!(byte(text, at), b'{' | b'[' | b'"') {
        let alone = value(text, at, 0).ok().filter(|end| byte(text, *end).is_ascii_whitespace());
        return alone.or_else(|| Some(at + 1 + text.get(at + 1..)?.iter().position(|byte| b",]{\n".contains(byte))?));
    }
    let (start, mut depth, mut in_string, mut escaped) = (at, 0, false, usize::MAX);
    while at < text.len() {
        let bytes = lanes(text, at);
        let is = |bytes: u8x16, byte| bytes.simd_eq(u8x16::splat(byte));
        // Setting one bit makes a square bracket a curly one.
        let curly = bytes | u8x16::splat(0x20);
        let marks = is(bytes, b'"') | is(bytes, b'\\') | is(bytes, b'\n') | is(curly, b'{') | is(curly, b'}');
        let mut marks = marks.to_bitmask();
        while marks != 0 {
            let mark = at + marks.trailing_zeros() as usize;
            marks &= marks - 1;
            match (text[mark], in_string) {
                // No string runs over a line. If the record began on this one, the next is likely to be another.
                (b'\n', true) if !text[start..mark].contains(&b'\n') => return Some(mark),
                (b'\n', true) => in_string = false,
                _ if mark == escaped => {}
                (b'"', _) => in_string = !in_string,
                (b'\\', true) => escaped = mark + 1,
                (b'{' | b'[', false) => depth += 1,
                (b'}' | b']', false) => depth -= 1,
                _ => {}
            }
            if depth == 0 && !in_string {
                return Some(mark + 1);
            }
        }
        at += 16;
    }
    None
}

/// An object's members, or an array's items with no names, each as it is written.
pub fn parts_of(text: &[u8]) -> Option<Vec<(String, &[u8])>> {
    let close = [(b'{', b'}'), (b'[', b']')].into_iter().find(|(open, _)| *open == byte(text, 0))?.1;
    let (mut parts, mut next) = (Vec::new(), inward(text, 0, close));
    while let Ok(mut at) = next {
        let mut name = Vec::new();
        if close == b'}' {
            at = blanks(text, key(text, at, |piece| name.extend(piece)).ok()?);
        }
        let end = value(text, at, 0).ok()?;
        parts.push((String::from_utf8_lossy(&name).into(), &text[at..end]));
        next = onward(text, end, close).ok()?;
    }
    Some(parts)
}
