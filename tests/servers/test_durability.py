"""What a commit does to a disk. Watching its syncs needs `strace`."""

import json
import os
import re

from harness.weir import csv_unit, database, pipeline
from servers.stuck import declare
from servers.ticks import ids, ticks, ticks_table


def test_each_file_and_its_folder_are_synced(weir, disk):
    weir.land("in/a.csv", ticks([1, 2]))
    declare(weir, watch=False)
    trace = weir.folder / "trace"
    weir.wrapper = ["strace", "-f", "--seccomp-bpf", "-y", "-e", "trace=fsync,fdatasync", "-o", str(trace)]

    weir.run()

    # A draft's name ends in `#` and digits.
    synced = re.findall(r"sync\(\d+<([^>#]+)", trace.read_text())
    folders = ["units/default/ingest/ticks/log", "databases/db/ticks"]
    paths = [os.path.realpath(weir.data / folder / name) for folder in folders for name in disk.names(folder)]
    assert len(paths) >= 6
    for path in paths:
        assert path in synced and os.path.dirname(path) in synced[synced.index(path) :], path


def test_old_commits_are_cleared_by_maintenance_and_not_by_a_commit(weir):
    def publish(number):
        weir.land(f"in/{number}.csv", ticks([number]))
        unit.publish()

    nodes = csv_unit("ticks", readFiles={"paths": ["in/*.csv"], "watch": True, "pollInterval": "1h"})
    weir.declare(database(ticks_table(), maintenance={"interval": "1h", "keepReplaced": "1ms"}), pipeline(nodes))
    unit, folder = weir.serve().unit("ticks"), weir.data / "databases/db/ticks"
    for number in range(49):
        publish(number)
    old = list(folder.glob("_delta_log/*.json"))
    for path in old:
        os.utime(path, (0, 0))

    # The 50th version has a checkpoint, after which the others are not needed.
    publish(49)
    unit.server.stop()
    weir.command("maintain", weir.manifest)
    assert all(path.exists() for path in old)

    (progress,) = (path for path in folder.rglob("*.json") if "logClearedAt" in path.read_text())
    progress.write_text(json.dumps(json.loads(progress.read_text()) | {"logClearedAt": 0}))
    weir.command("maintain", weir.manifest)
    assert (old[0].exists(), ids(weir)) == (False, list(range(50)))
