"""Where skipping a partition, a file or a page could lose a row, and values that sort or add up oddly."""

import pytest
from harness.weir import Weir, pipeline, table
from queries.client import as_csv, ask, column, database, publish, refusal, rows, watching
from queries.generate import CHANGES, written

# Four rows to a microsecond, so that the pages of a compacted file begin and end within one.
TIMES = [CHANGES[0] + 500 + 250 * id for id in range(40_000)]
TABLES = {
    "dense": ("timestamp", [written(time) for time in TIMES]),
    "dates": ("date", ["1969-12-31", "1970-01-01", "2026-03-31", "2026-04-01", None]),
    "micros": ("datetime", ["1969-12-31T23:59:59.999999", "1970-01-01T00:00:00", "1970-01-01T00:00:00.000001", None]),
}
ODD = f"id,big,x\n0,{2**63 - 1},1.5\n1,{2**63 - 1},NaN\n2,1,-0.0\n3,,0.0\n4,1,\n"


@pytest.fixture(scope="module", params=["as written", "compacted"])
def server(request, tmp_path_factory):
    with Weir(tmp_path_factory.mktemp("edges")) as weir:
        tables = [
            table(name, {"id": "long", "time": kind}, timeColumn="time", sortBy=["time"], partitionBy="month")
            for name, (kind, _) in TABLES.items()
        ]
        tables.append(table("odd", {"id": "long", "big": "long", "x": "float"}, sortBy=["x"]))
        weir.declare(database(*tables), pipeline(*(watching(weir, each["name"]) for each in tables)))
        server = weir.serve()
        for name, (_, times) in TABLES.items():
            publish(weir, server, name, as_csv(["id", "time"], enumerate(times)))
        publish(weir, server, "odd", ODD)
        if request.param == "compacted":
            weir.command("maintain", weir.manifest)
        yield server


def ids(server, name, **options):
    return [row["id"] for row in rows(server, "data", {"table": name, **options})]


def test_a_range_at_the_edge_of_a_page_has_its_rows(server):
    for id in [0, 1, 8191, 8192, 8193, 16383, 16384, 39_999]:
        at, after = written(TIMES[id]), written(TIMES[id] + 1)
        assert ids(server, "dense", startTS=at, endTS=after) == [id]
        assert ids(server, "dense", endTS=after, limit=-1) == [id]
        assert ids(server, "dense", startTS=at, limit=1) == [id]
        assert column(server, f"SELECT count(*) FROM dense WHERE time < TIMESTAMP '{at}'") == [id]
        assert column(server, f"SELECT count(*) FROM dense WHERE NOT '{at}Z' < time") == [id + 1]


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("dates", {}, [4, 0, 1, 2, 3]),
        ("dates", {"startTS": "1970-01-01", "endTS": "2026-04-01"}, [1, 2]),
        ("dates", {"startTS": "1970-01-01", "endTS": "2026-04-01", "inputTZ": "America/New_York"}, [1, 2]),
        ("dates", {"startTS": "1969-12-31T00:00:00.000000001", "endTS": "2026-04-01T00:00:00.000000001"}, [1, 2, 3]),
        ("dates", {"filter": [["within", "time", ["1969-12-31", "2026-03-31"]]]}, [0, 1, 2]),
        ("micros", {"startTS": "1969-12-31T23:59:59.999999001", "endTS": "1970-01-01T00:00:00.000000001"}, [1]),
        ("micros", {"temporality": "slice", "slice": ["23:00", "00:00:00.000001"]}, [0, 1]),
        ("odd", {"startTS": "2026-01-01", "sortCols": ["id"], "limit": -2}, [3, 4]),
    ],
)
def test_ranges_of_other_kinds_of_time(server, name, options, expected):
    assert ids(server, name, **options) == expected


def test_the_last_rows_of_a_table_with_no_time_need_an_order(server):
    assert "sortCols" in refusal(server, "data", {"table": "odd", "limit": -1})


@pytest.mark.parametrize(
    ("condition", "expected"),
    [("x > 2", [1]), ("x = CAST('NaN' AS DOUBLE)", [1]), ("x = 0", [2, 3]), ("x < 0", []), ("x <> 1.5", [1, 2, 3])],
)
def test_nan_is_the_greatest_number_and_zeros_are_equal(server, condition, expected):
    assert column(server, f"SELECT id FROM odd WHERE {condition} ORDER BY id") == expected


def test_a_sum_that_overflows_is_right_or_refused(server):
    status, content = ask(server, "data", {"table": "odd", "agg": [["total", "sum", "big"]]})
    assert status == 400 or str(2**64).encode() in content, content
