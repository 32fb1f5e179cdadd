//! A fold of each key's numbers: from a row's values and what its key has had before, to the row's results.

use std::sync::Arc;

use anyhow::Result;
use arrow::{
    array::{Array, ArrayRef, AsArray, Float64Array, RecordBatch},
    datatypes::{DataType, Field, Float64Type, Schema, SchemaRef},
};
use datafusion::logical_expr::{Expr, cast, ident};
use weir_crds::{Column, Diagnostic};
use weir_formats::{Decoded, Rows};

use super::{Kept, Keyed, Packed, Pass, Serial};
use crate::{
    Input, Planned,
    planned::listed,
    sql::{Projection, Scope, Selection, at, column, hidden},
};

/// NaN stands for null, in values and in results.
pub trait Fold: Send + Sync + 'static {
    type State: Kept;
    /// A model is asked before it is told the answer.
    const LEARNS_FIRST: bool = true;

    /// An error makes the row a bad record.
    fn learn(&self, state: &mut Self::State, values: &[f64]) -> Result<(), &'static str>;

    fn give(&self, state: &Self::State, values: &[f64], results: &mut [f64]);
}

/// Folds each value by itself, into a result of its own.
pub struct EachColumn<F>(pub F);

#[derive(Default, serde::Serialize, serde::Deserialize)]
pub struct Each<T>(Vec<T>);

impl<T: Kept> Kept for Each<T> {
    fn heap(&self) -> usize {
        self.0.iter().map(|state| size_of::<T>() + state.heap()).sum()
    }
}

impl<F: Fold> Fold for EachColumn<F> {
    type State = Each<F::State>;

    fn learn(&self, Each(states): &mut Self::State, values: &[f64]) -> Result<(), &'static str> {
        states.resize_with(values.len(), Default::default);
        states.iter_mut().zip(values.chunks(1)).try_for_each(|(state, value)| self.0.learn(state, value))
    }

    fn give(&self, Each(states): &Self::State, values: &[f64], results: &mut [f64]) {
        let each = states.iter().zip(values.chunks(1)).zip(results.chunks_mut(1));
        each.for_each(|((state, value), result)| self.0.give(state, value, result));
    }
}

/// Columns of floats and of lists of floats, read a row at a time.
pub struct Matrix<'a>(Vec<(&'a Float64Array, Option<&'a [i32]>)>);

impl<'a> Matrix<'a> {
    pub fn of(columns: &'a [ArrayRef]) -> Self {
        let of = |column: &'a ArrayRef| match column.as_list_opt::<i32>() {
            Some(lists) => (lists.values().as_primitive::<Float64Type>(), Some(lists.value_offsets())),
            None => (column.as_primitive(), None),
        };
        Self(columns.iter().map(of).collect())
    }

    /// Adds a row's values.
    #[inline]
    pub fn put(&self, row: usize, out: &mut Vec<f64>) {
        for (values, offsets) in &self.0 {
            let places = offsets.map_or(row..row + 1, |offsets| offsets[row] as usize..offsets[row + 1] as usize);
            out.extend(places.map(|at| if values.is_null(at) { f64::NAN } else { values.value(at) }));
        }
    }
}

/// The plan of a node that is a fold.
pub struct Folded<'a> {
    pub input: &'a Input,
    pub group: Vec<&'a Column>,
    /// Floats, or lists of them.
    pub values: Vec<Expr>,
    pub results: usize,
    pub buffer_size: u32,
}

impl<'a> Folded<'a> {
    /// With a value and a result for each of the columns.
    pub fn of_columns(input: &'a Input, group: Vec<&'a Column>, columns: &[&Column]) -> Self {
        let values = columns.iter().map(|it| cast(column(it), DataType::Float64)).collect();
        Self { input, group, values, results: columns.len(), buffer_size: 0 }
    }

    /// For a fold with one result.
    pub fn giving(self, output: Column, what: String, fold: impl Fold) -> Result<Planned, Diagnostic> {
        self.plan(what, fold, |selection, results| {
            selection.put(output, results[0].clone());
            Ok(())
        })
    }

    /// `what` names the state. `finish` puts the results among the input's columns.
    pub fn plan(
        self,
        what: String,
        fold: impl Fold,
        finish: impl FnOnce(&mut Selection, &[Expr]) -> Result<(), Diagnostic>,
    ) -> Result<Planned, Diagnostic> {
        let Self { input, group, values, results, buffer_size } = self;
        let own = input.columns.iter().map(|own| (own.name.clone(), column(own)));
        let read = own.chain(values.into_iter().enumerate().map(|(place, value)| (hidden(place), value)));
        let before = Projection::of_any(&Scope::new(input)?.schema, read.collect()).map_err(at(""))?;
        let (width, names): (_, Vec<_>) = (input.columns.len(), (0..results).map(hidden).collect());
        let fields = names.iter().map(|name| Arc::new(Field::new(name, DataType::Float64, true)));
        let schema =
            Arc::new(Schema::new(before.schema.fields()[..width].iter().cloned().chain(fields).collect::<Vec<_>>()));
        let mut selection = Selection::of(input)?.reading(schema.clone())?;
        finish(&mut selection, &names.iter().map(ident).collect::<Vec<_>>())?;
        let folding = Folding { fold, keys: input.places(&group), width, schema };
        let stateful = folding.stateful(what + &listed("by", &group), before.schema.clone(), buffer_size)?;
        Ok(Planned { before: vec![Arc::new(before)], stateful: Some(stateful), ..selection.planned()? })
    }
}

/// It takes `width` columns and then the values, and gives the same columns and then the results.
struct Folding<F> {
    fold: F,
    keys: Vec<usize>,
    width: usize,
    schema: SchemaRef,
}

impl<F: Fold> Serial for Folding<F> {
    type State = F::State;

    fn step(&self, states: &mut Keyed<F::State>, rows: &Rows, pass: Pass) -> Result<Decoded> {
        let (own, values) = rows.batch.columns().split_at(self.width);
        let (matrix, count) = (Matrix::of(values), self.schema.fields().len() - self.width);
        let (mut values, mut results, mut refused) =
            (Vec::new(), vec![f64::NAN; count * rows.batch.num_rows()], Vec::new());
        for (row, key) in Packed::of(&rows.batch, &self.keys)?.rows().enumerate() {
            values.clear();
            matrix.put(row, &mut values);
            let results = &mut results[row * count..][..count];
            let learnt = states.update(key, |state| {
                let learn = |state: &mut _| if pass == Pass::Give { Ok(()) } else { self.fold.learn(state, &values) };
                if F::LEARNS_FIRST {
                    learn(state).map(|()| self.fold.give(state, &values, results))
                } else {
                    self.fold.give(state, &values, results);
                    learn(state)
                }
            });
            refused.extend(learnt.err().map(|reason| (row, reason.into())));
        }
        let result = |place: usize| -> ArrayRef {
            let column = results.chunks(count).map(|row| Some(row[place]).filter(|it| !it.is_nan()));
            Arc::new(column.collect::<Float64Array>())
        };
        let columns = own.iter().cloned().chain((0..count).map(result)).collect();
        Ok(rows.with_batch(RecordBatch::try_new(self.schema.clone(), columns)?).refuse(refused)?)
    }
}
