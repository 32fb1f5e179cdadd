//! The calendar's part of a time: the spellings of a date, and the orders that its numbers may be in.

use chrono::{Datelike, NaiveDate};

/// Which of the numbers in `03/04/2026` is the day.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    DayFirst,
    MonthFirst,
}

#[inline(always)]
pub fn two(high: u8, low: u8) -> Option<u32> {
    let (high, low) = (high.wrapping_sub(b'0'), low.wrapping_sub(b'0'));
    ((high <= 9) & (low <= 9)).then_some(u32::from(high) * 10 + u32::from(low))
}

/// `2026-03-02`, `2026.03.02` or `2026/03/02`, in days since 1970.
#[inline]
pub fn numeric_date(&[a, b, c, d, first, e, f, second, g, h]: &[u8; 10]) -> Option<i32> {
    if first != second || !matches!(first, b'-' | b'.' | b'/') {
        return None;
    }
    Some(NaiveDate::from_ymd_opt((two(a, b)? * 100 + two(c, d)?) as i32, two(e, f)?, two(g, h)?)?.to_epoch_days())
}

/// The other spellings in which day, month and year cannot be mistaken for each other, and what follows them.
pub fn other_date(text: &[u8]) -> Option<(i32, &[u8])> {
    let digits = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let patterns: &[&str] = match (digits, text) {
        (8, &[a, b, c, d, e, f, g, h, ref rest @ ..]) => {
            return Some((numeric_date(&[a, b, c, d, b'-', e, f, b'-', g, h])?, rest));
        }
        (4, _) => &["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y-%B-%d", "%Y/%B/%d"],
        (1 | 2, _) => &["%d-%B-%Y", "%d %B %Y", "%d/%B/%Y"],
        (0, _) => &["%B %d, %Y", "%B %d %Y", "%A, %d %B %Y", "%A, %B %d, %Y"],
        _ => return None,
    };
    let text = str::from_utf8(text).ok()?;
    let (date, rest) = patterns.iter().find_map(|pattern| NaiveDate::parse_and_remainder(text, pattern).ok())?;
    // Spreadsheets write 14-Mar-26.
    let is_short = text[..text.len() - rest.len()].rsplit('-').next().is_some_and(|year| year.len() == 2) && digits < 4;
    let year = if is_short { in_century(date.year())? } else { date.year() };
    Some((date.with_year(year).filter(|_| (1000..=9999).contains(&year))?.to_epoch_days(), rest.as_bytes()))
}

/// Spreadsheets and programming languages agree on the century of these, and not of the years between.
fn in_century(year: i32) -> Option<i32> {
    match year {
        0..=29 => Some(2000 + year),
        69..=99 => Some(1900 + year),
        _ => None,
    }
}

/// A date that ends in its year, such as `3/14/2026` or `14.03.26`.
pub struct YearLast<'a> {
    numbers: [u32; 2],
    year: i32,
    /// With two digits for the year, it could start with the year too.
    pub is_short: bool,
    pub rest: &'a [u8],
}

impl<'a> YearLast<'a> {
    pub fn read(text: &'a [u8]) -> Option<Self> {
        let number = |text: &'a [u8]| {
            let (value, digits) = atoi_simd::parse_prefix_pos::<u32, false>(text).ok()?;
            Some((value, digits, &text[digits..]))
        };
        let (first, one @ (1 | 2), [mark @ (b'/' | b'.' | b'-'), text @ ..]) = number(text)? else { return None };
        let (second, other @ (1 | 2), text) = number(text)? else { return None };
        let (year, digits, rest) = number(text.strip_prefix(&[*mark])?)?;
        let year = match digits {
            // 1.2.10 is a version.
            2 if *mark == b'/' || one + other == 4 => in_century(year as i32)?,
            4 if year >= 1000 => year as i32,
            _ => return None,
        };
        Some(Self { numbers: [first, second], year, is_short: digits == 2, rest })
    }

    /// In days since 1970.
    pub fn day(&self, order: Order) -> Option<i32> {
        let [first, second] = self.numbers;
        let (month, day) = if order == Order::DayFirst { (second, first) } else { (first, second) };
        Some(NaiveDate::from_ymd_opt(self.year, month, day)?.to_epoch_days())
    }

    /// For a date such as 01/01/2026.
    pub fn day_in_any_order(&self) -> Option<i32> {
        self.day(Order::DayFirst).filter(|_| self.numbers[0] == self.numbers[1] && !self.is_short)
    }
}
