use arrow::datatypes::DataType;
use datafusion::{
    error::Result,
    logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDFImpl, Signature, Volatility},
};
use weir_crds::ColumnType;
use weir_formats::arrow_type;

/// Turns a stored column, and its companion if it has one, back into the column's own type.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Restore {
    kind: ColumnType,
    signature: Signature,
}

impl Restore {
    pub fn new(kind: ColumnType) -> Self {
        Self { kind, signature: Signature::variadic_any(Volatility::Immutable) }
    }
}

impl ScalarUDFImpl for Restore {
    fn name(&self) -> &str {
        "restore"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(arrow_type(&self.kind))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let arrays = call.args.iter().map(|value| value.to_array(call.number_rows)).collect::<Result<Vec<_>>>()?;
        Ok(ColumnarValue::Array(weir_tables::restore(&self.kind, &arrays[0], arrays.get(1))?))
    }
}
