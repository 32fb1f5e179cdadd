import os

import pytest
from harness.minio import Minio
from harness.weir import Weir, binary
from servers.stores import Bucket, Disk

# Every client is given its keys. Should one look further, it must not look on the network.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
pytest.register_assert_rewrite("servers.batches")


@pytest.fixture(scope="session", autouse=True)
def require_binary():
    assert os.access(binary(), os.X_OK)


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    server = Minio(tmp_path_factory.mktemp("minio"))
    try:
        yield server.start()
    finally:
        server.stop()


@pytest.fixture
def weir(tmp_path):
    with Weir(tmp_path) as weir:
        yield weir


@pytest.fixture
def disk(weir):
    return Disk(weir)


@pytest.fixture
def bucket(weir, minio):
    return Bucket(weir, minio)


@pytest.fixture(params=["disk", "bucket"])
def store(request):
    return request.getfixturevalue(request.param)
