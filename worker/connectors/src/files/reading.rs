//! One file, cut into chunks of whole records.

use std::sync::Arc;

use bytes::{Buf, Bytes};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use weir_crds::Failure;
use weir_engine::node::{Read, SourceEnd};
use weir_formats::{Chunk, Decoder, Format, Opened};
use weir_ledger::Source;

use super::{FileStore, Listed, OpenFile};

const MAX_RECORD: usize = 16 << 20;

/// How far a file has been read: `read` describes the bytes so far, as if the file ended there.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Position {
    pub read: Source,
    line: u64,
}

pub struct Reading {
    file: Box<dyn OpenFile>,
    size: u64,
    name: Arc<str>,
    format: Arc<dyn Format>,
    header_bytes: u64,
    ignored_columns: Vec<String>,
    at: Position,
    /// Bytes after the position that were fetched along with those before it.
    ahead: Bytes,
}

/// True if the file starts with the very bytes that `read` describes.
pub async fn starts_with(store: &dyn FileStore, file: &Listed, read: &Source) -> Result<bool, Failure> {
    if file.size < read.size || (file.version == read.version && file.path == read.path) {
        return Ok(file.size >= read.size);
    }
    let (mut open, mut checksum) = (store.open(file).await?, crc32fast::Hasher::new());
    for start in (0..read.size).step_by(1 << 20) {
        checksum.update(&open.read(start..read.size.min(start + (1 << 20))).await?);
    }
    Ok(checksum.finalize() == read.checksum)
}

impl Reading {
    /// Starts at the first record, or at `from`, which the caller has checked with [`starts_with`].
    pub async fn open(
        store: &dyn FileStore,
        listed: Listed,
        decoder: &dyn Decoder,
        from: Option<Position>,
    ) -> Result<Self, Failure> {
        let mut file = store.open(&listed).await?;
        let Listed { path, relative, version, size, .. } = listed;
        let head = file.read(0..size.min(decoder.head_bytes() as u64)).await?;
        let opened = decoder.open(&head, head.len() as u64 == size);
        let Opened { format, body: (offset, line), ignored: ignored_columns } =
            opened.map_err(|fault| Failure::Fault(format!("{path} {fault}")))?;
        let (read, line, ahead) = match from {
            Some(Position { read, line }) => (read, line, Bytes::new()),
            None => {
                let read =
                    Source { size: offset as u64, checksum: crc32fast::hash(&head[..offset]), ..Source::default() };
                (read, line, head.slice(offset..))
            }
        };
        let name = path.as_str().into();
        let at = Position { read: Source { path, relative, version, ..read }, line };
        Ok(Self { file, size, name, format, header_bytes: offset as u64, ignored_columns, at, ahead })
    }

    pub fn path(&self) -> &str {
        &self.name
    }

    pub fn position(&self) -> Value {
        json!(self.at)
    }

    pub fn remaining(&self) -> u64 {
        self.size.saturating_sub(self.at.read.size)
    }

    /// The next chunk, or the file's end. `position` is the reader's in its other files.
    pub async fn next(&mut self, chunk_size: usize, mut position: Vec<Value>) -> Result<Read, Failure> {
        let (offset, remaining) = (self.at.read.size, self.remaining());
        if remaining == 0 {
            let (source, ignored_columns) = (self.at.read.clone(), self.ignored_columns.clone());
            return Ok(Read::SourceEnd(SourceEnd {
                source,
                header_bytes: self.header_bytes,
                ignored_columns,
                position,
            }));
        }
        let mut length = self.ahead.len().min(chunk_size);
        let frame = loop {
            if let Some(frame) = self.format.frame(&self.ahead[..length], length as u64 == remaining) {
                break frame;
            }
            if length >= MAX_RECORD {
                return Err(Failure::Fault(format!(
                    "{}, line {}: the record is longer than the limit of {} MiB; a quote or a bracket may be left open",
                    self.name,
                    self.at.line,
                    MAX_RECORD >> 20
                )));
            }
            length = remaining.min(chunk_size.max(2 * length).min(MAX_RECORD) as u64) as usize;
            if length > self.ahead.len() {
                self.ahead = self.file.read(offset..offset + length as u64).await?;
            }
        };
        let bytes = self.ahead.slice(..frame.bytes);
        self.ahead.advance(frame.bytes);
        let mut checksum = crc32fast::Hasher::new_with_initial(self.at.read.checksum);
        checksum.update(&bytes);
        let is_last = frame.bytes as u64 == remaining;
        let chunk = Chunk { source: self.name.clone(), first_line: self.at.line, lines: frame.lines, bytes, is_last };
        self.at.read.checksum = checksum.finalize();
        self.at.read.size += frame.bytes as u64;
        self.at.line += frame.lines as u64;
        position.insert(0, self.position());
        Ok(Read::Chunk { chunk, format: self.format.clone(), position })
    }
}
