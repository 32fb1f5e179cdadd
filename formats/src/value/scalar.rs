//! Numbers, booleans and nulls. A value is read exactly or not at all.

fn is_any(text: &[u8], words: &[&str]) -> bool {
    words.iter().any(|word| text.eq_ignore_ascii_case(word.as_bytes()))
}

/// How files spell a missing value in a column that is not text.
pub fn is_null(text: &[u8]) -> bool {
    // kdb+ writes 0N, with or without a letter for the type.
    matches!(text, [] | [b'0', b'N' | b'n'] | [b'0', b'N', b'a'..=b'z'])
        || is_any(text, &["null", "na", "n/a", "#n/a", "none", "nat", "\\N"])
}

#[inline]
pub fn boolean(text: &[u8]) -> Option<u8> {
    if is_any(text, &["true", "1", "t", "yes", "y", "x", "1b"]) {
        Some(1)
    } else {
        is_any(text, &["false", "0", "f", "no", "n", "0b"]).then_some(0)
    }
}

pub fn byte(text: &[u8]) -> Option<i16> {
    let [high, low] = text.strip_prefix(b"0x").unwrap_or(text) else { return None };
    Some((char::from(*high).to_digit(16)? * 16 + char::from(*low).to_digit(16)?) as i16)
}

#[inline(always)]
pub fn long(text: &[u8]) -> Option<i64> {
    // Spreadsheets and pandas write whole numbers as 12.0.
    atoi_simd::parse::<i64, false, false>(text).ok().or_else(|| scaled(text, 0)?.try_into().ok())
}

#[inline(always)]
pub fn float<T: fast_float2::FastFloat + Into<f64> + Copy>(text: &[u8]) -> Option<T> {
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
