import os

import pytest
from harness.weir import Weir

pytest.register_assert_rewrite("connectors.conformance")

# Every client is given its keys. Should one look further, it must not look on the network.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


@pytest.fixture
def weir(tmp_path):
    with Weir(tmp_path) as weir:
        yield weir
