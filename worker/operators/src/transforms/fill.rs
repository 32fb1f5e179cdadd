use std::{collections::BTreeMap, sync::Arc};

use anyhow::Result;
use arrow::{
    array::{Array, ArrayRef, RecordBatch, StringArray, UInt32Array},
    compute::{concat, take},
};
use datafusion::{functions::core::expr_fn::coalesce, logical_expr::lit, scalar::ScalarValue};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use weir_crds::{
    Column, ColumnType, Diagnostic, Json,
    node::{FillMode, FillNulls},
};
use weir_engine::node::Transform;
use weir_formats::{Conversion, Decoded, Rows, arrow_schema};

use crate::{
    Input, Planned,
    planned::{ANY, listed},
    sql::{Selection, column},
    state::{Kept, Keyed, Packed, Pass, Serial, unpack},
};

pub fn fill(options: &FillNulls, input: &Input) -> Result<Planned, Diagnostic> {
    let (mut selection, group) = (Selection::of(input)?, input.group(&options.group_by)?);
    put_defaults(&options.values, input, &mut selection)?;
    let others = options.columns.iter().filter(|name| !options.values.contains_key(*name));
    let columns = input.chosen(&options.values.keys().chain(others).cloned().collect::<Vec<_>>(), ANY, &group)?;
    let (filling, planned) =
        (Filling { keys: input.places(&group), columns: input.places(&columns) }, selection.planned()?);
    Ok(match options.mode {
        FillMode::Static if options.values.is_empty() || !options.columns.is_empty() => {
            return Err(Diagnostic::new(
                "values",
                "must have a value for each column, unless `mode` is `down` or `up`",
            ));
        }
        FillMode::Static => planned,
        FillMode::Up => Planned { before: vec![Arc::new(filling)], ..planned },
        FillMode::Down => {
            let schema = format!("the last values{}{}", listed("of", &columns), listed("by", &group));
            Planned { stateful: Some(filling.stateful(schema, arrow_schema(&input.columns), 0)?), ..planned }
        }
    })
}

/// Has each of these columns take its value where it is null. The value is read as a file's would be.
pub fn put_defaults(
    values: &BTreeMap<String, Json>,
    input: &Input,
    selection: &mut Selection,
) -> Result<(), Diagnostic> {
    for (name, Json(value)) in values {
        let (own, text) =
            (input.column("values", name, ANY)?, value.as_str().map_or_else(|| value.to_string(), Into::into));
        let parse = || -> Result<_> {
            let [from, to] = [ColumnType::String, own.kind.clone()].map(|kind| [Column::new(name, kind)]);
            let batch = RecordBatch::try_new(arrow_schema(&from), vec![Arc::new(StringArray::from(vec![&*text]))])?;
            let conversion = Conversion::new(&from, &to).map_err(anyhow::Error::msg)?;
            let parsed = conversion.apply(&Rows::of_batch(batch, "".into(), 1))?;
            parsed.bad.first().map_or(Ok(()), |bad| Err(anyhow::anyhow!(bad.reason.clone())))?;
            anyhow::ensure!(!value.is_null() && parsed.rows.batch.column(0).is_valid(0), "is no value");
            Ok(ScalarValue::try_from_array(parsed.rows.batch.column(0), 0)?)
        };
        let value = parse().map_err(|fault| Diagnostic::new(format!("values.{name}"), format!("`{text}` {fault}")))?;
        selection.put(own.clone(), coalesce(vec![column(own), lit(value)]));
    }
    Ok(())
}

struct Filling {
    keys: Vec<usize>,
    columns: Vec<usize>,
}

/// For each of `rows` in turn, the last one of its key that has a value; and that of each key in the end.
fn last_known<'a>(
    values: &ArrayRef,
    keys: &'a Packed,
    rows: impl Iterator<Item = usize>,
) -> (Vec<Option<u32>>, HashMap<&'a [u8], u32>) {
    let (mut places, mut known) = (vec![None; values.len()], HashMap::default());
    for row in rows {
        if values.is_valid(row) {
            known.insert(keys.row(row), row as u32);
            places[row] = Some(row as u32);
        } else {
            places[row] = known.get(keys.row(row)).copied();
        }
    }
    (places, known)
}

/// Up, within a batch.
impl Transform for Filling {
    fn apply(&self, rows: &Rows) -> Result<Decoded> {
        let (keys, mut columns) = (Packed::of(&rows.batch, &self.keys)?, rows.batch.columns().to_vec());
        for &place in self.columns.iter().filter(|place| rows.batch.column(**place).null_count() > 0) {
            let (places, _) = last_known(&columns[place], &keys, (0..rows.batch.num_rows()).rev());
            columns[place] = take(&columns[place], &UInt32Array::from(places), None)?;
        }
        Ok(rows.with_batch(RecordBatch::try_new(rows.batch.schema(), columns)?).into())
    }
}

/// Each column's last value, packed.
#[derive(Default, Serialize, Deserialize)]
struct Last(Vec<Vec<u8>>);

impl Kept for Last {
    fn heap(&self) -> usize {
        self.0.iter().map(|value| 24 + value.capacity()).sum()
    }
}

/// Down, across batches.
impl Serial for Filling {
    type State = Last;

    fn step(&self, lasts: &mut Keyed<Last>, rows: &Rows, _: Pass) -> Result<Decoded> {
        let (keys, mut columns) = (Packed::of(&rows.batch, &self.keys)?, rows.batch.columns().to_vec());
        for (number, &place) in self.columns.iter().enumerate() {
            let values = rows.batch.column(place);
            let ((mut places, known), mut earlier) = (last_known(values, &keys, 0..values.len()), Vec::new());
            for (row, place) in places.iter_mut().enumerate().filter(|(_, place)| place.is_none()) {
                *place = Some((values.len() + earlier.len()) as u32);
                earlier.push(lasts.get(keys.row(row)).and_then(|last| last.0.get(number)).map_or(&[][..], |it| it));
            }
            if values.null_count() > 0 {
                let all = concat(&[values, &unpack([values.data_type()], earlier)?[0]])?;
                columns[place] = take(&all, &UInt32Array::from(places), None)?;
            }
            let latest = take(values, &known.values().copied().collect::<UInt32Array>(), None)?;
            for (key, value) in known.keys().zip(Packed::new(known.len(), &[latest])?.rows()) {
                lasts.update(key, |Last(last)| {
                    last.resize(self.columns.len(), Vec::new());
                    value.clone_into(&mut last[number]);
                });
            }
        }
        Ok(rows.with_batch(RecordBatch::try_new(rows.batch.schema(), columns)?).into())
    }
}
