"""A store that goes away costs time, and no rows."""

import pytest
from harness.minio import Minio, eventually
from harness.weir import csv_unit, database, pipeline
from servers.ticks import ids, ticks, ticks_table


@pytest.fixture
def minio(tmp_path):
    """Not the one that other tests share."""
    yield from Minio(tmp_path / "minio").serving()


def test_units_say_why_they_wait_and_carry_on_by_themselves(weir, minio, bucket):
    # One unit loses its input, with rows staged; the other loses its storage, with rows still arriving.
    pulled = csv_unit("pulled", readS3=bucket.reader("in/*.csv"))
    pushed = csv_unit("pushed", False, readFiles={"paths": ["in/*.csv"], "watch": True, "pollInterval": "50ms"})
    weir.declare(
        database(ticks_table("pulled"), ticks_table("pushed"), storage=bucket.spec),
        pipeline(pulled, pushed, storage=bucket.spec, checkpointInterval="50ms"),
    )
    bucket.upload("in/a.csv", ticks(range(100)))
    weir.land("in/a.csv", ticks(range(100)))
    server = weir.serve()
    units = [server.unit("pulled"), server.unit("pushed")]
    eventually(lambda: bucket.parquet_files("pulled") and bucket.parquet_files("pushed"))

    minio.stop()
    weir.land("in/b.csv", ticks(range(100, 200)))
    for unit in units:
        status = unit.until("Starting", saying="waiting to retry")
        assert f"s3://{bucket.name}" in status["message"] and not status["canRoll"]
    assert units[0].roll(key="run-1")[0] == 409
    assert server.request("/healthz")[0] == 200

    minio.start()
    bucket.upload("in/b.csv", ticks(range(100, 200)))
    for unit in units:
        term = unit.finish(key="run-1")
        assert (term["id"], term["filesProcessed"], term["rowsRead"], term["rowsWritten"]) == (0, 2, 200, 200)
        assert ids(weir, unit.name) == list(range(200))
    assert "Failed" not in server.output()


def test_a_server_can_start_before_its_store(weir, minio, bucket):
    bucket.upload("in/a.csv", ticks([1, 2]))
    weir.declare(
        database(ticks_table(), storage=bucket.spec),
        pipeline(csv_unit("ticks", readS3=bucket.reader("in/*.csv")), storage=bucket.spec),
    )
    minio.stop()
    unit = weir.serve().unit("ticks")
    assert "refused" in unit.until("Starting", saying=f"s3://{bucket.name}")["message"]

    minio.start()

    assert unit.finish(fromTermId=0)["rowsWritten"] == 2
    assert ids(weir) == [1, 2]
