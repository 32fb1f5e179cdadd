import os
import shutil
from pathlib import Path

import pytest
from harness.minio import Minio
from harness.weir import binary
from servers.stores import Bucket, Disk

pytest.register_assert_rewrite("formats.loads", "formats.packets")


@pytest.fixture(scope="session", autouse=True)
def require_programs():
    assert os.access(binary(), os.X_OK)
    assert shutil.which("tshark"), "install tshark"


@pytest.fixture(scope="session")
def corpora():
    assert "WEIR_CORPORA" in os.environ, "set WEIR_CORPORA to the folder that holds parquet-testing and the others"
    return Path(os.environ["WEIR_CORPORA"]).resolve()


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    yield from Minio(tmp_path_factory.mktemp("minio")).serving()


@pytest.fixture(params=["disk", "bucket"])
def store(request, weir):
    return Disk(weir) if request.param == "disk" else Bucket(weir, request.getfixturevalue("minio"))
