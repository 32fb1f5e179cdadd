//! Rows that remember where they came from, so that a value that fails in any node can be named.

use std::{fmt, sync::Arc};

use arrow::{
    array::{Array, BooleanArray, RecordBatch},
    compute::filter_record_batch,
    error::ArrowError,
};
use bytes::Bytes;

use crate::{message::Messages, value::Span};

/// Whole records from one source.
#[derive(Clone, Debug)]
pub struct Chunk {
    pub source: Arc<str>,
    /// The line on which `bytes` starts, from 1.
    pub first_line: u64,
    /// How many lines end within `bytes`.
    pub lines: usize,
    pub bytes: Bytes,
    /// The source ends with it.
    pub is_last: bool,
}

#[derive(Clone, Debug)]
pub struct Rows {
    pub batch: RecordBatch,
    pub(crate) origin: Origin,
    /// Each row's record: its bytes within a chunk, or its place within a batch.
    pub(crate) records: Arc<Vec<Span>>,
}

#[derive(Clone)]
pub(crate) enum Origin {
    Text(Chunk),
    /// Text in which a lone CR ends no line.
    Lines(Chunk),
    /// Binary records, and where each starts. Their numbers stand in for lines.
    Records(Chunk, Arc<[u32]>),
    Messages(Arc<Messages>),
    /// Rows that were never text. Their numbers stand in for lines, and their JSON for raw records.
    Numbered {
        source: Arc<str>,
        first_row: u64,
        raw: Arc<dyn Fn(usize) -> Vec<u8> + Send + Sync>,
    },
}

impl fmt::Debug for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Origin").finish_non_exhaustive()
    }
}

/// What a node made of its input: every record is in one part or the other.
#[derive(Debug)]
pub struct Decoded {
    pub rows: Rows,
    /// In the order of their lines.
    pub bad: Vec<BadRecord>,
    /// Columns that the records had, and nothing takes.
    pub ignored: Vec<String>,
}

impl From<Rows> for Decoded {
    fn from(rows: Rows) -> Self {
        Self { rows, bad: Vec::new(), ignored: Vec::new() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BadRecord {
    pub source: Arc<str>,
    /// What `line` counts: lines, records or offsets.
    pub counted: &'static str,
    pub line: u64,
    /// The column and the value, unless the record is at fault as a whole.
    pub cell: Option<(Arc<str>, String)>,
    pub reason: Arc<str>,
    pub raw: Bytes,
}

/// A bad record, before its line is known.
pub(crate) struct Flaw {
    pub record: Span,
    pub cell: Option<(Arc<str>, String)>,
    pub reason: Arc<str>,
}

impl Rows {
    /// `first_row` counts from 1.
    pub fn of_batch(batch: RecordBatch, source: Arc<str>, first_row: u64) -> Self {
        let records = Arc::new((0..batch.num_rows()).map(|row| Span::new(row, row + 1)).collect());
        let whole = batch.clone();
        let raw = Arc::new(move |row| {
            // Not every Arrow type has a JSON form.
            let row = whole.slice(row, 1);
            let json = crate::answer::json_lines(&row).unwrap_or_else(|_| format!("{:?}", row.columns()).into());
            json.trim_ascii_end().into()
        });
        Self { batch, origin: Origin::Numbered { source, first_row, raw }, records }
    }

    /// The same rows, with other columns.
    pub fn with_batch(&self, batch: RecordBatch) -> Self {
        Self { batch, ..self.clone() }
    }

    /// The rows for which `kept` is true.
    pub fn filter(&self, kept: &BooleanArray) -> Result<Self, ArrowError> {
        let chosen = kept.nulls().map_or(kept.values().clone(), |nulls| kept.values() & nulls.inner());
        let records = chosen.set_indices().filter_map(|row| self.records.get(row).copied());
        let (batch, records) = (filter_record_batch(&self.batch, kept)?, Arc::new(records.collect()));
        Ok(Self { batch, records, origin: self.origin.clone() })
    }

    /// Sets rows aside, each with its reason. Their numbers must rise.
    pub fn refuse(&self, refused: Vec<(usize, Arc<str>)>) -> Result<Decoded, ArrowError> {
        if refused.is_empty() {
            return Ok(self.clone().into());
        }
        let mut kept = vec![true; self.records.len()];
        refused.iter().for_each(|(row, _)| kept[*row] = false);
        let flaws = refused.into_iter().map(|(row, reason)| Flaw { record: self.records[row], cell: None, reason });
        Ok(Decoded { bad: self.locate(flaws.collect()), ..self.filter(&kept.into())?.into() })
    }

    /// Each run of rows that are from one partition, with its number. Only a topic has more than one.
    pub fn by_partition(self) -> Vec<(u32, Self)> {
        let Origin::Messages(messages) = &self.origin else { return vec![(0, self)] };
        let (mut runs, mut start) = (Vec::new(), 0);
        for run in messages.list.chunk_by(|one, next| one.partition == next.partition) {
            let last = run[run.len() - 1].value;
            let end = self.records.partition_point(|record| record.start <= last.end);
            let (batch, records) = (self.batch.slice(start, end - start), Arc::new(self.records[start..end].to_vec()));
            runs.push((run[0].partition as u32, Self { batch, records, origin: self.origin.clone() }));
            start = end;
        }
        runs
    }

    /// Sets aside the records that have flaws, naming the first flaw of each.
    pub(crate) fn sift(mut self, mut flaws: Vec<Flaw>) -> Result<Decoded, ArrowError> {
        if flaws.is_empty() {
            return Ok(self.into());
        }
        flaws.sort_by_key(|flaw| flaw.record.start);
        flaws.dedup_by_key(|flaw| flaw.record.start);
        let sound = |record: &Span| flaws.binary_search_by_key(&record.start, |flaw| flaw.record.start).is_err();
        let kept: Vec<bool> = self.records.iter().map(sound).collect();
        self = self.filter(&kept.into())?;

        Ok(Decoded { bad: self.locate(flaws), ..self.into() })
    }

    /// `flaws` are in the order of their records.
    fn locate(&self, flaws: Vec<Flaw>) -> Vec<BadRecord> {
        let (mut lines, mut counted) = (0, 0);
        let locate = |Flaw { record, cell, reason }| {
            let at = record.range();
            let (source, unit, line, raw) = match &self.origin {
                Origin::Text(Chunk { source, bytes, first_line, .. })
                | Origin::Lines(Chunk { source, bytes, first_line, .. }) => {
                    let passed = &bytes[std::mem::replace(&mut counted, at.start)..at.start];
                    lines += match self.origin {
                        Origin::Text(_) => count_lines(passed),
                        _ => memchr::memchr_iter(b'\n', passed).count() as u64,
                    };
                    (source.clone(), "line", first_line + lines, bytes.slice(at))
                }
                Origin::Records(Chunk { source, bytes, first_line, .. }, starts) => {
                    let before = starts.partition_point(|start| *start < record.start);
                    (source.clone(), "record", first_line + before as u64, bytes.slice(at))
                }
                Origin::Messages(messages) => {
                    let message = messages.around(record);
                    let (source, unit) = messages.place_of(message);
                    (source, unit, message.offset as u64, Bytes::copy_from_slice(&messages.bytes[at]))
                }
                Origin::Numbered { source, first_row, raw } => {
                    (source.clone(), "row", first_row + at.start as u64, raw(at.start).into())
                }
            };
            BadRecord { source, counted: unit, line, cell, reason, raw }
        };
        flaws.into_iter().map(locate).collect()
    }
}

/// A line ends at LF, CR or CRLF.
pub(crate) fn count_lines(bytes: &[u8]) -> u64 {
    let ends = memchr::memchr2_iter(b'\n', b'\r', bytes);
    ends.filter(|at| bytes[*at] == b'\r' || !bytes[..*at].ends_with(b"\r")).count() as u64
}

/// Users' text, made short and printable for a message.
pub(crate) fn excerpt(text: &str) -> String {
    const SHOWN: usize = 80;
    let printable = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
    let shown: String = text.chars().take(SHOWN).map(printable).collect();
    if text.chars().nth(SHOWN).is_some() { shown + "…" } else { shown }
}

impl fmt::Display for BadRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { source, counted, line, reason, .. } = self;
        match &self.cell {
            Some((column, value)) => {
                write!(f, "{source}, {counted} {line}, column `{column}`: `{}` {reason}", excerpt(value))
            }
            None => {
                write!(f, "{source}, {counted} {line}: `{}` {reason}", excerpt(&String::from_utf8_lossy(&self.raw)))
            }
        }
    }
}
