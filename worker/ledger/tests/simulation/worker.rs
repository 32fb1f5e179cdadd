//! A model of a worker, which drives the real ledger as the engine does.

use std::{
    collections::BTreeSet,
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicU64, Ordering},
    },
};

use fastrand::Rng;
use serde_json::json;
use weir_crds::{Failure, RepairOutcome, RollOutcome, TermState};
use weir_ledger::{Checkpoint, Found, Ledger, Outlook, Resume, Source, Step, Tally, Written, tags::half_read};

use crate::{
    outside::{Outside, ROWS_PER_FILE, file_at, next_of, path_of, rows_of},
    world::{TABLES, World, pause, table_name},
};

/// Reads files in the order of their numbers.
#[derive(Default)]
pub struct Reader {
    /// Those that have been read or passed over.
    done: BTreeSet<u64>,
    /// The next row of the one that is half read.
    within: Option<u64>,
    cut: Option<BTreeSet<u64>>,
}

fn source(file: u64) -> Source {
    Source { path: path_of(file), ..Source::default() }
}

impl Reader {
    fn resume(Resume { sources, passed, position, cut, .. }: Resume) -> Self {
        let done = sources.iter().map(|it| &it.path).chain(passed.iter().map(|it| &it.path));
        Self {
            done: done.map(|path| file_at(path)).collect(),
            within: position.first().and_then(half_read).map(|read| rows_of(file_at(&read.path)).start + read.size),
            cut: cut.map(|paths| paths.iter().map(|path| file_at(path.as_str().unwrap())).collect()),
        }
    }

    /// The files that the term has yet to read to their ends.
    fn owed(&self, arrived: u64) -> impl Iterator<Item = u64> {
        (0..arrived).filter(|file| !self.done.contains(file) && self.cut.as_ref().is_none_or(|cut| cut.contains(file)))
    }

    fn unread(&self, arrived: u64) -> impl Iterator<Item = u64> {
        self.owed(arrived).flat_map(rows_of).filter(|row| Some(*row) >= self.within)
    }

    /// Each row stands in for a staged file, under a name that is never used again.
    pub fn read(&mut self, rows: &[u64], streams: bool) -> Checkpoint {
        static NAMES: AtomicU64 = AtomicU64::new(0);
        let ends_file = |row: &u64| (row + 1).is_multiple_of(ROWS_PER_FILE);
        let ended: Vec<_> = rows.iter().copied().filter(ends_file).map(|row| row / ROWS_PER_FILE).collect();
        self.done.extend(&ended);
        self.within = rows.last().map_or(self.within, |last| (!ends_file(last)).then_some(last + 1));
        let place = |row| json!({"read": Source { size: row % ROWS_PER_FILE, ..source(row / ROWS_PER_FILE) }});
        let written = |table| Written {
            table: table_name(table),
            files: rows.iter().map(|row| json!([row, NAMES.fetch_add(1, Ordering::Relaxed)])).collect(),
            share: 0,
            sealed: String::new(),
            direct: table == TABLES[0] || !streams,
        };
        let (sources, count) = (ended.into_iter().map(source).collect(), rows.len() as u64);
        Checkpoint {
            position: self.within.map(place).into_iter().collect(),
            tally: Tally { sources, rows_read: count, bytes_read: count, ..Tally::default() },
            written: TABLES.map(written).into(),
            ..Checkpoint::new(Step::Stay)
        }
    }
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

    fn outside(&self) -> MutexGuard<'_, Outside> {
        self.outside.lock().unwrap()
    }

    async fn claim(&self) -> Result<Ledger, Failure> {
        Ledger::claim(Arc::new(self.world.clone()), self.world.destinations(), &self.name, false).await
    }

    /// It works until it stops for a repair; or else it is asked for one while it waits to try again.
    async fn attempt(&mut self) -> Result<(), Failure> {
        let waiting = next_of(&self.outside.lock().unwrap().repairs, &mut self.random);
        let number = match waiting.filter(|_| self.random.u8(..3) == 0) {
            Some(number) => number,
            None => self.work().await?,
        };
        let (repair, arrived) = {
            let outside = self.outside();
            (outside.repairs[number].request.clone(), outside.arrived)
        };
        let found = |file| Found { source: source(file), modified: Default::default(), stamp: String::new() };
        let files = (0..arrived).map(found).collect();
        let outlook = Outlook { files, listed: vec![None], is_direct: true, ..Outlook::default() };
        let answer = self.claim().await?.repair(&repair, outlook).await?;
        self.outside().repairs[number].answers.push((answer.term_id, answer.outcome == RepairOutcome::Repaired));
        Ok(())
    }

    /// Gives the number of the repair that it has stopped for.
    async fn work(&mut self) -> Result<usize, Failure> {
        let mut ledger = self.claim().await?;
        let mut reader = Reader::resume(ledger.recover().await?);
        loop {
            pause().await;
            let (arrived, bad_row, streams, roll, repair) = {
                let outside = self.outside.lock().unwrap();
                let roll = next_of(&outside.rolls, &mut self.random).map(|it| (it, outside.rolls[it].request.clone()));
                let repair = outside.repairs.iter().position(|it| it.answers.is_empty());
                (outside.arrived, outside.bad_row(), outside.script.streams, roll, repair)
            };
            if let Some(number) = repair.filter(|_| self.random.u8(..4) == 0) {
                return Ok(number);
            }
            let mut rolling = None;
            if let Some((number, roll)) = roll {
                match ledger.history().answer(&roll, &ledger.terms(ledger.term().clone())).await? {
                    Some(answer) if answer.outcome == RollOutcome::Refused => {}
                    Some(answer) => self.outside().rolls[number].answers.push((answer.term_id, false)),
                    None => rolling = (ledger.term().state == TermState::Open).then_some((number, roll.key)),
                }
            }
            let readable = reader.unread(arrived).take_while(|row| Some(*row) != bad_row);
            let rows: Vec<_> = readable.take(self.random.usize(1..24)).collect();
            let checkpoint = reader.read(&rows, streams);
            let owed: BTreeSet<_> = reader.owed(arrived).collect();
            let mut files: BTreeSet<_> = rows.iter().map(|row| row / ROWS_PER_FILE).collect();
            let step = match rolling.clone() {
                // As a roll with `expect` is logged: only once the term has drained.
                Some((_, key)) if owed.is_empty() && self.random.bool() => Step::Finish { key },
                Some((_, key)) => {
                    files.extend(&owed);
                    Step::Drain { key, cut: reader.cut.insert(owed).iter().map(|it| json!(path_of(*it))).collect() }
                }
                None if reader.cut.take_if(|_| owed.is_empty()).is_some() => Step::Finish { key: None },
                None if rows.is_empty() => continue,
                None => Step::Stay,
            };
            let term = ledger.term().id;
            self.outside().offered.entry(term).or_default().extend(&files);
            ledger.commit(Checkpoint { step, ..checkpoint }).await?;
            self.outside().taken.entry(term).or_default().extend(files);
            if let Some((number, _)) = rolling {
                self.outside().rolls[number].answers.push((term, true));
            }
            ledger.complete().await?;
        }
    }
}
