"""The forms of an answer, parameters, pinned versions and new columns."""

import csv
import io
import json
import subprocess

import pyarrow as pa
import pytest
from harness.minio import eventually
from harness.weir import binary, pipeline, table
from openapi_spec_validator import validate
from queries.client import ARROW, CSV, JSON, answer, arrow, column, database, publish, refusal, rows, send, watching
from queries.shop import COLUMNS, IDS
from servers.ticks import TICKS, ticks, ticks_table

SALES = {"table": "sales"}


def records(server, route, body):
    return list(csv.reader(io.StringIO(answer(server, route, body, CSV).decode(), newline="")))


@pytest.mark.parametrize("route", ["data", "kxi/getData"])
def test_json_has_types_nulls_and_every_digit(shop, route):
    found = json.loads(answer(shop, route, SALES))

    # An answer has one type for text.
    kinds = COLUMNS | {"item": "string"}
    assert found["header"]["columns"] == [{"name": name, "type": kind} for name, kind in kinds.items()]
    assert [list(row.values()) for row in found["payload"]] == [
        ["2026-03-02T09:30:00.000000001Z", 1, "tea", 1.5, 'a, "b"\nc'],
        ["2026-03-02T09:30:00.000000002Z", 2, "café", -2.25, "=1+1"],
        ["2026-03-03T00:00:00Z", IDS[2], "tea", None, None],
    ]


def test_csv_guards_text_and_leaves_numbers(shop):
    assert records(shop, "data", SALES) == [
        list(COLUMNS),
        ["2026-03-02T09:30:00.000000001Z", "1", "tea", "1.5", 'a, "b"\nc'],
        ["2026-03-02T09:30:00.000000002Z", "2", "café", "-2.25", "'=1+1"],
        ["2026-03-03T00:00:00Z", str(IDS[2]), "tea", "", ""],
    ]


@pytest.mark.parametrize("text", ["=A1", "+A1", "-A1", "@A1", "\t=A1", "\r=A1"])
@pytest.mark.parametrize("form", ["'{}'", "CAST('{}' AS VARCHAR)", "replace(item, 'tea', '{}')"])
def test_no_csv_cell_starts_a_formula(shop, text, form):
    query = f"""SELECT {form.format(text)} AS "{text}" FROM sales WHERE id = 1"""
    assert records(shop, "sql", {"query": query}) == [[f"'{text}"]] * 2


def test_arrow_keeps_types(shop):
    found = arrow(shop, "data", SALES)

    assert found.schema.types == [pa.timestamp("ns", "UTC"), pa.int64(), pa.string(), pa.float64(), pa.string()]
    assert found["time"][0].value == 1772443800_000000001
    assert found["note"].to_pylist() == ['a, "b"\nc', "=1+1", None]


def test_an_empty_answer_still_has_its_columns(shop):
    nothing = SALES | {"endTS": "2000-01-01"}

    assert rows(shop, "data", nothing) == []
    assert records(shop, "data", nothing) == [list(COLUMNS)]
    assert arrow(shop, "data", nothing).column_names == list(COLUMNS)


def test_a_streamed_answer_is_whole(shop):
    body, numbers = {"query": "SELECT value FROM range(100000)", "database": "db"}, list(range(100000))

    assert column(shop, **body) == numbers
    assert [int(value) for (value,) in records(shop, "sql", body)[1:]] == numbers
    assert arrow(shop, "sql", body)["value"].to_pylist() == numbers


@pytest.mark.parametrize(("accept", "kind"), [("*/*", JSON), ("text/html, text/csv", CSV), (ARROW, ARROW)])
def test_accept_picks_the_format(shop, accept, kind):
    with send(shop, "data", SALES, accept) as connection:
        assert connection.getresponse().headers.get_content_type() == kind


def test_json_stays_valid_with_numbers_that_it_lacks(shop):
    query = "SELECT CAST('NaN' AS DOUBLE) AS a, CAST('inf' AS DOUBLE) AS b FROM sales"
    json.loads(answer(shop, "sql", {"query": query}), parse_constant=pytest.fail)


@pytest.mark.parametrize(
    ("name", "arguments", "ids"),
    [
        ("sales.since", {"since": "2026-03-02T09:30:00.000000002"}, IDS[1:]),
        ("sales.since", {"since": "2026.03.02D09:30:00.000000001", "item": "tea"}, IDS[::2]),
        ("sales.since", {"since": "2026-03-02", "item": "tea' OR '1' = '1"}, []),
        ("first", {"count": 2}, IDS[:2]),
        ("first", {"count": "1"}, IDS[:1]),
        ("among", {"items": ["café", "milk"]}, [2]),
    ],
)
def test_an_analytic_reads_its_arguments_by_their_types(shop, name, arguments, ids):
    assert [row["id"] for row in rows(shop, f"analytics/{name}", arguments)] == ids


@pytest.mark.parametrize(
    ("name", "arguments", "named"),
    [
        ("sales.since", {}, "since"),
        ("sales.since", {"since": "soon"}, "soon"),
        ("first", {"count": "1; DROP TABLE sales"}, "count"),
        ("first", {"count": 1, "colour": 1}, "colour"),
        ("lastly", {}, "lastly"),
    ],
)
def test_a_bad_call_of_an_analytic_is_named(shop, name, arguments, named):
    assert named in refusal(shop, f"analytics/{name}", arguments)


@pytest.mark.parametrize(
    ("condition", "params", "ids"),
    [
        ("item = $item AND price > $low", {"item": "tea", "low": 1}, [1]),
        ("id IN ($1, $2)", [2, IDS[2]], IDS[1:]),
        ("id = $1", [IDS[2] - 1], []),
        ("id > $1", [1.5], IDS[1:]),
        ("time > $1", ["2026-03-02T09:30:00.000000001Z"], IDS[1:]),
        ("$1 IS NULL AND $2", [None, True], IDS),
        ("item = $1", ["x' OR '1' = '1"], []),
        ("item = $1 OR item = $2", ["$2", "'; DROP TABLE sales; --"], []),
    ],
)
def test_parameters_are_values(shop, condition, params, ids):
    assert column(shop, f"SELECT id FROM sales WHERE {condition} ORDER BY id", params=params) == ids


def test_a_query_can_be_pinned_to_a_version_or_a_term(weir):
    weir.declare(database(ticks_table()), pipeline(watching(weir, "ticks")))
    server = weir.serve()
    terms = [publish(weir, server, "ticks", ticks([number])) for number in range(3)]
    weir.command("maintain", weir.manifest)

    def term(number):
        return {"term": {"pipeline": "ingest", "unit": "ticks", "id": number}}

    for number, finished in enumerate(terms):
        version, ids = finished["tables"][0]["version"], list(range(number + 1))
        for pin in [term(number), {"versions": {"ticks": version}}, {"versions": {"db.ticks": version}}]:
            assert column(server, "SELECT id FROM ticks ORDER BY id", **pin) == ids
            assert sorted(row["id"] for row in rows(server, "data", {"table": "ticks", **pin})) == ids
        assert column(server, "SELECT count(*) FROM ticks") == [3]
    for pin, named in [(term(3), "term 3"), ({"versions": {"ticks": 99}}, "99"), ({"versions": {"tocks": 1}}, "tocks")]:
        assert named in refusal(server, "data", {"table": "ticks", **pin})


def test_a_live_table_gains_a_column(weir):
    def declare(columns):
        wide = table("ticks", columns, timeColumn="time", sortBy=["id"])
        weir.declare(database(wide), pipeline(watching(weir, "ticks")))

    def deploy():
        argv = [binary(), "deploy", weir.manifest, "--server", server.url, "--wait"]
        return subprocess.run(argv, env=weir.env, capture_output=True, text=True, timeout=60)

    declare(TICKS)
    server = weir.serve()
    version = publish(weir, server, "ticks", ticks([0]))["tables"][0]["version"]

    declare(TICKS | {"seen": "timestamp"})
    assert deploy().returncode == 0
    eventually(lambda: column(server, "SELECT seen FROM ticks") == [None], timeout=10)
    seen = "2026-03-02T11:00:00.000000007Z"
    publish(weir, server, "ticks", f"time,id,price,seen\n2026-03-02T10:00:00,1,1,{seen}\n")

    for _ in ["before compaction", "after"]:
        assert column(server, "SELECT seen FROM ticks ORDER BY id") == [None, seen]
        assert column(server, "SELECT id FROM ticks WHERE seen IS NULL") == [0]
        assert list(rows(server, "data", {"table": "ticks", "versions": {"ticks": version}})[0]) == list(TICKS)
        weir.command("maintain", weir.manifest)

    declare(TICKS | {"seen": "long"})
    refused = deploy()
    assert refused.returncode != 0 and "seen" in refused.stderr, refused
    assert column(server, "SELECT seen FROM ticks ORDER BY id") == [None, seen]


def test_the_openapi_document_is_valid(shop):
    document = shop.get("/api/v1/openapi.json")

    validate(document)
    assert {f"/servicegateway/{route}" for route in ["data", "sql", "analytics/{name}"]} <= set(document["paths"])
