use std::collections::HashSet;

use weir_crds::{Column, Database, Diagnostics, Table, did_you_mean, graph::is_dns_label};
use weir_formats::ValueParser;
use weir_tables::Layout;

use super::{LABEL_RULE, check_pod, check_storage};

const MAX_COLUMNS: usize = 4096;

pub fn check_database(database: &Database) -> Diagnostics {
    let mut faults = Diagnostics::default();
    if !is_dns_label(database.metadata.name.as_deref().unwrap_or_default(), 1..=48) {
        faults.add("metadata.name", format!("must be 1 to 48 {LABEL_RULE}"));
    }
    check_storage(database.spec.storage.as_ref(), &mut faults);
    let mut names = HashSet::new();
    for (index, table) in database.spec.tables.iter().enumerate() {
        let field = format!("spec.tables[{index}]");
        if !names.insert(table.name.to_lowercase()) {
            faults.add(format!("{field}.name"), format!("`{}` is the name of an earlier table", table.name));
        }
        check_table(table, &field, &mut faults);
    }
    check_pod(database.spec.pod_template.as_ref(), &mut faults);
    if faults.0.is_empty() {
        check_analytics(database, &mut faults);
    }
    faults
}

fn check_analytics(database: &Database, faults: &mut Diagnostics) {
    for (index, analytic) in database.spec.analytics.iter().enumerate() {
        let field = format!("spec.analytics[{index}]");
        let is_named = |name: &str, marks: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
        };
        if !is_named(&analytic.name, "_-.")
            || database.spec.analytics[..index].iter().any(|earlier| earlier.name == analytic.name)
        {
            faults.add(
                format!("{field}.name"),
                "must be letters, digits, `_`, `-` and `.`, and not an earlier analytic's",
            );
        } else if let Some(place) = analytic.params.iter().position(|param| !is_named(&param.name, "_")) {
            faults.add(format!("{field}.params[{place}].name"), "must be letters, digits and `_`");
        } else if let Err(fault) = weir_query::check_analytic(database, analytic) {
            faults.add(format!("{field}.sql"), fault);
        }
    }
}

fn check_table(table: &Table, field: &str, faults: &mut Diagnostics) {
    let is_plain = table.name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'));
    if !is_plain || !table.name.starts_with(|c: char| c.is_ascii_alphanumeric()) || table.name.len() > 128 {
        faults.add(
            format!("{field}.name"),
            "must be up to 128 letters, digits, `_` and `-`, starting with a letter or digit",
        );
    }
    check_columns(&table.columns, field, faults);
    let find = |name: &str| {
        let hint = || did_you_mean(name, table.columns.iter().map(|column| column.name.as_str()));
        table
            .columns
            .iter()
            .find(|column| column.name == name)
            .ok_or_else(|| format!("the table has no column `{name}`{}", hint()))
    };
    match table.time_column.as_deref().map(find) {
        None => {}
        Some(Ok(column)) if column.kind.has_date() => {}
        Some(Ok(Column { name, kind, .. })) => faults
            .add(format!("{field}.timeColumn"), format!("`{name}` is a {kind}, and must be a timestamp or a date")),
        Some(Err(fault)) => faults.add(format!("{field}.timeColumn"), fault),
    }
    for (index, fault) in table.sort_by.iter().enumerate().filter_map(|(index, name)| Some((index, find(name).err()?)))
    {
        faults.add(format!("{field}.sortBy[{index}]"), fault);
    }
    if table.retention.is_some() && table.time_column.is_none() {
        faults.add(format!("{field}.retention"), "needs a `timeColumn`");
    }
    let layout = Layout::of(table);
    for derived in layout.companions().map(|column| column.name).chain(layout.partition_column()) {
        if let Some(index) =
            table.columns.iter().position(|column| column.name.to_lowercase() == derived.to_lowercase())
        {
            faults.add(
                format!("{field}.columns[{index}].name"),
                format!("`{derived}` is the name of a column that Weir adds"),
            );
        }
    }
}

/// `field` is what holds the `columns`. Returns whether they are sound.
pub fn check_columns(columns: &[Column], field: &str, faults: &mut Diagnostics) -> bool {
    let before = faults.0.len();
    if !(1..=MAX_COLUMNS).contains(&columns.len()) {
        faults.add(format!("{field}.columns"), format!("must have 1 to {MAX_COLUMNS} columns"));
    }
    let mut names = HashSet::new();
    for (index, column) in columns.iter().enumerate() {
        let field = format!("{field}.columns[{index}]");
        if column.name.trim().is_empty() {
            faults.add(format!("{field}.name"), "is empty");
        } else if !names.insert(column.name.to_lowercase()) {
            faults.add(
                format!("{field}.name"),
                format!("`{}` is the name of an earlier column, letter case aside", column.name),
            );
        }
        if let Err(fault) = ValueParser::new(column) {
            faults.add(format!("{field}.{}", fault.field), fault.message);
        }
    }
    faults.0.len() == before
}
