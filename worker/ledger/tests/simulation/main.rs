//! The real ledger under a seeded scheduler: faults at every storage call, two workers at once, and repairs.
#![allow(clippy::unwrap_used)]

mod audit;
mod outside;
mod rules;
mod worker;
mod world;

use std::{
    collections::BTreeMap,
    pin::{Pin, pin},
    sync::{Arc, Mutex},
    task::{Context, Poll, Waker},
};

use audit::Audit;
use fastrand::Rng;
use outside::{Outside, Script};
use weir_crds::{RepairAction, Term};
use weir_ledger::History;
use worker::Worker;
use world::{Commit, FAULTS, Fault, World};

fn block_on<T>(future: impl Future<Output = T>) -> T {
    block_on_with(future, || {})
}

/// Calls `meanwhile` just before and just after each storage call takes effect.
fn block_on_with<T>(future: impl Future<Output = T>, mut meanwhile: impl FnMut()) -> T {
    let mut future = pin!(future);
    loop {
        if let Poll::Ready(value) = future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            return value;
        }
        meanwhile();
    }
}

struct Simulation {
    world: World,
    outside: Arc<Mutex<Outside>>,
    workers: Vec<Pin<Box<dyn Future<Output = ()>>>>,
    random: Rng,
}

impl Simulation {
    fn new(seed: u64, workers: usize, script: Script, faults: BTreeMap<usize, Fault>) -> Self {
        let (world, outside, random) = (World::default(), Arc::new(Outside::new(script).into()), Rng::with_seed(seed));
        world.state().faults = faults;
        let mut simulation = Self { world, outside, workers: Vec::new(), random };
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
            0 | 1 => outside.land(),
            2 => outside.ask_for_roll(&mut self.random),
            // Somebody else commits to a table.
            3 => state.tables[self.random.usize(..2)].push(Commit::default()),
            4..8 => drop(state.late_puts.pop().map(|put| put(&mut state))),
            8 => outside.ask_for_repair(&mut self.random),
            _ => {}
        }
    }

    /// With one worker left and no more faults, every roll must finish. Then checks the promises, and gives the number
    /// of storage calls and the terms.
    fn settle(mut self, context: &str) -> (usize, Vec<Term>) {
        self.workers.truncate(1);
        let is_recorded =
            |world: &World, term: u64| world.state().objects.contains_key(&format!("terms/{term:020}.json"));
        let mut steps = 0;
        let last = loop {
            if let Some(last) = self.outside.lock().unwrap().last_term().filter(|last| is_recorded(&self.world, *last))
            {
                break last;
            }
            steps += 1;
            assert!(steps < 100_000, "{context}: no progress");
            self.step(0);
        };
        let calls = self.world.state().calls;
        self.world.state().faults.clear();
        let history = History(Arc::new(self.world.clone()));
        let terms: Vec<_> = (0..=last).map(|id| block_on(history.term(id)).unwrap().unwrap()).collect();
        Audit { context, terms: &terms, outside: &self.outside.lock().unwrap(), state: &self.world.state() }.check();
        (calls, terms)
    }
}

/// Gives the terms of the run that has no fault.
fn meet_faults_at_every_call(seed: u64, script: Script, faults: &[Fault]) -> Vec<Term> {
    let (calls, terms) = Simulation::new(seed, 1, script, BTreeMap::new()).settle("no fault");
    assert!(calls > 100, "the run is too short to prove much: {calls} calls");
    for (call, fault) in (1..=calls).flat_map(|call| faults.iter().map(move |fault| (call, *fault))) {
        Simulation::new(seed, 1, script, [(call, fault)].into())
            .settle(&format!("seed {seed}, {fault:?} at call {call}"));
    }
    terms
}

/// Gives the terms of all the seeds' runs.
fn race_two_workers(script: impl Fn(u64) -> Script) -> Vec<Term> {
    let seeds = std::env::var("WEIR_SIMULATION_SEEDS").map_or(60, |seeds| seeds.parse().unwrap());
    let race = |seed| {
        let mut random = Rng::with_seed(seed);
        let faults =
            (0..random.usize(..40)).map(|_| (random.usize(..1500), FAULTS[random.usize(..FAULTS.len())])).collect();
        let mut simulation = Simulation::new(seed, 2, script(seed), faults);
        for _ in 0..40 {
            // Some turns are long enough for the other worker to sleep through a pruning.
            let (worker, longest) = (random.usize(..2), [3, 3, 30, 30, 30, 900][random.usize(..6)]);
            (0..random.usize(1..=longest)).for_each(|_| simulation.step(worker));
        }
        simulation.settle(&format!("seed {seed}")).1
    };
    (0..seeds).flat_map(race).collect()
}

fn assert_each_repair_was_made(terms: &[Term]) {
    for action in [RepairAction::Skip, RepairAction::Discard, RepairAction::Reset] {
        assert!(terms.iter().flat_map(|term| &term.repairs).any(|made| made.action == action), "no {action:?}");
    }
}

#[test]
fn every_fault_at_every_storage_call_keeps_the_promises() {
    for seed in 0..2 {
        meet_faults_at_every_call(seed, Script { rolls: 6, repairs: 0, streams: true }, &FAULTS);
    }
}

#[test]
fn a_crash_after_any_storage_call_of_a_repair_keeps_the_promises() {
    let script = Script { rolls: 3, repairs: 3, streams: false };
    assert_each_repair_was_made(&meet_faults_at_every_call(0, script, &[Fault::CrashAfter]));
}

#[test]
fn two_workers_with_long_pauses_and_random_faults_keep_the_promises() {
    race_two_workers(|_| Script { rolls: 24, repairs: 0, streams: true });
}

#[test]
fn two_workers_that_make_repairs_keep_the_promises() {
    assert_each_repair_was_made(&race_two_workers(|seed| Script { rolls: 12, repairs: 8, streams: seed % 3 == 2 }));
}
