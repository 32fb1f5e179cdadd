"""`decodePcap` on generated captures. Headers are checked against tshark, and payloads against what was sent too."""

import struct
from concurrent.futures import ThreadPoolExecutor

from formats.loads import PCAP, Load, at, run, write
from formats.packets import (
    COLUMNS,
    ETHERNET,
    ICMP,
    ICMPV6,
    SCTP,
    START,
    TCP,
    UDP,
    enhanced,
    ether_type,
    ethernet,
    interface,
    ipv4,
    ipv6,
    pcap,
    section,
    tcp,
    tshark,
    udp,
)

DATA = b"\x00\xffsixteen bytes!"
V4 = [ipv4(UDP, udp(DATA)), ipv4(TCP, tcp(DATA))]
V6 = [ipv6(UDP, udp(DATA)), ipv6(TCP, tcp(DATA))]


def family(packet, order):
    return struct.pack(f"{order}I", 24 if packet in V6 else 2)


# For each link type, frames that hold DATA.
LINKS = {
    0: [family(packet, order) + packet for packet in V4 + V6 for order in "<>"],
    ETHERNET: [ethernet(packet) for packet in V4 + V6],
    101: V4 + V6,
    108: [family(packet, ">") + packet for packet in V4 + V6],
    113: [struct.pack(">HHH8s", 0, 1, 6, b"\2" * 6) + ether_type(packet) + packet for packet in V4 + V6],
    228: V4,
    229: V6,
    276: [ether_type(packet) + struct.pack(">HIHBB8s", 0, 2, 1, 0, 6, b"\2" * 6) + packet for packet in V4 + V6],
}


def check(weir, subtests, captures):
    """`captures` maps each file's name to its content, and the payload of each of its packets."""
    paths = [write(weir, name, content) for name, (content, _) in captures.items()]
    with ThreadPoolExecutor(2) as pool:
        answers = pool.map(tshark, paths)
        loads = run(weir, *(Load(path, [PCAP], COLUMNS) for path in paths))
    for load, rows, (_, payloads) in zip(loads, answers, captures.values(), strict=True):
        with subtests.test(load.path.name):
            pairs = list(zip(rows, payloads, strict=True))
            assert [row for row, payload in pairs if row[-1] not in (None, payload)] == []
            load.gave([(*row[:-1], payload) for row, payload in pairs])


def test_each_link_type_byte_order_and_resolution(weir, subtests):
    variants = [(order, digits) for order in "<>" for digits in (6, 9)]
    captures = {
        f"link-{link}-{place % 4}.pcap": (pcap(frames, link, *variants[place % 4]), [DATA] * len(frames))
        for place, (link, frames) in enumerate(LINKS.items())
    }
    check(weir, subtests, captures)


def test_each_interface_has_its_own_link_and_clock(weir, subtests):
    # An option's byte for each resolution, and its ticks in a second.
    clocks = [
        (6, 10**6),
        (9, 10**9),
        (3, 10**3),
        (0, 1),
        (0x80 | 10, 2**10),
        (0x80 | 20, 2**20),
        (7, 10**7),
        (6, 10**6),
    ]
    blocks, count = [], 0
    for order, links in (("<", list(LINKS)), (">", list(reversed(LINKS)))):
        blocks.append(section(order))
        for number, (link, (resolution, ticks)) in enumerate(zip(links, clocks, strict=True)):
            blocks.append(interface(link, order, resolution, offset=number * 3600))
            blocks += [enhanced(frame, START * ticks + ticks - 1, number, order) for frame in LINKS[link]]
            count += len(LINKS[link])
    check(weir, subtests, {"a.pcapng": (b"".join(blocks), [DATA] * count)})


def test_headers(weir, subtests):
    def options(following, words=0):
        return bytes([following, words, 1, 4 + 8 * words]) + bytes(4 + 8 * words)

    def fragment(following, offset, more):
        return struct.pack(">BBHI", following, 0, offset << 3 | more, 9)

    routing = bytes([60, 2, 0, 0]) + bytes(20)
    authentication = bytes([TCP, 4]) + bytes(22)
    echo = b"\x08\0\0\0\0\1\0\1" + DATA
    arp = bytes.fromhex("0001 0800 06 04 0001") + bytes(20)
    chunk = b"\x0b\0\0\4"
    cases = [
        (ethernet(ipv4(UDP, udp(DATA), options=b"\1" * 8)), DATA),
        (ethernet(ipv4(TCP, tcp(DATA, options=b"\1" * 12, flags=0x1FF))), DATA),
        (ethernet(ipv4(TCP, tcp(DATA), length=0)), DATA),
        (ethernet(ipv4(ICMP, echo)), echo),
        (ethernet(ipv4(253, DATA)), DATA),
        (ethernet(ipv4(SCTP, struct.pack(">HHII", 5000, 5001, 1, 0) + chunk)), chunk),
        (ethernet(arp, kind=b"\x08\x06"), arp),
        # Padding, up to Ethernet's shortest frame.
        (ethernet(ipv4(UDP, udp(b"x"))).ljust(60, b"\0"), b"x"),
        (ethernet(ipv4(TCP, tcp(b"", flags=0x010))).ljust(60, b"\0"), b""),
        (ethernet(ipv6(UDP, udp(b"x"))) + bytes(4), b"x"),
        # VLANs: the outermost is the packet's, without its priority.
        (ethernet(V4[0], [(0x8100, 0xE000 | 4094)]), DATA),
        (ethernet(V6[1], [(0x88A8, 10), (0x8100, 20)]), DATA),
        (ethernet(V4[1], [(0x9100, 30), (0x8100, 0), (0x8100, 50)]), DATA),
        (ethernet(V4[1], [(0x8100, 0), (0x8100, 50)]), DATA),
        # Only a first fragment has ports.
        (ethernet(ipv4(UDP, udp(DATA * 2)[:24], fragment=0x2000)), DATA),
        (ethernet(ipv4(UDP, DATA, fragment=3)), DATA),
        (ethernet(ipv6(44, fragment(UDP, 0, 1) + udp(DATA * 2)[:24])), DATA),
        (ethernet(ipv6(44, fragment(UDP, 3, 0) + DATA)), DATA),
        # IPv6's extension headers.
        (ethernet(ipv6(0, options(UDP) + udp(DATA))), DATA),
        (ethernet(ipv6(0, options(43, 1) + routing + options(TCP) + tcp(DATA))), DATA),
        (ethernet(ipv6(51, authentication + tcp(DATA))), DATA),
        (ethernet(ipv6(0, options(ICMPV6) + b"\x80" + echo[1:])), b"\x80" + echo[1:]),
        (ethernet(ipv6(59, b"")), b""),
        *((ethernet(ipv6(UDP, udp(DATA), source)), DATA) for source in ("::", "::1", "::ffff:192.0.2.1", "1:0:0:2::")),
    ]
    frames, payloads = zip(*cases, strict=True)
    check(weir, subtests, {"a.pcap": (pcap(frames), payloads)})


def test_snapped_packets(weir, subtests):
    frames, payloads = [], []
    for packet in V4 + V6:
        frame = ethernet(packet, [(0x8100, 7)])
        headers, network = len(frame) - len(DATA), 18 + (40 if packet in V6 else 20)
        # After each header, and within the payload.
        for length in (14, 18, network, headers, headers + 1, len(frame) - 1):
            frames.append((frame[:length], len(frame)))
            payloads.append(frame[headers:length])
    check(weir, subtests, {"a.pcap": (pcap(frames), payloads)})


def test_a_packet_snapped_anywhere_has_its_own_values_or_nulls(weir):
    frames = [ethernet(packet, [(0x8100, 7)]) for packet in V4 + V6]
    captures = [pcap([(frame[:length], len(frame)) for length in range(len(frame) + 1)]) for frame in frames]
    loads = run(weir, *(Load(write(weir, f"{n}.pcap", it), [PCAP], COLUMNS) for n, it in enumerate(captures)))
    for load, frame in zip(loads, frames, strict=True):
        *snapped, whole = sorted(load.rows, key=lambda row: row[0])
        assert len(snapped) == len(frame) and whole[-1] == DATA
        assert all(value in (None, full) for row in snapped for value, full in zip(row[1:-1], whole[1:-1], strict=True))


def test_a_protocol_in_an_integer_column_is_its_number(weir):
    path = write(weir, "a.pcap", pcap([*V4, ipv4(253, DATA)], 101))
    (load,) = run(weir, Load(path, [PCAP], {"protocol": "int", "name": at("protocol", "string")}))
    load.gave([(17, "UDP"), (6, "TCP"), (253, "253")])


def test_another_link_type_is_a_bad_record(weir):
    wireless = 105
    blocks = [section(), interface(), interface(wireless), *(enhanced(ethernet(V4[0]), 0, n) for n in (0, 1, 0))]
    path = write(weir, "a.pcapng", b"".join(blocks))
    load = Load(path, [PCAP], {"payload": "binary"})
    run(weir, load)
    load.refused("record 2", "link type 105")
    run(weir, load, onBadRecord="reject")
    load.gave([(DATA,)] * 2)
    assert weir.column("SELECT line FROM _rejected") == [2]
