"""Something else changes a table or an input file at the worst moment."""

import pytest
from connectors.pushed import chain, into
from harness.minio import eventually
from harness.weir import database, pipeline, table
from servers.gate import Gate
from servers.ticks import ids, ticks, ticks_table

NUMBERS = table("ticks", {"id": "long"})


@pytest.fixture
def gate(minio):
    yield from Gate(minio).serving()


def is_commit(request):
    return request.method == "PUT" and "/_delta_log/" in request.route


@pytest.mark.parametrize("first", ["compaction", "overwrite"])
def test_an_overwrite_and_a_compaction_of_one_partition_leave_only_the_new_rows(weir, bucket, gate, first):
    nodes = chain("ticks", {"readFiles": {"paths": ["in/*"]}}, {"decodeCsv": {}})
    nodes.append({"name": "write", **into("ticks", directWrite=True, overwrite=True)})
    storage = bucket.spec | {"endpoint": gate.endpoint}
    weir.declare(database(ticks_table() | {"sortBy": ["id"]}, storage=storage), pipeline(nodes))
    weir.land("in/a.csv", ticks([4, 2]))
    weir.run()
    weir.land("in/b.csv", ticks([6]))
    steps = {"compaction": lambda: weir.command("maintain", weir.manifest), "overwrite": weir.run}

    # The one has worked out what to remove, and is about to commit, when the other does.
    gate.before(is_commit, steps.pop(first))
    steps.popitem()[1]()

    operations = [commit["operation"] for commit in bucket.delta("ticks").history()]
    assert not gate.holds and (first != "compaction" or operations[:2] == ["WRITE", "OPTIMIZE"])
    assert ids(weir) == [6]


def padded(number, rows):
    return "id,padding\n" + f"{number},{'x' * 1000}\n" * rows


def counts(weir):
    return weir.query("SELECT id, count(*) AS n FROM ticks GROUP BY id")


def test_an_object_that_is_replaced_between_two_of_its_ranges_is_not_read_as_a_mixture(weir, bucket, gate):
    def start_of(request):
        return request.headers.get("range", "").removeprefix("bytes=").partition("-")[0]

    def replace():
        eventually(lambda: "0" in map(start_of, gate.requests), interval=0.01)
        bucket.upload("a.csv", padded(2, 5000))

    bucket.upload("a.csv", padded(1, 5000))
    read = {"readS3": bucket.reader("a.csv", endpoint=gate.endpoint, watch=False)}
    nodes = chain("ticks", read, {"decodeCsv": {}}, into("ticks"))
    weir.declare(database(NUMBERS), pipeline(nodes, checkpointInterval="1h"))
    gate.before(lambda request: start_of(request) == str(4 << 20), replace)

    weir.serve().unit("ticks").until("Finished")

    assert counts(weir) == [{"id": 2, "n": 5000}]


REWRITE = """
def rewrite(rows):
    with open("new.txt") as new, open("a.csv", "r+") as old:
        old.write(new.read())
"""


def test_a_file_that_is_rewritten_in_place_while_it_is_read_is_not_read_as_a_mixture(weir):
    # Its first row has it rewritten, and it is too long for the reader to have got to its end by then.
    weir.land("a.csv", padded(1, 3000).replace("1", "0", 1))
    weir.land("new.txt", padded(2, 3000))
    read = {"readFiles": {"paths": ["a.csv"], "chunkSize": "4Ki"}}, {"decodeCsv": {"columns": NUMBERS["columns"]}}
    nodes = chain("ticks", *read, into("ticks"))
    first = {"inputs": ["ticks-1"], "filter": {"where": "id = 0"}}
    nodes += chain("first", first, {"apply": {"python": REWRITE}}, into("ticks"))
    weir.declare(database(NUMBERS), pipeline(nodes, checkpointInterval="1h"))

    weir.serve().unit("ticks").until("Finished")

    assert counts(weir) == [{"id": 2, "n": 3000}]
