//! One file's columns, bound to the wanted ones.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, RecordBatch, make_array, new_null_array},
    buffer::NullBuffer,
    compute::nullif,
    datatypes::{DataType, Fields, Schema},
    error::ArrowError,
};
use weir_crds::{Column, ColumnType};

use super::{
    values::{Values, plain},
    without_parsing,
};
use crate::{
    Decoded, Rows, Wanted, Work, arrow_type,
    record::{Binding, Datum, ROOT, Time, is_list_of_text},
    rows::Flaw,
    value::{Cells, Span},
};

pub const UUID: &str = "arrow.uuid";

pub struct ColumnShape {
    wanted: Arc<Wanted>,
    /// For each wanted column, the numbers of the fields that lead to it, if the file has it.
    paths: Vec<Option<Vec<usize>>>,
    /// The wanted columns whose fields are marked as UUIDs.
    guids: Vec<usize>,
    pub ignored: Vec<String>,
}

impl ColumnShape {
    /// An error follows the file's name.
    pub fn new(schema: &Schema, wanted: Arc<Wanted>) -> Result<Self, String> {
        wanted.refuse_binary_lists()?;
        wanted.refuse_whole_record()?;
        let mut shape = Self {
            paths: vec![None; wanted.columns.len()],
            wanted: wanted.clone(),
            guids: Vec::new(),
            ignored: Vec::new(),
        };
        let mut binding = Binding::default();
        shape.bind(schema.fields(), ROOT, &[], &mut binding)?;
        binding.require(&wanted).map(|()| Self { ignored: binding.ignored, ..shape })
    }

    fn bind(&mut self, fields: &Fields, parent: usize, above: &[usize], to: &mut Binding) -> Result<(), String> {
        let (wanted, names): (_, Vec<_>) = (self.wanted.clone(), fields.iter().map(|it| it.name().as_str()).collect());
        for (number, place) in wanted.bind(parent, &names, to)?.into_iter().enumerate() {
            let Some(place) = place else { continue };
            let (field, found, path) = (&fields[number], &wanted.places[place], [above, &[number]].concat());
            match field.data_type() {
                DataType::Struct(inner) if !found.children.is_empty() => self.bind(inner, place, &path, to)?,
                kind if kind.is_nested() => wanted.refuse_path_into(place)?,
                _ => {}
            }
            self.guids.extend(found.columns.iter().filter(|_| field.extension_type_name() == Some(UUID)));
            for column in &found.columns {
                let unfit =
                    |kind| format!("has `{}` with values of type {kind}, which no column can take", field.name());
                self.paths[*column] = plain(field.data_type()).map(|_| Some(path.clone())).map_err(unfit)?;
            }
        }
        Ok(())
    }

    /// Converts rows that are in memory already.
    pub fn fit(rows: Rows, wanted: Arc<Wanted>) -> Result<Decoded, String> {
        let shape = Self::new(&rows.batch.schema(), wanted)?;
        let decoded = shape.convert(rows).map_err(|error| format!("cannot be converted: {error}"))?;
        Ok(Decoded { ignored: shape.ignored, ..decoded })
    }

    /// The numbers of the file's own columns that are needed, in order. Batches must then have just those.
    pub fn project(&mut self) -> Vec<usize> {
        let mut needed: Vec<_> = self.paths.iter().flatten().map(|path| path[0]).collect();
        needed.sort_unstable();
        needed.dedup();
        self.paths.iter_mut().flatten().for_each(|path| path[0] = needed.partition_point(|root| *root < path[0]));
        needed
    }

    /// Whether a column of whole numbers takes the one with this number in a batch.
    pub fn counts(&self, place: usize) -> bool {
        let mut takers = self.wanted.columns.iter().zip(&self.paths);
        takers.any(|(column, path)| path.as_deref() == Some(&[place]) && arrow_type(&column.kind).is_integer())
    }

    /// `first_row` counts from 1.
    /// Once each row has its own copy of the values that they share, it may come to `row_bytes`.
    pub fn work(self: &Arc<Self>, batch: RecordBatch, row_bytes: usize, source: Arc<str>, first_row: u64) -> Work {
        let held: usize = batch.columns().iter().map(|it| it.to_data().get_slice_memory_size().unwrap_or(0)).sum();
        let bytes = held.max(row_bytes.saturating_mul(batch.num_rows()));
        let (shape, sizes) = (self.clone(), (bytes, batch.num_rows(), &*self.wanted.schema));
        Work::new(sizes, move || shape.convert(Rows::of_batch(batch, source, first_row)))
    }

    fn convert(&self, rows: Rows) -> Result<Decoded, ArrowError> {
        let (mut columns, mut flaws) = (Vec::new(), Vec::new());
        for (number, (column, path)) in self.wanted.columns.iter().zip(&self.paths).enumerate() {
            let kind = arrow_type(&column.kind);
            columns.push(match path.as_ref().map(|path| follow(&rows.batch, path)).transpose()? {
                None => new_null_array(&kind, rows.batch.num_rows()),
                Some(array) if let Some(array) = without_parsing(&array, column) => compact(&array),
                Some(array) => self.parse(number, column, &array, &rows.records, &mut flaws)?,
            });
        }
        rows.with_batch(RecordBatch::try_new(self.wanted.schema.clone(), columns)?).sift(flaws)
    }

    fn parse(
        &self,
        number: usize,
        column @ Column { kind, .. }: &Column,
        array: &ArrayRef,
        records: &[Span],
        flaws: &mut Vec<Flaw>,
    ) -> Result<ArrayRef, ArrowError> {
        let values = Values::of(array, Time::zoneless_in(column))?;
        let is_marked = self.guids.contains(&number) && *kind != ColumnType::Binary;
        let is_guid = (*kind == ColumnType::Guid || is_marked) && *array.data_type() == DataType::FixedSizeBinary(16);
        let (mut made, mut typed, is_listed) = (Vec::new(), Vec::new(), is_list_of_text(kind));
        let mut cell = |row: usize| {
            let start = made.len();
            let written = match values.get(row) {
                Some(Datum::Null) => return Span::NULL,
                Some(Datum::Bytes(span)) if is_guid => {
                    let bits = values.text[span.range()].iter().fold(0, |bits, byte| bits << 8 | u128::from(*byte));
                    Datum::Guid(bits).spell(kind, &[], &mut made);
                    Ok(())
                }
                // An array's values are all of one sort, so no other span is of what has been made.
                Some(Datum::Text(span) | Datum::Bytes(span)) if !is_listed => return span,
                Some(datum) if let Some(bits) = datum.bits_as(kind) => {
                    typed.push(bits);
                    return Span::typed(typed.len() - 1);
                }
                Some(datum) => {
                    datum.spell(kind, &values.text, &mut made);
                    Ok(())
                }
                None => values.write_json(row, kind.item(), &mut made),
            };
            flaws.extend(written.err().map(|reason| Flaw { record: records[row], cell: None, reason: reason.into() }));
            Span::new(start, made.len())
        };
        let (spans, parser): (Vec<_>, _) = ((0..array.len()).map(&mut cell).collect(), &self.wanted.parsers[number]);
        let mut builder = parser.builder(spans.len());
        builder.append(Cells {
            text: if made.is_empty() { &values.text } else { &made },
            spans: &spans,
            typed: &typed,
        });
        parser.finish(builder, records, flaws)
    }
}

/// A slice is copied, so that it does not keep, or count as, the whole of its batch.
fn compact(array: &ArrayRef) -> ArrayRef {
    let data = array.to_data();
    if data.get_slice_memory_size().is_ok_and(|bytes| array.get_buffer_memory_size() < 2 * bytes) {
        return array.clone();
    }
    let mut copy = arrow::array::MutableArrayData::new(vec![&data], false, data.len());
    copy.try_extend(0, 0, data.len()).map_or_else(|_| array.clone(), |()| make_array(copy.freeze()))
}

/// A field of a null is null.
fn follow(batch: &RecordBatch, path: &[usize]) -> Result<ArrayRef, ArrowError> {
    path[1..].iter().try_fold(batch.column(path[0]).clone(), |parent, field| {
        let child = parent.as_struct().column(*field);
        parent.nulls().map(NullBuffer::inner).map_or(Ok(child.clone()), |valid| nullif(child, &(!valid).into()))
    })
}
