//! `readPostgres` and `writePostgres`. Both go by COPY.

mod destination;
mod packer;
mod reader;
mod shape;

use std::ops::Deref;

pub use destination::PostgresTable;
pub use reader::{PostgresFetch, columns_of};
use tokio_postgres::{Client, Config, Error, config::SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_util::task::AbortOnDropHandle;
use weir_crds::{Failure, node::SqlAccess};
use weir_storage::{Secrets, network_failure};

use crate::net::{GREETING, PROBE};

const PORT: u16 = 5432;

struct Connection {
    client: Client,
    server: Server,
    _task: AbortOnDropHandle<Result<(), Error>>,
}

/// Its name, for messages.
#[derive(Clone)]
struct Server(String);

impl Server {
    fn failure(&self, error: Error) -> Failure {
        let Some(refusal) = error.as_db_error() else {
            let text =
                format!("{error}: {}", std::error::Error::source(&error).map(ToString::to_string).unwrap_or_default());
            let is_setting =
                ["invalid configuration", "authentication", "does not support TLS"].iter().any(|it| text.contains(it));
            return if is_setting {
                Failure::Fault(format!("{}: {text}", self.0))
            } else {
                network_failure(&error, &self.0)
            };
        };
        let within = refusal.where_().map(|place| format!(" ({})", place.chars().take(200).collect::<String>()));
        let message = format!("{} says: {}{}", self.0, refusal.message(), within.unwrap_or_default());
        // Broken connections, a transaction left idle, deadlocks, a lack of resources, and shutdowns.
        let passes = ["08", "25P03", "40", "53", "57P"].iter().any(|class| refusal.code().code().starts_with(class));
        if passes { Failure::Transient(message) } else { Failure::Fault(message) }
    }
}

impl Connection {
    async fn open(access: &SqlAccess, secrets: &Secrets) -> Result<Self, Failure> {
        let (login, port) =
            (secrets.login(access.secret_ref.as_ref(), access.username.as_ref())?, access.port.unwrap_or(PORT));
        let (mut config, server) = (Config::new(), Server(format!("PostgreSQL at {}:{port}", access.server)));
        config.host(&access.server).port(port).dbname(&access.database).application_name("weir");
        config.user(login.username.as_deref().unwrap_or("postgres")).keepalives_idle(PROBE).keepalives_interval(PROBE);
        config.ssl_mode(if access.tls.is_some() { SslMode::Require } else { SslMode::Prefer });
        login.password.map(|password| config.password(password));
        let tls = MakeRustlsConnect::new(secrets.tls_client(access.tls.as_ref(), access.tls.is_none())?);
        let connected = tokio::time::timeout(GREETING, config.connect(tls)).await;
        let connected = connected.map_err(|_| Failure::Transient(format!("{} does not answer", server.0)))?;
        let (client, connection) = connected.map_err(|error| server.failure(error))?;
        Ok(Self { client, server, _task: AbortOnDropHandle::new(tokio::spawn(connection)) })
    }
}

impl Deref for Connection {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
