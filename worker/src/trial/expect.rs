//! Compares a node's rows with a file of those that it should give.

use std::collections::HashMap;

use arrow::array::RecordBatch;
use weir_crds::{Column, ColumnType};

use super::{
    File,
    probes::Seen,
    readers::Given,
    test::{Row, rows_of},
};

const MOST_SHOWN: usize = 10;

/// Floats are compared to twelve digits and reals to six, so that 0.1 + 0.2 is the 0.3 that a person writes.
fn rounded(row: &Row, columns: &[Column]) -> Row {
    let cell = |(text, column): (&Option<String>, &Column)| match (text.as_ref()?.parse::<f64>(), &column.kind) {
        (Ok(number), ColumnType::Float) => Some(format!("{:.11e}", number + 0.0)),
        (Ok(number), ColumnType::Real) => Some(format!("{:.5e}", number + 0.0)),
        _ => text.clone(),
    };
    row.iter().zip(columns).map(cell).collect()
}

fn all_rows(batches: &[RecordBatch]) -> Result<Vec<Row>, String> {
    Ok(batches.iter().map(rows_of).collect::<Result<Vec<_>, _>>()?.concat())
}

/// The rows of `these` that `those` lacks, or has less often.
fn beyond<'a>(these: &'a [Row], those: &[Row], columns: &[Column]) -> Vec<&'a Row> {
    let mut counts = HashMap::<_, isize>::new();
    those.iter().for_each(|row| *counts.entry(rounded(row, columns)).or_default() += 1);
    these
        .iter()
        .filter(|row| *counts.entry(rounded(row, columns)).and_modify(|it| *it -= 1).or_insert(-1) < 0)
        .collect()
}

pub fn differences(file: &File, Seen { columns, batches, .. }: &Seen) -> Result<Vec<String>, String> {
    if columns.is_empty() {
        return Err("it gives bytes, so no rows can be expected of it".into());
    }
    let mut expected = Vec::new();
    for (work, tally) in Given::new(file, None, columns)?.works() {
        let decoded = (work.decode)().map_err(|error| format!("{}: {error}", file.name))?;
        if let Some(name) = tally.ignored_columns.iter().chain(&decoded.ignored).next() {
            return Err(format!("{} expects a column `{name}`, which the node does not give", file.name));
        }
        decoded.bad.first().map_or(Ok(()), |record| Err(record.to_string()))?;
        expected.extend((decoded.rows.batch.num_rows() > 0).then_some(decoded.rows.batch));
    }
    let (expected, given, mut lines) = (all_rows(&expected)?, all_rows(batches)?, Vec::new());
    let spelt = |row: &Row| {
        let cell = |(text, column): (&Option<String>, &Column)| {
            format!("{}={}", column.name, text.as_deref().unwrap_or("null"))
        };
        row.iter().zip(columns).map(cell).collect::<Vec<_>>().join(", ")
    };
    for (what, rows) in
        [("missing", beyond(&expected, &given, columns)), ("unexpected", beyond(&given, &expected, columns))]
    {
        lines.extend(rows.iter().take(MOST_SHOWN).map(|row| format!("{what} row: {}", spelt(row))));
        lines.extend((rows.len() > MOST_SHOWN).then(|| format!("{} {what} rows in all", rows.len())));
    }
    Ok(lines)
}
