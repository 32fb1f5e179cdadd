//! Text before it is decoded: its encoding, where it starts, and its lines as rows.

use std::{
    io::{self, BufRead},
    ops::Range,
    sync::Arc,
};

use arrow::{datatypes::Schema, error::ArrowError};
use bytes::Bytes;
use encoding_rs::{DecoderResult, Encoding};

use super::{
    Decoder, Format, Frame, HEAD_BYTES, Input, Opened, Pieces, Start, Unpacker, mark_length, most_rows, stream::Source,
};
use crate::{
    Chunk, Decoded, Wanted,
    record::{Datum, Sheet},
    rows::Origin,
    value::Span,
};

/// One that is not UTF-8.
#[derive(Clone, Copy)]
pub struct Charset(&'static Encoding);

impl Charset {
    /// `None` for UTF-8, and for ASCII, which is part of it.
    pub fn named(label: &str) -> Result<Option<Self>, String> {
        match Encoding::for_label_no_replacement(label.as_bytes()) {
            _ if label.to_ascii_lowercase().ends_with("ascii") => Ok(None),
            Some(encoding) => Ok((encoding != encoding_rs::UTF_8).then_some(Self(encoding))),
            None => Err(format!("`{}` is not an encoding such as UTF8 or windows-1252", crate::rows::excerpt(label))),
        }
    }

    pub(crate) fn decoding<R: BufRead>(self, bytes: R) -> Transcoding<R> {
        Transcoding { bytes, decoder: Some(self.0.new_decoder()), text: io::Cursor::default(), at: 0 }
    }
}

pub(crate) struct Transcoding<R> {
    bytes: R,
    /// `None` once the bytes have ended.
    decoder: Option<encoding_rs::Decoder>,
    text: io::Cursor<Vec<u8>>,
    at: usize,
}

impl<R: BufRead> io::Read for Transcoding<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while let Some(decoder) =
            self.decoder.as_mut().filter(|_| self.text.position() == self.text.get_ref().len() as u64)
        {
            let bytes = self.bytes.fill_buf()?;
            let (mut text, is_last) = (vec![0; 3 * bytes.len() + 16], bytes.is_empty());
            let (outcome, read, written) = decoder.decode_to_utf8_without_replacement(bytes, &mut text, is_last);
            self.at += read;
            if let DecoderResult::Malformed(..) = outcome {
                return Err(io::Error::other(format!("it is not {} near byte {}", decoder.encoding().name(), self.at)));
            }
            self.bytes.consume(read);
            text.truncate(written);
            self.text = io::Cursor::new(text);
            self.decoder.take_if(|_| is_last);
        }
        self.text.read(out)
    }
}

/// With no charset, text is UTF-8 unless its byte-order mark says otherwise.
pub struct Transcoded(pub Option<Charset>, pub Arc<dyn Unpacker>);

impl Unpacker for Transcoded {
    fn unpack(&self, start: Start) -> Result<Box<dyn Pieces>, String> {
        let input = in_utf8(start.input, self.0).map_err(|error| format!("{}: {error}", start.name))?;
        self.1.unpack(Start { input, ..start })
    }
}

pub(crate) fn in_utf8(mut input: Box<dyn Input>, charset: Option<Charset>) -> io::Result<Box<dyn Input>> {
    // A decoder will ask for these same bytes, so they are fetched once.
    let marked = Encoding::for_bom(&input.read(0..HEAD_BYTES as u64 + 1)?).map(|(found, _)| found);
    Ok(match charset.or(marked.filter(|found| *found != encoding_rs::UTF_8).map(Charset)) {
        Some(charset) => Source::new(input).through(|bytes| charset.decoding(bytes)),
        None => input,
    })
}

/// Decodes a file as if it started at an offset.
pub struct Offset {
    pub count: u64,
    pub is_in_characters: bool,
    pub inner: Arc<dyn Unpacker>,
}

impl Offset {
    fn in_bytes(&self, input: &mut dyn Input) -> io::Result<u64> {
        let (mut at, mut left) = (0, self.count);
        while let bytes @ [_, ..] = &input.read(at..at + (1 << 20))?[..] {
            for (place, _) in bytes.iter().enumerate().filter(|(_, byte)| **byte & 0xc0 != 0x80) {
                let Some(fewer) = left.checked_sub(1) else { return Ok(at + place as u64) };
                left = fewer;
            }
            at += bytes.len() as u64;
        }
        Ok(at)
    }
}

impl Unpacker for Offset {
    fn unpack(&self, mut start: Start) -> Result<Box<dyn Pieces>, String> {
        let skipped = if self.is_in_characters { self.in_bytes(&mut *start.input) } else { Ok(self.count) };
        let skipped = skipped.map_err(|error| format!("{}: {error}", start.name))?;
        self.inner.unpack(Start { input: Box::new(Rest(start.input, skipped)), ..start })
    }
}

struct Rest(Box<dyn Input>, u64);

impl Input for Rest {
    fn read(&mut self, range: Range<u64>) -> io::Result<Bytes> {
        self.0.read(range.start.saturating_add(self.1)..range.end.saturating_add(self.1))
    }

    fn settle(&mut self, offset: u64) -> io::Result<()> {
        self.0.settle(offset.saturating_add(self.1))
    }

    fn size(&self) -> Option<u64> {
        Some(self.0.size()?.saturating_sub(self.1))
    }
}

/// Each line is a row of the one wanted column.
#[derive(Clone)]
pub struct Lines(pub Arc<Wanted>);

impl Decoder for Lines {
    fn head_bytes(&self) -> usize {
        4
    }

    fn open(&self, head: &[u8], _: bool) -> Result<Opened, String> {
        Ok(Opened { format: Arc::new(self.clone()), body: (mark_length(head), 1), ignored: Vec::new() })
    }
}

/// The whole lines that `text` starts with, up to `most` of them.
pub(crate) fn frame_lines(text: &[u8], is_all: bool, most: usize) -> Option<Frame> {
    let ends = || memchr::memchr_iter(b'\n', text);
    match ends().count() {
        lines if lines > most => Some(Frame { bytes: ends().nth(most - 1)? + 1, lines: most }),
        lines if is_all => Some(Frame { bytes: text.len(), lines }),
        lines => Some(Frame { bytes: ends().next_back()? + 1, lines }),
    }
}

impl Format for Lines {
    fn frame(&self, text: &[u8], is_all: bool) -> Option<Frame> {
        frame_lines(text, is_all, most_rows(self.schema()))
    }

    fn schema(&self) -> &Schema {
        &self.0.schema
    }

    fn decode(&self, chunk: Chunk) -> Result<Decoded, ArrowError> {
        let (mut sheet, mut start) = (Sheet::new(&self.0, &chunk.bytes, chunk.lines + 1), 0);
        for whole in chunk.bytes.split_inclusive(|byte| *byte == b'\n') {
            let line = whole.strip_suffix(b"\n").map_or(whole, |line| line.strip_suffix(b"\r").unwrap_or(line));
            let record = Span::new(start, start + line.len());
            sheet.read(record, |sheet| {
                sheet.begin()?;
                sheet.put(0, Datum::Text(record));
                sheet.end(record);
                Ok(())
            });
            start += whole.len();
        }
        sheet.finish(Origin::Lines(chunk.clone()), Vec::new())
    }
}
