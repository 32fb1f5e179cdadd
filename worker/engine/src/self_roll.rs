//! When a unit with `rollOn` rolls itself.

use std::time::Instant;

use chrono::{DateTime, Utc};
use weir_crds::{RollOn, Term};

use crate::node::Cut;

pub struct SelfRoll {
    on: RollOn,
    /// A term, and when the schedule ends it.
    scheduled: Option<(u64, Option<DateTime<Utc>>)>,
    /// Since when the reader has had nothing to read.
    idle_since: Option<Instant>,
    arrivals: u64,
}

impl SelfRoll {
    pub fn new(on: RollOn) -> Self {
        Self { on, scheduled: None, idle_since: None, arrivals: 0 }
    }

    pub fn observe(&mut self, arrivals: u64, is_caught_up: bool) {
        let since = self.idle_since.filter(|_| self.arrivals == arrivals);
        (self.idle_since, self.arrivals) = (is_caught_up.then(|| since.unwrap_or_else(Instant::now)), arrivals);
    }

    /// When the open term is to be rolled, as things stand, and how.
    pub fn due(&mut self, term: &Term) -> Option<(Instant, Cut)> {
        let now = Instant::now();
        if self.on.rows.is_some_and(|rows| term.rows_read >= rows) {
            return Some((now, Cut::Soonest));
        }
        if self.scheduled.is_none_or(|(id, _)| id != term.id) {
            self.scheduled =
                Some((term.id, self.on.schedule().and_then(|schedule| schedule.next_after(term.opened_at).ok())));
        }
        let scheduled = self
            .scheduled
            .and_then(|(_, time)| time)
            .map(|time| now + (time - Utc::now()).to_std().unwrap_or_default());
        let idle = self.idle_since.zip(self.on.idle).filter(|_| term.has_input()).map(|(since, idle)| since + idle.0);
        scheduled.into_iter().chain(idle).min().map(|due| (due, Cut::Complete))
    }
}
