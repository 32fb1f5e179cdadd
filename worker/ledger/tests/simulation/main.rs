//! The real ledger under a seeded scheduler: faults at every storage call, and two workers at once.
#![allow(clippy::unwrap_used)]

mod rules;
mod worker;
mod world;

use std::{
    collections::BTreeMap,
    pin::{Pin, pin},
    sync::{Arc, Mutex},
    task::{Context, Poll, Waker},
};

use fastrand::Rng;
use weir_ledger::History;
use worker::{Outside, ROWS_PER_FILE, Worker};
use world::{Commit, FAULTS, Fault, World};

fn block_on<T>(future: impl Future<Output = T>) -> T {
    let mut future = pin!(future);
    loop {
        if let Poll::Ready(value) = future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            return value;
        }
    }
}

struct Simulation {
    world: World,
    outside: Arc<Mutex<Outside>>,
    workers: Vec<Pin<Box<dyn Future<Output = ()>>>>,
    random: Rng,
    rolls: usize,
}

impl Simulation {
    fn new(seed: u64, workers: usize, rolls: usize, faults: BTreeMap<usize, Fault>) -> Self {
        let (world, outside, random) = (World::default(), Arc::default(), Rng::with_seed(seed));
        world.state().faults = faults;
        let mut simulation = Self { world, outside, workers: Vec::new(), random, rolls };
        simulation.workers = (0..workers).map(|_| simulation.spawn()).collect();
        simulation
    }

    fn spawn(&mut self) -> Pin<Box<dyn Future<Output = ()>>> {
        let (name, random) = (format!("worker-{}", self.random.u32(..)), self.random.fork());
        Box::pin(Worker { name, world: self.world.clone(), outside: self.outside.clone(), random }.run())
    }

    /// Runs one worker up to its next call, and lets the world move on.
    fn step(&mut self, worker: usize) {
        let _ = self.workers[worker].as_mut().poll(&mut Context::from_waker(Waker::noop()));
        if std::mem::take(&mut self.world.state().has_crashed) {
            self.workers[worker] = self.spawn();
        }
        let (mut outside, mut state) = (self.outside.lock().unwrap(), self.world.state());
        match self.random.u8(..60) {
            0 | 1 if outside.asked.len() < self.rolls => outside.arrived += 1,
            2 if outside.asked.len() < self.rolls && outside.unanswered().is_none() => {
                outside.arrived += self.random.u64(..2);
                let arrived = outside.arrived;
                outside.asked.push(arrived);
            }
            // Somebody else commits to a table.
            3 => state.tables[self.random.usize(..2)].push(Commit::default()),
            4..8 => drop(state.late_puts.pop().map(|put| put(&mut state))),
            _ => {}
        }
    }

    /// With one worker left and no more faults, every roll must finish. Then checks the promises.
    fn settle(mut self, context: &str) -> usize {
        self.workers.truncate(1);
        let last_term = format!("terms/{:020}.json", self.rolls - 1);
        let is_done = |this: &Self| {
            this.world.state().objects.contains_key(&last_term) && this.outside.lock().unwrap().unanswered().is_none()
        };
        let mut steps = 0;
        while !is_done(&self) {
            steps += 1;
            assert!(steps < 100_000, "{context}: no progress");
            self.step(0);
        }
        let calls = self.world.state().calls;
        self.world.state().faults.clear();
        self.check(context);
        calls
    }

    fn check(&self, context: &str) {
        let history = History(Arc::new(self.world.clone()));
        let terms: Vec<_> = (0..self.rolls as u64).map(|id| block_on(history.term(id)).unwrap().unwrap()).collect();
        let (outside, state) = (self.outside.lock().unwrap(), self.world.state());
        for table in &state.tables {
            let rows: Vec<_> = table.iter().flat_map(|commit| commit.rows.clone()).collect();
            assert_eq!(rows, (0..outside.arrived * ROWS_PER_FILE).collect::<Vec<_>>(), "{context}: not exactly once");
        }
        let mut direct = state.tables[0].iter().filter(|commit| !commit.rows.is_empty());
        let mut read = 0;
        for (term, arrived) in terms.iter().zip(&outside.asked) {
            let files = read..read + term.files_processed;
            let rows: Vec<_> = (files.start * ROWS_PER_FILE..files.end * ROWS_PER_FILE).collect();
            read = files.end;
            assert!(read >= *arrived, "{context}: term {} is not complete", term.id);
            assert_eq!(term.files, Some(files.map(|file| file.to_string()).collect()), "{context}");
            assert_eq!(
                (term.rows_read, term.tables.len()),
                (rows.len() as u64, if rows.is_empty() { 0 } else { 2 }),
                "{context}"
            );
            if !rows.is_empty() {
                assert_eq!(direct.next().unwrap().rows, rows, "{context}: term {} is not one commit", term.id);
            }
            for made in &term.tables {
                let commits = &state.tables[usize::from(made.table != world::TABLES[0])];
                assert_eq!(
                    commits[made.version as usize - 1].rows.last(),
                    rows.last(),
                    "{context}: wrong version of {}",
                    made.table
                );
            }
        }
        for roll in 0..self.rolls {
            let answers = || outside.answers.iter().filter(|answer| answer.0 == roll);
            assert!(
                answers().all(|answer| answer.1 == roll as u64),
                "{context}: roll {roll} was answered with another term"
            );
            assert!(answers().filter(|answer| answer.2).count() <= 1, "{context}: roll {roll} took effect twice");
        }
        assert_eq!(state.objects.keys().filter(|name| name.starts_with("terms/")).count(), self.rolls, "{context}");
    }
}

#[test]
fn every_fault_at_every_storage_call_keeps_the_promises() {
    for seed in 0..2 {
        let calls = Simulation::new(seed, 1, 6, BTreeMap::new()).settle("no fault");
        assert!(calls > 100, "the run is too short to prove much: {calls} calls");
        for (call, fault) in (1..=calls).flat_map(|call| FAULTS.map(|fault| (call, fault))) {
            Simulation::new(seed, 1, 6, [(call, fault)].into())
                .settle(&format!("seed {seed}, {fault:?} at call {call}"));
        }
    }
}

#[test]
fn two_workers_with_long_pauses_and_random_faults_keep_the_promises() {
    let seeds = std::env::var("WEIR_SIMULATION_SEEDS").map_or(60, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        let mut random = Rng::with_seed(seed);
        let faults =
            (0..random.usize(..40)).map(|_| (random.usize(..1500), FAULTS[random.usize(..FAULTS.len())])).collect();
        let mut simulation = Simulation::new(seed, 2, 24, faults);
        for _ in 0..40 {
            // Some turns are long enough for the other worker to sleep through a pruning.
            let (worker, longest) = (random.usize(..2), [3, 3, 30, 30, 30, 900][random.usize(..6)]);
            (0..random.usize(1..=longest)).for_each(|_| simulation.step(worker));
        }
        simulation.settle(&format!("seed {seed}"));
    }
}
