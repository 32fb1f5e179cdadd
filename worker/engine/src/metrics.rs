use std::sync::LazyLock;

use prometheus::{
    Histogram, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, core::Collector, histogram_opts, opts,
};

use weir_ledger::Tally;

use crate::UnitName;

const LABELS: [&str; 3] = ["namespace", "pipeline", "unit"];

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
        macro_rules! series {
            ($family:ident, $options:expr) => {{
                static FAMILY: LazyLock<$family> = LazyLock::new(|| registered($family::new($options, &LABELS)));
                FAMILY.with_label_values(&[namespace, pipeline, unit])
            }};
        }
        Self {
            bytes_read: series!(IntCounterVec, opts!("weir_bytes_read_total", "Bytes of records read.")),
            rows_read: series!(IntCounterVec, opts!("weir_rows_read_total", "Records decoded, good or bad.")),
            rows_written: series!(IntCounterVec, opts!("weir_rows_written_total", "Rows handed to writers.")),
            rows_rejected: series!(IntCounterVec, opts!("weir_rows_rejected_total", "Records sent to _rejected.")),
            rows_late: series!(IntCounterVec, opts!("weir_rows_late_total", "Rows that came behind a watermark.")),
            state_bytes: series!(IntGaugeVec, opts!("weir_state_bytes", "The memory that operators' state takes.")),
            pause_seconds: series!(
                HistogramVec,
                histogram_opts!("weir_checkpoint_pause_seconds", "Time for which a checkpoint holds up the rows.")
            ),
            tombstones: series!(IntCounterVec, opts!("weir_tombstones_total", "Messages with no value.")),
            lag: series!(IntGaugeVec, opts!("weir_lag_messages", "Offsets of the unit's topic that are not yet read.")),
            failures: series!(IntCounterVec, opts!("weir_unit_failures_total", "Times that the unit had to stop.")),
            running: series!(IntGaugeVec, opts!("weir_unit_running", "1 while the unit's phase is Running.")),
            current_term: series!(IntGaugeVec, opts!("weir_unit_current_term", "The number of the open term.")),
            checkpoint_seconds: series!(
                HistogramVec,
                histogram_opts!("weir_checkpoint_seconds", "Time to flush, log and publish a checkpoint.")
            ),
        }
    }
}
