//! Windows that go by the number of a key's rows. A global window, and a running total, are ones that never fill.

use std::{collections::VecDeque, sync::Arc};

use anyhow::Result;
use arrow::{array::RecordBatch, compute::filter_record_batch};
use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use weir_engine::operator::{Operator, Saved, Stream, Turn};
use weir_formats::Rows;

use super::{cells::Cells, contents::Contents, greatest_divisor, panes::AT_ONCE};
use crate::state::{Kept, Keyed, Packed, Patience, numbers, renumbered, without_strays};

/// The pane of a row that falls between two windows.
const NO_PANE: i64 = -1;

#[derive(Clone, Copy)]
pub struct Counting {
    pub size: u64,
    pub frequency: u64,
    /// Bounds are times, and not the numbers of rows.
    pub has_times: bool,
    /// A window is given after each batch that adds to it, and stays open.
    pub reports: bool,
}

pub struct Counted {
    counting: Counting,
    keys: Keyed<Count>,
    cells: Cells,
    head: Head,
    /// No checkpoint falls while there are any.
    waiting: VecDeque<RecordBatch>,
}

#[derive(Default, Serialize, Deserialize)]
struct Head {
    next_pane: i64,
    held: u64,
}

#[derive(Default, Serialize, Deserialize)]
struct Count {
    /// The key's rows; those before its windows last began afresh; and those up to the end of its last window.
    rows: u64,
    base: u64,
    given: u64,
    /// Those of its earliest open window.
    panes: VecDeque<Pane>,
}

#[derive(Serialize, Deserialize)]
struct Pane {
    number: i64,
    first_row: u64,
    rows: u64,
    bounds: [i64; 2],
}

impl Kept for Count {
    fn heap(&self) -> usize {
        self.panes.capacity() * size_of::<Pane>()
    }
}

impl Count {
    fn window(&mut self) -> (Vec<i64>, [i64; 2]) {
        let widen = |[low, high]: [i64; 2], pane: &Pane| [low.min(pane.bounds[0]), high.max(pane.bounds[1])];
        self.given = self.rows;
        (self.panes.iter().map(|pane| pane.number).collect(), self.panes.iter().fold([i64::MAX, i64::MIN], widen))
    }
}

impl Counted {
    pub fn new(contents: Arc<Contents>, counting: Counting) -> Self {
        Self {
            counting,
            keys: Keyed::default(),
            cells: Cells::new(contents),
            head: Head::default(),
            waiting: VecDeque::new(),
        }
    }

    /// Puts waiting rows in their panes, but only so many that the windows which they close are not too many at once.
    fn place_some(&mut self) -> Result<()> {
        let Self { counting: Counting { size, frequency, has_times, reports }, keys, cells, head, waiting } = self;
        let (size, frequency, length) = (*size, *frequency, greatest_divisor(*size, *frequency));
        let Some(mut rows) = waiting.pop_front() else { return Ok(()) };
        let most = (4 * AT_ONCE).div_ceil((size / length) as usize);
        if rows.num_rows() > most && !*reports {
            waiting.push_front(rows.slice(most, rows.num_rows() - most));
            rows = rows.slice(0, most);
        }
        let packed = Packed::new(rows.num_rows(), &rows.columns()[1..=cells.panes.contents.keys])?;
        let place = |(key, time): (&[u8], &i64)| {
            keys.update(key, |count| {
                let (row, bounds) = (
                    count.rows - count.base,
                    if *has_times { [*time; 2] } else { [0, 1].map(|it| count.rows as i64 + it) },
                );
                count.rows += 1;
                if row % frequency >= size {
                    return NO_PANE;
                } else if row % length == 0 {
                    count.panes.reserve_exact(usize::from(count.panes.is_empty()));
                    count.panes.push_back(Pane { number: head.next_pane, first_row: row, rows: 0, bounds });
                    head.next_pane += 1;
                }
                let Some(pane) = count.panes.back_mut() else { return NO_PANE };
                (pane.rows, pane.bounds) =
                    (pane.rows + 1, [pane.bounds[0].min(bounds[0]), pane.bounds[1].max(bounds[1])]);
                head.held += u64::from(!*reports);
                let number = pane.number;
                if let Some(start) = (row + 1).checked_sub(size).filter(|start| start % frequency == 0) {
                    cells.due.push_back(count.window());
                    while let Some(spent) = count.panes.pop_front_if(|pane| pane.first_row < start + frequency) {
                        head.held -= spent.rows;
                    }
                }
                number
            })
        };
        let panes: Vec<_> = packed.rows().zip(numbers(&rows)).map(place).collect();
        if *reports {
            let mut seen = HashSet::default();
            cells.due.extend(panes.iter().filter(|pane| seen.insert(**pane)).map(|pane| (vec![*pane], [0, 0])));
        }
        let kept = panes.iter().map(|pane| Some(*pane != NO_PANE)).collect();
        cells.panes.add(filter_record_batch(&renumbered(&rows, panes)?, &kept)?)
    }
}

impl Operator for Counted {
    fn process(&mut self, _: Stream, rows: &Rows, turn: &mut Turn) -> Result<()> {
        self.waiting.push_back(without_strays(rows, Patience::default(), turn)?.batch);
        Ok(())
    }

    fn advance(&mut self, turn: &mut Turn) -> Result<bool> {
        while self.cells.due.is_empty() && !self.waiting.is_empty() {
            self.place_some()?;
        }
        if turn.has_ended && self.waiting.is_empty() && self.head.held > 0 {
            let mut partial = Vec::new();
            self.keys.update_all(|count| {
                partial.extend((count.given < count.rows && !count.panes.is_empty()).then(|| count.window()));
                (count.base, count.panes) = (count.rows, VecDeque::new());
            });
            partial.sort();
            self.cells.due.extend(partial);
            self.head.held = 0;
        }
        let has_more = self.cells.give(turn)? || !self.waiting.is_empty();
        let open = || self.keys.iter().flat_map(|(_, count)| &count.panes).map(|pane| pane.number);
        self.cells.sweep(self.keys.len(), open).map(|()| has_more)
    }

    fn held(&self) -> u64 {
        self.head.held
    }

    fn size(&self) -> usize {
        self.keys.size() + self.cells.panes.size()
    }

    fn save(&mut self) -> Result<Saved> {
        Ok(Saved { head: serde_json::to_value(&self.head)?, shelves: vec![self.keys.save()?, self.cells.panes.save()] })
    }

    fn restore(&mut self, mut saved: Saved) -> Result<()> {
        (self.head, self.keys) = (saved.head()?, Keyed::restored(saved.shelf(0))?);
        self.cells.panes.restore(saved.shelf(1), i64::MIN)
    }
}
