"""Bad and costly queries are refused, and the service carries on."""

import os
import time
from contextlib import suppress
from http.client import IncompleteRead
from pathlib import Path

import pytest
from harness.minio import eventually
from queries.client import ARROW, CSV, JSON, ask, column, refusal, send
from queries.shop import IDS, open_shop

ENDLESS = "SELECT sum(value % 7) FROM range(1000000000000000)"
STALLING = "SELECT value FROM range(1000000000000000) WHERE value % 10000000000000 < 99999"
ENDLESS_QUERIES = {
    "scan": ENDLESS,
    "join": "SELECT count(*) FROM range(200000) a, range(1000000000) b WHERE (a.value + b.value) % 7 = 9",
    "recursion": "WITH RECURSIVE r AS (SELECT 1 AS n UNION ALL SELECT n + 1 FROM r) SELECT max(n) FROM r",
}


@pytest.fixture
def own(weir):
    """A server that a failure would leave of no use to other tests."""
    server = open_shop(weir)
    yield server
    assert column(server, "SELECT id FROM sales ORDER BY id") == IDS


def sql(query, database="db", **options):
    return {"query": query, "database": database, **options}


def is_busy(server):
    def seconds():
        """Of the server, and of the processes that answer its queries."""
        stats = []
        for path in Path("/proc").glob("[0-9]*/stat"):
            with suppress(OSError):
                stats.append((path.parent.name, path.read_text().rpartition(")")[2].split()))
        own = [fields for pid, fields in stats if str(server.process.pid) in (pid, fields[1])]
        return sum(int(fields[11]) + int(fields[12]) for fields in own) / os.sysconf("SC_CLK_TCK")

    before = seconds()
    time.sleep(0.5)
    return seconds() - before > 0.06


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"table": "nowhere"}, "nowhere"),
        ({"filter": [["=", "colour", 1]]}, "colour"),
        ({"filter": [["~=", "id", 1]]}, "~="),
        ({"filter": [["=", "id", "seven"]]}, "seven"),
        ({"filter": [["within", "id", [1]]]}, "within"),
        ({"filter": [["like", "id", "1*"]]}, "like"),
        ({"filter": [["like", "item", "[a"]]}, "[a"),
        ({"groupBy": ["colour"]}, "colour"),
        ({"agg": ["colour"]}, "colour"),
        ({"agg": [["x", "median", "id"]]}, "median"),
        ({"agg": [["x", "sum", "item"]]}, "item"),
        ({"agg": [["twice", "min", "id"], ["twice", "max", "id"]]}, "twice"),
        ({"sortCols": ["colour"]}, "colour"),
        ({"inputTZ": "Mars/Olympus"}, "Mars/Olympus"),
        ({"outputTZ": "Mars/Olympus"}, "Mars/Olympus"),
        ({"startTS": "yesterday"}, "yesterday"),
        ({"fill": "sideways"}, "sideways"),
        ({"temporality": "slice", "slice": ["09:00"]}, "slice"),
        ({"startTime": "2026-01-01"}, "startTime"),
    ],
)
def test_get_data_names_what_is_wrong(shop, options, named):
    assert named in refusal(shop, "data", {"table": "sales"} | options)


@pytest.mark.parametrize(
    ("query", "named"),
    [
        ("SELECT * FROM nowhere", "nowhere"),
        ("SELECT colour FROM sales", "colour"),
        ("SELECT time__ns FROM sales", "time__ns"),
        ("SELECT frobnicate(id) FROM sales", "frobnicate"),
        ("SELECT time AT TIME ZONE 'Mars/Olympus' FROM sales", "Mars/Olympus"),
        ("SELECT id FROM sales WHERE id = $missing", "$missing"),
        ("SELECT 1 / (id - 2) FROM sales", "zero"),
    ],
)
def test_sql_names_what_is_wrong(shop, query, named):
    assert named in refusal(shop, "sql", {"query": query})


@pytest.mark.parametrize(
    "query",
    [
        "INSERT INTO sales SELECT * FROM sales",
        "DELETE FROM sales",
        "UPDATE sales SET id = 0",
        "DROP TABLE sales",
        "CREATE VIEW copy AS SELECT * FROM sales",
        "SELECT * INTO copy FROM sales",
        "WITH gone AS (DELETE FROM sales RETURNING id) SELECT * FROM gone",
        "SELECT 1; DROP TABLE sales",
        "SET datafusion.execution.batch_size = 1",
        "COPY sales TO '{folder}/copy.csv'",
        "EXPLAIN ANALYZE COPY sales TO '{folder}/copy.csv'",
        "EXPLAIN ANALYZE INSERT INTO sales SELECT * FROM sales",
        "CREATE EXTERNAL TABLE copy STORED AS CSV LOCATION '{folder}/wages/0000.csv'",
        "SELECT * FROM '{folder}/wages/0000.csv'",
        "SELECT * FROM read_csv('{folder}/wages/0000.csv')",
        'SELECT * FROM "../office/wages"',
        "SELECT * FROM office.wages",
        "SELECT (SELECT max(amount) FROM wages) FROM sales",
    ],
)
def test_a_query_neither_writes_nor_leaves_its_database(shop, query):
    assert "424242" not in refusal(shop, "sql", sql(query.format(folder=shop.weir.folder)))

    assert column(shop, "SELECT id FROM sales ORDER BY id") == IDS
    assert not (shop.weir.folder / "copy.csv").exists()


def test_the_information_schema_has_one_database(shop):
    names = column(shop, "SELECT table_name FROM information_schema.columns", database="db")
    assert "sales" in names and "wages" not in names


@pytest.mark.parametrize("query", ENDLESS_QUERIES.values(), ids=ENDLESS_QUERIES)
def test_a_query_is_stopped_at_its_time_limit(own, query):
    assert "200ms" in refusal(own, "sql", sql(query, opts={"timeout": 200}), 422)
    assert "500ms" in refusal(own, "sql", sql(query, "office", opts={"timeout": 3_600_000}), 422)
    eventually(lambda: not is_busy(own), timeout=15)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT cardinality(array_agg(value)) FROM range(20000000)",
        "SELECT count(*) FROM range(5000000) a JOIN range(5000000) b ON a.value = b.value",
        # One value that is larger than the limit.
        "SELECT cardinality(range(0, 30000000))",
        "SELECT length(repeat(item, 50000000)) FROM sales",
        # Memory that DataFusion does not count.
        "SELECT length(" + "replace(" * 5 + "item" + f", 'a', '{'a' * 99}')" * 5 + ") FROM sales",
        f"SELECT max(length(value || '{'x' * 200_000}')) FROM range(100000)",
    ],
    ids=lambda query: query[:40],
)
def test_a_query_is_stopped_at_its_memory_limit(own, query):
    assert "memory" in refusal(own, "sql", sql(query), 422)
    assert column(own, "SELECT count(DISTINCT value) FROM range(10000)", database="db") == [10000]


def nested(depth):
    return '{"table": "sales", "filter": [' + '["not", ' * depth + '["=", "id", 1]' + "]" * depth + "]}"


# Each gives a route and a body of a size.
SHAPES = {
    "brackets": lambda n: ("sql", sql(f"SELECT {'(' * n}id{')' * n} FROM sales")),
    "sum": lambda n: ("sql", sql(f"SELECT id{' + 1' * n} FROM sales")),
    "casts": lambda n: ("sql", sql(f"SELECT id{'::int' * n} FROM sales")),
    "or": lambda n: ("sql", sql(f"SELECT id FROM sales WHERE true{' OR id > 1' * n}")),
    "unions": lambda n: ("sql", sql(f"SELECT 1{' UNION ALL SELECT 1' * n}")),
    "tables": lambda n: ("sql", sql(f"SELECT 1 FROM {', '.join(f'sales t{k}' for k in range(n))}")),
    "array type": lambda n: ("sql", sql(f"SELECT NULL::int{'[]' * n}")),
    "arrow type": lambda n: ("sql", sql(f"SELECT arrow_cast(NULL, '{'List(' * n}Int64{')' * n}')")),
    "getData not": lambda n: ("data", nested(n)),
    "getData and": lambda n: ("data", {"table": "sales", "filter": [["<>", "id", k] for k in range(n)]}),
}


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_a_deep_or_long_query_leaves_the_server_up(own, shape):
    # Just within each of the limits on a query's size, and far past them.
    for size in [30, 190, 290, 990, 1900, 50_000]:
        route, body = shape(size)
        body = body if isinstance(body, str) else body | {"opts": {"timeout": 1000}}
        assert ask(own, route, body)[0] in (200, 400, 413, 422), size


@pytest.mark.parametrize("query", [ENDLESS, STALLING], ids=["before the answer", "during it"])
def test_a_caller_who_hangs_up_cancels_the_query(own, query):
    with send(own, "sql", sql(query)) as connection:
        if query == STALLING:
            with connection.getresponse() as answer:
                assert answer.read(1000)
        eventually(lambda: is_busy(own))

    eventually(lambda: not is_busy(own), timeout=15)


@pytest.mark.parametrize("accept", [JSON, CSV, ARROW])
def test_a_failure_halfway_breaks_the_connection(shop, accept):
    with send(shop, "sql", sql("SELECT value, 1 / (400000 - value) AS x FROM range(500000)"), accept) as connection:
        answer = connection.getresponse()
        assert answer.status == 200
        with pytest.raises((IncompleteRead, ConnectionResetError)):
            answer.read()


@pytest.mark.parametrize(
    "value",
    [
        "id * id",
        "id + 9223372036854775807",
        "-9223372036854775807 - id",
        "-(id - id - 9223372036854775807 - 1)",
        "32767::smallint + 1::smallint",
        "(SELECT max(id * 2000) FROM sales)",
        "sum(id * id) OVER ()",
        "sum((9223372036854775807 - id)::bigint unsigned)",
        f"sum('{'9' * 38}'::decimal(38, 0))",
        "sum(DISTINCT 9223372036854775807 - id)",
        "sum(DISTINCT 9223372036854775807 - id), count(DISTINCT item)",
    ],
)
def test_integers_do_not_wrap_around(shop, value):
    assert "cast" in refusal(shop, "sql", sql(f"SELECT {value} FROM sales"))


def test_integers_that_fit_are_exact(shop):
    assert column(shop, "SELECT -id * 2 + 1 FROM sales GROUP BY id * 2, id ORDER BY id") == [1 - 2 * n for n in IDS]
    assert column(shop, "SELECT sum(DISTINCT id % 2 + 1), count(DISTINCT item) FROM sales") == [3, 2]
    assert column(shop, "SELECT id % 2 + 1 FROM sales GROUP BY ROLLUP(id % 2 + 1) ORDER BY 1") == [1, 2, None]
    assert column(shop, "SELECT sum(id::decimal(38, 0))::bigint FROM sales GROUP BY item ORDER BY 1") == [2, IDS[2] + 1]
