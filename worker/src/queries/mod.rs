//! A server answers a database's queries in a process of their own. DataFusion counts the memory of sorts, joins and
//! groups, but not that of a function or a constant; so a query that gets round the count ends that process, and
//! nothing else. It is started by the first query, and again by the next one after it has ended.

mod child;

use std::{process::Stdio, sync::Arc};

use arrow::{array::RecordBatch, buffer::Buffer, ipc::reader::StreamDecoder};
pub use child::answer_queries;
use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    process::{Child, ChildStdin, Command},
    sync::Mutex,
};
use weir_crds::{Database, Query, Storage};
use weir_query::{Answer, ErrorKind, QueryError};

use crate::Surroundings;

/// The command of this program that calls [`answer_queries`].
pub const QUERIES_COMMAND: &str = "answer-queries";
/// How the process ends when it has taken too much memory.
const TOO_LARGE: i32 = 75;
/// An answer is frames, each a kind, a length and bytes: pieces of an Arrow stream, and then its end or an error.
const ROWS: u8 = 0;
const END: u8 = 1;
const ERROR: u8 = 2;
const MOST_IDLE: usize = 16;

/// The one line of the process's input. It lives for as long as that input stays open.
#[derive(Serialize, Deserialize)]
struct Setup {
    database: Database,
    storage: Storage,
    secrets: std::path::PathBuf,
    /// Each connection to its loopback port starts with this, and then has a line for each query.
    key: String,
}

pub struct Queries {
    setup: Setup,
    process: Mutex<Option<Arc<Process>>>,
}

struct Process {
    child: Mutex<Child>,
    port: u16,
    /// Connections whose last answer has been read to its end.
    idle: Mutex<Vec<BufReader<TcpStream>>>,
    _input: ChildStdin,
}

fn unavailable(cause: impl std::fmt::Display) -> QueryError {
    QueryError { kind: ErrorKind::Unavailable, message: format!("the process that answers queries failed: {cause}") }
}

fn line(message: &impl Serialize) -> std::io::Result<Vec<u8>> {
    Ok([serde_json::to_vec(message)?, b"\n".into()].concat())
}

impl Queries {
    pub fn new(database: &Database, surroundings: &Surroundings) -> Self {
        let storage = database.spec.storage.clone().unwrap_or(surroundings.storage.clone());
        let (secrets, key) = (surroundings.secrets.0.clone(), uuid::Uuid::new_v4().to_string());
        Self { setup: Setup { database: database.clone(), storage, secrets, key }, process: Mutex::default() }
    }

    async fn process(&self) -> std::io::Result<Arc<Process>> {
        let mut known = self.process.lock().await;
        if let Some(process) = &*known
            && process.child.lock().await.try_wait()?.is_none()
        {
            return Ok(process.clone());
        }
        // This link still leads to the running program after an upgrade has replaced its file.
        let program = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
        let mut command = Command::new(program);
        let mut child =
            command.arg0("weir").arg(QUERIES_COMMAND).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (mut input, output) = child.stdin.take().zip(child.stdout.take()).ok_or(std::io::ErrorKind::BrokenPipe)?;
        input.write_all(&line(&self.setup)?).await?;
        let said = BufReader::new(output).lines().next_line().await?.unwrap_or("it did not start".into());
        let port = said.parse().map_err(|_| std::io::Error::other(said))?;
        Ok(known
            .insert(Arc::new(Process { child: Mutex::new(child), port, idle: Mutex::default(), _input: input }))
            .clone())
    }

    pub async fn run(&self, query: Query) -> Result<Answer, QueryError> {
        let process = self.process().await.map_err(unavailable)?;
        let asked = async {
            let idle = process.idle.lock().await.pop();
            let (mut socket, key) = match idle {
                Some(socket) => (socket, ""),
                None => (
                    BufReader::with_capacity(64 << 10, TcpStream::connect(("127.0.0.1", process.port)).await?),
                    &*self.setup.key,
                ),
            };
            socket.write_all(&[key.as_bytes(), &line(&query)?].concat()).await.map(|()| Some(socket))
        };
        let socket = asked.await.map_err(unavailable)?;
        let mut incoming = Incoming { process, socket, decoder: StreamDecoder::new(), buffer: Buffer::default() };
        let first = incoming.next().await?;
        let schema = incoming.decoder.schema().ok_or_else(|| unavailable("its answer has no columns"))?;
        let rest =
            stream::try_unfold(incoming, async |mut incoming| Ok(incoming.next().await?.map(|rows| (rows, incoming))));

        Ok(Answer { schema, batches: stream::iter(first.map(Ok)).chain(rest).boxed() })
    }
}

/// Dropping it cancels the query.
struct Incoming {
    process: Arc<Process>,
    /// `None` once the answer has ended.
    socket: Option<BufReader<TcpStream>>,
    decoder: StreamDecoder,
    buffer: Buffer,
}

impl Incoming {
    async fn next(&mut self) -> Result<Option<RecordBatch>, QueryError> {
        loop {
            if let Some(batch) = self.decoder.decode(&mut self.buffer).map_err(unavailable)? {
                return Ok(Some(batch));
            }
            match self.frame().await {
                Ok((ROWS, bytes)) => self.buffer = bytes.into(),
                Ok((END, _)) => return Ok(None),
                Ok((_, bytes)) => return Err(serde_json::from_slice(&bytes).unwrap_or_else(unavailable)),
                Err(error) => return Err(self.process.why_it_ended().await.unwrap_or_else(|| unavailable(error))),
            }
        }
    }

    async fn frame(&mut self) -> std::io::Result<(u8, Vec<u8>)> {
        let Some(socket) = &mut self.socket else { return Ok((END, Vec::new())) };
        let (kind, mut bytes) = (socket.read_u8().await?, vec![0; socket.read_u64().await? as usize]);
        socket.read_exact(&mut bytes).await?;
        let mut idle = self.process.idle.lock().await;
        let is_kept = idle.len() < MOST_IDLE;
        idle.extend(self.socket.take_if(|_| kind != ROWS).filter(|_| is_kept));
        Ok((kind, bytes))
    }
}

impl Process {
    async fn why_it_ended(&self) -> Option<QueryError> {
        use std::os::unix::process::ExitStatusExt;
        let ended =
            tokio::time::timeout(std::time::Duration::from_secs(2), async { self.child.lock().await.wait().await });
        let status = ended.await.ok()?.ok()?;
        // The kernel kills a process that fills its container, and the allocator aborts one that asks for the impossible.
        let is_too_large = status.code() == Some(TOO_LARGE) || matches!(status.signal(), Some(6 | 9));
        let message =
            "the query, or one that ran beside it, needs more memory than the database's `queries.memory` leaves it";
        Some(if is_too_large {
            QueryError { kind: ErrorKind::TooCostly, message: message.into() }
        } else {
            unavailable(status)
        })
    }
}
