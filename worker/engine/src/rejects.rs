//! What happens to bad records.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray};
use weir_crds::{Failure, MaxRejected, Term, rejected_table};
use weir_formats::{BadRecord, arrow_schema};

use crate::UnitName;

/// With no `maxRejected`, a term may reject this many rows or this share of them, whichever is more.
const DEFAULT_ROWS: u64 = 1000;
const DEFAULT_PERCENT: f64 = 1.0;

#[derive(Clone, Copy, Debug)]
pub struct RejectPolicy {
    /// The number of the output that writes [`rejected_table`].
    pub output: usize,
    pub limit: Option<MaxRejected>,
}

/// Rows for [`rejected_table`].
pub(crate) fn as_batch(bad: &[(Arc<str>, BadRecord)], unit: &UnitName, term: u64) -> Result<RecordBatch, Failure> {
    fn texts<T: AsRef<str>>(values: impl Iterator<Item = Option<T>>) -> ArrayRef {
        Arc::new(values.collect::<StringArray>())
    }
    let records = || bad.iter().map(|(_, record)| record);
    let now = TimestampMicrosecondArray::from_value(chrono::Utc::now().timestamp_micros(), bad.len());
    let columns = vec![
        Arc::new(now.with_timezone("UTC")) as ArrayRef,
        texts(records().map(|_| Some(&unit.pipeline))),
        texts(records().map(|_| Some(&unit.unit))),
        Arc::new(Int64Array::from_value(term as i64, bad.len())),
        texts(bad.iter().map(|(node, _)| Some(node))),
        texts(records().map(|record| Some(&record.source))),
        Arc::new(records().map(|record| record.line as i64).collect::<Int64Array>()),
        texts(records().map(|record| record.cell.as_ref().map(|(column, _)| column))),
        texts(records().map(|record| record.cell.as_ref().map(|(_, value)| value))),
        texts(records().map(|record| Some(&record.reason))),
        texts(records().map(|record| Some(escape_invalid(&record.raw)))),
    ];
    RecordBatch::try_new(arrow_schema(&rejected_table().columns), columns).map_err(Failure::fault)
}

/// Keeps bytes that are not UTF-8 as `\xNN`.
fn escape_invalid(raw: &[u8]) -> String {
    raw.utf8_chunks().map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
}

impl RejectPolicy {
    /// How the term is over its limit, if it is. Until it ends, a share is not held against a few early rejects.
    pub(crate) fn excess(&self, term: &Term, is_ending: bool) -> Option<String> {
        let share = |percent: f64| (term.rows_read as f64 * percent / 100.0) as u64;
        let allowed = match self.limit {
            None => share(DEFAULT_PERCENT).max(DEFAULT_ROWS),
            Some(MaxRejected::Rows(rows)) => rows,
            Some(MaxRejected::Percent(percent)) => share(percent).max(if is_ending { 0 } else { DEFAULT_ROWS }),
        };
        let Term { id, rows_rejected, rows_read, .. } = term;
        (*rows_rejected > allowed).then(|| {
            format!("term {id} has {rows_rejected} bad records in {rows_read}, and maxRejected allows {allowed}")
        })
    }
}
