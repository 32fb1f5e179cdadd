"""When the files of `writeFiles` show, and that each row is in one of them."""

import io
import json
import shutil
import time
from random import Random

import pyarrow.parquet as pq
import pytest
from connectors.clouds import Clouds
from formats.loads import SEED
from harness.minio import eventually
from harness.weir import pipeline, table
from servers.ticks import TICKS, ticks

KINDS = ["disk", "s3", "azure", "gcs"]


@pytest.fixture(scope="module")
def clouds(tmp_path_factory):
    yield from Clouds(tmp_path_factory).serving()


@pytest.fixture
def store(request, weir, clouds):
    return clouds.store(getattr(request, "param", "disk"), weir)


def declare(weir, store, direct=False, watch=True, **spec):
    nodes = [
        {"name": "ticks", "readFiles": {"paths": ["in/*"], "watch": watch, "pollInterval": "20ms", "chunkSize": "4Ki"}},
        {"name": "decode", "decodeCsv": {"columns": table("", TICKS)["columns"]}},
        {
            "name": "write",
            "writeFiles": {"path": f"{store.url}/out", "directWrite": direct, **getattr(store, "access", {})},
        },
    ]
    weir.declare(pipeline(nodes, checkpointInterval="10ms", **spec))


def published(store):
    return [name for name in store.names("out") if not name.startswith("_")]


def ids_in(store, name):
    return pq.read_table(io.BytesIO(store.read(f"out/{name}")))["id"].to_pylist()


def manifest(store, term):
    return json.loads(store.read(f"out/_terms/{term:010}.json"))


def term_ids(store, term):
    """Checks a term's manifest against the folder."""
    names = [name for name in published(store) if name.startswith(f"{term:010}-")]
    ids = {name: ids_in(store, name) for name in names}
    files = [{"name": name, "rows": len(ids[name]), "bytes": len(store.read(f"out/{name}"))} for name in names]
    found = manifest(store, term)
    found["files"].sort(key=lambda file: file["name"])
    assert found == {"format": 1, "term": term, "files": files}
    return sorted(n for some in ids.values() for n in some)


def test_files_show_at_each_checkpoint_and_may_be_taken_away(weir, store):
    declare(weir, store)
    unit = weir.serve().unit("ticks")
    weir.land("in/a", ticks([1, 2]))
    (first,) = eventually(lambda: published(store))
    assert ids_in(store, first) == [1, 2] and store.names("out/_terms") == []
    store.delete(f"out/{first}")
    weir.land("in/b", ticks([3]))

    assert [unit.finish(fromTermId=term)["rowsWritten"] for term in (0, 1)] == [3, 0]

    (second,) = published(store)
    assert [(file["name"], file["rows"]) for file in manifest(store, 0)["files"]] == [(first, 2), (second, 1)]
    assert manifest(store, 1) == {"format": 1, "term": 1, "files": []}


def test_direct_write_shows_nothing_until_the_roll(weir, store):
    declare(weir, store, direct=True)
    server = weir.serve()
    weir.land("in/a", ticks(range(10)))
    server.unit("ticks").until_read(1)
    server.stop()
    assert store.names("out/_weir/staged") and [name for name in store.names("out") if name.endswith(".parquet")] == []

    weir.serve().unit("ticks").finish(fromTermId=0)

    assert term_ids(store, 0) == list(range(10))


@pytest.mark.parametrize("store", ["disk", "azure"], indirect=True)
def test_a_folder_belongs_to_one_log(weir, store):
    weir.land("in/a", ticks([1]))
    declare(weir, store, watch=False)
    weir.run()
    before = store.names("out")

    declare(weir, store, watch=False, name="other")
    assert "has files from another unit" in weir.run(status=1).stderr
    shutil.rmtree(weir.data / "units")
    declare(weir, store, watch=False)
    assert "has files from another unit" in weir.run(status=1).stderr
    assert store.names("out") == before

    for name in before:
        store.delete(f"out/{name}")
    weir.run()
    assert term_ids(store, 0) == [1]


@pytest.mark.parametrize("store", KINDS[1:], indirect=True)
def test_a_move_that_got_as_far_as_its_copy_is_completed(weir, store):
    declare(weir, store, direct=True)
    server = weir.serve()
    weir.land("in/a", ticks([1, 2]))
    server.unit("ticks").until_read(1)
    server.stop()
    (staged,) = store.names("out/_weir/staged")
    name = f"0000000000-{staged.partition('/')[2].partition('.')[0]}-0.parquet"
    store.write(f"out/{name}", store.read(f"out/_weir/staged/{staged}"))

    weir.serve().unit("ticks").finish(fromTermId=0)

    assert (published(store), term_ids(store, 0), store.names("out/_weir")) == ([name], [1, 2], ["owner"])


@pytest.mark.parametrize("direct", [False, True])
@pytest.mark.parametrize("store", KINDS, indirect=True)
def test_each_row_is_in_one_file_through_kills_and_changes_of_replicas(weir, store, direct):
    random, landed, term = Random(SEED), {}, 0
    for turn in range(12 if store.spec is None else 4):
        declare(weir, store, direct, replicas=random.randint(1, 3))
        server = weir.serve()
        unit = server.unit("ticks")
        term = unit.until("Running", interval=0.005)["currentTermId"]
        before = store.names("out")
        for part in range(4):
            ids = range(len(landed) * 500, (len(landed) + 1) * 500)
            landed[weir.land(f"in/{turn}-{part}", ticks(ids))] = ids
        if random.random() < 0.7:
            unit.roll(fromTermId=term)
        # The kill comes soon after a file is staged or moved.
        eventually(lambda before=before: store.names("out") != before, interval=0.001)
        time.sleep(random.random() ** 2 * 0.05)
        server.kill()
        assert "Failed" not in server.output()

    unit = weir.serve().unit("ticks")
    last = unit.finish(key="last")["id"]

    terms = [term_ids(store, term) for term in range(last + 1)]
    assert terms == [sorted(n for path in unit.term(term)["files"] for n in landed[path]) for term in range(last + 1)]
    assert sorted(n for ids in terms for n in ids) == list(range(len(landed) * 500))
    assert len(published(store)) == sum(len(manifest(store, term)["files"]) for term in range(last + 1))
    assert store.names("out/_weir") == ["owner"]
