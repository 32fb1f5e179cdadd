//! `sum`, which fails where DataFusion's total of integers would wrap around, and is quick on rows that are in order.

use std::{collections::HashMap, sync::Arc};

use arrow::{
    array::{Array, ArrayRef, ArrowNativeTypeOp, AsArray, BooleanArray, PrimitiveArray},
    buffer::NullBuffer,
    compute,
    datatypes::{
        ArrowPrimitiveType, DataType, Decimal128Type, DecimalType, FieldRef, Float64Type, Int64Type, UInt64Type,
    },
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
    exec_datafusion_err!("a sum is too large for its type; cast its values to a wider one, or to a float")
}

/// `None` where DataFusion's own does not wrap.
fn total(call: &AccumulatorArgs) -> Option<Box<dyn Accumulator>> {
    let total = Total { kind: call.return_type().clone(), sum: 0, count: 0 };
    let is_ours = total.kind == DataType::Int64 || is_seldom_summed(call);
    is_ours.then(|| {
        if call.is_distinct { Box::new(DistinctTotal(total, HashMap::new())) as _ } else { Box::new(total) as _ }
    })
}

/// Unsigned numbers, and decimals so wide that a sum could outgrow 128 bits.
fn is_seldom_summed(call: &AccumulatorArgs) -> bool {
    let is_wide = call.expr_fields.iter().any(|field| matches!(field.data_type(), DataType::Decimal128(29.., _)));
    is_wide || *call.return_type() == DataType::UInt64
}

/// Shows `take` each value that is not null.
fn each_whole(values: &ArrayRef, mut take: impl FnMut(i128)) {
    match values.data_type() {
        DataType::UInt64 => values.as_primitive::<UInt64Type>().iter().flatten().for_each(|value| take(value.into())),
        DataType::Int64 => values.as_primitive::<Int64Type>().iter().flatten().for_each(|value| take(value.into())),
        _ => values.as_primitive::<Decimal128Type>().iter().flatten().for_each(take),
    }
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
        total(&call).map_or_else(|| self.0.accumulator(call), Ok)
    }

    fn create_sliding_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        total(&call).map_or_else(|| self.0.create_sliding_accumulator(call), Ok)
    }

    fn groups_accumulator_supported(&self, call: AccumulatorArgs) -> bool {
        !is_seldom_summed(&call) && self.0.groups_accumulator_supported(call)
    }

    fn create_groups_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        match call.return_type() {
            DataType::Int64 => Ok(Box::new(Totals::<Int64Type>(Vec::new(), NullState::new()))),
            DataType::Float64 => Ok(Box::new(Totals::<Float64Type>(Vec::new(), NullState::new()))),
            _ => self.0.create_groups_accumulator(call),
        }
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        self.0.reverse_expr()
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        self.0.order_sensitivity()
    }
}

#[derive(Debug)]
struct Total {
    kind: DataType,
    sum: i128,
    count: i64,
}

impl Total {
    fn add(&mut self, values: &ArrayRef, sign: i64) -> Result<()> {
        let mut sum = Some(0i128);
        match values.as_primitive_opt::<Int64Type>().filter(|longs| longs.null_count() == 0) {
            Some(longs) => sum = Some(longs.values().iter().copied().map(i128::from).sum()),
            None => each_whole(values, |value| sum = sum.and_then(|sum| sum.checked_add(value))),
        }
        self.sum = sum.and_then(|sum| sum.checked_mul(sign.into())?.checked_add(self.sum)).ok_or_else(overflow)?;
        self.count += sign * (values.len() - values.null_count()) as i64;
        Ok(())
    }

    fn scalar(&self, whole: Option<i128>) -> Result<ScalarValue> {
        let scalar = match (&self.kind, whole) {
            (kind, None) => return kind.try_into(),
            (DataType::Decimal128(precision, scale), Some(digits)) => {
                let fits = Decimal128Type::is_valid_decimal_precision(digits, *precision);
                fits.then_some(ScalarValue::Decimal128(whole, *precision, *scale))
            }
            (DataType::UInt64, Some(whole)) => u64::try_from(whole).ok().map(Into::into),
            (_, Some(whole)) => i64::try_from(whole).ok().map(Into::into),
        };
        scalar.ok_or_else(overflow)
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
        self.scalar((self.count > 0).then_some(self.sum))
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?])
    }

    fn size(&self) -> usize {
        size_of::<Self>()
    }
}

/// A total of nothing, which knows the type; and each value with how often it has come.
#[derive(Debug)]
struct DistinctTotal(Total, HashMap<i128, i64>);

impl DistinctTotal {
    fn add(&mut self, values: &ArrayRef, sign: i64) -> Result<()> {
        each_whole(values, |value| {
            if *self.1.entry(value).and_modify(|count| *count += sign).or_insert(sign) == 0 {
                self.1.remove(&value);
            }
        });
        Ok(())
    }
}

impl Accumulator for DistinctTotal {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.add(&values[0], 1)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        states[0].as_list::<i32>().iter().flatten().try_for_each(|values| self.add(&values, 1))
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.add(&values[0], -1)
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let sum = self.1.keys().try_fold(0i128, |sum, value| sum.checked_add(*value)).ok_or_else(overflow)?;
        self.0.scalar((!self.1.is_empty()).then_some(sum))
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let values = self.1.keys().map(|value| self.0.scalar(Some(*value))).collect::<Result<Vec<_>>>()?;
        Ok(vec![ScalarValue::List(ScalarValue::new_list_nullable(&values, &self.0.kind))])
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.1.capacity() * size_of::<(i128, i64)>()
    }
}

struct Totals<T: ArrowPrimitiveType>(Vec<T::Native>, NullState);

/// Rows that lie in runs of one group, as `sortBy` leaves them, become one row for each run.
fn by_run<T: ArrowPrimitiveType>(
    values: &PrimitiveArray<T>,
    groups: &[usize],
) -> Option<(PrimitiveArray<T>, Vec<usize>)> {
    const WORTHWHILE_RUN: usize = 32;
    let (mut sums, mut run_groups, mut start) = (Vec::new(), Vec::new(), 0);
    for run in groups.chunk_by(|a, b| a == b) {
        if sums.len() > WORTHWHILE_RUN + start / WORTHWHILE_RUN {
            return None;
        }
        let values = values.slice(start, run.len());
        sums.push(if T::DATA_TYPE.is_floating() {
            compute::sum(&values)
        } else {
            compute::sum_checked(&values).ok()?
        });
        run_groups.push(run[0]);
        start += run.len();
    }
    let nulls = NullBuffer::from_iter(sums.iter().map(Option::is_some));
    Some((PrimitiveArray::new(sums.into_iter().map(Option::unwrap_or_default).collect(), Some(nulls)), run_groups))
}

impl<T: ArrowPrimitiveType + Send> GroupsAccumulator for Totals<T> {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        count: usize,
    ) -> Result<()> {
        let values = values[0].as_primitive::<T>();
        let runs = if filter.is_none() { by_run(values, groups) } else { None };
        let (values, groups) = runs.as_ref().map_or((values, groups), |(sums, groups)| (sums, groups));
        self.0.resize(count, T::Native::ZERO);
        let (sums, mut has_wrapped) = (&mut self.0[..], false);
        self.1.accumulate(groups, values, filter, count, |group, value| match sums[group].add_checked(value) {
            Ok(sum) => sums[group] = sum,
            Err(_) => has_wrapped = true,
        });
        if has_wrapped { Err(overflow()) } else { Ok(()) }
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.update_batch(states, groups, None, count)
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        Ok(Arc::new(PrimitiveArray::<T>::try_new(emit.take_needed(&mut self.0).into(), self.1.build(emit))?))
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.evaluate(emit)?])
    }

    fn convert_to_state(&self, values: &[ArrayRef], filter: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        let values = values[0].as_primitive::<T>();
        let kept = filter.and_then(|filter| NullBuffer::union(Some(&filter.values().clone().into()), filter.nulls()));
        Ok(vec![Arc::new(PrimitiveArray::<T>::try_new(
            values.values().clone(),
            NullBuffer::union(values.nulls(), kept.as_ref()),
        )?)])
    }

    fn size(&self) -> usize {
        self.0.capacity() * size_of::<T::Native>() + self.1.size()
    }
}
