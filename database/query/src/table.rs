//! One version of a table, as DataFusion sees it.

use std::{fmt, sync::Arc};

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::{
    catalog::{Session, TableProvider},
    common::{Column, DFSchema},
    datasource::{
        listing::PartitionedFile,
        physical_plan::{FileGroup, FileScanConfigBuilder, ParquetSource},
        source::DataSourceExec,
    },
    error::Result,
    execution::object_store::ObjectStoreUrl,
    logical_expr::{Expr, ScalarUDF, TableType},
    physical_plan::{ExecutionPlan, empty::EmptyExec, projection::ProjectionExec},
};
use weir_formats::{arrow_schema, arrow_type};
use weir_tables::{DeltaLog, NANOS_SUFFIX, Snapshot};

use crate::{external, restore::Restore};

pub struct Table {
    log: DeltaLog,
    snapshot: Snapshot,
    schema: SchemaRef,
}

impl Table {
    pub async fn open(log: DeltaLog) -> Result<Option<Self>> {
        let snapshot = log.latest().await.map_err(external)?;
        Ok(snapshot.map(|snapshot| Self { schema: arrow_schema(&snapshot.layout.columns), snapshot, log }))
    }

    /// How a column is worked out from those of the files.
    fn restored(&self, place: usize, stored: &SchemaRef) -> Expr {
        let column = &self.snapshot.layout.columns[place];
        let named = |name: &str| Expr::Column(Column::new_unqualified(name));
        if *stored.field(place).data_type() == arrow_type(&column.kind) {
            return named(&column.name);
        }
        let companion =
            self.snapshot.layout.companions().find(|companion| companion.name == column.name.clone() + NANOS_SUFFIX);
        let arguments = [named(&column.name)].into_iter().chain(companion.map(|companion| named(&companion.name)));
        ScalarUDF::from(Restore::new(column.kind.clone())).call(arguments.collect())
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at version {}", self.log.place(), self.snapshot.version())
    }
}

#[async_trait]
impl TableProvider for Table {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let places = projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        let files = self.log.files(&self.snapshot).await.map_err(external)?;
        if files.is_empty() {
            return Ok(Arc::new(EmptyExec::new(Arc::new(self.schema.project(&places)?))));
        }
        // Two databases may reach one bucket with different credentials, so each table gets a store of its own.
        let url = ObjectStoreUrl::parse(format!("weir://{}", self.snapshot.table_id()))?;
        state.runtime_env().register_object_store(url.as_ref(), self.log.place().store());
        let stored = self.snapshot.layout.file_schema();
        let files = FileGroup::new(files.into_iter().map(PartitionedFile::from).collect());
        let source = Arc::new(ParquetSource::new(stored.clone()));
        let scan = DataSourceExec::from_data_source(
            FileScanConfigBuilder::new(url, source).with_file_group(files).with_limit(limit).build(),
        );
        let columns = DFSchema::try_from(stored.clone())?;
        let output = |place: usize| {
            Ok((
                state.create_physical_expr(self.restored(place, &stored), &columns)?,
                self.schema.field(place).name().clone(),
            ))
        };
        Ok(Arc::new(ProjectionExec::try_new(places.into_iter().map(output).collect::<Result<Vec<_>>>()?, scan)?))
    }
}
