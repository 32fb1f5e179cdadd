"""`decodeAvro`, on messages and files that fastavro wrote."""

import io
import json
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import fastavro
import pytest
from kafka.feeds import IDS, at, declare, failure, finished, ids, rejected, rows

FILES = {"paths": ["*.avro"], "chunkSize": "1Ki"}
MOMENT = datetime(2026, 3, 2, 14, 30, 0, 123_456, UTC)
GUID = "8c680a01-5a49-5aab-5a65-d4bfddb6a661"


def record(name="Event", /, **fields):
    return {"type": "record", "name": name, "fields": [{"name": key, "type": kind} for key, kind in fields.items()]}


def logical(kind, name, /, **more):
    return {"type": kind, "logicalType": name, **more}


# For each field: its Avro type, a value, the column that takes it, and what a query then gives.
FIELDS = {
    "id": ("long", 2**63 - 1, "long", 2**63 - 1),
    "flag": ("boolean", True, "boolean", True),
    "count": ("int", -(2**31), "int", -(2**31)),
    "ratio": ("float", 1.5, "real", 1.5),
    "price": ("double", 0.1, "float", 0.1),
    "note": ("string", "日本 🌊", "string", "日本 🌊"),
    "side": ({"type": "enum", "name": "Side", "symbols": ["BUY", "SELL"]}, "SELL", "symbol", "SELL"),
    "fills": ({"type": "array", "items": "long"}, [1, -2], "list(long)", [1, -2]),
    "limits": ({"type": "map", "values": "int"}, {"day": 5}, "string", '{"day":5}'),
    "quote": (record("Quote", bid="double", ask="double"), {"bid": 1.5, "ask": 2.5}, at("quote.ask", "float"), 2.5),
    "absent": (["null", "long"], None, "long", None),
    "present": (["string", "null"], "here", "string", "here"),
    "either": (["null", "string", "long"], 12, "long", 12),
    "millis": (logical("long", "timestamp-millis"), MOMENT, "timestamp", "2026-03-02T14:30:00.123Z"),
    "micros": (["null", logical("long", "timestamp-micros")], MOMENT, "timestamp", "2026-03-02T14:30:00.123456Z"),
    "nanos": (logical("long", "timestamp-nanos"), -1, "timestamp", "1969-12-31T23:59:59.999999999Z"),
    "day": (logical("int", "date"), date(1969, 12, 31), "date", "1969-12-31"),
    "clock": (logical("int", "time-millis"), (MOMENT - timedelta(microseconds=456)).time(), "time", "14:30:00.123"),
    "cost": (logical("bytes", "decimal", precision=9, scale=2), Decimal("-12.25"), "decimal(9,2)", -12.25),
    "fee": (logical("fixed", "decimal", name="Fee", size=8, precision=9, scale=1), Decimal("0.5"), "decimal(9,2)", 0.5),
    "guid": (logical("string", "uuid"), UUID(GUID), "guid", GUID),
}
TYPES, VALUES, COLUMNS, ROW = ({name: parts[n] for name, parts in FIELDS.items()} for n in range(4))
NOTES = record(id="long", note="string")


def message(schema, value):
    content = io.BytesIO()
    fastavro.schemaless_writer(content, schema, value)
    return content.getvalue()


def write_file(path, schema, values, codec="null"):
    with path.open("wb") as file:
        fastavro.writer(file, schema, values, codec, sync_interval=2000)
    return path


def notes(numbers):
    return [{"id": number, "note": f"note {number}"} for number in numbers]


def test_every_type_in_a_message(weir, topic):
    topic.send([message(record(**TYPES), VALUES)])
    declare(weir, topic.reader(until="end"), {"decodeAvro": {"schema": json.dumps(record(**TYPES))}}, COLUMNS)
    weir.run()
    assert rows(weir) == [ROW]


def test_every_type_in_a_file(weir):
    write_file(weir.folder / "a.avro", record(**TYPES), [VALUES])
    declare(weir, FILES, {"decodeAvro": {}}, COLUMNS)
    weir.run()
    assert rows(weir) == [ROW]


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "zstandard"])
def test_a_file_of_many_blocks(weir, codec):
    write_file(weir.folder / "a.avro", NOTES, notes(range(3000)), codec)
    declare(weir, FILES, {"decodeAvro": {}}, {"id": "long", "note": "string"})
    weir.run()
    assert rows(weir) == notes(range(3000))


def test_each_file_binds_by_its_own_schema(weir):
    write_file(weir.folder / "a.avro", record(id="int"), [{"id": 0}])
    write_file(weir.folder / "b.avro", record(note="string", id="long"), notes([1]))
    write_file(weir.folder / "empty.avro", NOTES, [])
    declare(weir, FILES, {"decodeAvro": {}})
    term = finished(weir)
    assert (term["filesProcessed"], term["ignoredColumns"], ids(weir)) == (3, ["note"], [0, 1])


def test_as_list_takes_the_fields_in_order(weir):
    write_file(weir.folder / "a.avro", record(first="long", id="string"), [{"first": 1, "id": "x"}])
    declare(weir, FILES, {"decodeAvro": {"asList": True}}, {"id": "long", "name": "string"})
    weir.run()
    assert rows(weir) == [{"id": 1, "name": "x"}]


@pytest.mark.parametrize(
    "damage",
    [lambda content: content[:-30], lambda content: content[:-1] + bytes([content[-1] ^ 1]), lambda _: b"id\n1\n"],
    ids=["cut short", "wrong sync marker", "not Avro"],
)
def test_a_damaged_file_stops_the_unit(weir, damage):
    path = write_file(weir.folder / "a.avro", NOTES, notes(range(500)), "deflate")
    path.write_bytes(damage(path.read_bytes()))
    declare(weir, FILES, {"decodeAvro": {}}, direct=True)
    assert "a.avro" in failure(weir)
    assert ids(weir) == []


def test_a_broken_message_is_a_bad_record(weir, topic):
    first, second = (message(NOTES, note) for note in notes([0, 1]))
    topic.send([first, first[:-2], first + b"more", second])
    declare(weir, topic.reader(until="end"), {"decodeAvro": {"schema": json.dumps(NOTES)}}, IDS)
    assert topic.place(1) in failure(weir)
    weir.edit(onBadRecord="reject")
    weir.run()
    assert (ids(weir), rejected(weir)) == ([0, 1], [1, 2])
