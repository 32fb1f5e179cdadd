//! The operator that calls a node's function, and has its state in each checkpoint.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use arrow::{
    array::{ArrayRef, AsArray, Int64Array, LargeBinaryArray, RecordBatch},
    compute::filter_record_batch,
    datatypes::{DataType, Field, Schema},
    ipc::writer::StreamWriter,
};
use foldhash::HashMap;
use serde::Serialize;
use serde_json::{Value, json};
use weir_crds::{Diagnostic, node::Merge};
use weir_engine::operator::{Operator, Part, Saved, Stream, Turn};
use weir_formats::{Decoded, Rows, Wanted, arrow_schema, columnar::ColumnShape};

use super::{
    Python,
    process::{Message, Process},
};
use crate::{
    Input,
    planned::{ANY, listed},
    state::{Packed, Runs, Shrink},
};

/// How often an idle process is asked whether all is well, in nanoseconds.
const CHECK_EVERY: i64 = 1_000_000_000;

/// A pickle is stored in parts of this size. One that has only grown at its end leaves the others as they were.
const PART_BYTES: usize = 1 << 20;

/// What a function is given, and returns.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Entry {
    Rows,
    Filter,
    Merge,
    /// The global code has no function, but its hooks and its state are as a node's.
    Global,
}

#[derive(Clone)]
pub struct Code {
    pub node: String,
    pub text: String,
    pub entry: Entry,
    /// What its results are converted to. Without that they go on as they are, to more Python.
    pub wanted: Option<Arc<Wanted>>,
    /// Those are only its input's columns, so any other that it returns would be lost.
    pub is_guess: bool,
    pub table: Option<Table>,
}

/// A merge's second input: all its rows, or the latest of each key.
#[derive(Clone)]
pub struct Table {
    /// With a first column that keeps the rows as they came.
    schema: Arc<Schema>,
    keys: Vec<usize>,
    pub described: String,
}

impl Table {
    pub fn plan(options: &Merge, input: &Input) -> Result<Self, Diagnostic> {
        let keys = input.named("by", if options.right_by.is_empty() { &options.by } else { &options.right_by }, ANY)?;
        let order = Arc::new(Field::new("(order)", DataType::Int64, true));
        Ok(Self {
            schema: Arc::new(Schema::new([&[order], &arrow_schema(&input.columns).fields()[..]].concat())),
            keys: input.places(&keys).into_iter().map(|place| place + 1).collect(),
            described: listed("by", &keys) + &listed("with", &input.columns.iter().collect::<Vec<_>>()),
        })
    }

    fn shrink(&self) -> Shrink {
        let places = self.keys.clone();
        Arc::new(move |rows| {
            let keys = Packed::of(&rows, &places)?;
            let latest: HashMap<_, _> = keys.rows().zip(0..).collect();
            let kept = keys.rows().zip(0..).map(|(key, row)| Some(places.is_empty() || latest[key] == row));
            Ok(filter_record_batch(&rows, &kept.collect())?)
        })
    }
}

impl Code {
    pub fn operator(self, python: Arc<Python>) -> Box<dyn Operator> {
        let table = self.table.as_ref().map(|table| Runs::new(table.schema.clone(), Some(table.shrink())));
        let (process, state, is_table_sent, finishes, has_finished, checked) = Default::default();
        Box::new(Calling { code: self, python, process, state, table, is_table_sent, finishes, has_finished, checked })
    }
}

struct Calling {
    code: Code,
    python: Arc<Python>,
    /// The one that has the node's state. If that ends, so does the attempt.
    process: Option<Arc<Process>>,
    /// A pickle, in parts.
    state: Vec<Part>,
    table: Option<Runs>,
    is_table_sent: bool,
    /// Whether it has a hook for the end of its input, and whether that has been called since its last rows.
    finishes: bool,
    has_finished: bool,
    checked: i64,
}

fn stream_of(batch: &RecordBatch) -> Result<Vec<u8>> {
    let mut stream =
        StreamWriter::try_new(Vec::with_capacity(batch.get_array_memory_size().min(4 << 20)), &batch.schema())?;
    stream.write(batch)?;
    Ok(stream.into_inner()?)
}

fn bytes_of(part: &Part) -> Option<&[u8]> {
    part.rows().ok()?.columns().first()?.as_binary_opt::<i64>()?.iter().next()?
}

impl Calling {
    fn call(&self, action: &str, blobs: &[&[u8]]) -> Result<Message> {
        self.process
            .as_ref()
            .context("it has not been started")?
            .call(json!({"do": action, "node": self.code.node}), blobs)
    }

    fn pickle(&self) -> impl Iterator<Item = &[u8]> {
        self.state.iter().filter_map(bytes_of)
    }

    fn pass_on(&self, from: Stream, answer: Message, turn: &mut Turn) -> Result<()> {
        for batch in answer.batches()? {
            let rows = turn.numbered(batch);
            let fitted =
                self.code.wanted.clone().map_or(Ok(rows.clone().into()), |wanted| ColumnShape::fit(rows, wanted));
            let fitted = fitted.and_then(|fitted: Decoded| match fitted.ignored.first() {
                Some(new) if self.code.is_guess => Err(format!("has `{new}`, which its input does not")),
                _ => Ok(fitted),
            });
            turn.pass_on(
                from,
                fitted.map_err(|fault| anyhow!("what Python returned {fault}; `returns` can name its columns"))?,
            );
        }
        Ok(())
    }

    fn open(&mut self) -> Result<Value> {
        let (process, Code { node, text, entry, .. }) = (self.python.process()?, &self.code);
        let head = json!({"do": "open", "node": node, "code": text, "entry": entry});
        let opened = process.call(head, &self.pickle().collect::<Vec<_>>())?;
        self.process = Some(process);
        Ok(opened.head)
    }
}

impl Operator for Calling {
    fn process(&mut self, from: Stream, rows: &Rows, turn: &mut Turn) -> Result<()> {
        let mut blobs = Vec::new();
        if let (Some(plan), Some(table)) = (&self.code.table, &mut self.table) {
            if from.side == 1 {
                let order: ArrayRef = Arc::new(Int64Array::from_value(0, rows.batch.num_rows()));
                self.is_table_sent = false;
                return table
                    .push(RecordBatch::try_new(plan.schema.clone(), [&[order], rows.batch.columns()].concat())?);
            } else if !std::mem::replace(&mut self.is_table_sent, true) {
                let mut all = plan.shrink()(table.range(i64::MIN..i64::MAX)?)?;
                all.remove_column(0);
                blobs.push(stream_of(&all)?);
            }
        }
        blobs.insert(0, stream_of(&rows.batch)?);
        self.has_finished = false;
        self.pass_on(from, self.call("process", &blobs.iter().map(Vec::as_slice).collect::<Vec<_>>())?, turn)
    }

    fn advance(&mut self, turn: &mut Turn) -> Result<bool> {
        if turn.has_ended && self.finishes && !std::mem::replace(&mut self.has_finished, true) {
            let first = turn.streams.iter().map(|(stream, _)| *stream).find(|stream| stream.side == 0);
            self.pass_on(first.unwrap_or_default(), self.call("finish", &[])?, turn)?;
        } else if (turn.now - self.checked).abs() >= CHECK_EVERY {
            self.checked = turn.now;
            self.call("check", &[])?;
        }
        Ok(false)
    }

    fn size(&self) -> usize {
        self.pickle().map(<[u8]>::len).sum::<usize>() + self.table.as_ref().map_or(0, Runs::size)
    }

    fn save(&mut self) -> Result<Saved> {
        let pickle = self.call("save", &[])?.blobs.pop();
        let part = |(number, bytes): (usize, &[u8])| match self.state.get(number) {
            Some(part) if bytes_of(part) == Some(bytes) => Ok(part.clone()),
            _ => RecordBatch::try_from_iter([("pickle", Arc::new(LargeBinaryArray::from_iter_values([bytes])) as _)])
                .map(Part::new),
        };
        let parts = pickle.as_deref().unwrap_or_default().chunks(PART_BYTES).enumerate().map(part);
        self.state = parts.collect::<Result<_, _>>()?;
        let shelves = vec![self.state.clone(), self.table.as_mut().map(Runs::save).unwrap_or_default()];
        // The global code finishes in each run.
        let has_finished = self.has_finished && self.code.entry != Entry::Global;
        Ok(Saved { head: has_finished.then_some(true).into(), shelves })
    }

    fn restore(&mut self, mut saved: Saved) -> Result<()> {
        (self.state, self.has_finished, self.is_table_sent) = (saved.shelf(0), saved.head == true, false);
        self.table.iter_mut().try_for_each(|table| table.restore(saved.shelf(1), i64::MIN))?;
        let mut opened = self.open()?;
        // Global variables that an earlier attempt has changed can only be put back by starting again.
        if opened["isStale"] == true {
            self.python.stop();
            opened = self.open()?;
        }
        self.finishes = opened["finishes"] == true;
        Ok(())
    }

    fn start_afresh(&mut self) -> Result<()> {
        (self.state, self.has_finished, self.is_table_sent) = (Vec::new(), false, false);
        self.open().map(drop)
    }
}
