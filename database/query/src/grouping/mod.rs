//! The first stage of a `GROUP BY` on text. DataFusion's hashes and compares the text of every row; this one does so
//! only for each of a batch's distinct keys, which in a time series are few.

mod keys;

use std::{fmt, sync::Arc};

use arrow::{
    array::{ArrayRef, AsArray, RecordBatch},
    datatypes::DataType,
};
use datafusion::{
    common::tree_node::{Transformed, TreeNode, TreeNodeRecursion},
    config::ConfigOptions,
    error::Result,
    execution::{
        SendableRecordBatchStream, TaskContext,
        memory_pool::{MemoryConsumer, MemoryReservation},
    },
    logical_expr::{EmitTo, GroupsAccumulator},
    physical_expr::PhysicalExprRef,
    physical_optimizer::PhysicalOptimizerRule,
    physical_plan::{
        DisplayAs, DisplayFormatType, ExecutionPlan, InputOrderMode, PlanProperties,
        aggregates::{
            AggregateExec, AggregateMode,
            group_values::{GroupValues, new_group_values},
            order::GroupOrdering,
        },
        stream::RecordBatchStreamAdapter,
    },
};
use futures::{StreamExt, TryStreamExt, stream};

/// If so many rows are nearly all of different groups, the rest are left to the second stage.
const TRIAL_ROWS: usize = 100_000;

#[derive(Debug)]
pub struct GroupByDistinctKeys;

impl PhysicalOptimizerRule for GroupByDistinctKeys {
    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(plan.transform_up(|node| Ok(Transformed::yes(replaced(node))))?.data)
    }

    fn name(&self) -> &str {
        "group_by_distinct_keys"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn replaced(node: Arc<dyn ExecutionPlan>) -> Arc<dyn ExecutionPlan> {
    let is_suited = |stock: &&AggregateExec| {
        let (keys, calls, schema) = (stock.group_expr(), stock.aggr_expr(), stock.schema());
        *stock.mode() == AggregateMode::Partial
            && *stock.input_order_mode() == InputOrderMode::Linear
            && stock.limit_options().is_none()
            && keys.is_single()
            && schema.fields()[..keys.expr().len()].iter().any(|key| *key.data_type() == DataType::Utf8View)
            && calls.iter().all(|call| call.groups_accumulator_supported() && call.order_bys().is_empty())
    };
    match node.downcast_ref::<AggregateExec>().filter(is_suited) {
        Some(stock) => Arc::new(FirstStage(stock.clone())),
        None => node,
    }
}

#[derive(Debug)]
struct FirstStage(AggregateExec);

impl DisplayAs for FirstStage {
    fn fmt_as(&self, style: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt_as(style, f)
    }
}

impl ExecutionPlan for FirstStage {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.0.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.0.children()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.0.apply_expressions(visit)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        #[expect(deprecated, reason = "the trait still requires it")]
        Arc::new(self.0.clone()).with_new_children(children).map(replaced)
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let memory = MemoryConsumer::new("GROUP BY").with_can_spill(true).register(context.memory_pool());
        let (mut groups, size) = (Groups::new(self.0.clone(), memory)?, context.session_config().batch_size());
        let rows = self.0.input().execute(partition, context)?.map_ok(Some).chain(stream::iter([Ok(None)]));
        let states = rows.map(move |rows| {
            let states = match rows? {
                Some(rows) => groups.add(&rows)?,
                None => groups.take()?,
            };
            let count = states.num_rows();
            let slices = (0..count).step_by(size).map(move |start| Ok(states.slice(start, size.min(count - start))));
            Ok::<_, datafusion::error::DataFusionError>(stream::iter(slices))
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), states.try_flatten())))
    }
}

struct Groups {
    plan: AggregateExec,
    keys: Box<dyn GroupValues>,
    accumulators: Vec<Box<dyn GroupsAccumulator>>,
    memory: MemoryReservation,
    rows: usize,
    passes_rows_on: bool,
}

impl Groups {
    fn new(plan: AggregateExec, memory: MemoryReservation) -> Result<Self> {
        let keys = new_group_values(plan.group_expr().group_schema(&plan.input().schema())?, &GroupOrdering::None)?;
        let accumulators =
            plan.aggr_expr().iter().map(|call| call.create_groups_accumulator()).collect::<Result<_>>()?;
        Ok(Self { plan, keys, accumulators, memory, rows: 0, passes_rows_on: false })
    }

    /// Gives the states that are not to be kept, which as a rule are none.
    fn add(&mut self, rows: &RecordBatch) -> Result<RecordBatch> {
        let value = |expression: &PhysicalExprRef| expression.evaluate(rows)?.into_array(rows.num_rows());
        let values = |all: Vec<PhysicalExprRef>| all.iter().map(value).collect::<Result<Vec<ArrayRef>>>();
        let mut columns = values(self.plan.group_expr().input_exprs())?;
        let groups = if self.passes_rows_on { Vec::new() } else { keys::intern(&mut *self.keys, &columns)? };
        let calls = self.plan.aggr_expr().iter().zip(self.plan.filter_expr());
        for ((call, filter), accumulator) in calls.zip(&mut self.accumulators) {
            let (arguments, filter) = (values(call.expressions())?, filter.as_ref().map(value).transpose()?);
            let filter = filter.as_ref().and_then(|filter| filter.as_boolean_opt());
            match self.passes_rows_on {
                true => columns.extend(accumulator.convert_to_state(&arguments, filter)?),
                false => accumulator.update_batch(&arguments, &groups, filter, self.keys.len())?,
            }
        }
        if self.passes_rows_on {
            return Ok(RecordBatch::try_new(self.plan.schema(), columns)?);
        }
        self.rows += rows.num_rows();
        self.passes_rows_on = self.rows >= TRIAL_ROWS && 5 * self.keys.len() > 4 * self.rows;
        let size = self.keys.size() + self.accumulators.iter().map(|it| it.size()).sum::<usize>();
        let keeps = !self.passes_rows_on && self.memory.try_resize(size).is_ok();
        if keeps { Ok(RecordBatch::new_empty(self.plan.schema())) } else { self.take() }
    }

    fn take(&mut self) -> Result<RecordBatch> {
        if self.keys.is_empty() {
            return Ok(RecordBatch::new_empty(self.plan.schema()));
        }
        let mut columns = self.keys.emit(EmitTo::All)?;
        for accumulator in &mut self.accumulators {
            columns.extend(accumulator.state(EmitTo::All)?);
        }
        self.memory.free();
        *self = Self { passes_rows_on: self.passes_rows_on, ..Self::new(self.plan.clone(), self.memory.new_empty())? };
        Ok(RecordBatch::try_new(self.plan.schema(), columns)?)
    }
}
