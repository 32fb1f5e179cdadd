//! A case: nodes, their input, and what they must give.

use std::{collections::BTreeMap, sync::Arc};

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use serde::Deserialize;
use serde_json::{Value, json};
use weir_crds::{Column, ColumnType, Database, Interval, Pipeline, manifest::typed};
use weir_formats::{Conversion, Rows, answer::json_lines, arrow_schema};

use crate::Plan;

/// Rows are CSV under a header of `name:type`, and an empty field is null. A line of `---` fixes the end of a batch,
/// and one such as `--- 90s` also sets the clock for the next.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Case {
    pub name: String,
    /// By the names of their readers, which come first in that order. The default is those of the case before.
    #[serde(default)]
    pub inputs: BTreeMap<String, String>,
    nodes: Vec<Value>,
    /// More of the Pipeline's spec.
    #[serde(default)]
    spec: serde_json::Map<String, Value>,
    /// What the last node gives.
    #[serde(default)]
    output: String,
    #[serde(default)]
    any_order: bool,
    /// A part of the reason of each row in `_rejected`.
    #[serde(default)]
    rejected: Vec<String>,
    /// A part of the message with which the plan is refused or the unit fails.
    error: Option<String>,
}

pub struct Outcome {
    pub rows: Vec<Value>,
    pub rejected: Vec<Value>,
}

fn columns_of(text: &str) -> Vec<Column> {
    let column =
        |field: &str| field.rsplit_once(':').map(|(name, kind)| Column::new(name, kind.parse().unwrap())).unwrap();
    csv::Reader::from_reader(text.as_bytes()).headers().unwrap().iter().map(column).collect()
}

/// Each batch, with the time at which it comes.
pub fn batches_of(text: &str) -> Vec<(i64, RecordBatch)> {
    let (columns, mut parts) = (columns_of(text), vec![(0, String::new())]);
    for line in text.lines().skip(1) {
        match line.strip_prefix("---").map(|time| time.trim().parse::<Interval>()) {
            Some(time) => {
                parts.push((time.map_or(parts[parts.len() - 1].0, |it| it.0.as_nanos() as i64), String::new()))
            }
            None => parts.last_mut().unwrap().1 += &format!("{line}\n"),
        }
    }
    let texts: Vec<_> = columns.iter().map(|column| Column::new(&column.name, ColumnType::String)).collect();
    let parse = |(time, lines): (i64, String)| {
        let mut reader = csv::ReaderBuilder::new().has_headers(false).from_reader(lines.as_bytes());
        let records: Vec<_> = reader.records().map(Result::unwrap).collect();
        let column = |at| {
            Arc::new(records.iter().map(|it| it.get(at).filter(|it| !it.is_empty())).collect::<StringArray>())
                as ArrayRef
        };
        let batch = RecordBatch::try_new(arrow_schema(&texts), (0..texts.len()).map(column).collect()).unwrap();
        let decoded =
            Conversion::new(&texts, &columns).unwrap().apply(&Rows::of_batch(batch, "the case".into(), 1)).unwrap();
        assert_eq!(decoded.bad, []);
        (time, decoded.rows.batch)
    };
    parts.into_iter().map(parse).collect()
}

pub fn rows_of(batch: &RecordBatch) -> Vec<Value> {
    // JSON has no infinities, so floats that are not finite are told apart as text.
    let shown =
        batch.columns().iter().zip(batch.schema_ref().fields()).map(|(column, field)| match column.data_type() {
            kind if kind.is_floating() => {
                (field.name(), arrow::compute::cast(column, &arrow::datatypes::DataType::Utf8).unwrap())
            }
            _ => (field.name(), column.clone()),
        });
    let lines = json_lines(&RecordBatch::try_from_iter(shown).unwrap()).unwrap();
    serde_json::Deserializer::from_slice(&lines).into_iter().map(Result::unwrap).collect()
}

fn is_close(one: &Value, other: &Value) -> bool {
    let float = |value: &Value| value.as_str().filter(|text| text.contains(['.', 'e']))?.parse::<f64>().ok();
    match (one, other) {
        (Value::Object(one), Value::Object(other)) => {
            one.values().zip(other.values()).all(|(one, other)| is_close(one, other))
        }
        _ => {
            one == other
                || float(one)
                    .zip(float(other))
                    .is_some_and(|(one, other)| (one - other).abs() <= 1e-6 * one.abs().max(1.0))
        }
    }
}

impl Case {
    pub fn plan(&self) -> Result<Plan, String> {
        let reader = |(name, text): (&String, &String)| json!({"name": name, "readParquet": {"paths": ["-"], "columns": columns_of(text)}});
        let (columns, writer) = match self.output.as_str() {
            "" => (columns_of("none:long"), json!({"name": "out", "writeConsole": {}})),
            output => (columns_of(output), json!({"name": "out", "writeDatabase": {"database": "db", "table": "t"}})),
        };
        let mut spec = self.spec.clone();
        spec.insert("nodes".into(), self.inputs.iter().map(reader).chain(self.nodes.clone()).chain([writer]).collect());
        spec.extend((!self.rejected.is_empty()).then(|| ("onBadRecord".into(), "reject".into())));
        let database = Database::new("db", typed(&json!({"tables": [{"name": "t", "columns": columns}]})).unwrap());
        let pipeline = Pipeline::new("case", typed(&spec.into()).map_err(|fault| fault.to_string())?);
        let plan = crate::plan(&pipeline, &[database]).map_err(|faults| faults.to_string())?;
        match &plan.units[0].settings.ignored_columns[..] {
            [] => Ok(plan),
            ignored => Err(format!("it also gives {ignored:?}")),
        }
    }

    pub fn judge(&self, outcome: Result<Outcome, String>) -> Result<(), String> {
        let Outcome { mut rows, rejected } = match (outcome, &self.error) {
            (Err(fault), Some(expected)) if fault.contains(expected) => return Ok(()),
            (Ok(_), Some(_)) => return Err("it did not fail".into()),
            (outcome, _) => outcome?,
        };
        let mut expected: Vec<_> = batches_of(&self.output).iter().flat_map(|(_, batch)| rows_of(batch)).collect();
        if self.any_order {
            [&mut rows, &mut expected].into_iter().for_each(|rows| rows.sort_by_key(Value::to_string));
        }
        if rows.len() != expected.len() || !rows.iter().zip(&expected).all(|(row, expected)| is_close(row, expected)) {
            return Err(rows.iter().fold("it gave".into(), |text, row| format!("{text}\n  {row}")));
        }
        let reasons: Vec<_> = rejected.iter().map(|row| row["reason"].as_str().unwrap()).collect();
        let with = |all: &mut dyn Iterator<Item = &str>, part: &str| all.filter(|reason| reason.contains(part)).count();
        let is_found = |part: &String| {
            with(&mut reasons.iter().copied(), part) == with(&mut self.rejected.iter().map(String::as_str), part)
        };
        let is_right = reasons.len() == self.rejected.len() && self.rejected.iter().all(is_found);
        if is_right { Ok(()) } else { Err(format!("it rejected {reasons:?}")) }
    }
}
