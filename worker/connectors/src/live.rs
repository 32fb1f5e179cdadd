//! `writeSubscriber` and `writeConsole`, which show rows as they pass.

use std::{
    io::Write,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use arrow::array::RecordBatch;
use async_trait::async_trait;
use bytes::Bytes;
use chrono::{Local, SecondsFormat, Utc};
use futures::{StreamExt, stream::BoxStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use weir_crds::{
    Failure,
    node::{Stamp, WriteConsole},
};
use weir_engine::{node::Writer, on_pool};
use weir_formats::answer::json_lines;

/// Many clients take no message of over a megabyte.
const MESSAGE_BYTES: usize = 512 << 10;
const MOST_BEHIND: usize = 16 << 20;
const MOST_CLIENTS: usize = 1000;

/// The messages on their way to a client, and the room that is left for more.
type Client = (mpsc::UnboundedSender<(Bytes, OwnedSemaphorePermit)>, Arc<Semaphore>);

#[derive(Clone, Default)]
pub struct Subscribers(Arc<Mutex<Vec<Client>>>);

async fn lines_of(batch: RecordBatch) -> Result<Vec<u8>, Failure> {
    on_pool(move || json_lines(&batch).map_err(Failure::fault)).await
}

impl Subscribers {
    fn clients(&self) -> MutexGuard<'_, Vec<Client>> {
        let mut clients = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        clients.retain(|(sender, _)| !sender.is_closed());
        clients
    }

    /// Each message is a JSON array on one line. They end if the client falls behind. `None` if there are too many.
    pub fn join(&self) -> Option<BoxStream<'static, Bytes>> {
        let (sender, mut receiver) = mpsc::unbounded_channel();
        Some(self.clients())
            .filter(|clients| clients.len() < MOST_CLIENTS)?
            .push((sender, Semaphore::new(MOST_BEHIND).into()));
        Some(futures::stream::poll_fn(move |context| receiver.poll_recv(context)).map(|(message, _)| message).boxed())
    }
}

#[async_trait]
impl Writer for Subscribers {
    async fn write(&mut self, batch: RecordBatch) -> Result<(), Failure> {
        if batch.num_rows() == 0 || self.clients().is_empty() {
            return Ok(());
        }
        let (text, mut message) = (lines_of(batch).await?, Vec::new());
        let mut lines = text.trim_ascii_end().split(|byte| *byte == b'\n').peekable();
        while let Some(line) = lines.next() {
            message.push(if message.is_empty() { b'[' } else { b',' });
            message.extend(line);
            if lines.peek().is_none_or(|next| message.len() + next.len() > MESSAGE_BYTES) {
                message.push(b']');
                let message = Bytes::from(std::mem::take(&mut message));
                self.clients().retain(|(sender, room)| {
                    let room = room.clone().try_acquire_many_owned(message.len().min(MOST_BEHIND) as u32);
                    room.is_ok_and(|room| sender.send((message.clone(), room)).is_ok())
                });
            }
        }
        Ok(())
    }
}

pub struct Console(pub WriteConsole);

#[async_trait]
impl Writer for Console {
    async fn write(&mut self, batch: RecordBatch) -> Result<(), Failure> {
        let stamp = match self.0.timestamp {
            Stamp::None => String::new(),
            Stamp::Utc => Utc::now().to_rfc3339_opts(SecondsFormat::Millis, true) + " ",
            Stamp::Local => Local::now().to_rfc3339_opts(SecondsFormat::Millis, false) + " ",
        };
        let (before, lines) = (stamp + &self.0.prefix, lines_of(batch).await?);
        let print = move || {
            let text: Vec<_> =
                lines.split_inclusive(|byte| *byte == b'\n').flat_map(|line| [before.as_bytes(), line]).collect();
            std::io::stdout().lock().write_all(&text.concat())
        };
        let printed = tokio::task::spawn_blocking(print).await.map_err(Failure::fault)?;
        printed.map_err(|error| Failure::Fault(format!("cannot print rows: {error}")))
    }
}
