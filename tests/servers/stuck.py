"""A unit that reads `in/*.csv` into `ticks`, and ways to get it stuck."""

import json

from harness.minio import eventually
from harness.weir import csv_unit, database, pipeline
from servers.ticks import ticks, ticks_table

# Enough pieces for a checkpoint to fall among them.
LONG = range(1000, 7000)
# With no poll after the first, files are found by a roll, and are read while its term drains.
UNPOLLED = {"pollInterval": "1h"}


def declare(weir, direct=True, between=(), spec=None, **reader):
    options = {"paths": ["in/*.csv"], "watch": True, "pollInterval": "20ms", "chunkSize": "1Ki"} | reader
    *reading, writer = csv_unit("ticks", direct, readFiles=options)
    spec = {"checkpointInterval": "1ms"} | (spec or {})
    weir.declare(database(ticks_table()), pipeline([*reading, *between, writer], **spec))


def serve(weir, *args, **options):
    declare(weir, *args, **options)
    return weir.serve().unit("ticks")


def restart(weir, unit):
    unit.server.kill()
    return weir.serve().unit(unit.name)


def log_folder(weir, unit="ticks"):
    return weir.data / "units/default/ingest" / unit


def logged(weir, unit="ticks"):
    """The state in the unit's newest entry."""
    entries = eventually(lambda: list(log_folder(weir, unit).glob("log/0*.json")), interval=0.01)
    return json.loads(max(entries).read_text())["data"]["state"]


def until_logged(weir, files, unit="ticks"):
    """Waits for a checkpoint to hold this many whole files of the open term."""
    eventually(lambda: logged(weir, unit)["term"]["filesProcessed"] == files, interval=0.01)


def land_poisoned(weir, name="b.csv"):
    return weir.land(f"in/{name}", ticks(LONG, bad=LONG[-1:]))


def until_half_read(weir, unit, name="b.csv"):
    """Waits for the unit to fail in the file, with a checkpoint inside it."""

    def is_stuck():
        unit.until("Failed", saying=name, interval=0.01)
        if name in json.dumps(logged(weir)["position"]):
            return True
        # Any repair has the unit try again at once, without its growing pause.
        unit.repair("skip", "Refused", path="none")

    eventually(is_stuck)


def until_finished(unit, number):
    eventually(lambda: unit.term(number, wait="5s")["state"] == "finished")
    return unit.term(number)


def live_files(disk, table="ticks"):
    return {uri.split(f"/{table}/", 1)[1] for uri in disk.delta(table).file_uris()}
