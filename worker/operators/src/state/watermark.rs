//! How far time has come, by the times in the rows.
//!
//! Each stream has a clock, which is the latest time that it has shown. A row is judged by its own stream's clock as it
//! stood just before that row, so neither the size of a batch nor the pace of another stream decides what is late.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::Result;
use arrow::array::Array;
use serde::{Deserialize, Serialize};
use weir_engine::{
    node::Standing,
    operator::{Stream, Turn},
};
use weir_formats::Rows;

use super::numbers;

const DAY: i64 = 86_400_000_000_000;
/// A time is doubted if it is a day ahead of both the stream and the present, or a year ahead of the stream. Such
/// times move a clock only when this many have come in a row.
const CONVINCING: u32 = 1000;

#[derive(Clone, Copy, Default)]
pub struct Patience {
    pub lateness: i64,
    pub idle_after: i64,
    /// How far from a row's time its operator must be able to count.
    pub reach: i64,
}

impl Patience {
    pub fn new(lateness: Duration, idle_after: Duration, reach: Duration) -> Self {
        let [lateness, idle_after, reach] = [lateness, idle_after, reach].map(|it| it.as_nanos() as i64);
        Self { lateness, idle_after, reach }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Watermark {
    /// No row before this is taken any more.
    pub at: i64,
    clocks: Vec<(Stream, Clock)>,
    /// When each stream last gave rows, and when rows last came after a silence.
    #[serde(skip)]
    heard: BTreeMap<Stream, i64>,
    #[serde(skip)]
    woke: Option<i64>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Clock {
    time: Option<i64>,
    /// The doubted times in a row: how many, and the earliest.
    doubts: Option<(u32, i64)>,
}

impl Default for Watermark {
    fn default() -> Self {
        Self { at: i64::MIN, clocks: Vec::new(), heard: BTreeMap::new(), woke: None }
    }
}

impl Clock {
    #[inline]
    fn show(&mut self, time: i64, now: i64) {
        let bound = match self.time {
            Some(known) => known.max(now).saturating_add(DAY).min(known.saturating_add(366 * DAY)),
            None => now.saturating_add(DAY),
        };
        let (count, earliest) = self.doubts.take().unwrap_or((0, time));
        if time <= bound {
            self.time = self.time.max(Some(time));
        } else if count + 1 < CONVINCING {
            self.doubts = Some((count + 1, earliest.min(time)));
        } else {
            self.time = Some(earliest.min(time));
        }
    }
}

impl Watermark {
    /// The rows that are in time, and the watermark that each met. Their times are their first column. `is_late` is
    /// asked of a time that is behind its watermark, and of that watermark.
    pub fn admit(
        &mut self,
        patience: Patience,
        (from, rows): (Stream, &Rows),
        turn: &mut Turn,
        is_late: impl Fn(i64, i64) -> bool,
    ) -> Result<(Rows, Vec<i64>)> {
        let rows = without_strays(rows, patience, turn)?;
        if self.heard.values().all(|heard| turn.now - heard >= patience.idle_after) {
            self.woke = Some(turn.now);
        }
        self.heard.insert(from, turn.now);
        let place = self.clocks.binary_search_by_key(&from, |(stream, _)| *stream).unwrap_or_else(|place| {
            self.clocks.insert(place, (from, Clock::default()));
            place
        });
        let (mut clock, mut marks, mut late) =
            (self.clocks[place].1, Vec::with_capacity(rows.batch.num_rows()), Vec::new());
        let mut reason: Option<(i64, Arc<str>)> = None;
        for (row, time) in numbers(&rows.batch).iter().enumerate() {
            let mark = self.at.max(clock.time.unwrap_or(i64::MIN).saturating_sub(patience.lateness));
            if *time < mark && is_late(*time, mark) {
                reason.take_if(|(known, _)| *known != mark);
                late.push((row, reason.get_or_insert_with(|| (mark, late_for(mark))).1.clone()));
            } else {
                marks.push(mark);
            }
            clock.show(*time, turn.now);
        }
        self.clocks[place].1 = clock;
        let sorted = rows.refuse(late)?;
        turn.late.extend(sorted.bad);
        Ok((sorted.rows, marks))
    }

    /// The latest time that any stream has shown, short of those that are doubted.
    pub fn latest(&self) -> Option<i64> {
        self.clocks.iter().filter_map(|(_, clock)| clock.time).max()
    }

    /// Moves it up to the slowest stream that is worth waiting for.
    pub fn advance(&mut self, patience: Patience, turn: &mut Turn) -> i64 {
        let woke = *self.woke.get_or_insert(turn.now);
        let time_of = |stream: &Stream| {
            self.clocks
                .binary_search_by_key(stream, |(known, _)| *known)
                .ok()
                .and_then(|place| self.clocks[place].1.time)
        };
        let is_awaited = |(stream, standing): &&(Stream, Standing)| {
            let is_idle =
                turn.now - self.heard.get(stream).map_or(woke, |heard| woke.max(*heard)) >= patience.idle_after;
            // A reader cannot be held up for one of its own partitions, so that wait could fill the memory.
            let is_outrun = || {
                turn.is_pressed
                    && turn.streams.iter().any(|(it, own)| it.inlet == stream.inlet && *own == Standing::Behind)
            };
            *standing < Standing::CaughtUp || (*standing == Standing::CaughtUp && !is_idle && !is_outrun())
        };
        let slowest =
            turn.streams.iter().filter(is_awaited).min_by_key(|(stream, standing)| (time_of(stream), *standing));
        let time = slowest.map_or_else(|| self.latest(), |(stream, _)| time_of(stream));
        turn.slowest = slowest.filter(|(_, it)| *it == Standing::Behind || turn.is_pressed).map(|(stream, _)| *stream);
        self.at = self.at.max(time.unwrap_or(i64::MIN).saturating_sub(patience.lateness));
        self.at
    }
}

fn late_for(mark: i64) -> Arc<str> {
    let mark = chrono::DateTime::from_timestamp_nanos(mark).to_rfc3339_opts(chrono::SecondsFormat::AutoSi, true);
    format!("is late: the watermark had reached {mark}").into()
}

/// A row with no time, or with one so extreme that it cannot be counted from, is a bad record.
pub fn without_strays(rows: &Rows, Patience { reach, .. }: Patience, turn: &mut Turn) -> Result<Rows> {
    let (column, range) = (rows.batch.column(0), i64::MIN + 2 * reach + 1..i64::MAX - 2 * reach);
    let (nulls, name) = (column.nulls(), rows.batch.schema_ref().field(0).name());
    let strays = numbers(&rows.batch).iter().enumerate().filter_map(|(row, time)| match nulls {
        Some(nulls) if nulls.is_null(row) => Some((row, format!("has no time {name}").into())),
        _ => (!range.contains(time)).then(|| (row, format!("has a time {name} that is out of range").into())),
    });
    turn.refuse(rows, strays.collect())
}
