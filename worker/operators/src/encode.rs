use arrow::error::ArrowError;
use weir_engine::node::Transform;
use weir_formats::{Decoded, Encoder, Rows};

pub struct Encode(pub Box<dyn Encoder>);

impl Transform for Encode {
    fn apply(&self, rows: &Rows) -> Result<Decoded, ArrowError> {
        self.0.encode(rows)
    }
}
