//! Queries run on threads of their own, so that none can hold up the API, ingestion, or its own refusal when it is late.

use std::sync::{Arc, LazyLock, Weak};

use arrow::datatypes::DataType;
use datafusion::{
    common::{
        exec_err,
        tree_node::{Transformed, TreeNode},
    },
    error::{DataFusionError, Result},
    execution::{SendableRecordBatchStream, TaskContext},
    logical_expr::{ColumnarValue, Filter, LogicalPlan, Volatility, create_udf, lit},
    physical_plan::{ExecutionPlan, execute_stream, stream::RecordBatchReceiverStream},
};
use futures::StreamExt;
use tokio::{
    runtime::{Builder, Handle, Runtime},
    sync::Semaphore,
};

/// Planning recurses as deep as a query's expressions.
const STACK_BYTES: usize = 16 << 20;
/// Each takes a blocking thread, of which some must be left for the reads that it waits for.
static PLANNERS: Semaphore = Semaphore::const_new(32);
static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    Builder::new_multi_thread().enable_all().thread_name("query").thread_stack_size(STACK_BYTES).build()
});

fn runtime() -> Result<&'static Handle> {
    RUNTIME.as_ref().map(Runtime::handle).map_err(broken)
}

fn broken(cause: impl ToString) -> DataFusionError {
    DataFusionError::Internal(cause.to_string())
}

pub async fn plan<T: Send + 'static>(planning: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    let (turn, runtime) = (PLANNERS.acquire().await.map_err(broken)?, runtime()?);
    runtime.spawn_blocking(move || (runtime.block_on(planning), turn).0).await.map_err(broken)?
}

/// Dropping the stream stops the work.
pub fn execute(plan: Arc<dyn ExecutionPlan>, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
    let mut stream = RecordBatchReceiverStream::builder(plan.schema(), 1);
    let sender = stream.tx();
    let work = async move {
        let mut batches = execute_stream(plan, context)?;
        while let Some(batch) = batches.next().await
            && sender.send(Ok(batch?)).await.is_ok()
        {}
        Ok(())
    };
    stream.spawn_on(work, runtime()?);
    Ok(stream.build())
}

/// A join can run for hours without yielding, so each is made to look whether its answer is still `wanted`.
pub fn stoppable(plan: LogicalPlan, wanted: Weak<()>) -> Result<LogicalPlan> {
    let pass = move |values: &[ColumnarValue]| match wanted.strong_count() {
        0 => exec_err!("the query was cancelled"),
        _ => Ok(values[0].clone()),
    };
    let check =
        create_udf("while_wanted", vec![DataType::Boolean], DataType::Boolean, Volatility::Volatile, Arc::new(pass));
    let checked = plan.transform_up(|node| {
        let LogicalPlan::Join(mut join) = node else { return Ok(Transformed::no(node)) };
        join.filter = join.filter.map(|filter| check.call(vec![filter]));
        let filter = Filter::try_new(check.call(vec![lit(true)]), Arc::new(LogicalPlan::Join(join)))?;
        Ok(Transformed::yes(LogicalPlan::Filter(filter)))
    });
    Ok(checked?.data)
}
