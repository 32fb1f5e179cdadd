"""When windows close, which rows are late, and what a term says of them."""

from harness.weir import database, pipeline, table
from operators.markets import branch, instant, reading

TICKS = {"time": "timestamp", "id": "long"}
MINUTES = {"timeColumn": "time", "period": "1m", "lateness": "5s", "aggregates": ["count(*) AS n"]}
YEAR_2200 = 174 * 365.25 * 86_400


def declare(weir, window=MINUTES, watch=False, **spec):
    nodes = reading("ticks", TICKS, watch=watch), branch("counts", {"tumblingWindow": window}, "ticks")
    counts = table("counts", {"windowStart": "timestamp", "n": "long"})
    weir.declare(database(counts), pipeline(*nodes, checkpointInterval="20ms", **spec))


def land(weir, name, *seconds, folder="ticks"):
    return weir.land(f"{folder}/{name}.csv", "time,id\n" + "".join(f"{instant(it)},0\n" for it in seconds))


def counts(weir):
    return weir.column("SELECT n FROM counts ORDER BY windowStart, n")


def rolled(unit, term):
    finished = unit.finish(fromTermId=term)
    return [finished[count] for count in ("rowsWritten", "rowsHeld", "rowsLate")]


def test_a_roll_leaves_windows_open_and_counts_their_rows(weir):
    declare(weir, watch=True)
    unit = weir.serve().unit("ticks")
    land(weir, 0, 1, 2, 64)
    assert rolled(unit, 0) == [0, 3, 0]
    unit.server.kill()

    unit = weir.serve().unit("ticks")
    assert rolled(unit, 1) == [0, 3, 0]
    land(weir, 1, 3, 65, 4)
    assert rolled(unit, 2) == [1, 2, 1]
    assert counts(weir) == [3]


def test_state_per_term_closes_every_window_and_starts_time_afresh(weir):
    declare(weir, watch=True, units=[{"name": "ticks", "statePerTerm": True}])
    unit = weir.serve().unit("ticks")
    land(weir, 0, 1, 2, 300)
    assert rolled(unit, 0) == [2, 0, 0]
    land(weir, 1, 3, 4, 5)
    assert rolled(unit, 1) == [1, 0, 0]
    assert counts(weir) == [2, 3, 1]


def test_late_rows_are_kept_with_their_source_whatever_max_rejected_says(weir):
    declare(weir, onBadRecord="reject", maxRejected=0)
    land(weir, 0, 1, 64, 59, 65)
    path = land(weir, 1, 61, 58, 66)
    weir.run()
    assert counts(weir) == [2, 4]
    reason = "is late: the watermark had reached 2026-03-02T14:31:00Z"
    assert weir.query("SELECT node, source, line, reason, raw FROM _rejected") == [
        {"node": "counts", "source": path, "line": 3, "reason": reason, "raw": f"{instant(58)},0"}
    ]


def test_a_pipeline_with_no_database_keeps_late_rows_in_one_of_its_own_name(weir):
    window = {"name": "counts", "tumblingWindow": MINUTES}
    weir.declare(pipeline(reading("ticks", TICKS), [window, {"name": "show", "writeConsole": {}}]))
    path = land(weir, 0, 1, 65, 2)
    weir.run()
    assert weir.query("SELECT source, line FROM ingest._rejected") == [{"source": path, "line": 4}]


def test_a_row_of_the_year_2200_makes_no_other_late(weir):
    declare(weir, watch=True)
    unit = weir.serve().unit("ticks")
    land(weir, 0, YEAR_2200, 1, YEAR_2200, 2, 70)
    assert rolled(unit, 0) == [1, 3, 0]
    unit.server.kill()
    declare(weir)
    weir.run()
    land(weir, 1, 130)
    weir.run()
    assert counts(weir) == [2, 1, 1, 2]


def test_a_finished_unit_that_runs_again_gives_no_window_twice(weir):
    declare(weir)
    land(weir, 0, 1, 61)
    weir.run()
    weir.run()
    land(weir, 1, 62, 120, 121)
    weir.run()
    assert counts(weir) == [1, 1, 2]
    assert weir.column("SELECT line FROM _rejected") == [2]


def test_lateness_can_be_edited_and_the_period_cannot(weir):
    declare(weir, watch=True)
    unit = weir.serve().unit("ticks")
    land(weir, 0, 1)
    assert rolled(unit, 0) == [0, 1, 0]
    unit.server.stop()

    land(weir, 1, 100, 2)
    declare(weir, MINUTES | {"period": "2m"})
    assert "node `counts` has state as windows of 1m" in weir.run(status=1).stderr
    declare(weir, MINUTES | {"lateness": "1m"})
    weir.run()
    assert counts(weir) == [2, 1]


def test_the_slower_of_two_readers_holds_the_watermark(weir):
    readers = [reading(name, TICKS, watch=True, chunkSize="4Ki") for name in ("ticks", "others")]
    both = [{"name": "both-rows", "inputs": ["ticks-rows", "others-rows"], "union": {}}]
    window = branch("counts", {"tumblingWindow": MINUTES | {"idleAfter": "1h"}}, "both")
    weir.declare(database(table("counts", {"windowStart": "timestamp", "n": "long"})), pipeline(*readers, both, window))
    unit = weir.serve().unit("ticks")
    land(weir, 0, *range(600))
    assert rolled(unit, 0) == [0, 600, 0]
    land(weir, 0, *range(130), folder="others")
    assert rolled(unit, 1) == [2, 490, 0]
    assert counts(weir) == [120, 120]


def test_a_window_that_is_open_is_not_taken_for_an_idle_partition(weir):
    joined = {"kind": "asOf", "timeColumn": "time", "rightTimeColumn": "windowStart", "idleAfter": "1ms"}
    nodes = [
        {"name": "minutes", "tumblingWindow": MINUTES},
        {"name": "both", "inputs": ["ticks-rows", "minutes"], "merge": joined},
        {"name": "store", "writeDatabase": {"database": "db", "table": "counts"}},
    ]
    counted = table("counts", {"windowStart": "timestamp", "n": "long"})
    weir.declare(database(counted), pipeline(reading("ticks", TICKS, watch=True), nodes))
    unit = weir.serve().unit("ticks")
    for term, seconds in enumerate([(1, 2), (30,), (70,), (130,)]):
        land(weir, term, *seconds)
        unit.until_read(1, term)
        assert rolled(unit, term)[2] == 0
    assert counts(weir) == [3, 3, 3]
