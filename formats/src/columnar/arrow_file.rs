//! Arrow's IPC stream, and its file, which is a stream between two marks.

use std::{
    io::{self, Read},
    sync::Arc,
};

use arrow::{
    array::{ArrayData, AsArray, RecordBatch, make_array},
    compute::{cast, kernels::length::length, max},
    datatypes::{DataType, Int64Type, Schema},
    ipc::{self, reader::StreamReader},
};
use bytes::{Buf, Bytes};

use super::{guarded, shape::ColumnShape};
use crate::{Input, Mark, Piece, Pieces, Start, Unpacker, Wanted, file::NoPieces, most_rows};

const MAX_METADATA: u64 = 16 << 20;
/// A batch is held whole, as it is stored and once decompressed.
const MAX_BATCH: u64 = 1 << 30;
const MAX_ROWS: i64 = 1 << 31;
/// What a piece's shared values may come to once each row has its own.
const PIECE_BYTES: usize = 16 << 20;
const HEAD_BYTES: u64 = 1 << 20;
const MARK: &[u8] = b"ARROW1\0\0";
const CONTINUATION: [u8; 4] = [0xff; 4];

/// Where the messages start. In a file, arrow-rs pads the mark with zeros; and Polars puts no length before the schema,
/// which is then given as the parts of a message, with where the next one starts.
fn first_message(head: &Bytes) -> (usize, Vec<Bytes>) {
    let Some(rest) = head.strip_prefix(MARK) else { return (0, Vec::new()) };
    let is_schema = |end: &usize| {
        let message = ipc::root_as_message(&rest[..*end]).ok().and_then(|message| message.header_as_schema());
        message.is_some_and(|schema| schema.endianness() == ipc::Endianness::Little)
    };
    let mut ends = (0..rest.len()).step_by(4).filter(|end| rest[*end..].starts_with(&CONTINUATION));
    match ends.find(|end| *end == 0 || is_schema(end)).filter(|end| *end > 0) {
        Some(end) => (
            MARK.len() + end,
            vec![head.slice(MARK.len()..MARK.len() + end), (end as u32).to_le_bytes().to_vec().into()],
        ),
        None => (MARK.len() + 8 * rest.chunks(8).take_while(|word| *word == [0; 8]).count(), Vec::new()),
    }
}

/// The longest value that many rows can share, and so cost again for each of them.
fn longest_shared(data: &ArrayData) -> usize {
    let longest = |data: &ArrayData| {
        let lengths = length(&make_array(data.clone())).and_then(|lengths| cast(&lengths, &DataType::Int64)).ok();
        lengths.and_then(|lengths| max(lengths.as_primitive::<Int64Type>())).unwrap_or(0) as usize
    };
    let own = match (data.data_type(), data.child_data().last()) {
        (DataType::Dictionary(..) | DataType::RunEndEncoded(..), Some(values)) => longest(values),
        (DataType::Utf8View | DataType::BinaryView, _) => longest(data),
        _ => 0,
    };
    own + data.child_data().iter().map(longest_shared).sum::<usize>()
}

pub struct ArrowFile(pub Arc<Wanted>);

/// `None` if the file is empty.
fn open(mut input: Box<dyn Input>, name: &str) -> Result<Option<StreamReader<Messages>>, String> {
    let head = input.read(0..HEAD_BYTES).map_err(|error| format!("{name}: {error}"))?;
    let (is_file, (at, parts)) = (head.starts_with(MARK), first_message(&head));
    let messages = Messages { input, at: at as u64, is_file, parts };
    let stream = || guarded(|| StreamReader::try_new(messages, None).map_err(|error| error.to_string()));
    (!head.is_empty()).then(stream).transpose().map_err(|cause| format!("{name} cannot be read as Arrow: {cause}"))
}

impl ArrowFile {
    pub(crate) fn schema_in(Start { input, name, .. }: Start) -> Result<Schema, String> {
        Ok(open(input, &name)?.map_or(Schema::empty(), |stream| Schema::clone(&stream.schema())))
    }
}

impl Unpacker for ArrowFile {
    fn unpack(&self, Start { input, name, from, .. }: Start) -> Result<Box<dyn Pieces>, String> {
        let Some(stream) = open(input, &name)? else { return Ok(Box::new(NoPieces)) };
        let mut shape =
            ColumnShape::new(&stream.schema(), self.0.clone()).map_err(|fault| format!("{name} {fault}"))?;
        let (needed, most_rows, skipped) =
            (shape.project(), most_rows(&self.0.schema), from.map_or(0, |mark| mark.offset));
        Ok(Box::new(Batches {
            stream,
            name,
            shape: shape.into(),
            needed,
            most_rows,
            row_bytes: 0,
            skipped,
            rows: 0,
            rest: None,
        }))
    }
}

struct Batches {
    stream: StreamReader<Messages>,
    name: Arc<str>,
    shape: Arc<ColumnShape>,
    needed: Vec<usize>,
    most_rows: usize,
    /// For the batch in hand.
    row_bytes: usize,
    /// The rows that are in a checkpoint. They are read again, since later ones may use their dictionaries.
    skipped: u64,
    /// The rows that have been passed, and what is left of their batch.
    rows: u64,
    rest: Option<RecordBatch>,
}

impl Pieces for Batches {
    fn next(&mut self) -> Result<Option<Piece>, String> {
        loop {
            let Some(batch) = self.rest.take().filter(|rest| rest.num_rows() > 0) else {
                let read = || self.stream.next().map(|batch| batch?.project(&self.needed)).transpose();
                let damaged = |cause| format!("{} cannot be read after row {}: {cause}", self.name, self.rows);
                self.rest = guarded(|| { read }().map_err(|error| error.to_string())).map_err(damaged)?;
                let Some(batch) = &self.rest else { return Ok(None) };
                self.row_bytes = batch.columns().iter().map(|column| longest_shared(&column.to_data())).sum();
                continue;
            };
            let skipped = self.skipped.saturating_sub(self.rows) as usize;
            let piece_rows = (PIECE_BYTES / self.row_bytes.max(1)).clamp(1, self.most_rows);
            let (first, count) = (self.rows + 1, batch.num_rows().min(if skipped > 0 { skipped } else { piece_rows }));
            (self.rest, self.rows) = (Some(batch.slice(count, batch.num_rows() - count)), self.rows + count as u64);
            if skipped == 0 {
                let work = self.shape.work(batch.slice(0, count), self.row_bytes, self.name.clone(), first);
                return Ok(Some(Piece { after: Mark { offset: self.rows, line: self.rows + 1 }, work }));
            }
        }
    }

    fn ignored(&self) -> Vec<String> {
        self.shape.ignored.clone()
    }
}

/// Shows the library a message only once its lengths have been found to be within the limits.
struct Messages {
    input: Box<dyn Input>,
    at: u64,
    is_file: bool,
    /// What is left of the latest one, last part first.
    parts: Vec<Bytes>,
}

impl Messages {
    fn take(&mut self, length: u64, limit: u64) -> io::Result<Bytes> {
        let at = self.at;
        if length > limit {
            return Err(io::Error::other(format!("a length at byte {at} is past the limit of {} MiB", limit >> 20)));
        }
        self.at += length;
        let bytes = Some(self.input.read(at..self.at)?).filter(|bytes| bytes.len() as u64 == length);
        self.input.settle(at + bytes.as_ref().map_or(0, |_| length))?;
        bytes.ok_or_else(|| io::Error::other(format!("it is cut short after byte {at}, with no mark of its end")))
    }

    fn load(&mut self) -> io::Result<()> {
        let mut length = self.take(4, 4)?;
        if length[..] == CONTINUATION {
            length = self.take(4, 4)?;
        }
        let metadata = self.take(length.clone().get_u32_le().into(), MAX_METADATA)?;
        let body = if metadata.is_empty() { self.end().map(|()| Bytes::new())? } else { self.body(&metadata)? };
        self.parts = vec![body, metadata, length];
        Ok(())
    }

    /// Reads on to the very end, where gzip has its checksum. Only a file has anything there: its footer and its mark.
    fn end(&mut self) -> io::Result<()> {
        let (at, rest) = (self.at, self.input.read(self.at..self.at + MAX_METADATA)?);
        match if self.is_file { rest.ends_with(b"ARROW1") } else { rest.is_empty() } {
            true => Ok(()),
            false if self.is_file => {
                Err(io::Error::other(format!("its footer, at byte {at}, is damaged or cut short")))
            }
            false => Err(io::Error::other(format!("more follows the stream's end, at byte {at}"))),
        }
    }

    fn body(&mut self, metadata: &[u8]) -> io::Result<Bytes> {
        let at = self.at;
        let refused = |fault: &str| io::Error::other(format!("the message that ends at byte {at} {fault}"));
        let message = ipc::root_as_message(metadata).map_err(|_| refused("is not one of Arrow's"))?;
        if message.header_as_schema().is_some_and(|schema| schema.endianness() == ipc::Endianness::Big) {
            return Err(refused("says that the data is big-endian, which Weir does not read"));
        }
        let body = self.take(message.bodyLength() as u64, MAX_BATCH)?;
        let Some(batch) = message.header_as_record_batch().or_else(|| message.header_as_dictionary_batch()?.data())
        else {
            return Ok(body);
        };
        // A compressed buffer starts with its true length, or -1.
        let claimed = |buffer: &ipc::Buffer| {
            let start =
                body.get(buffer.offset() as usize..).and_then(<[u8]>::first_chunk).filter(|_| buffer.length() >= 8);
            start.map_or(0, |length| i64::from_le_bytes(*length).max(0) as u128)
        };
        let buffers = batch.buffers().filter(|_| batch.compression().is_some());
        let is_too_long = batch
            .nodes()
            .iter()
            .flatten()
            .map(|node| node.length())
            .chain([batch.length()])
            .any(|rows| !(0..MAX_ROWS).contains(&rows));
        if is_too_long || buffers.iter().flatten().map(claimed).sum::<u128>() > MAX_BATCH.into() {
            return Err(refused(&format!(
                "has a batch past the limit of {} MiB, or of 2 billion values",
                MAX_BATCH >> 20
            )));
        }
        Ok(body)
    }
}

impl Read for Messages {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while !out.is_empty() {
            match self.parts.last_mut() {
                None => self.load()?,
                Some(part) if part.is_empty() => drop(self.parts.pop()),
                Some(part) => return part.reader().read(out),
            }
        }
        Ok(0)
    }
}
