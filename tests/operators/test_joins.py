"""Joins give what DuckDB gives, and a unit with several readers acts as one."""

import os

from connectors.pushed import upload
from harness.weir import database, pipeline, table
from operators.markets import FILES, Market, branch, reading

ROWS = {"trades": 12_000, "quotes": 16_000}
BOTH = ["trades", "quotes"]
# An input whose file lands a moment after the other's is waited for, however slow the machine.
BY_TIME = {"by": ["sym"], "timeColumn": "time", "lateness": "5s", "idleAfter": "1h"}
GIVEN = "SELECT t.id, t.sym, t.price, q.id AS id_right, q.time AS time_right, q.note AS note_right, q.fee AS fee_right"
# Of quotes with one time, the last to come is the latest.
LATEST = "(FROM quotes QUALIFY id = max(id) OVER (PARTITION BY sym, time))"
AS_OF = f"{GIVEN} FROM trades t ASOF LEFT JOIN {LATEST} q ON t.sym = q.sym AND t.time >= q.time"
NEAR = "quotes q ON t.sym = q.sym AND q.time BETWEEN t.time - INTERVAL 1 SECOND AND t.time + INTERVAL"

TIMED = {
    "latest": ({"kind": "asOf"}, AS_OF),
    "fresh": (
        {"kind": "asOf", "tolerance": "10s", "inner": True},
        f"SELECT j.* FROM ({AS_OF}) j JOIN trades USING (id) WHERE time_right >= time - INTERVAL 10 SECOND",
    ),
    "around": ({"kind": "interval", "tolerance": "1s"}, f"{GIVEN} FROM trades t LEFT JOIN {NEAR} 1 SECOND"),
    "ahead": (
        {"kind": "interval", "tolerance": "1s", "after": "3s", "inner": True, "by": ["sym", "size"]},
        f"{GIVEN} FROM trades t JOIN {NEAR} 3 SECOND AND t.size = q.size",
    ),
}
TIMED = {name: ({"merge": BY_TIME | join}, BOTH, query) for name, (join, query) in TIMED.items()}
LOOKUP = {
    "looked": (
        {"merge": {"by": ["sym"]}},
        BOTH,
        f"{GIVEN} FROM trades t LEFT JOIN (FROM quotes QUALIFY id = max(id) OVER (PARTITION BY sym)) q USING (sym)",
    )
}


def test_one_core_gives_duckdbs_answers(weir):
    weir.wrapper = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    market = Market(weir, TIMED | LOOKUP, **ROWS)
    market.run()
    market.check()


def test_kills_and_rolls_change_no_join_by_time(weir):
    market = Market(weir, TIMED, **ROWS)
    market.run_with_mishaps(seed=2)
    market.check()


def test_kills_and_rolls_change_no_lookup(weir):
    market = Market(weir, LOOKUP, **ROWS)
    market.land(range(FILES), ["quotes"])
    market.run_with_mishaps(seed=3)
    market.check()


ORDERS, NAMES = {"id": "long", "code": "long"}, {"code": "long", "name": "string"}


def declare(weir, second, name="names", units=None, **first):
    """Looks up `orders` in the rows of the nodes `second`."""
    join = branch("named", {"merge": {"by": ["code"]}}, "orders", name)
    nodes = pipeline(reading("orders", ORDERS, **first), second, join, checkpointInterval="20ms", units=units)
    weir.declare(database(table("named", ORDERS | NAMES)), nodes)


def names(weir):
    return [row.get("name") for row in weir.query("SELECT name FROM named ORDER BY id")]


def test_a_roll_takes_in_the_files_of_both_readers(weir):
    unwatched = {"watch": True, "pollInterval": "1h"}
    declare(weir, reading("names", NAMES, **unwatched), **unwatched)
    unit = weir.serve().unit("orders")
    unit.until()
    for term, name in enumerate(["one", "uno"]):
        weir.land(f"orders/{term}.csv", f"id,code\n{term},1\n")
        weir.land(f"names/{term}.csv", f"code,name\n1,{name}\n")
        finished = unit.finish(fromTermId=term)
        assert (finished["filesProcessed"], finished["rowsRead"], finished["rowsWritten"]) == (2, 2, 1)
    assert names(weir) == ["one", "uno"]


def test_a_roll_by_rows_does_not_cut_a_table_short(weir):
    for number in range(5):
        weir.land(f"names/{number}.csv", f"code,name\n{number},n{number}\n")
    weir.land("orders/0.csv", "id,code\n0,0\n1,4\n")
    declare(weir, reading("names", NAMES), units=[{"name": "orders", "rollOn": {"rows": 1}}])
    weir.run()
    assert names(weir) == ["n0", "n4"]


def test_a_table_is_triggered_by_its_readers_own_name(weir):
    query = {"sql": "SELECT value AS code, 'known' AS name FROM range(50000)", "trigger": "api"}
    declare(weir, [{"name": "names-rows", "readExpression": query}], watch=True)
    server = weir.serve()
    unit = server.unit("orders")
    weir.land("orders/0.csv", "id,code\n0,49999\n")
    unit.finish(fromTermId=0)
    status, text = server.request("/streamprocessor/pipeline/ingest/admin/triggerRead?opIDs=names-rows", {})
    assert status in (200, 202), text
    weir.land("orders/1.csv", "id,code\n1,49999\n")
    assert unit.finish(fromTermId=1)["rowsRead"] == 50_001
    assert names(weir) == [None, "known"]


def test_an_upload_is_the_second_reader_and_is_read_once(weir):
    _, decoder = reading("names", NAMES)
    declare(weir, [{"name": "names", "readUpload": {"endpoint": "names"}}, decoder], watch=True)
    for term in range(2):
        unit = weir.serve().unit("orders")
        unit.until()
        status, answer = upload(unit.server, f"code,name\n{term},n{term}\n".encode(), "names")
        assert status == 200, answer
        assert unit.finish(fromTermId=term)["rowsRead"] == 1
        unit.server.kill()
    unit = weir.serve().unit("orders")
    weir.land("orders/0.csv", "id,code\n0,0\n1,1\n2,2\n")
    assert unit.finish(fromTermId=2)["rowsRead"] == 3
    assert names(weir) == ["n0", "n1", None]


def test_two_readers_of_the_same_files_each_read_them_once(weir):
    declare(weir, reading("names", NAMES, paths=["orders/*.csv"]))
    for number in range(2):
        weir.land(f"orders/{number}.csv", f"id,code,name\n{number},{number},n{number}\n")
        weir.run()
    assert names(weir) == ["n0", "n1"]


def test_edits_that_would_lose_a_reader_or_a_table_are_refused(weir):
    weir.land("orders/0.csv", "id,code\n0,1\n")
    weir.land("names/0.csv", "code,name\n1,one\n")
    declare(weir, reading("names", NAMES))
    weir.run()

    weir.land("orders/1.csv", "id,code\n1,1\n")
    declare(weir, reading("others", NAMES, paths=["names/*.csv"]), "others")
    assert "reader `names` would leave unit `orders`" in weir.run(status=1).stderr
    declare(weir, reading("names", NAMES | {"more": "long"}))
    assert "node `named` has state" in weir.run(status=1).stderr

    declare(weir, reading("names", NAMES))
    weir.run()
    assert names(weir) == ["one", "one"]


def test_a_table_outlasts_a_term_that_is_a_batch_of_its_own(weir):
    weir.land("names/0.csv", "code,name\n1,one\n")
    declare(weir, reading("names", NAMES), units=[{"name": "orders", "statePerTerm": True}])
    for number in range(2):
        weir.land(f"orders/{number}.csv", f"id,code\n{number},1\n")
        weir.run()
    assert names(weir) == ["one", "one"]
