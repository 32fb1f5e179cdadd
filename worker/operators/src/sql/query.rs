//! A whole query over one batch.

use std::sync::{Arc, LazyLock};

use anyhow::{anyhow, ensure};
use arrow::{
    array::{RecordBatch, new_null_array},
    compute::concat_batches,
    datatypes::SchemaRef,
};
use datafusion::{
    common::{
        plan_datafusion_err,
        tree_node::{Transformed, TreeNodeRecursion},
    },
    datasource::{MemTable, provider_as_source},
    error::{DataFusionError, Result},
    execution::SessionState,
    logical_expr::{LogicalPlan, TableScan},
    physical_plan::execute_stream,
};
use futures::{FutureExt, TryStreamExt};
use tokio::runtime::{Builder, Runtime};
use weir_crds::{Column, Diagnostic};
use weir_formats::arrow_schema;

use super::{MEMORY, cause, projection::exactly, reads_clock, selection::column_of, session};

const TABLE: &str = "input";

/// Each query is driven by the thread that wants its answer.
static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| Builder::new_current_thread().build());

pub struct Query {
    state: SessionState,
    plan: LogicalPlan,
    /// It is then optimized for each batch.
    reads_clock: bool,
    pub columns: Vec<Column>,
    schema: SchemaRef,
}

/// For the start of a message. Line 0 is no place.
pub fn position(line: u64, character: u64) -> String {
    match line {
        0 => String::new(),
        1 => format!("at character {character}: "),
        _ => format!("at its line {line}, character {character}: "),
    }
}

impl Query {
    pub fn new(field: &str, text: &str, input: SchemaRef) -> Result<Self, Diagnostic> {
        let fault = |error: DataFusionError| {
            let start = error.diagnostic().and_then(|it| it.span).map(|span| span.start);
            Diagnostic::new(field, start.map(|at| position(at.line, at.column)).unwrap_or_default() + &cause(&error))
        };
        let (state, plan, reads_clock) = Self::plan(text, input).map_err(fault)?;
        let fields = plan.schema().fields().iter();
        let columns: Vec<_> = fields.map(|it| column_of(field, it.name(), it.data_type())).collect::<Result<_, _>>()?;
        Ok(Self { state, plan, reads_clock, schema: arrow_schema(&columns), columns })
    }

    fn plan(text: &str, input: SchemaRef) -> Result<(SessionState, LogicalPlan, bool)> {
        let context = session()?;
        context.register_table(TABLE, Arc::new(MemTable::try_new(input, vec![Vec::new()])?))?;
        let state = context.state();
        // With nothing to read, planning never waits.
        let stuck = || plan_datafusion_err!("it cannot be planned");
        let plan = weir_query::plan(&state, text).now_or_never().ok_or_else(stuck)??;
        let (optimized, mut is_timely) = (state.optimize(&plan)?, false);
        state.query_planner().create_physical_plan(&optimized, &state).now_or_never().ok_or_else(stuck)??;
        plan.apply_with_subqueries(|step| {
            is_timely |= step.expressions().iter().any(reads_clock);
            Ok(TreeNodeRecursion::Continue)
        })?;
        let checked = || state.analyzer().execute_and_check(plan, state.config_options(), |_, _| {});
        let plan = if is_timely { checked()? } else { optimized };
        Ok((state, plan, is_timely))
    }

    pub fn run(&self, batch: &RecordBatch) -> anyhow::Result<RecordBatch> {
        let runtime = RUNTIME.as_ref().map_err(|error| anyhow!("{error}"))?;
        let answer = runtime.block_on(self.answer(batch)).map_err(|error| anyhow!(cause(&error)))?;
        ensure!(answer.is_some(), "its answer for one batch is past the limit of {} MiB", MEMORY >> 20);
        Ok(concat_batches(&self.schema, answer.iter().flatten())?)
    }

    /// Some faults show only once there is a row. This one has just nulls.
    pub fn try_out(&self, input: SchemaRef) -> anyhow::Result<()> {
        let nulls = input.fields().iter().map(|field| new_null_array(field.data_type(), 1)).collect();
        let row = RecordBatch::try_new(input, nulls)?;
        // Planning may be on a thread of another runtime, which must not drive this one.
        let outcome = std::thread::scope(|scope| scope.spawn(|| self.run(&row)).join());
        outcome.map_err(|_| anyhow!("it cannot be run"))?.map(drop)
    }

    async fn answer(&self, batch: &RecordBatch) -> Result<Option<Vec<RecordBatch>>> {
        let source = provider_as_source(Arc::new(MemTable::try_new(batch.schema(), vec![vec![batch.clone()]])?));
        let filled = self.plan.clone().transform_up_with_subqueries(|step| match step {
            LogicalPlan::TableScan(scan) if scan.table_name.table() == TABLE => {
                Ok(Transformed::yes(LogicalPlan::TableScan(TableScan { source: source.clone(), ..scan })))
            }
            other => Ok(Transformed::no(other)),
        });
        let (mut plan, state) = (filled?.data, &self.state);
        if self.reads_clock {
            let mut state = state.clone();
            state.mark_start_execution();
            plan = state.optimize(&plan)?;
        }
        let mut stream =
            execute_stream(state.query_planner().create_physical_plan(&plan, state).await?, state.task_ctx())?;
        let (mut batches, mut bytes) = (Vec::new(), 0);
        while let Some(batch) = stream.try_next().await? {
            let columns =
                batch.columns().iter().zip(self.schema.fields()).map(|(it, field)| exactly(it, field.data_type()));
            let columns: Vec<_> = columns.collect::<Result<_>>()?;
            bytes += columns.iter().map(|it| it.to_data().get_slice_memory_size().unwrap_or(0)).sum::<usize>();
            if bytes > MEMORY {
                return Ok(None);
            }
            batches.push(RecordBatch::try_new(self.schema.clone(), columns)?);
        }
        Ok(Some(batches))
    }
}
