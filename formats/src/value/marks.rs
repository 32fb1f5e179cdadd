//! Decimal marks and thousands separators.

use weir_crds::node::DecimalMark;

/// How a source writes numbers. Spaces and apostrophes can only group thousands, so they always may.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Marks {
    /// With a point; but `1,234` could mean either, and is refused.
    #[default]
    Usual,
    /// And so is `1.234`, in a file that may well be from where the comma is usual.
    Wary,
    Known(DecimalMark),
}

impl Marks {
    /// For a file with this delimiter. Where the decimal mark is a comma, spreadsheets part fields with semicolons.
    pub(crate) fn among(self, delimiter: u8) -> Self {
        if self == Self::Usual && delimiter == b';' { Self::Wary } else { self }
    }

    /// A number with a point in it needs a closer look, even if it parses.
    pub(super) fn doubt_points(self) -> bool {
        matches!(self, Self::Wary | Self::Known(DecimalMark::Comma))
    }

    /// The number with a point, and with no separators.
    pub(crate) fn respell(self, text: &[u8]) -> Option<Vec<u8>> {
        match self {
            Self::Known(mark) => with_point(text, mark),
            _ => with_point(text, DecimalMark::Point).filter(|_| !self.doubts(text)),
        }
    }

    /// Whether it could be either of two numbers.
    pub(crate) fn doubts(self, text: &[u8]) -> bool {
        let is_open = match self {
            Self::Usual => text.contains(&b','),
            Self::Wary => true,
            Self::Known(_) => false,
        };
        is_open && marks_of(text) == [true; 2]
    }
}

/// Whether a value has a point or a comma, and is a number if the decimal mark is the one, and if it is the other.
pub(crate) fn marks_of(text: &[u8]) -> [bool; 2] {
    let has_mark = text.iter().any(|byte| matches!(byte, b'.' | b','));
    [DecimalMark::Point, DecimalMark::Comma].map(|mark| has_mark && with_point(text, mark).is_some())
}

fn with_point(text: &[u8], mark: DecimalMark) -> Option<Vec<u8>> {
    let (decimal, other) = if mark == DecimalMark::Point { ('.', ',') } else { (',', '.') };
    let text = str::from_utf8(text).ok()?.trim();
    let digits = text.strip_prefix(['-', '+', '\u{2212}']).unwrap_or(text);
    let (whole, rest) = digits.split_at(digits.find([decimal, 'e', 'E']).unwrap_or(digits.len()));
    let mut number = Vec::with_capacity(text.len());
    number.extend(text.starts_with(['-', '\u{2212}']).then_some(b'-'));
    match whole.chars().find(|c| !c.is_ascii_digit()) {
        None => number.extend(whole.as_bytes()),
        Some(separator) if is_grouped(whole, separator, other) => {
            number.extend(whole.bytes().filter(u8::is_ascii_digit))
        }
        Some(_) => return None,
    }
    let fraction = rest.strip_prefix(decimal).inspect(|_| number.push(b'.'));
    number.extend(fraction.unwrap_or(rest).as_bytes());
    fast_float2::parse::<f64, _>(&number).is_ok().then_some(number)
}

/// In threes; or as in India, where commas part the earlier digits in twos.
fn is_grouped(whole: &str, separator: char, other_mark: char) -> bool {
    let is_separator = separator == other_mark || " \u{a0}\u{2009}\u{202f}'’".contains(separator);
    let fits = |size: usize| {
        let mut groups =
            whole.split(separator).map(|group| group.bytes().all(|it| it.is_ascii_digit()).then_some(group.len()));
        let (first, last) = (groups.next().flatten(), groups.next_back().flatten());
        first.is_some_and(|length| (1..=size).contains(&length)) && last == Some(3) && groups.all(|it| it == Some(size))
    };
    is_separator && !whole.starts_with('0') && (fits(3) || (separator == ',' && fits(2)))
}
