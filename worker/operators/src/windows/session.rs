//! Sessions. Rows wait for the watermark and are then taken in the order of their times, so no two sessions ever have
//! to be joined.

use std::{cmp::Reverse, collections::BinaryHeap, sync::Arc};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use weir_engine::operator::{Operator, Saved, Stream, Turn};
use weir_formats::Rows;

use super::{cells::Cells, contents::Contents};
use crate::state::{Kept, Keyed, Packed, Patience, Runs, Watermark, numbers, renumbered};

pub struct Sessions {
    /// Its reach is the gap.
    patience: Patience,
    waiting: Runs,
    open: Keyed<Session>,
    /// Each key, by a time that its session does not end before.
    ends: BinaryHeap<Reverse<(i64, Box<[u8]>)>>,
    cells: Cells,
    head: Head,
}

#[derive(Default, Serialize, Deserialize)]
struct Head {
    watermark: Watermark,
    floor: Option<i64>,
    next_pane: i64,
    held: u64,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Session {
    pane: i64,
    start: i64,
    end: i64,
    rows: u64,
}

impl Kept for Session {}

impl Sessions {
    pub fn new(contents: Arc<Contents>, patience: Patience) -> Self {
        let (waiting, (open, ends, head)) = (Runs::new(contents.rows.clone(), None), Default::default());
        Self { patience, waiting, open, ends, cells: Cells::new(contents), head }
    }

    /// Takes the rows before `limit`, and finds the sessions that end by it.
    fn close(&mut self, limit: i64) -> Result<()> {
        let Self { waiting, open, ends, head, cells, .. } = self;
        let (rows, gap, mut closed) = (waiting.range(i64::MIN..limit)?, self.patience.reach, Vec::new());
        waiting.forget_before(limit);
        let keys = Packed::new(rows.num_rows(), &rows.columns()[1..=cells.panes.contents.keys])?;
        let join = |(key, time): (&[u8], &i64)| {
            open.update(key, |session| {
                if session.rows == 0 {
                    ends.push(Reverse((time + gap, key.into())));
                } else if *time >= session.end {
                    closed.push(std::mem::take(session));
                }
                if session.rows == 0 {
                    (session.pane, session.start) = (head.next_pane, *time);
                    head.next_pane += 1;
                }
                (session.end, session.rows) = (time + gap, session.rows + 1);
                session.pane
            })
        };
        cells.panes.add(renumbered(&rows, keys.rows().zip(numbers(&rows)).map(join).collect())?)?;
        while ends.peek().is_some_and(|Reverse((end, _))| *end <= limit)
            && let Some(Reverse((_, key))) = ends.pop()
        {
            match open.get(&key).map(|session| session.end) {
                Some(end) if end > limit => ends.push(Reverse((end, key))),
                _ => closed.extend(open.remove(&key)),
            }
        }
        closed.sort_by_key(|session| (session.end, session.pane));
        head.held -= closed.iter().map(|session| session.rows).sum::<u64>();
        cells.due.extend(closed.iter().map(|session| (vec![session.pane], [session.start, session.end])));
        Ok(())
    }
}

impl Operator for Sessions {
    fn process(&mut self, from: Stream, rows: &Rows, turn: &mut Turn) -> Result<()> {
        let (rows, _) = self.head.watermark.admit(self.patience, (from, rows), turn, |_, _| true)?;
        self.head.held += rows.batch.num_rows() as u64;
        self.waiting.push(rows.batch)
    }

    fn advance(&mut self, turn: &mut Turn) -> Result<bool> {
        let watermark = &mut self.head.watermark;
        let limit = watermark.advance(self.patience, turn);
        if turn.has_ended {
            // Rows that a later run reads must not fall within the sessions that are given now.
            watermark.at = watermark.latest().map_or(limit, |latest| limit.max(latest + self.patience.reach));
            self.close(i64::MAX)?;
            self.waiting.clear();
        } else {
            self.close(limit)?;
        }
        let has_more = self.cells.give(turn)?;
        self.cells.sweep(self.open.len(), || self.open.iter().map(|(_, session)| session.pane))?;
        Ok(has_more)
    }

    fn held(&self) -> u64 {
        self.head.held
    }

    fn size(&self) -> usize {
        self.waiting.size() + self.open.size() + 48 * self.ends.len() + self.cells.panes.size()
    }

    fn save(&mut self) -> Result<Saved> {
        self.head.floor = Some(self.waiting.floor);
        let shelves = vec![self.waiting.save(), self.open.save()?, self.cells.panes.save()];
        Ok(Saved { head: serde_json::to_value(&self.head)?, shelves })
    }

    fn restore(&mut self, mut saved: Saved) -> Result<()> {
        (self.head, self.open) = (saved.head()?, Keyed::restored(saved.shelf(1))?);
        self.ends = self.open.iter().map(|(key, session)| Reverse((session.end, key.into()))).collect();
        self.waiting.restore(saved.shelf(0), self.head.floor.unwrap_or(i64::MIN))?;
        self.cells.panes.restore(saved.shelf(2), i64::MIN)
    }
}
