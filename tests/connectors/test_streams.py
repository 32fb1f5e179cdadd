"""`writeStream` and `readStream`."""

import csv
import io
import shutil
import subprocess

import pytest
from connectors.pushed import COLUMNS, chain, ids, into, roll, send, start, until_rows, upload, uploads
from harness.minio import eventually
from harness.weir import binary, database, pipeline, table
from servers.samples import CELLS, ROWS, TYPES, queried
from servers.stores import Disk

OFTEN = {"checkpointInterval": "100ms"}


def source(name="in", **options):
    return chain(name, *uploads(name), {"writeStream": {"stream": "s", **options}})


def sink(name="rows", **options):
    return chain(name, {"readStream": {"stream": "s", **options}}, into(name))


def entries(weir):
    return len([name for name in Disk(weir).names("streams/s/log") if name.endswith(".json")])


def append(weir, server, numbers, endpoint="in"):
    before = entries(weir)
    send(server, numbers, endpoint=endpoint)
    eventually(lambda: entries(weir) == before + 1, interval=0.01)


def test_readers_follow_in_order_by_table_and_from_an_index(weir):
    sinks = {"rows": {}, "only-a": {"table": "a"}, "later": {"replayIndex": 2}, "never": {"replayIndex": 99}}
    units = [sink(name, **options) for name, options in sinks.items()]
    columns = table("", COLUMNS)["columns"]
    units.append(chain("shown", {"readStream": {"stream": "s", "columns": columns[:1]}}, {"writeConsole": {}}))
    writers = pipeline(source("a", table="a"), source("b", table="b"), source(), name="writers", **OFTEN)
    weir.declare(database(*(table(name, COLUMNS) for name in sinks)), writers, pipeline(*units, **OFTEN))
    server, _ = start(weir)
    for endpoint, numbers in ("a", [9, 8]), ("b", [7]), ("in", [6, 1]), ("a", [2]):
        append(weir, server, numbers, endpoint)

    for name in [*sinks, "shown"]:
        roll(server.unit(name))

    assert [ids(weir, name) for name in sinks] == [[1, 2, 6, 7, 8, 9], [2, 8, 9], [1, 2, 6], []]
    shown = [line for line in server.output().splitlines() if line.startswith('{"id"')]
    assert shown == [f'{{"id":{number}}}' for number in (9, 8, 7, 6, 1, 2)]


def test_a_direct_write_is_one_entry_when_it_is_rolled(weir):
    weir.declare(database(table("rows", COLUMNS)), pipeline(source(directWrite=True), sink(), **OFTEN))
    server, writer = start(weir, "in")
    for count in 1, 2, 3:
        send(server, [count], endpoint="in")
        until_rows(writer, count)
    server.kill()
    server, reader = start(weir)
    assert roll(reader)["rowsRead"] == entries(weir) == 0

    roll(server.unit("in"))

    assert (entries(weir), roll(reader)["rowsRead"], ids(weir)) == (1, 3, [1, 2, 3])


def test_every_type_passes_unchanged(weir):
    text, flat = io.StringIO(), table("rows", TYPES)
    csv.writer(text).writerows([TYPES, *([n, *(it for it, _ in cells.values())] for n, cells in enumerate(CELLS))])
    nodes = uploads()[0], {"decodeCsv": {"columns": flat["columns"]}}, {"writeStream": {"stream": "s"}}
    weir.declare(database(flat), pipeline(chain("in", *nodes), sink()))
    server, reader = start(weir)
    assert upload(server, text.getvalue().encode())[0] == 200
    roll(server.unit("in"))
    roll(reader)
    assert queried(weir, "rows") == ROWS


def test_a_column_that_the_stream_lacks_is_named(weir):
    weir.declare(database(table("rows", {"price": "float"})), pipeline(source(), sink(), **OFTEN))
    server, reader = start(weir)
    send(server, [1], endpoint="in")
    reader.until("Failed", saying="`price`")


@pytest.mark.parametrize("running", [True, False])
def test_a_deleted_stream_stops_its_readers_and_writers(weir, running):
    weir.declare(database(table("rows", COLUMNS)), pipeline(source(), sink(), **OFTEN))
    server, reader = start(weir)
    append(weir, server, [1])
    roll(server.unit("in"))
    roll(reader)
    if not running:
        server.stop()

    (weir.data / "streams/s").rename(weir.folder / "kept")
    server = server if running else weir.serve()
    send(server, [2], endpoint="in")

    for name in "rows", "in":
        server.unit(name).until("Failed", saying="deleted")
    server.stop()
    shutil.copytree(weir.folder / "kept", weir.data / "streams/s", dirs_exist_ok=True)
    server, reader = start(weir)
    roll(server.unit("in"))
    roll(reader)
    assert ids(weir) == [1, 2]


def test_a_teardown_with_data_removes_the_streams_that_it_writes(weir):
    packages = {"writers": [pipeline(source(), name="writers", **OFTEN)]}
    packages["readers"] = [database(table("rows", COLUMNS)), pipeline(sink(), **OFTEN)]
    for name, resources in packages.items():
        for resource in resources:
            resource["metadata"]["labels"] = {"weir.dev/package": name}
    weir.declare(*packages["readers"], *packages["writers"])
    server, _ = start(weir)
    append(weir, server, [1])
    send(server, [2], endpoint="in", key="k")
    roll(server.unit("in", "writers"))

    def teardown(package):
        subprocess.run([binary(), "teardown", package, "--rm-data", "--server", server.url], env=weir.env, check=True)

    teardown("readers")
    assert entries(weir) == 2
    teardown("writers")
    assert Disk(weir).names("streams") == Disk(weir).names("inboxes") == []
