//! Packet captures: a row for each packet.

mod capture;
mod packet;

use std::sync::Arc;

pub use packet::packet_columns;

use self::capture::{Capture, Step};
use crate::{Chunk, Input, Mark, Piece, Pieces, Start, Unpacker, Wanted, Work, most_rows, record::Sheet, rows::Origin};

const MAX_BLOCK: usize = 16 << 20;

/// Its columns are among [`packet_columns`].
pub struct PcapFile(pub Arc<Wanted>);

impl Unpacker for PcapFile {
    fn unpack(&self, Start { input, name, from, piece_bytes, .. }: Start) -> Result<Box<dyn Pieces>, String> {
        let (wanted, skipped) = (self.0.clone(), from.map_or(0, |mark| mark.line));
        Ok(Box::new(Packets {
            input,
            name,
            wanted,
            piece_bytes,
            skipped,
            capture: Capture::default(),
            at: Mark { offset: 0, line: 1 },
        }))
    }
}

struct Packets {
    input: Box<dyn Input>,
    name: Arc<str>,
    wanted: Arc<Wanted>,
    piece_bytes: usize,
    /// The packets before this one are in a checkpoint. They are walked again, for the interfaces declared among them.
    skipped: u64,
    capture: Capture,
    at: Mark,
}

impl Packets {
    fn next_piece(&mut self) -> Result<Option<Piece>, String> {
        let (mut length, most) = (self.piece_bytes, most_rows(&self.wanted.schema));
        loop {
            let bytes =
                self.input.read(self.at.offset..self.at.offset + length as u64).map_err(|error| error.to_string())?;
            let (mut taken, mut packets, mut needed) = (0, Vec::new(), 0);
            while taken < bytes.len() && packets.len() < most {
                let (length, packet) = match self.capture.step(&bytes, taken) {
                    Ok(Step::Block(length, packet)) => (length, packet),
                    Ok(Step::Needs(length)) => {
                        needed = length;
                        break;
                    }
                    // The packets before it are given first.
                    Err(_) if !packets.is_empty() => break,
                    Err(fault) => return Err(fault),
                };
                self.at.line += u64::from(packet.is_some());
                packets.extend(packet.filter(|_| self.at.line > self.skipped));
                (taken, self.at.offset) = (taken + length, self.at.offset + length as u64);
            }
            self.input.settle(self.at.offset).map_err(|error| error.to_string())?;
            match (packets.len(), taken) {
                _ if bytes.is_empty() => return Ok(None),
                (0, 0) if needed > MAX_BLOCK => {
                    return Err(format!("a block is past the limit of {} MiB", MAX_BLOCK >> 20));
                }
                (0, 0) if bytes.len() < length => return Err("it is cut short".into()),
                (0, 0) => length = needed,
                (0, _) => {}
                (lines, _) => {
                    // What a piece has no room for would be read again with the next.
                    if lines == most {
                        self.piece_bytes = self.piece_bytes.min(taken + taken / 8);
                    }
                    let first_line = self.at.line - lines as u64;
                    let chunk = Chunk {
                        source: self.name.clone(),
                        first_line,
                        lines,
                        bytes: bytes.slice(..taken),
                        is_last: false,
                    };
                    let wanted = self.wanted.clone();
                    let work = Work::new((taken, lines, &self.wanted.schema), move || {
                        let (mut sheet, parts) = (Sheet::new(&wanted, &chunk.bytes, lines), packet::parts_of(&wanted));
                        packets.iter().for_each(|it| sheet.read(it.block, |sheet| it.put(&parts, sheet)));
                        sheet.finish(
                            Origin::Records(chunk.clone(), packets.iter().map(|it| it.block.start).collect()),
                            Vec::new(),
                        )
                    });
                    return Ok(Some(Piece { after: self.at, work }));
                }
            }
        }
    }
}

impl Pieces for Packets {
    fn next(&mut self) -> Result<Option<Piece>, String> {
        self.next_piece().map_err(|cause| {
            format!("{} cannot be read at byte {}, packet {}: {cause}", self.name, self.at.offset, self.at.line)
        })
    }

    fn ignored(&self) -> Vec<String> {
        Vec::new()
    }
}
