//! `sum`, which fails where DataFusion's total of integers would wrap around.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array},
    buffer::NullBuffer,
    datatypes::{DataType, FieldRef, Int64Type},
};
use datafusion::{
    common::exec_datafusion_err,
    error::{DataFusionError, Result},
    functions_aggregate::sum::Sum,
    logical_expr::{
        Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, ReversedUDAF, Signature,
        function::{AccumulatorArgs, StateFieldsArgs},
        utils::AggregateOrderSensitivity,
    },
    physical_expr::NullState,
    scalar::ScalarValue,
};

pub fn sum() -> AggregateUDF {
    CheckedSum(Sum::new()).into()
}

fn overflow() -> DataFusionError {
    exec_datafusion_err!("a sum is too large for a long; cast its values to a decimal or a float")
}

fn is_ours(call: &AccumulatorArgs) -> bool {
    !call.is_distinct && *call.return_type() == DataType::Int64
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct CheckedSum(Sum);

impl AggregateUDFImpl for CheckedSum {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.0.return_type(types)
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        self.0.state_fields(call)
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        if is_ours(&call) { Ok(Box::<Total>::default()) } else { self.0.accumulator(call) }
    }

    fn create_sliding_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        if is_ours(&call) { Ok(Box::<Total>::default()) } else { self.0.create_sliding_accumulator(call) }
    }

    fn groups_accumulator_supported(&self, call: AccumulatorArgs) -> bool {
        self.0.groups_accumulator_supported(call)
    }

    fn create_groups_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        if is_ours(&call) {
            Ok(Box::new(Totals(Vec::new(), NullState::new())))
        } else {
            self.0.create_groups_accumulator(call)
        }
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        self.0.reverse_expr()
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        self.0.order_sensitivity()
    }
}

#[derive(Debug, Default)]
struct Total {
    sum: i128,
    count: i64,
}

impl Total {
    fn add(&mut self, values: &ArrayRef, sign: i64) -> Result<()> {
        let values = values.as_primitive::<Int64Type>();
        let sum: i128 = match values.null_count() {
            0 => values.values().iter().copied().map(i128::from).sum(),
            _ => values.iter().flatten().map(i128::from).sum(),
        };
        self.sum += i128::from(sign) * sum;
        self.count += sign * (values.len() - values.null_count()) as i64;
        Ok(())
    }
}

impl Accumulator for Total {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.add(&values[0], 1)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.add(&states[0], 1)
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.add(&values[0], -1)
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let sum = i64::try_from(self.sum).map_err(|_| overflow())?;
        Ok((self.count > 0).then_some(sum).into())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?])
    }

    fn size(&self) -> usize {
        size_of::<Self>()
    }
}

struct Totals(Vec<i64>, NullState);

impl GroupsAccumulator for Totals {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        count: usize,
    ) -> Result<()> {
        self.0.resize(count, 0);
        let (sums, mut has_wrapped) = (&mut self.0[..], false);
        self.1.accumulate(groups, values[0].as_primitive::<Int64Type>(), filter, count, |group, value| {
            let (sum, wraps) = sums[group].overflowing_add(value);
            (sums[group], has_wrapped) = (sum, has_wrapped | wraps);
        });
        if has_wrapped { Err(overflow()) } else { Ok(()) }
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.update_batch(states, groups, None, count)
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        Ok(Arc::new(Int64Array::try_new(emit.take_needed(&mut self.0).into(), self.1.build(emit))?))
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.evaluate(emit)?])
    }

    fn convert_to_state(&self, values: &[ArrayRef], filter: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        let values = values[0].as_primitive::<Int64Type>();
        let kept = filter.and_then(|filter| NullBuffer::union(Some(&filter.values().clone().into()), filter.nulls()));
        Ok(vec![Arc::new(Int64Array::try_new(
            values.values().clone(),
            NullBuffer::union(values.nulls(), kept.as_ref()),
        )?)])
    }

    fn size(&self) -> usize {
        self.0.capacity() * size_of::<i64>() + self.1.size()
    }
}
