//! The nodes that go by which values a column has.

use std::sync::Arc;

use anyhow::Result;
use arrow::{
    array::{Array, ArrayRef, AsArray, BooleanArray, Float64Array, Int64Array, ListArray, RecordBatch},
    buffer::OffsetBuffer,
    compute::{self, nullif},
    datatypes::{DataType, Float64Type, SchemaRef},
};
use datafusion::logical_expr::{cast, lit};
use serde::{Deserialize, Serialize};
use weir_crds::{
    Column, ColumnType, Diagnostic,
    node::{DropConstant, FeatureHash, LabelEncode, OneHot},
};
use weir_engine::node::Transform;
use weir_formats::{Decoded, Rows, arrow_schema, list_of};

use crate::{
    Input, Planned,
    planned::{ANY, Sort, listed, some, within},
    sql::{Selection, column},
    state::{Kept, Keyed, Packed, Pass, Serial},
};

const MAX_LENGTH: u32 = 1024;
const PLAIN: Sort = Sort("no list", |kind| !matches!(kind, ColumnType::List(_) | ColumnType::Binary));

fn with_list(input: &Input, name: String) -> Vec<Column> {
    input.columns.iter().cloned().chain([Column::new(name, ColumnType::List(ColumnType::Float.into()))]).collect()
}

/// Lists of one length, end to end.
fn lists(values: Vec<f64>, length: usize) -> Result<ArrayRef> {
    let offsets = OffsetBuffer::from_repeated_length(length, values.len() / length);
    Ok(Arc::new(ListArray::try_new(list_of(DataType::Float64), offsets, Arc::new(Float64Array::from(values)), None)?))
}

pub fn label_encode(options: &LabelEncode, input: &Input) -> Result<Planned, Diagnostic> {
    let (encoded, mut columns) =
        (input.named("columns", some("columns", &options.columns)?, ANY)?, input.columns.clone());
    input
        .places(&encoded)
        .into_iter()
        .for_each(|place| columns[place] = Column::new(&columns[place].name, ColumnType::Long));
    Labels::plan(input, &encoded, None, columns)
}

pub fn one_hot(OneHot { column: name, categories, size }: &OneHot, input: &Input) -> Result<Planned, Diagnostic> {
    let own = input.column("column", name, PLAIN)?;
    match (&categories[..], size) {
        ([], Some(size)) => {
            let length = within("size", *size, 1..=MAX_LENGTH)? as usize;
            Labels::plan(input, &[own], Some(length), with_list(input, format!("{name}_oneHot")))
        }
        ([_, ..], None) => {
            let mut selection = Selection::of(input)?;
            for category in categories {
                let is_it = cast(column(own), DataType::Utf8).eq(lit(category)).is_true();
                selection
                    .put(Column::new(format!("{name}_{category}"), ColumnType::Float), cast(is_it, DataType::Float64));
            }
            selection.planned()
        }
        _ => Err(Diagnostic::new("", "needs either `categories` or `size`")),
    }
}

/// A key is a column's number and a value. That of the number alone has how many values the column has had.
struct Labels {
    places: Vec<usize>,
    /// That of a one-hot list, which is added; without one, the labels replace the values.
    length: Option<usize>,
    schema: SchemaRef,
}

impl Labels {
    fn plan(
        input: &Input,
        encoded: &[&Column],
        length: Option<usize>,
        columns: Vec<Column>,
    ) -> Result<Planned, Diagnostic> {
        let labels = Self { places: input.places(encoded), length, schema: arrow_schema(&columns) };
        let stateful =
            labels.stateful(format!("the labels{}", listed("of", encoded)), arrow_schema(&input.columns), 0)?;
        Ok(Planned { stateful: Some(stateful), ..Planned::unchanged(&Input { columns, ..input.clone() }) })
    }
}

impl Serial for Labels {
    type State = i64;

    fn step(&self, labels: &mut Keyed<i64>, rows: &Rows, _: Pass) -> Result<Decoded> {
        let (mut columns, mut refused) = (rows.batch.columns().to_vec(), Vec::new());
        for (number, &place) in (0u32..).zip(&self.places) {
            let (values, mut key) = (Packed::of(&rows.batch, &[place])?, number.to_le_bytes().to_vec());
            let label = |row: usize| {
                key.splice(4.., values.row(row).iter().copied());
                let count = labels.get(&key[..4]).copied().unwrap_or(0);
                match labels.get(&key) {
                    _ if columns[place].is_null(row) => None,
                    Some(label) => Some(*label),
                    None if self.length.is_some_and(|length| count as usize >= length) => {
                        refused.push((row, "has a new category, and there are `size` of them already".into()));
                        None
                    }
                    None => {
                        labels.update(&key[..4], |count| *count += 1);
                        labels.update(&key, |label| *label = count);
                        Some(count)
                    }
                }
            };
            let found: Int64Array = (0..rows.batch.num_rows()).map(label).collect();
            match self.length {
                Some(length) => {
                    let hot =
                        found.iter().flat_map(|label| (0..length as i64).map(move |at| f64::from(label == Some(at))));
                    columns.push(lists(hot.collect(), length)?);
                }
                None => columns[place] = Arc::new(found),
            }
        }
        Ok(rows.with_batch(RecordBatch::try_new(self.schema.clone(), columns)?).refuse(refused)?)
    }
}

pub fn feature_hash(options: &FeatureHash, input: &Input) -> Result<Planned, Diagnostic> {
    let places = input.places(&input.named("columns", some("columns", &options.columns)?, PLAIN)?);
    let columns = with_list(input, options.output.clone().unwrap_or("features".into()));
    let length = within("size", options.size, 1..=MAX_LENGTH)? as usize;
    Ok(Planned::transform(Hashing { places, length, schema: arrow_schema(&columns) }, input, columns))
}

struct Hashing {
    places: Vec<usize>,
    length: usize,
    schema: SchemaRef,
}

impl Transform for Hashing {
    /// A number is added under its column's name. Anything else adds 1 under `name=value`.
    fn apply(&self, rows: &Rows) -> Result<Decoded> {
        let mut sums = vec![0.0; self.length * rows.batch.num_rows()];
        let mut add = |row: usize, feature: &str, value: f64| {
            let hash = murmur3::murmur3_32(&mut feature.as_bytes(), 0)? as i32;
            sums[row * self.length + hash.unsigned_abs() as usize % self.length] +=
                if hash < 0 { -value } else { value };
            anyhow::Ok(())
        };
        for (name, values) in
            self.places.iter().map(|place| (self.schema.field(*place).name(), rows.batch.column(*place)))
        {
            if values.data_type().is_numeric() || *values.data_type() == DataType::Boolean {
                let numbers = compute::cast(values, &DataType::Float64)?;
                let mut numbers = numbers.as_primitive::<Float64Type>().iter().enumerate();
                numbers.try_for_each(|(row, number)| number.map_or(Ok(()), |number| add(row, name, number)))?;
            } else {
                let texts = compute::cast(values, &DataType::Utf8)?;
                let mut texts = texts.as_string::<i32>().iter().enumerate();
                texts
                    .try_for_each(|(row, text)| text.map_or(Ok(()), |text| add(row, &format!("{name}={text}"), 1.0)))?;
            }
        }
        let columns = [rows.batch.columns(), &[lists(sums, self.length)?]].concat();
        Ok(rows.with_batch(RecordBatch::try_new(self.schema.clone(), columns)?).into())
    }
}

pub fn drop_constant(options: &DropConstant, input: &Input) -> Result<Planned, Diagnostic> {
    let columns = input.chosen(&options.columns, ANY, &[])?;
    let schema = format!("the first values{}", listed("of", &columns));
    let stateful =
        Constants(input.places(&columns)).stateful(schema, arrow_schema(&input.columns), options.buffer_size)?;
    Ok(Planned { stateful: Some(stateful), ..Planned::unchanged(input) })
}

struct Constants(Vec<usize>);

#[derive(Default, Serialize, Deserialize)]
struct Seen {
    first: Option<Vec<u8>>,
    has_varied: bool,
}

impl Kept for Seen {}

impl Serial for Constants {
    type State = Seen;

    fn step(&self, seen: &mut Keyed<Seen>, rows: &Rows, _: Pass) -> Result<Decoded> {
        let mut columns = rows.batch.columns().to_vec();
        for (key, &place) in (0u32..).map(u32::to_le_bytes).zip(&self.0) {
            if seen.get(&key).is_none_or(|seen| !seen.has_varied) {
                let values = Packed::of(&rows.batch, &[place])?;
                let is_dropped: BooleanArray = seen.update(&key, |Seen { first, has_varied }| {
                    let is_constant = |value: &[u8]| {
                        *has_varied |= first.get_or_insert_with(|| value.into()) != value;
                        Some(!*has_varied)
                    };
                    values.rows().map(is_constant).collect()
                });
                columns[place] = nullif(&columns[place], &is_dropped)?;
            }
        }
        Ok(rows.with_batch(RecordBatch::try_new(rows.batch.schema(), columns)?).into())
    }
}
