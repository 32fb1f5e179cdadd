use std::sync::Arc;

use anyhow::Result;
use datafusion::logical_expr::lit;
use weir_crds::{Diagnostic, Interval, node::Deduplicate};
use weir_engine::operator::{Operator, Saved, Stream, Turn};
use weir_formats::Rows;

use crate::{
    Gives, Input, Planned, Stateful,
    planned::{ANY, TIME, listed},
    sql::{Projection, Scope, at, column, nanos},
    state::{Keyed, Packed, Patience, Watermark, numbers},
};

pub fn deduplicate(options: &Deduplicate, input: &Input) -> Result<Planned, Diagnostic> {
    let by =
        if options.by.is_empty() { input.columns.iter().collect() } else { input.named("by", &options.by, ANY)? };
    let (time, patience) = match (&options.time_column, options.within) {
        (Some(name), Some(within)) => {
            let patience = Patience::new(within.0, Interval::five_seconds().0, Default::default());
            ((format!("({name})"), nanos(input.column("timeColumn", name, TIME)?)), Some(patience))
        }
        (None, None) => (("(time)".into(), lit(0i64)), None),
        _ => return Err(Diagnostic::new("", "needs both `timeColumn` and `within`, or neither")),
    };
    let schema =
        format!("the keys seen{}{}", patience.map_or(String::new(), |_| format!(" at {}", time.0)), listed("by", &by));
    let read = [time].into_iter().chain(input.columns.iter().map(|own| (own.name.clone(), column(own))));
    let before = Projection::of_any(&Scope::new(input)?.schema, read.collect()).map_err(at(""))?;
    let keys: Vec<_> = input.places(&by).into_iter().map(|place| place + 1).collect();
    let make = move || Seen {
        keys: keys.clone(),
        patience,
        times: Keyed::default(),
        weeded: 0,
        watermark: Watermark::default(),
    };
    let stateful = Stateful { has_watermark: patience.is_some(), ..Stateful::new(schema, Gives::Same, make) };
    Ok(Planned { before: vec![Arc::new(before)], stateful: Some(stateful), ..Planned::unchanged(input) })
}

/// Its rows come with their times before them.
struct Seen {
    keys: Vec<usize>,
    patience: Option<Patience>,
    /// The time of each key's row that was let through; and how many there were when last weeded.
    times: Keyed<i64>,
    weeded: usize,
    watermark: Watermark,
}

impl Operator for Seen {
    fn process(&mut self, from: Stream, rows: &Rows, turn: &mut Turn) -> Result<()> {
        let (mut rows, marks) = match self.patience {
            Some(patience) => self.watermark.admit(patience, (from, rows), turn, |_, _| true)?,
            None => (rows.clone(), vec![0; rows.batch.num_rows()]),
        };
        let keys = Packed::of(&rows.batch, &self.keys)?;
        let within = self.patience.map_or(0, |patience| patience.lateness as u64);
        let is_new = |((key, time), mark): ((&[u8], &i64), i64)| {
            let is_new = self.times.get(key).is_none_or(|seen| *seen < mark || seen.abs_diff(*time) > within);
            if is_new {
                self.times.update(key, |seen| *seen = *time);
            }
            Some(is_new)
        };
        let kept = keys.rows().zip(numbers(&rows.batch)).zip(marks).map(is_new).collect();
        rows.batch.remove_column(0);
        turn.pass_on(from, rows.filter(&kept)?);
        Ok(())
    }

    fn advance(&mut self, turn: &mut Turn) -> Result<bool> {
        let mark = self.patience.map(|patience| self.watermark.advance(patience, turn));
        if let Some(mark) = mark.filter(|_| self.times.len() > 2 * self.weeded + 1024) {
            self.times.retain(|seen| *seen >= mark);
            self.weeded = self.times.len();
        }
        Ok(false)
    }

    fn size(&self) -> usize {
        self.times.size()
    }

    fn save(&mut self) -> Result<Saved> {
        Ok(Saved { head: serde_json::to_value(&self.watermark)?, shelves: vec![self.times.save()?] })
    }

    fn restore(&mut self, mut saved: Saved) -> Result<()> {
        (self.watermark, self.times, self.weeded) = (saved.head()?, Keyed::restored(saved.shelf(0))?, 0);
        Ok(())
    }
}
