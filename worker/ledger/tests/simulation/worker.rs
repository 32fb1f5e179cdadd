//! A model of a worker, which drives the real ledger as the engine does; and of an orchestrator that rolls it.

use std::sync::{Arc, Mutex};

use fastrand::Rng;
use serde_json::{Value, json};
use weir_crds::{Failure, Roll, RollOutcome, TermState};
use weir_ledger::{Checkpoint, Ledger, Source, Step, Tally, Written};

use crate::world::{TABLES, World, pause, table_name};

/// File `f` holds the rows from `f * ROWS_PER_FILE` on. A row stands in for a staged Parquet file.
pub const ROWS_PER_FILE: u64 = 7;

/// Files arrive, and rolls are asked for again and again until they are answered.
#[derive(Default)]
pub struct Outside {
    pub arrived: u64,
    /// For each roll so far, how many files had arrived when it was first asked for.
    pub asked: Vec<u64>,
    /// Every answer that a caller got: the roll's number, the term, and whether it was told that it had rolled.
    pub answers: Vec<(usize, u64, bool)>,
}

impl Outside {
    pub fn unanswered(&self) -> Option<usize> {
        (0..self.asked.len()).find(|roll| self.answers.iter().all(|answer| answer.0 != *roll))
    }
}

/// Callers identify a roll by key, by term or by both.
fn request(number: usize) -> Roll {
    let (key, from_term_id) =
        ((!number.is_multiple_of(3)).then(|| format!("run-{number}")), (number % 3 != 1).then_some(number as u64));
    Roll { from_term_id, key, ..Roll::default() }
}

pub struct Worker {
    pub name: String,
    pub world: World,
    pub outside: Arc<Mutex<Outside>>,
    pub random: Rng,
}

impl Worker {
    /// After any failure it claims again. A worker that has been fenced does too, which is the worst that one can do.
    pub async fn run(mut self) {
        loop {
            if let Err(Failure::Fault(fault)) = self.attempt().await {
                panic!("{}: {fault}", self.name);
            }
        }
    }

    async fn attempt(&mut self) -> Result<(), Failure> {
        let mut ledger =
            Ledger::claim(Arc::new(self.world.clone()), self.world.destinations(), &self.name, false).await?;
        let resume = ledger.recover().await?;
        let mut next_row = resume.sources.len() as u64 * ROWS_PER_FILE
            + resume.position.first().and_then(|row| row.as_u64()).unwrap_or(0);
        let mut cut = resume.cut.map(|files| files.iter().filter_map(Value::as_u64).max().map_or(0, |last| last + 1));
        loop {
            pause().await;
            let (arrived, unanswered, asked) = {
                let outside = self.outside.lock().unwrap();
                (outside.arrived, outside.unanswered(), outside.asked.len())
            };
            let repeat = (asked > 0 && self.random.u8(..8) == 0).then(|| self.random.usize(..asked));
            let mut rolling = None;
            if let Some(number) = repeat.or(unanswered) {
                match ledger.history().answer(&request(number), &ledger.terms(ledger.term().clone())).await? {
                    Some(answer) if answer.outcome == RollOutcome::Refused => {}
                    Some(answer) => self.outside.lock().unwrap().answers.push((number, answer.term_id, false)),
                    None => rolling = (ledger.term().state == TermState::Open).then_some(number),
                }
            }
            let end = cut.unwrap_or(arrived) * ROWS_PER_FILE;
            let rows = next_row..end.min(next_row + self.random.u64(1..24)).max(next_row);
            next_row = rows.end;
            let key = rolling.and_then(|number| request(number).key);
            let step = match (rolling, cut) {
                // As a roll with `expect` is logged: only once the term has drained.
                (Some(_), _) if next_row == end && self.random.bool() => Step::Finish { key },
                (Some(_), _) => {
                    Step::Drain { key, cut: (next_row / ROWS_PER_FILE..arrived).map(Value::from).collect() }
                }
                (None, Some(_)) if next_row >= end => Step::Finish { key: None },
                _ if rows.is_empty() => continue,
                _ => Step::Stay,
            };
            cut = match step {
                Step::Drain { .. } => Some(arrived),
                Step::Finish { .. } => None,
                Step::Stay => cut,
            };
            ledger.commit(checkpoint(rows, step)).await?;
            self.outside.lock().unwrap().answers.extend(rolling.map(|number| (number, ledger.term().id, true)));
            ledger.complete().await?;
        }
    }
}

pub fn checkpoint(rows: std::ops::Range<u64>, step: Step) -> Checkpoint {
    let ended = rows.start / ROWS_PER_FILE..rows.end / ROWS_PER_FILE;
    let sources = ended.map(|file| Source { path: file.to_string(), ..Source::default() }).collect();
    let written = |table| Written {
        table: table_name(table),
        files: rows.clone().map(Value::from).collect(),
        share: 0,
        sealed: String::new(),
        direct: table == TABLES[0],
    };
    Checkpoint {
        position: vec![json!(rows.end % ROWS_PER_FILE)],
        tally: Tally { sources, rows_read: rows.end - rows.start, ..Tally::default() },
        written: TABLES.map(written).into(),
        operators: None,
        step,
    }
}
