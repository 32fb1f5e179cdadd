use std::sync::Arc;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use weir_crds::{
    Column, Failure,
    node::{KdbAccess, WriteKdb},
};
use weir_engine::{node::Writer, on_pool};
use weir_formats::kdb::{self, Encoded};
use weir_storage::Secrets;

use super::Wire;

pub struct KdbWriter {
    wire: Wire,
    options: Arc<(WriteKdb, Vec<Column>)>,
}

impl KdbWriter {
    pub async fn open(
        access: &KdbAccess,
        options: &WriteKdb,
        columns: &[Column],
        secrets: &Secrets,
    ) -> Result<Self, Failure> {
        Ok(Self { wire: Wire::connect(access, secrets).await?, options: Arc::new((options.clone(), columns.into())) })
    }
}

#[async_trait]
impl Writer for KdbWriter {
    async fn write(&mut self, batch: RecordBatch) -> Result<(), Failure> {
        let options = self.options.clone();
        let call = on_pool(move || {
            let (WriteKdb { function, table, as_list, .. }, columns) = &*options;
            let data = kdb::batch(&batch, columns, *as_list).map_err(Failure::Fault)?;
            // A keyword cannot be called by its symbol.
            let function = function.as_deref().map_or_else(|| Encoded::string("upsert"), Encoded::symbol);
            Ok(Encoded::list(
                [function].into_iter().chain(table.as_deref().map(Encoded::symbol)).chain([data]).collect(),
            ))
        });
        self.wire.call(&call.await?).await.map(drop)
    }
}
