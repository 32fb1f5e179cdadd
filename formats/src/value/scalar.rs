//! Numbers, booleans and nulls. A value is read exactly or not at all.

use super::Cell;

fn is_any(text: &[u8], words: &[&str]) -> bool {
    words.iter().any(|word| text.eq_ignore_ascii_case(word.as_bytes()))
}

/// How files spell a missing value in a column that is not text.
pub fn is_null(text: &[u8]) -> bool {
    // kdb+ writes 0N, with or without a letter for the type.
    matches!(text, [] | [b'0', b'N' | b'n'] | [b'0', b'N', b'a'..=b'z'])
        || is_any(text, &["null", "na", "n/a", "#n/a", "none", "nil", "nan", "nat", "\\N", "<na>", "<null>", "(null)"])
}

/// A word as [`Cell::word`] gives it.
const fn word_of(text: &[u8]) -> u64 {
    match text {
        [] => 0,
        [rest @ .., last] => word_of(rest) >> 8 | (*last as u64) << 56,
    }
}

/// Compares with every spelling, because a branch on the value would be mispredicted half the time.
#[inline(always)]
pub fn boolean(cell: Cell) -> Option<u8> {
    macro_rules! is_among {
        ($word:expr, $($spelling:literal)*) => { false $(| ($word == const { word_of($spelling) }))* };
    }
    let word = cell.word().or_else(|| (cell.length <= 8).then(|| word_of(cell.bytes())))?;
    // Letters, unlike digits, have bit 6 set. Setting bit 5 too makes them lowercase.
    let word = word | (word & 0x4040_4040_4040_4040) >> 1;
    let is_true = is_among!(word, b"true" b"1" b"t" b"yes" b"y" b"x" b"on" b"1b");
    let is_whole = word.trailing_zeros() / 8 == 8 - cell.length as u32;
    ((is_true | is_among!(word, b"false" b"0" b"f" b"no" b"n" b"off" b"0b")) & is_whole).then_some(is_true.into())
}

pub fn byte(text: &[u8]) -> Option<i16> {
    let [high, low] = text.strip_prefix(b"0x").unwrap_or(text) else { return None };
    Some((char::from(*high).to_digit(16)? * 16 + char::from(*low).to_digit(16)?) as i16)
}

/// A number of up to eight characters after its sign, such as `-12.5`: its digits, and how many follow the point.
struct Short {
    is_negative: bool,
    digits: u32,
    scale: usize,
}

impl Short {
    /// Reads all the characters at once, with no branch on how many there are or where the point is.
    #[inline(always)]
    fn read(cell: Cell) -> Option<Self> {
        const EACH: u64 = 0x0101_0101_0101_0101;
        let is_negative = *cell.onward.first()? == b'-';
        let sign = usize::from(is_negative);
        let cell = Cell { onward: &cell.onward[sign..], length: cell.length.wrapping_sub(sign) };
        let values = cell.word()? ^ (EACH * u64::from(b'0')) << (64 - 8 * cell.length);
        // The low bit of each byte that is not a digit. There may be one, if it is a point and not alone.
        let others = ((values.wrapping_add(EACH * 0x76) | values) >> 7) & EACH;
        let is_point = values & others.wrapping_mul(0xff) == others.wrapping_mul((b'.' ^ b'0').into());
        if !is_point | (others & others.wrapping_sub(1) != 0) | (others != 0) & (cell.length == 1) {
            return None;
        }
        let before = others.saturating_sub(1);
        let values = (values & before) << 8 | values & !(before | others.wrapping_mul(0xff));
        let pairs = values.wrapping_mul(10).wrapping_add(values >> 8) & 0x00ff_00ff_00ff_00ff;
        let fours = pairs.wrapping_mul(100).wrapping_add(pairs >> 16) & 0x0000_ffff_0000_ffff;
        let digits = fours.wrapping_mul(10_000).wrapping_add(fours >> 32) as u32;
        Some(Self { is_negative, digits, scale: (others.leading_zeros() as usize / 8) & 7 })
    }

    #[inline(always)]
    fn signed(&self) -> i64 {
        i64::from(self.digits) * (1 - 2 * i64::from(self.is_negative))
    }
}

const POWERS: [f64; 8] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7];

#[inline(always)]
pub fn long(cell: Cell) -> Option<i64> {
    match Short::read(cell) {
        Some(short @ Short { scale: 0, .. }) => Some(short.signed()),
        _ if let Ok(value) = atoi_simd::parse::<i64, false, false>(cell.bytes()) => Some(value),
        // Spreadsheets and pandas write whole numbers as 12.0.
        _ => scaled(cell.bytes(), 0)?.try_into().ok(),
    }
}

#[inline(always)]
pub fn decimal(cell: Cell, scale: u8) -> Option<i128> {
    match Short::read(cell) {
        Some(short) if let Some(power) = POWERS.get(usize::from(scale).wrapping_sub(short.scale)) => {
            Some((short.signed() * *power as i64).into())
        }
        _ => scaled(cell.bytes(), scale),
    }
}

/// Both sides of the division are exact, so its result is correctly rounded.
#[inline(always)]
pub fn float(cell: Cell) -> Option<f64> {
    let Some(Short { is_negative, digits, scale }) = Short::read(cell) else {
        return any_float(cell.bytes())
            .filter(|value: &f64| value.abs() < GAPLESS || keeps_digits(*value, cell.bytes()));
    };
    Some(f64::from_bits((f64::from(digits) / POWERS[scale]).to_bits() | u64::from(is_negative) << 63))
}

/// A float holds every whole number below this.
const GAPLESS: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

/// Digits alone, such as an identifier's, must be the float's own: its shortest, or all of them.
#[cold]
fn keeps_digits(value: f64, text: &[u8]) -> bool {
    let digits = str::from_utf8(text).unwrap_or_default().trim_start_matches(['+', '-', '0']);
    !digits.bytes().all(|byte| byte.is_ascii_digit())
        || digits == value.abs().to_string()
        || digits == format!("{:.0}", value.abs())
}

#[inline(always)]
pub fn real(cell: Cell) -> Option<f32> {
    let short = Short::read(cell).filter(|short| short.digits < 1 << f32::MANTISSA_DIGITS);
    let Some(Short { is_negative, digits, scale }) = short else { return any_float(cell.bytes()) };
    Some(f32::from_bits((digits as f32 / POWERS[scale] as f32).to_bits() | u32::from(is_negative) << 31))
}

fn any_float<T: fast_float2::FastFloat + Into<f64> + Copy>(text: &[u8]) -> Option<T> {
    match fast_float2::parse::<T, _>(text) {
        // Digits that overflow are not a way to write infinity.
        Ok(value) => (value.into().is_finite() || !text.iter().any(u8::is_ascii_digit)).then_some(value),
        Err(_) if is_any(text, &["0w"]) => fast_float2::parse("inf").ok(),
        Err(_) if is_any(text, &["-0w"]) => fast_float2::parse("-inf").ok(),
        Err(_) => None,
    }
}

/// A decimal number times ten to the `scale`, if that is whole.
pub fn scaled(text: &[u8], scale: u8) -> Option<i128> {
    let (negative, text) = match text {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] => (false, rest),
        _ => (false, text),
    };
    let digits = |text: &[u8]| text.iter().position(|byte| !byte.is_ascii_digit()).unwrap_or(text.len());
    let (whole, rest) = text.split_at(digits(text));
    let (fraction, rest) = rest.strip_prefix(b".").map_or((&[][..], rest), |rest| rest.split_at(digits(rest)));
    let exponent: i16 = match rest {
        _ if whole.is_empty() && fraction.is_empty() => return None,
        [] => 0,
        [b'e' | b'E', exponent @ ..] => atoi_simd::parse::<_, true, true>(exponent).ok()?,
        _ => return None,
    };
    let fraction = &fraction[..fraction.iter().rposition(|digit| *digit != b'0').map_or(0, |last| last + 1)];
    let mut all = whole.iter().chain(fraction).map(|digit| digit - b'0');
    let mantissa = if whole.len() + fraction.len() <= 19 {
        all.fold(0u64, |sum, digit| sum * 10 + u64::from(digit)).into()
    } else {
        all.try_fold(0i128, |sum, digit| sum.checked_mul(10)?.checked_add(digit.into()))?
    };
    let shift = i64::from(scale) + i64::from(exponent) - fraction.len() as i64;
    let power = 10i128.checked_pow(shift.unsigned_abs().try_into().ok()?)?;
    let value =
        if shift >= 0 { mantissa.checked_mul(power)? } else { (mantissa % power == 0).then(|| mantissa / power)? };
    Some(if negative { -value } else { value })
}
