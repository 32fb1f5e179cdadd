//! A packet's headers. What it lacks, or was captured without, is null.

use std::{io::Write, net::IpAddr};

use weir_crds::{Column, ColumnType};

use crate::{
    Wanted,
    record::{Datum, Reason, Sheet, Time},
    value::Span,
};

pub struct Packet {
    pub block: Span,
    pub data: Span,
    pub link: u16,
    pub nanos: Option<i128>,
    pub interface: u32,
    /// As it was on the wire.
    pub length: u32,
}

/// Puts one of a packet's values in a column.
pub type Part = fn(&Packet, &Headers, &mut Sheet, usize);

const PARTS: [(&str, ColumnType, Part); 16] = [
    ("time", ColumnType::Timestamp, |packet, _, sheet, at| {
        sheet.put(at, packet.nanos.map_or(Datum::Null, |nanos| Datum::Time(Time::Instant, nanos, 1)))
    }),
    ("interface", ColumnType::Int, |packet, _, sheet, at| whole(Some(packet.interface), sheet, at)),
    ("length", ColumnType::Int, |packet, _, sheet, at| whole(Some(packet.length), sheet, at)),
    ("srcMac", ColumnType::Symbol, |_, it, sheet, at| mac(it.macs[0], sheet, at)),
    ("dstMac", ColumnType::Symbol, |_, it, sheet, at| mac(it.macs[1], sheet, at)),
    ("vlan", ColumnType::Int, |_, it, sheet, at| whole(it.vlan, sheet, at)),
    ("srcIp", ColumnType::Symbol, |_, it, sheet, at| address(it.addresses[0], sheet, at)),
    ("dstIp", ColumnType::Symbol, |_, it, sheet, at| address(it.addresses[1], sheet, at)),
    ("ttl", ColumnType::Int, |_, it, sheet, at| whole(it.ttl, sheet, at)),
    ("protocol", ColumnType::Symbol, |_, it, sheet, at| sheet.put(at, it.protocol.map_or(Datum::Null, protocol))),
    ("srcPort", ColumnType::Int, |_, it, sheet, at| whole(it.ports[0], sheet, at)),
    ("dstPort", ColumnType::Int, |_, it, sheet, at| whole(it.ports[1], sheet, at)),
    ("tcpSeq", ColumnType::Long, |_, it, sheet, at| whole(it.tcp[0], sheet, at)),
    ("tcpAck", ColumnType::Long, |_, it, sheet, at| whole(it.tcp[1], sheet, at)),
    ("tcpFlags", ColumnType::Int, |_, it, sheet, at| whole(it.tcp[2], sheet, at)),
    ("payload", ColumnType::Binary, |packet, it, sheet, at| {
        sheet.put(at, Datum::Bytes(Span::new(packet.data.start as usize + it.at, packet.data.start as usize + it.end)))
    }),
];

pub fn packet_columns() -> Vec<Column> {
    PARTS.into_iter().map(|(name, kind, _)| Column::new(name, kind)).collect()
}

/// For each wanted column.
pub fn parts_of(wanted: &Wanted) -> Vec<Option<Part>> {
    let part =
        |column: &Column| PARTS.into_iter().find(|(name, ..)| *name == column.source_name()).map(|(.., part)| part);
    wanted.columns.iter().map(part).collect()
}

fn whole(number: Option<u32>, sheet: &mut Sheet, column: usize) {
    sheet.put(column, number.map_or(Datum::Null, |number| Datum::Whole(number.into())));
}

fn protocol(number: u32) -> Datum<'static> {
    let names =
        [(1, "ICMP"), (2, "IGMP"), (6, "TCP"), (17, "UDP"), (47, "GRE"), (50, "ESP"), (58, "ICMPv6"), (132, "SCTP")];
    let name = names.into_iter().find(|(known, _)| *known == number);
    name.map_or(Datum::Whole(number.into()), |(_, name)| Datum::Named(name, number.into()))
}

fn address(address: Option<IpAddr>, sheet: &mut Sheet, column: usize) {
    let start = sheet.made.len();
    if address.is_some_and(|address| write!(sheet.made, "{address}").is_ok()) {
        sheet.set(column, sheet.made_since(start));
    }
}

fn mac(address: Option<[u8; 6]>, sheet: &mut Sheet, column: usize) {
    let (start, digit) = (sheet.made.len(), |half: u8| b"0123456789abcdef"[usize::from(half & 15)]);
    if let Some(address) = address {
        sheet.made.extend(address.into_iter().flat_map(|byte| [b':', digit(byte >> 4), digit(byte)]).skip(1));
        sheet.set(column, sheet.made_since(start));
    }
}

impl Packet {
    pub fn put(&self, parts: &[Option<Part>], sheet: &mut Sheet) -> Result<(), Reason> {
        let bytes = &sheet.text[self.data.range()];
        let mut headers = Headers { bytes, end: bytes.len(), ..Headers::default() };
        headers.link(self.link)?.and_then(|kind| headers.network(kind)).and_then(|()| headers.transport());
        sheet.begin()?;
        parts
            .iter()
            .enumerate()
            .for_each(|(column, part)| part.iter().for_each(|put| put(self, &headers, sheet, column)));
        sheet.end(self.block);
        Ok(())
    }
}

const IPV4: u32 = 0x0800;
const IPV6: u32 = 0x86dd;

#[derive(Default)]
pub struct Headers<'a> {
    bytes: &'a [u8],
    /// What follows the headers that have been read, without a frame's padding.
    at: usize,
    end: usize,
    /// Each pair is the source's, then the destination's.
    macs: [Option<[u8; 6]>; 2],
    vlan: Option<u32>,
    addresses: [Option<IpAddr>; 2],
    ttl: Option<u32>,
    protocol: Option<u32>,
    ports: [Option<u32>; 2],
    /// The sequence number, the acknowledgement and the flags.
    tcp: [Option<u32>; 3],
}

impl Headers<'_> {
    fn array<const N: usize>(&self, offset: usize) -> Option<[u8; N]> {
        self.bytes.get(self.at + offset..self.end)?.first_chunk().copied()
    }

    fn number<const N: usize>(&self, offset: usize) -> Option<u32> {
        self.array::<N>(offset).map(|bytes| bytes.into_iter().fold(0, |sum, byte| sum << 8 | u32::from(byte)))
    }

    fn pass(&mut self, length: usize) -> Option<()> {
        self.at = self.end.min(self.at + length);
        Some(())
    }

    /// Gives the EtherType of what follows.
    fn link(&mut self, link: u16) -> Result<Option<u32>, Reason> {
        let by_version = |offset| self.number::<1>(offset).map(|first| if first >> 4 == 6 { IPV6 } else { IPV4 });
        let (mut kind, length) = match link {
            1 => (self.number::<2>(12), 14),
            // Loopback: an address family, whose numbers differ from one system to the next.
            0 | 108 => (by_version(4), 4),
            12 | 14 | 101 | 228 | 229 => (by_version(0), 0),
            // Linux's two cooked links.
            113 => (self.number::<2>(14), 16),
            276 => (self.number::<2>(0), 20),
            _ => return Err(format!("is of link type {link}, which Weir does not read").into()),
        };
        self.macs = [6, 0].map(|offset| self.array(offset).filter(|_| link == 1));
        self.pass(length);
        while let Some(0x8100 | 0x88a8 | 0x9100) = kind {
            (self.vlan, kind) = (self.vlan.or(self.number::<2>(0).map(|tag| tag & 0xfff)), self.number::<2>(2));
            self.pass(4);
        }
        Ok(kind)
    }

    /// `None` if no transport's header follows.
    fn network(&mut self, kind: u32) -> Option<()> {
        let first = self.number::<1>(0)?;
        if kind == IPV4 && first >> 4 == 4 && first & 15 >= 5 {
            let (length, is_later_fragment) = (self.number::<2>(2)? as usize, self.number::<2>(6)? & 0x1fff != 0);
            self.addresses = [12, 16].map(|offset| self.array::<4>(offset).map(IpAddr::from));
            (self.ttl, self.protocol) = (self.number::<1>(8), self.number::<1>(9));
            // A network card that splits packets itself leaves the length at zero.
            self.end = self.end.min(if length == 0 { usize::MAX } else { self.at + length });
            return self.pass(4 * (first & 15) as usize).filter(|()| !is_later_fragment);
        } else if kind != IPV6 || first >> 4 != 6 {
            return None;
        }
        let length = self.number::<2>(4)? as usize;
        self.addresses = [8, 24].map(|offset| self.array::<16>(offset).map(IpAddr::from));
        (self.ttl, self.protocol) = (self.number::<1>(7), self.number::<1>(6));
        self.end = self.end.min(if length == 0 { usize::MAX } else { self.at + 40 + length });
        self.pass(40);
        loop {
            let (length, is_later_fragment) = match self.protocol? {
                0 | 43 | 60 => (8 * (self.number::<1>(1)? + 1), false),
                44 => (8, self.number::<2>(2)? >> 3 != 0),
                51 => (4 * (self.number::<1>(1)? + 2), false),
                _ => return Some(()),
            };
            self.protocol = self.number::<1>(0);
            self.pass(length as usize).filter(|()| !is_later_fragment)?;
        }
    }

    fn transport(&mut self) -> Option<()> {
        let protocol = self.protocol.filter(|protocol| [6, 17, 132].contains(protocol))?;
        self.ports = [0, 2].map(|offset| self.number::<2>(offset));
        if protocol != 6 {
            return self.pass(if protocol == 17 { 8 } else { 12 });
        }
        self.tcp = [self.number::<4>(4), self.number::<4>(8), self.number::<2>(12).map(|bits| bits & 0xfff)];
        self.pass(self.number::<1>(12).map_or(20, |words| 4 * (words >> 4).max(5) as usize))
    }
}
