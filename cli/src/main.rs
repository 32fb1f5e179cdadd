//! The `weir` binary: arguments, progress and output.

mod args;
mod embedded;
mod manifests;
mod output;
mod pods;
mod query;
mod remote;
mod run;
mod serve;
mod units;

use std::{io::IsTerminal, process::ExitCode};

use clap::Parser;
use tracing_subscriber::EnvFilter;

use crate::args::Command;

// It gives freed memory back within seconds, which keeps an idle worker small.
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

// Until then large buffers are used again, not given back at once and faulted in afresh.
#[allow(unsafe_code)]
#[unsafe(export_name = "_rjem_malloc_conf")]
static ALLOCATOR_SETTINGS: &[u8; 51] = b"oversize_threshold:0,dirty_decay_ms:3000,narenas:1\0";

#[tokio::main]
async fn main() -> ExitCode {
    let command = Command::parse();
    let is_server =
        matches!(command, Command::Serve { .. } | Command::Controller(_) | Command::Gateway(_) | Command::Worker(_));
    let filter =
        EnvFilter::try_from_env("WEIR_LOG").unwrap_or_else(|_| if is_server { "weir=info" } else { "off" }.into());
    let colours = std::io::stderr().is_terminal();
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_ansi(colours)
        .with_target(false)
        .init();
    // Two providers are linked in, so rustls will not choose.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();

    let outcome = match command {
        Command::Run { paths, data } => run::run(&paths, &data).await,
        Command::Serve { paths, data, listen } => serve::serve(&paths, &data, listen).await,
        Command::Check { paths, data } => manifests::check(&paths, &data),
        Command::Query { sql, data, format } => query::query(&sql, &data, format).await,
        Command::Units(args) => units::units(args).await,
        Command::Terms(args) => units::terms(args).await,
        Command::Roll(args) => units::roll(args).await,
        Command::Controller(args) => pods::controller(args).await,
        Command::Gateway(args) => pods::gateway(args).await,
        Command::Worker(args) => pods::worker(args).await,
    };
    outcome.unwrap_or_else(|error| {
        // Whoever pipes the output into `head` has had all that they want.
        if error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        output::note(format_args!("error: {error:#}"));
        ExitCode::FAILURE
    })
}
