use weir_engine::node::Transform;
use weir_formats::{Conversion, Decoded, Rows};

/// Also stands before a writer whose input does not have its table's columns.
pub struct ApplySchema(pub Conversion);

impl Transform for ApplySchema {
    fn apply(&self, rows: &Rows) -> anyhow::Result<Decoded> {
        Ok(self.0.apply(rows)?)
    }
}
