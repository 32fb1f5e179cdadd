//! Panes for windows that each key closes by itself. Each pane has a number that is never used again.

use std::{collections::VecDeque, sync::Arc};

use anyhow::Result;
use foldhash::HashSet;
use weir_engine::operator::Turn;

use super::{
    contents::Contents,
    panes::{AT_ONCE, Panes},
};

pub struct Cells {
    pub panes: Panes,
    /// The windows that have closed: their panes, and their bounds.
    pub due: VecDeque<(Vec<i64>, [i64; 2])>,
    /// How much was left by the last sweep.
    swept: usize,
}

impl Cells {
    pub fn new(contents: Arc<Contents>) -> Self {
        Self { panes: Panes::new(contents), due: VecDeque::new(), swept: 0 }
    }

    /// Gives some of the windows that are due, and says whether there are more.
    pub fn give(&mut self, turn: &mut Turn) -> Result<bool> {
        let (mut pairs, mut bounds) = (Vec::new(), Vec::new());
        // A pane of rows may have many, and so is taken with fewer others.
        let most = if self.panes.contents.aggregation.is_some() { AT_ONCE } else { AT_ONCE / 64 };
        while pairs.len() < most
            && let Some((panes, window)) = self.due.pop_front()
        {
            pairs.extend(panes.into_iter().map(|pane| (pane, bounds.len() as i64)));
            bounds.push(window);
        }
        if !pairs.is_empty() {
            let held = self.panes.runs()?.pick(pairs.into_iter())?;
            self.panes.give(&held, &bounds, turn)?;
        }
        Ok(!self.due.is_empty())
    }

    /// Drops the panes that are not open, if there has been time for many to close. Finding them takes `keys` steps.
    pub fn sweep<I: Iterator<Item = i64>>(&mut self, keys: usize, open: impl FnOnce() -> I) -> Result<()> {
        if self.due.is_empty() && self.panes.settled().rows() > 2 * self.swept + keys + 1024 {
            let (open, runs) = (open().collect::<HashSet<_>>(), self.panes.runs()?);
            runs.retain(|pane| open.contains(&pane))?;
            self.swept = runs.rows();
        }
        Ok(())
    }
}
