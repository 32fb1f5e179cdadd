//! From what `weir import` is given to a reader. No message here repeats it, since it may hold a password.

use std::path::Path;

use anyhow::{Context, bail, ensure};
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value, json};
use url::Url;
use weir_crds::names_a_credential;

pub struct Source {
    pub key: &'static str,
    pub options: Map<String, Value>,
    /// The keys of a Secret.
    pub credentials: Vec<(&'static str, String)>,
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into()
}

impl Source {
    fn new(key: &'static str, mut options: Value) -> Self {
        let options = options.as_object_mut().map(std::mem::take).unwrap_or_default();
        Self {
            key,
            options: options.into_iter().filter(|(_, value)| !value.is_null()).collect(),
            credentials: Vec::new(),
        }
    }

    /// `is_here` says that a path is on this machine.
    pub fn parse(source: &str, watch: bool, is_here: bool) -> anyhow::Result<Self> {
        let files = |key, path: &str| Self::new(key, json!({"paths": [path], "watch": watch.then_some(true)}));
        let is_query = source
            .split_whitespace()
            .next()
            .is_some_and(|it| ["select", "with", "values"].contains(&&*it.to_lowercase()));
        let (scheme, rest) = source.split_once("://").unwrap_or(("file", source));
        let bucket = |key| match rest.split('/').next().is_some_and(|bucket| bucket.contains([':', '@'])) {
            true => bail!("a bucket's credentials go in the environment, or in a Secret that --secret names"),
            false => Ok(files(key, source)),
        };
        match &*scheme.to_lowercase() {
            _ if is_query && !Path::new(source).exists() => Ok(Self::new("readExpression", json!({"sql": source}))),
            "file"
                if ["password=", "pwd="].iter().any(|it| source.to_lowercase().contains(it))
                    && !Path::new(source).exists() =>
            {
                bail!("write a SQL server as postgres:// or sqlserver://USER:PASSWORD@HOST:PORT/DATABASE")
            }
            "file" if is_here => Ok(files("readFiles", &absolute(rest)?)),
            "file" => Ok(files("readFiles", rest)),
            "s3" | "s3a" => bucket("readS3"),
            "gs" => bucket("readGcs"),
            "az" | "ms" => bucket("readAzure"),
            "http" | "https" => Self::of_http(source),
            "kafka" => Self::of_kafka(rest, watch),
            "postgres" | "postgresql" => Self::of_sql("readPostgres", source, std::env::var("PGPASSWORD").ok()),
            "sqlserver" | "mssql" => Self::of_sql("readSqlServer", source, None),
            _ => bail!(
                "the source must be a path, or start with s3, gs, az, http, https, kafka, postgres or sqlserver and ://"
            ),
        }
    }

    fn of_http(source: &str) -> anyhow::Result<Self> {
        let (mut url, mut credentials) = (Url::parse(source).context("the source is not a URL")?, Vec::new());
        url.set_fragment(None);
        if url.password().is_some() || !url.username().is_empty() {
            credentials.extend([
                ("username", decoded(url.username())),
                ("password", decoded(url.password().unwrap_or_default())),
            ]);
            let _ = (url.set_username(""), url.set_password(None));
        }
        if url.query_pairs().any(|(name, _)| names_a_credential(&name)) {
            credentials.push(("query", url.query().unwrap_or_default().into()));
            url.set_query(None);
        }
        Ok(Self { credentials, ..Self::new("readHttp", json!({"url": url.as_str()})) })
    }

    /// It may list several brokers, which no URL can.
    fn of_kafka(rest: &str, watch: bool) -> anyhow::Result<Self> {
        let (login, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (brokers, topic) = rest.split_once('/').context("write it as kafka://BROKER:PORT/TOPIC")?;
        let login = login
            .split_once(':')
            .map(|(user, password)| [("username", decoded(user)), ("password", decoded(password))]);
        let brokers: Vec<_> = brokers.split(',').collect();
        let options =
            json!({"brokers": brokers, "topic": topic, "offset": "start", "until": (!watch).then_some("end")});
        Ok(Self { credentials: login.into_iter().flatten().collect(), ..Self::new("readKafka", options) })
    }

    fn of_sql(key: &'static str, source: &str, password: Option<String>) -> anyhow::Result<Self> {
        let url = Url::parse(source)
            .context("the source is not a URL; in a password, write `/`, `?` and `#` as %2F, %3F and %23")?;
        let parameter =
            |wanted| url.query_pairs().find(|(name, _)| name == wanted).map(|(_, value)| value.into_owned());
        let (server, database) =
            (url.host_str().unwrap_or_default().trim_matches(['[', ']']), decoded(url.path().trim_matches('/')));
        ensure!(
            !server.is_empty() && !database.is_empty() && !database.contains('@'),
            "write it as SCHEME://USER@HOST:PORT/DATABASE"
        );
        let username = Some(decoded(url.username())).filter(|name| !name.is_empty()).or(parameter("user"));
        let tls =
            parameter("sslmode").filter(|mode| mode == "require" || mode.starts_with("verify")).map(|_| json!({}));
        let options =
            json!({"server": server, "port": url.port(), "database": database, "username": username, "tls": tls});
        let password = url.password().map(decoded).or(parameter("password")).or(password);
        Ok(Self { credentials: password.map(|it| ("password", it)).into_iter().collect(), ..Self::new(key, options) })
    }
}

/// The manifest then works from any folder. Only what the user wrote can be a glob, and not if a file has that very name.
fn absolute(path: &str) -> anyhow::Result<String> {
    let here = globset::escape(&std::env::current_dir()?.to_string_lossy());
    let path = if Path::new(path).exists() { globset::escape(path) } else { path.into() };
    Ok(Path::new(&here).join(path.trim_start_matches("./")).to_string_lossy().into())
}
