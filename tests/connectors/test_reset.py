"""Writers outside a database follow a discard and a reset."""

import json
import shutil

import pyarrow.parquet as pq
from connectors.postgres_server import postgres, server
from connectors.pushed import chain, into
from harness.weir import database, pipeline, table
from servers.stuck import until_logged
from servers.ticks import ids

__all__ = ["postgres", "server"]

IDS = {"id": "long"}


def source(writer):
    reader = {"readFiles": {"paths": ["in/*"], "watch": True, "pollInterval": "20ms"}}
    return chain("feed", reader, {"decodeCsv": {"columns": table("", IDS)["columns"]}}, writer)


def discard_and_reset(weir, *resources):
    """Publishes 1, discards 2, and after a reset publishes both."""
    weir.land("in/1.csv", "id\n1\n")
    weir.declare(*resources)
    unit = weir.serve().unit("feed")
    unit.publish()
    weir.land("in/2.csv", "id\n2\n")
    until_logged(weir, 1, "feed")
    unit.repair("discard")
    assert unit.publish()["rowsWritten"] == 0
    unit.repair("reset")
    unit.publish()
    return unit


def lose_the_log_and_reset(weir, unit):
    unit.server.kill()
    shutil.rmtree(weir.data / "units/default/ingest/feed")
    unit = weir.serve().unit("feed")
    assert "`reset`" in unit.until("Failed")["message"]
    unit.repair("reset")
    return unit


def ingest(writer):
    return pipeline(source(writer), checkpointInterval="10ms")


def test_postgres(weir, postgres):
    postgres.sql("CREATE TABLE t (id bigint)")
    unit = discard_and_reset(weir, ingest({"writePostgres": {**postgres.access(), "table": "t", "directWrite": True}}))
    assert postgres.sql("SELECT id FROM t ORDER BY id") == [(1,), (1,), (2,)]
    assert list((weir.data / "units").rglob("*.csv")) == []

    lose_the_log_and_reset(weir, unit).publish()

    assert postgres.sql("SELECT id, count(*) FROM t GROUP BY id ORDER BY id") == [(1, 3), (2, 2)]


def in_folder(out):
    """The ids in the published files, all of which are in a term's manifest."""
    names = sorted(path.name for path in out.glob("*.parquet"))
    listed = sorted(it["name"] for path in out.glob("_terms/*") for it in json.loads(path.read_text())["files"])
    assert (listed, list(out.rglob("*-staged"))) == (names, [])
    return sorted(it for name in names for it in pq.read_table(out / name)["id"].to_pylist())


def test_files_and_a_folder_whose_term_numbers_would_be_used_again(weir):
    first, second = weir.folder / "first", weir.folder / "second"
    unit = discard_and_reset(weir, ingest({"writeFiles": {"path": str(first), "directWrite": True}}))
    assert in_folder(first) == [1, 1, 2]

    unit = lose_the_log_and_reset(weir, unit)
    unit.until("Failed", saying="another folder")
    unit.server.kill()
    weir.declare(ingest({"writeFiles": {"path": str(second)}}))
    weir.serve().unit("feed").publish()

    assert (in_folder(first), in_folder(second)) == ([1, 1, 2], [1, 2])


def test_a_stream_and_its_reader(weir):
    sink = pipeline(chain("rows", {"readStream": {"stream": "s"}}, into()), name="sink")
    writer = {"writeStream": {"stream": "s", "directWrite": True}}
    reader = discard_and_reset(weir, database(table("rows", IDS)), ingest(writer), sink).server.unit("rows", "sink")
    reader.publish()
    assert ids(weir, "rows") == [1, 1, 2]

    assert "cannot start at a time" in reader.repair("reset", "Refused", time="2026-03-02T00:00:00Z")
    reader.repair("reset")

    reader.publish()
    assert ids(weir, "rows") == [1, 1, 1, 1, 2, 2]
