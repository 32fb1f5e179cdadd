//! What planning a node is given, and what it gives.

use std::{fmt::Display, ops::RangeInclusive, sync::Arc};

use weir_crds::{Column, ColumnType, Diagnostic, did_you_mean};
use weir_engine::{node::Transform, operator::Operator};
use weir_formats::arrow_type;

/// The rows that a node takes or gives.
#[derive(Clone, Default)]
pub struct Input {
    pub columns: Vec<Column>,
    /// The default `groupBy`.
    pub key: Vec<String>,
    /// Each batch is a whole window.
    pub is_windowed: bool,
    /// They come to an end, or each term does.
    pub is_bounded: bool,
}

pub struct Planned {
    /// One for each input, or none.
    pub before: Vec<Arc<dyn Transform>>,
    pub stateful: Option<Stateful>,
    pub after: Option<Arc<dyn Transform>>,
    pub output: Input,
}

pub struct Stateful {
    /// Says what the state means, and so which edits keep it.
    pub schema: String,
    pub make: Arc<dyn Fn() -> Box<dyn Operator> + Send + Sync>,
    pub gives: Gives,
    /// Rows can be late for it.
    pub has_watermark: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Gives {
    /// Its input's rows, in their order.
    Same,
    /// Its first input's rows, once its second has been read.
    LookedUp,
    Own,
}

impl Stateful {
    pub(crate) fn new<O: Operator + 'static>(
        schema: String,
        gives: Gives,
        make: impl Fn() -> O + Send + Sync + 'static,
    ) -> Self {
        Self { schema, make: Arc::new(move || Box::new(make())), gives, has_watermark: false }
    }
}

impl Planned {
    pub(crate) fn unchanged(input: &Input) -> Self {
        Self { before: Vec::new(), stateful: None, after: None, output: input.clone() }
    }

    pub(crate) fn transform(transform: impl Transform + 'static, input: &Input, columns: Vec<Column>) -> Self {
        Self { after: Some(Arc::new(transform)), ..Self::unchanged(&Input { columns, ..input.clone() }) }
    }
}

/// What an option's columns must be.
#[derive(Clone, Copy)]
pub(crate) struct Sort(pub &'static str, pub fn(&ColumnType) -> bool);

pub(crate) const ANY: Sort = Sort("a column", |_| true);
pub(crate) const NUMBER: Sort = Sort("a number", |kind| arrow_type(kind).is_numeric());
pub(crate) const TIME: Sort = Sort("a date or a time", |kind| arrow_type(kind).is_temporal());

impl Input {
    pub(crate) fn column(&self, field: &str, name: &str, Sort(sort, fits): Sort) -> Result<&Column, Diagnostic> {
        let hint = || did_you_mean(name, self.columns.iter().map(|column| column.name.as_str()));
        match self.columns.iter().find(|column| column.name == name) {
            Some(column) if fits(&column.kind) => Ok(column),
            Some(Column { kind, .. }) => {
                Err(Diagnostic::new(field, format!("`{name}` is a {kind}, and must be {sort}")))
            }
            None => Err(Diagnostic::new(field, format!("the input has no column `{name}`{}", hint()))),
        }
    }

    pub(crate) fn named(&self, field: &str, names: &[String], sort: Sort) -> Result<Vec<&Column>, Diagnostic> {
        distinct(field, names)?.iter().map(|name| self.column(field, name, sort)).collect()
    }

    /// Those that the option `columns` names or, if none, all that fit and are not in the group.
    pub(crate) fn chosen(&self, names: &[String], sort: Sort, group: &[&Column]) -> Result<Vec<&Column>, Diagnostic> {
        let all: Vec<_> = self.columns.iter().filter(|it| sort.1(&it.kind) && !group.contains(it)).collect();
        match (names, &all[..]) {
            ([], []) => Err(Diagnostic::new("columns", format!("none of the input's columns is {}", sort.0))),
            ([], _) => Ok(all),
            _ => self.named("columns", names, sort),
        }
    }

    pub(crate) fn group(&self, group_by: &Option<Vec<String>>) -> Result<Vec<&Column>, Diagnostic> {
        let lost = self.key.iter().find(|name| self.columns.iter().all(|own| own.name != **name));
        if let (None, Some(name)) = (group_by, lost) {
            return Err(Diagnostic::new("groupBy", format!("`keyBy` names `{name}`, which the input no longer has")));
        }
        self.named("groupBy", group_by.as_ref().unwrap_or(&self.key), ANY)
    }

    pub(crate) fn places(&self, columns: &[&Column]) -> Vec<usize> {
        columns.iter().filter_map(|column| self.columns.iter().position(|own| own == *column)).collect()
    }
}

/// For the schema of a state.
pub(crate) fn listed(word: &str, columns: &[&Column]) -> String {
    columns.iter().map(|column| format!(", {word} {} ({})", column.name, arrow_type(&column.kind))).collect()
}

pub(crate) fn within<T: PartialOrd + Display>(
    field: &str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<T, Diagnostic> {
    let fault = || Diagnostic::new(field, format!("must be from {} to {}", range.start(), range.end()));
    if range.contains(&value) { Ok(value) } else { Err(fault()) }
}

pub(crate) fn distinct<'a>(field: &str, names: &'a [String]) -> Result<&'a [String], Diagnostic> {
    let twice = names.iter().enumerate().find(|(place, name)| names[..*place].contains(name));
    twice.map_or(Ok(names), |(_, name)| Err(Diagnostic::new(field, format!("names `{name}` twice"))))
}

pub(crate) fn some<'a, T>(field: &str, items: &'a [T]) -> Result<&'a [T], Diagnostic> {
    if items.is_empty() { Err(Diagnostic::new(field, "needs at least one")) } else { Ok(items) }
}
