//! As-of and interval joins. A row of the first input waits until the watermark has passed all that could match it, so
//! it is given once, with all its matches, and rows come out in the order of their times.

use std::{fmt, sync::Arc, time::Duration};

use anyhow::Result;
use arrow::{
    array::{RecordBatch, UInt32Array},
    compute::take_arrays,
};
use serde::{Deserialize, Serialize};
use weir_crds::Lapse;
use weir_engine::operator::{Operator, Saved, Stream, Turn};
use weir_formats::Rows;

use super::{
    Join, Keys,
    recent::{Match, Recent},
};
use crate::state::{Kept, Keyed, Packed, Patience, Runs, Watermark, numbers, unpack};

/// About how many rows are joined at a time.
const AT_ONCE: usize = 1 << 16;

/// How far from a row's time its matches may be, in nanoseconds.
#[derive(Clone, Copy)]
pub struct Reach {
    pub before: Option<i64>,
    pub after: i64,
    /// And not just the latest.
    pub takes_all: bool,
}

impl fmt::Display for Reach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lapse = |nanos: i64| Lapse(Duration::from_nanos(nanos as u64)).to_string();
        write!(f, "{} before", self.before.map_or("any time".into(), lapse))?;
        if self.takes_all { write!(f, " and {} after", lapse(self.after)) } else { Ok(()) }
    }
}

pub struct Timed {
    join: Arc<Join>,
    reach: Reach,
    patience: Patience,
    sides: [Runs; 2],
    /// Has the second input's rows before `indexed`.
    recent: Recent,
    indexed: i64,
    /// For an as-of join: each key's latest row that `recent` has let go of; and how many there were when last weeded.
    carried: Keyed<Carried>,
    weeded: usize,
    watermark: Watermark,
    /// Rows that are being joined, and the next of them.
    joining: Option<(RecordBatch, Keys, usize)>,
}

#[derive(Default, Serialize, Deserialize)]
struct Carried {
    time: i64,
    row: Vec<u8>,
}

impl Kept for Carried {
    fn heap(&self) -> usize {
        self.row.capacity()
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Head {
    watermark: Watermark,
    floors: Option<[i64; 2]>,
}

impl Timed {
    pub(super) fn new(join: Arc<Join>, reach: Reach, patience: Patience) -> Self {
        let sides = join.sides.clone().map(|schema| Runs::new(schema, None));
        let (recent, carried, weeded, watermark, joining) = Default::default();
        Self { join, reach, patience, sides, recent, indexed: i64::MIN, carried, weeded, watermark, joining }
    }

    /// Gives some of the rows that are being joined.
    fn join_on(&mut self, turn: &mut Turn) -> Result<()> {
        let Some((left, keys, next)) = &mut self.joining else { return Ok(()) };
        let (Reach { before, after, takes_all }, times) = (self.reach, numbers(left));
        let (mut rows, mut matches, mut others) = (Vec::new(), Vec::new(), vec![&[][..]]);
        while let Some(time) = times.get(*next).filter(|_| rows.len() < AT_ONCE) {
            self.recent.reach(time + after);
            let (start, earliest) = (matches.len(), before.map_or(i64::MIN, |before| time - before));
            if let Some(key) = keys.get(*next) {
                let near = self.recent.rows_of(key).take_while(|(_, time)| *time >= earliest);
                matches
                    .extend(near.take(if takes_all { usize::MAX } else { 1 }).map(|(number, _)| Match::Recent(number)));
                matches[start..].reverse();
                if matches.len() == start
                    && let Some(carried) = self.carried.get(key).filter(|carried| carried.time >= earliest)
                {
                    matches.push(Match::Other(others.len()));
                    others.push(&carried.row);
                }
            }
            if matches.len() == start && !self.join.is_inner {
                matches.push(Match::Other(0));
            }
            rows.resize(matches.len(), *next as u32);
            *next += 1;
        }
        let mut columns = take_arrays(self.join.given(left), &UInt32Array::from(rows), None)?;
        columns.extend(self.recent.gather(&matches, &unpack(self.join.right_kinds(), others)?, &self.join)?);
        turn.give(RecordBatch::try_new(self.join.output.clone(), columns)?);
        self.joining.take_if(|(left, _, next)| *next == left.num_rows());
        Ok(())
    }

    /// No row of the first input before `time` is left.
    fn forget(&mut self, time: i64) -> Result<()> {
        let reach = self.reach;
        let (Self { join, carried, recent, .. }, Reach { before, after, takes_all }) = (&mut *self, reach);
        let earliest = before.map_or(i64::MIN, |before| time.saturating_sub(before));
        recent.reach(time.saturating_add(after).saturating_sub(1));
        recent.forget_before(if takes_all { earliest } else { time }, |chunk, keys, mut rows| {
            rows.retain(|row| !takes_all && numbers(chunk)[*row as usize] >= earliest);
            let values =
                Packed::new(rows.len(), &take_arrays(join.given(chunk), &UInt32Array::from(rows.clone()), None)?)?;
            for (row, values) in rows.into_iter().map(|row| row as usize).zip(values.rows()) {
                keys.get(row).into_iter().for_each(|key| {
                    carried.update(key, |carried| {
                        carried.time = numbers(chunk)[row];
                        values.clone_into(&mut carried.row);
                    })
                });
            }
            Ok(())
        })?;
        self.sides[1].forget_before(self.recent.earliest().unwrap_or(self.indexed));
        if before.is_some() && self.carried.len() > 2 * self.weeded + 1024 {
            self.carried.retain(|carried| carried.time >= earliest);
            self.weeded = self.carried.len();
        }
        Ok(())
    }

    /// Has `recent` take the second input's rows before this time.
    fn index(&mut self, limit: i64) -> Result<()> {
        self.recent.push(self.sides[1].range(self.indexed..limit)?, &self.join)?;
        self.indexed = self.indexed.max(limit);
        Ok(())
    }
}

impl Operator for Timed {
    fn process(&mut self, from: Stream, rows: &Rows, turn: &mut Turn) -> Result<()> {
        let (rows, _) = self.watermark.admit(self.patience, (from, rows), turn, |_, _| true)?;
        self.sides[usize::from(from.side)].push(rows.batch)
    }

    fn advance(&mut self, turn: &mut Turn) -> Result<bool> {
        let mark = self.watermark.advance(self.patience, turn);
        let limit = if turn.has_ended { i64::MAX } else { mark.saturating_sub(self.reach.after) };
        if self.joining.is_none() {
            let far = self.sides[0].after(i64::MIN, AT_ONCE)?.map_or(limit, |far| limit.min(far + 1));
            let left = self.sides[0].range(i64::MIN..far)?;
            self.sides[0].forget_before(far);
            self.index(
                numbers(&left).last().filter(|_| turn.has_ended).map_or(mark, |last| last + self.reach.after + 1),
            )?;
            self.joining =
                (left.num_rows() > 0).then(|| self.join.keys_of(&left).map(|keys| (left, keys, 0))).transpose()?;
        }
        self.join_on(turn)?;
        if self.joining.is_some() || self.sides[0].after(i64::MIN, 0)?.is_some_and(|next| next < limit) {
            return Ok(true);
        }
        if turn.has_ended {
            // A later run's rows carry on from the watermark, so whatever was taken up beyond it is put back.
            self.sides[0].clear();
            (self.recent, self.indexed) = (Recent::default(), self.sides[1].floor);
            self.index(mark)?;
        }
        self.forget(mark.saturating_sub(self.reach.after)).map(|()| false)
    }

    fn held(&self) -> u64 {
        self.sides[0].rows() as u64
    }

    fn size(&self) -> usize {
        self.sides.iter().map(Runs::size).sum::<usize>() + self.recent.size() + self.carried.size()
    }

    fn save(&mut self) -> Result<Saved> {
        let head =
            Head { watermark: self.watermark.clone(), floors: Some(self.sides.each_ref().map(|side| side.floor)) };
        let shelves = vec![self.sides[0].save(), self.sides[1].save(), self.carried.save()?];
        Ok(Saved { head: serde_json::to_value(head)?, shelves })
    }

    fn restore(&mut self, mut saved: Saved) -> Result<()> {
        let Head { watermark, floors } = saved.head()?;
        *self = Self {
            watermark,
            carried: Keyed::restored(saved.shelf(2))?,
            ..Self::new(self.join.clone(), self.reach, self.patience)
        };
        let mut sides = self.sides.iter_mut().zip(floors.unwrap_or([i64::MIN; 2])).enumerate();
        sides.try_for_each(|(shelf, (side, floor))| side.restore(saved.shelf(shelf), floor))
    }
}
