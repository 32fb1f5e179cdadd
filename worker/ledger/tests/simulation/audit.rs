//! The promises, checked against what the callers were told and what the tables hold.

use std::collections::{BTreeSet, HashSet};

use weir_crds::{RepairAction, Term, TermState};

use crate::{
    outside::{Outside, ROWS_PER_FILE, file_at, rows_of},
    world::{State, TABLES},
};

pub struct Audit<'a> {
    pub context: &'a str,
    pub terms: &'a [Term],
    pub outside: &'a Outside,
    pub state: &'a State,
}

fn files_of(term: &Term) -> impl Iterator<Item = u64> {
    term.files.iter().flatten().map(|path| file_at(path))
}

impl Audit<'_> {
    pub fn check(&self) {
        self.check_requests();
        self.check_files();
        self.check_tables();
    }

    fn check_requests(&self) {
        let Self { context, terms, outside, state } = self;
        assert_eq!(state.objects.keys().filter(|name| name.starts_with("terms/")).count(), terms.len(), "{context}");
        for (number, roll) in outside.rolls.iter().enumerate() {
            assert!(roll.answers.iter().all(|it| it.0 == roll.answers[0].0), "{context}: roll {number} has two terms");
            assert!(roll.answers.iter().filter(|it| it.1).count() <= 1, "{context}: roll {number} took effect twice");
        }
        for Term { id, .. } in terms.iter().filter(|term| term.state == TermState::Finished) {
            let rolls = outside.rolls.iter().filter(|roll| roll.answers[0].0 == *id);
            assert_eq!(rolls.count(), 1, "{context}: the rolls of term {id}");
        }
        for repair in &outside.repairs {
            let made = terms.iter().flat_map(|term| term.repairs.iter().map(|made| (term.id, &made.key)));
            let made: Vec<_> = made.filter(|(_, key)| **key == repair.request.key).map(|(term, _)| term).collect();
            assert!(made.len() <= 1, "{context}: {} in terms {made:?}", repair.request);
            assert!(repair.answers.iter().all(|it| !it.1 || made == [it.0]), "{context}: a repair is not recorded");
        }
    }

    /// Between resets, each file is in just one term, unless a repair has dropped it; and then it is in none.
    fn check_files(&self) {
        let Self { context, terms, outside, .. } = self;
        let [mut read, mut dropped, mut maybe_dropped]: [BTreeSet<u64>; 3] = Default::default();
        for term @ Term { id, .. } in *terms {
            let mut has_gone_back = false;
            for repair in &term.repairs {
                match repair.action {
                    RepairAction::Skip => dropped.extend(repair.path.as_deref().map(file_at)),
                    RepairAction::Discard => {
                        dropped.extend(outside.taken.get(id).into_iter().flatten().filter(|_| !has_gone_back));
                        maybe_dropped.extend(outside.offered.get(id).into_iter().flatten());
                    }
                    RepairAction::Reset => (read, dropped, maybe_dropped) = Default::default(),
                }
                has_gone_back = true;
            }
            for file in files_of(term) {
                assert!(read.insert(file), "{context}: term {id} repeats file {file}");
                assert!(!dropped.contains(&file), "{context}: term {id} has file {file}, which a repair dropped");
            }
            // A reset leaves an open term as it is only while that is empty, so a roll's files are still owed to it.
            let roll = outside.rolls.iter().find(|roll| roll.answers[0].0 == *id && term.state == TermState::Finished);
            for file in 0..roll.map_or(0, |roll| roll.arrived) {
                let is_accounted_for = [&read, &dropped, &maybe_dropped].iter().any(|files| files.contains(&file));
                assert!(is_accounted_for, "{context}: term {id} is not complete without file {file}");
            }
        }
    }

    fn check_tables(&self) {
        let Self { context, terms, outside, state } = self;
        let finished = || terms.iter().filter(|term| term.state == TermState::Finished);
        let rows_in = |term| files_of(term).flat_map(rows_of).collect::<Vec<_>>();
        let batches: Vec<_> = finished().map(rows_in).filter(|rows| !rows.is_empty()).collect();
        let discarded = terms.iter().filter(|term| term.state == TermState::Discarded);
        let abandoned: HashSet<_> = discarded.filter_map(|term| outside.offered.get(&term.id)).flatten().collect();
        for (commits, name) in state.tables.iter().zip(TABLES) {
            let ours = || commits.iter().filter(|commit| commit.marker.is_some());
            let mut staged = ours().flat_map(|commit| &commit.names);
            assert!(staged.all(|it| !state.forgotten.contains(it)), "{context}: {name} has a file that was deleted");
            if name == TABLES[0] || !outside.script.streams {
                let found: Vec<_> = ours().map(|commit| commit.rows.clone()).collect();
                assert_eq!(found, batches, "{context}: {name} has other than one commit for each term");
                continue;
            }
            let mut seen = HashSet::new();
            let mut rows = ours().flat_map(|commit| commit.rows.iter().map(|row| (&commit.marker, row)));
            assert!(rows.all(|(by, row)| seen.insert((by.as_ref().map(|it| &it.0), row))), "{context}: a row repeats");
            // What a discarded term had published stays.
            let is_kept = |row: &&u64| !abandoned.contains(&(*row / ROWS_PER_FILE));
            let found: Vec<_> = ours().flat_map(|commit| &commit.rows).filter(is_kept).collect();
            assert_eq!(found, batches.iter().flatten().filter(is_kept).collect::<Vec<_>>(), "{context}: {name}");
        }
        for term in finished() {
            let rows = rows_in(term);
            let counts = (term.files_processed * ROWS_PER_FILE, term.rows_read, term.tables.len());
            assert_eq!(
                counts,
                (rows.len() as u64, rows.len() as u64, if rows.is_empty() { 0 } else { 2 }),
                "{context}"
            );
            for made in &term.tables {
                let commit = &state.tables[usize::from(made.table != TABLES[0])][made.version as usize - 1];
                assert_eq!(commit.rows.last(), rows.last(), "{context}: wrong version of {}", made.table);
            }
        }
    }
}
