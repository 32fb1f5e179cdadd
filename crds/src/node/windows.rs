use crate::{Interval, Lapse};

macro_rules! window {
    ($name:ident { $($own:tt)* }) => {
        grouped!($name {
            $($own)*
            /// SQL aggregates, such as `max(price) AS high`. With none, each window's rows are passed on as one batch.
            #[serde(default, skip_serializing_if = "Vec::is_empty")]
            pub aggregates: Vec<String>,
        });
    };
}

/// Declares a window that goes by the times in its rows.
macro_rules! event_window {
    ($name:ident { $($own:tt)* }) => {
        window!($name {
            /// The column of times.
            pub time_column: String,
            /// How far out of order rows may be.
            #[serde(default)]
            pub lateness: Lapse,
            /// How long a partition that is caught up is waited for.
            #[serde(default = "Interval::five_seconds")]
            pub idle_after: Interval,
            $($own)*
        });
    };
}

macro_rules! periodic_window {
    ($name:ident { $($own:tt)* }) => {
        event_window!($name {
            /// The time from one window's start to the next one's. They are counted from 1970, in UTC.
            pub period: Interval,
            /// Take a window's rows in the order of their times, and not as they came.
            #[serde(default)]
            pub sort: bool,
            /// Put late rows in the earliest window that is open, and not in `_rejected`.
            #[serde(default)]
            pub passthrough: bool,
            $($own)*
        });
    };
}

periodic_window!(TumblingWindow {});

periodic_window!(SlidingWindow {
    /// Each window's length: from `period` to 10,000 times that.
    pub duration: Interval,
});

event_window!(SessionWindow {
    /// A session ends when its group has had no row for this long.
    pub gap: Interval,
});

window!(CountWindow {
    /// How many of a group's rows a window has.
    pub size: u64,
    /// How many rows there are from one window's start to the next one's. The default is `size`.
    pub frequency: Option<u64>,
    /// Makes a window's bounds its earliest and latest time. Without it they count the group's rows, from 0.
    pub time_column: Option<String>,
});

window!(TimerWindow {
    /// Each window's length, by the worker's clock.
    pub period: Interval,
    /// Also give what a window has so far, whenever that comes to this many rows.
    pub count_trigger: Option<u64>,
});

window!(GlobalWindow {
    /// Also close a group's window whenever it has this many rows.
    pub count_trigger: Option<u64>,
    /// As for `countWindow`.
    pub time_column: Option<String>,
});
