"""Two servers on the same data: the later one fences the earlier, however long that one sleeps."""

import signal
from random import Random

import pytest
from harness.minio import eventually
from servers.batches import UNITS, Batches
from servers.stuck import declare, live_files, logged
from servers.ticks import ids, ticks


def freeze_and_take_over(weir, batches, rolls):
    """Stops a server in the middle of a file, and wakes it when another has rolled so many times."""
    old = weir.serve()
    batches.land(100)
    batches.finish(old)
    batches.land(20_000)
    eventually(lambda: all(old.unit(name).term(1)["rowsRead"] for name in UNITS), interval=0.002)
    old.process.send_signal(signal.SIGSTOP)

    new = weir.serve()
    for _ in range(rolls):
        batches.land(50)
        batches.finish(new)
    old.process.send_signal(signal.SIGCONT)
    batches.land(50)
    for name in UNITS:
        old.unit(name).until("Failed", saying="another worker")
    return old, new


# After 15 rolls the entry that the sleeper would write next has been pruned, so its put succeeds.
@pytest.mark.parametrize("rolls", [1, 15])
def test_a_server_that_wakes_after_a_takeover_publishes_nothing(weir, store, rolls):
    batches = Batches(weir, store, Random(rolls))

    old, new = freeze_and_take_over(weir, batches, rolls)

    assert [old.unit(name).roll(key="too-late")[0] for name in UNITS] == [409, 409]
    batches.audit(new)
    assert "Failed" not in new.output()


def test_the_files_that_it_staged_on_waking_are_collected(weir, disk):
    batches = Batches(weir, disk, Random(1))
    for server in freeze_and_take_over(weir, batches, rolls=1):
        server.stop()

    batches.audit(weir.serve())

    assert batches.abandoned() == []


def test_the_files_that_a_worker_staged_before_it_was_retired_are_collected(weir, disk):
    weir.land("in/a.csv", ticks([1]))
    declare(weir, watch=False, spec={"replicas": 2})
    weir.run()
    folder = weir.data / f"databases/db/ticks/_data/{logged(weir)['logId']}-1"
    folder.mkdir(exist_ok=True)
    (folder / f"{0:012}-{99:012}.parquet").write_bytes(b"No checkpoint holds this.")

    weir.edit(replicas=1)
    weir.run()

    assert (disk.parquet_files("ticks"), ids(weir)) == (live_files(disk), [1])


def test_servers_that_start_together_leave_each_unit_to_one_of_them(weir, store):
    batches = Batches(weir, store, Random(2))
    for _ in range(5):
        batches.land(2000)
    servers = [weir.serve(), weir.serve()]
    for server in servers:
        eventually(lambda server=server: all(server.unit(name).status()["phase"] != "Starting" for name in UNITS))
    batches.land(2000)

    for name in UNITS:
        eventually(lambda name=name: sorted(s.unit(name).status()["phase"] for s in servers) == ["Failed", "Running"])
    for server in servers:
        server.stop()

    batches.audit(weir.serve())
