use std::{sync::Arc, time::Duration};

use arrow::{
    array::RecordBatch,
    compute::cast,
    datatypes::{DataType, Field, FieldRef, Schema, SchemaRef},
};
use datafusion::{
    error::Result,
    execution::{SessionState, TaskContext, runtime_env::RuntimeEnvBuilder},
    logical_expr::LogicalPlan,
    prelude::SessionConfig,
};
use futures::{FutureExt, StreamExt, stream::BoxStream};
use tokio::time::{Instant, timeout_at};
use weir_crds::{Analytic, Column, Database, Failure, Query, Question, REJECTED, TableName, did_you_mean};
use weir_storage::Place;
use weir_tables::{Catalog, DeltaLog, Layout, table_place};

use crate::{
    ErrorKind, QueryError, apart,
    error::invalid,
    functions, get_data, params,
    schemas::{ANY, Databases, PINNED, Source, Tables},
    statement,
};

/// Sorts and groups that outgrow memory may use this much temporary disk.
const MAX_SPILL: u64 = 16 << 30;
const FOOTER_CACHE: usize = 64 << 20;

/// Answers queries over a fixed set of tables. It follows their logs, so each query sees their newest versions.
#[derive(Clone)]
pub struct Service {
    state: SessionState,
    /// Making one copies every function's name.
    context: Arc<TaskContext>,
    tables: Arc<Tables>,
    analytics: Arc<[Analytic]>,
    timeout: Option<Duration>,
}

/// Dropping it cancels the query.
pub struct Answer {
    pub schema: SchemaRef,
    pub batches: BoxStream<'static, Result<RecordBatch, QueryError>>,
}

impl Service {
    /// Over one database's declared tables and its rejects, in `storage`, and within its limits.
    pub fn of_database(database: &Database, storage: &Place) -> Result<Self, Failure> {
        let names = database.spec.tables.iter().map(|table| table.name.as_str()).chain([REJECTED]);
        let stored = |table: &str| {
            let name = TableName { database: database.name().into(), table: table.into() };
            let log = DeltaLog::new(table_place(storage, &name));
            (name, Source::Stored(Box::new(log)))
        };
        let tables = Tables { tables: names.map(stored).collect(), unreachable: Vec::new() };
        let service = Self::new(tables, Some(database.spec.queries.memory.0)).map_err(Failure::fault)?;
        Ok(Self {
            analytics: database.spec.analytics[..].into(),
            timeout: Some(database.spec.queries.timeout.0),
            ..service
        })
    }

    /// Over every table that a catalog has, with no limits.
    pub async fn of_catalog(catalog: &Catalog) -> Result<Self, Failure> {
        let mut found = Tables::default();
        for (database, storage) in catalog.databases().await? {
            let stored = |(table, place)| {
                (TableName { database: database.clone(), table }, Source::Stored(Box::new(DeltaLog::new(place))))
            };
            match catalog.tables(&database, storage.as_ref()).await {
                Ok(tables) => found.tables.extend(tables.into_iter().map(stored)),
                Err(failure) => found.unreachable.push((database, failure)),
            }
        }
        Self::new(found, None).map_err(Failure::fault)
    }

    pub(crate) fn new(tables: Tables, memory: Option<u64>) -> Result<Self> {
        let mut config =
            SessionConfig::new().with_information_schema(true).with_default_catalog_and_schema("weir", ANY);
        // Files are small enough to share out whole, and each piece of one would be opened and pruned again.
        config = config.with_repartition_file_scans(false).with_round_robin_repartition(false);
        config.options_mut().execution.parquet.bloom_filter_on_read = false;
        let mut runtime =
            RuntimeEnvBuilder::new().with_max_temp_directory_size(MAX_SPILL).with_metadata_cache_limit(FOOTER_CACHE);
        if let Some(memory) = memory {
            runtime = runtime.with_memory_limit(memory as usize, 1.0);
            // Each sorter sets this much aside, however few its rows.
            config.options_mut().execution.sort_spill_reservation_bytes =
                memory as usize / 128 / config.target_partitions();
        }
        let (context, tables) = (functions::session(config, runtime.build_arc()?, memory)?, Arc::new(tables));
        context.register_catalog("weir", Arc::new(Databases(tables.clone())));

        Ok(Self {
            state: context.state(),
            context: context.task_ctx(),
            tables,
            analytics: Arc::default(),
            timeout: None,
        })
    }

    pub async fn run(&self, query: Query) -> Result<Answer, QueryError> {
        let Some(limit) = self.timeout.into_iter().chain(query.timeout_millis.map(Duration::from_millis)).min() else {
            return self.run_without_time_limit(query).await;
        };
        let deadline = Instant::now() + limit.min(Duration::from_secs(u32::MAX.into()));
        let late = move || QueryError {
            kind: ErrorKind::TooCostly,
            message: format!("the query passed its time limit of {limit:?}"),
        };
        let Answer { schema, batches } =
            timeout_at(deadline, self.run_without_time_limit(query)).await.map_err(|_| late())??;
        let batches = futures::stream::try_unfold(batches, move |mut batches| async move {
            let batch = timeout_at(deadline, batches.next())
                .await
                .ok()
                .filter(|_| Instant::now() < deadline)
                .ok_or_else(late)?;
            Ok(batch.transpose()?.map(|batch| (batch, batches)))
        });
        Ok(Answer { schema, batches: batches.boxed() })
    }

    pub async fn run_without_time_limit(&self, Query { question, versions, .. }: Query) -> Result<Answer, QueryError> {
        if let Some(unknown) = versions.keys().find(|name| !self.tables.has(name)) {
            return Err(invalid(format!("versions: there is no table `{unknown}`")).into());
        }
        let (mut service, wanted) = (self.clone(), Arc::new(()));
        service.state.mark_start_execution();
        let (context, is_wanted) = (service.context.clone(), Arc::downgrade(&wanted));
        let planning = PINNED.scope(versions, async move {
            let state = &service.state;
            let plan = apart::stoppable(state.optimize(&service.plan(&question).await?)?, is_wanted)?;
            state.query_planner().create_physical_plan(&plan, state).await
        });
        let rows = apart::execute(apart::plan(planning).await?, context)?;
        let schema = without_views(&rows.schema());
        let plain = schema.clone();
        let batches = rows.map(move |batch| {
            let _kept_until_the_answer_is_dropped = &wanted;
            let (batch, fields) = (batch?, plain.fields().iter());
            let columns = batch.columns().iter().zip(fields).map(|(column, field)| cast(column, field.data_type()));
            let options = arrow::array::RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            Ok(RecordBatch::try_new_with_options(plain.clone(), columns.collect::<Result<_, _>>()?, &options)?)
        });
        Ok(Answer { schema, batches: batches.map(|batch: Result<_>| Ok(batch?)).boxed() })
    }

    async fn plan(&self, question: &Question) -> Result<LogicalPlan> {
        let (sql, values) = match question {
            Question::Data(request) => {
                let table = request.table.as_ref().ok_or_else(|| invalid("getData needs a `table`"))?;
                return get_data::plan(request, self.tables.open(ANY, table).await?);
            }
            Question::Sql { text, params } => {
                let value =
                    |(name, value): (&String, &weir_crds::Json)| Ok((name.clone(), params::untyped(name, &value.0)?));
                (text, params.iter().map(value).collect::<Result<_>>()?)
            }
            Question::Analytic { name, args } => {
                let hint = || did_you_mean(name, self.analytics.iter().map(|analytic| analytic.name.as_str()));
                let analytic = self.analytics.iter().find(|analytic| analytic.name == *name);
                let analytic = analytic.ok_or_else(|| invalid(format!("there is no analytic `{name}`{}", hint())))?;
                (&analytic.sql, params::arguments(analytic, args)?)
            }
        };
        params::bind(statement::plan(&self.state, sql).await?, values)
    }
}

/// Not every client reads string views.
fn without_views(schema: &Schema) -> SchemaRef {
    fn plain(field: &FieldRef) -> FieldRef {
        let kind = match field.data_type() {
            DataType::Utf8View => DataType::Utf8,
            DataType::BinaryView => DataType::Binary,
            DataType::List(item) => DataType::List(plain(item)),
            other => other.clone(),
        };
        Arc::new(Field::new(field.name(), kind, true))
    }
    Arc::new(Schema::new(schema.fields().iter().map(plain).collect::<Vec<_>>()))
}

/// The schema of a question's answer, from the database's manifest alone.
fn schema_of(database: &Database, question: &Question) -> Result<SchemaRef, QueryError> {
    let declared = |table: &weir_crds::Table| {
        (TableName { database: database.name().into(), table: table.name.clone() }, Source::Declared(Layout::of(table)))
    };
    let tables = Tables { tables: database.spec.tables.iter().map(declared).collect(), unreachable: Vec::new() };
    let service = Service { analytics: database.spec.analytics[..].into(), ..Service::new(tables, None)? };
    // With nothing to read, planning never waits.
    let plan = service.plan(question).now_or_never().unwrap_or_else(|| Err(invalid("the query cannot be planned")))?;
    let checked = service.state.analyzer().execute_and_check(plan, service.state.config_options(), |_, _| {})?;
    Ok(checked.schema().inner().clone())
}

/// The columns that a question gives. It does no I/O.
pub fn columns_of(database: &Database, question: &Question) -> Result<Vec<Column>, QueryError> {
    let column = |field: &FieldRef| match weir_formats::column_type(field.data_type()) {
        Some(kind) => Ok(Column::new(field.name(), kind)),
        None => {
            Err(invalid(format!("`{}` is a {}, which no column can hold; cast it", field.name(), field.data_type()))
                .into())
        }
    };
    schema_of(database, question)?.fields().iter().map(column).collect()
}

/// Plans an analytic with null for each parameter. It does no I/O.
pub fn check_analytic(database: &Database, analytic: &Analytic) -> Result<(), QueryError> {
    let args =
        analytic.params.iter().map(|param| (param.name.clone(), weir_crds::Json(serde_json::Value::Null))).collect();
    schema_of(database, &Question::Analytic { name: analytic.name.clone(), args }).map(drop)
}
