//! Judges a spec against the units' logs. The last one that passed is kept beside them, to run on if the next does not.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weir_connectors::LogStore;
use weir_crds::{Database, Failure, Pipeline, node::NodeKind};
use weir_ledger::{Footprint, Ledger};
use weir_storage::Place;

use crate::{Plan, Surroundings, plan, plan::UnitPlan};

const ADMITTED: &str = "spec.json";
const FORMAT: u32 = 1;
const STAGED: &str = "rows are staged for";

#[derive(Serialize, Deserialize)]
struct Admitted {
    format: u32,
    pipeline: Pipeline,
    databases: Vec<Database>,
}

#[derive(Clone)]
pub(crate) struct Refusal {
    pub reason: String,
    /// The plan that runs instead, and those of its units that are in the way until they are reset.
    pub earlier: Plan,
    pub obstacles: Vec<String>,
    /// Those that have been reset already. They wait, or they would be in the way again.
    pub waiting: Vec<String>,
    /// Rows are staged, so the end of a term may clear the way.
    pub awaits_roll: bool,
}

pub(crate) async fn judge(new: &Plan, surroundings: &Surroundings) -> Result<Option<Refusal>, Failure> {
    let logs = &surroundings.open(new.storage.as_ref()).await?.join(&new.logs());
    let mut admitted =
        Admitted { format: FORMAT, pipeline: Pipeline::clone(&new.pipeline), databases: new.databases.clone() };
    for metadata in admitted.databases.iter_mut().map(|it| &mut it.metadata).chain([&mut admitted.pipeline.metadata]) {
        (metadata.annotations, metadata.managed_fields) = (None, None);
    }
    let admitted = serde_json::to_vec(&admitted).map_err(Failure::fault)?;
    match logs.get(ADMITTED).await? {
        Some(stored) if stored == admitted => return Ok(None),
        Some(stored) => {
            let broken = || Failure::Fault(format!("{logs}/{ADMITTED} is broken, or from a newer Weir"));
            let stored =
                serde_json::from_slice::<Admitted>(&stored).ok().filter(|it| it.format <= FORMAT).ok_or_else(broken)?;
            // One that can no longer be planned cannot run either. Each unit still checks its own log.
            if let Ok(earlier) = plan(&stored.pipeline, &stored.databases)
                && let Some(refusal) = compare(earlier, new, logs).await?
            {
                return Ok(Some(refusal));
            }
        }
        None => {}
    }
    logs.put(ADMITTED, admitted.into()).await.map(|()| None)
}

async fn compare(earlier: Plan, new: &Plan, logs: &Place) -> Result<Option<Refusal>, Failure> {
    let (mut reasons, mut obstacles, mut waiting) = (Vec::new(), Vec::new(), Vec::new());
    let mut awaits_roll = false;
    for unit in &earlier.units {
        let name = unit.name();
        let logged = Ledger::footprint(Arc::new(LogStore(logs.join(name)))).await?;
        waiting.extend(logged.is_reset.then(|| name.to_owned()));
        if let Some(harm) = harm(unit, &logged, &earlier, new) {
            reasons.push(format!("{harm}. Undo that, or `reset` unit `{name}`"));
            awaits_roll |= harm.starts_with(STAGED);
            obstacles.push(name.to_owned());
        }
    }
    Ok((!reasons.is_empty()).then(|| Refusal { reason: reasons.join(". "), earlier, obstacles, waiting, awaits_roll }))
}

/// What the new plan would do to what this unit of the earlier one has logged.
fn harm(unit: &UnitPlan, logged: &Footprint, earlier: &Plan, new: &Plan) -> Option<String> {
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
        return Some(harm);
    }
    let now = new.units.iter().find(|now| now.name() == name)?;
    let is_kept =
        |node: &str, schema: &str| now.settings.operators.iter().any(|it| *it.node == *node && it.schema == schema);
    if let Some(lost) = logged.operators.iter().find(|state| !is_kept(&state.node, &state.schema)) {
        return Some(format!("node `{}` has state as {}, which this edit would lose", lost.node, lost.schema));
    }
    let stranded = logged.staged.iter().find(|table| now.outputs.iter().all(|output| output.name != **table))?;
    Some(format!(
        "{STAGED} {}, which the unit would no longer write until they are rolled or discarded",
        stranded.described()
    ))
}

/// Readers of files all remember the same things.
fn is_same_kind(one: &NodeKind, other: &NodeKind) -> bool {
    let reads_files = |kind: &NodeKind| kind.option::<Vec<String>>("paths").is_some();
    one.describe().0 == other.describe().0 || (reads_files(one) && reads_files(other))
}

impl Plan {
    fn unit_of(&self, reader: &str) -> Option<&UnitPlan> {
        self.units.iter().find(|unit| unit.settings.intakes.iter().any(|intake| intake.reader == reader))
    }

    fn kind_of(&self, node: &str) -> Option<&NodeKind> {
        self.pipeline.spec.nodes.iter().find(|it| it.name == node).map(|it| &it.kind)
    }
}
