use std::sync::Arc;

use arrow::{
    array::RecordBatch,
    compute::{CastOptions, cast_with_options},
    datatypes::{FieldRef, SchemaRef},
};
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use weir_crds::{Failure, Query};
use weir_query::Service;

use crate::triggered::{Batches, Fetch};

/// Runs the query in the worker, straight from storage, so that it does not depend on the database's own pod.
pub struct DatabaseFetch {
    pub service: Arc<Service>,
    pub query: Query,
    /// The columns that the plan expects. The table may have gained others since.
    pub schema: SchemaRef,
    pub source: Arc<str>,
}

impl Fetch for DatabaseFetch {
    fn source(&self) -> Arc<str> {
        self.source.clone()
    }

    fn fetch(&self) -> Batches {
        let (service, query, schema, source) =
            (self.service.clone(), self.query.clone(), self.schema.clone(), self.source());
        let answer = async move { service.run_without_time_limit(query).await.map(|answer| answer.batches) };
        let batches = answer.try_flatten_stream().map_err(Failure::from).map(move |batch| as_planned(&batch?, &schema));
        batches.map_err(move |failure| failure.during(&source)).boxed()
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
