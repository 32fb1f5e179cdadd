import pytest
from harness.weir import Weir
from queries.shop import open_shop
from servers.conftest import bucket, disk, minio, require_binary, store  # noqa: F401


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """A server that tests share, and so must not change."""
    with Weir(tmp_path_factory.mktemp("shop")) as shared:
        yield open_shop(shared)
