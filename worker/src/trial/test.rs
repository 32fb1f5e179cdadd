//! A test deploy: each node's columns, first rows and errors.

use std::collections::BTreeMap;

use arrow::{
    array::RecordBatch,
    util::display::{ArrayFormatter, FormatOptions},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use weir_crds::{Column, Database, Pipeline, did_you_mean, manifest::Resource};

use super::{
    File, Probes, expect,
    probes::{MOST_BAD, Seen},
    stage::Stage,
};
use crate::{Surroundings, check_database};

const MAX_ROWS: usize = 10_000;
const MAX_SAMPLE: usize = 1_000_000;

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Test {
    /// One Pipeline, and any Databases. They take the place of deployed ones with their names.
    pub resources: Vec<Value>,
    /// By a reader's name, a file for it to read instead of its source. By its decoder's name, a file of the decoded rows.
    #[serde(default)]
    pub inputs: BTreeMap<String, File>,
    /// By a node's name, a file of the rows that it must give, in any order.
    #[serde(default)]
    pub expected: BTreeMap<String, File>,
    /// How many of each node's rows to show, up to 10,000. The default is 20.
    pub rows: Option<usize>,
    /// How many records each reader takes from its source, up to a million. The default is 1,000.
    pub sample: Option<usize>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Report {
    /// In the manifest's order.
    pub nodes: Vec<NodeReport>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct NodeReport {
    pub name: String,
    #[serde(flatten)]
    pub table: Table,
    /// How many rows it gave, or would have written.
    pub count: usize,
    /// What would stop its unit, and how its rows differ from those expected.
    pub errors: Vec<String>,
    pub notes: Vec<String>,
}

/// Values are text, so that long numbers and nanoseconds are exact.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Table {
    pub columns: Vec<Column>,
    pub rows: Vec<Row>,
}

pub type Row = Vec<Option<String>>;

pub(super) fn rows_of(batch: &RecordBatch) -> Result<Vec<Row>, String> {
    let options = FormatOptions::new().with_null("null");
    let columns = batch.columns().iter().map(|it| Ok((ArrayFormatter::try_new(it, &options)?, it.logical_nulls())));
    let columns: Vec<_> =
        columns.collect::<Result<_, arrow::error::ArrowError>>().map_err(|error| error.to_string())?;
    let is_null = |nulls: &Option<arrow::buffer::NullBuffer>, row| nulls.as_ref().is_some_and(|it| it.is_null(row));
    let row =
        |row| columns.iter().map(|(text, nulls)| (!is_null(nulls, row)).then(|| text.value(row).to_string())).collect();
    Ok((0..batch.num_rows()).map(row).collect())
}

impl Test {
    pub fn of(resources: Vec<Value>) -> Self {
        Self { resources, inputs: BTreeMap::new(), expected: BTreeMap::new(), rows: None, sample: None }
    }

    /// Of two Databases with one name, the later one stands.
    pub fn parse(&self) -> Result<(Pipeline, Vec<Database>), String> {
        let (mut pipelines, mut databases) = (Vec::new(), BTreeMap::new());
        for resource in &self.resources {
            match Resource::parse(resource).map_err(|fault| fault.to_string())? {
                Resource::Pipeline(pipeline) => pipelines.push(*pipeline),
                Resource::Database(database) => {
                    let faulty = |faults| format!("database/{}: {faults}", database.name());
                    check_database(&database).or(()).map_err(faulty)?;
                    databases.insert(database.name().to_owned(), *database);
                }
                Resource::Foreign => {}
            }
        }
        let [pipeline] = pipelines.try_into().map_err(|_| "a test takes exactly one Pipeline")?;
        Ok((pipeline, databases.into_values().collect()))
    }

    pub async fn run(self, surroundings: &Surroundings) -> Result<Report, String> {
        let ((pipeline, databases), shown, records) =
            (self.parse()?, self.rows.unwrap_or(20), self.sample.unwrap_or(1000));
        let names = || pipeline.spec.nodes.iter().map(|node| node.name.as_str());
        if shown > MAX_ROWS || !(1..=MAX_SAMPLE).contains(&records) {
            return Err(format!("a test shows up to {MAX_ROWS} rows, of a sample of 1 to {MAX_SAMPLE}"));
        } else if let Some(name) = self.expected.keys().find(|name| names().all(|known| known != *name)) {
            return Err(format!("no node is named `{name}`{}", did_you_mean(name, names())));
        }
        let probes = Probes::new(&pipeline, if self.expected.is_empty() { shown } else { usize::MAX });
        let stage = Stage { pipeline: &pipeline, databases: &databases, inputs: &self.inputs, records, probes };
        let report = |mut seen: Seen| {
            let differences = self.expected.get(&seen.name).map(|file| expect::differences(file, &seen));
            seen.errors.extend(differences.unwrap_or(Ok(Vec::new())).unwrap_or_else(|fault| vec![fault]));
            NodeReport::of(seen, shown)
        };
        Ok(Report { nodes: stage.run(surroundings).await?.into_iter().map(report).collect::<Result<_, _>>()? })
    }
}

impl NodeReport {
    fn of(seen: Seen, shown: usize) -> Result<Self, String> {
        let (Seen { name, columns, batches, count, errors, mut notes, bad_count, ignored, .. }, mut rows) =
            (seen, Vec::new());
        for batch in batches {
            rows.extend(rows_of(&batch.slice(0, batch.num_rows().min(shown - rows.len())))?);
        }
        notes.extend((bad_count > MOST_BAD).then(|| format!("{bad_count} bad or late records in all")));
        notes.extend((!ignored.is_empty()).then(|| format!("ignored columns: {}", ignored.join(", "))));
        Ok(Self { name, table: Table { columns, rows }, count, errors, notes })
    }
}
