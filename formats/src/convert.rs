//! From one set of typed columns to another.

use std::io::Write;

use arrow::{
    array::{Array, ArrayRef, AsArray, RecordBatch, new_null_array},
    datatypes::{DataType, DurationNanosecondType, Int16Type, SchemaRef},
    error::ArrowError,
    util::display::{ArrayFormatter, FormatOptions},
};
use weir_crds::{Column, ColumnType};

use crate::{
    Decoded, Rows, ValueParser, arrow_schema, arrow_type,
    bind::bind,
    columnar::without_parsing,
    value::{Cells, Span},
};

/// Picks columns by name and converts them. A changed type goes through text, so that one set of rules decides
/// what fits and nothing is rounded.
#[derive(Clone, Debug)]
pub struct Conversion {
    steps: Vec<Step>,
    schema: SchemaRef,
    /// The input's columns that no output takes.
    pub ignored: Vec<String>,
}

#[derive(Clone, Debug)]
enum Step {
    Keep(usize),
    Parse(usize, Box<Column>, ValueParser),
    Absent(DataType),
}

impl Conversion {
    pub fn new(input: &[Column], output: &[Column]) -> Result<Self, String> {
        let present: Vec<_> = input.iter().map(|column| column.name.as_str()).collect();
        // An earlier node may have renamed the column already.
        let renamed =
            |to: &Column| input.contains(to) || (present.contains(&&*to.name) && !present.contains(&to.source_name()));
        let wanted: Vec<_> =
            output.iter().map(|to| (if renamed(to) { &to.name } else { to.source_name() }, to.optional)).collect();
        let places = bind(&wanted, &present)?;
        let step = |(to, place): (&Column, &Option<usize>)| match *place {
            None => Ok(Step::Absent(arrow_type(&to.kind))),
            Some(place) if input[place].kind == to.kind => Ok(Step::Keep(place)),
            Some(place) => parser(&input[place].kind, to).map(|parser| Step::Parse(place, to.clone().into(), parser)),
        };
        let unused = (0..input.len()).filter(|place| !places.contains(&Some(*place)));
        Ok(Self {
            steps: output.iter().zip(&places).map(step).collect::<Result<_, _>>()?,
            schema: arrow_schema(output),
            ignored: unused.map(|place| input[place].name.clone()).collect(),
        })
    }

    pub fn apply(&self, rows: &Rows) -> Result<Decoded, ArrowError> {
        let mut flaws = Vec::new();
        let mut convert = |step: &Step| match step {
            Step::Keep(place) => Ok(rows.batch.column(*place).clone()),
            Step::Absent(kind) => Ok(new_null_array(kind, rows.batch.num_rows())),
            Step::Parse(place, to, _) if let Some(array) = without_parsing(rows.batch.column(*place), to) => Ok(array),
            Step::Parse(place, _, parser) => {
                let (text, spans) = as_text(rows.batch.column(*place), parser.kind())?;
                let mut builder = parser.builder(spans.len());
                builder.append(Cells { text: &text, spans: &spans, typed: &[] });
                parser.finish(builder, &rows.records, &mut flaws)
            }
        };
        let columns = self.steps.iter().map(&mut convert).collect::<Result<_, _>>()?;
        rows.with_batch(RecordBatch::try_new(self.schema.clone(), columns)?).sift(flaws)
    }
}

fn parser(from: &ColumnType, to: &Column) -> Result<ValueParser, String> {
    use ColumnType::*;
    let textual = |kind: &ColumnType| matches!(kind, Char | Symbol | String | Binary);
    if matches!(from, List(_))
        && (textual(from.item()) || matches!(from.item(), Byte | Timespan) || *to.kind.item() == Byte)
    {
        return Err(format!("gives `{}` as {from}, which cannot be converted to {}", to.name, to.kind));
    }
    // `format` describes the source's text, not that of a value that is already a time.
    let is_time = arrow_type(from.item()).is_temporal();
    ValueParser::new(&Column { format: to.format.clone().filter(|_| !is_time), ..to.clone() })
        .map_err(|fault| fault.message)
}

/// Writes each value as the parser of `to` reads it.
fn as_text(array: &ArrayRef, to: &ColumnType) -> Result<(Vec<u8>, Vec<Span>), ArrowError> {
    let formatter = ArrayFormatter::try_new(array, &FormatOptions::new().with_null("null"))?;
    let (mut text, mut spans) = (Vec::new(), Vec::with_capacity(array.len()));
    for row in 0..array.len() {
        let start = text.len();
        match array.data_type() {
            _ if array.is_null(row) => {}
            DataType::Utf8 => text.extend(array.as_string::<i32>().value(row).as_bytes()),
            DataType::Binary => text.extend(array.as_binary::<i32>().value(row)),
            DataType::Duration(_) if *to == ColumnType::Long => {
                write!(text, "{}", array.as_primitive::<DurationNanosecondType>().value(row))?
            }
            kind if kind.is_integer() && *to == ColumnType::Byte => {
                let short = arrow::compute::cast(&array.slice(row, 1), &DataType::Int16)?;
                match short.as_primitive::<Int16Type>().iter().next().flatten() {
                    Some(byte @ 0..=255) => write!(text, "{byte:02x}")?,
                    _ => write!(text, "{} (decimal)", formatter.value(row))?,
                }
            }
            _ => text.extend(formatter.value(row).try_to_string()?.as_bytes()),
        }
        spans.push(if array.is_null(row) { Span::NULL } else { Span::new(start, text.len()) });
    }
    Ok((text, spans))
}
