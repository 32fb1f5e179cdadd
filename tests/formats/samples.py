"""The same numbered notes in each format."""

import gzip
import json
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq
from formats.loads import ARROW, CSV, GZIP, JSON, PARQUET, PCAP, Load, at

from formats import packets

NOTES = {"id": "long", "note": "binary"}
PACKET_NOTES = {"id": at("tcpSeq", "long"), "note": at("payload", "binary")}


def notes(numbers):
    return [(number, b"note %d" % (number * 7919)) for number in numbers]


def as_table(rows):
    return pa.table({"id": pa.array([row[0] for row in rows], pa.int64()), "note": [row[1].decode() for row in rows]})


def as_csv(rows):
    return b"id,note\n" + b"".join(b"%d,%s\n" % row for row in rows)


def as_json(rows):
    return "".join(json.dumps({"id": number, "note": note.decode()}) + "\n" for number, note in rows).encode()


def as_parquet(table, **options):
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, **options)
    return sink.getvalue().to_pybytes()


def as_arrow(table, batch=None, new=pa.ipc.new_stream, **options):
    sink = pa.BufferOutputStream()
    with new(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, batch)
    return sink.getvalue().to_pybytes()


def frames(rows):
    return [packets.ethernet(packets.ipv4(packets.TCP, packets.tcp(note, seq=number))) for number, note in rows]


def pcapng_parts(rows):
    blocks = (packets.enhanced(frame, packets.START * 10**6 + place) for place, frame in enumerate(frames(rows)))
    return [packets.section(), packets.interface(), *blocks]


def zipped(content):
    return gzip.compress(content, 6, mtime=0)


@dataclass(frozen=True)
class Format:
    decoders: list
    types: dict
    # Makes a file of some rows, in groups or batches of a size. It is in parts, after each of which it could end.
    parts: object

    def content(self, rows, batch=100):
        return b"".join(self.parts(rows, batch))

    def load(self, path, direct=True, **options):
        return Load(path, self.decoders, self.types, options, direct)


def parquet(**options):
    return lambda rows, batch: [as_parquet(as_table(rows), row_group_size=batch, **options)]


def arrow(**options):
    return lambda rows, batch: [as_arrow(as_table(rows), batch, **options)]


FORMATS = {
    "csv.gz": Format([GZIP, CSV], NOTES, lambda rows, _: [zipped(as_csv(rows))]),
    "json.gz": Format([GZIP, JSON], NOTES, lambda rows, _: [zipped(as_json(rows))]),
    "pcap.gz": Format([GZIP, PCAP], PACKET_NOTES, lambda rows, _: [zipped(packets.pcap(frames(rows)))]),
    "arrows.gz": Format([GZIP, ARROW], NOTES, lambda rows, batch: [zipped(as_arrow(as_table(rows), batch))]),
    "parquet": Format([], NOTES, parquet()),
    "crc.parquet": Format([PARQUET], NOTES, parquet(write_page_checksum=True, compression="none")),
    "arrows": Format([ARROW], NOTES, arrow()),
    "arrow": Format([ARROW], NOTES, arrow(new=pa.ipc.new_file, compression="zstd")),
    "pcap": Format([PCAP], PACKET_NOTES, lambda rows, _: packets.pcap_parts(frames(rows))),
    "pcapng": Format([PCAP], PACKET_NOTES, lambda rows, _: pcapng_parts(rows)),
}
