//! How each column type is held in memory.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use weir_crds::{Column, ColumnType};

/// The field metadata that holds a column's own type name.
pub const TYPE_KEY: &str = "weir.type";

pub fn arrow_type(kind: &ColumnType) -> DataType {
    match kind {
        ColumnType::Boolean => DataType::Boolean,
        ColumnType::Byte | ColumnType::Short => DataType::Int16,
        ColumnType::Int => DataType::Int32,
        ColumnType::Long => DataType::Int64,
        ColumnType::Real => DataType::Float32,
        ColumnType::Float => DataType::Float64,
        ColumnType::Guid | ColumnType::Char | ColumnType::Symbol | ColumnType::String => DataType::Utf8,
        ColumnType::Binary => DataType::Binary,
        ColumnType::Timestamp => DataType::Timestamp(TimeUnit::Nanosecond, Some("UTC".into())),
        ColumnType::Datetime => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        ColumnType::Month | ColumnType::Date => DataType::Date32,
        ColumnType::Timespan => DataType::Duration(TimeUnit::Nanosecond),
        ColumnType::Minute | ColumnType::Second => DataType::Time32(TimeUnit::Second),
        ColumnType::Time => DataType::Time32(TimeUnit::Millisecond),
        ColumnType::Decimal { precision, scale } => DataType::Decimal128(*precision, *scale as i8),
        ColumnType::List(item) => DataType::List(list_of(arrow_type(item))),
    }
}

/// A list's item field, under the name that Parquet and Delta give it.
pub fn list_of(item: DataType) -> Arc<Field> {
    Arc::new(Field::new("element", item, true))
}

pub fn arrow_field(column: &Column) -> Field {
    Field::new(&column.name, arrow_type(&column.kind), true)
}

pub fn arrow_schema<'a>(columns: impl IntoIterator<Item = &'a Column>) -> SchemaRef {
    Arc::new(Schema::new(columns.into_iter().map(arrow_field).collect::<Vec<_>>()))
}

/// The column type that holds an Arrow type's values without loss, if there is one.
pub fn column_type(kind: &DataType) -> Option<ColumnType> {
    use DataType::*;
    Some(match kind {
        Boolean => ColumnType::Boolean,
        Int8 | UInt8 | Int16 => ColumnType::Short,
        UInt16 | Int32 => ColumnType::Int,
        UInt32 | UInt64 | Int64 => ColumnType::Long,
        Float16 | Float32 => ColumnType::Real,
        Float64 => ColumnType::Float,
        Null | Utf8 | LargeUtf8 | Utf8View => ColumnType::String,
        Binary | LargeBinary | BinaryView => ColumnType::Binary,
        Timestamp(TimeUnit::Nanosecond, _) => ColumnType::Timestamp,
        Timestamp(..) => ColumnType::Datetime,
        Date32 => ColumnType::Date,
        Duration(_) => ColumnType::Timespan,
        Time32(TimeUnit::Second) => ColumnType::Second,
        Time32(_) => ColumnType::Time,
        Decimal128(precision, scale @ 0..) => ColumnType::Decimal { precision: *precision, scale: *scale as u8 },
        Dictionary(_, values) => column_type(values)?,
        List(item) if !item.data_type().is_nested() => ColumnType::List(Box::new(column_type(item.data_type())?)),
        _ => return None,
    })
}
