use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::did_you_mean;

/// A typed column.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Column {
    /// The column's name. Its letter case is kept.
    pub name: String,
    /// A kdb+ type name such as `timestamp`, `symbol` or `float`, or `binary`, `decimal(p,s)` or `list(type)`.
    #[serde(rename = "type")]
    pub kind: ColumnType,
    /// The column's name in the source, where it differs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// How the source writes a date or time: `dayFirst`, `monthFirst`, `spreadsheet`, `epochSeconds`, `epochMillis`, `epochMicros`, `epochNanos` or a strftime pattern.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub format: Option<String>,
    /// The zone of times that name none, such as `Europe/London`. The default is UTC.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timezone: Option<String>,
    /// Fill the column with nulls when the source lacks it, instead of stopping.
    #[serde(default)]
    pub optional: bool,
}

impl Column {
    pub fn new(name: impl Into<String>, kind: ColumnType) -> Self {
        Self { name: name.into(), kind, from: None, format: None, timezone: None, optional: false }
    }

    pub fn source_name(&self) -> &str {
        self.from.as_deref().unwrap_or(&self.name)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ColumnType {
    Boolean,
    Guid,
    Byte,
    Short,
    Int,
    Long,
    Real,
    Float,
    Char,
    Symbol,
    String,
    Timestamp,
    Month,
    Date,
    Datetime,
    Timespan,
    Minute,
    Second,
    Time,
    Binary,
    Decimal { precision: u8, scale: u8 },
    List(Box<ColumnType>),
}

/// A type's own name comes before its aliases.
const NAMES: [(&str, ColumnType); 22] = [
    ("boolean", ColumnType::Boolean),
    ("guid", ColumnType::Guid),
    ("byte", ColumnType::Byte),
    ("short", ColumnType::Short),
    ("int", ColumnType::Int),
    ("integer", ColumnType::Int),
    ("long", ColumnType::Long),
    ("real", ColumnType::Real),
    ("float", ColumnType::Float),
    ("double", ColumnType::Float),
    ("char", ColumnType::Char),
    ("symbol", ColumnType::Symbol),
    ("string", ColumnType::String),
    ("timestamp", ColumnType::Timestamp),
    ("month", ColumnType::Month),
    ("date", ColumnType::Date),
    ("datetime", ColumnType::Datetime),
    ("timespan", ColumnType::Timespan),
    ("minute", ColumnType::Minute),
    ("second", ColumnType::Second),
    ("time", ColumnType::Time),
    ("binary", ColumnType::Binary),
];

impl ColumnType {
    pub fn names() -> impl Iterator<Item = &'static str> {
        NAMES.into_iter().map(|(name, _)| name)
    }

    pub fn is_number(&self) -> bool {
        matches!(self, Self::Short | Self::Int | Self::Long | Self::Real | Self::Float | Self::Decimal { .. })
    }

    /// It can be a table's `timeColumn`.
    pub fn has_date(&self) -> bool {
        matches!(self, Self::Timestamp | Self::Datetime | Self::Date | Self::Month)
    }

    /// The type of a list's items; any other type is its own.
    pub fn item(&self) -> &Self {
        match self {
            Self::List(item) => item,
            other => other,
        }
    }

    fn scalar(name: &str) -> Result<Self, String> {
        if let Some(arguments) = name.strip_prefix("decimal") {
            return Self::decimal(arguments).ok_or_else(|| {
                format!("`{name}` is not a decimal type; write decimal(p,s), with p from 1 to 38 and s from 0 to p")
            });
        }
        NAMES.iter().find(|(known, _)| *known == name).map(|(_, kind)| kind.clone()).ok_or_else(|| {
            format!("unknown column type `{name}`{}", did_you_mean(name, NAMES.iter().map(|(known, _)| *known)))
        })
    }

    fn decimal(arguments: &str) -> Option<Self> {
        let (precision, scale) = arguments.strip_prefix('(')?.strip_suffix(')')?.split_once(',')?;
        let (precision, scale) = (precision.parse().ok()?, scale.parse().ok()?);
        ((1..=38).contains(&precision) && scale <= precision).then_some(Self::Decimal { precision, scale })
    }
}

impl FromStr for ColumnType {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.to_ascii_lowercase().replace(' ', "");
        let within = |open, close| name.strip_prefix(open)?.strip_suffix(close);
        // kdb+ names a list by the plural of its items' type.
        let plural = name.strip_suffix('s').filter(|item| Self::scalar(item).is_ok());
        match within("list(", ")").or(within("list<", ">")).or(name.strip_suffix("[]")).or(plural) {
            Some(item) if item.starts_with("list") => Err("a list cannot hold lists".into()),
            Some(item) => Ok(Self::List(Box::new(Self::scalar(item)?))),
            None => Self::scalar(&name),
        }
    }
}

impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Decimal { precision, scale } => write!(f, "decimal({precision},{scale})"),
            Self::List(item) => write!(f, "list({item})"),
            _ => f.write_str(NAMES.iter().find(|(_, kind)| kind == self).ok_or(fmt::Error)?.0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_type_gives_its_own_name() {
        for (given, name) in [
            ("Integer", "int"),
            ("DOUBLE", "float"),
            ("Decimal(10, 2)", "decimal(10,2)"),
            ("floats", "list(float)"),
            ("list<Symbol>", "list(symbol)"),
            ("decimal(4,1)[]", "list(decimal(4,1))"),
        ] {
            assert_eq!(given.parse::<ColumnType>().unwrap().to_string(), name);
        }
    }

    #[test]
    fn a_wrong_type_says_what_to_write() {
        assert!("timestmap".parse::<ColumnType>().unwrap_err().ends_with("did you mean `timestamp`?"));
        assert!("decimal(39,0)".parse::<ColumnType>().unwrap_err().contains("from 1 to 38"));
        assert_eq!("list(list(int))".parse::<ColumnType>().unwrap_err(), "a list cannot hold lists");
    }
}
