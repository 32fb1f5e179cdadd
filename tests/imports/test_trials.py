"""`weir test`."""

import json
import os
import signal
import subprocess

import pytest
from formats.samples import as_parquet
from harness.minio import eventually
from harness.web import Reply
from harness.weir import pipeline
from imports.drafts import save
from imports.trials import (
    CSV,
    DECODE,
    READ,
    ROWS,
    SCHEMA,
    SHOW,
    STORE,
    TRADES,
    declare,
    errors,
    files_in,
    resources,
    trial,
    types,
)
from pyarrow import table as arrow_table
from servers.stores import Bucket

LARGE = {"name": "large", "filter": {"where": "size >= 100"}}
MINUTE = {"timeColumn": "time", "period": "1m", "groupBy": ["sym"], "aggregates": ["max(price) AS high"]}
NOTE_PID = "import os, pathlib\npathlib.Path('draft').write_text(str(os.getpid()))\nos.rename('draft', 'pid')\n"


def is_gone(weir):
    """Of the Python that has run NOTE_PID."""
    try:
        with open(f"/proc/{(weir.folder / 'pid').read_text()}/stat") as stat:
            return stat.read().rpartition(") ")[2].startswith("Z")
    except (FileNotFoundError, ProcessLookupError):
        return (weir.folder / "pid").exists()


def test_each_node_shows_its_columns_and_first_rows(weir):
    declare(weir, READ, DECODE, SCHEMA, LARGE, STORE)
    nodes = trial(weir, "--rows", 2)

    assert {name: node["count"] for name, node in nodes.items()} == dict(read=0, decode=4, schema=4, large=3, store=3)
    assert types(nodes["decode"]) == types(nodes["store"]) == TRADES
    assert nodes["decode"]["rows"] == ROWS[:2]
    assert nodes["large"]["rows"] == nodes["store"]["rows"] == [ROWS[0], ROWS[2]]
    text = weir.command("test", weir.manifest).stdout
    assert all(it in text for it in ("ingest.read: bytes", "ingest.large: 3 rows", "| timestamp", "9007199254740993"))


def test_it_reads_only_a_sample(weir):
    rows = "".join(f"2026-03-02T14:30:00Z,A,1.5,{number}\n" for number in range(100_000))
    declare(weir, READ, DECODE, STORE, csv=f"time,sym,price,size\n{rows}never,reached\n")
    usual, small = trial(weir), trial(weir, "--sample", 3)

    assert usual["store"]["count"] == 1000 and "the source may have more" in usual["read"]["notes"][0]
    assert [row[3] for row in small["store"]["rows"]] == ["0", "1", "2"]


def test_a_bad_record_fails_it_unless_it_would_be_set_aside(weir):
    declare(weir, READ, DECODE, STORE, csv=CSV.replace(",5\n", ",5.5\n"))
    nodes = trial(weir, status=1)
    [[error]] = errors(nodes).values()
    assert "trades.csv, line 3, column `size`: `5.5` is not a long" in error
    assert nodes["store"]["rows"] == [ROWS[0], *ROWS[2:]]

    weir.edit(onBadRecord="reject")
    assert [note for node in trial(weir).values() for note in node["notes"]] == [f"set aside: {error}"]


def test_a_failure_is_laid_at_its_node(weir):
    declare(weir, READ, DECODE, SCHEMA, {"name": "ratio", "filter": {"where": "100 / (size - 5) > 0"}}, STORE)
    found = errors(trial(weir, status=1))
    assert list(found) == ["ratio"] and "zero" in found["ratio"][0]

    (weir.folder / "trades.csv").unlink()
    found = errors(trial(weir, status=1))
    assert list(found) == ["read"] and "trades.csv" in found["read"][0]


def test_windows_close_at_the_end_of_a_source_that_has_none(weir):
    watch = {"name": "read", "readFiles": {"paths": ["trades.csv"], "watch": True}}
    late = "2026-03-02T14:30:50Z,A,99.5,1\n"
    declare(weir, watch, DECODE, SCHEMA, {"name": "minute", "tumblingWindow": MINUTE}, SHOW, csv=CSV + late)
    minute = trial(weir)["minute"]

    assert types(minute) == {"windowStart": "timestamp", "windowEnd": "timestamp", "sym": "symbol", "high": "float"}
    assert sorted(minute["rows"]) == [
        ["2026-03-02T14:30:00Z", "2026-03-02T14:31:00Z", "A", "11.5"],
        ["2026-03-02T14:30:00Z", "2026-03-02T14:31:00Z", "B", "20.25"],
        ["2026-03-02T14:31:00Z", "2026-03-02T14:32:00Z", "A", "12.5"],
    ]
    assert len(minute["notes"]) == 1 and "line 6" in minute["notes"][0]


def second_input(weir, text, **columns):
    weir.land("other.csv", text)
    decoder = {"columns": [{"name": name, "type": kind} for name, kind in columns.items()]}
    return {"name": "read-other", "readFiles": {"paths": ["other.csv"]}}, {"name": "other", "decodeCsv": decoder}


def test_a_lookup_has_more_of_its_table_than_the_sample(weir):
    filler = "".join(f"S{number},Other\n" for number in range(2000))
    other = second_input(weir, f"sym,name\n{filler}A,Alpha\n", sym="symbol", name="string")
    join = {"name": "join", "inputs": ["schema", "other"], "merge": {"kind": "lookup", "by": ["sym"]}}
    declare(weir, READ, DECODE, SCHEMA, *other, join, SHOW)
    assert trial(weir, "--sample", 2)["join"]["rows"] == [[*ROWS[0], "Alpha"], [*ROWS[1], None]]


def test_an_as_of_join_gives_all_its_rows(weir):
    quotes = "time,sym,bid\n2026-03-02T14:30:00Z,A,10.25\n2026-03-02T14:31:00Z,A,12.25\n"
    other = second_input(weir, quotes, time="timestamp", sym="symbol", bid="float")
    merge = {"kind": "asOf", "by": ["sym"], "timeColumn": "time"}
    declare(weir, READ, DECODE, SCHEMA, *other, {"name": "join", "inputs": ["schema", "other"], "merge": merge}, SHOW)
    assert [row[-1] for row in trial(weir)["join"]["rows"]] == ["10.25", None, "10.25", "12.25"]


def test_python_runs_and_then_ends(weir):
    double = "def double(rows):\n    print('chatter')\n    return rows.to_pandas().eval('price = 2 * price')"
    declare(weir, READ, DECODE, SCHEMA, {"name": "double", "map": {"python": double}}, STORE, globalCode=NOTE_PID)
    assert [row[2] for row in trial(weir)["double"]["rows"]] == ["21.0", "40.5", "23.0", "25.0"]
    eventually(lambda: is_gone(weir))


def test_an_exception_comes_with_its_line(weir):
    code = "def fail(rows):\n    raise ValueError('no such luck')"
    declare(weir, READ, DECODE, SCHEMA, {"name": "fail", "map": {"python": code}}, STORE, globalCode=NOTE_PID)
    nodes = trial(weir, status=1)

    assert list(errors(nodes)) == ["fail"]
    assert all(words in nodes["fail"]["errors"][0] for words in ("ValueError: no such luck", "line 2"))
    assert nodes["schema"]["rows"] == ROWS and nodes["store"]["count"] == 0
    eventually(lambda: is_gone(weir))


def test_an_interruption_ends_python(weir):
    code = f"def stall(rows):\n    exec({NOTE_PID!r})\n    import time\n    time.sleep(600)"
    declare(weir, READ, DECODE, SCHEMA, {"name": "stall", "map": {"python": code}}, STORE)
    with subprocess.Popen(weir.argv("test", weir.manifest), env=weir.env, stderr=subprocess.PIPE, text=True) as test:
        try:
            eventually((weir.folder / "pid").exists)
            test.send_signal(signal.SIGINT)
            assert test.wait(60) == 1
        finally:
            test.kill()
        eventually(lambda: is_gone(weir))
        assert "interrupted" in test.stderr.read()


def test_encoders_show_their_messages_and_writers_get_nothing(weir, web):
    declare(
        weir,
        *(READ, DECODE, SCHEMA, STORE),
        {"name": "json", "inputs": ["schema"], "encodeJson": {}},
        {"name": "post", "writeHttp": {"url": web.on("/in", Reply())}},
        {"name": "csv", "inputs": ["schema"], "encodeCsv": {}},
        {"name": "files", "writeFiles": {"path": "out"}},
    )
    before = files_in(weir.folder)
    nodes = trial(weir)

    assert json.loads(nodes["json"]["rows"][1][0]) == {"time": ROWS[1][0], "sym": "B", "price": 20.25, "size": 5}
    assert [message.strip() for [message] in nodes["csv"]["rows"]] == CSV.splitlines()[1:]
    assert nodes["post"]["count"] == nodes["files"]["count"] == 4
    assert web.requests == [] and files_in(weir.folder) == before


def test_it_neither_heeds_nor_changes_what_a_run_has_done(weir):
    declare(weir, READ, DECODE, STORE)
    weir.run()
    before = files_in(weir.folder)
    assert trial(weir)["store"]["rows"] == ROWS
    assert files_in(weir.folder) == before


def test_it_reads_a_table_and_makes_none(weir):
    query = {"name": "query", "readDatabase": {"database": "db", "sql": "SELECT * FROM trades", "trigger": "api"}}
    declare(weir, READ, DECODE, STORE)
    weir.run()
    weir.declare(*resources(query, SHOW, name="report"))
    before = files_in(weir.folder)
    assert sorted(trial(weir)["show"]["rows"]) == sorted(ROWS)
    assert files_in(weir.folder) == before

    os.rename(weir.data, weir.folder / "elsewhere")
    assert "there is no table `trades`" in errors(trial(weir, status=1))["query"][0]
    assert not weir.data.exists()


def test_a_bucket_is_left_as_it_was(weir, minio):
    bucket = Bucket(weir, minio)
    bucket.upload("in/trades.csv", CSV)
    declare(weir, {"name": "read", "readS3": bucket.reader("in/*.csv")}, DECODE, STORE, storage=bucket.spec)
    assert trial(weir)["store"]["rows"] == ROWS
    assert [found["Key"] for found in minio.s3.list_objects_v2(Bucket=bucket.name)["Contents"]] == ["in/trades.csv"]


def test_given_input_stands_in_for_a_source(weir, web):
    declare(weir, {"name": "read", "readHttp": {"url": web.url("/trades")}}, DECODE, SCHEMA, LARGE, STORE)
    raw = save(weir, CSV)
    rows = save(weir, json.dumps([dict(zip(TRADES, row, strict=True)) for row in ROWS]))
    # Neither the rows' order nor the columns' counts.
    expected = save(weir, "".join(",".join(row[::-1]) + "\n" for row in [list(TRADES), ROWS[3], ROWS[0], ROWS[2]]))

    for given in (f"read={raw}", f"decode={rows}"):
        assert trial(weir, "--input", given, "--expect", f"large={expected}", "--sample", 1)["store"]["count"] == 3
    assert web.requests == []


def test_a_reader_of_messages_takes_one_from_each_line(weir):
    reader = {"name": "read", "readKafka": {"brokers": ["127.0.0.1:1"], "topic": "trades"}}
    declare(weir, reader, {"name": "decode", "decodeJson": {}}, STORE)
    lines = "".join(json.dumps(dict(zip(TRADES, row, strict=True))) + "\r\n" for row in ROWS)
    assert trial(weir, "--input", f"read={save(weir, lines)}")["store"]["rows"] == ROWS
    assert trial(weir, "--input", f"read={save(weir, lines.encode('utf-8-sig'))}")["store"]["rows"] == ROWS


def test_an_upload_needs_a_given_input(weir):
    declare(weir, {"name": "read", "readUpload": {"endpoint": "trades"}}, DECODE, STORE)
    assert "give it a file" in trial(weir)["read"]["notes"][0]
    assert trial(weir, "--input", f"read={save(weir, CSV)}")["store"]["rows"] == ROWS
    assert not weir.data.exists()


def test_rows_that_differ_from_those_expected_are_listed(weir):
    declare(weir, READ, DECODE, STORE)
    expected = CSV.replace("9007199254740993", "9007199254740992") + CSV.splitlines()[2]
    assert errors(trial(weir, "--expect", f"store={save(weir, expected)}", status=1)) == {
        "store": [
            "missing row: time=2026-03-02T14:31:10Z, sym=A, price=12.5, size=9007199254740992",
            "missing row: time=2026-03-02T14:30:30Z, sym=B, price=20.25, size=5",
            "unexpected row: time=2026-03-02T14:31:10Z, sym=A, price=12.5, size=9007199254740993",
        ]
    }


@pytest.mark.parametrize(
    ("expected", "status"),
    [
        ("total\n0.3\n", 0),
        (as_parquet(arrow_table({"total": [0.3]})), 0),
        ('{"total": 0.3}'.encode("utf-16"), 0),
        ("total\n0.3000001\n", 1),
        ("total\n", 1),
        ("", 1),
        ("totl\n0.3\n", 1),
        ("total,count\n0.3,1\n", 1),
    ],
    ids=["near", "parquet", "utf-16", "far", "no rows", "empty", "misspelt", "a column that the node lacks"],
)
def test_what_meets_an_expectation(weir, expected, status):
    weir.declare(pipeline([{"name": "sum", "readExpression": {"sql": "SELECT 0.1::double + 0.2 AS total"}}, SHOW]))
    assert trial(weir, "--expect", f"sum={save(weir, expected)}", status=status)["sum"]["count"] == 1


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--expect", "stor={}"], "did you mean `store`"),
        (["--input", "raed={}"], "did you mean `read`"),
        (["--input", "store={}"], "no reader or decoder"),
        (["--expect", "read={}"], "gives bytes"),
        (["--input", "read={}.absent"], "cannot read"),
        (["--pipeline", "other"], "no such Pipeline"),
        (["--sample", "0"], "a sample of 1 to 1000000"),
    ],
)
def test_wrong_options_are_refused(weir, options, words):
    declare(weir, READ, DECODE, STORE)
    options = [option.format(weir.folder / "trades.csv") for option in options]
    assert words in weir.command("test", weir.manifest, *options, status=1).stderr
