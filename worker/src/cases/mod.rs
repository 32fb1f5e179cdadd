//! Runs each case in `operators/cases` three ways: straight, in batches of random sizes, and with kills and rolls.
//! The plan and the engine are real; the readers, the writers and the clock are the case's.
#![allow(clippy::unwrap_used)]

mod case;
mod stage;

use std::{future::ready, path::Path};

use futures::{StreamExt, stream};
use weir_crds::manifest::{documents, typed};

use self::{case::Case, stage::Way};

const SEEDS: u64 = 4;
/// A run mostly waits, for its log or its pauses.
const AT_ONCE: usize = 8;

async fn run_all(folder: &str) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
    let only = std::env::var("WEIR_CASE").unwrap_or_default();
    let files = std::fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path());
    let mut cases: Vec<(String, Case)> = Vec::new();
    for file in files.filter(|file| file.extension().is_some_and(|it| it == "yaml")) {
        let name = file.file_name().unwrap().to_string_lossy();
        for document in documents(&std::fs::read_to_string(&file).unwrap()).unwrap() {
            let mut case: Case = typed(&document.value).unwrap_or_else(|fault| panic!("{name}: {fault}"));
            if case.inputs.is_empty() {
                case.inputs = cases.last().filter(|(file, _)| *file == name).expect(&name).1.inputs.clone();
            }
            cases.push((name.to_string(), case));
        }
    }
    cases.retain(|(file, _)| file.contains(&only));
    let count = cases.len();
    let outcome = |(file, case): (String, Case)| {
        let (label, folder) = (format!("{file}, `{}`", case.name), folder.clone());
        let task = tokio::spawn(async move { run(&case, &folder).await });
        async move { task.await.unwrap_or_else(|panic| Err(panic.to_string())).err().map(|it| format!("{label}: {it}")) }
    };
    let faults: Vec<_> = stream::iter(cases).map(outcome).buffer_unordered(AT_ONCE).filter_map(ready).collect().await;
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
