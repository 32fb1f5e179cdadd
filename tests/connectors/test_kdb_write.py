"""`writeKdb`, against a stand-in for a kdb+ process."""

import json
import ssl
import uuid
from math import nan

import kola
import pytest
from connectors.kdbs import LOGIN, SECRET
from harness.certificates import Authority
from harness.kdb import SYNC, Table, Vector, encode
from harness.tickerplant import Process
from harness.weir import pipeline

GUID, NULL_INT, NULL_LONG = "00112233-4455-6677-8899-aabbccddeeff", -(2**31), -(2**63)
# Each type's two values in JSON, and its column in kdb+.
TYPES = {
    "boolean": ([True, False], Vector("b", [True, False])),
    "guid": ([GUID, None], Vector("g", [uuid.UUID(GUID).bytes, bytes(16)])),
    "byte": (["80", "ff"], Vector("x", [128, 255])),
    "short": ([-2, None], Vector("h", [-2, -(2**15)])),
    "int": ([-2, None], Vector("i", [-2, NULL_INT])),
    "long": ([2**63 - 1, None], Vector("j", [2**63 - 1, NULL_LONG])),
    "real": ([1.5, None], Vector("e", [1.5, nan])),
    "float": ([0.1, None], Vector("f", [0.1, nan])),
    "char": (["a", None], b"a "),
    "symbol": (["é", None], Vector("s", ["é", ""])),
    "string": (["a b", None], [b"a b", b""]),
    "timestamp": (["1999-12-31T23:59:59.999999999Z", None], Vector("p", [-1, NULL_LONG])),
    "datetime": (["2000-01-01T00:00:00.000001Z", None], Vector("p", [1000, NULL_LONG])),
    "month": (["1999-12", None], Vector("m", [-1, NULL_INT])),
    "date": (["1969-12-31", None], Vector("d", [-10_958, NULL_INT])),
    "timespan": (["1D00:00:00.000000001", None], Vector("n", [86_400 * 10**9 + 1, NULL_LONG])),
    "minute": (["01:01", None], Vector("u", [61, NULL_INT])),
    "second": (["00:01:01", None], Vector("v", [61, NULL_INT])),
    "time": (["00:00:01.001", None], Vector("t", [1001, NULL_INT])),
    "decimal(10,2)": (["-12.50", None], [b"-12.50", b""]),
    "binary": (["ab", None], [Vector("x", [97, 98]), Vector("x", [])]),
    "list(long)": ([[1, None], None], [Vector("j", [1, NULL_LONG]), Vector("j", [])]),
    "list(symbol)": ([["a"], ["b", "c"]], [Vector("s", ["a"]), Vector("s", ["b", "c"])]),
    "list(string)": ([["ab"], []], [[b"ab"], []]),
}
IDS = Vector("j", [1, 2])


@pytest.fixture
def process():
    yield from Process(LOGIN).serving()


def declare(weir, process, columns=None, **options):
    """`columns` has each type's values. They are named c0, c1 and so on."""
    columns = columns or {"long": IDS.values}
    records = [{f"c{n}": value for n, value in enumerate(row)} for row in zip(*columns.values(), strict=True)]
    nodes = [
        {"name": "read", "readFiles": {"paths": [weir.land("in.json", json.dumps(records))]}},
        {
            "name": "decode",
            "decodeJson": {"columns": [{"name": f"c{n}", "type": kind} for n, kind in enumerate(columns)]},
        },
        {"name": "write", "writeKdb": {"address": process.address, "secretRef": SECRET, **options}},
    ]
    weir.secret("feed", username="feed", password="hunter2")
    weir.declare(pipeline(nodes))


@pytest.mark.parametrize(
    ("options", "call"),
    [
        ({"function": "f"}, ["f", Table({"c0": IDS})]),
        ({"function": ".u.upd", "table": "t", "asList": True}, [".u.upd", "t", [IDS]]),
        ({"table": "t"}, [b"upsert", "t", Table({"c0": IDS})]),
    ],
)
def test_the_calls(weir, process, options, call):
    declare(weir, process, **options)
    weir.run()
    assert process.calls == [call] and process.messages[0][1] == SYNC


def test_every_type(weir, process):
    declare(weir, process, {kind: values for kind, (values, _) in TYPES.items()}, function="f")
    weir.run()
    ((_, table),) = process.calls
    # As bytes, so that a NaN equals a NaN.
    assert dict(zip(TYPES, map(encode, table.columns.values()), strict=True)) == {
        kind: encode(column) for kind, (_, column) in TYPES.items()
    }


def test_kola_reads_what_is_written(weir, process):
    expected = {
        "boolean": [True, False],
        "byte": [128, 255],
        "int": [-2, None],
        "float": [0.1, None],
        "symbol": ["é", ""],
        "string": ["a b", ""],
        "timestamp": [946_684_800 * 10**9 - 1, None],
        "date": [-1, None],
        "timespan": [86_400 * 10**9 + 1, None],
        "time": [1001 * 10**6, None],
    }
    declare(weir, process, {kind: TYPES[kind][0] for kind in expected}, function="f")
    weir.run()
    q, sent = kola.Q("127.0.0.1", process.port, user="feed", passwd="hunter2"), process.calls[0][1]
    assert encode(["f", sent]) == process.messages[0][8:]
    process.answer = lambda *_: sent
    read = [(column.to_physical() if column.dtype.is_temporal() else column).to_list() for column in q.sync("t")]
    assert dict(zip(expected, read, strict=True)) == expected


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("boolean", None),
        ("byte", None),
        ("short", -(2**15)),
        ("long", NULL_LONG),
        ("list(int)", [NULL_INT]),
        ("symbol", "a\0b"),
        ("char", "é"),
        ("timestamp", "1700-01-01T00:00:00Z"),
        ("datetime", "2300-01-01T00:00:00Z"),
    ],
)
def test_a_value_that_would_be_misread_stops_the_unit(weir, process, kind, value):
    declare(weir, process, {kind: [value]}, table="t")
    failure = weir.run(status=1).stderr
    assert "column `c0` has" in failure and "cannot hold" in failure
    assert process.calls == []


def test_a_signalled_error_fails_the_unit_and_the_rows_are_sent_again(weir, process):
    declare(weir, process, table="t")
    process.error = "mismatch"
    assert f"kdb+ at {process.address} signalled 'mismatch" in weir.run(status=1).stderr
    process.error = None
    weir.run()
    assert process.calls == [[b"upsert", "t", Table({"c0": IDS})]]


def test_tls(weir, process):
    authority, process.tls = Authority(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    files = authority.issue("127.0.0.1")
    process.tls.load_cert_chain(weir.land("server.pem", files["tls.crt"] + files["tls.key"]))
    declare(weir, process, function="f", tls={"secretRef": {"name": "trust"}})
    weir.secret("trust", **{"ca.crt": Authority("stranger").certificate})
    assert "certificate" in weir.run(status=1).stderr and process.calls == []
    weir.secret("trust", **{"ca.crt": authority.certificate})
    weir.run()
    assert process.calls == [["f", Table({"c0": IDS})]]
