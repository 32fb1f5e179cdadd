"""What state costs: in each checkpoint, in the store and in memory."""

import json

from harness.weir import database, pipeline, table
from kafka.feeds import metric
from operators.markets import branch, instant, reading

ROWS = {"time": "timestamp", "id": "long"}
KEYS = 20_000
GROWING = {
    "firsts": {"deduplicate": {"by": ["id"]}},
    "days": {
        "tumblingWindow": {"timeColumn": "time", "period": "24h", "groupBy": ["id"], "aggregates": ["count(*) AS n"]}
    },
}


def declare(weir, nodes, watch=True, **spec):
    """Each node writes `id` to a table of its own. A join has the same rows as both of its inputs."""
    again = [{"name": "again-rows", "map": {"columns": ["*"]}}] if "near" in nodes else []
    branches = [branch(name, node, "feed", *["again"] * ("merge" in node)) for name, node in nodes.items()]
    read = reading("feed", ROWS, watch=watch, chunkSize="64Ki")
    tables = [table(name, {"id": "long"}) for name in nodes]
    weir.declare(database(*tables), pipeline(read, again, *branches, **{"checkpointInterval": "1h"} | spec))


def land(weir, number, ids):
    """A hundred rows a second, each with a key of its own."""
    weir.land(f"feed/{number:03}.csv", "time,id\n" + "".join(f"{instant(it / 100)},{it}\n" for it in ids))


def test_a_small_change_stores_a_small_segment_and_old_ones_go(weir):
    folder = weir.data / "units/default/ingest/feed"

    def stored():
        return {f"segments/{path.name}": path.stat().st_size for path in folder.glob("segments/*.arrow")}

    def used():
        operators = json.loads(max(folder.glob("log/0*.json")).read_text())["data"]["state"]["operators"]
        return {name for operator in operators for shelf in operator["shelves"] for name in shelf}

    declare(weir, GROWING)
    unit = weir.serve().unit("feed")
    land(weir, 0, range(KEYS))
    unit.finish(fromTermId=0)
    first, seen = stored(), set()
    assert sum(first.values()) > 30 * KEYS
    for term in range(1, 25):
        land(weir, term, [KEYS + term])
        unit.finish(fromTermId=term)
        new = {name: size for name, size in stored().items() if name not in first}
        assert 0 < max(new.values()) < 4000
        assert len(used()) <= 12
        seen |= set(new)
    assert len(seen) >= 48 and len(seen - set(stored())) >= 16
    unit.server.kill()

    land(weir, 99, [KEYS + 24])
    declare(weir, GROWING, watch=False)
    weir.run()
    for name in GROWING:
        assert weir.query(f"SELECT count(*) AS n, count(DISTINCT id) AS ids FROM {name}") == [
            {"n": KEYS + 24, "ids": KEYS + 24}
        ]


def test_what_the_watermark_has_passed_is_let_go(weir):
    by_time = {"timeColumn": "time", "groupBy": ["id"], "aggregates": ["count(*) AS n"]}
    join = {"by": ["id"], "timeColumn": "time", "tolerance": "1s"}
    nodes = {
        "slides": {"slidingWindow": by_time | {"period": "1s", "duration": "2s"}},
        "visits": {"sessionWindow": by_time | {"gap": "1s"}},
        "firsts": {"deduplicate": {"by": ["id"], "timeColumn": "time", "within": "1s"}},
        "near": {"merge": join | {"kind": "interval"}},
        "latest": {"merge": join | {"kind": "asOf"}},
    }
    declare(weir, nodes)
    unit, sizes = weir.serve().unit("feed"), []
    for term in range(10):
        land(weir, term, range(term * 8000, (term + 1) * 8000))
        assert unit.finish(fromTermId=term)["rowsHeld"] < 1000
        sizes += metric(unit.server.request("/metrics")[1], "weir_state_bytes")
    # Any one of the nodes would take more if it kept every key.
    assert min(sizes) > 0 and max(sizes) < 3_000_000, sizes


def test_passing_state_memory_stops_the_unit_and_raising_it_loses_nothing(weir):
    nodes = {
        "firsts": GROWING["firsts"],
        "small": {"deduplicate": {"by": ["time"], "timeColumn": "time", "within": "1s"}},
    }
    declare(weir, nodes, stateMemory="1Mi")
    unit = weir.serve().unit("feed")
    land(weir, 0, range(1000))
    unit.finish(fromTermId=0)
    land(weir, 1, range(999, 2 * KEYS))
    assert "raise `stateMemory`" in unit.until("Failed", saying="node `firsts` has")["message"]
    unit.server.kill()

    declare(weir, nodes, watch=False, stateMemory="64Mi")
    weir.run()
    assert weir.column("SELECT id FROM firsts ORDER BY id") == list(range(2 * KEYS))
