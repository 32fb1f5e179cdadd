//! Writes a query's rows, a batch at a time.

use arrow::{
    array::{RecordBatch, RecordBatchOptions},
    datatypes::{DataType, Schema},
    error::ArrowError,
    json::{WriterBuilder, writer::LineDelimited},
    util::display::{ArrayFormatter, FormatOptions},
};

/// The columns' keys in JSON. A join can give two one name, and a parser would keep only the last.
pub fn json_keys(schema: &Schema) -> Vec<String> {
    crate::csv::numbered(&schema.fields().iter().map(|field| field.name().clone()).collect::<Vec<_>>())
}

/// One object a line, with keys in column order and times in RFC 3339.
pub fn json_lines(batch: &RecordBatch) -> Result<Vec<u8>, ArrowError> {
    let mut writer = WriterBuilder::new().with_explicit_nulls(true).build::<_, LineDelimited>(Vec::new());
    let keyed = batch.schema_ref().fields().iter().zip(json_keys(batch.schema_ref()));
    let schema = Schema::new(keyed.map(|(field, key)| field.as_ref().clone().with_name(key)).collect::<Vec<_>>());
    let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    writer.write(&RecordBatch::try_new_with_options(schema.into(), batch.columns().to_vec(), &rows)?)?;
    writer.finish()?;
    Ok(writer.into_inner())
}

pub fn csv_header(schema: &Schema) -> Result<Vec<u8>, ArrowError> {
    let mut writer = ::csv::Writer::from_writer(Vec::new());
    let names = schema.fields().iter().map(|field| format!("{}{}", formula_guard(field.name()), field.name()));
    writer.write_record(names).map_err(csv_error)?;
    writer.into_inner().map_err(csv_error)
}

pub fn csv_rows(batch: &RecordBatch) -> Result<Vec<u8>, ArrowError> {
    let options = FormatOptions::new();
    let columns = batch
        .columns()
        .iter()
        .map(|column| Ok((ArrayFormatter::try_new(column, &options)?, is_text(column.data_type()))));
    let columns = columns.collect::<Result<Vec<_>, ArrowError>>()?;
    let (mut writer, mut cell) = (::csv::Writer::from_writer(Vec::new()), String::new());
    for row in 0..batch.num_rows() {
        for (column, is_text) in &columns {
            cell.clear();
            column.value(row).write(&mut cell)?;
            if *is_text {
                cell.insert_str(0, formula_guard(&cell));
            }
            writer.write_field(&cell).map_err(csv_error)?;
        }
        writer.write_record(None::<&[u8]>).map_err(csv_error)?;
    }
    writer.into_inner().map_err(csv_error)
}

fn is_text(kind: &DataType) -> bool {
    match kind {
        DataType::Dictionary(_, values) => is_text(values),
        _ => matches!(kind, DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View),
    }
}

/// The apostrophe that keeps a spreadsheet from running text as a formula, where one is needed.
pub(crate) fn formula_guard(text: &str) -> &'static str {
    let is_number = || text.parse::<f64>().is_ok_and(f64::is_finite);
    if text.starts_with(['=', '+', '-', '@', '\t', '\r']) && !is_number() { "'" } else { "" }
}

fn csv_error(error: impl ToString) -> ArrowError {
    ArrowError::CsvError(error.to_string())
}
