//! What can be asked of a unit, and its answers.

mod repair;
mod roll;
mod trigger;

pub use repair::{Repair, RepairAction, RepairAnswer, RepairOutcome};
pub use roll::{Expect, Roll, RollAnswer, RollOutcome};
pub use trigger::{Trigger, TriggerAnswer, TriggerOutcome};

/// A key is the name by which a request or an upload is known when it is repeated.
pub fn check_key(key: Option<&str>) -> Result<(), &'static str> {
    let fits = key.is_none_or(|key| (1..=512).contains(&key.chars().count()));
    if fits { Ok(()) } else { Err("key must have 1 to 512 characters") }
}
