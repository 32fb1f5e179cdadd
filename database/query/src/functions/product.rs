//! The aggregate `product`, which DataFusion lacks and getData's `prd` needs.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, AsArray},
    datatypes::{DataType, Float64Type},
};
use datafusion::{
    error::Result,
    logical_expr::{Accumulator, AggregateUDF, Volatility, create_udaf},
    scalar::ScalarValue,
};

pub fn product() -> AggregateUDF {
    let (float, make) = (
        DataType::Float64,
        Arc::new(|_: datafusion::logical_expr::function::AccumulatorArgs| Ok(Box::new(Product(None)) as _)),
    );
    create_udaf(
        "product",
        vec![float.clone()],
        Arc::new(float.clone()),
        Volatility::Immutable,
        make,
        Arc::new(vec![float]),
    )
}

#[derive(Debug)]
struct Product(Option<f64>);

impl Accumulator for Product {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let factors = values[0].as_primitive::<Float64Type>().iter().flatten();
        self.0 = self.0.into_iter().chain(factors).reduce(|product, factor| product * factor);
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.update_batch(states)
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(self.0.into())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.0.into()])
    }

    fn size(&self) -> usize {
        size_of::<Self>()
    }
}
