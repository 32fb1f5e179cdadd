use crate::{Column, ColumnType, PartitionBy, Table};

pub const REJECTED: &str = "_rejected";

/// The table in which a database keeps its rejected records.
pub fn rejected_table() -> Table {
    use ColumnType::*;
    let columns = [
        ("time", Datetime),
        ("pipeline", Symbol),
        ("unit", Symbol),
        ("term", Long),
        ("node", Symbol),
        ("source", String),
        ("line", Long),
        ("column", Symbol),
        ("value", String),
        ("reason", String),
        ("raw", String),
    ];
    Table {
        name: REJECTED.into(),
        time_column: Some("time".into()),
        partition_by: PartitionBy::Day,
        sort_by: Vec::new(),
        retention: None,
        columns: columns.map(|(name, kind)| Column::new(name, kind)).into(),
    }
}
