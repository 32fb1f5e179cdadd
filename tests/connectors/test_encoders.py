"""Every column type through `writeFiles`, read back by another library and by Weir."""

import csv
import io
import json
import math
import re
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from connectors.clouds import Clouds
from google.protobuf.proto import parse_length_prefixed
from harness.weir import DATABASE, database, pipeline, table
from kafka.protos import PROTO3, message_class
from servers.samples import CELLS, DAY, ROWS, SECOND, TYPES, from_json, queried

IMPORTS = 'import "google/protobuf/timestamp.proto"; import "google/protobuf/duration.proto";'
PROTO_TYPES = {"boolean": "bool", "short": "sint32", "int": "int32", "long": "sint64", "byte": "uint32"}
PROTO_TYPES |= {"real": "float", "float": "double", "binary": "bytes", "timestamp": "int64"}


@pytest.fixture(scope="module")
def clouds(tmp_path_factory):
    yield from Clouds(tmp_path_factory).serving()


def export(weir, store, encoder, types=TYPES, text=None):
    """Writes ROWS, or this CSV, and gives the one file's name and its content."""
    if text is None:
        rows = [[n, *(text for text, _ in cells.values())] for n, cells in enumerate(CELLS)]
        csv.writer(sink := io.StringIO()).writerows([list(types), *rows])
        text = sink.getvalue()
    nodes = [
        {"readFiles": {"paths": [weir.land("in.csv", text)]}},
        {"decodeCsv": {"columns": table("", types)["columns"]}},
        *([encoder] if encoder else []),
        {"writeFiles": {"path": f"{store.url}/out", **getattr(store, "access", {})}},
    ]
    weir.declare(pipeline([{"name": f"n{place}", **node} for place, node in enumerate(nodes)], name="export"))
    weir.run()
    (file,) = json.loads(store.read("out/_terms/0000000000.json"))["files"]
    return file["name"], store.read(f"out/{file['name']}")


def read_back(weir, content, decoder, types=TYPES, **of_timestamps):
    back = table("back", types)
    back["columns"] = [column | (of_timestamps if column["type"] == "timestamp" else {}) for column in back["columns"]]
    (weir.folder / "back").write_bytes(content)
    writer = {"name": "write", "writeDatabase": {"database": DATABASE, "table": "back"}}
    nodes = [{"name": "read", "readFiles": {"paths": ["back"]}}, {"name": "decode", **decoder}, writer]
    weir.declare(database(back), pipeline(nodes))
    weir.run()
    return queried(weir, "back", types)


def from_arrow(scalar):
    """Times are counts of nanoseconds."""
    if scalar.is_valid and pa.types.is_list(scalar.type):
        return [from_arrow(item) for item in scalar.values]
    if scalar.is_valid and (unit := getattr(scalar.type, "unit", None)):
        return scalar.value * {"s": SECOND, "ms": 10**6, "us": 1000, "ns": 1}[unit]
    return scalar.as_py()


def from_text(kind, text):
    if text == "":
        return None
    if kind.startswith(("list", "decimal")) or kind in ("boolean", "short", "int", "long", "real", "float"):
        return from_json(kind, json.loads(text, parse_float=Decimal))
    if kind == "timespan":
        sign, days, rest = re.fullmatch(r"(-?)(?:(\d+)D)?(.*)", text).groups("0")
        return int(f"{sign}1") * (int(days) * DAY + from_json("time", rest))
    return int(text, 16) if kind == "byte" else from_json(kind, text)


def in_hexadecimal(rows):
    """The decoders of text give a `binary` column the field's own bytes."""
    return [row | {"binary": row["binary"] and row["binary"].hex().encode()} for row in rows]


@pytest.mark.parametrize(
    ("kind", "extension"), [("disk", "parquet"), ("azure", "parquet"), ("disk", "arrows"), ("gcs", "arrows")]
)
def test_parquet_and_arrow(weir, clouds, kind, extension):
    is_arrow = extension == "arrows"
    name, content = export(weir, clouds.store(kind, weir), {"encodeArrow": {}} if is_arrow else None)

    found = pa.ipc.open_stream(content).read_all() if is_arrow else pq.read_table(pa.BufferReader(content))
    assert name.endswith(f".{extension}")
    assert [{name: from_arrow(found[name][n]) for name in found.column_names} for n in range(len(found))] == ROWS
    assert read_back(weir, content, {"decodeArrow" if is_arrow else "decodeParquet": {}}) == ROWS


def test_json(weir, clouds):
    name, content = export(weir, clouds.store("s3", weir), {"encodeJson": {}})

    found = [json.loads(line, parse_float=Decimal) for line in content.splitlines()]
    assert name.endswith(".jsonl")
    assert [{key: from_json(TYPES[key], value) for key, value in row.items()} for row in found] == ROWS
    assert read_back(weir, content, {"decodeJson": {}}) == in_hexadecimal(ROWS)


@pytest.mark.parametrize("options", [{}, {"delimiter": ":", "header": "never"}])
def test_csv(weir, clouds, options):
    name, content = export(weir, clouds.store("disk", weir), {"encodeCsv": options})

    found = list(csv.reader(io.StringIO(content.decode(), newline=""), delimiter=options.get("delimiter", ",")))
    assert name.endswith(".csv") and (options or found.pop(0) == list(TYPES))
    assert read_back(weir, content, {"decodeCsv": options}) == in_hexadecimal(ROWS)
    assert [dict(zip(TYPES, map(from_text, TYPES.values(), row), strict=True)) for row in found] == ROWS


@pytest.mark.parametrize(("escapes", "formula"), [(True, "'=1+1"), (False, "=1+1")])
def test_csv_of_awkward_values(weir, clouds, escapes, formula):
    types = {"id": "long", "text": "string", "x": "float"}
    text = 'id,text,x\n-1,"",NaN\n2,,-inf\n3,=1+1,-0.0\n4," a\rb ",inf\n5,"\\.",\n6,NULL,1e300\n'

    _, content = export(weir, clouds.store("disk", weir), {"encodeCsv": {"escapeFormulas": escapes}}, types, text)

    _, *found = csv.reader(io.StringIO(content.decode(), newline=""))
    texts, numbers = ["", None, formula, " a\rb ", "\\.", "NULL"], [math.nan, -math.inf, -0.0, math.inf, None, 1e300]
    assert b'\n-1,"",' in content and b"\n2,," in content
    assert [row[1] for row in found] == [text or "" for text in texts]
    assert repr([float(row[2]) if row[2] else None for row in found]) == repr(numbers)
    assert [row["text"] for row in read_back(weir, content, {"decodeCsv": {}}, types)] == texts


def test_protobuf(weir, clouds):
    # A repeated field holds no nulls.
    names = [name for name in TYPES if name not in ("tags", "fills")]
    types = {f"f{place}": TYPES[name] for place, name in enumerate(names)}
    rows = [dict(zip(types, map(row.get, names), strict=True)) for row in ROWS]
    lines = [[n, *(cells[name][0] for name in names[1:])] for n, cells in enumerate(CELLS)]
    types["id"] = types.pop("f0")
    csv.writer(sink := io.StringIO()).writerows([["id", *list(types)[:-1]], *lines])
    kinds = {name: f"optional {PROTO_TYPES.get(kind, 'string')}" for name, kind in types.items()}
    kinds |= {name: "repeated double" for name, kind in types.items() if kind == "list(float)"}
    kinds |= {name: "google.protobuf.Timestamp" for name, kind in types.items() if kind == "datetime"}
    kinds |= {name: "google.protobuf.Duration" for name, kind in types.items() if kind == "timespan"}
    fields = "".join(f"{kind} {name} = {number};" for number, (name, kind) in enumerate(kinds.items(), 1))
    options = {
        "message": "Row",
        "definition": f"{PROTO3}{IMPORTS}message Row {{{fields}}}",
    }
    for row in rows:
        row["id"] = row.pop("f0")
        row |= {name: row[name] or [] for name, kind in types.items() if kind == "list(float)"}

    name, content = export(weir, clouds.store("disk", weir), {"encodeProtobuf": options}, types, sink.getvalue())

    def value(message, name):
        found, kind = getattr(message, name), types[name]
        if kind == "list(float)" or not message.HasField(name):
            return list(found) if kind == "list(float)" else None
        if kind in ("datetime", "timespan"):
            return found.ToNanoseconds()
        return from_text(kind, found) if isinstance(found, str) else found

    stream, row_class = io.BytesIO(content), message_class("Row", options["definition"])
    messages = iter(lambda: parse_length_prefixed(row_class, stream), None)
    assert name.endswith(".pb")
    assert (
        read_back(weir, content, {"decodeProtobuf": options | {"delimited": True}}, types, format="epochNanos") == rows
    )
    assert [{name: value(message, name) for name in types} for message in messages] == rows
