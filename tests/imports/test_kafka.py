"""`weir import` and `weir test`, on a real broker."""

import gzip
import io
import json
import struct
from datetime import UTC, datetime

import fastavro
from connectors.fetches import instant
from harness.kafka import PASSWORD, USERNAME
from imports.drafts import Draft, load, load_each, refusal
from imports.trials import ROWS, STORE, TRADES, declare, trial

TYPES = {"datetime": "timestamp", "ticker": "symbol", "price": "float", "size": "long"}
MESSAGES = [
    {"datetime": "2026-03-02T14:30:00.123456789Z", "ticker": "AAPL", "price": 187.25, "size": 100},
    {"datetime": "2026-03-02T14:30:01Z", "ticker": "MSFT", "price": 402, "size": 5},
]
STORED = [(instant("2026-03-02T14:30") + 123_456_789, "AAPL", 187.25, 100)]
STORED += [(instant("2026-03-02T14:30:01"), "MSFT", 402.0, 5)]


def url(topic, listener="plain", login=""):
    return f"kafka://{login}{topic.kafka.addresses[listener]}/{topic.name}"


def test_a_topic_of_json_trades(weir, topics):
    topic = topics(partitions=2)
    for partition, message in enumerate(MESSAGES):
        topic.send([message], partition)
    draft = load(weir, url(topic))

    draft.gave(TYPES, STORED)
    assert (draft.table["name"], draft.table["timeColumn"]) == (topic.name.replace("-", "_"), "datetime")
    assert "until" not in Draft(weir, url(topic), "--watch").nodes["readKafka"]


def test_other_formats_of_message(weir, topics, registry, subtests):
    lines = [",".join(map(str, message.values())).encode() for message in MESSAGES]
    texts = [json.dumps(message).encode() for message in MESSAGES]
    numbered = dict(zip(["column1", "column2", "column3", "column4"], TYPES.values(), strict=True))
    fields = {"at": {"type": "long", "logicalType": "timestamp-micros"}, "id": "string", "price": "double"}
    schema = {"type": "record", "name": "Trade", "fields": [{"name": key, "type": it} for key, it in fields.items()]}
    avro = io.BytesIO()
    avro.write(struct.pack(">bI", 0, registry.register("trades-value", {"schema": json.dumps(schema)})))
    fastavro.schemaless_writer(avro, schema, {"at": datetime(2026, 3, 2, tzinfo=UTC), "id": "12", "price": 2.0})
    head = struct.pack(">bI", 0, registry.register("json-value", {"schema": "{}", "schemaType": "JSON"}))
    registered = ["--set", f"registry={registry.url}"]
    cases = {
        "csv": (lines, [], numbered, STORED),
        "gzip": (map(gzip.compress, texts), [], TYPES, STORED),
        "gzip of csv": (map(gzip.compress, lines), [], numbered, STORED),
        "arrays": ([json.dumps(MESSAGES)], [], TYPES, STORED),
        "a tombstone": ([texts[0], None, texts[1]], [], TYPES, STORED),
        "a bad one": ([texts[0], b"{broken", texts[1]], ["--reject"], TYPES, STORED),
        "registered json": ([head + text for text in texts], registered, TYPES, STORED),
        "registered avro": (
            [avro.getvalue()],
            registered,
            {"at": "timestamp", "id": "symbol", "price": "float"},
            [(instant("2026-03-02"), "12", 2.0)],
        ),
    }
    sources = {}
    for name, (messages, options, *_) in cases.items():
        (topic := topics()).send(messages)
        sources[name] = [url(topic), *options]
    for name, draft in load_each(weir, subtests, sources).items():
        with subtests.test(name):
            draft.gave(*cases[name][2:])
    assert "registry=" in refusal(weir, sources["registered avro"][0])
    assert all(words in refusal(weir, sources["a bad one"][0]) for words in ("offset 1", "--reject"))


def test_an_empty_topic_is_refused(weir, topic):
    assert "no records" in refusal(weir, url(topic))


def test_a_password_is_kept_out_of_sight(weir, topic):
    topic.send(MESSAGES)
    draft = load(weir, url(topic, "sasl", f"{USERNAME}:{PASSWORD}@"))
    draft.gave(TYPES, STORED)
    assert PASSWORD not in draft.output
    assert "hunter2" not in refusal(weir, url(topic, "sasl", f"{USERNAME}:hunter2@"))


def test_a_test_commits_no_offsets_and_sends_nothing(weir, kafka, topics):
    source, target = topics(), topics()
    source.send(dict(zip(TRADES, row, strict=True)) for row in ROWS)
    declare(
        weir,
        {"name": "read", "readKafka": source.reader(options={"group.id": "desk"}, offset="end")},
        {"name": "decode", "decodeJson": {}},
        {"name": "schema", "applySchema": {"database": "db", "table": "trades"}},
        STORE,
        {"name": "encode", "inputs": ["schema"], "encodeJson": {}},
        {"name": "send", "writeKafka": target.access()},
    )
    nodes = trial(weir)

    assert nodes["store"]["rows"] == ROWS and nodes["send"]["count"] == 4
    assert source.committed("desk")[0] < 0 and target.read(isolation="read_uncommitted") == []
    assert not [name for name in kafka.admin().list_topics(timeout=60).topics if name.startswith("weir.")]
    assert not weir.data.exists()
