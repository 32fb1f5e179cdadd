//! From a unit's planned nodes to the branches that the engine runs.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use weir_crds::{graph::Graph, node::Node};
use weir_engine::{Branch, Inlet, OperatorPlan, Source};
use weir_operators::Gives;

use super::unit::Planner;

/// A node that rows reach in two ways is in two branches, and so is all that follows it.
pub const MAX_BRANCHES: usize = 10_000;

/// What a node does with its rows. Transforms and operators are known by their numbers in the unit.
#[derive(Default)]
pub struct Steps {
    pub node: Arc<str>,
    /// One for each input, or none.
    pub before: Vec<usize>,
    pub operator: Option<(usize, Gives)>,
    pub after: Option<usize>,
    /// What a node that ends in writers feeds.
    pub writers: Option<Arc<[Branch]>>,
}

pub struct Brancher<'a> {
    pub nodes: &'a [Node],
    pub graph: &'a Graph,
    pub steps: &'a HashMap<usize, Steps>,
    pub taps: &'a HashMap<usize, Branch>,
    pub operators: &'a mut [OperatorPlan],
    pub count: usize,
}

impl Brancher<'_> {
    /// What follows a node, for rows that have come from `source` through these operators. `None` past the limit.
    pub fn after(&mut self, node: usize, source: Source, through: &[usize]) -> Option<Arc<[Branch]>> {
        let mut branches = vec![Branch::Count(self.nodes[node].name.as_str().into())];
        branches.extend(self.taps.get(&node).cloned());
        for &taker in &self.graph.outputs[node] {
            for (side, _) in self.graph.inputs[taker].iter().enumerate().filter(|(_, input)| **input == node) {
                branches.extend(self.entering(taker, side, source, through)?.iter().cloned());
            }
        }
        Some(branches.into())
    }

    fn entering(&mut self, node: usize, side: usize, source: Source, through: &[usize]) -> Option<Arc<[Branch]>> {
        self.count = Some(self.count + 1).filter(|count| *count <= MAX_BRANCHES)?;
        let steps = self.steps.get(&node)?;
        let transformed = |number: Option<usize>, next: Arc<[Branch]>| match number {
            Some(number) => [Branch::Transform { node: steps.node.clone(), number, next }].into(),
            None => next,
        };
        let rest = |this: &mut Self, source, through: &[usize]| {
            let counted =
                |writers: &Arc<[Branch]>| writers.iter().cloned().chain([Branch::Count(steps.node.clone())]).collect();
            Some(transformed(
                steps.after,
                steps.writers.as_ref().map(counted).or_else(|| this.after(node, source, through))?,
            ))
        };
        let Some((number, gives)) = steps.operator else {
            return Some(transformed(steps.before.get(side).copied(), rest(self, source, through)?));
        };
        let next = match gives {
            Gives::Own if self.operators[number].next.is_none() => {
                self.operators[number].next = Some(rest(self, Source::Operator(number), &[])?);
                Arc::default()
            }
            Gives::Same | Gives::LookedUp if side == 0 => rest(self, source, &[through, &[number]].concat())?,
            _ => Arc::default(),
        };
        let inlets = &mut self.operators[number].inlets;
        inlets.push(Inlet { side: side as u8, source, through: through.into(), next });
        Some(transformed(
            steps.before.get(side).copied(),
            [Branch::Operator { number, inlet: inlets.len() - 1 }].into(),
        ))
    }
}

impl Planner<'_> {
    /// The readers of each lookup's table, by their numbers. A table whose rows are themselves looked up comes later.
    pub(super) fn tables(&mut self, members: &[usize], steps: &HashMap<usize, Steps>) -> Option<Vec<BTreeSet<usize>>> {
        let (inputs, mut readers) = (&self.graph.inputs, HashMap::<usize, BTreeSet<usize>>::new());
        for (place, node) in members.iter().enumerate() {
            let own = inputs[*node].is_empty().then_some(place);
            readers.insert(*node, inputs[*node].iter().flat_map(|input| &readers[input]).copied().chain(own).collect());
        }
        let is_lookup =
            |node: &&usize| matches!(steps.get(node), Some(Steps { operator: Some((_, Gives::LookedUp)), .. }));
        let sides = |node: &usize| (*node, &readers[&inputs[*node][0]], &readers[&inputs[*node][1]]);
        let (mut left, mut tables): (Vec<_>, _) = (members.iter().filter(is_lookup).map(sides).collect(), Vec::new());
        while let Some((stuck, ..)) = left.first() {
            let Some(free) =
                left.iter().position(|(.., table)| left.iter().all(|(_, rows, _)| rows.is_disjoint(table)))
            else {
                let fault = "its second input must be read before any row is looked up, and so needs a reader of its \
                             own; or use `kind: asOf`";
                return self.fault(*stuck, "", fault);
            };
            tables.push(left.remove(free).2.clone());
        }
        Some(tables)
    }
}
