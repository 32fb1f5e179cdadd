//! Windows. Rows are gathered in panes, and a window is some of those; each kind only says which pane a row is in, and
//! when a window closes.

mod cells;
mod contents;
mod counted;
mod panes;
mod periodic;
mod session;

use std::time::Duration;

pub use contents::Shape;
use weir_crds::{
    Diagnostic, Interval,
    node::{Aggregates, CountWindow, GlobalWindow, SessionWindow, SlidingWindow, TimerWindow, TumblingWindow},
};

use self::{
    contents::Bounds,
    counted::{Counted, Counting},
    periodic::{Periodic, Timing},
    session::Sessions,
};
use crate::{
    Input, Planned,
    planned::{some, within},
    state::Patience,
};

const MAX_OVERLAP: u32 = 10_000;
/// A window of this size never fills.
const ENDLESS: u64 = u64::MAX;

fn nanos(Interval(length): Interval) -> i64 {
    length.as_nanos() as i64
}

fn greatest_divisor(one: u64, other: u64) -> u64 {
    if other == 0 { one } else { greatest_divisor(other, one % other) }
}

pub fn tumbling(options: &TumblingWindow, input: &Input) -> Result<Planned, Diagnostic> {
    let TumblingWindow { time_column, lateness, idle_after, period, sort, passthrough, aggregates, group_by } =
        options.clone();
    sliding(
        &SlidingWindow {
            time_column,
            lateness,
            idle_after,
            period,
            sort,
            passthrough,
            aggregates,
            group_by,
            duration: period,
        },
        input,
    )
}

pub fn sliding(options: &SlidingWindow, input: &Input) -> Result<Planned, Diagnostic> {
    let SlidingWindow { period, duration, sort, passthrough, .. } = *options;
    if !(period.0..=period.0 * MAX_OVERLAP).contains(&duration.0) {
        return Err(Diagnostic::new("duration", format!("must be from `period` to {MAX_OVERLAP} times that")));
    }
    let mut shape = Shape::new(input, &options.group_by, Bounds::of(input, Some(&options.time_column))?)?;
    shape.aggregate(&options.aggregates, sort)?;
    let patience = Patience::new(options.lateness.0, options.idle_after.0, duration.0);
    let timing = Timing::Event { patience, passthrough, keeps_times: sort && options.aggregates.is_empty() };
    let what = format!("windows of {duration} every {period}");
    shape.plan(what, true, move |contents| Periodic::new(contents, nanos(period), nanos(duration), timing))
}

pub fn timer(options: &TimerWindow, input: &Input) -> Result<Planned, Diagnostic> {
    let mut shape = Shape::new(input, &options.group_by, Bounds::Clock)?;
    shape.aggregate(&options.aggregates, false)?;
    let count_trigger = within("countTrigger", options.count_trigger.unwrap_or(ENDLESS), 1..=ENDLESS)?;
    let (what, period) = (format!("timed windows of {}", options.period), nanos(options.period));
    shape.plan(what, false, move |contents| Periodic::new(contents, period, period, Timing::Clock { count_trigger }))
}

pub fn session(options: &SessionWindow, input: &Input) -> Result<Planned, Diagnostic> {
    let mut shape = Shape::new(input, &options.group_by, Bounds::of(input, Some(&options.time_column))?)?;
    shape.aggregate(&options.aggregates, false)?;
    let gap: Duration = options.gap.0;
    let patience = Patience::new(options.lateness.0, options.idle_after.0, gap);
    shape
        .plan(format!("sessions with gaps of {}", options.gap), true, move |contents| Sessions::new(contents, patience))
}

pub fn count(options: &CountWindow, input: &Input) -> Result<Planned, Diagnostic> {
    let size = within("size", options.size, 1..=u32::MAX.into())?;
    let frequency =
        within("frequency", options.frequency.unwrap_or(size), size.div_ceil(MAX_OVERLAP.into())..=u32::MAX.into())?;
    let mut shape = Shape::new(input, &options.group_by, Bounds::of(input, options.time_column.as_ref())?)?;
    shape.aggregate(&options.aggregates, false)?;
    shape.counted(size, frequency)
}

pub fn global(options: &GlobalWindow, input: &Input) -> Result<Planned, Diagnostic> {
    let size = within("countTrigger", options.count_trigger.unwrap_or(ENDLESS), 1..=ENDLESS)?;
    if size == ENDLESS && !input.is_bounded {
        return Err(Diagnostic::new("", "would never close: give it `countTrigger`, or its unit `statePerTerm`"));
    }
    let mut shape = Shape::new(input, &options.group_by, Bounds::of(input, options.time_column.as_ref())?)?;
    shape.aggregate(&options.aggregates, false)?;
    shape.counted(size, size)
}

pub fn accumulate(options: &Aggregates, input: &Input) -> Result<Planned, Diagnostic> {
    let mut shape = Shape::new(input, &options.group_by, Bounds::None)?;
    shape.aggregate(some("aggregates", &options.aggregates)?, false)?;
    shape.so_far()
}

pub fn reduce(options: &Aggregates, input: &Input) -> Result<Planned, Diagnostic> {
    let mut shape = Shape::of_batches(input, &options.group_by)?;
    shape.aggregate(some("aggregates", &options.aggregates)?, false)?;
    shape.each_batch()
}

impl Shape<'_> {
    fn counted(self, size: u64, frequency: u64) -> Result<Planned, Diagnostic> {
        let what =
            if size == ENDLESS { "one window".into() } else { format!("windows of {size} rows every {frequency}") };
        let counting = Counting { size, frequency, has_times: matches!(self.bounds, Bounds::Time(_)), reports: false };
        self.plan(what, false, move |contents| Counted::new(contents, counting))
    }

    /// One result for each group, when the input ends.
    pub fn in_all(self) -> Result<Planned, Diagnostic> {
        self.counted(ENDLESS, ENDLESS)
    }

    /// A result for each of a batch's groups, of all their rows so far.
    pub fn so_far(self) -> Result<Planned, Diagnostic> {
        let counting = Counting { size: ENDLESS, frequency: ENDLESS, has_times: false, reports: true };
        self.plan("running results".into(), false, move |contents| Counted::new(contents, counting))
    }
}
