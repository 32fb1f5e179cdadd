"""An edit that would lose state or read input twice is refused by name, and the earlier spec runs on."""

import json
import time
from datetime import UTC, datetime

import pytest
from connectors.pushed import into
from harness.minio import eventually
from harness.weir import database, pipeline, table
from operators.markets import instant, reading
from servers.stuck import until_logged
from servers.ticks import ids

ROWS = {"time": "timestamp", "id": "long"}
TABLES = database(*(table(name, {"id": "long"}) for name in ("a", "b")))


def read(name, folder=None, **options):
    return reading(name, ROWS, **{"paths": [f"{folder or name}/*.csv"], "watch": True} | options)


def write(name, **options):
    return [{"name": f"to-{name}", **into(name, **options)}]


def window(period):
    options = {"timeColumn": "time", "period": period, "groupBy": ["id"], "aggregates": ["count(*) AS n"]}
    return [{"name": "hours", "tumblingWindow": options}]


def spec(*parts):
    return pipeline(*parts, checkpointInterval="10ms")


def land(weir, folder, *numbers, at=0):
    weir.land(f"{folder}/{numbers[0]}.csv", "time,id\n" + "".join(f"{instant(at)},{it}\n" for it in numbers))


def apply(server, resource):
    metadata = resource["metadata"] | {"annotations": {"weir.dev/folder": str(server.log.parent)}}
    return server.request("/api/v1/resources", [resource | {"metadata": metadata}], method="PUT")


def refusal(server):
    stored = next(it for it in server.get("/api/v1/resources") if it["kind"] == "Pipeline")
    conditions = stored.get("status", {}).get("conditions", [])
    return "".join(it["message"] for it in conditions if it["reason"] == "EditRefused")


def refuse(server, resource):
    """A slow judgement comes after the answer, and is then only in the status."""
    status, text = apply(server, resource)
    assert status in (200, 422), text
    reason = eventually(lambda: refusal(server), 20, interval=0.01)
    assert status == 200 or reason in json.loads(text)["error"]
    return reason


def start(weir, resource):
    weir.declare(TABLES)
    server = weir.serve()
    assert apply(server, resource)[0] == 200
    return server


def until_units(server, *names):
    eventually(lambda: [it["id"] for it in server.get(server.unit("").units)] == list(names), 20, interval=0.01)


APART = spec(read("a"), write("a"), read("b"), write("b"))
JOINED = spec(read("a"), read("b"), [{"name": "both", "inputs": ["a-rows", "b-rows"], "union": {}}], write("a"))
PLAIN = spec(read("a"), write("a"))
RENAMED = spec(read("c", "a"), write("a"))
UPLOADED = spec([{"name": "a", "readUpload": {"endpoint": "a"}}, read("a")[1]], write("a"))
HOURLY = spec(read("a"), window("1h"), write("a"))


@pytest.mark.parametrize(
    ("before", "after", "saying"),
    [
        pytest.param(PLAIN, RENAMED, "unit `c` is new and unit `a` is gone", id="renamed"),
        pytest.param(APART, JOINED, "reader `b` would move from unit `b` to unit `a`", id="merged"),
        pytest.param(JOINED, APART, "reader `b` would move from unit `a` to unit `b`", id="split"),
        pytest.param(JOINED, PLAIN, "reader `b` would leave unit `a`", id="reader-removed"),
        pytest.param(PLAIN, UPLOADED, "reader `a` would be of another kind", id="kind"),
    ],
)
def test_an_edit_that_would_read_input_twice_is_refused_until_it_is_undone(weir, before, after, saying):
    land(weir, "a", 1)
    land(weir, "b", 2)
    server = start(weir, before)
    for unit in server.get(server.unit("").units):
        server.unit(unit["id"]).publish()
    published = ids(weir, "a")

    assert saying in refuse(server, after)
    land(weir, "a", 3)
    server.unit("a").publish()
    assert apply(server, before)[0] == 200
    server.unit("a").publish()

    assert (refusal(server), ids(weir, "a")) == ("", [*published, 3])


def test_a_refusal_outlasts_a_restart_and_a_reset_ends_it(weir):
    land(weir, "a", 1)
    server = start(weir, PLAIN)
    server.unit("a").publish()
    reason = refuse(server, RENAMED)
    eventually(lambda: apply(server, RENAMED)[0] == 422)
    server.kill()
    server = weir.serve()
    eventually(lambda: refusal(server) == reason)
    admitted = json.loads((weir.data / "units/default/ingest/spec.json").read_text())
    assert (admitted["format"], admitted["pipeline"]["spec"]["nodes"][0]["name"]) == (1, "a")

    server.unit("a").repair("reset")

    until_units(server, "c")
    server.unit("c").publish()
    assert (refusal(server), ids(weir, "a")) == ("", [1, 1])


def test_an_edit_with_two_units_in_its_way_goes_through_when_both_are_reset(weir):
    land(weir, "a", 1)
    land(weir, "b", 2)
    server = start(weir, APART)
    for name in "ab":
        server.unit(name).publish()
    refuse(server, spec(read("c", "a"), write("a"), read("d", "b"), write("b")))

    server.unit("a").repair("reset")
    eventually(lambda: "still held up by" in server.unit("a").status()["message"])
    server.unit("b").publish()
    server.unit("b").repair("reset")

    until_units(server, "c", "d")
    for name in "cd":
        server.unit(name).publish()
    assert (ids(weir, "a"), ids(weir, "b")) == ([1, 1], [2, 2])


def test_a_changed_window_is_refused_and_a_compatible_edit_keeps_its_state(weir):
    land(weir, "a", 1)
    server = start(weir, HOURLY)
    assert server.unit("a").publish()["rowsWritten"] == 0

    assert "node `hours` has state" in refuse(server, spec(read("a"), window("2h"), write("a")))
    compatible = spec(read("a", pollInterval="30ms"), window("1h"), write("a"), read("b"), write("b"))
    assert apply(server, compatible)[0] == 200

    land(weir, "a", 2, at=86_400)
    server.unit("a").publish()
    assert (refusal(server), ids(weir, "a")) == ("", [1])


def test_a_reset_lets_a_changed_window_through(weir):
    land(weir, "a", 1)
    server = start(weir, HOURLY)
    server.unit("a").publish()
    refuse(server, spec(read("a"), window("2h"), write("b")))

    server.unit("a").repair("reset")

    eventually(lambda: not refusal(server), interval=0.01)
    land(weir, "a", 2, at=86_400)
    server.unit("a").publish()
    assert (ids(weir, "a"), ids(weir, "b")) == ([], [1])


def test_a_writer_can_be_removed_only_when_it_has_no_staged_rows(weir):
    land(weir, "a", 1)
    server, moved = start(weir, spec(read("a"), write("a", directWrite=True))), spec(read("a"), write("b"))
    until_logged(weir, 1, "a")

    assert "rows are staged for table db.a" in refuse(server, moved)

    server.unit("a").until()
    assert server.unit("a").roll(fromTermId=0)[0] == 202
    eventually(lambda: not refusal(server), interval=0.01)
    land(weir, "a", 2)
    server.unit("a").publish()
    assert (refusal(server), ids(weir, "a"), ids(weir, "b")) == ("", [1], [2])


def test_staged_rows_are_published_as_they_were_written_whatever_the_spec_says_by_then(weir):
    land(weir, "a", 1)
    server = start(weir, spec(read("a"), write("a", directWrite=True, overwrite=True)))
    server.unit("a").publish()
    land(weir, "a", 2)
    until_logged(weir, 1, "a")

    assert apply(server, spec(read("a"), write("a", directWrite=True)))[0] == 200
    server.kill()
    server = weir.serve()
    server.unit("a").publish()

    assert (refusal(server), ids(weir, "a")) == ("", [2])


def test_a_unit_that_has_read_nothing_can_be_renamed(weir):
    server = start(weir, PLAIN)
    server.unit("a").publish()

    assert apply(server, RENAMED)[0] == 200

    land(weir, "a", 1)
    server.unit("c").publish()
    assert ids(weir, "a") == [1]


def test_run_exits_with_the_reason(weir):
    land(weir, "a", 1)
    weir.declare(TABLES, spec(read("a", watch=False), write("a")))
    weir.run()

    weir.declare(TABLES, spec(read("c", "a", watch=False), write("a")))

    assert "the edit of pipeline ingest is refused: unit `c` is new" in weir.run(status=1).stderr
    assert ids(weir, "a") == [1]


def test_a_stored_spec_of_a_newer_format_is_not_overwritten(weir):
    land(weir, "a", 1)
    weir.declare(TABLES, spec(read("a", watch=False), write("a")))
    weir.run()
    path = weir.data / "units/default/ingest/spec.json"
    newer = json.dumps(json.loads(path.read_text()) | {"format": 2})
    path.write_text(newer)

    assert "from a newer Weir" in weir.run(status=1).stderr
    assert path.read_text() == newer


def test_a_reader_that_is_renamed_back_starts_at_the_latest_reset(weir):
    first, second = spec(read("a"), write("a")), spec(read("c", "a"), write("a"))
    land(weir, "a", 1)
    server = start(weir, first)
    server.unit("a").publish()
    for number, (old, new, edit) in enumerate([("a", "c", second), ("c", "a", first)], 2):
        refuse(server, edit)
        server.unit(old).repair("reset", time=datetime.now(UTC).isoformat())
        until_units(server, new)
        time.sleep(0.05)
        land(weir, "a", number)
        server.unit(new).publish()
    assert ids(weir, "a") == [1, 2, 3]
