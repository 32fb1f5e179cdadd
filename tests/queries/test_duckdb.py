"""getData and SQL agree with DuckDB, before and after compaction. WEIR_SEED picks other rows and queries."""

import os
from random import Random

import duckdb
import pyarrow as pa
import pytest
from harness.weir import Weir, pipeline, table
from queries.client import ARROW, as_csv, ask, database, publish, rows, watching
from queries.generate import CHANGES, COLUMNS, FUNCTIONS, HOUR, Queries, trades, written
from servers.stores import Disk

SEED = int(os.environ.get("WEIR_SEED", "1"))
TRADES = trades(Random(SEED))
TEXTS = [[None if time is None else written(time), *rest] for time, *rest in TRADES]
# A time of day in a zone, as text. DuckDB's own zoned times stop at microseconds.
CLOCK = """CREATE MACRO clock(nanos, zone) AS
    strftime(timezone(zone, to_timestamp((nanos - fraction(nanos)) // 1000000000)), '%H:%M:%S.')
    || lpad(fraction(nanos)::VARCHAR, 9, '0')"""


@pytest.fixture(scope="module")
def duck():
    with duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1}) as duck:
        duck.execute("SET default_null_order = 'NULLS FIRST'")
        duck.execute("CREATE MACRO fraction(nanos) AS (nanos % 1000000000 + 1000000000) % 1000000000")
        duck.execute(CLOCK)
        duck.execute("CREATE TABLE trades (time TIMESTAMP_NS, id LONG, sym TEXT, size INT, price DOUBLE, buy BOOL)")
        duck.executemany("INSERT INTO trades VALUES (?, ?, ?, ?, ?, ?)", TEXTS)
        yield duck


@pytest.fixture(scope="module", params=["as written", "compacted"])
def server(request, tmp_path_factory):
    with Weir(tmp_path_factory.mktemp("trades")) as weir:
        declared = table("trades", COLUMNS, timeColumn="time", sortBy=["sym", "time"])
        weir.declare(database(declared), pipeline(watching(weir, "trades")))
        server = weir.serve()
        for part in range(2):
            publish(weir, server, "trades", as_csv(COLUMNS, TEXTS[part::2]))
        if request.param == "compacted":
            weir.command("maintain", weir.manifest)
        rewritten = {"/rewritten/" in name for name in Disk(weir).delta("trades").file_uris()}
        assert rewritten == {request.param == "compacted"}
        yield server


def plain(table):
    """Rows whose times are nanoseconds."""

    def values(column):
        if pa.types.is_timestamp(column.type):
            return column.cast(pa.int64()).to_pylist()
        if pa.types.is_list(column.type) and pa.types.is_timestamp(column.type.value_type):
            return column.cast(pa.list_(pa.int64())).to_pylist()
        return column.to_pylist()

    return [dict(zip(table.column_names, row, strict=True)) for row in zip(*map(values, table.columns), strict=True)]


def difference(server, route, body, expected):
    def close(row):
        return [(name, pytest.approx(v, abs=1e-9, rel=1e-9) if isinstance(v, float) else v) for name, v in row.items()]

    status, content = ask(server, route, body, ARROW)
    if status != 200:
        return f"{body}: {content.decode()}"
    answer = pa.ipc.open_stream(content).read_all()
    kinds = [kind.value_type if pa.types.is_list(kind) else kind for kind in answer.schema.types]
    if route == "data" and {kind.tz for kind in kinds if pa.types.is_timestamp(kind)} - {body["outputTZ"]}:
        return f"{body}: times are in the wrong zone: {answer.schema.types}"
    found = plain(answer)
    if len(found) != len(expected):
        return f"{body}: {len(found)} rows, not {len(expected)}"
    pairs = zip(found, expected, strict=True)
    return next(
        (f"{body}: {ours}, not {theirs}" for ours, theirs in pairs if list(ours.items()) != close(theirs)), None
    )


def test_get_data_agrees(server, duck):
    queries, differences, answered, functions = Queries(Random(SEED), TRADES), [], 0, set()
    for number in range(200):
        request, meaning = queries.get_data(number)
        expected, limit = plain(duck.sql(meaning).to_arrow_table()), request.get("limit", len(TRADES))
        expected = expected[limit:] if limit < 0 else expected[:limit]
        differences.append(difference(server, "data", request, expected))
        answered += bool(expected)
        functions |= {item[1] for item in request.get("agg", []) if expected and isinstance(item, list)}

    assert not any(differences), "\n".join(filter(None, differences))
    assert answered > 120 and functions == set(FUNCTIONS)


def test_sql_agrees(server, duck):
    queries = [*map(Queries(Random(SEED), TRADES).sql, range(100))]
    answers = [plain(duck.sql(query).to_arrow_table()) for query in queries]
    differences = [difference(server, "sql", {"query": q}, rows) for q, rows in zip(queries, answers, strict=True)]

    assert not any(differences), "\n".join(filter(None, differences))
    assert sum(map(bool, answers)) > 65


@pytest.mark.parametrize(
    ("day", "next_day", "start", "end"),
    [
        ("2026-03-29", "2026-03-30", CHANGES[1] - HOUR, CHANGES[1] + 22 * HOUR),
        ("2026-10-25", "2026-10-26", CHANGES[2] - 2 * HOUR, CHANGES[2] + 23 * HOUR),
    ],
)
def test_a_day_in_london_can_have_23_hours_or_25(server, day, next_day, start, end):
    found = rows(server, "data", {"table": "trades", "startTS": day, "endTS": next_day, "inputTZ": "Europe/London"})
    assert {row["id"] for row in found} == {id for time, id, *_ in TRADES if time and start <= time < end}


def test_times_are_written_with_the_offset_that_they_had(server):
    around = {"startTS": written(CHANGES[2] - 1), "endTS": written(CHANGES[2] + 1), "outputTZ": "Europe/London"}
    found = rows(server, "data", {"table": "trades", **around})
    assert [row["time"] for row in found] == ["2026-10-25T01:59:59.999999999+01:00", "2026-10-25T01:00:00Z"]
