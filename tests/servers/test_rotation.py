"""A changed Secret takes effect by itself, in units that are running without trouble."""

from harness.minio import eventually
from harness.weir import csv_unit, database, pipeline
from servers.stores import KEYS
from servers.stuck import logged
from servers.ticks import ids, ticks, ticks_table

WRONG = KEYS | {"AWS_SECRET_ACCESS_KEY": "hunter2hunter2"}


def test_a_unit_takes_a_checkpoint_and_connects_with_the_new_keys(weir, bucket):
    bucket.upload("in/a.csv", ticks([1]))
    nodes = csv_unit("ticks", readS3=bucket.reader("in/*.csv"))
    weir.declare(database(ticks_table()), pipeline(nodes, checkpointInterval="1h"))
    unit = weir.serve().unit("ticks")
    unit.until_read(1)
    assert logged(weir)["term"]["filesProcessed"] == 0

    # The old keys still work, so only new connections can fail.
    weir.secret("minio", **WRONG)
    unit.until("Failed", saying="SignatureDoesNotMatch")
    assert logged(weir)["term"]["filesProcessed"] == 1
    weir.secret("minio", **KEYS)

    bucket.upload("in/b.csv", ticks([2]))
    assert (unit.publish()["id"], ids(weir)) == (0, [1, 2])
    assert "hunter2" not in unit.server.output()


def test_a_database_opens_again(weir, bucket):
    weir.declare(database(ticks_table(), storage=bucket.spec))
    server = weir.serve()

    def answers():
        return server.request("/servicegateway/sql", {"query": "SELECT count(*) FROM ticks"})[0] == 200

    eventually(answers)
    weir.secret("minio", **WRONG)
    eventually(lambda: "SignatureDoesNotMatch" in server.output())
    weir.secret("minio", **KEYS)
    eventually(answers)
