//! A unit's operators, and the way of their state to and from its log.

use std::sync::Arc;

use weir_crds::Failure;
use weir_formats::Rows;
use weir_ledger::Snapshot;

use crate::node::Operator;

#[derive(Clone)]
pub struct OperatorPlan {
    pub node: Arc<str>,
    /// Says what the state means. State that was logged under another schema cannot be taken over.
    pub schema: String,
    pub make: Arc<dyn Fn() -> Box<dyn Operator> + Send + Sync>,
}

#[derive(Default)]
pub(crate) struct Operators(Vec<Running>);

struct Running {
    plan: OperatorPlan,
    operator: Box<dyn Operator>,
    has_changed: bool,
}

impl Operators {
    pub fn resume(plans: &[OperatorPlan], snapshots: Vec<Snapshot>) -> Result<Self, Failure> {
        let start = |plan: &OperatorPlan| Running { plan: plan.clone(), operator: (plan.make)(), has_changed: false };
        let mut running: Vec<_> = plans.iter().map(start).collect();
        for Snapshot { node, schema, bytes } in snapshots {
            let Some(found) = running.iter_mut().find(|found| *found.plan.node == node && found.plan.schema == schema)
            else {
                return Err(Failure::Fault(format!(
                    "node `{node}` has state as {schema}, which this edit would lose; put the node back. To drop the \
                     state, first set `statePerTerm` and roll"
                )));
            };
            found
                .operator
                .restore(&bytes)
                .map_err(|error| Failure::fault(error).during(format_args!("the state of `{node}`")))?;
        }
        Ok(Self(running))
    }

    pub fn process(&mut self, number: usize, rows: &Rows) -> Result<Rows, Failure> {
        let Running { plan, operator, has_changed } = &mut self.0[number];
        *has_changed = true;
        operator.process(rows).map_err(|error| Failure::fault(error).during(&plan.node))
    }

    pub fn start_afresh(&mut self) {
        for Running { plan, operator, has_changed } in &mut self.0 {
            (*operator, *has_changed) = ((plan.make)(), true);
        }
    }

    /// The states that have changed since this was last asked.
    pub fn snapshots(&mut self) -> Result<Vec<Snapshot>, Failure> {
        let changed =
            self.0.iter_mut().filter_map(|running| std::mem::take(&mut running.has_changed).then_some(running));
        let snapshot = |Running { plan, operator, .. }: &mut Running| {
            let bytes = operator.snapshot().map_err(|error| Failure::fault(error).during(&plan.node))?;
            Ok(Snapshot { node: plan.node.to_string(), schema: plan.schema.clone(), bytes })
        };
        changed.map(snapshot).collect()
    }
}
