//! A table's columns and partitioning, and how they are written in its Delta metadata.

use std::collections::HashMap;

use arrow::datatypes::SchemaRef;
use serde_json::{Value, json};
use weir_crds::{Column, ColumnType, PartitionBy, Table};
use weir_formats::{TYPE_KEY, arrow_schema};

use crate::{
    NANOS_SUFFIX,
    stored::{delta_type, nanos_kind, stored_kind},
};

/// The version of this layout, kept in the table's properties.
const FORMAT: u32 = 1;
const FORMAT_KEY: &str = "weir.format";
const TIME_COLUMN_KEY: &str = "weir.timeColumn";
const PARTITION_KEY: &str = "weir.partitionBy";

#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    /// Names and types only.
    pub columns: Vec<Column>,
    /// The time column's place among them, and the period of a partition.
    pub time: Option<(usize, PartitionBy)>,
}

fn period_name(period: PartitionBy) -> &'static str {
    match period {
        PartitionBy::Hour => "hour",
        PartitionBy::Day => "day",
        PartitionBy::Month => "month",
        PartitionBy::Year => "year",
    }
}

impl Layout {
    pub fn of(table: &Table) -> Self {
        let time = table.columns.iter().position(|column| Some(&column.name) == table.time_column.as_ref());
        let columns = table.columns.iter().map(|column| Column::new(&column.name, column.kind.clone())).collect();
        Self { columns, time: time.map(|place| (place, table.partition_by)) }
    }

    /// The name of the derived column that Delta partitions by, such as `time__day`.
    pub fn partition_column(&self) -> Option<String> {
        self.time.map(|(place, period)| format!("{}__{}", self.columns[place].name, period_name(period)))
    }

    /// Delta's `partitionValues`.
    pub(crate) fn partition_values(&self, value: Option<String>) -> HashMap<String, Option<String>> {
        self.partition_column().map(|name| (name, value)).into_iter().collect()
    }

    /// Where some columns are in a file, each followed by its companion.
    pub(crate) fn stored_places(&self, names: &[String]) -> Vec<usize> {
        let (schema, names) =
            (self.file_schema(), names.iter().flat_map(|name| [name.clone(), name.clone() + NANOS_SUFFIX]));
        names.filter_map(|name| schema.index_of(&name).ok()).collect()
    }

    pub(crate) fn has_companion(column: &Column) -> bool {
        nanos_kind(&column.kind).is_some()
    }

    /// The columns that hold nanoseconds.
    pub fn companions(&self) -> impl Iterator<Item = Column> {
        let companion =
            |column: &Column| Some(Column::new(column.name.clone() + NANOS_SUFFIX, nanos_kind(&column.kind)?));
        self.columns.iter().filter_map(companion)
    }

    /// The columns of a Parquet file: the table's own, then their companions.
    pub fn file_schema(&self) -> SchemaRef {
        let own = self.columns.iter().map(|column| Column::new(&column.name, stored_kind(&column.kind)));
        arrow_schema(&own.chain(self.companions()).collect::<Vec<_>>())
    }

    /// Delta's `schemaString`.
    pub(crate) fn delta_schema(&self) -> String {
        let field = |name: &str, kind: &ColumnType, metadata: Value| json!({"name": name, "type": delta_type(kind), "nullable": true, "metadata": metadata});
        let own = self.columns.iter().map(|column| field(&column.name, &column.kind, json!({TYPE_KEY: column.kind})));
        let partition = self.partition_column().zip(self.time).map(|(name, (_, period))| {
            field(&name, if period == PartitionBy::Hour { &ColumnType::String } else { &ColumnType::Date }, json!({}))
        });
        let companions = self.companions().map(|column| field(&column.name, &column.kind, json!({})));
        json!({"type": "struct", "fields": own.chain(partition).chain(companions).collect::<Vec<_>>()}).to_string()
    }

    /// Delta's `configuration`.
    pub(crate) fn properties(&self) -> HashMap<String, String> {
        let time = self.time.into_iter().flat_map(|(place, period)| {
            [(TIME_COLUMN_KEY, self.columns[place].name.clone()), (PARTITION_KEY, period_name(period).into())]
        });
        time.chain([(FORMAT_KEY, FORMAT.to_string())]).map(|(key, value)| (key.into(), value)).collect()
    }

    /// Reads the layout back. An error follows the table's name.
    pub(crate) fn from_delta(schema: &str, properties: &HashMap<String, String>) -> Result<Self, String> {
        match properties.get(FORMAT_KEY).and_then(|format| format.parse::<u32>().ok()) {
            None => return Err("is a Delta table that Weir did not make".into()),
            Some(format) if format > FORMAT => return Err(format!("has format {format}, from a newer Weir")),
            Some(_) => {}
        }
        let schema: Value = serde_json::from_str(schema).map_err(|error| format!("has a broken schema: {error}"))?;
        let fields = schema["fields"].as_array().map_or(&[][..], Vec::as_slice);
        let column = |field: &Value| {
            Some(Column::new(field["name"].as_str()?, field["metadata"][TYPE_KEY].as_str()?.parse().ok()?))
        };
        let columns: Vec<_> = fields.iter().filter_map(column).collect();
        let place = columns.iter().position(|column| Some(&column.name) == properties.get(TIME_COLUMN_KEY));
        let period = properties.get(PARTITION_KEY).and_then(|period| serde_json::from_value(json!(period)).ok());
        let layout = Self { columns, time: place.zip(period) };
        let derived = layout.companions().count() + usize::from(layout.time.is_some());
        if layout.columns.len() + derived != fields.len() {
            return Err("has columns that another engine added or changed".into());
        }
        Ok(layout)
    }

    /// This layout with the columns that `declared` adds. Any other difference would change what stored rows mean.
    pub(crate) fn widened(&self, declared: &Self) -> Result<Self, String> {
        if self.partition_column() != declared.partition_column() {
            let described = |layout: &Self| match layout.time {
                Some((place, period)) => format!("the {} of `{}`", period_name(period), layout.columns[place].name),
                None => "nothing".into(),
            };
            return Err(format!(
                "is partitioned by {}, and that cannot change to {}",
                described(self),
                described(declared)
            ));
        }
        let mut widened = self.clone();
        for column in &declared.columns {
            match self.columns.iter().find(|stored| stored.name.to_lowercase() == column.name.to_lowercase()) {
                None => widened.columns.push(column.clone()),
                Some(stored) if stored == column => {}
                Some(Column { name, kind, .. }) => {
                    return Err(format!(
                        "has `{name}` as {kind}, and that cannot change to `{}` as {}",
                        column.name, column.kind
                    ));
                }
            }
        }
        Ok(widened)
    }
}
