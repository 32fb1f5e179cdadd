//! The operator behind every node that changes each row by the rows before it. It may first hold some back to learn from.

use std::sync::Arc;

use anyhow::Result;
use arrow::{
    array::{ArrayRef, AsArray, Int64Array, RecordBatch},
    datatypes::{DataType, Field, Int64Type, Schema, SchemaRef},
};
use weir_crds::Diagnostic;
use weir_engine::operator::{Operator, Saved, Stream, Turn};
use weir_formats::{Decoded, Rows};

use super::{Kept, Keyed, Runs};
use crate::{Gives, Stateful, planned::within};

const MAX_BUFFER: u32 = 1_000_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pass {
    /// Rows that were held back are all learnt from, and then all given.
    Learn,
    Give,
    Both,
}

pub trait Serial: Send + Sync + Sized + 'static {
    type State: Kept;

    fn step(&self, states: &mut Keyed<Self::State>, rows: &Rows, pass: Pass) -> Result<Decoded>;

    /// `rows` is what it takes.
    fn stateful(self, schema: String, rows: SchemaRef, buffer_size: u32) -> Result<Stateful, Diagnostic> {
        let (node, wanted) = (Arc::new(self), within("bufferSize", buffer_size, 0..=MAX_BUFFER)? as usize);
        let marks = ["(order)", "(stream)"].map(|name| Arc::new(Field::new(name, DataType::Int64, true)));
        let marked = Arc::new(Schema::new([&marks[..], rows.fields()].concat()));
        Ok(Stateful::new(schema, Gives::Same, move || Stepping {
            node: node.clone(),
            states: Keyed::default(),
            buffer: Runs::new(marked.clone(), None),
            schemas: (rows.clone(), marked.clone()),
            wanted,
            is_warm: false,
        }))
    }
}

struct Stepping<S: Serial> {
    node: Arc<S>,
    states: Keyed<S::State>,
    buffer: Runs,
    /// Of its rows; and of those in the buffer, which have their stream too.
    schemas: (SchemaRef, SchemaRef),
    wanted: usize,
    is_warm: bool,
}

impl<S: Serial> Stepping<S> {
    fn release(&mut self, turn: &mut Turn) -> Result<()> {
        let all = self.buffer.range(i64::MIN..i64::MAX)?;
        let rows = RecordBatch::try_new(self.schemas.0.clone(), all.columns()[2..].to_vec())?;
        self.node.step(&mut self.states, &Rows::of_batch(rows.clone(), "".into(), 1), Pass::Learn)?;
        let mut start = 0;
        for run in all.column(1).as_primitive::<Int64Type>().values().chunk_by(|one, next| one == next) {
            let (stream, rows) = (run[0], turn.numbered(rows.slice(start, run.len())));
            let stream = Stream { side: 0, inlet: (stream >> 32) as u32, partition: stream as u32 };
            turn.pass_on(stream, self.node.step(&mut self.states, &rows, Pass::Give)?);
            start += run.len();
        }
        self.buffer.clear();
        self.is_warm = true;
        Ok(())
    }
}

impl<S: Serial> Operator for Stepping<S> {
    fn process(&mut self, from: Stream, rows: &Rows, turn: &mut Turn) -> Result<()> {
        let mut rows = rows.clone();
        if !self.is_warm {
            let count = self.wanted.saturating_sub(self.buffer.rows()).min(rows.batch.num_rows());
            let marks = [0, i64::from(from.inlet) << 32 | i64::from(from.partition)];
            let marks = marks.map(|mark| Arc::new(Int64Array::from_value(mark, count)) as ArrayRef);
            let columns = [&marks[..], rows.batch.slice(0, count).columns()].concat();
            self.buffer.push(RecordBatch::try_new(self.schemas.1.clone(), columns)?)?;
            if self.buffer.rows() < self.wanted {
                return Ok(());
            }
            self.release(turn)?;
            rows = rows.filter(&(0..rows.batch.num_rows()).map(|row| Some(row >= count)).collect())?;
        }
        turn.pass_on(from, self.node.step(&mut self.states, &rows, Pass::Both)?);
        Ok(())
    }

    fn advance(&mut self, turn: &mut Turn) -> Result<bool> {
        if turn.has_ended && self.held() > 0 {
            self.release(turn)?;
        }
        Ok(false)
    }

    fn held(&self) -> u64 {
        self.buffer.rows() as u64
    }

    fn size(&self) -> usize {
        self.states.size() + self.buffer.size()
    }

    fn save(&mut self) -> Result<Saved> {
        Ok(Saved { head: self.is_warm.into(), shelves: vec![self.states.save()?, self.buffer.save()] })
    }

    fn restore(&mut self, mut saved: Saved) -> Result<()> {
        (self.states, self.is_warm) = (Keyed::restored(saved.shelf(0))?, saved.head == true);
        self.buffer.restore(saved.shelf(1), i64::MIN)
    }
}
