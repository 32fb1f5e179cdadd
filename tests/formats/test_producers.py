"""Files as particular programs and tools write them."""

import io
import json
import struct
import uuid

import polars
import pyarrow as pa
import pytest
from formats.loads import ARROW, CSV, GZIP, JSON, Load, at, declare, run, write
from formats.samples import NOTES, as_arrow, as_csv, as_parquet, as_table, notes, zipped

ROWS = notes(range(300))


def test_arrow_files_from_polars_and_with_the_padding_of_arrow_rs(weir):
    files = {}
    for compression in ("uncompressed", "lz4", "zstd"):
        polars.from_arrow(as_table(ROWS)).write_ipc(sink := io.BytesIO(), compression=compression)
        files[f"{compression}.arrow"] = sink.getvalue()
    files["padded.arrow"] = padded(as_arrow(as_table(ROWS), 100, pa.ipc.new_file))

    plain = [Load(write(weir, name, content), [ARROW], NOTES) for name, content in files.items()]
    packed = [Load(write(weir, f"{name}.gz", zipped(content)), [GZIP, ARROW], NOTES) for name, content in files.items()]

    for load in run(weir, *plain, *packed):
        load.gave(ROWS)


def padded(content):
    """Pads the magic to 64 bytes, and moves the footer's offsets to suit."""
    start = len(content) - 10 - struct.unpack("<i", content[-10:-6])[0]
    footer, source = content[start:], pa.BufferReader(content[8:])
    messages, offsets = pa.ipc.MessageReader.open_stream(source), []
    for _ in messages:
        offsets.append(8 + source.tell())
    for offset in reversed(offsets[:-1]):
        footer = footer.replace(struct.pack("<q", offset), struct.pack("<q", offset + 56))
    moved = content[:8] + bytes(56) + content[8:start] + footer
    assert pa.ipc.open_file(moved).read_all() == pa.ipc.open_file(content).read_all()
    return moved


def test_int96_is_an_instant_in_nanoseconds(weir):
    def file(name, unit, counts):
        table = pa.table({"time": pa.array(counts, pa.timestamp(unit))})
        return write(weir, name, as_parquet(table, use_deprecated_int96_timestamps=True, store_schema=False))

    fine, whole = [1_782_907_200_000_000_001, -1, None], [1_782_907_200_000_000, -1, None]
    paths = [file("fine.parquet", "ns", fine), file("whole.parquet", "us", whole)]
    zoned = {"timezone": "America/New_York"}

    far, counted, whole_counted, instants, whole_instants = run(
        weir,
        Load(file("far.parquet", "us", [0, 10**16]), [], {"time": "long"}),
        *(Load(path, [], {"time": "long"}) for path in paths),
        Load(paths[0], [], {"time": {"type": "timestamp", **zoned}}),
        Load(paths[1], [], {"time": {"type": "datetime", **zoned}}),
    )

    far.refused("row 2", "`time`")
    for load in (counted, instants):
        load.gave([(count,) for count in fine])
    for load in (whole_counted, whole_instants):
        load.gave([(count and count * 1000,) for count in whole])


@pytest.mark.parametrize("kind", ["arrows", "parquet"])
def test_a_dictionary_that_expands_to_two_gigabytes(weir, kind):
    rows, length = 33_000, 60_000
    table = pa.table({"note": pa.DictionaryArray.from_arrays(pa.array([0] * rows, pa.int32()), ["x" * length])})
    path = write(weir, f"a.{kind}", as_arrow(table) if kind == "arrows" else as_parquet(table))
    load = Load(path, [ARROW] if kind == "arrows" else [], {"note": "string"})
    declare(weir, [load])
    weir.wrapper = ["prlimit", f"--data={2 << 30}", "--core=0"]

    weir.run()

    assert weir.column(f"SELECT count(*) FROM {load.name}") == [rows]
    assert weir.column(f"SELECT note FROM {load.name} LIMIT 1") == ["x" * length]


def test_a_parquet_uuid_is_its_text_in_a_string(weir):
    one = uuid.UUID("8c680a01-5a49-5aab-5a65-d4bfddb6a661")
    table = pa.table({"id": pa.array([one.bytes, None], pa.uuid())})
    paths = [write(weir, f"{kept}.parquet", as_parquet(table, store_schema=kept)) for kept in (True, False)]

    for load in run(weir, *(Load(path, [], {"id": kind}) for path in paths for kind in ("string", "guid"))):
        load.gave([(str(one),), (None,)])


def test_gzip_padded_with_zeros(weir):
    first, rest = zipped(as_csv(ROWS[:100])), zipped(as_csv(ROWS[100:]).partition(b"\n")[2])
    files = {f"{zeros}.gz": first + bytes(zeros) + rest + bytes(zeros) for zeros in (1, 512, 3 << 20)}
    files["garbage.gz"] = first + bytes(512) + b"garbage"

    *loads, garbage = run(weir, *(Load(write(weir, *file), [GZIP, CSV], NOTES) for file in files.items()))

    garbage.refused("byte ")
    for load in loads:
        load.gave(ROWS)


def test_json_with_an_array_on_each_line(weir):
    records = [[number, note.decode()] for number, note in ROWS]
    lines = [json.dumps(record) + "\n" for record in records]
    files = {"one.json": lines[0], "lines.json": "".join(lines), "whole.json": json.dumps(records)}
    types = {"id": at("[0]", "long"), "note": at("[1]", "binary")}

    one, *loads = run(
        weir,
        *(Load(write(weir, name, text.encode()), [JSON], types, {"chunkSize": 100}) for name, text in files.items()),
    )

    one.gave(ROWS[:1])
    for load in loads:
        load.gave(ROWS)
