//! A folder with a manifest in it, and the commands that run there.

use std::{
    fs,
    io::{BufRead, BufReader},
    path::PathBuf,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use reqwest::blocking::{Client, RequestBuilder};
use serde_json::Value;
use tempfile::TempDir;

pub const TOKEN: &str = "test-token";
pub const UNIT: &str = "/streamprocessor/pipelines/load/units/ingest";

/// Tests change it with `replace`.
pub const MANIFEST: &str = "\
apiVersion: weir.dev/v1alpha1
kind: Database
metadata: {name: db}
spec:
  tables:
    - name: readings
      timeColumn: time
      columns:
        - {name: time, type: timestamp}
        - {name: id, type: long}
---
apiVersion: weir.dev/v1alpha1
kind: Pipeline
metadata: {name: load}
spec:
  checkpointInterval: 1h
  nodes:
    - name: ingest
      readFiles: {paths: [in/*.csv], watch: false}
    - name: decode
      decodeCsv: {}
    - name: store
      writeDatabase: {database: db, table: readings, directWrite: true}
";

/// A unit that looks for files only when it starts or is rolled.
pub fn watching() -> String {
    MANIFEST.replace("watch: false", "watch: true, pollInterval: 1h")
}

pub fn csv(ids: impl IntoIterator<Item = i64>) -> String {
    ids.into_iter().fold("time,id\n".into(), |text, id| text + &format!("2026-03-02T00:00:00Z,{id}\n"))
}

pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(90), "never happened: {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub struct Project(pub TempDir);

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Ran {
    #[track_caller]
    pub fn succeeds(self) -> String {
        assert_eq!(self.code, 0, "{self:?}");
        self.out
    }

    #[track_caller]
    pub fn fails_with(self, message: &str) {
        assert!(self.code == 1 && self.err.contains(message), "expected `{message}` in {self:?}");
    }
}

impl Project {
    pub fn new(manifest: &str) -> Self {
        // The space and the brackets must not be taken for anything but a name.
        let project = Self(TempDir::with_prefix("weir [test] ").unwrap());
        project.write("m.yaml", manifest);
        project
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Writes a file whole, as an upload would.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(".draft"), content).unwrap();
        fs::rename(self.path(".draft"), self.path(name)).unwrap();
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_weir"));
        command.args(args).current_dir(self.0.path()).env_clear().env("WEIR_TOKEN", TOKEN);
        command
    }

    pub fn weir(&self, args: &[&str]) -> Ran {
        let output = self.command(args).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ran { code: output.status.code().unwrap(), out: text(output.stdout), err: text(output.stderr) }
    }

    pub fn run(&self) -> Ran {
        self.weir(&["run", "m.yaml"])
    }

    pub fn query(&self, sql: &str) -> Vec<Value> {
        self.weir(&["query", sql, "--format", "json"]).succeeds().lines().map(|line| line.parse().unwrap()).collect()
    }

    pub fn ids(&self) -> Vec<i64> {
        self.query("SELECT id FROM readings ORDER BY id").iter().map(|row| row["id"].as_i64().unwrap()).collect()
    }

    pub fn serve(&self) -> Server {
        let mut command = self.command(&["serve", "m.yaml", "--listen", "127.0.0.1:0"]);
        let mut process = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let line = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let client = Client::builder().no_proxy().timeout(Duration::from_secs(90)).build().unwrap();
        let server = Server { process, url: line.trim_start_matches("listening on ").into(), client };
        eventually("ready", || server.anonymous("/readyz").0 == 200);
        server
    }
}

/// Dropping it is a `kill -9`.
pub struct Server {
    process: Child,
    pub url: String,
    client: Client,
}

fn send(request: RequestBuilder) -> (u16, Value) {
    let response = request.send().unwrap();
    let (status, text) = (response.status().as_u16(), response.text().unwrap());
    (status, text.parse().unwrap_or(Value::String(text)))
}

impl Server {
    pub fn anonymous(&self, path: &str) -> (u16, Value) {
        send(self.client.get(self.url.clone() + path))
    }

    pub fn get_as(&self, token: &str, path: &str) -> (u16, Value) {
        send(self.client.get(self.url.clone() + path).bearer_auth(token))
    }

    pub fn get(&self, path: &str) -> (u16, Value) {
        self.get_as(TOKEN, path)
    }

    pub fn post(&self, path: &str, body: &str) -> (u16, Value) {
        send(self.client.post(self.url.clone() + path).bearer_auth(TOKEN).body(body.to_owned()))
    }

    pub fn roll(&self, body: &str) -> (u16, Value) {
        self.post(&format!("{UNIT}/rolls"), body)
    }

    pub fn unit(&self) -> Value {
        self.get("/streamprocessor/pipelines/load/units").1[0].clone()
    }

    pub fn open_term(&self) -> Value {
        self.get(&format!("{UNIT}/terms")).1["terms"][0].clone()
    }

    #[track_caller]
    pub fn finished(&self, term: u64) -> Value {
        let (_, term) = self.get(&format!("{UNIT}/terms/{term}?wait=60s"));
        assert_eq!(term["state"], "finished", "{term}");
        term
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
