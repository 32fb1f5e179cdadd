use std::{sync::Arc, time::Duration};

use arrow::{
    array::RecordBatch,
    compute::{CastOptions, cast_with_options},
    datatypes::{FieldRef, SchemaRef},
};
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use weir_crds::{Failure, Query};
use weir_formats::Work;
use weir_query::Service;

use crate::triggered::{Answer, Fetch};

/// Runs the query in the worker, straight from storage, so that it does not depend on the database's own pod.
#[derive(Clone)]
pub struct DatabaseFetch {
    pub service: Arc<Service>,
    pub query: Query,
    /// The columns that the plan expects. The table may have gained others since.
    pub schema: SchemaRef,
    pub source: Arc<str>,
    /// How many, and the time between them.
    pub retries: (u32, Duration),
}

impl Fetch for DatabaseFetch {
    fn fetch(&self) -> Answer {
        let Self { service, query, schema, source, retries: (mut retries, wait) } = self.clone();
        let answer = async move {
            loop {
                match service.run_without_time_limit(query.clone()).await.map_err(Failure::from) {
                    Err(Failure::Transient(_)) if retries > 0 => tokio::time::sleep(wait).await,
                    answer => return answer.map(|answer| answer.batches.map_err(Failure::from)),
                }
                retries -= 1;
            }
        };
        let (name, mut rows) = (source.clone(), 0);
        let work = move |batch: Result<RecordBatch, Failure>| {
            let (batch, first_row) = (as_planned(&batch?, &schema)?, rows + 1);
            rows += batch.num_rows() as u64;
            Ok((Work::of_batch(batch, name.clone(), first_row), Default::default()))
        };
        answer.try_flatten_stream().map(work).map_err(move |failure: Failure| failure.during(&source)).boxed()
    }
}

fn as_planned(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch, Failure> {
    let column = |field: &FieldRef| {
        let found = batch
            .column_by_name(field.name())
            .ok_or_else(|| Failure::Fault(format!("it has no column `{}`", field.name())))?;
        cast_with_options(found, field.data_type(), &CastOptions { safe: false, ..Default::default() })
            .map_err(Failure::fault)
    };
    RecordBatch::try_new(schema.clone(), schema.fields().iter().map(column).collect::<Result<_, _>>()?)
        .map_err(Failure::fault)
}
