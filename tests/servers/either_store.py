"""Fixtures that run a test on a disk, and again on a bucket."""

import pytest
from harness.minio import Minio
from servers.stores import Bucket, Disk


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    yield from Minio(tmp_path_factory.mktemp("minio")).serving()


@pytest.fixture(params=["disk", "bucket"])
def store(request, weir):
    return Disk(weir) if request.param == "disk" else Bucket(weir, request.getfixturevalue("minio"))
