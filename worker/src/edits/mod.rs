//! Judges a spec against the units' logs. The last one that passed is kept beside them, to run on if the next does not.

mod credentials;
mod harm;
mod renamed;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weir_connectors::LogStore;
use weir_crds::{Database, Failure, Pipeline, node::NodeKind};
use weir_ledger::{Ledger, Store};
use weir_storage::Place;

pub(crate) use self::credentials::Halted;
use self::harm::{Harm, harm};
use crate::{Plan, Surroundings, plan, plan::UnitPlan};

const ADMITTED: &str = "spec.json";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Admitted {
    format: u32,
    pipeline: Pipeline,
    databases: Vec<Database>,
}

#[derive(Clone)]
pub(crate) struct RefusedEdit {
    pub reason: String,
    /// The plan that runs instead, and those of its units that are in the way until they are reset.
    pub earlier: Plan,
    pub obstacles: Vec<String>,
    /// Those that have been reset already. They wait, or they would be in the way again.
    pub waiting: Vec<String>,
    /// Rows are staged, so the end of a term may clear the way.
    pub awaits_roll: bool,
    /// The nodes of `earlier` that lack a credential, so that their units cannot run.
    pub lacking: Vec<String>,
}

pub(crate) async fn judge(new: &Plan, surroundings: &Surroundings) -> Result<Option<RefusedEdit>, Failure> {
    let logs = &surroundings.open(new.storage.as_ref()).await?.join(&new.logs());
    let mut admitted =
        Admitted { format: FORMAT, pipeline: Pipeline::clone(&new.pipeline), databases: new.databases.clone() };
    for metadata in admitted.databases.iter_mut().map(|it| &mut it.metadata).chain([&mut admitted.pipeline.metadata]) {
        (metadata.annotations, metadata.managed_fields) = (None, None);
    }
    credentials::withhold(&mut admitted.pipeline);
    let admitted = serde_json::to_vec(&admitted).map_err(Failure::fault)?;
    match logs.get(ADMITTED).await? {
        Some(stored) if stored == admitted => return Ok(None),
        Some(stored) => {
            let unread = |cause| Failure::Fault(format!("cannot read {logs}/{ADMITTED}: {cause}"));
            let mut stored: Admitted = weir_crds::read_stored(&stored, FORMAT).map_err(unread)?;
            let lacking = credentials::restore(&mut stored.pipeline, &new.pipeline);
            // One that can no longer be planned cannot run either. Each unit still checks its own log.
            if let Ok(earlier) = plan(&stored.pipeline, &stored.databases) {
                if let Some(refusal) = compare(earlier.clone(), lacking, new, logs).await? {
                    return Ok(Some(refusal));
                }
                renamed::carry_resets(&earlier, new, logs).await?;
            }
        }
        None => {}
    }
    logs.put(ADMITTED, admitted.into()).await.map(|()| None)
}

async fn compare(
    earlier: Plan,
    lacking: Vec<String>,
    new: &Plan,
    logs: &Place,
) -> Result<Option<RefusedEdit>, Failure> {
    let (mut reasons, mut obstacles, mut waiting) = (Vec::new(), Vec::new(), Vec::new());
    let mut awaits_roll = false;
    for unit in &earlier.units {
        let name = unit.name();
        let logged = Ledger::footprint(log_of(logs, unit)).await?;
        waiting.extend(logged.is_reset.then(|| name.to_owned()));
        if let Some(harm) = harm(unit, &logged, &earlier, new) {
            let (Harm::Lasting(cause) | Harm::UntilRolled(cause)) = &harm;
            reasons.push(format!("{cause}. Undo that, or `reset` unit `{name}`"));
            awaits_roll |= matches!(harm, Harm::UntilRolled(_));
            obstacles.push(name.to_owned());
        }
    }
    Ok((!reasons.is_empty()).then(|| RefusedEdit {
        reason: reasons.join(". "),
        earlier,
        obstacles,
        waiting,
        awaits_roll,
        lacking,
    }))
}

fn log_of(logs: &Place, unit: &UnitPlan) -> Arc<dyn Store> {
    Arc::new(LogStore(logs.join(unit.name())))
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
