//! Windows that start at every multiple of a period: tumbling, sliding and timer ones. A pane's number is its start.

use std::sync::Arc;

use anyhow::Result;
use arrow::{array::UInt32Array, compute::take_record_batch};
use serde::{Deserialize, Serialize};
use weir_engine::operator::{Operator, Saved, Stream, Turn};
use weir_formats::Rows;

use super::{
    contents::Contents,
    greatest_divisor,
    panes::{AT_ONCE, Panes},
};
use crate::state::{Patience, Watermark, numbers, renumbered};

#[derive(Clone, Copy)]
pub enum Timing {
    /// With `keeps_times`, each time is a pane of its own, which sorts the rows.
    Event {
        patience: Patience,
        passthrough: bool,
        keeps_times: bool,
    },
    Clock {
        count_trigger: u64,
    },
}

#[derive(Clone, Copy)]
struct Grid {
    period: i64,
    duration: i64,
}

impl Grid {
    /// The start of the latest window that has this time.
    fn last_with(self, time: i64) -> i64 {
        time.saturating_sub(time.rem_euclid(self.period))
    }

    /// And that of the earliest.
    fn first_with(self, time: i64) -> i64 {
        self.last_with(time - self.duration) + self.period
    }
}

pub struct Periodic {
    grid: Grid,
    timing: Timing,
    panes: Panes,
    head: Head,
    /// No window with rows in it ends before this.
    due: i64,
}

#[derive(Default, Serialize, Deserialize)]
struct Head {
    watermark: Watermark,
    /// The start of the first window that has not been given.
    floor: Option<i64>,
    held: u64,
}

impl Periodic {
    pub fn new(contents: Arc<Contents>, period: i64, duration: i64, timing: Timing) -> Self {
        Self {
            grid: Grid { period, duration },
            timing,
            panes: Panes::new(contents),
            head: Head::default(),
            due: i64::MIN,
        }
    }

    /// Gives some of the windows that end by `limit`, and says whether there may be more.
    fn close(&mut self, limit: i64, turn: &mut Turn) -> Result<bool> {
        let (grid @ Grid { period, duration }, runs) = (self.grid, self.panes.runs()?);
        let first = runs.after(i64::MIN, 0)?.map(|pane| grid.first_with(pane).max(runs.floor));
        self.due = first.map_or(i64::MAX, |start| start + duration);
        let Some(mut start) = first.filter(|_| self.due <= limit) else { return Ok(false) };
        let limit = runs.after(start, AT_ONCE)?.map_or(limit, |far| far.clamp(self.due, limit));
        let held = runs.range(start..limit)?;
        let (panes, mut bounds, mut rows, mut windows) = (numbers(&held), Vec::new(), Vec::new(), Vec::new());
        let first_from = |time: i64| panes.partition_point(|pane| *pane < time);
        while let Some(pane) = panes.get(first_from(start))
            && let next = start.max(grid.first_with(*pane))
            && next + duration <= limit
            && rows.len() < AT_ONCE
        {
            rows.extend(first_from(next) as u32..first_from(next + duration) as u32);
            windows.resize(rows.len(), bounds.len() as i64);
            bounds.push([next, next + duration]);
            start = next + period;
        }
        runs.forget_before(start);
        self.head.held -= self.panes.rows_in(&held.slice(0, first_from(start)));
        let members = if period == duration {
            held.slice(0, rows.len())
        } else {
            take_record_batch(&held, &UInt32Array::from(rows))?
        };
        self.panes.give(&renumbered(&members, windows)?, &bounds, turn)?;
        let runs = self.panes.settled();
        self.due = runs.after(i64::MIN, 0)?.map_or(i64::MAX, |pane| grid.first_with(pane).max(start) + duration);
        Ok(true)
    }
}

impl Operator for Periodic {
    fn process(&mut self, from: Stream, rows: &Rows, turn: &mut Turn) -> Result<()> {
        let (grid, watermark) = (self.grid, &mut self.head.watermark);
        let (rows, mut times) = match self.timing {
            Timing::Event { patience, passthrough, .. } => {
                let has_closed = |time, mark| time < mark && grid.first_with(time) + grid.duration <= mark;
                let (rows, marks) = watermark
                    .admit(patience, (from, rows), turn, |time, mark| !passthrough && has_closed(time, mark))?;
                let met = numbers(&rows.batch).iter().zip(marks);
                let times =
                    met.map(|(time, mark)| if passthrough && has_closed(*time, mark) { mark } else { *time }).collect();
                (rows, times)
            }
            Timing::Clock { .. } => (rows.clone(), vec![turn.now.max(watermark.at); rows.batch.num_rows()]),
        };
        let Some(earliest) = times.iter().min() else { return Ok(()) };
        self.due = self.due.min(grid.first_with(*earliest) + grid.duration);
        if !matches!(self.timing, Timing::Event { keeps_times: true, .. }) {
            let (length, mut pane) = (greatest_divisor(grid.period as u64, grid.duration as u64) as i64, 0..0);
            for time in &mut times {
                if !pane.contains(time) {
                    let start = *time - time.rem_euclid(length);
                    pane = start..start + length;
                }
                *time = pane.start;
            }
        }
        self.head.held += times.len() as u64;
        self.panes.add(renumbered(&rows.batch, times)?)
    }

    fn advance(&mut self, turn: &mut Turn) -> Result<bool> {
        let (grid, watermark) = (self.grid, &mut self.head.watermark);
        let closes_all = match self.timing {
            Timing::Event { patience, .. } => {
                watermark.advance(patience, turn);
                // Rows that a later run reads must not open the same windows again.
                if let Some(latest) = watermark.latest().filter(|_| turn.has_ended) {
                    watermark.at = watermark.at.max(grid.last_with(latest) + grid.duration);
                }
                turn.has_ended
            }
            Timing::Clock { count_trigger } => {
                watermark.at = watermark.at.max(turn.now);
                turn.has_ended || (self.head.held >= count_trigger && self.due > watermark.at)
            }
        };
        let limit = if closes_all { i64::MAX } else { watermark.at };
        let has_given = self.head.held > 0 && self.due <= limit && self.close(limit, turn)?;
        if self.head.held == 0 {
            self.panes.runs()?.clear();
        }
        let is_full = matches!(self.timing, Timing::Clock { count_trigger } if self.head.held >= count_trigger);
        Ok(is_full || (has_given && self.head.held > 0 && self.due <= limit))
    }

    fn held(&self) -> u64 {
        self.head.held
    }

    fn size(&self) -> usize {
        self.panes.size()
    }

    fn save(&mut self) -> Result<Saved> {
        self.head.floor = Some(self.panes.settled().floor);
        Ok(Saved { head: serde_json::to_value(&self.head)?, shelves: vec![self.panes.save()] })
    }

    fn restore(&mut self, mut saved: Saved) -> Result<()> {
        (self.head, self.due) = (saved.head()?, i64::MIN);
        self.panes.restore(saved.shelf(0), self.head.floor.unwrap_or(i64::MIN))
    }
}
