//! One file on its way through its decoder, and the checksum of as much as that has relied on.

use std::{
    io,
    ops::Range,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::{sync::mpsc, task::spawn_blocking};
use weir_crds::Failure;
use weir_engine::{
    node::{Read, SourceEnd},
    on_own_thread,
};
use weir_formats::{Input, Mark, Piece, Pieces, Start, Unpacker};
use weir_ledger::{Source, Tally};

use super::{FileStore, Listed, OpenFile};

const STRETCH: u64 = 1 << 20;
const PIECES_AHEAD: usize = 2;
/// A file this small is most likely one piece, which is not worth a thread of its own.
const SMALL_BYTES: u64 = 256 << 10;

/// How far a file has been read: `read` describes the bytes so far, as if the file ended there.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Position {
    pub read: Source,
    line: u64,
    /// The decoder's own, where it is not the number of bytes read.
    #[serde(skip_serializing_if = "Option::is_none")]
    offset: Option<u64>,
}

pub struct Reading {
    /// Until the first piece is asked for. A thread then cuts them one after another, and so is never waiting to be told.
    unstarted: Option<Cutter>,
    steps: mpsc::Receiver<Result<Step, Failure>>,
    size: u64,
    at: Position,
}

/// A piece, or at the file's end its ignored columns; and how many bytes had been relied on by then, with their checksum.
struct Step(Result<Piece, Vec<String>>, u64, u32);

struct Cutter(Stored, Box<dyn Pieces>, mpsc::Sender<Result<Step, Failure>>);

impl Cutter {
    /// Sends the next step, and says whether there is another.
    fn cut(&mut self) -> bool {
        let step = self.0.step(&mut *self.1);
        let has_more = matches!(step, Ok(Step(Ok(_), ..)));
        self.2.blocking_send(step).is_ok() && has_more
    }
}

/// True if the file starts with the very bytes that `read` describes.
pub async fn starts_with(store: &dyn FileStore, file: &Listed, read: &Source) -> Result<bool, Failure> {
    if file.size < read.size || (file.version == read.version && file.path == read.path) {
        return Ok(file.size >= read.size);
    }
    let (mut stored, size, checksum) =
        (Stored::new(store.open(file)?, file.size, &Source::default()), read.size, read.checksum);
    on_own_thread(move || {
        let settled = stored.settle(size).map_err(|error| error.to_string());
        stored.judge(settled).map(|()| stored.state().checksum == checksum)
    })
    .await
}

impl Reading {
    /// Starts at the first record, or at `from`, which the caller has checked with [`starts_with`].
    pub async fn open(
        file: Box<dyn OpenFile>,
        listed: Listed,
        (decoder, piece_bytes): (Arc<dyn Unpacker>, usize),
        from: Option<Position>,
    ) -> Result<Self, Failure> {
        let mark = from.as_ref().map(|from| Mark { offset: from.offset.unwrap_or(from.read.size), line: from.line });
        let mut at = from.unwrap_or(Position { read: Source::default(), line: 1, offset: None });
        let stored = Stored::new(file, listed.size, &at.read);
        let start = Start { from: mark, piece_bytes, ..Start::of(stored.clone(), &listed.path) };
        let ((sender, steps), is_small) = (mpsc::channel(PIECES_AHEAD), listed.size <= SMALL_BYTES);
        let unpack = move || {
            let pieces = stored.judge(decoder.unpack(start))?;
            let mut cutter = Cutter(stored, pieces, sender);
            Ok((!is_small || (0..PIECES_AHEAD).all(|_| cutter.cut())).then_some(cutter))
        };
        let unstarted = on_own_thread(unpack).await?;
        (at.read.path, at.read.relative, at.read.version) = (listed.path, listed.relative, listed.version);
        Ok(Self { unstarted, steps, size: listed.size, at })
    }

    pub fn labelled(mut self, label: Option<String>) -> Self {
        self.at.read.label = label;
        self
    }

    pub fn label(&self) -> Option<&String> {
        self.at.read.label.as_ref()
    }

    pub fn path(&self) -> &str {
        &self.at.read.path
    }

    pub fn position(&self) -> Value {
        json!(self.at)
    }

    pub fn remaining(&self) -> u64 {
        self.size.saturating_sub(self.at.read.size)
    }

    /// The next piece, or the file's end. `position` is the reader's in its other files.
    pub async fn next(&mut self, mut position: Vec<Value>) -> Result<Read, Failure> {
        if let Some(mut cutter) = self.unstarted.take() {
            spawn_blocking(move || while cutter.cut() {});
        }
        let stopped = || Failure::Fault(format!("the decoder of {} has stopped", self.at.read.path));
        let Step(piece, settled, checksum) = self.steps.recv().await.ok_or_else(stopped)??;
        let (bytes_read, read) = (settled - self.at.read.size, &mut self.at.read);
        (read.size, read.checksum) = (settled, checksum);
        let Piece { after: Mark { offset, line }, work } = match piece {
            Ok(piece) => piece,
            Err(ignored_columns) => {
                return Ok(Read::SourceEnd(SourceEnd { source: read.clone(), bytes_read, ignored_columns, position }));
            }
        };
        (self.at.offset, self.at.line) = (Some(offset).filter(|it| *it != read.size), line);
        position.insert(0, self.position());
        Ok(Read::Input { work, tally: Tally { bytes_read, ..Tally::default() }, position: Some(position) })
    }
}

/// A stored file, for a decoder on a thread that may block.
#[derive(Clone)]
struct Stored {
    state: Arc<Mutex<State>>,
    size: u64,
}

struct State {
    file: Box<dyn OpenFile>,
    /// The bytes that were read last, and their offset.
    held: Bytes,
    start: u64,
    /// The checksum is that of the bytes before this offset.
    settled: u64,
    checksum: u32,
    /// A decoder takes it for damage to the file, which it is not.
    failure: Option<Failure>,
}

impl Stored {
    fn new(file: Box<dyn OpenFile>, size: u64, read: &Source) -> Self {
        let state =
            State { file, held: Bytes::new(), start: 0, settled: read.size, checksum: read.checksum, failure: None };
        Self { state: Arc::new(Mutex::new(state)), size }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn judge<T>(&self, outcome: Result<T, String>) -> Result<T, Failure> {
        self.state().failure.take().map_or(outcome.map_err(Failure::Fault), Err)
    }

    fn step(&mut self, pieces: &mut dyn Pieces) -> Result<Step, Failure> {
        let piece = pieces.next().and_then(|piece| match piece {
            Some(piece) => Ok(Ok(piece)),
            None => self.settle(self.size).map(|()| Err(pieces.ignored())).map_err(|error| error.to_string()),
        });
        let (piece, state) = (self.judge(piece)?, self.state());
        Ok(Step(piece, state.settled, state.checksum))
    }
}

impl Input for Stored {
    fn read(&mut self, range: Range<u64>) -> io::Result<Bytes> {
        let (state, start, end) = (&mut *self.state(), range.start.min(self.size), range.end.min(self.size));
        if start < end && !(state.start <= start && end <= state.start + state.held.len() as u64) {
            let read = state.file.read(start..end);
            (state.held, state.start) = (read.map_err(|it| io::Error::other(state.failure.insert(it).clone()))?, start);
        }
        let within = |offset: u64| (offset - state.start) as usize;
        Ok(if start < end { state.held.slice(within(start)..within(end)) } else { Bytes::new() })
    }

    fn settle(&mut self, offset: u64) -> io::Result<()> {
        loop {
            let State { settled, checksum, start, .. } = *self.state();
            if settled >= offset.min(self.size) {
                return Ok(());
            }
            // The bytes in hand are used, and are not lost by fetching those around them.
            let held = self.state().held.clone();
            let edges = [start, start + held.len() as u64, offset, settled + STRETCH].into_iter();
            let end = edges.filter(|edge| *edge > settled).min().unwrap_or(offset);
            let (bytes, mut sum) = (self.read(settled..end)?, crc32fast::Hasher::new_with_initial(checksum));
            sum.update(&bytes);
            let state = &mut *self.state();
            (state.settled, state.checksum) = (settled + bytes.len() as u64, sum.finalize());
            (state.held, state.start) = (held, start);
        }
    }

    fn size(&self) -> Option<u64> {
        Some(self.size)
    }
}
