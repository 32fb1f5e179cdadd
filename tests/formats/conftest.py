import os
import shutil
from pathlib import Path

import pytest
from harness.weir import binary
from servers.either_store import minio, store  # noqa: F401

pytest.register_assert_rewrite("formats.loads", "formats.packets")


@pytest.fixture(scope="session", autouse=True)
def require_programs():
    assert os.access(binary(), os.X_OK)
    assert shutil.which("tshark"), "install tshark"


@pytest.fixture(scope="session")
def corpora():
    assert "WEIR_CORPORA" in os.environ, "set WEIR_CORPORA to the folder that holds parquet-testing and the others"
    return Path(os.environ["WEIR_CORPORA"]).resolve()
