//! A function of each row and the rows before it that have the same key. What it keeps of them is the key's tail.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, Float64Array, ListArray, RecordBatch},
    compute::cast,
    datatypes::{DataType, Float64Type, SchemaRef},
    error::ArrowError,
    ipc::{reader::StreamReader, writer::StreamWriter},
    row::{RowConverter, SortField},
};
use foldhash::HashMap;
use weir_engine::node::Operator;
use weir_formats::Rows;

pub trait Tail: Clone + Send {
    /// Takes the key's next value, NaN if it has none, and gives the row's result.
    fn push(&mut self, value: f64) -> Option<f64>;

    /// Values that, pushed into a new tail, make it just like this one.
    fn values(&self) -> &[f64];
}

/// Which of the input's columns the function reads, and where its result goes.
#[derive(Clone)]
pub struct Places {
    pub keys: Vec<usize>,
    pub value: usize,
    pub result: usize,
    pub output: SchemaRef,
}

pub struct Tails<T> {
    places: Places,
    empty: T,
    /// Made from the first keys that are seen.
    converter: Option<RowConverter>,
    tails: HashMap<Box<[u8]>, T>,
}

impl<T: Tail> Tails<T> {
    pub fn new(places: Places, empty: T) -> Self {
        Self { places, empty, converter: None, tails: HashMap::default() }
    }

    /// Shows `visit` each row's tail.
    fn each_tail(
        &mut self,
        keys: &[ArrayRef],
        rows: usize,
        mut visit: impl FnMut(usize, &mut T),
    ) -> Result<(), ArrowError> {
        let converter = match &mut self.converter {
            Some(converter) => converter,
            none => none
                .insert(RowConverter::new(keys.iter().map(|key| SortField::new(key.data_type().clone())).collect())?),
        };
        let encoded = (!keys.is_empty()).then(|| converter.convert_columns(keys)).transpose()?;
        for row in 0..rows {
            let key = encoded.as_ref().map_or(&[][..], |keys| keys.row(row).data());
            match self.tails.get_mut(key) {
                Some(tail) => visit(row, tail),
                None => visit(row, self.tails.entry(key.into()).or_insert(self.empty.clone())),
            }
        }
        Ok(())
    }
}

impl<T: Tail> Operator for Tails<T> {
    fn process(&mut self, rows: &Rows) -> Result<Rows, ArrowError> {
        let mut columns = rows.batch.columns().to_vec();
        let keys: Vec<_> = self.places.keys.iter().map(|place| columns[*place].clone()).collect();
        let values = cast(&columns[self.places.value], &DataType::Float64)?;
        let (values, mut results) = (values.as_primitive::<Float64Type>(), Float64Array::builder(values.len()));
        self.each_tail(&keys, values.len(), |row, tail| {
            results.append_option(tail.push(if values.is_valid(row) { values.value(row) } else { f64::NAN }));
        })?;
        let result = self.places.result;
        columns.splice(result..columns.len().min(result + 1), [Arc::new(results.finish()) as ArrayRef]);
        Ok(rows.with_batch(RecordBatch::try_new(self.places.output.clone(), columns)?))
    }

    /// An Arrow stream with a row for each key: its tail, then its columns.
    fn snapshot(&self) -> Result<Vec<u8>, ArrowError> {
        let Some(converter) = self.converter.as_ref().filter(|_| !self.tails.is_empty()) else { return Ok(Vec::new()) };
        let tails = self.tails.values().map(|tail| Some(tail.values().iter().copied().map(Some)));
        let mut columns = vec![Arc::new(ListArray::from_iter_primitive::<Float64Type, _, _>(tails)) as ArrayRef];
        let parser = converter.parser();
        columns.extend(converter.convert_rows(self.tails.keys().map(|key| parser.parse(key)))?);
        let batch = RecordBatch::try_from_iter(
            columns.into_iter().enumerate().map(|(place, column)| (place.to_string(), column)),
        )?;
        let mut stream = StreamWriter::try_new(Vec::new(), &batch.schema())?;
        stream.write(&batch)?;
        stream.into_inner()
    }

    fn restore(&mut self, snapshot: &[u8]) -> Result<(), ArrowError> {
        for batch in StreamReader::try_new(snapshot, None)? {
            let (batch, broken) = (batch?, || ArrowError::IpcError("it holds no tails".into()));
            let (tails, keys) = batch.columns().split_first().ok_or_else(broken)?;
            let tails = tails.as_list_opt::<i32>().ok_or_else(broken)?;
            let values = tails.values().as_primitive_opt::<Float64Type>().ok_or_else(broken)?.values();
            self.each_tail(keys, tails.len(), |row, tail| {
                for value in &values[tails.offsets()[row] as usize..tails.offsets()[row + 1] as usize] {
                    tail.push(*value);
                }
            })?;
        }
        Ok(())
    }
}
