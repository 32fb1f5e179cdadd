//! A container file: a header with the schema, then blocks of records, each compressed by itself.

use std::{io::Read, sync::Arc};

use arrow::{datatypes::Schema, error::ArrowError};

use super::{
    AvroSchema, AvroShape,
    decode::{each_item, sized},
};
use crate::{
    Chunk, Decoded, Decoder, Format, Frame, Opened, Wanted,
    file::most_rows,
    record::{Cursor, Reason, Sheet},
    rows::{Origin, excerpt},
    value::Span,
};

const HEAD_BYTES: usize = 1 << 20;
/// What one block may hold once it is decompressed.
const MAX_BLOCK: usize = 64 << 20;

pub struct AvroDecoder(pub Arc<Wanted>);

struct AvroFile {
    wanted: Arc<Wanted>,
    shape: AvroShape,
    codec: Codec,
    /// The bytes that end each block.
    sync: [u8; 16],
}

#[derive(Clone, Copy)]
enum Codec {
    None,
    Deflate,
    Snappy,
    Zstandard,
}

fn all(bytes: &[u8]) -> Cursor<'_> {
    Cursor::new(bytes, Span::new(0, bytes.len()))
}

impl Decoder for AvroDecoder {
    fn head_bytes(&self) -> usize {
        HEAD_BYTES
    }

    fn open(&self, head: &[u8], _: bool) -> Result<Opened, String> {
        let (mut from, mut schema, mut codec) = (all(head), &b"\"null\""[..], &b"null"[..]);
        if !head.is_empty() && from.array().ok() != Some(*b"Obj\x01") {
            return Err("is not an Avro container file".into());
        }
        let entry = |from: &mut Cursor| {
            match (&head[sized(from)?.range()], &head[sized(from)?.range()]) {
                (b"avro.schema", value) => schema = value,
                (b"avro.codec", value) => codec = value,
                _ => {}
            }
            Ok(())
        };
        let sync = match head {
            // An empty file has no records, and so lacks no column.
            [] => return crate::json::JsonDecoder { wanted: self.0.clone(), decode_each: true }.open(head, true),
            _ => each_item(&mut from, entry).and_then(|()| from.array()),
        };
        let sync = sync.map_err(|reason| format!("has a header that {reason}"))?;
        let codec = match codec {
            b"null" => Codec::None,
            b"deflate" => Codec::Deflate,
            b"snappy" => Codec::Snappy,
            b"zstandard" => Codec::Zstandard,
            other => {
                let name = excerpt(&String::from_utf8_lossy(other));
                return Err(format!("is compressed with `{name}`; Weir reads deflate, snappy and zstandard"));
            }
        };
        let schema = AvroSchema::parse([&*String::from_utf8_lossy(schema)]);
        let shape =
            AvroShape::new(schema.map_err(|fault| format!("has a schema that cannot be read: {fault}"))?, &self.0)?;
        let ignored = shape.ignored.clone();
        Ok(Opened {
            format: Arc::new(AvroFile { wanted: self.0.clone(), shape, codec, sync }),
            body: (from.at, 1),
            ignored,
        })
    }
}

impl AvroFile {
    /// A block's count of records and their bytes, unless it lacks the marker at its end.
    fn block(&self, from: &mut Cursor) -> Result<Option<(usize, Span)>, Reason> {
        let (count, bytes) = (u32::try_from(from.zigzag()?), sized(from)?);
        let is_marked = from.array()? == self.sync;
        Ok(count.ok().filter(|_| is_marked).map(|count| (count as usize, bytes)))
    }

    fn decompress(&self, bytes: &[u8], out: &mut Vec<u8>) -> Result<(), Box<dyn std::error::Error>> {
        let limit = MAX_BLOCK as u64 + 1;
        let length = match self.codec {
            Codec::None => { bytes }.read_to_end(out)?,
            Codec::Deflate => flate2::bufread::DeflateDecoder::new(bytes).take(limit).read_to_end(out)?,
            Codec::Zstandard => zstd::Decoder::with_buffer(bytes)?.take(limit).read_to_end(out)?,
            Codec::Snappy => {
                let (bytes, checksum) = bytes.split_last_chunk().ok_or("it has no checksum")?;
                let length = snap::raw::decompress_len(bytes)?;
                if length <= MAX_BLOCK {
                    out.resize(length, 0);
                    snap::raw::Decoder::new().decompress(bytes, out)?;
                    (crc32fast::hash(out).to_be_bytes() == *checksum).then_some(()).ok_or("its checksum is wrong")?;
                }
                length
            }
        };
        if length > MAX_BLOCK { Err(format!("it holds more than {} MiB", MAX_BLOCK >> 20).into()) } else { Ok(()) }
    }
}

impl Format for AvroFile {
    fn frame(&self, bytes: &[u8], is_all: bool) -> Option<Frame> {
        // One block at a time, since nothing says how large a compressed one will turn out.
        let mut from = all(bytes);
        match self.block(&mut from) {
            Ok(block) => Some(Frame { bytes: from.at, lines: block.map_or(0, |(count, _)| count) }),
            Err(_) => is_all.then_some(Frame { bytes: bytes.len(), lines: 0 }),
        }
    }

    fn schema(&self) -> &Schema {
        &self.wanted.schema
    }

    /// Records have no marks between them, so a block that is damaged cannot be told apart into good and bad ones.
    fn decode(&self, chunk: Chunk) -> Result<Decoded, ArrowError> {
        let damaged = |record: usize, cause: String| {
            let (source, record) = (&chunk.source, chunk.first_line + record as u64);
            ArrowError::AvroError(format!("{source} is damaged or cut short at record {record}: {cause}"))
        };
        let block =
            self.block(&mut all(&chunk.bytes)).and_then(|block| block.ok_or("lacks the file's own marker".into()));
        let (count, block) = block.map_err(|reason| damaged(0, format!("its block {reason}")))?;
        let mut text = Vec::new();
        self.decompress(&chunk.bytes[block.range()], &mut text).map_err(|error| damaged(0, error.to_string()))?;
        let text = bytes::Bytes::from(text);
        let (mut sheet, mut from) = (Sheet::new(&self.wanted, &text, count.min(most_rows(self.schema()))), all(&text));
        let mut starts = Vec::new();
        for record in 0..count {
            let start = from.at;
            let read = sheet.try_read(|sheet| self.shape.read(sheet, &mut from, start));
            read.map_err(|reason| damaged(record, format!("it {reason}")))?;
            starts.push(start as u32);
        }
        if !from.is_done() {
            return Err(damaged(count, "its block has more bytes than its records take".into()));
        }
        sheet.finish(Origin::Records(Chunk { bytes: text.clone(), ..chunk }, starts.into()), Vec::new())
    }
}
