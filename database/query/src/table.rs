//! One version of a table, as DataFusion sees it.

use std::{fmt, sync::Arc};

use arrow::datatypes::{DataType, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::{
    catalog::{Session, TableProvider, streaming::StreamingTable},
    common::{DFSchema, Statistics, stats::Precision},
    datasource::{
        listing::PartitionedFile,
        physical_plan::{FileGroup, FileScanConfigBuilder, ParquetSource, parquet::CachedParquetFileReaderFactory},
        source::DataSourceExec,
    },
    error::Result,
    execution::object_store::ObjectStoreUrl,
    logical_expr::{Expr, ScalarUDF, TableProviderFilterPushDown, TableType, ident, lit},
    physical_plan::{ExecutionPlan, empty::EmptyExec, projection::ProjectionExec},
    scalar::ScalarValue,
};
use object_store::ObjectMeta;
use weir_formats::arrow_schema;
use weir_storage::Place;
use weir_tables::{Layout, LiveFile, NANOS_SUFFIX, Snapshot};

use crate::{
    bounds::{Bounds, MICROS_PER_DAY},
    functions::Restore,
    gathered::{Part, Pending},
};

pub struct Table {
    pub layout: Layout,
    schema: SchemaRef,
    stored: Option<(Place, Snapshot)>,
    gathered: Option<StreamingTable>,
}

/// Text is read as views, which DataFusion filters and groups much faster.
fn with_views(schema: &Schema) -> SchemaRef {
    let field = |field: &arrow::datatypes::FieldRef| match field.data_type() {
        DataType::Utf8 => Arc::new(field.as_ref().clone().with_data_type(DataType::Utf8View)),
        _ => field.clone(),
    };
    Arc::new(Schema::new(schema.fields().iter().map(field).collect::<Vec<_>>()))
}

impl Table {
    pub fn declared(layout: Layout) -> Self {
        Self { schema: with_views(&arrow_schema(&layout.columns)), layout, stored: None, gathered: None }
    }

    pub fn stored(place: &Place, snapshot: Snapshot) -> Self {
        let declared = Self::declared(snapshot.layout().clone());
        Self { stored: Some((place.clone(), snapshot)), ..declared }
    }

    pub fn gathered(layout: Layout, parts: &[Pending]) -> Result<Self> {
        let declared = Self::declared(layout);
        let parts = parts.iter().map(|part| Arc::new(Part(declared.schema.clone(), part.clone())) as _).collect();
        Ok(Self { gathered: Some(StreamingTable::try_new(declared.schema.clone(), parts)?), ..declared })
    }

    pub fn time_column(&self) -> Option<&weir_crds::Column> {
        self.layout.time.map(|(place, _)| &self.layout.columns[place])
    }

    /// How a column is worked out from those of the files.
    fn restored(&self, place: usize, stored: &Schema) -> Expr {
        let column = &self.layout.columns[place];
        if stored.field(place).data_type() == self.schema.field(place).data_type() {
            return ident(&column.name);
        }
        let companion = self.layout.companions().find(|companion| companion.name == column.name.clone() + NANOS_SUFFIX);
        let arguments = [ident(&column.name)].into_iter().chain(companion.map(|companion| ident(companion.name)));
        ScalarUDF::from(Restore::new(column.kind.clone())).call(arguments.collect())
    }

    /// The bounds as a condition on the stored time column, by which row groups and pages are skipped.
    fn stored_condition(&self, bounds: Bounds, stored: &Schema) -> Option<Expr> {
        let field = stored.field(self.layout.time?.0);
        let value = |micros: i64| match field.data_type() {
            DataType::Date32 => lit(ScalarValue::Date32(Some(micros.div_euclid(MICROS_PER_DAY) as i32))),
            _ => lit(ScalarValue::TimestampMicrosecond(Some(micros), Some("UTC".into()))),
        };
        let first = (bounds.first > i64::MIN).then(|| ident(field.name()).gt_eq(value(bounds.first)));
        first
            .into_iter()
            .chain((bounds.last < i64::MAX).then(|| ident(field.name()).lt_eq(value(bounds.last))))
            .reduce(Expr::and)
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "version {:?}", self.stored.as_ref().map(|(_, snapshot)| snapshot.version))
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

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        if let Some(gathered) = &self.gathered {
            return gathered.scan(state, projection, filters, limit).await;
        }
        let places = projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        let bounds = self.time_column().map_or(Bounds::ALL, |time| Bounds::of_all(filters, &time.name));
        let may_match =
            |file: &&Arc<LiveFile>| file.times.is_none_or(|(first, last)| first <= bounds.last && bounds.first <= last);
        let files: Vec<_> = self.stored.iter().flat_map(|(_, snapshot)| snapshot.files()).filter(may_match).collect();
        let Some((place, snapshot)) = self.stored.as_ref().filter(|_| !files.is_empty()) else {
            return Ok(Arc::new(EmptyExec::new(Arc::new(self.schema.project(&places)?))));
        };
        // Two databases may reach one bucket with different credentials, so each table gets a store of its own.
        let url = ObjectStoreUrl::parse(format!("weir://{}", snapshot.table_id()))?;
        state.runtime_env().register_object_store(url.as_ref(), place.store());
        let stored = with_views(&self.layout.file_schema());
        let columns = DFSchema::try_from(stored.clone())?;

        let footers = CachedParquetFileReaderFactory::new(
            place.store(),
            state.runtime_env().cache_manager.get_file_metadata_cache(),
        );
        let mut source = ParquetSource::new(stored.clone())
            .with_parquet_file_reader_factory(Arc::new(footers))
            .with_metadata_size_hint(64 << 10);
        if let Some(condition) = self.stored_condition(bounds, &stored) {
            source = source.with_predicate(state.create_physical_expr(condition, &columns)?);
        }
        let rows = files.iter().map(|file| file.rows.map(|rows| rows as usize)).sum::<Option<usize>>();
        let statistics =
            Statistics::new_unknown(&stored).with_num_rows(rows.map_or(Precision::Absent, Precision::Exact));
        let located = |file: &&Arc<LiveFile>| {
            let (location, last_modified) = (place.path(&file.path), Default::default());
            PartitionedFile::from(ObjectMeta { location, last_modified, size: file.size, e_tag: None, version: None })
        };
        let groups =
            FileGroup::new(files.iter().map(located).collect()).split_files(state.config().target_partitions());
        let scan =
            FileScanConfigBuilder::new(url, Arc::new(source)).with_file_groups(groups).with_statistics(statistics);
        let scan = DataSourceExec::from_data_source(scan.with_limit(limit.filter(|_| filters.is_empty())).build());
        let output = |place: usize| {
            Ok((
                state.create_physical_expr(self.restored(place, &stored), &columns)?,
                self.schema.field(place).name().clone(),
            ))
        };
        Ok(Arc::new(ProjectionExec::try_new(places.into_iter().map(output).collect::<Result<Vec<_>>>()?, scan)?))
    }
}
