//! What goes on around a unit: files arrive, and rolls and repairs are asked for again and again until they are answered.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use weir_crds::{Repair, RepairAction, Roll};

/// File `f` holds the rows from `f * ROWS_PER_FILE` on.
pub const ROWS_PER_FILE: u64 = 7;

pub fn rows_of(file: u64) -> std::ops::Range<u64> {
    file * ROWS_PER_FILE..(file + 1) * ROWS_PER_FILE
}

pub fn path_of(file: u64) -> String {
    format!("in/{file}")
}

pub fn file_at(path: &str) -> u64 {
    path.strip_prefix("in/").unwrap().parse().unwrap()
}

#[derive(Clone, Copy)]
pub struct Script {
    pub rolls: usize,
    pub repairs: usize,
    /// The second table shows rows at each checkpoint, so no repair can take them back.
    pub streams: bool,
}

pub struct Asked<R> {
    pub request: R,
    /// How many files had arrived when it was first asked for.
    pub arrived: u64,
    /// Every answer that the caller got: the term, and whether it was told that the request took effect.
    pub answers: Vec<(u64, bool)>,
}

/// The number of the request to send next: the unanswered one, or now and then an old one again.
pub fn next_of<R>(asked: &[Asked<R>], random: &mut Rng) -> Option<usize> {
    let repeat = (!asked.is_empty() && random.u8(..8) == 0).then(|| random.usize(..asked.len()));
    repeat.or(asked.iter().position(|it| it.answers.is_empty()))
}

fn are_answered<R>(asked: &[Asked<R>]) -> bool {
    asked.iter().all(|it| !it.answers.is_empty())
}

pub struct Outside {
    pub script: Script,
    pub arrived: u64,
    pub rolls: Vec<Asked<Roll>>,
    pub repairs: Vec<Asked<Repair>>,
    /// For each term, the files that any worker has tried to give it; and those that one was told it had.
    pub offered: BTreeMap<u64, BTreeSet<u64>>,
    pub taken: BTreeMap<u64, BTreeSet<u64>>,
}

impl Outside {
    pub fn new(script: Script) -> Self {
        let (arrived, rolls, repairs, offered, taken) = Default::default();
        Self { script, arrived, rolls, repairs, offered, taken }
    }

    pub fn land(&mut self) {
        self.arrived += u64::from(self.rolls.len() < self.script.rolls);
    }

    /// Callers identify a roll by key, by term or by both. The last comes after every repair, which may have ended a term.
    pub fn ask_for_roll(&mut self, random: &mut Rng) {
        let (number, Script { rolls, repairs, .. }) = (self.rolls.len(), self.script);
        let is_last = number + 1 == rolls;
        let is_repaired = self.repairs.len() == repairs && are_answered(&self.repairs);
        if number == rolls || !are_answered(&self.rolls) || (is_last && !is_repaired) {
            return;
        }
        self.arrived += random.u64(..2);
        let key = (is_last || !number.is_multiple_of(3)).then(|| format!("run-{number}"));
        let from_term_id =
            (!is_last && number % 3 != 1).then(|| self.rolls.last().map_or(0, |last| last.answers[0].0 + 1));
        let request = Roll { from_term_id, key, ..Roll::default() };
        self.rolls.push(Asked { request, arrived: self.arrived, answers: Vec::new() });
    }

    /// They are spread among the rolls. A skip is of a new file, whose last row cannot be read until it is answered.
    pub fn ask_for_repair(&mut self, random: &mut Rng) {
        let (number, Script { rolls, repairs, .. }) = (self.repairs.len(), self.script);
        if number == repairs || number * rolls > self.rolls.len() * (repairs + 1) || !are_answered(&self.repairs) {
            return;
        }
        let action = [RepairAction::Skip, RepairAction::Discard, RepairAction::Reset][number % 3];
        self.arrived += random.u64(1..4);
        let path = (action == RepairAction::Skip).then(|| path_of(self.arrived - 1));
        let request = Repair { path, key: Some(format!("repair-{number}")), ..Repair::new(action) };
        self.repairs.push(Asked { request, arrived: self.arrived, answers: Vec::new() });
    }

    pub fn bad_row(&self) -> Option<u64> {
        let path = self.repairs.last().filter(|last| last.answers.is_empty())?.request.path.as_ref()?;
        rows_of(file_at(path)).last()
    }

    /// Once the last roll has been answered.
    pub fn last_term(&self) -> Option<u64> {
        Some(self.rolls.get(self.script.rolls - 1)?.answers.first()?.0)
    }
}
