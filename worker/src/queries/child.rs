//! The process's own side.

use std::{io, sync::Arc, time::Duration};

use arrow::ipc::writer::StreamWriter;
use futures::TryStreamExt;
use subtle::ConstantTimeEq;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, BufWriter},
    net::{TcpListener, TcpStream, tcp::WriteHalf},
};
use weir_crds::Query;
use weir_query::{ErrorKind, QueryError, Service};
use weir_storage::{Place, Secrets};

use super::{END, ERROR, ROWS, Setup, TOO_LARGE, unavailable};

/// Scans, caches and the allocator's own reserve are in no query's count.
const UNCOUNTED: u64 = 256 << 20;
const LOOK_EVERY: Duration = Duration::from_millis(10);
/// A small answer is sent in one write, since each one wakes the server.
const GATHERED: usize = 256 << 10;
const GATHER_FOR: Duration = Duration::from_millis(20);

pub async fn answer_queries() -> io::Result<()> {
    let mut input = BufReader::new(tokio::io::stdin()).lines();
    let Setup { database, storage, secrets, key } =
        serde_json::from_str(&input.next_line().await?.unwrap_or_default())?;
    let service = Place::open(&storage, &Secrets(secrets)).and_then(|place| Service::of_database(&database, &place));
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let said = service
        .as_ref()
        .map_or_else(|failure| Ok(failure.to_string()), |_| listener.local_addr().map(|at| at.port().to_string()));
    io::Write::write_all(&mut io::stdout(), format!("{}\n", said?).as_bytes())?;
    let Ok(service) = service else { return Ok(()) };

    // If the container runs out of memory first, the kernel is to choose this process.
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    let limit = database.spec.queries.memory.0.saturating_mul(2).saturating_add(UNCOUNTED);
    std::thread::Builder::new().name("memory".into()).spawn(move || end_above(limit))?;
    let shared = Arc::new((service, key));
    loop {
        let (socket, shared) = tokio::select! {
            _ = input.next_line() => return Ok(()),
            accepted = listener.accept() => (accepted?.0, shared.clone()),
        };
        tokio::spawn(async move { answer(socket, &shared.0, &shared.1).await });
    }
}

/// Only Linux tells a process its size.
fn end_above(limit: u64) {
    let resident = || {
        let status = std::fs::read_to_string("/proc/self/status").ok()?;
        let kibibytes = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.trim().strip_suffix(" kB"));
        kibibytes?.parse::<u64>().ok().map(|kibibytes| kibibytes << 10)
    };
    while let Some(bytes) = resident() {
        if bytes > limit {
            std::process::exit(TOO_LARGE);
        }
        std::thread::sleep(LOOK_EVERY);
    }
}

/// Answers one query after another, until the caller hangs up.
async fn answer(mut socket: TcpStream, service: &Service, key: &str) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let (from, to) = socket.split();
    let (mut from, mut to, mut shown) =
        (BufReader::new(from), BufWriter::with_capacity(GATHERED, to), vec![0; key.len()]);
    from.read_exact(&mut shown).await?;
    let (is_known, mut lines) = (bool::from(shown.ct_eq(key.as_bytes())), from.lines());
    while is_known && let Some(line) = lines.next_line().await? {
        let outcome = tokio::select! {
            _hung_up = lines.next_line() => break,
            outcome = send_rows(service, &line, &mut to) => outcome,
        };
        match outcome {
            Ok(()) => send(&mut to, END, &[]).await?,
            Err(error) => send(&mut to, ERROR, &serde_json::to_vec(&error)?).await?,
        }
        to.flush().await?;
    }
    Ok(())
}

async fn send_rows(service: &Service, query: &str, to: &mut BufWriter<WriteHalf<'_>>) -> Result<(), QueryError> {
    let too_deep = |_| QueryError { kind: ErrorKind::Invalid, message: "the request is nested too deeply".into() };
    let mut answer = service.run(serde_json::from_str::<Query>(query).map_err(too_deep)?).await?;
    let mut stream = StreamWriter::try_new(Vec::new(), &answer.schema).map_err(unavailable)?;
    loop {
        let Ok(batch) = tokio::time::timeout(GATHER_FOR, answer.batches.try_next()).await else {
            to.flush().await.map_err(unavailable)?;
            continue;
        };
        let batch = batch?;
        if let Some(batch) = &batch { stream.write(batch) } else { stream.finish() }.map_err(unavailable)?;
        send(to, ROWS, &std::mem::take(stream.get_mut())).await.map_err(unavailable)?;
        if batch.is_none() {
            return Ok(());
        }
    }
}

async fn send(to: &mut BufWriter<WriteHalf<'_>>, kind: u8, bytes: &[u8]) -> io::Result<()> {
    to.write_u8(kind).await?;
    to.write_u64(bytes.len() as u64).await?;
    to.write_all(bytes).await
}
