//! Runs each case in `operators/cases` three ways: straight, in batches of random sizes, and with kills and rolls.
//! The plan and the engine are real; the readers, the writers and the clock are the case's.
#![allow(clippy::unwrap_used)]

mod case;
mod stage;

use std::path::Path;

use weir_crds::manifest::{documents, typed};

use self::{case::Case, stage::Way};

const SEEDS: u64 = 4;

async fn run_all(folder: &str) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
    let only = std::env::var("WEIR_CASE").unwrap_or_default();
    let files = std::fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path());
    let (mut faults, mut count) = (Vec::new(), 0);
    for file in
        files.filter(|file| file.extension().is_some_and(|it| it == "yaml") && file.to_string_lossy().contains(&only))
    {
        for document in documents(&std::fs::read_to_string(&file).unwrap()).unwrap() {
            let case: Case = typed(&document.value).unwrap_or_else(|fault| panic!("{}: {fault}", file.display()));
            count += 1;
            if let Err(fault) = run(&case, &folder).await {
                faults.push(format!("{}, `{}`: {fault}", file.file_name().unwrap().display(), case.name));
            }
        }
    }
    assert!(count > 0 && faults.is_empty(), "{} of {count} cases failed:\n{}", faults.len(), faults.join("\n"));
}

async fn run(case: &Case, folder: &Path) -> Result<(), String> {
    let plan = match case.plan() {
        Err(fault) => return case.judge(Err(fault)),
        Ok(plan) => plan,
    };
    let seeded = (0..SEEDS).flat_map(|seed| [Way::Batched(seed), Way::Disturbed(seed)]);
    // Each run with Python starts a process, and so does each kill.
    for way in [Way::Straight].into_iter().chain(seeded).take(if folder.ends_with("python") { 3 } else { usize::MAX }) {
        case.judge(stage::perform(case, plan.clone(), way, folder).await)
            .map_err(|fault| format!("{way:?}: {fault}"))?;
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn every_operator_gives_its_expected_rows_however_it_is_run() {
    run_all("operators/cases").await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Python with pyarrow, pandas and Polars; `make test-operators` runs it"]
async fn python_gives_its_expected_rows_however_it_is_run() {
    run_all("operators/cases/python").await;
}
