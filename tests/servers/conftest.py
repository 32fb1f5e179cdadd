import os

import pytest
from harness.minio import Minio
from harness.weir import binary
from servers.stores import Bucket, Disk

pytest.register_assert_rewrite("servers.batches")


@pytest.fixture(scope="session", autouse=True)
def require_binary():
    assert os.access(binary(), os.X_OK)


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    yield from Minio(tmp_path_factory.mktemp("minio")).serving()


@pytest.fixture
def disk(weir):
    return Disk(weir)


@pytest.fixture
def bucket(weir, minio):
    return Bucket(weir, minio)


@pytest.fixture(params=["disk", "bucket"])
def store(request):
    return request.getfixturevalue(request.param)
