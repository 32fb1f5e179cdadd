"""Tables and unit logs on Azure and Google."""

import time
from itertools import pairwise
from random import Random

import pytest
from connectors.clouds import Clouds
from formats.loads import SEED
from harness.weir import csv_unit, database, pipeline
from servers.batches import UNITS, Batches
from servers.ticks import ids, ticks, ticks_table


@pytest.fixture(scope="module")
def clouds(tmp_path_factory):
    yield from Clouds(tmp_path_factory).serving()


@pytest.fixture(params=["azure", "gcs"])
def store(request, weir, clouds):
    return clouds.store(request.param, weir)


def test_rows_are_there_exactly_once_after_rolls_and_kills(weir, store):
    random = Random(SEED)
    batches = Batches(weir, store, random)
    for _ in range(4):
        server = weir.serve()
        for name in UNITS:
            server.unit(name).until("Running")
        batches.land(2000)
        batches.land(10)
        name = random.choice(UNITS)
        batches.roll(server, name, batches.key(name))
        time.sleep(random.random() * 0.1)
        server.kill()
        assert "Failed" not in server.output()

    batches.audit(weir.serve())

    assert batches.abandoned() == []


def test_the_log_is_read_rightly_past_its_checkpoints(weir, store):
    """Azurite lists a folder from its start, whatever offset it is given."""
    tables = database(ticks_table(), storage=store.spec)
    tables["spec"]["maintenance"] = {"interval": "1h", "keepReplaced": "1ms"}
    weir.declare(tables, pipeline(csv_unit("ticks", readFiles={"paths": ["in/*.csv"], "watch": True})))
    for start, end in pairwise([0, 10, 20, 21]):
        server = weir.serve()
        for number in range(start, end):
            weir.land(f"in/{number}.csv", ticks([number]))
            server.unit("ticks").finish(fromTermId=number)
        server.stop()
        weir.command("maintain", weir.manifest)
        assert ids(weir) == list(range(end))

    assert sum("checkpoint.parquet" in name for name in store.names("databases/db/ticks/_delta_log")) == 2
    held = store.delta("ticks").get_add_actions()
    assert sum(held["num_records"].to_pylist()) == 21
    assert store.parquet_files("ticks") == set(held["path"].to_pylist())


@pytest.mark.parametrize("holds", ["logs", "tables"])
def test_a_store_that_ignores_put_if_absent_is_refused(weir, clouds, holds):
    store = clouds.store("gcs", weir)
    clouds.gcs.careless.add(store.name)
    storage = {holds: store.spec}
    weir.declare(
        database(ticks_table(), storage=storage.get("tables")),
        pipeline(csv_unit("ticks", readFiles={"paths": [weir.land("a.csv", ticks([1]))]}), storage=storage.get("logs")),
    )

    assert f"{store.url} ignores put-if-absent" in weir.run(status=1).stderr
    assert list(store.objects) == ["store/.weir-probe"]
