"""A disk that fills costs time, and no rows. Mounting the small disk needs root."""

import subprocess

import pytest
from harness.minio import eventually
from harness.weir import csv_unit, database, pipeline
from servers.ticks import ids, ticks, ticks_table

PAGE = 4096


@pytest.fixture
def leave_room(weir):
    """Puts the data folder on a tmpfs that only Weir sees, and gives a function that sets its free pages."""

    def inside(script):
        subprocess.run([*weir.wrapper, "sh", "-ec", script, weir.data], check=True)

    def leave_room(pages):
        inside(f'cat /dev/zero >> "$0/ballast" 2> /dev/null || truncate --size -{pages * PAGE} "$0/ballast"')

    weir.data.mkdir()
    script = 'mount -t tmpfs -o size=4m tmpfs "$0" && echo mounted && exec cat'
    holding = ["unshare", "--mount", "sh", "-c", script, weir.data]
    with subprocess.Popen(holding, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"mounted\n"
        weir.wrapper = ["nsenter", "--mount", "--target", str(holder.pid)]
        yield leave_room


def declare(weir, direct):
    unit = csv_unit("ticks", direct, readFiles={"paths": ["in/*.csv"], "watch": True, "pollInterval": "1h"})
    weir.declare(database(ticks_table()), pipeline(unit))


@pytest.mark.parametrize("direct", [True, False])
def test_whichever_write_of_a_roll_finds_no_room_nothing_is_lost(weir, leave_room, direct):
    declare(weir, direct)
    server = weir.serve()
    unit = server.unit("ticks")
    unit.finish(fromTermId=0)
    # Each file that a roll writes takes a page or two, so the turns fail at each of its writes.
    stalls = []
    for pages in range(16):
        path = weir.land(f"in/{pages}.csv", ticks(range(pages * 10, pages * 10 + 10)))
        leave_room(pages)
        unit.roll(fromTermId=pages + 1)
        eventually(lambda n=pages + 1: unit.status()["message"] or unit.term(n)["state"] == "finished", interval=0.01)
        stalls.append(unit.status())

        leave_room(256)
        term = unit.finish(fromTermId=pages + 1)
        assert (term["files"], term["rowsWritten"], term["tables"][0]["version"]) == ([path], 10, pages + 1)

    waits = [status for status in stalls if status["message"]]
    assert all(status["phase"] == "Starting" and "No space left" in status["message"] for status in waits), waits
    assert 6 <= len(waits) < len(stalls)
    assert ids(weir) == list(range(160))


def test_a_server_can_start_on_a_full_disk(weir, leave_room):
    declare(weir, direct=True)
    weir.land("in/a.csv", ticks([1, 2]))
    leave_room(0)
    unit = weir.serve().unit("ticks")
    assert str(weir.data) in unit.until("Starting", saying="No space left")["message"]

    leave_room(256)

    assert unit.finish(fromTermId=0)["rowsWritten"] == 2
    assert ids(weir) == [1, 2]
