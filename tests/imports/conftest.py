import pytest
from harness.web import Web

pytest.register_assert_rewrite("imports.drafts", "imports.trials", "kafka.topics")

from formats.conftest import corpora  # noqa: E402, F401
from kafka.conftest import kafka, registry, require_binary, topic, topics  # noqa: E402, F401
from servers.either_store import minio  # noqa: E402, F401


@pytest.fixture
def web():
    yield from Web().serving()
