use weir_engine::node::Transform;
use weir_formats::{Decoded, Encoder, Rows};

pub struct Encode(pub Box<dyn Encoder>);

impl Transform for Encode {
    fn apply(&self, rows: &Rows) -> anyhow::Result<Decoded> {
        Ok(self.0.encode(rows)?)
    }
}
