//! The blocks of pcap and pcapng. Byte order is each section's, and link type and time each interface's.

use super::packet::Packet;
use crate::value::Span;

const SECTION: u32 = 0x0a0d_0d0a;
const MAX_INTERFACES: usize = 1 << 16;

#[derive(Default)]
pub struct Capture {
    /// `None` until the first header has been read.
    is_classic: Option<bool>,
    is_big_endian: bool,
    interfaces: Vec<Interface>,
}

#[derive(Clone, Copy)]
struct Interface {
    link: u16,
    ticks_per_second: u128,
    offset_seconds: i64,
    snap_length: u32,
}

pub enum Step {
    /// Its length, and its packet if it has one.
    Block(usize, Option<Packet>),
    /// The block cannot be read with fewer bytes than this.
    Needs(usize),
}

impl Interface {
    fn nanos(&self, ticks: u128) -> i128 {
        let nanos = match self.ticks_per_second {
            1_000_000 => ticks * 1000,
            1_000_000_000 => ticks,
            per_second => ticks * 1_000_000_000 / per_second,
        };
        nanos as i128 + i128::from(self.offset_seconds) * 1_000_000_000
    }
}

impl Capture {
    /// The number of `N` bytes at `at`, which the caller has found to be there.
    fn number<const N: usize>(&self, bytes: &[u8], at: usize) -> u64 {
        let (bytes, add) = (bytes[at..at + N].iter(), |sum: u64, byte: &u8| sum << 8 | u64::from(*byte));
        if self.is_big_endian { bytes.fold(0, add) } else { bytes.rev().fold(0, add) }
    }

    /// Reads the block at `start`. An error or [`Step::Needs`] may be met again, with the same result.
    pub fn step(&mut self, all: &[u8], start: usize) -> Result<Step, String> {
        let bytes = &all[start..];
        let Some(head) = bytes.first_chunk::<12>() else { return Ok(Step::Needs(12)) };
        match (self.is_classic, u32::from_le_bytes([head[0], head[1], head[2], head[3]])) {
            (Some(true), _) => Ok(self.record(bytes, start)),
            (_, SECTION) => {
                self.is_big_endian = match head[8..] {
                    [0x1a, 0x2b, 0x3c, 0x4d] => true,
                    [0x4d, 0x3c, 0x2b, 0x1a] => false,
                    _ => return Err("a section has no mark of its byte order".into()),
                };
                (self.is_classic, self.interfaces) = (Some(false), Vec::new());
                self.block(bytes, start)
            }
            (Some(false), _) => self.block(bytes, start),
            (None, magic) => {
                self.is_big_endian = magic as u8 == 0xa1;
                let ticks_per_second = match self.number::<4>(bytes, 0) {
                    0xa1b2_c3d4 => 1_000_000,
                    0xa1b2_3c4d => 1_000_000_000,
                    _ => return Err("it is neither pcap nor pcapng".into()),
                };
                if bytes.len() < 24 {
                    return Ok(Step::Needs(24));
                }
                let link = self.number::<4>(bytes, 20) as u16;
                self.interfaces = vec![Interface { link, ticks_per_second, offset_seconds: 0, snap_length: 0 }];
                self.is_classic = Some(true);
                Ok(Step::Block(24, None))
            }
        }
    }

    fn record(&self, bytes: &[u8], start: usize) -> Step {
        let (interface, length) = (self.interfaces[0], 16 + self.number::<4>(bytes, 8) as usize);
        if bytes.len() < length {
            return Step::Needs(length);
        }
        let [seconds, ticks, original] = [0, 4, 12].map(|at| self.number::<4>(bytes, at));
        let nanos = Some(interface.nanos(u128::from(seconds) * interface.ticks_per_second + u128::from(ticks)));
        let (block, data) = (Span::new(start, start + length), Span::new(start + 16, start + length));
        Step::Block(
            length,
            Some(Packet { block, data, link: interface.link, nanos, interface: 0, length: original as u32 }),
        )
    }

    fn block(&mut self, bytes: &[u8], start: usize) -> Result<Step, String> {
        let (kind, length) = (self.number::<4>(bytes, 0), self.number::<4>(bytes, 4) as usize);
        let least = match kind {
            1 => 20,
            2 | 6 => 32,
            3 => 16,
            _ => 12,
        };
        if length >= least && bytes.len() < length {
            return Ok(Step::Needs(length));
        } else if length < least || self.number::<4>(bytes, length - 4) != length as u64 {
            return Err("a block is not as long as it says".into());
        }
        let number = match kind {
            1 => return self.interface(&bytes[8..length - 4]).map(|()| Step::Block(length, None)),
            2 => self.number::<2>(bytes, 8),
            3 => 0,
            6 => self.number::<4>(bytes, 8),
            _ => return Ok(Step::Block(length, None)),
        };
        let interface =
            self.interfaces.get(number as usize).ok_or("a packet is from an interface that is not declared")?;
        let (header, captured, original, nanos) = if kind == 3 {
            let (original, snap) = (self.number::<4>(bytes, 8), Some(interface.snap_length).filter(|snap| *snap > 0));
            (12, original.min(snap.unwrap_or(u32::MAX).into()), original, None)
        } else {
            let [high, low, captured, original] = [12, 16, 20, 24].map(|at| self.number::<4>(bytes, at));
            (28, captured, original, Some(interface.nanos((high << 32 | low).into())))
        };
        if header + captured as usize + 4 > length {
            return Err("a packet is longer than its block".into());
        }
        let (block, data) =
            (Span::new(start, start + length), Span::new(start + header, start + header + captured as usize));
        let packet =
            Packet { block, data, link: interface.link, nanos, interface: number as u32, length: original as u32 };
        Ok(Step::Block(length, Some(packet)))
    }

    fn interface(&mut self, body: &[u8]) -> Result<(), String> {
        const RESOLUTION: u64 = 9;
        const OFFSET: u64 = 14;
        let (link, snap_length) = (self.number::<2>(body, 0) as u16, self.number::<4>(body, 4) as u32);
        let (mut interface, mut at) =
            (Interface { link, ticks_per_second: 1_000_000, offset_seconds: 0, snap_length }, 8);
        while at + 4 <= body.len() && self.number::<2>(body, at) != 0 {
            let length = self.number::<2>(body, at + 2) as usize;
            match (self.number::<2>(body, at), body.get(at + 4..at + 4 + length)) {
                (_, None) => return Err("an interface's option is longer than its block".into()),
                (RESOLUTION, Some(&[power])) => {
                    let ticks = if power < 0x80 { 10u128 } else { 2 }.checked_pow((power & 0x7f).into());
                    interface.ticks_per_second = ticks.ok_or("an interface's clock is impossibly fine")?;
                }
                (OFFSET, Some(value)) if length == 8 => interface.offset_seconds = self.number::<8>(value, 0) as i64,
                _ => {}
            }
            at += 4 + length.next_multiple_of(4);
        }
        if self.interfaces.len() == MAX_INTERFACES {
            return Err(format!("a section has more than {MAX_INTERFACES} interfaces"));
        }
        self.interfaces.push(interface);
        Ok(())
    }
}
