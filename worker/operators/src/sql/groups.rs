//! A table of groups, with an accumulator for each aggregate. Taking its states or results uses it up.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use arrow::{
    array::{ArrayRef, AsArray, RecordBatch},
    datatypes::SchemaRef,
};
use datafusion::{
    error::DataFusionError,
    logical_expr::{EmitTo, GroupsAccumulator},
    physical_expr::PhysicalExprRef,
    physical_plan::aggregates::{
        group_values::{GroupValues, new_group_values},
        order::GroupOrdering,
    },
};

use super::{Aggregation, cause, projection::exactly};

pub struct Groups {
    plan: Arc<Aggregation>,
    values: Box<dyn GroupValues>,
    accumulators: Vec<Box<dyn GroupsAccumulator>>,
}

fn plain(error: DataFusionError) -> anyhow::Error {
    anyhow!(cause(&error))
}

impl Groups {
    pub fn new(plan: &Arc<Aggregation>) -> Result<Self> {
        let accumulators = plan.calls.iter().map(|call| call.accumulator()).collect::<Result<_, _>>()?;
        Ok(Self {
            plan: plan.clone(),
            values: new_group_values(plan.group.clone(), &GroupOrdering::None)?,
            accumulators,
        })
    }

    /// With these states in it, the oldest first.
    pub fn merged(plan: &Arc<Aggregation>, states: &RecordBatch) -> Result<Self> {
        let mut table = Self::new(plan)?;
        let (groups, mut rest) = (table.intern(states)?, &states.columns()[plan.group.fields().len()..]);
        for (call, accumulator) in plan.calls.iter().zip(&mut table.accumulators) {
            let own = rest.split_off(..call.states).unwrap_or_default();
            accumulator.merge_batch(own, &groups, table.values.len()).map_err(plain)?;
        }
        Ok(table)
    }

    fn intern(&mut self, batch: &RecordBatch) -> Result<Vec<usize>> {
        let mut groups = Vec::new();
        self.values.intern(&batch.columns()[..self.plan.group.fields().len()], &mut groups)?;
        Ok(groups)
    }

    pub fn update(&mut self, rows: &RecordBatch) -> Result<()> {
        let groups = self.intern(rows)?;
        let evaluate = |expression: &PhysicalExprRef| expression.evaluate(rows)?.into_array(rows.num_rows());
        for (call, accumulator) in self.plan.calls.iter().zip(&mut self.accumulators) {
            let arguments: Vec<_> = call.arguments.iter().map(evaluate).collect::<Result<_, _>>()?;
            let filter = call.filter.as_ref().map(evaluate).transpose()?;
            let filter = filter.as_ref().and_then(|filter| filter.as_boolean_opt());
            accumulator.update_batch(&arguments, &groups, filter, self.values.len()).map_err(plain)?;
        }
        Ok(())
    }

    pub fn count(&self) -> usize {
        self.values.len()
    }

    pub fn size(&self) -> usize {
        self.values.size() + self.accumulators.iter().map(|accumulator| accumulator.size()).sum::<usize>()
    }

    pub fn states(self) -> Result<RecordBatch> {
        let schema = self.plan.states.clone();
        self.emit(schema, |accumulator| accumulator.state(EmitTo::All))
    }

    pub fn results(self) -> Result<RecordBatch> {
        let schema = self.plan.results.clone();
        self.emit(schema, |accumulator| accumulator.evaluate(EmitTo::All).map(|results| vec![results]))
    }

    fn emit(
        mut self,
        schema: SchemaRef,
        emit: impl Fn(&mut dyn GroupsAccumulator) -> Result<Vec<ArrayRef>, DataFusionError>,
    ) -> Result<RecordBatch> {
        if self.values.is_empty() {
            return Ok(RecordBatch::new_empty(schema));
        }
        let mut columns = self.values.emit(EmitTo::All)?;
        for accumulator in &mut self.accumulators {
            columns.extend(emit(&mut **accumulator).map_err(plain)?);
        }
        let columns = columns.iter().zip(schema.fields()).map(|(column, field)| exactly(column, field.data_type()));
        Ok(RecordBatch::try_new(schema.clone(), columns.collect::<Result<_, _>>()?)?)
    }
}
