//! What a trial sees of each node.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::array::{AsArray, RecordBatch, StringArray};
use async_trait::async_trait;
use weir_crds::{Column, ColumnType, Failure, Pipeline};
use weir_engine::node::{Transform, Writer};
use weir_formats::{BadRecord, Decoded, Rows, Unpacker, column_type, messages_of};

/// How many of a node's bad records are kept. The rest are counted.
pub const MOST_BAD: usize = 10;

#[derive(Default)]
pub struct Seen {
    pub name: String,
    pub columns: Vec<Column>,
    is_encoded: bool,
    /// The first rows, and how many there were in all.
    pub batches: Vec<RecordBatch>,
    pub count: usize,
    /// What would stop the unit.
    pub errors: Vec<String>,
    /// What it would set aside, and anything else that explains its rows.
    pub notes: Vec<String>,
    pub bad_count: usize,
    /// Of a reader: its source's columns that nothing takes, and the records that could not be decoded.
    pub ignored: Vec<String>,
    pub undecoded: Vec<BadRecord>,
}

#[derive(Clone)]
pub struct Probes {
    /// In the manifest's order.
    nodes: Arc<[Mutex<Seen>]>,
    /// How many of each node's rows are kept.
    kept: usize,
    /// It takes the place of any decoder of files.
    pub decoder: Option<Arc<dyn Unpacker>>,
}

impl Probes {
    pub fn new(pipeline: &Pipeline, kept: usize) -> Self {
        let nodes = pipeline.spec.nodes.iter().map(|node| Seen { name: node.name.clone(), ..Seen::default() }.into());
        Self { nodes: nodes.collect(), kept, decoder: None }
    }

    pub fn at(&self, node: usize) -> MutexGuard<'_, Seen> {
        self.nodes[node].lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn place_of(&self, name: &str) -> Option<usize> {
        (0..self.nodes.len()).find(|node| self.at(*node).name == name)
    }

    pub fn take(&self) -> Vec<Seen> {
        (0..self.nodes.len()).map(|node| std::mem::take(&mut *self.at(node))).collect()
    }

    /// With no `columns`, the node's rows end in an encoder's messages.
    pub fn tap(&self, node: usize, columns: Option<&[Column]>) -> Arc<dyn Transform> {
        let seen = &mut *self.at(node);
        seen.columns = columns.map_or(vec![Column::new("message", ColumnType::String)], Vec::from);
        seen.is_encoded = columns.is_none();
        Arc::new(Tap(self.clone(), node))
    }
}

struct Tap(Probes, usize);

impl Transform for Tap {
    fn apply(&self, rows: &Rows) -> anyhow::Result<Decoded> {
        let (seen, mut batch) = (&mut *self.0.at(self.1), rows.batch.clone());
        if seen.is_encoded {
            let text = |message: &[u8]| str::from_utf8(message).map_or(message.escape_ascii().to_string(), Into::into);
            let messages = StringArray::from_iter_values(messages_of(&rows.batch)?.map(text).collect::<Vec<_>>());
            batch = RecordBatch::try_from_iter([("message", Arc::new(messages) as _)])?;
        }
        // From one Python node to the next, the plan cannot know the columns.
        let fields = batch.schema_ref().fields();
        if fields.iter().map(|field| field.name()).ne(seen.columns.iter().map(|column| &column.name)) {
            let kind = |field: &arrow::datatypes::Field| column_type(field.data_type()).unwrap_or(ColumnType::String);
            seen.columns = fields.iter().map(|field| Column::new(field.name(), kind(field))).collect();
        }
        let room = self.0.kept.saturating_sub(seen.count).min(batch.num_rows());
        seen.batches.extend((room > 0).then(|| batch.slice(0, room)));
        seen.count += batch.num_rows();
        Ok(rows.clone().into())
    }
}

/// Takes the place of the table `_rejected`.
pub struct SetAside {
    pub probes: Probes,
    /// In earnest, such a record would stop the unit.
    pub is_fault: bool,
}

#[async_trait]
impl Writer for SetAside {
    async fn write(&mut self, batch: RecordBatch) -> Result<(), Failure> {
        for row in 0..batch.num_rows() {
            let cell = |name| Some(batch.column_by_name(name)?).filter(|column| column.is_valid(row));
            let text = |name| cell(name).map(|column| column.as_string::<i32>().value(row));
            let Some(seen) = &mut text("node").and_then(|name| self.probes.place_of(name)).map(|it| self.probes.at(it))
            else {
                continue;
            };
            seen.bad_count += 1;
            if seen.bad_count <= MOST_BAD {
                let source = text("source").unwrap_or_default();
                let record = BadRecord {
                    source: source.into(),
                    counted: if source.starts_with("topic ") { "offset" } else { "line" },
                    line: cell("line")
                        .map_or(0, |it| it.as_primitive::<arrow::datatypes::Int64Type>().value(row) as u64),
                    cell: text("column").zip(text("value")).map(|(column, value)| (column.into(), value.into())),
                    reason: text("reason").unwrap_or_default().into(),
                    raw: text("raw").unwrap_or_default().to_owned().into(),
                };
                match self.is_fault {
                    true => seen.errors.push(record.to_string()),
                    false => seen.notes.push(format!("set aside: {record}")),
                }
            }
        }
        Ok(())
    }
}
