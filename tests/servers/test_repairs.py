"""Skip, discard and reset: each gets a unit going again, and loses or repeats no row but those that it is meant to."""

import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from random import Random

import pytest
from connectors import pushed
from formats.loads import SEED
from harness.minio import eventually
from harness.weir import database, pipeline, table
from operators.markets import reading
from servers.stuck import (
    LONG,
    UNPOLLED,
    land_poisoned,
    live_files,
    log_folder,
    logged,
    restart,
    serve,
    until_finished,
    until_half_read,
    until_logged,
)
from servers.ticks import TICKS, ids, ticks

FIRSTS = [
    {"name": "typed", "applySchema": {"columns": table("", TICKS)["columns"]}},
    {"name": "firsts", "deduplicate": {"by": ["id"]}},
]


def ago(seconds):
    return (datetime.now(UTC) - timedelta(seconds=seconds)).isoformat()


def drain_into_poison(weir, **options):
    """Term 1 is rolled, has read `a.csv`, is stuck in `b.csv`, and owes `c.csv`."""
    unit = serve(weir, **UNPOLLED, **options)
    unit.finish(fromTermId=0)
    weir.land("in/a.csv", ticks([1]))
    land_poisoned(weir)
    weir.land("in/c.csv", ticks([3]))
    assert unit.roll(fromTermId=1)[0] == 202
    until_half_read(weir, unit)
    return unit


def test_bad_requests_and_refusals_change_nothing(weir):
    for name in "x/a.csv", "y/a.csv":
        weir.land(f"in/{name}", ticks([1]))
    unit = serve(weir, direct=False, paths=["in/**/*.csv"])
    unit.until_read(2)
    bad = [
        {},
        {"action": "mend"},
        {"action": "skip"},
        {"action": "skip", "path": ""},
        {"action": "reset", "path": "a.csv"},
        {"action": "reset", "time": "yesterday"},
        {"action": "reset", "to": ago(0)},
        {"action": "discard", "time": ago(0)},
        {"action": "discard", "key": ""},
    ]

    assert [unit.server.request(f"{unit.path}/repairs", body)[0] for body in bad] == [400] * len(bad)
    assert unit.server.request(f"{unit.units}/tocks/repairs", {"action": "reset"})[0] == 404
    assert "no file `b.csv`" in unit.repair("skip", "Refused", path="b.csv")
    assert "no file `.csv`" in unit.repair("skip", "Refused", path=".csv")
    assert "give the whole path" in unit.repair("skip", "Refused", path="a.csv")
    assert "read whole" in unit.repair("skip", "Refused", path="x/a.csv")
    assert "directWrite" in unit.repair("discard", "Refused")

    term = unit.publish()
    assert (term["id"], term.get("repairs", []), ids(weir)) == (0, [], [1, 1])


def test_the_commands(weir):
    path = weir.land("in/a.csv", ticks([1], bad=[1]))
    weir.land("in/b.csv", ticks([2]))
    unit = serve(weir)
    unit.until("Failed")

    def command(action, *args, status=0):
        done = weir.command(action, "ingest", "ticks", *args, status=status, server=unit.server)
        return done.stdout + done.stderr

    assert "no file `z.csv`" in command("skip", "z.csv", status=1)
    assert f"skipped {path}, in term 0" in command("skip", "a.csv", "--key", "k")
    assert "was made in term 0" in command("skip", "a.csv", "--key", "k")
    unit.until_read(1)
    assert "discarded" in command("discard")
    assert "term 0 was discarded" in command("roll", "--from", 0, "--wait", status=1)
    assert "reset the unit to 2100" in command("reset", "--to", "2100-01-01T00:00:00Z")
    assert (unit.publish()["repairs"], ids(weir)) == ([{"action": "reset", "time": "2100-01-01T00:00:00Z"}], [])


def test_a_skipped_file_is_read_once_it_is_written_again(weir):
    paths = [weir.land(f"in/{number}.csv", ticks([number], bad=[2])) for number in (1, 2, 3)]
    unit = serve(weir)
    unit.until("Failed", saying="2.csv")

    unit.repair("skip", path="2.csv")
    unit.repair("skip", "AlreadyRepaired", path=paths[1])
    unit = restart(weir, unit)

    term = unit.publish()
    assert (term["files"], term["repairs"]) == (paths[::2], [{"action": "skip", "path": paths[1]}])
    weir.land("in/2.csv", ticks([2]))
    assert (unit.publish()["files"], ids(weir)) == ([paths[1]], [1, 2, 3])


@pytest.mark.parametrize("replicas", [1, 3])
def test_a_skip_takes_back_the_staged_rows_of_a_half_read_file(weir, disk, replicas):
    others = [range(10_000 + 500 * number, 10_500 + 500 * number) for number in range(6)]
    for name, rows in zip("aacccc", others, strict=True):
        weir.land(f"in/{name}{rows[0]}.csv", ticks(rows))
    land_poisoned(weir)
    unit = serve(weir, spec={"replicas": replicas})
    until_half_read(weir, unit)
    unit = restart(weir, unit)

    unit.repair("skip", path="b.csv")
    term = restart(weir, unit).publish()

    assert ids(weir) == list(range(10_000, 13_000))
    assert (term["filesProcessed"], term["rowsRead"], term["rowsWritten"]) == (6, 3000, 3000)
    assert disk.parquet_files("ticks") == live_files(disk)


@pytest.mark.parametrize("replicas", [1, 3])
def test_a_skip_lets_a_draining_term_finish(weir, replicas):
    unit = drain_into_poison(weir, spec={"replicas": replicas})

    unit.repair("skip", path="b.csv")

    assert (until_finished(unit, 1)["filesProcessed"], ids(weir)) == (2, [1, 3])


def test_a_skip_takes_the_file_out_of_operators_state(weir):
    weir.land("in/a.csv", ticks([1]))
    land_poisoned(weir)
    weir.land("in/c.csv", ticks([1, LONG[0]]))
    unit = serve(weir, between=FIRSTS)
    until_half_read(weir, unit)

    unit.repair("skip", path="b.csv")

    unit.publish()
    assert ids(weir) == [1, LONG[0]]


def test_a_rolled_term_can_do_without_files_that_are_gone(weir):
    unit = drain_into_poison(weir)
    for name in "bc":
        os.remove(weir.folder / f"in/{name}.csv")

    for name in "bc":
        unit = restart(weir, unit)
        assert "`skip`" in unit.until("Failed", saying=f"{name}.csv")["message"]
        unit.repair("skip", path=f"{name}.csv")

    until_finished(unit, 1)
    assert ids(weir) == [1]


def test_a_skip_is_refused_if_what_must_be_read_again_is_gone(weir):
    # The only checkpoint is the one at the stop, so it holds rows of both files.
    first = weir.land("in/a.csv", ticks([1]))
    weir.land("in/b.csv", ticks(range(200_000)))
    unit = serve(weir, spec={"checkpointInterval": "1h"})
    eventually(lambda: unit.term(0)["rowsRead"] > 1, interval=0.002)
    unit.server.stop()
    assert "b.csv" in str(logged(weir)["position"])
    os.remove(first)
    os.remove(weir.folder / "in/b.csv")
    unit = weir.serve().unit("ticks")

    assert f"{first}, which is gone" in unit.repair("skip", "Refused", path="b.csv")

    weir.land("in/a.csv", ticks([1]))
    unit.repair("skip", path="b.csv")
    unit.publish()
    assert ids(weir) == [1]


def test_a_file_whose_first_rows_are_published_is_never_read_again(weir):
    land_poisoned(weir)
    unit = serve(weir, direct=False)
    until_half_read(weir, unit)

    unit.repair("skip", path="b.csv")
    unit.publish()
    first = ids(weir)
    weir.land("in/b.csv", ticks(LONG))

    assert unit.publish()["files"] == []
    assert ids(weir) == first == list(LONG[: len(first)]) and first


def test_a_change_to_a_file_that_was_read_can_be_skipped(weir):
    weir.land("in/a.csv", ticks([1]))
    unit = serve(weir)
    unit.publish()

    for changed in [1, 2], [1, 2, 3]:
        weir.land("in/a.csv", ticks(changed))
        unit.until("Failed", saying="has changed")
        unit.repair("skip", path="a.csv")
        assert unit.publish()["files"] == []
    assert ids(weir) == [1]


def test_a_path_that_was_gone_once_can_be_skipped_again(weir):
    unit = serve(weir)
    for _ in range(2):
        path = land_poisoned(weir)
        until_half_read(weir, unit)
        os.remove(path)
        unit.repair("skip", path="b.csv")
        unit.publish()
    assert ids(weir) == []


def test_a_bad_upload_can_be_skipped(weir):
    pushed.declare(weir, *pushed.uploads(), pushed.into(directWrite=True))
    server, unit = pushed.start(weir)
    pushed.send(server, ["oops"])
    path = next(word for word in unit.until("Failed")["message"].split() if "/" in word)
    pushed.send(server, [2])

    unit.repair("skip", path=path.split(":")[0].rstrip(","))

    unit.publish()
    assert ids(weir, "rows") == [2]


def test_a_discard_drops_the_terms_rows_until_its_files_are_sent_again(weir, disk):
    weir.land("in/a.csv", ticks([1]))
    unit = serve(weir, between=FIRSTS)
    unit.publish()
    path = weir.land("in/b.csv", ticks([1, 2]))
    until_logged(weir, 1)

    unit.repair("discard")

    assert disk.parquet_files("ticks") == live_files(disk)
    unit = restart(weir, unit)
    assert (unit.publish()["id"], ids(weir)) == (2, [1])
    assert (unit.term(1)["state"], unit.term(1)["repairs"]) == ("discarded", [{"action": "discard"}])
    weir.land("in/b.csv", ticks([1, 2]))
    assert (unit.publish()["files"], ids(weir)) == ([path], [1, 2])


def test_a_change_of_mode_does_not_bring_a_discarded_file_back(weir):
    path = weir.land("in/a.csv", ticks([1]))
    unit = serve(weir)
    unit.until_read(1)
    unit.repair("discard")

    os.chmod(path, 0o664)

    assert (unit.publish()["files"], ids(weir)) == ([], [])


def test_a_discard_of_a_draining_term_drops_what_it_has_yet_to_read(weir):
    unit = drain_into_poison(weir)

    unit.repair("discard")

    weir.land("in/d.csv", ticks([4]))
    assert (unit.term(1)["state"], unit.publish()["id"], ids(weir)) == ("discarded", 2, [4])


def test_a_discard_keeps_a_table_that_rows_are_looked_up_in(weir):
    orders, names = {"id": "long", "code": "long"}, {"code": "long", "name": "string"}
    weir.land("names/0.csv", "code,name\n1,one\n")
    weir.land("orders/0.csv", "id,code\n0,1\n")
    join = [
        {"name": "named", "inputs": ["orders-rows", "names-rows"], "merge": {"by": ["code"]}},
        {"name": "out", **pushed.into("named", directWrite=True)},
    ]
    nodes = pipeline(reading("orders", orders, watch=True), reading("names", names, watch=True), join)
    weir.declare(database(table("named", orders | names)), nodes)
    unit = weir.serve().unit("orders")
    unit.until_read(2)

    unit.repair("discard")

    weir.land("orders/1.csv", "id,code\n1,1\n")
    unit.publish()
    assert weir.query("SELECT id, name FROM named") == [{"id": 1, "name": "one"}]


def test_a_repeat_of_a_key_changes_nothing_even_after_a_restart(weir):
    weir.land("in/a.csv", ticks([1]))
    unit = serve(weir)
    unit.until_read(1)
    with ThreadPoolExecutor(4) as pool:
        body = {"action": "discard", "key": "first"}
        answers = list(pool.map(lambda _: unit.server.request(f"{unit.path}/repairs", body), range(4)))
    assert sorted('"Repaired"' in text for _, text in answers) == [False, False, False, True]
    # Further back than a status remembers.
    for _ in range(6):
        unit.publish()
    weir.land("in/b.csv", ticks([2]))
    unit = restart(weir, unit)
    until_logged(weir, 1)

    assert "term 0" in unit.repair("discard", "AlreadyRepaired", key="first")

    assert (unit.publish()["id"], ids(weir)) == (7, [2])


@pytest.mark.parametrize(("action", "left"), [("skip", [1, 3]), ("discard", []), ("reset", [])])
def test_a_repair_that_meets_a_kill_is_made_once(weir, action, left):
    request = {"key": "k"} | {"skip": {"path": "b.csv"}, "discard": {}, "reset": {"time": ago(0)}}[action]
    unit, random = drain_into_poison(weir, spec={"replicas": 2}), Random(SEED)
    with ThreadPoolExecutor(1) as pool:
        for _ in range(2):
            pool.submit(unit.server.request, f"{unit.path}/repairs", {"action": action, **request})
            time.sleep(random.uniform(0, 0.06))
            unit = restart(weir, unit)

    assert unit.server.request(f"{unit.path}/repairs", {"action": action, **request})[0] == 200

    assert (unit.publish()["id"], len(unit.term(1)["repairs"]), ids(weir)) == (2, 1, left)


def test_a_key_that_found_nothing_to_do_is_spent_too(weir):
    unit = serve(weir)
    unit.repair("discard", "AlreadyRepaired", key="k")
    weir.land("in/a.csv", ticks([1]))
    unit.until_read(1)

    unit.repair("discard", "AlreadyRepaired", key="k")

    unit.publish()
    assert ids(weir) == [1]


def test_a_reset_reads_everything_again_with_no_state(weir, disk):
    weir.land("in/a.csv", ticks([1, 1]))
    unit = serve(weir, between=FIRSTS)
    unit.publish()
    weir.land("in/b.csv", ticks([2]))
    until_logged(weir, 1)
    log_id = logged(weir)["logId"]

    unit.repair("reset", key="k")
    unit = restart(weir, unit)

    assert (unit.publish()["id"], unit.term(1)["state"], ids(weir)) == (2, "discarded", [1, 1, 2])
    assert logged(weir)["logId"] != log_id and disk.parquet_files("ticks") == live_files(disk)
    unit.repair("reset", "AlreadyRepaired", key="k")
    assert unit.publish()["files"] == []


def test_a_reset_to_a_time_reads_the_files_written_since(weir):
    weir.land("in/a.csv", ticks([1]), age=3000)
    weir.land("in/b.csv", ticks([2]), age=1000)
    unit = serve(weir)
    unit.publish()
    weir.land("in/c.csv", ticks([3], bad=[3]), age=3000)
    unit.until("Failed")
    weir.land("in/a.csv", ticks([1, 4]), age=3000)

    unit.repair("reset", time=ago(2000))

    unit.publish()
    assert (restart(weir, unit).publish()["files"], ids(weir)) == ([], [1, 2, 2])


@pytest.mark.parametrize(
    ("lost", "saying", "left"),
    [("units/default/ingest/ticks", "no record of them", [1, 1]), ("databases/db/ticks", "deleted or replaced", [1])],
)
def test_a_reset_gets_past_a_lost_log_or_table(weir, lost, saying, left):
    weir.land("in/a.csv", ticks([1]))
    unit = serve(weir)
    unit.publish()
    unit.server.kill()
    shutil.rmtree(weir.data / lost)
    unit = weir.serve().unit("ticks")
    assert "`reset`" in unit.until("Failed", saying=saying)["message"]

    unit.repair("reset")

    unit.publish()
    assert (restart(weir, unit).publish()["files"], ids(weir)) == ([], left)


def test_no_repair_of_an_older_log_deletes_what_has_been_published_since(weir):
    weir.land("in/a.csv", ticks([1]))
    unit = serve(weir)
    until_logged(weir, 1)
    unit.server.stop()
    shutil.copytree(log_folder(weir), weir.folder / "backup")
    unit = weir.serve().unit("ticks")
    unit.publish()
    unit.server.kill()
    shutil.rmtree(log_folder(weir))
    shutil.copytree(weir.folder / "backup", log_folder(weir))
    unit = weir.serve().unit("ticks")
    unit.until("Failed", saying="older copy")

    unit.repair("discard", "Refused")
    unit.repair("reset")

    unit.publish()
    assert ids(weir) == [1, 1]


def test_a_log_restored_from_a_copy_made_before_a_reset_stops_the_unit(weir):
    weir.land("in/a.csv", ticks([1]))
    unit = serve(weir)
    unit.publish()
    unit.server.stop()
    shutil.copytree(log_folder(weir), weir.folder / "backup")
    unit = weir.serve().unit("ticks")
    unit.until("Running")
    unit.repair("reset")
    weir.land("in/b.csv", ticks([2]))
    unit.publish()
    unit.server.kill()
    shutil.rmtree(log_folder(weir))
    shutil.copytree(weir.folder / "backup", log_folder(weir))

    # The copy's own marker is just where it left it, and it knows nothing of b.csv.
    weir.serve().unit("ticks").until("Failed", saying="older copy")

    assert ids(weir) == [1, 1, 2]


def test_a_reset_does_not_drop_staged_uploads_which_cannot_be_read_again(weir):
    pushed.declare(weir, *pushed.uploads(), pushed.into(directWrite=True))
    server, unit = pushed.start(weir)
    pushed.send(server, [1])
    until_logged(weir, 1, "rows")

    unit.repair("reset", "Refused")

    unit.publish()
    unit.repair("reset")
    pushed.send(server, [2])
    unit.publish()
    assert ids(weir, "rows") == [1, 2]
