//! `last_value`, which with `IGNORE NULLS` fills values forward. DataFusion's then keeps all the rows before each row,
//! and goes through them.

use std::ops::Range;

use arrow::{
    array::{Array, ArrayRef},
    datatypes::FieldRef,
};
use datafusion::{
    error::Result,
    functions_window::nth_value::NthValue,
    logical_expr::{
        LimitEffect, PartitionEvaluator, ReversedUDWF, Signature, WindowUDF, WindowUDFImpl,
        function::{PartitionEvaluatorArgs, WindowUDFFieldArgs},
        window_state::WindowAggState,
    },
    physical_expr::PhysicalExprRef,
    scalar::ScalarValue,
};

pub fn last_value() -> WindowUDF {
    LastValue(NthValue::last()).into()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct LastValue(NthValue);

impl WindowUDFImpl for LastValue {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn field(&self, call: WindowUDFFieldArgs) -> Result<FieldRef> {
        self.0.field(call)
    }

    fn reverse_expr(&self) -> ReversedUDWF {
        self.0.reverse_expr()
    }

    fn limit_effect(&self, arguments: &[PhysicalExprRef]) -> LimitEffect {
        self.0.limit_effect(arguments)
    }

    fn partition_evaluator(&self, call: PartitionEvaluatorArgs) -> Result<Box<dyn PartitionEvaluator>> {
        if call.ignore_nulls() { Ok(Box::new(LastPresent(None))) } else { self.0.partition_evaluator(call) }
    }
}

/// The answer for the rows that have been let go.
#[derive(Debug)]
struct LastPresent(Option<ScalarValue>);

impl PartitionEvaluator for LastPresent {
    /// It is called only where frames have no start, and so each has the one before within it.
    fn memoize(&mut self, state: &mut WindowAggState) -> Result<()> {
        if let Some(last) = state.out_col.len().checked_sub(1) {
            self.0 = Some(ScalarValue::try_from_array(&state.out_col, last)?);
            state.window_frame_range.start = state.window_frame_range.end.saturating_sub(1);
        }
        Ok(())
    }

    fn evaluate(&mut self, values: &[ArrayRef], frame: &Range<usize>) -> Result<ScalarValue> {
        let last = match values[0].nulls() {
            None => frame.clone().next_back(),
            Some(nulls) => frame.clone().step_by(64).rev().find_map(|start| {
                let word = nulls.inner().inner().bit_chunks(nulls.offset() + start, 64.min(frame.end - start));
                Some(start + word.iter_padded().next()?.checked_ilog2()? as usize)
            }),
        };
        match last {
            Some(row) => ScalarValue::try_from_array(&values[0], row),
            None => self.0.clone().map_or_else(|| values[0].data_type().try_into(), Ok),
        }
    }

    fn supports_bounded_execution(&self) -> bool {
        true
    }

    fn uses_window_frame(&self) -> bool {
        true
    }
}
