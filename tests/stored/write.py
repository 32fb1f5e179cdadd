"""Has WEIR_BIN write the fixtures that a folder lacks: `PYTHONPATH=tests python tests/stored/write.py v2`.

A fixture that has been released is never written again, since later releases must open it as it is. When a format
changes, write a new folder; the tests run on each. This needs what `make test-connectors` does.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import yaml
from connectors.pushed import COLUMNS, chain, csv_of, declare, into, send, start, until_rows, upload, uploads
from harness import kdb, mosquitto
from harness.kafka import Kafka
from harness.minio import eventually, free_port
from harness.postgres import PASSWORD, Postgres, program
from harness.weir import TOKEN, Weir, database, pipeline, table
from kafka.topics import Topic, events
from pyarrow import flight
from stored.frozen import FOLDER, HERE, MARKERS, READERS, TRADES, feed, land, tickerplant

FILES = {"readFiles": {"paths": ["in/*.csv"]}}, uploads()[1]
WATCH = {"readFiles": {"paths": ["in/*.csv"], "watch": True, "pollInterval": "50ms"}}, uploads()[1]
VALUES = {
    "boolean": "true",
    "guid": "00112233-4455-6677-8899-aabbccddeeff",
    "byte": "ff",
    "short": "-32767",
    "int": "2147483647",
    "long": "9007199254740993",
    "real": "1.5",
    "float": "0.1",
    "char": "c",
    "symbol": "BRK.B",
    "string": "é and ü",
    "timestamp": "1969-12-31T23:59:59.999999999Z",
    "month": "2026-03",
    "date": "2026-03-02",
    "datetime": "9999-12-31T23:59:59.999999Z",
    "timespan": "1D02:30:00.000000001",
    "minute": "23:59",
    "second": "23:59:59",
    "time": "23:59:59.999",
    "binary": "weir",
    "decimal(38,9)": "12345678901234567890.123456789",
    "list(long)": "1 2 3",
    "list(timestamp)": "2026-03-02T00:00:00.000000001Z",
}
fixtures = {}


def fixture(write):
    fixtures[write.__name__.removeprefix("write_")] = write
    return write


@fixture
def write_table(weir):
    """Each of twelve loads adds a row and replaces row 0. Maintenance runs before the last, which has a bad row."""
    kinds = {f"a_{'_'.join(re.findall('[a-z]+', kind))}": kind for kind in VALUES}
    rows = table("rows", {"id": "long", "at": "timestamp", "load": "long", **kinds}, timeColumn="at", sortBy=["id"])
    nodes = chain("rows", FILES[0], {"decodeCsv": {}}, into(upsertKey=["id"]))
    weir.declare(database(rows), pipeline(nodes, onBadRecord="reject"))
    for load in range(1, 13):
        lines = [
            ["id", "at", "load", *kinds],
            [0, "2026-03-01T00:00:00.123456789Z", load, *VALUES.values()],
            [load, f"2026-03-0{2 + load % 2}T00:00:00.{load:09}Z", load, *[""] * len(kinds)],
        ]
        if load == 12:
            lines.append(["thirteen", *lines[-1][1:]])
            weir.command("maintain", weir.manifest)
        weir.land(f"in/{load:02}.csv", "".join(",".join(map(str, line)) + "\n" for line in lines))
        weir.run()


@fixture
def write_log(weir):
    """Eight finished terms, of which the first has enough files for a segment; a skip; and ids 27 to 29 staged."""
    asked = chain("asked", {"readExpression": {"sql": "SELECT 7 AS id, 'x' AS note", "trigger": "api"}}, into("asked"))
    units = chain("rows", *WATCH, into(directWrite=True)), asked
    weir.declare(database(table("rows", COLUMNS), table("asked", COLUMNS)), pipeline(*units, checkpointInterval="50ms"))
    server, unit = start(weir)
    for term, ids in enumerate([range(20), *([number] for number in range(20, 27))]):
        for number in ids:
            land(weir, f"{number:02}", [number])
        unit.finish(key=f"run-{term}")
    land(weir, "bad", ["many"])
    # A skip lasts until the file's time changes, so it has the one that it will be unpacked with.
    os.utime(weir.folder / "in/bad.csv", (0, 0))
    unit.until("Failed")
    unit.repair("skip", path="bad.csv", key="repair")
    land(weir, "27", range(27, 30))
    unit.until_read(1, term=8)
    for key in ("first", "second"):
        weir.command("trigger", "ingest", "asked", "--key", key, server=server)
    server.unit("asked").publish()
    server.stop()


@fixture
def write_position(weir):
    """A stop within a file of 2,000 ids, some of which are published."""
    slow = {"map": {"python": "import time\ndef slow(rows):\n    time.sleep(0.1)\n    return rows\n"}}
    declare(weir, {"readFiles": {"paths": ["in/*.csv"], "chunkSize": 256}}, FILES[1], slow, into())
    land(weir, "0", range(2000))
    server, unit = start(weir)
    until_rows(unit, 100)
    server.stop()


@fixture
def write_operators(weir):
    """Each kind of state, after the first half of its input. `expected` is the `out` of a run over both halves."""
    nodes, columns = [], table("", TRADES)["columns"]
    for unit, branches in yaml.safe_load((HERE / "operators.yaml").read_text()).items():
        for reader in sorted(READERS[unit], key=lambda reader: reader != unit):
            nodes += chain(reader, {"readUpload": {"endpoint": reader}}, {"decodeCsv": {"columns": columns}})
        for name, (first, *rest) in branches.items():
            writer = {"encodeJson": {}}, {"writeFiles": {"path": f"out/{name}"}}
            nodes += chain(name, {"inputs": [f"{unit}-1"], **first}, *rest, *writer)
    weir.declare(pipeline(nodes))
    with scratch() as folder, Weir(folder) as uninterrupted:
        uninterrupted.declare(pipeline(nodes))
        server = uninterrupted.serve()
        feed(server, half=0)
        feed(server, half=1)
        shutil.copytree(folder / "out", weir.folder / "expected", ignore=shutil.ignore_patterns("_*"))
    server = weir.serve()
    feed(server, half=0)
    server.stop()


@fixture
def write_inbox(weir):
    """Ids 0 and 1 of the uploads have been read. Every other id was acknowledged just before a kill."""
    port, login = free_port(), {"secretRef": {"name": "login"}}
    weir.secret("login", username=mosquitto.USERNAME, password=mosquitto.PASSWORD)
    with scratch() as folder, serving(mosquitto.Mosquitto(folder / "broker")) as broker:
        units = {
            "rows": uploads(),
            "called": [{"readCallback": {"callback": "called", "port": port, **login}}],
            "heard": [{"readMqtt": {"broker": broker.url, "topic": "t", **login}}, {"decodeJson": {}}],
        }
        nodes = [chain(name, *nodes, into(name)) for name, nodes in units.items()]
        weir.declare(database(*(table(name, COLUMNS) for name in units)), pipeline(*nodes, checkpointInterval="1h"))
        server, unit = start(weir)
        send(server, [0, 1], key="read")
        unit.publish()
        send(server, [2, 3], key="unread")
        send(server, [4])

        rows = pa.table({"id": [0, 1], "note": ["x", "x"]})
        options = flight.FlightCallOptions(headers=[(b"authorization", f"Bearer {TOKEN}".encode())])
        with flight.connect(server.url.replace("http", "grpc")) as client:
            writer, _ = client.do_put(flight.FlightDescriptor.for_path("called"), rows.schema, options)
            writer.write_table(rows)
            writer.close()
        data = [kdb.Vector("j", [2, 3]), kdb.Vector("s", ["x", "x"])]
        kdb.Client(port, f"{mosquitto.USERNAME}:{mosquitto.PASSWORD}").call([kdb.Atom("s", "called"), data])

        server.unit("heard").until()
        broker.publish("t", [json.dumps({"id": 0, "note": "x"})])
        eventually(lambda: list(weir.data.rglob("*.mqtt")))
        server.kill()


@fixture
def write_parts(weir):
    """An unread upload of ids 0 to 19, a MiB each, so that a row lies across the end of each part."""
    declare(weir, *uploads(), into(), checkpointInterval="1h")
    server, _ = start(weir)
    status, answer = upload(server, csv_of(range(20), note="x" * 2**20))
    assert status == 200, answer
    server.kill()


@fixture
def write_offsets(weir):
    """Ids 0 to 2 have been read from one partition of a topic, and id 3 from the other."""
    with scratch() as folder, serving(Kafka(folder)) as broker:
        topic = Topic(broker, 2, name="read")
        topic.send(events([0, 1, 2]))
        topic.send(events([3]), partition=1)
        declare(weir, {"readKafka": topic.reader()}, {"decodeJson": {}}, into(), columns={"id": "long"})
        server, unit = start(weir)
        unit.publish()
        server.stop()


@fixture
def write_tickerplant(weir):
    """Ids 0 to 2 have been replayed. Ids 3 and 4 were two more messages, which were published and read as one."""
    with scratch() as folder, serving(tickerplant(folder)) as plant:
        (weir.folder / "logs").symlink_to(folder)
        reader = {"address": plant.address, "logDir": "logs", "symbols": ["A"]}
        declare(weir, {"readTickerplant": reader}, into(), columns={"id": "long"})
        server, unit = start(weir)
        unit.publish()
        plant.update("trade", (1, "A", 3))
        plant.update("trade", (1, "A", 4))
        plant.tick()
        until_rows(unit, 2)
        server.stop()
    (weir.folder / "logs").unlink()


@fixture
def write_stream(weir):
    """Three entries of two ids each, of which the pipeline `follow` has read two."""
    writer = pipeline(chain("rows", *WATCH, {"writeStream": {"stream": "ids", "table": "rows"}}))
    reader = pipeline(chain("rows", {"readStream": {"stream": "ids"}}, into()), name="follow")
    for entry in range(3):
        weir.declare(database(table("rows", COLUMNS)), writer, *[reader] * (entry < 2))
        land(weir, f"{entry}", [2 * entry, 2 * entry + 1])
        server = weir.serve()
        for name in ["ingest", "follow"][: 1 + (entry < 2)]:
            server.unit("rows", name).publish()
        server.stop()
    weir.declare(database(table("rows", COLUMNS)), writer, reader)


def leave_a_term_open(weir, *nodes):
    """Term 0 has ids 0 and 1. Term 1 is open, with 2 and 3 in a checkpoint."""
    weir.declare(pipeline(chain("rows", *uploads(), *nodes), checkpointInterval="50ms"))
    server, unit = start(weir)
    send(server, [0, 1])
    unit.publish()
    send(server, [2, 3])
    until_rows(unit, 2)
    server.stop()


@fixture
def write_files(weir):
    """The open term's file is staged in one folder, and published in the other."""
    staged = {"writeFiles": {"path": "staged", "directWrite": True}}
    leave_a_term_open(weir, {"encodeJson": {}}, staged, {"inputs": ["rows-2"], "writeFiles": {"path": "shown"}})


@fixture
def write_kafka(weir):
    """`topics.json` has each topic's keys and values. Ids 2 and 3 are in the outbox: a compacted topic wants keys."""
    with scratch() as folder, serving(Kafka(folder)) as broker:
        topics = [Topic(broker, 1, {"cleanup.policy": "compact"}, name) for name in ("rows", MARKERS)]
        nodes = chain("rows", *uploads(), {"encodeJson": {}}, {"writeKafka": topics[0].access(key="note")})
        weir.declare(pipeline(nodes, checkpointInterval="50ms"))
        server, unit = start(weir)
        send(server, [0, 1])
        unit.publish()
        upload(server, csv_of([2, 3], note=""))
        unit.until("Failed")
        server.kill()
        held = {it.name: [[m.key().decode(), m.value().decode()] for m in it.await_messages(1)] for it in topics}
    (weir.folder / "topics.json").write_text(json.dumps(held))


@fixture
def write_postgres(weir):
    """`dump.sql` has the table and its marker."""
    weir.secret("postgres", password=PASSWORD)
    with serving(Postgres()) as server:
        server.sql("CREATE TABLE rows (id bigint, note text)")
        leave_a_term_open(weir, {"writePostgres": {**server.access(), "table": "rows", "directWrite": True}})
        dump = subprocess.check_output([program("pg_dump"), "--inserts", "--no-owner", server.url()], text=True)
    statements = [line for line in dump.splitlines() if not line.startswith(("--", "\\", "SET ", "SELECT "))]
    (weir.folder / "dump.sql").write_text("\n".join(filter(None, statements)))


@fixture
def write_catalog(weir):
    """Ids 0 and 1, in a database with storage of its own."""
    declare(weir, *FILES, into(), storage={"url": "elsewhere"})
    land(weir, "0", [0, 1])
    weir.run()


@fixture
def write_deployed(weir):
    """A package that has read ids 0 and 1, of which the server's own manifest has nothing."""
    declare(weir, *uploads(), into())
    package = weir.manifest.rename(weir.folder / "package.yaml")
    weir.declare({**database(table("own", COLUMNS)), "metadata": {"name": "own"}})
    server = weir.serve()
    weir.command("deploy", package, "--wait", server=server)
    send(server, [0, 1])
    server.unit("rows").publish()
    server.stop()
    package.unlink()


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def serving(server):
    return contextmanager(server.serving)()


def anonymous(member):
    """A file's time is that of 1970, as old as any later release will find it. The servers' output is left out."""
    if not member.name.endswith(".log"):
        return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def main(version):
    (HERE / version).mkdir(exist_ok=True)
    for name, write in fixtures.items():
        if not (archive := HERE / version / f"{name}.tar.xz").exists():
            FOLDER.mkdir()
            try:
                with Weir(FOLDER) as weir:
                    write(weir)
                with tarfile.open(archive, "w:xz") as tar:
                    tar.add(FOLDER, ".", filter=anonymous)
            finally:
                shutil.rmtree(FOLDER)


if __name__ == "__main__":
    main(*sys.argv[1:])
