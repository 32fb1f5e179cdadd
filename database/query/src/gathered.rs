//! getData over several databases. Each gives its rows that match, and the rest of the request is worked out over them
//! all, so that a mean or a limit is that of the whole.

use std::sync::{Arc, Mutex, PoisonError};

use arrow::{array::RecordBatch, compute::cast, datatypes::SchemaRef};
use datafusion::{
    error::DataFusionError,
    execution::{SendableRecordBatchStream, TaskContext},
    physical_plan::{stream::RecordBatchStreamAdapter, streaming::PartitionStream},
};
use futures::{StreamExt, stream};
use serde_json::Value;
use weir_crds::{Database, Fill, GetData, Json, Query, Question, Table, TableName, rejected_table};
use weir_tables::Layout;

use crate::{
    Answer, QueryError, Service,
    error::invalid,
    get_data::is_grouped,
    schemas::{Source, Tables},
};

/// Whoever gathers has other work. Sorts and groups that need more use its temporary disk.
const MEMORY: u64 = 128 << 20;

pub struct Gathering {
    /// What to ask of each database.
    pub part: GetData,
    rest: GetData,
    /// With only the columns that are asked for.
    table: Table,
}

impl Gathering {
    pub fn new(request: &GetData, databases: &[Arc<Database>]) -> Result<Self, QueryError> {
        fn names(item: &Value) -> Vec<&str> {
            item.as_array().map_or(item.as_str().into_iter().collect(), |items| items.iter().flat_map(names).collect())
        }
        let name = request.table.as_deref().unwrap_or_default();
        let asked: Vec<_> = request.agg.iter().flat_map(|item| names(&item.0)).collect();
        let used = |database: &Arc<Database>| {
            let mut table = database.table(name).cloned().unwrap_or_else(rejected_table);
            let others = [&request.group_by[..], &request.sort_cols, table.time_column.as_slice()].concat();
            let first = table.columns.first().cloned();
            table
                .columns
                .retain(|it| request.agg.is_empty() || asked.contains(&&*it.name) || others.contains(&it.name));
            table.columns.extend(first.filter(|_| table.columns.is_empty()));
            Table { sort_by: Vec::new(), ..table }
        };
        let (first, others) = databases.split_first().ok_or_else(|| invalid("there is no database"))?;
        let (table, typed) = (used(first), |table: &Table| {
            let columns = table.columns.iter().map(|column| (column.name.clone(), column.kind.to_string()));
            (table.time_column.clone(), columns.collect::<std::collections::BTreeSet<_>>())
        });
        if let Some(other) = others.iter().find(|other| typed(&used(other)) != typed(&table)) {
            return Err(invalid(format!(
                "`{name}` has other columns in database `{}` than in `{}`; name those that they share in `agg`",
                other.name(),
                first.name()
            ))
            .into());
        }
        let GetData { table: named, output_zone, group_by, agg, fill, sort_cols, limit, .. } = request.clone();
        let rest = GetData { table: named, output_zone, group_by, agg, fill, sort_cols, limit, ..GetData::default() };
        // The first rows of the whole are among the first of each part, unless they depend on other rows.
        let is_limited = !is_grouped(request) && fill != Some(Fill::Forward);
        let part = GetData {
            agg: table.columns.iter().map(|column| Json(column.name.as_str().into())).collect(),
            sort_cols: if is_limited { request.sort_cols.clone() } else { Vec::new() },
            limit: limit.filter(|_| is_limited),
            output_zone: None,
            group_by: Vec::new(),
            fill: None,
            ..request.clone()
        };
        Ok(Self { part, rest, table })
    }

    /// `parts` are the databases' answers to [`Gathering::part`].
    pub async fn answer(self, parts: Vec<Answer>) -> Result<Answer, QueryError> {
        let name = TableName { database: "gathered".into(), table: self.table.name.clone() };
        let source = Source::Gathered(
            Layout::of(&self.table),
            parts.into_iter().map(|part| Arc::new(Mutex::new(Some(part)))).collect(),
        );
        let service = Service::new(Tables { tables: vec![(name, source)], unreachable: Vec::new() }, Some(MEMORY))?;
        service.run(Query::from(Question::Data(self.rest.into()))).await
    }
}

/// One database's answer, which can be read once.
pub type Pending = Arc<Mutex<Option<Answer>>>;

pub struct Part(pub SchemaRef, pub Pending);

impl std::fmt::Debug for Part {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a database's answer")
    }
}

impl PartitionStream for Part {
    fn schema(&self) -> &SchemaRef {
        &self.0
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (schema, answer) = (self.0.clone(), self.1.lock().unwrap_or_else(PoisonError::into_inner).take());
        let batches = stream::iter(answer).flat_map(|answer| answer.batches).map(move |batch| {
            let (batch, fields) = (batch.map_err(|error| DataFusionError::External(error.into()))?, schema.fields());
            let columns = batch.columns().iter().zip(fields).map(|(column, field)| cast(column, field.data_type()));
            Ok(RecordBatch::try_new(schema.clone(), columns.collect::<Result<_, _>>()?)?)
        });
        Box::pin(RecordBatchStreamAdapter::new(self.0.clone(), batches))
    }
}
