//! A reset to a time is how a reader is renamed without reading its input twice, so the new unit must hear of it.

use weir_crds::{Failure, node::NodeKind};
use weir_ledger::Ledger;
use weir_storage::Place;

use super::{is_same_kind, log_of};
use crate::{Plan, plan::UnitPlan};

/// Starts the log of each unit that is new, and has readers of one that has just been reset to a time.
pub async fn carry_resets(earlier: &Plan, new: &Plan, logs: &Place) -> Result<(), Failure> {
    for heir in new.units.iter().filter(|heir| earlier.units.iter().all(|unit| unit.name() != heir.name())) {
        for unit in &earlier.units {
            let mut tags = Vec::new();
            for (reader, tag) in tagged_readers(heir) {
                let is_it = |old: &str| {
                    let is_renamed = new.unit_of(old).is_none() && earlier.unit_of(reader).is_none();
                    let kinds = earlier.kind_of(old).zip(new.kind_of(reader));
                    (old == reader || is_renamed) && kinds.is_some_and(|(was, now)| has_same_input(was, now))
                };
                tags.extend(tagged_readers(unit).find(|(old, _)| is_it(old)).map(|(_, old)| (old, tag)));
            }
            if !tags.is_empty() {
                Ledger::carry_reset(log_of(logs, unit), log_of(logs, heir), &tags).await?;
            }
        }
    }
    Ok(())
}

/// Those whose rows are looked up in are always read whole, and are left out.
fn tagged_readers(unit: &UnitPlan) -> impl Iterator<Item = (&str, Option<&str>)> {
    let readers = unit.settings.intakes.iter().enumerate().filter(|(number, _)| !unit.settings.is_table(*number));
    readers.map(|(number, intake)| (&*intake.reader, (number > 0).then_some(&*intake.reader)))
}

/// Files are remembered by their paths, so any two readers of files may have some in common.
fn has_same_input(one: &NodeKind, other: &NodeKind) -> bool {
    is_same_kind(one, other) && one.option::<String>("topic") == other.option("topic")
}
