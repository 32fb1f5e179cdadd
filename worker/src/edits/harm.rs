//! What an edit would lose, or read twice.

use weir_ledger::Footprint;

use super::is_same_kind;
use crate::{Plan, plan::UnitPlan};

pub enum Harm {
    Lasting(String),
    /// The end of the term clears the way.
    UntilRolled(String),
}

/// What the new plan would do to what this unit of the earlier one has logged.
pub fn harm(unit: &UnitPlan, logged: &Footprint, earlier: &Plan, new: &Plan) -> Option<Harm> {
    let name = unit.name();
    for reader in logged.readers.iter().map(|tag| tag.as_deref().unwrap_or(name)) {
        let is_new = |other: &&UnitPlan| earlier.unit_of(other.name()).is_none();
        let harm = match (new.unit_of(reader), new.units.iter().find(is_new)) {
            (Some(now), _) if now.name() != name => format!(
                "reader `{reader}` would move from unit `{name}` to unit `{}`, and read its input twice",
                now.name()
            ),
            (Some(_), _) if is_same_kind(earlier.kind_of(reader)?, new.kind_of(reader)?) => continue,
            (Some(_), _) => format!("reader `{reader}` would be of another kind, which cannot carry on from its place"),
            (None, _) if new.unit_of(name).is_some() => {
                format!("reader `{reader}` would leave unit `{name}`, which has read from it")
            }
            (None, Some(added)) => format!(
                "unit `{}` is new and unit `{name}` is gone, so a renamed reader would read its input twice",
                added.name()
            ),
            // Its log stays, and it carries on if it comes back.
            (None, None) => continue,
        };
        return Some(Harm::Lasting(harm));
    }
    let now = new.units.iter().find(|now| now.name() == name)?;
    let is_kept =
        |node: &str, schema: &str| now.settings.operators.iter().any(|it| *it.node == *node && it.schema == schema);
    if let Some(lost) = logged.operators.iter().find(|state| !is_kept(&state.node, &state.schema)) {
        return Some(Harm::Lasting(format!(
            "node `{}` has state as {}, which this edit would lose",
            lost.node, lost.schema
        )));
    }
    let stranded = logged.staged.iter().find(|table| now.outputs.iter().all(|output| output.name != **table))?;
    Some(Harm::UntilRolled(format!(
        "rows are staged for {}, which the unit would no longer write until they are rolled or discarded",
        stranded.described()
    )))
}
