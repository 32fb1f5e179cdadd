//! `weir check`.

use std::{path::PathBuf, process::ExitCode};

use crate::{
    args::Data,
    manifests::Manifests,
    output::{counted, note, say},
};

pub fn check(paths: &[PathBuf], data: &Data) -> anyhow::Result<ExitCode> {
    let Manifests { databases, plans, faults, .. } = Manifests::load(paths)?;
    // The manifests may be meant for a cluster, which has Secrets of its own.
    for (plan, _) in &plans {
        for missing in plan.secrets.iter().filter_map(|name| data.secrets().read(name).err()) {
            note(format_args!("warning: pipeline `{}` could not run here: {missing}", plan.name));
        }
    }
    if !faults.is_empty() {
        return Ok(ExitCode::FAILURE);
    }
    let units = plans.iter().map(|(plan, _)| plan.units.len() as u64).sum();
    let (pipelines, databases) = (counted(plans.len() as u64, "pipeline"), counted(databases.len() as u64, "database"));
    say(format_args!("ok: {pipelines} with {}, {databases}", counted(units, "unit")))?;
    Ok(ExitCode::SUCCESS)
}
