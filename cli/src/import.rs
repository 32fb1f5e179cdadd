//! `weir import`.

use std::{
    fs::{DirBuilder, OpenOptions},
    io::Write,
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    process::ExitCode,
};

use anyhow::{Context, ensure};
use clap::Args;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};
use weir_crds::manifest::documents;
use weir_worker::trial::{Import, Imported};

use crate::{
    args::{Data, Elsewhere, assignment},
    output::{note, say},
    remote::Rest,
    source::Source,
};

#[derive(Args)]
pub struct ImportArgs {
    /// A path or glob; s3://, gs://, az:// or http(s)://…; kafka://BROKER/TOPIC; or postgres:// or sqlserver://USER@HOST/DATABASE
    source: String,
    /// The table's name. The default comes from the source's
    #[arg(long, value_name = "NAME")]
    table: Option<String>,
    /// What to ask of a SQL server. The default is all of --table
    #[arg(long, value_name = "SQL")]
    query: Option<String>,
    /// A bucket's server, if it is not the cloud's own
    #[arg(long, value_name = "URL")]
    endpoint: Option<String>,
    /// The Secret that has the source's credentials
    #[arg(long, value_name = "NAME")]
    secret: Option<String>,
    /// Any other option of the reader, such as region=eu-west-1 or registry=URL. May be repeated
    #[arg(long, value_name = "OPTION=YAML", value_parser = assignment)]
    set: Vec<(String, String)>,
    /// Keep reading new files or messages, instead of finishing
    #[arg(long)]
    watch: bool,
    /// Set bad records aside, instead of stopping at them
    #[arg(long)]
    reject: bool,
    /// For text that is neither UTF-8 nor UTF-16, such as windows-1252
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    #[arg(long, value_name = "CHAR")]
    delimiter: Option<String>,
    /// Whether the first line names the columns
    #[arg(long, value_parser = ["first", "never"])]
    header: Option<String>,
    /// For numbers such as 1,234
    #[arg(long, value_parser = ["point", "comma"])]
    decimal: Option<String>,
    /// For dates such as 03/04/2026
    #[arg(long, value_parser = ["dayFirst", "monthFirst"])]
    dates: Option<String>,
    #[command(flatten)]
    data: Data,
    #[command(flatten)]
    elsewhere: Elsewhere,
}

fn given<const N: usize>(options: [(&str, &Option<String>); N]) -> Map<String, Value> {
    options.into_iter().filter_map(|(name, value)| Some((name.into(), value.clone()?.into()))).collect()
}

pub async fn import(args: ImportArgs) -> anyhow::Result<ExitCode> {
    let Elsewhere { server, namespace } = &args.elsewhere;
    let Source { key, mut options, credentials } = Source::parse(&args.source, args.watch, server.is_none())?;
    options.extend(given([("endpoint", &args.endpoint), ("query", &args.query)]));
    if options.contains_key("server") && args.query.is_none() {
        let table = args.table.as_ref().context("a SQL server needs --query, or --table to read a table whole")?;
        options.insert("query".into(), format!("SELECT * FROM {table}").into());
    }
    for (name, text) in &args.set {
        let value = documents(&format!("value: {text}")).ok().and_then(|mut it| it.pop()?.value.get("value").cloned());
        options.insert(name.clone(), value.unwrap_or_else(|| text.as_str().into()));
    }
    ensure!(
        credentials.is_empty() || server.is_none(),
        "with --server, put the password in a Secret and give --secret"
    );
    let secret = match &args.secret {
        None if !credentials.is_empty() => Some(keep(&credentials, &options, &args.data)?),
        named => named.clone(),
    };
    options.extend(secret.map(|name| ("secretRef".into(), json!({"name": name}))));
    let import = Import {
        reader: Some(Map::from_iter([(key.into(), options.into())])),
        options: given([
            ("encoding", &args.encoding),
            ("delimiter", &args.delimiter),
            ("header", &args.header),
            ("decimal", &args.decimal),
        ]),
        table: args.table,
        dates: args.dates,
        reject: args.reject,
        ..Import::default()
    };
    let manifest = match server {
        Some(server) => Rest::new(server)?.try_out::<Imported>(namespace.as_deref(), "import", &import).await?.manifest,
        None => import.manifest(&args.data.surroundings(std::env::current_dir()?)).await.map_err(anyhow::Error::msg)?,
    };
    say(manifest.trim_end())?;
    Ok(ExitCode::SUCCESS)
}

/// Makes a Secret where `weir run` will look for it. Its name is the source's own, so that no other is overwritten.
fn keep(credentials: &[(&str, String)], source: &Map<String, Value>, data: &Data) -> anyhow::Result<String> {
    let name = format!("import-{:.8x}", Sha256::digest(json!(source).to_string()));
    let folder = data.secrets().0.join(&name);
    let write = || {
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let open = |key| OpenOptions::new().create(true).write(true).truncate(true).mode(0o600).open(folder.join(key));
        credentials.iter().try_for_each(|(key, value)| open(key)?.write_all(value.as_bytes()))
    };
    write().with_context(|| format!("cannot write {}", folder.display()))?;
    note(format_args!("the credentials are in {}; on a cluster, make them the Secret `{name}`", folder.display()));
    Ok(name)
}
