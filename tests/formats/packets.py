"""Builds packets and captures, and asks tshark what is in them."""

import struct
import subprocess
from decimal import Decimal
from ipaddress import ip_address

COLUMNS = {
    "time": "timestamp",
    "interface": "int",
    "length": "int",
    "srcMac": "symbol",
    "dstMac": "symbol",
    "vlan": "int",
    "srcIp": "symbol",
    "dstIp": "symbol",
    "ttl": "int",
    "protocol": "symbol",
    "srcPort": "int",
    "dstPort": "int",
    "tcpSeq": "long",
    "tcpAck": "long",
    "tcpFlags": "int",
    "payload": "binary",
}
ICMP, TCP, UDP, ICMPV6, SCTP = 1, 6, 17, 58, 132
PROTOCOLS = {ICMP: "ICMP", TCP: "TCP", UDP: "UDP", ICMPV6: "ICMPv6", SCTP: "SCTP"}
ETHERNET = 1
START = 1_772_461_800


def udp(payload, ports=(40_001, 50_002)):
    return struct.pack(">4H", *ports, 8 + len(payload), 0) + payload


def tcp(payload, seq=0xFEDC_BA98, flags=0x018, options=b""):
    bits = (5 + len(options) // 4) << 12 | flags
    return struct.pack(">HHIIHHHH", 65_535, 40_003, seq, 0x8000_0001, bits, 1000, 0, 0) + options + payload


def ipv4(protocol, body, options=b"", fragment=0, length=None):
    size = 20 + len(options)
    length = size + len(body) if length is None else length
    head = struct.pack(">BBHHHBBH", 0x40 | size // 4, 0, length, 7, fragment, 250, protocol, 0)
    return head + ip_address("192.0.2.1").packed + ip_address("198.51.100.255").packed + options + body


def ipv6(protocol, body, source="2001:db8::1"):
    head = struct.pack(">IHBB", 6 << 28, len(body), protocol, 63)
    return head + ip_address(source).packed + ip_address("2001:db8:0:1:0:0:ab:cdef").packed + body


def ether_type(packet):
    return struct.pack(">H", 0x86DD if packet[0] >> 4 == 6 else 0x0800)


def ethernet(packet, tags=(), kind=None):
    """`tags` are pairs of an EtherType and a VLAN tag, outermost first."""
    stack = b"".join(struct.pack(">HH", *tag) for tag in tags)
    return bytes.fromhex("02aabbccddee 020000000a01") + stack + (kind or ether_type(packet)) + packet


def pcap_parts(frames, link=ETHERNET, order="<", digits=6):
    """The header, then each record. A frame is bytes, or what was captured and the length on the wire."""
    parts = [struct.pack(f"{order}IHHiIII", 0xA1B2C3D4 if digits == 6 else 0xA1B23C4D, 2, 4, 0, 0, 262_144, link)]
    for number, frame in enumerate(frames):
        data, length = (frame, len(frame)) if isinstance(frame, bytes) else frame
        fraction = (999_999_999 - number * 1001) % 10**digits
        parts.append(struct.pack(f"{order}4I", START + number, fraction, len(data), length) + data)
    return parts


def pcap(frames, link=ETHERNET, order="<", digits=6):
    return b"".join(pcap_parts(frames, link, order, digits))


def padded(data):
    return data + bytes(-len(data) % 4)


def block(kind, body, order):
    length = struct.pack(f"{order}I", 12 + len(padded(body)))
    return struct.pack(f"{order}I", kind) + length + padded(body) + length


def section(order="<"):
    return block(0x0A0D0D0A, struct.pack(f"{order}IHHq", 0x1A2B3C4D, 1, 0, -1), order)


def interface(link=ETHERNET, order="<", resolution=6, offset=0):
    options = struct.pack(f"{order}HHB3xHHqI", 9, 1, resolution, 14, 8, offset, 0)
    return block(1, struct.pack(f"{order}HHI", link, 0, 0) + options, order)


def enhanced(frame, ticks, number=0, order="<"):
    return block(6, struct.pack(f"{order}5I", number, *divmod(ticks, 2**32), len(frame), len(frame)) + frame, order)


# For each of tshark's layers, its field that names the next protocol.
NEXT = {"ip": "ip.proto", "ah": "ah.next_header"} | {
    layer: f"{layer}.nxt" for layer in ("ipv6", "ipv6.hopopts", "ipv6.routing", "ipv6.dstopts", "ipv6.fraghdr")
}
# For each column, the fields that may hold it.
FIELDS = {
    "time": ["frame.time_epoch"],
    "interface": ["frame.interface_id"],
    "length": ["frame.len"],
    "srcMac": ["eth.src"],
    "dstMac": ["eth.dst"],
    "vlan": ["ieee8021ad.id", "vlan.id"],
    "srcIp": ["ip.src", "ipv6.src"],
    "dstIp": ["ip.dst", "ipv6.dst"],
    "ttl": ["ip.ttl", "ipv6.hlim"],
    "protocol": list(NEXT.values()),
    "srcPort": ["udp.srcport", "tcp.srcport", "sctp.srcport"],
    "dstPort": ["udp.dstport", "tcp.dstport", "sctp.dstport"],
    "tcpSeq": ["tcp.seq_raw"],
    "tcpAck": ["tcp.ack_raw"],
    "tcpFlags": ["tcp.flags"],
    "payload": ["udp.payload", "tcp.payload"],
}


def tshark(path):
    """The rows that a capture should give. `payload` is None unless it is that of TCP or UDP, and is not empty."""
    names = ["frame.protocols", "frame.encap_type", *(name for names in FIELDS.values() for name in names)]
    settings = ("ip.defragment", "ipv6.defragment", "tcp.desegment_tcp_streams", "tcp.analyze_sequence_numbers")
    argv = ["tshark", "-n", "-r", path, "-T", "fields", "-E", "occurrence=f"]
    argv += [*(f"-o{setting}:FALSE" for setting in settings), *(f"-e{name}" for name in names)]
    lines = subprocess.run(argv, capture_output=True, text=True, check=True, timeout=120).stdout.splitlines()
    records = (dict(zip(names, line.split("\t"), strict=True)) for line in lines)
    # It lists pcapng's custom blocks too, which have no link type.
    return [as_row(record) for record in records if record["frame.encap_type"]]


def as_row(record):
    row = {column: next((record[name] for name in names if record[name]), None) for column, names in FIELDS.items()}
    chain = [record[NEXT[layer]] for layer in record["frame.protocols"].split(":") if record.get(NEXT.get(layer))]
    row["protocol"] = PROTOCOLS.get(int(chain[-1]), chain[-1]) if chain else None
    row["interface"] = row["interface"] or "0"
    parsers = {
        "timestamp": lambda text: int(Decimal(text).scaleb(9)),
        "int": lambda text: int(text, 0),
        "long": int,
        "symbol": str,
        "binary": bytes.fromhex,
    }
    return tuple(None if row[name] is None else parsers[kind](row[name]) for name, kind in COLUMNS.items())
