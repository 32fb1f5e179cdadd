//! The nodes that tidy columns and rows.

mod apply_schema;
mod deduplicate;
mod fill;
mod replace;
mod time_split;

pub use apply_schema::ApplySchema;
pub use deduplicate::deduplicate;
pub use fill::fill;
pub use replace::{Range, replace_infinity, replace_null};
pub use time_split::time_split;
use weir_crds::{Column, Diagnostic, node::RenameColumns};

use crate::{Input, Planned, planned::ANY, sql::Selection};

pub fn rename(RenameColumns { columns: names }: &RenameColumns, input: &Input) -> Result<Planned, Diagnostic> {
    names.keys().try_for_each(|old| input.column("columns", old, ANY).map(drop))?;
    let mut selection = Selection::of(input)?;
    for (own, _) in &mut selection.items {
        if let Some(new) = names.get(&own.name) {
            *own = Column::new(new, own.kind.clone());
        }
    }
    let mut planned = selection.planned()?;
    planned.output.key = input.key.iter().map(|old| names.get(old).unwrap_or(old).clone()).collect();
    Ok(planned)
}
