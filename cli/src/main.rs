//! The `weir` binary: arguments, progress and output.

mod args;
mod check;
mod embedded;
mod http;
mod import;
mod maintain;
mod manifests;
mod memory;
mod output;
mod packages;
mod pods;
mod query;
mod remote;
mod run;
mod serve;
mod signals;
mod source;
mod telemetry;
mod test;
mod units;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use weir_crds::{Repair, RepairAction};
use weir_gateway::LogLines;

use crate::args::Command;

/// Planning a query recurses as deep as its expressions, and the limits on those assume this much stack.
const STACK_BYTES: usize = 16 << 20;

fn main() -> ExitCode {
    let command = Command::parse();
    let server = match command {
        Command::Serve { .. } => Some("weir"),
        Command::Controller(_) => Some("weir-controller"),
        Command::Gateway(_) => Some("weir-gateway"),
        Command::Worker(_) => Some("weir-worker"),
        Command::Database(_) | Command::AnswerQueries => Some("weir-database"),
        _ => None,
    };
    memory::refuse_huge_pages();
    // Two providers are linked in, so rustls will not choose.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let log_lines = LogLines::default();
    let _traces = telemetry::start(server, log_lines.clone());

    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(STACK_BYTES).build();
    let outcome = runtime.map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(execute(command, log_lines));
        // Whatever is still running, such as a compaction, is safe to cut off. A shutdown would make Delta's kernel panic.
        std::mem::forget(runtime);
        outcome
    });
    outcome.unwrap_or_else(|error| {
        // Whoever pipes the output into `head` has had all that they want.
        if error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        output::note(format_args!("error: {error:#}"));
        ExitCode::FAILURE
    })
}

async fn execute(command: Command, log_lines: LogLines) -> anyhow::Result<ExitCode> {
    match command {
        Command::Run { paths, data } => run::run(&paths, &data).await,
        Command::Serve { paths, data, listen } => serve::serve(&paths, &data, listen, log_lines).await,
        Command::Check { paths, data } => check::check(&paths, &data),
        Command::Test(args) => test::test(args).await,
        Command::Import(args) => import::import(*args).await,
        Command::Schema => {
            Ok(output::say(format_args!("{:#}", weir_crds::manifest_schema())).map(|()| ExitCode::SUCCESS)?)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "weir", &mut script);
            Ok(output::say(String::from_utf8_lossy(&script)).map(|()| ExitCode::SUCCESS)?)
        }
        Command::Query(args) => query::query(args).await,
        Command::Maintain { paths, data } => maintain::maintain(&paths, &data).await,
        Command::Units(args) => units::units(args).await,
        Command::Terms(args) => units::terms(args).await,
        Command::Roll(args) => units::roll(args).await,
        Command::Trigger(args) => units::trigger(args).await,
        Command::Skip { of, path } => {
            units::repair(of, Repair { path: Some(path), ..Repair::new(RepairAction::Skip) }).await
        }
        Command::Discard(of) => units::repair(of, Repair::new(RepairAction::Discard)).await,
        Command::Reset { of, to } => units::repair(of, Repair { time: to, ..Repair::new(RepairAction::Reset) }).await,
        Command::Deploy { paths, wait, target } => packages::deploy(&paths, wait, &target).await,
        Command::Teardown { package, rm_data, target } => packages::teardown(&package, rm_data, &target).await,
        Command::Logs { name, target } => packages::logs(&name, &target).await,
        Command::Controller(args) => pods::controller(args).await,
        Command::Gateway(args) => pods::gateway(args).await,
        Command::Worker(args) | Command::Database(args) => pods::worker(args).await,
        Command::AnswerQueries => Ok(weir_worker::answer_queries().await.map(|()| ExitCode::SUCCESS)?),
    }
}
