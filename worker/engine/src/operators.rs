//! Runs a unit's operators in the order of its graph, and tells each how its input stands.

use std::{collections::BTreeSet, sync::Arc};

use weir_crds::{Failure, Size};

use crate::{
    Branch, Settings,
    flow::{Flow, Flowed, Waiting, fault},
    node::{Standing, Standings},
    operator::{Operator, Stream, Turn},
    state::Snapshot,
};

/// Each comes after those that feed it.
#[derive(Clone)]
pub struct OperatorPlan {
    pub node: Arc<str>,
    /// Says what the state means. State that was logged under another schema cannot be taken over.
    pub schema: String,
    /// With none, it takes no rows, and ends when the unit's readers all have.
    pub inlets: Vec<Inlet>,
    /// What follows, if its rows are a stream of its own.
    pub next: Option<Arc<[Branch]>>,
    /// Its second input is a table to look rows up in.
    pub has_table: bool,
}

/// One way by which rows reach an operator.
#[derive(Clone)]
pub struct Inlet {
    pub side: u8,
    pub source: Source,
    /// The operators on the way, which may hold rows back.
    pub through: Vec<usize>,
    /// What follows, if the operator passes these rows on.
    pub next: Arc<[Branch]>,
}

/// By its number in the unit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Reader(usize),
    Operator(usize),
}

pub(crate) struct Operators {
    running: Vec<Running>,
    flow: Flow,
    budget: Size,
}

struct Running {
    plan: OperatorPlan,
    operator: Box<dyn Operator>,
    /// It has had no rows, so there is nothing that an edit could lose.
    is_blank: bool,
    standing: Standing,
    slowest: Option<Stream>,
    rows_made: u64,
}

impl Operators {
    pub fn resume(
        settings: &Settings,
        flow: Flow,
        operators: Vec<Box<dyn Operator>>,
        mut snapshots: Vec<Snapshot>,
    ) -> Result<Self, Failure> {
        let fits = |plan: &OperatorPlan, it: &Snapshot| *plan.node == it.node && plan.schema == it.schema;
        if let Some(Snapshot { node, schema, .. }) =
            snapshots.iter().find(|it| settings.operators.iter().all(|plan| !fits(plan, it)))
        {
            return Err(Failure::Fault(format!(
                "node `{node}` has state as {schema}, which this edit would lose; put the node back, or \
                 `reset` the unit"
            )));
        }
        let mut running = Vec::new();
        for (plan, mut operator) in settings.operators.iter().cloned().zip(operators) {
            let saved = snapshots.extract_if(.., |it| fits(&plan, it)).next().map(|it| it.saved);
            let is_blank = saved.is_none() && !plan.inlets.is_empty();
            operator.restore(saved.unwrap_or_default()).map_err(|error| fault(&plan.node, error))?;
            running.push(Running { plan, operator, is_blank, standing: Standing::Behind, slowest: None, rows_made: 0 });
        }
        Ok(Self { running, flow, budget: settings.state_memory })
    }

    /// Takes the rows that wait at operators the rest of their way, and then what has become due. `readers` is `None`
    /// at the end of a term that is a batch of its own. Says whether an operator has more to give.
    pub fn run(&mut self, flowed: &mut Flowed, readers: Option<&[Standings]>, now: i64) -> Result<bool, Failure> {
        self.take_waiting(flowed, now)?;
        let (mut has_more, is_pressed) = (false, self.size() > self.budget.0 / 2);
        for number in 0..self.running.len() {
            let streams = self.streams_of(number, readers);
            let of_unit = || readers?.iter().flatten().map(|(_, standing)| *standing).min();
            let standing = streams.iter().map(|(_, it)| *it).min().or_else(of_unit).unwrap_or(Standing::Behind);
            let turn = Turn { now, streams, has_ended: standing == Standing::Ended, is_pressed, ..Turn::default() };
            let (is_unfinished, slowest) =
                self.call(number, turn, flowed, |operator, turn| Ok((operator.advance(turn)?, turn.slowest)))?;
            let running = &mut self.running[number];
            (running.standing, running.slowest) = (if is_unfinished { Standing::Behind } else { standing }, slowest);
            has_more |= is_unfinished;
            self.take_waiting(flowed, now)?;
        }
        self.check_budget().map(|()| has_more)
    }

    fn check_budget(&self) -> Result<(), Failure> {
        match self.running.iter().max_by_key(|running| running.operator.size()) {
            Some(Running { plan, operator, .. }) if self.size() > self.budget.0 => Err(Failure::Fault(format!(
                "node `{}` has {} MiB of state, and the unit may have {} in all; have it keep less, or raise `stateMemory`",
                plan.node,
                operator.size().div_ceil(1 << 20),
                self.budget
            ))),
            _ => Ok(()),
        }
    }

    fn take_waiting(&mut self, flowed: &mut Flowed, now: i64) -> Result<(), Failure> {
        while let Some(Waiting { operator, inlet, partition, rows }) = flowed.waiting.pop_front() {
            let running = &mut self.running[operator];
            running.is_blank = false;
            let from = Stream { side: running.plan.inlets[inlet].side, inlet: inlet as u32, partition };
            self.call(operator, Turn { now, ..Turn::default() }, flowed, |it, turn| it.process(from, &rows, turn))?;
        }
        Ok(())
    }

    fn call<T>(
        &mut self,
        number: usize,
        turn: Turn,
        flowed: &mut Flowed,
        call: impl FnOnce(&mut dyn Operator, &mut Turn) -> anyhow::Result<T>,
    ) -> Result<T, Failure> {
        let Running { plan, operator, rows_made, .. } = &mut self.running[number];
        let mut turn = Turn { node: plan.node.clone(), rows_made: *rows_made, ..turn };
        let answer = call(&mut **operator, &mut turn).map_err(|error| fault(&plan.node, error))?;
        *rows_made = turn.rows_made;
        flowed.late.extend(turn.late.into_iter().map(|record| (plan.node.clone(), record)));
        for (Stream { inlet, partition, .. }, decoded) in turn.given {
            let rows = flowed.sift(&plan.node, decoded);
            match (&plan.next, plan.inlets.get(inlet as usize)) {
                (Some(next), _) => self.flow.enter(next, 0, &rows, flowed)?,
                (_, Some(inlet)) => self.flow.enter(&inlet.next, partition, &rows, flowed)?,
                _ => {}
            }
        }
        Ok(answer)
    }

    fn streams_of(&self, number: usize, readers: Option<&[Standings]>) -> Vec<(Stream, Standing)> {
        let mut streams = Vec::new();
        for (inlet, Inlet { side, source, through, .. }) in (0..).zip(&self.running[number].plan.inlets) {
            let standings = match *source {
                Source::Reader(reader) => readers.map_or(vec![(0, Standing::Ended)], |readers| readers[reader].clone()),
                Source::Operator(operator) => vec![(0, self.running[operator].standing)],
            };
            let maker = if let Source::Operator(operator) = source { Some(operator) } else { None };
            let is_held_up = through.iter().chain(maker).any(|earlier| self.running[*earlier].operator.held() > 0);
            streams.extend(standings.into_iter().map(|(partition, standing)| {
                (
                    Stream { side: *side, inlet, partition },
                    if is_held_up { standing.min(Standing::HeldUp) } else { standing },
                )
            }));
        }
        streams
    }

    fn readers_of(&self, Inlet { source, .. }: &Inlet) -> BTreeSet<usize> {
        match *source {
            Source::Reader(reader) => [reader].into(),
            Source::Operator(number) => {
                self.running[number].plan.inlets.iter().flat_map(|it| self.readers_of(it)).collect()
            }
        }
    }

    /// The readers that hold a watermark back. Reading any other would only add to the state.
    pub fn slowest(&self) -> BTreeSet<usize> {
        let inlet = self.running.iter().find_map(|it| it.plan.inlets.get(it.slowest?.inlet as usize));
        inlet.map(|inlet| self.readers_of(inlet)).unwrap_or_default()
    }

    pub fn size(&self) -> u64 {
        self.running.iter().map(|running| running.operator.size() as u64).sum()
    }

    pub fn held(&self) -> u64 {
        self.running.iter().map(|running| running.operator.held()).sum()
    }

    pub fn start_afresh(&mut self) -> Result<(), Failure> {
        for Running { plan, operator, is_blank, .. } in self.running.iter_mut().filter(|it| !it.plan.inlets.is_empty())
        {
            operator.start_afresh().map_err(|error| fault(&plan.node, error))?;
            *is_blank |= !plan.has_table;
        }
        Ok(())
    }

    pub fn snapshots(&mut self) -> Result<Vec<Snapshot>, Failure> {
        let mut snapshots = Vec::new();
        for Running { plan, operator, .. } in self.running.iter_mut().filter(|running| !running.is_blank) {
            let saved = operator.save().map_err(|error| fault(&plan.node, error))?;
            if !saved.is_empty() {
                snapshots.push(Snapshot { node: plan.node.to_string(), schema: plan.schema.clone(), saved });
            }
        }
        // Some state can be weighed only once it has been saved.
        self.check_budget().map(|()| snapshots)
    }
}
