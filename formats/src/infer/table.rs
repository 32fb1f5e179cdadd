//! From a source's columns to a table's: their names, and the one that partitions it.

use std::collections::HashSet;

use arrow::{
    array::{Array, AsArray},
    compute::cast,
    datatypes::{DataType, Date32Type},
};
use chrono::{Datelike, NaiveDate};
use weir_crds::{ColumnType, PartitionBy};

use super::Guess;

const TIME_WORDS: [&str; 9] = ["time", "timestamp", "datetime", "date", "ts", "dt", "day", "epoch", "at"];
/// A sample that is spread over more days than this, or more months, would make many small files.
const MOST_PARTITIONS: usize = 31;

/// One of its words says so, as in `created_at` or `eventTime`.
pub(super) fn is_named_as_time(name: &str) -> bool {
    let mut spaced = String::new();
    for (c, before) in name.chars().zip(format!(" {name}").chars()) {
        spaced.extend((c.is_uppercase() && before.is_lowercase()).then_some(' ').into_iter().chain(c.to_lowercase()));
    }
    spaced.split(|c: char| !c.is_alphabetic()).any(|word| TIME_WORDS.contains(&word))
}

/// Keeps the source's names where a table can. Without `is_by_name`, columns are taken in order and need no `from`.
pub fn name_columns(guesses: &mut [Guess], is_by_name: bool) {
    let (sources, mut taken): (Vec<_>, _) =
        (guesses.iter().map(|it| it.column.name.to_lowercase()).collect(), HashSet::new());
    for (place, Guess { column, .. }) in guesses.iter_mut().enumerate() {
        let mut name = column.name.split_whitespace().collect::<Vec<_>>().join(" ");
        // A table adds such columns itself.
        if name.rsplit_once("__").is_some_and(|(stem, _)| sources.contains(&stem.to_lowercase())) {
            name = name.replace("__", "_");
        } else if name.is_empty() {
            name = format!("column{}", place + 1);
        }
        let numbered = (2..).map(|number| format!("{name}_{number}"));
        let name =
            [name.clone()].into_iter().chain(numbered).find(|it| taken.insert(it.to_lowercase())).unwrap_or(name);
        let source = std::mem::replace(&mut column.name, name);
        column.from = column.from.take().or(Some(source).filter(|it| is_by_name && it.trim() != column.name));
    }
}

pub fn time_column(guesses: &[Guess]) -> Option<(String, PartitionBy)> {
    let merit = |guess: &&Guess| {
        let name = guess.column.name.to_lowercase();
        let is_full = guess.values.as_ref().is_none_or(|values| values.null_count() == 0) && !guess.column.optional;
        let has_clock = matches!(guess.column.kind, ColumnType::Timestamp | ColumnType::Datetime);
        (is_full, TIME_WORDS.contains(&&*name), has_clock)
    };
    let best = guesses.iter().filter(|guess| guess.column.kind.has_date()).rev().max_by_key(merit)?;
    let days = best.values.as_ref().and_then(|values| cast(values, &DataType::Date32).ok());
    let days = days.iter().flat_map(|days| days.as_primitive::<Date32Type>().iter().flatten());
    let days: HashSet<_> = days.filter_map(NaiveDate::from_epoch_days).collect();
    let months: HashSet<_> = days.iter().map(|day| (day.year(), day.month())).collect();
    let period = match (days.len(), months.len()) {
        (..=MOST_PARTITIONS, _) if best.column.kind != ColumnType::Month => PartitionBy::Day,
        (_, ..=MOST_PARTITIONS) => PartitionBy::Month,
        _ => PartitionBy::Year,
    };
    Some((best.column.name.clone(), period))
}
