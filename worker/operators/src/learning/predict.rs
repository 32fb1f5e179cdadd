use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use arrow::{
    array::{ArrayRef, Float32Array, Float64Array, Int64Array, ListArray, RecordBatch, StringArray},
    buffer::OffsetBuffer,
    datatypes::{DataType, SchemaRef},
};
use tract_onnx::prelude::{DatumType, Tensor};
use weir_crds::{Column, ColumnType, Diagnostic, node::Predict};
use weir_engine::node::Transform;
use weir_formats::{
    Decoded, Rows, Wanted, arrow_schema,
    columnar::{ColumnShape, guarded},
    list_of, listed,
};

use super::onnx::Model;
use crate::{
    Input,
    sql::{Projection, Scope, at},
    state::Matrix,
};

/// A `predict` node, but for its model.
pub struct Prediction {
    features: Projection,
    outputs: Vec<Column>,
    wanted: Arc<Wanted>,
    pub output: Input,
    schema: SchemaRef,
}

impl Prediction {
    pub fn plan(options: &Predict, input: &Input) -> Result<Self, Diagnostic> {
        let scope = Scope::new(input)?;
        let named = options.features.iter().cloned().zip(scope.features(&options.features)?).collect();
        let usual = options.outputs.is_empty().then(|| Column::new("prediction", ColumnType::Float));
        let outputs: Vec<_> = options.outputs.iter().cloned().chain(usual).collect();
        let added: Vec<_> = outputs.iter().map(|output| Column { from: None, ..output.clone() }).collect();
        let columns = [&input.columns[..], &added].concat();
        Ok(Self {
            features: Projection::of_any(&scope.schema, named).map_err(at("features"))?,
            wanted: Wanted::new(&added, &[], false)?.into(),
            outputs,
            schema: arrow_schema(&columns),
            output: Input { columns, ..input.clone() },
        })
    }

    pub fn load(self: Arc<Self>, bytes: &[u8]) -> Result<Arc<dyn Transform>> {
        let features = self.features.schema.fields();
        let model = guarded(|| Model::load(bytes, features.len()).map_err(|error| format!("{error:#}")))
            .map_err(|it| anyhow!(it))?;
        let has_lists = features.iter().any(|feature| *feature.data_type() != DataType::Float64);
        ensure!(
            has_lists || features.len() == model.width(),
            "it takes {} features, and is given {}",
            model.width(),
            features.len()
        );
        let place = |(place, output): (usize, &Column)| {
            let named = |name| model.outputs.iter().position(|own| own == name);
            let found = output.from.as_ref().map_or(Some(place).filter(|it| *it < model.outputs.len()), named);
            let known = || listed(&model.outputs.iter().map(String::as_str).collect::<Vec<_>>());
            found.with_context(|| format!("it has no output for `{}` (it has {})", output.name, known()))
        };
        let places = self.outputs.iter().enumerate().map(place).collect::<Result<_>>()?;
        Ok(Arc::new(Predicting { plan: self, model, places }))
    }
}

struct Predicting {
    plan: Arc<Prediction>,
    model: Model,
    /// Which of the model's outputs each new column is.
    places: Vec<usize>,
}

/// A value for each row, or a list if there are several.
fn column_of(tensor: &Tensor, rows: usize) -> Result<ArrayRef> {
    let values: ArrayRef = match tensor.datum_type() {
        DatumType::String => Arc::new(StringArray::from_iter_values(tensor.to_plain_array_view::<String>()?)),
        DatumType::F32 => Arc::new(
            tensor
                .to_plain_array_view::<f32>()?
                .iter()
                .map(|it| Some(*it).filter(|it| !it.is_nan()))
                .collect::<Float32Array>(),
        ),
        kind if kind.is_float() => Arc::new(Float64Array::from_iter_values(
            tensor.cast_to::<f64>()?.to_plain_array_view::<f64>()?.iter().copied(),
        )),
        _ => Arc::new(Int64Array::from_iter_values(
            tensor.cast_to::<i64>()?.to_plain_array_view::<i64>()?.iter().copied(),
        )),
    };
    ensure!(values.len().is_multiple_of(rows), "the model gives {} values for {rows} rows", values.len());
    let (offsets, item) =
        (OffsetBuffer::from_repeated_length(values.len() / rows, rows), list_of(values.data_type().clone()));
    Ok(if values.len() == rows { values } else { Arc::new(ListArray::try_new(item, offsets, values, None)?) })
}

impl Transform for Predicting {
    fn apply(&self, rows: &Rows) -> Result<Decoded> {
        let ((Decoded { rows, mut bad, .. }, features), width) =
            (self.plan.features.evaluate(rows)?, self.model.width());
        let (matrix, mut values, mut refused) = (Matrix::of(&features), Vec::new(), Vec::new());
        for row in 0..rows.batch.num_rows() {
            let start = values.len();
            matrix.put(row, &mut values);
            if values.len() != start + width {
                refused
                    .push((row, format!("has {} features, and the model takes {width}", values.len() - start).into()));
                values.truncate(start);
            }
        }
        let sound = rows.refuse(refused)?;
        bad.extend(sound.bad);
        let (rows, count) = (sound.rows, values.len() / width.max(1));
        if count == 0 {
            return Ok(Decoded { bad, ..rows.with_batch(RecordBatch::new_empty(self.plan.schema.clone())).into() });
        }
        let results = self.model.run(&values)?;
        let columns = self
            .plan
            .outputs
            .iter()
            .zip(&self.places)
            .map(|(it, place)| Ok((&it.name, column_of(&results[*place], count)?)));
        let given = rows.with_batch(RecordBatch::try_from_iter(columns.collect::<Result<Vec<_>>>()?)?);
        let fitted =
            ColumnShape::fit(given, self.plan.wanted.clone()).map_err(|fault| anyhow!("the model's output {fault}"))?;
        if let Some(misfit) = fitted.bad.first() {
            anyhow::bail!("the model's output does not fit `outputs`: {misfit}");
        }
        let columns = [rows.batch.columns(), fitted.rows.batch.columns()].concat();
        Ok(Decoded { bad, ..rows.with_batch(RecordBatch::try_new(self.plan.schema.clone(), columns)?).into() })
    }
}
