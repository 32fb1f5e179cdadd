"""SQL that DataFusion alone would answer wrongly or slowly, checked against DuckDB."""

import duckdb
import pytest
from harness.weir import Weir, pipeline, table
from queries.client import arrow, as_csv, column, database, publish, refusal, watching

# `a` sorts before `t` and `z` after it, which DataFusion's choice of a key goes by.
SIDES = """WITH t AS (SELECT * FROM (VALUES (1, 'one'), (2, 'two'), (NULL, 'none')) v(k, x)),
    a AS (SELECT * FROM (VALUES (2, 'b'), (3, 'c')) v(k, y)), z AS (SELECT * FROM (VALUES (3, 30), (4, 40)) v(k, w))"""
NUMBERS = "(SELECT n FROM range({}) r(n))"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Weir(tmp_path_factory.mktemp("dialect")) as weir:
        weir.declare(database(table("unused", {"id": "long"})))
        yield weir.serve()


def assert_agrees(server, query):
    def rows(answer):
        return sorted(zip(*(answer[name].to_pylist() for name in sorted(answer.column_names)), strict=True), key=repr)

    with duckdb.connect(config={"autoinstall_known_extensions": False}) as duck:
        expected = rows(duck.sql(query).to_arrow_table())
    assert expected and rows(arrow(server, "sql", {"query": query})) == expected


@pytest.mark.parametrize("kind", ["INNER", "LEFT", "RIGHT", "FULL"])
@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM t {0} JOIN a USING (k)",
        "SELECT * FROM a {0} JOIN t USING (k)",
        "SELECT * FROM t NATURAL {0} JOIN a",
        "SELECT k, x, y FROM t {0} JOIN a USING (k)",
        "SELECT k, count(*) AS n FROM t {0} JOIN a USING (k) GROUP BY k",
        "SELECT t.k AS ours, a.k AS theirs FROM t {0} JOIN a USING (k)",
        "SELECT * FROM t {0} JOIN a USING (k) FULL JOIN z USING (k)",
        "SELECT x, w FROM t {0} JOIN a USING (k) FULL JOIN z USING (k)",
        "SELECT x, y, w FROM t {0} JOIN a USING (k) LEFT JOIN z ON t.k + 1 = z.k",
        "SELECT (SELECT sum(k)::BIGINT FROM t {0} JOIN a USING (k)) AS total",
    ],
)
def test_a_join_keeps_the_key_that_it_is_using(server, query, kind):
    assert_agrees(server, f"{SIDES} {query.format(kind)}")


def test_a_pipe_keeps_the_key_too(server):
    found = arrow(server, "sql", {"query": f"{SIDES} FROM a |> FULL JOIN z USING (k) |> SELECT *"})
    assert sorted(found["k"].to_pylist()) == [2, 3, 4]


def test_a_key_cannot_be_both_merged_and_one_sides(server):
    assert_agrees(server, f"{SIDES} SELECT t.* FROM t LEFT JOIN a USING (k) WHERE a.k IS NULL")
    query = f"{SIDES} SELECT * FROM t LEFT JOIN a USING (k) WHERE a.k IS NULL"
    assert "`a.k`" in refusal(server, "sql", {"query": query})


@pytest.mark.parametrize(
    ("over", "windows"),
    [
        ("(w ROWS 1 PRECEDING)", "w AS (PARTITION BY n % 2 ORDER BY n)"),
        ("(w ORDER BY n DESC)", "w AS (PARTITION BY n % 2)"),
        ("v", "w AS (PARTITION BY n % 3), v AS (w ORDER BY n)"),
    ],
)
def test_a_window_can_add_to_a_named_one(server, over, windows):
    assert_agrees(server, f"SELECT n, (sum(n) OVER {over})::BIGINT AS s FROM {NUMBERS.format(9)} WINDOW {windows}")


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("SELECT sum(k) OVER (w ROWS 1 PRECEDING) FROM t", "`w` is not defined"),
        ("SELECT sum(k) OVER (w ORDER BY x) FROM t WINDOW w AS (ORDER BY k)", "can add to `w` only"),
        ("SELECT * FROM t ASOF JOIN a MATCH_CONDITION (t.k >= a.k)", "`merge` with `kind: asOf`"),
    ],
)
def test_what_cannot_be_meant_is_refused(server, query, cause):
    assert cause in refusal(server, "sql", {"query": f"{SIDES} {query}"})


@pytest.mark.parametrize(
    "window",
    [
        "ORDER BY n",
        "PARTITION BY n % 3 ORDER BY n DESC",
        "ORDER BY n ROWS 70 PRECEDING",
        "ORDER BY n ROWS BETWEEN UNBOUNDED PRECEDING AND 2 PRECEDING",
        "ORDER BY n ROWS BETWEEN UNBOUNDED PRECEDING AND 2 FOLLOWING",
    ],
)
def test_values_are_filled_forward_over_gaps_longer_than_a_batch(server, window):
    value = "CASE WHEN n % 97 = 5 AND n NOT BETWEEN 1000 AND 19000 THEN n END"
    call = f"last_value({value} IGNORE NULLS) OVER ({window})"
    assert_agrees(server, f"SELECT n, {call} AS filled FROM {NUMBERS.format(20_000)}")


@pytest.fixture(scope="module")
def events(tmp_path_factory):
    """Three files, with keys that are constant, few, long, many, and each row's own."""
    columns = {"id": "long", "same": "symbol", "few": "symbol", "long": "string", "many": "symbol", "own": "string"}
    rows = [
        (n, "x", [None, "a", "b"][n % 3], f"a text of more than twelve bytes: {n % 7}", f"k{n % 1000}", f"r{n}")
        for n in range(330_000)
    ]
    with Weir(tmp_path_factory.mktemp("events")) as weir:
        weir.declare(database(table("events", columns)), pipeline(watching(weir, "events")))
        server = weir.serve()
        for start in range(0, len(rows), 110_000):
            publish(weir, server, "events", as_csv(columns, rows[start : start + 110_000]))
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as duck:
            duck.execute(f"CREATE TABLE events AS FROM '{weir.folder}/events/*.csv'")
            yield server, duck


@pytest.mark.parametrize("keys", ["same", "few", "few, long, id % 5", "many", "few, id > 9", "own"])
def test_groups_of_text_are_right_however_many_they_are(events, keys):
    server, duck = events
    groups = f"SELECT sum(id) AS s, count(*) FILTER (WHERE id % 2 = 0) AS n, max(id) AS m FROM events GROUP BY {keys}"
    query = f"SELECT count(*), sum(s % 1009 * (n + m % 7))::BIGINT, max(n) FROM ({groups})"
    assert [tuple(column(server, query))] == duck.sql(query).fetchall()
