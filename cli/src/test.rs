//! `weir test`.

use std::{collections::BTreeMap, path::PathBuf, process::ExitCode};

use anyhow::{Context, ensure};
use clap::Args;
use serde_json::{Value, json};
use weir_gateway::FOLDER_ANNOTATION;
use weir_worker::trial::{File, MAX_FILE, NodeReport, Report, Test};

use crate::{
    args::{Data, Elsewhere, Format, assignment},
    manifests::Manifests,
    output::{counted, print_texts, say},
    remote::Rest,
    signals::interruption,
};

#[derive(Args)]
pub struct TestArgs {
    /// Manifests, or folders of them
    #[arg(required = true)]
    paths: Vec<PathBuf>,
    /// Test only this pipeline
    #[arg(long, value_name = "NAME")]
    pipeline: Option<String>,
    /// Have a reader read this file instead of its source; or give a decoder's rows. May be repeated
    #[arg(long, value_name = "NODE=FILE", value_parser = assignment)]
    input: Vec<(String, String)>,
    /// Fail unless a node gives just this file's rows, in any order. May be repeated
    #[arg(long, value_name = "NODE=FILE", value_parser = assignment)]
    expect: Vec<(String, String)>,
    /// How many of each node's rows to show
    #[arg(long, default_value_t = 5, value_name = "N")]
    rows: usize,
    /// How many records each reader takes from its source. The default is 1,000
    #[arg(long, value_name = "N")]
    sample: Option<usize>,
    /// With json, an object for each node
    #[arg(long, default_value = "table", value_parser = ["table", "json"])]
    format: String,
    #[command(flatten)]
    data: Data,
    #[command(flatten)]
    elsewhere: Elsewhere,
}

fn files(named: &[(String, String)]) -> anyhow::Result<BTreeMap<String, File>> {
    let read = |(node, path): &(String, String)| {
        let reading = || format!("cannot read {path}");
        let size = std::fs::metadata(path).with_context(reading)?.len();
        ensure!(size <= MAX_FILE as u64, "{path} is past the limit of {} MiB for a test's file", MAX_FILE >> 20);
        Ok((
            node.clone(),
            File { name: path.clone(), content: std::fs::read(path).with_context(reading)?.into(), is_cut: false },
        ))
    };
    named.iter().map(read).collect()
}

pub async fn test(args: TestArgs) -> anyhow::Result<ExitCode> {
    let Elsewhere { server, namespace } = &args.elsewhere;
    let manifests =
        if server.is_some() { Manifests::load_for_deploy(&args.paths) } else { Manifests::load(&args.paths) }?;
    if !manifests.faults.is_empty() {
        return Ok(ExitCode::FAILURE);
    }
    let (mut pipelines, databases): (Vec<_>, Vec<_>) =
        manifests.anchored.into_iter().partition(|it| it["kind"] == "Pipeline");
    pipelines.retain(|pipeline| args.pipeline.as_ref().is_none_or(|name| pipeline["metadata"]["name"] == **name));
    let (inputs, expected, mut is_sound) = (files(&args.input)?, files(&args.expect)?, true);
    ensure!(!pipelines.is_empty(), "found no such Pipeline there");
    ensure!(
        pipelines.len() == 1 || (inputs.is_empty() && expected.is_empty()),
        "--input and --expect are for one pipeline; name it with --pipeline"
    );
    for pipeline in pipelines {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let (name, folder) =
            (text(&pipeline["metadata"]["name"]), text(&pipeline["metadata"]["annotations"][FOLDER_ANNOTATION]));
        let (resources, inputs, expected) = ([&databases[..], &[pipeline]].concat(), inputs.clone(), expected.clone());
        let test = Test { resources, inputs, expected, rows: Some(args.rows), sample: args.sample };
        let run = async {
            match server {
                Some(server) => Ok(Rest::new(server)?.try_out(namespace.as_deref(), "test", &test).await?),
                None => test.run(&args.data.surroundings(folder.into())).await.map_err(anyhow::Error::msg),
            }
        };
        let Report { nodes } = tokio::select! {
            report = run => report?,
            () = interruption()? => anyhow::bail!("interrupted"),
        };
        is_sound &= nodes.iter().all(|node| node.errors.is_empty());
        for node in nodes {
            if args.format == "json" { say(with_pipeline(&name, &node))? } else { show(&name, node)? }
        }
    }
    ensure!(is_sound, "the test failed");
    Ok(ExitCode::SUCCESS)
}

fn with_pipeline(pipeline: &str, node: &NodeReport) -> Value {
    let mut object = json!(node);
    object["pipeline"] = pipeline.into();
    object
}

fn show(pipeline: &str, NodeReport { name, table, count, errors, notes }: NodeReport) -> anyhow::Result<()> {
    if table.columns.is_empty() {
        say(format_args!("{pipeline}.{name}: bytes"))?;
    } else {
        say(format_args!("{pipeline}.{name}: {}", counted(count as u64, "row")))?;
        let names: Vec<_> = table.columns.iter().map(|column| format!("{}\n{}", column.name, column.kind)).collect();
        print_texts(&names, &table.rows, Format::Table)?;
    }
    notes.iter().try_for_each(|note| say(format_args!("  note: {note}")))?;
    errors.iter().for_each(|error| crate::output::note(format_args!("  error: {name}: {error}")));
    Ok(say("")?)
}
