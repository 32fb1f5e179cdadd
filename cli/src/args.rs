use std::{net::SocketAddr, path::PathBuf};

use clap::{Args, Parser, ValueEnum};
use weir_crds::Storage;
use weir_protocol::{Authority, Controller, TOKEN_FILE, TOKEN_FOLDER};
use weir_storage::Secrets;
use weir_worker::Surroundings;

/// Moves streams and files into time-series tables, exactly once.
#[derive(Parser)]
#[command(name = "weir", version)]
pub enum Command {
    /// Run manifests here until their units finish
    Run {
        /// Manifests, or folders of them
        #[arg(required = true)]
        paths: Vec<PathBuf>,
        #[command(flatten)]
        data: Data,
    },
    /// Run manifests here and stay up, with the REST API
    Serve {
        /// Manifests, or folders of them
        paths: Vec<PathBuf>,
        #[command(flatten)]
        data: Data,
        /// The address of the REST API. Its token is WEIR_TOKEN, or one that is made and printed
        #[arg(long, default_value = "127.0.0.1:8080", value_name = "ADDR")]
        listen: String,
    },
    /// Validate manifests, naming the file and line of each fault
    Check {
        /// Manifests, or folders of them
        #[arg(required = true)]
        paths: Vec<PathBuf>,
        #[command(flatten)]
        data: Data,
    },
    /// Run pipelines on a sample, and show each node's rows. Nothing is written
    Test(crate::test::TestArgs),
    /// Infer a Database and a Pipeline from a sample of a source, and print them
    Import(Box<crate::import::ImportArgs>),
    /// Run SQL over the tables
    Query(QueryArgs),
    /// Compact, expire and vacuum the tables of manifests' databases, once. `serve` does it by itself
    Maintain {
        /// Manifests, or folders of them
        #[arg(required = true)]
        paths: Vec<PathBuf>,
        #[command(flatten)]
        data: Data,
    },
    /// List units and their phases
    Units(UnitsArgs),
    /// List a unit's terms, newest first
    Terms(TermsArgs),
    /// End a unit's term, publishing it, and open the next
    Roll(RollArgs),
    /// Have a unit's triggered reader read
    Trigger(RequestArgs),
    /// Pass over a file that a unit cannot read. It is read after all if it is written again
    Skip {
        #[command(flatten)]
        of: RequestArgs,
        /// The file's whole path, or its end
        path: String,
    },
    /// Drop the rows that a unit has staged for its term, and open the next
    Discard(RequestArgs),
    /// Have a unit forget its state and what it has read, and read again. Rows that are published stay
    Reset {
        #[command(flatten)]
        of: RequestArgs,
        /// Read from this time, in RFC 3339, instead of from the start
        #[arg(long, value_name = "TIME")]
        to: Option<chrono::DateTime<chrono::Utc>>,
    },
    /// Apply a package, or any manifests, to a running Weir
    Deploy {
        /// Manifests, or folders of them
        #[arg(required = true)]
        paths: Vec<PathBuf>,
        /// End when every unit runs, and fail if one does not
        #[arg(long)]
        wait: bool,
        #[command(flatten)]
        target: Target,
    },
    /// Delete a package's resources. Its data stays, unless you say otherwise
    Teardown {
        /// The value of its label weir.dev/package
        package: String,
        /// Delete its tables and unit logs too, for good
        #[arg(long)]
        rm_data: bool,
        #[command(flatten)]
        target: Target,
    },
    /// Print the latest lines of a pipeline's or a database's log
    Logs {
        name: String,
        #[command(flatten)]
        target: Target,
    },
    /// Print the JSON Schema of manifests, for an editor
    Schema,
    /// Print a shell's completions for this command
    Completions { shell: clap_complete::Shell },
    /// What the controller's pod runs
    Controller(ControllerArgs),
    /// What the gateway's pod runs
    Gateway(PodArgs),
    /// What a pipeline's pod runs
    Worker(PodArgs),
    /// What a database's pod runs
    Database(PodArgs),
    /// What a server starts to answer a database's queries
    #[command(name = weir_worker::QUERIES_COMMAND, hide = true)]
    AnswerQueries,
}

#[derive(Args)]
pub struct Data {
    /// The folder of the tables, unit logs and secrets; or a bucket's URL, with credentials from the environment
    #[arg(long = "data", env = "WEIR_DATA", default_value = ".weir", value_name = "DIR")]
    location: String,
}

impl Data {
    pub fn storage(&self) -> Storage {
        Storage::at(&self.location)
    }

    /// Relative paths start from `folder`.
    pub fn surroundings(&self, folder: PathBuf) -> Surroundings {
        Surroundings {
            storage: self.storage(),
            secrets: self.secrets(),
            folder,
            host: std::net::Ipv4Addr::LOCALHOST.into(),
        }
    }

    pub fn secrets(&self) -> Secrets {
        Secrets(PathBuf::from(self.storage().folder().unwrap_or(".weir")).join("secrets"))
    }
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Csv,
    /// One object a line
    Json,
}

/// How to reach a running Weir.
#[derive(Args)]
pub struct Target {
    /// A Weir's URL, whose token is in WEIR_TOKEN. The default is the current kubectl context
    #[arg(long, env = "WEIR_SERVER", value_name = "URL")]
    pub server: Option<String>,
    #[arg(short, long)]
    pub namespace: Option<String>,
    /// A kubectl context other than the current one
    #[arg(long)]
    pub context: Option<String>,
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
}

#[derive(Args)]
pub struct QueryArgs {
    pub sql: String,
    #[command(flatten)]
    pub data: Data,
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
    /// Read a table at a Delta version; may be repeated
    #[arg(long, value_name = "TABLE=VERSION", value_parser = table_at)]
    pub at: Vec<(String, u64)>,
    #[command(flatten)]
    pub elsewhere: Elsewhere,
}

/// For a command that works here unless it is told otherwise.
#[derive(Args)]
pub struct Elsewhere {
    /// Have a running Weir do it, instead of this process. Its token is in WEIR_TOKEN
    #[arg(long, value_name = "URL")]
    pub server: Option<String>,
    #[arg(short, long, requires = "server")]
    pub namespace: Option<String>,
}

pub fn assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("it needs an `=`")
}

fn table_at(text: &str) -> Result<(String, u64), &'static str> {
    text.split_once('=')
        .and_then(|(table, version)| Some((table.into(), version.parse().ok()?)))
        .ok_or("write it like trades=12")
}

#[derive(Args)]
pub struct RequestArgs {
    pub pipeline: String,
    pub unit: String,
    /// A name for this request, such as a run id; a repeat changes nothing
    #[arg(long, value_name = "K")]
    pub key: Option<String>,
    #[command(flatten)]
    pub target: Target,
}

#[derive(Args)]
pub struct UnitsArgs {
    /// The default is every pipeline
    pub pipeline: Option<String>,
    #[command(flatten)]
    pub target: Target,
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
}

#[derive(Args)]
pub struct TermsArgs {
    pub pipeline: String,
    pub unit: String,
    /// Start below this term
    #[arg(long, value_name = "N")]
    pub before: Option<u64>,
    #[arg(long, default_value_t = 20, value_name = "N")]
    pub limit: usize,
    #[command(flatten)]
    pub target: Target,
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
}

#[derive(Args)]
pub struct RollArgs {
    pub pipeline: String,
    pub unit: String,
    /// The term to end; a repeat changes nothing. The default is the current one
    #[arg(long, value_name = "N")]
    pub from: Option<u64>,
    /// A name for this roll, such as a run id; a repeat gets the first result
    #[arg(long, value_name = "K")]
    pub key: Option<String>,
    /// Refuse, and leave the term open, if it has fewer rows
    #[arg(long, value_name = "N")]
    pub min_rows: Option<u64>,
    /// Refuse, and leave the term open, if it has no such file; may be repeated
    #[arg(long = "expect-path", value_name = "GLOB")]
    pub expect_paths: Vec<String>,
    /// End when the term has finished, and fail if the unit does
    #[arg(long)]
    pub wait: bool,
    #[command(flatten)]
    pub target: Target,
}

#[derive(Args)]
pub struct ControllerArgs {
    /// The installation's settings, as JSON
    #[arg(long, env = "WEIR_INSTALLATION")]
    pub installation: String,
    /// The folder of tls.crt, tls.key and ca.crt
    #[arg(long, value_name = "DIR")]
    pub tls: PathBuf,
    /// This pod's name and address. With them, several controllers elect a leader
    #[arg(long, env = "WEIR_POD_NAME", requires = "pod_ip")]
    pub pod_name: Option<String>,
    #[arg(long, env = "WEIR_POD_IP", value_name = "IP")]
    pub pod_ip: Option<std::net::IpAddr>,
    /// The address of the gRPC server
    #[arg(long, default_value = "0.0.0.0:8443", value_name = "ADDR")]
    pub grpc: SocketAddr,
    /// The address of the health and metrics routes
    #[arg(long, default_value = "0.0.0.0:8080", value_name = "ADDR")]
    pub listen: String,
}

#[derive(Args)]
pub struct PodArgs {
    /// The controller's URL
    #[arg(long, env = "WEIR_CONTROLLER", value_name = "URL")]
    controller: String,
    /// The certificate, in PEM, that signed the controller's
    #[arg(long, env = "WEIR_CONTROLLER_CA", hide_env_values = true, allow_hyphen_values = true, value_name = "PEM")]
    controller_ca: Option<String>,
    /// A file that has that certificate instead, and is followed as it changes
    #[arg(long, value_name = "FILE", required_unless_present = "controller_ca")]
    controller_ca_file: Option<PathBuf>,
    /// The pod's projected token
    #[arg(long, default_value_t = format!("{TOKEN_FOLDER}/{TOKEN_FILE}"), value_name = "FILE")]
    token_file: String,
    #[arg(long, default_value = "0.0.0.0:8080", value_name = "ADDR")]
    pub listen: String,
}

impl PodArgs {
    pub fn controller(&self) -> std::io::Result<Controller> {
        let pem = || Authority::Pem(self.controller_ca.clone().unwrap_or_default());
        let authority = self.controller_ca_file.clone().map_or_else(pem, Authority::File);
        Controller::new(self.controller.clone(), authority, (&self.token_file).into())
    }
}
