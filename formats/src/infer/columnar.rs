//! The columns of Parquet and Arrow, which have types already.

use std::{collections::HashSet, sync::Arc};

use arrow::datatypes::{DataType, Field, TimeUnit};
use serde_json::{Map, Value};
use weir_crds::{Column, ColumnType};

use super::{Guess, file::Sample};
use crate::{
    Unpacker, Wanted, column_type,
    columnar::{ArrowFile, ParquetFile, UUID, plain},
    file::HEAD_BYTES,
};

/// The types that may hold a field's values, the likeliest last. `None` if no column can take it.
fn holders(field: &Field) -> Option<Vec<ColumnType>> {
    use ColumnType::*;
    let kind = match field.data_type() {
        DataType::Dictionary(_, values) => values,
        DataType::RunEndEncoded(_, values) => values.data_type(),
        kind => kind,
    };
    Some(match &plain(kind).ok()? {
        _ if field.extension_type_name() == Some(UUID) => vec![Guid],
        DataType::UInt64 => vec![Decimal { precision: 20, scale: 0 }],
        DataType::Timestamp(TimeUnit::Nanosecond, _) => vec![String, Datetime, Timestamp],
        DataType::Date64 => vec![String, Datetime],
        DataType::Time64(_) | DataType::Duration(_) => vec![Long, Timespan],
        &(DataType::Decimal128(precision, scale) | DataType::Decimal256(precision @ ..=38, scale)) => {
            vec![String, Decimal { precision: 38, scale: scale as u8 }, Decimal { precision, scale: scale as u8 }]
        }
        DataType::List(item) if !plain(item.data_type()).ok()?.is_nested() => {
            holders(item)?.into_iter().map(|item| List(if item == Binary { String } else { item }.into())).collect()
        }
        plain => [String].into_iter().chain(column_type(kind).or_else(|| column_type(plain))).collect(),
    })
}

pub(super) fn columns(file: &Sample, is_parquet: bool, options: &mut Map<String, Value>) -> Result<Vec<Guess>, String> {
    let schema = if is_parquet { ParquetFile::schema_in(file.start()) } else { ArrowFile::schema_in(file.start()) }?;
    let unfit = |field: &Field| {
        format!(
            "{} has `{}` with values of type {}, which no column can take",
            file.name,
            field.name(),
            field.data_type()
        )
    };
    let mut kinds: Vec<_> =
        schema.fields().iter().map(|it| holders(it).ok_or_else(|| unfit(it))).collect::<Result<_, _>>()?;
    if kinds.is_empty() {
        return Err(format!("{} has no columns", file.name));
    } else if schema.fields().iter().map(|field| field.name()).collect::<HashSet<_>>().len() < kinds.len() {
        options.insert("asList".into(), true.into());
    }
    let mut notes = vec![None; kinds.len()];
    loop {
        let kind = |place: usize| kinds[place].last().cloned().unwrap_or(ColumnType::String);
        let columns: Vec<_> = (0..kinds.len()).map(|place| Column::new(place.to_string(), kind(place))).collect();
        let wanted = Arc::new(Wanted::new(&columns, &[], true).map_err(|fault| fault.message)?);
        let decoder: Arc<dyn Unpacker> =
            if is_parquet { Arc::new(ParquetFile(wanted.clone())) } else { Arc::new(ArrowFile(wanted.clone())) };
        let (rows, bad) = file.decode((decoder, wanted.schema.clone()), HEAD_BYTES)?;
        // A value that its own type's column cannot hold calls for the next type.
        let mut widened = HashSet::new();
        for (name, value) in bad.iter().filter_map(|record| record.cell.as_ref()) {
            if let Some(place) =
                name.parse().ok().filter(|place: &usize| kinds[*place].len() > 1 && widened.insert(*place))
            {
                notes[place] =
                    kinds[place].pop().map(|kind| format!("`{}` fits no {kind}", crate::rows::excerpt(value)));
            }
        }
        if widened.is_empty() {
            let guess =
                |(((column, field), note), values): (((Column, &Arc<Field>), _), &arrow::array::ArrayRef)| Guess {
                    note: Option::or(
                        note,
                        (field.data_type().is_nested() && column.kind == ColumnType::String).then(|| "as JSON".into()),
                    ),
                    column: Column::new(field.name(), column.kind),
                    values: Some(values.clone()),
                };
            return Ok(columns.into_iter().zip(schema.fields()).zip(notes).zip(rows.columns()).map(guess).collect());
        }
    }
}
