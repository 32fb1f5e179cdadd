import os
import shutil
import tempfile

import pytest
from harness.minio import Minio
from harness.weir import csv_unit, database, pipeline, table

pytest.register_assert_rewrite("orchestration.argo", "orchestration.scheduler")

from orchestration.scheduler import Airflow, settings  # noqa: E402


def pytest_configure(config):
    """Airflow reads its settings on import, and must not find the user's own."""
    home = tempfile.mkdtemp()
    config.add_cleanup(lambda: shutil.rmtree(home))
    for name in [name for name in os.environ if name.startswith("AIRFLOW") or name == "WEIR_TOKEN"]:
        del os.environ[name]
    os.environ.update(settings(home))


@pytest.fixture(scope="session")
def airflow(tmp_path_factory):
    return Airflow(tmp_path_factory.mktemp("airflow"))


@pytest.fixture
def minio(tmp_path_factory):
    yield from Minio(tmp_path_factory.mktemp("minio")).serving()


@pytest.fixture
def server(weir):
    """The pipeline `ingest`, whose units watch the folders of their names. `once` has finished, `broken` failed."""
    names = ["first", "second", "broken", "once"]
    readers = {name: {"paths": [f"{name}/*.csv"], "watch": name != "once", "pollInterval": "100ms"} for name in names}
    query = [
        {"name": "query", "readDatabase": {"database": "db", "sql": "SELECT id FROM first", "trigger": "api"}},
        {"name": "copy", "writeDatabase": {"database": "db", "table": "copies", "directWrite": True}},
    ]
    weir.land("once/a.csv", "id\n1\n")
    weir.land("broken/a.csv", "id\nseven\n")
    weir.declare(
        database(*(table(name, {"id": "long"}) for name in [*names, "copies"])),
        pipeline(*(csv_unit(name, readFiles=reader) for name, reader in readers.items()), query),
    )
    server = weir.serve()
    for name, phase in {"first": "Running", "second": "Running", "broken": "Failed", "once": "Finished"}.items():
        server.unit(name).until(phase)
    return server
