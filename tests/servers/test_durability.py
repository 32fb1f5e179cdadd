"""What a commit does to a disk. Watching its syncs needs `strace`."""

import json
import os
import re

from connectors import pushed
from harness.weir import csv_unit, database, pipeline, table
from servers.stuck import declare, log_folder, serve
from servers.ticks import TICKS, ids, ticks, ticks_table


def traced_run(weir, calls):
    """What a run does on the disk, a call to a line."""
    trace = weir.folder / "trace"
    weir.wrapper = ["strace", "-f", "--seccomp-bpf", "-y", "-e", f"trace=fsync,fdatasync,{calls}", "-o", str(trace)]
    weir.run()
    return trace.read_text()


def assert_synced_after(trace, call, within):
    """Each call of this kind, on a path that holds `within`, is followed by a sync of that path's folder."""
    calls = [it for it in re.finditer(rf'{call}\w*\(.*"([^"\n]+)"', trace) if within in it[1]]
    assert calls
    for found in calls:
        folder = re.escape(os.path.realpath(os.path.dirname(found[1])))
        assert re.search(rf"sync\(\d+<{folder}>", trace[found.end() :]), found[0]


def test_each_file_and_its_folder_are_synced(weir, disk):
    weir.land("in/a.csv", ticks([1, 2]))
    declare(weir, watch=False)

    trace = traced_run(weir, "/^mkdir")

    assert_synced_after(trace, "mkdir", f"{weir.data}/")
    # A draft's name ends in `#` and digits.
    synced = re.findall(r"sync\(\d+<([^>#]+)", trace)
    folders = ["units/default/ingest/ticks/log", "databases/db/ticks"]
    paths = [os.path.realpath(weir.data / folder / name) for folder in folders for name in disk.names(folder)]
    assert len(paths) >= 6
    for path in paths:
        assert path in synced and os.path.dirname(path) in synced[synced.index(path) :], path


def test_a_published_files_move_and_a_read_uploads_deletion_are_synced(weir):
    read, decode = pushed.uploads()
    write = {"writeFiles": {"path": str(weir.folder / "out"), "directWrite": True}}
    # This decoder cannot read the upload, which waits in the inbox for the run.
    unable = {"decodeCsv": {"columns": table("", {"note": "long"})["columns"]}}
    pushed.declare(weir, read, unable, write)
    server, _ = pushed.start(weir)
    pushed.send(server, [1], finish="true")
    server.kill()
    pushed.declare(weir, read, decode, write)
    # Making this would sync `out` too.
    (weir.folder / "out/_terms").mkdir(parents=True, exist_ok=True)

    trace = traced_run(weir, "/^rename,/^unlink")

    assert_synced_after(trace, "rename", f"{weir.folder}/out/0")
    assert_synced_after(trace, "unlink", "/items/")


def test_state_that_has_not_changed_is_not_stored_again(weir):
    def segments():
        return set(log_folder(weir).glob("segments/*.arrow"))

    weir.land("in/a.csv", ticks(range(100)))
    schema = {"name": "schema", "applySchema": {"columns": table("", TICKS)["columns"]}}
    unit = serve(weir, between=[schema, {"name": "once", "deduplicate": {"by": ["id"]}}])
    unit.publish()
    stored = segments()

    unit.publish()

    assert stored and segments() == stored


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
