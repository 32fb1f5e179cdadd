use std::sync::LazyLock;

use prometheus::{
    Counter, CounterVec, Histogram, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, core::Collector,
    histogram_opts, opts,
};

use weir_ledger::Tally;

use crate::UnitName;

const LABELS: [&str; 3] = ["namespace", "pipeline", "unit"];

const ROLL_BUCKETS: [f64; 12] = [0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 15.0, 60.0, 300.0, 900.0, 3600.0];
const NODE_LABELS: [&str; 4] = ["namespace", "pipeline", "unit", "node"];

macro_rules! series {
    ($family:ident, $options:expr, $labels:expr, $values:expr) => {{
        static FAMILY: LazyLock<$family> = LazyLock::new(|| registered($family::new($options, &$labels)));
        FAMILY.with_label_values(&$values)
    }};
}

pub fn count_node(UnitName { namespace, pipeline, unit }: &UnitName, node: &str, rows: usize, bytes: usize) {
    let values = [namespace, pipeline, unit, node];
    series!(IntCounterVec, opts!("weir_node_rows_total", "Rows that a node gave or wrote."), NODE_LABELS, values)
        .inc_by(rows as u64);
    series!(IntCounterVec, opts!("weir_node_bytes_total", "Their size in memory."), NODE_LABELS, values)
        .inc_by(bytes as u64);
}

pub fn backpressure(UnitName { namespace, pipeline, unit }: &UnitName, reader: &str) -> Counter {
    series!(
        CounterVec,
        opts!("weir_backpressure_seconds_total", "Time for which a reader waited for the nodes after it."),
        NODE_LABELS,
        [namespace, pipeline, unit, reader]
    )
}

/// One unit's series, in the process's default registry.
pub struct Metrics {
    bytes_read: IntCounter,
    rows_read: IntCounter,
    rows_written: IntCounter,
    rows_rejected: IntCounter,
    rows_late: IntCounter,
    tombstones: IntCounter,
    pub state_bytes: IntGauge,
    pub lag: IntGauge,
    pub backlog_bytes: IntGauge,
    pub roll_seconds: Histogram,
    pub failures: IntCounter,
    pub running: IntGauge,
    pub current_term: IntGauge,
    pub checkpoint_seconds: Histogram,
    pub pause_seconds: Histogram,
}

fn registered<C: Collector + Clone + 'static>(family: prometheus::Result<C>) -> C {
    let family = family.expect("the metric's name is a valid constant");
    prometheus::register(Box::new(family.clone())).expect("each metric is registered once");
    family
}

impl Metrics {
    pub fn count(&self, tally: &Tally) {
        self.bytes_read.inc_by(tally.bytes_read);
        self.rows_read.inc_by(tally.rows_read);
        self.rows_written.inc_by(tally.rows_written);
        self.rows_rejected.inc_by(tally.rows_rejected);
        self.rows_late.inc_by(tally.rows_late);
        self.tombstones.inc_by(tally.tombstones);
    }

    pub fn of(UnitName { namespace, pipeline, unit }: &UnitName) -> Self {
        macro_rules! own {
            ($family:ident, $options:expr) => {
                series!($family, $options, LABELS, [namespace, pipeline, unit])
            };
        }
        Self {
            bytes_read: own!(IntCounterVec, opts!("weir_bytes_read_total", "Bytes of records read.")),
            rows_read: own!(IntCounterVec, opts!("weir_rows_read_total", "Records decoded, good or bad.")),
            rows_written: own!(IntCounterVec, opts!("weir_rows_written_total", "Rows handed to writers.")),
            rows_rejected: own!(IntCounterVec, opts!("weir_rows_rejected_total", "Records sent to _rejected.")),
            rows_late: own!(IntCounterVec, opts!("weir_rows_late_total", "Rows that came behind a watermark.")),
            state_bytes: own!(IntGaugeVec, opts!("weir_state_bytes", "The memory that operators' state takes.")),
            pause_seconds: own!(
                HistogramVec,
                histogram_opts!("weir_checkpoint_pause_seconds", "Time for which a checkpoint holds up the rows.")
            ),
            tombstones: own!(IntCounterVec, opts!("weir_tombstones_total", "Messages with no value.")),
            lag: own!(IntGaugeVec, opts!("weir_lag_messages", "Offsets of the unit's topic that are not yet read.")),
            backlog_bytes: own!(IntGaugeVec, opts!("weir_backlog_bytes", "Input that is found and not yet read.")),
            roll_seconds: own!(
                HistogramVec,
                histogram_opts!("weir_roll_seconds", "Time from a roll to its finished term.", ROLL_BUCKETS.into())
            ),
            failures: own!(IntCounterVec, opts!("weir_unit_failures_total", "Times that the unit had to stop.")),
            running: own!(IntGaugeVec, opts!("weir_unit_running", "1 while the unit's phase is Running.")),
            current_term: own!(IntGaugeVec, opts!("weir_unit_current_term", "The number of the open term.")),
            checkpoint_seconds: own!(
                HistogramVec,
                histogram_opts!("weir_checkpoint_seconds", "Time to flush, log and publish a checkpoint.")
            ),
        }
    }
}
