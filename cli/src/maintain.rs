//! `weir maintain`.

use std::{path::PathBuf, process::ExitCode, time::Duration};

use weir_worker::OpenDatabase;

use crate::{
    args::Data,
    manifests::Manifests,
    output::{note, say},
};

pub async fn maintain(paths: &[PathBuf], data: &Data) -> anyhow::Result<ExitCode> {
    let manifests = Manifests::load(paths)?;
    let mut is_sound = manifests.faults.is_empty();
    for database in &manifests.databases {
        for (table, outcome) in
            OpenDatabase::open(database, &data.surroundings("/".into())).await?.maintain(Duration::ZERO).await
        {
            match outcome {
                Ok(done) if done == Default::default() && table.ends_with("._rejected") => {}
                Ok(done) => say(format_args!("{table}: {done}"))?,
                Err(failure) => {
                    note(format_args!("error: {table}: {failure}"));
                    is_sound = false;
                }
            }
        }
    }
    Ok(if is_sound { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
