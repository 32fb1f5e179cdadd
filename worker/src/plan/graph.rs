//! From a unit's planned nodes to the branches that the engine runs.

use std::{collections::HashMap, sync::Arc};

use weir_crds::graph::Graph;
use weir_engine::{Branch, Inlet, OperatorPlan, Source};
use weir_operators::Gives;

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
    pub graph: &'a Graph,
    pub steps: &'a HashMap<usize, Steps>,
    pub operators: &'a mut [OperatorPlan],
    pub count: usize,
}

impl Brancher<'_> {
    /// What follows a node, for rows that have come from `source` through these operators. `None` past the limit.
    pub fn after(&mut self, node: usize, source: Source, through: &[usize]) -> Option<Arc<[Branch]>> {
        let mut branches = Vec::new();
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
            Some(transformed(steps.after, steps.writers.clone().or_else(|| this.after(node, source, through))?))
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
