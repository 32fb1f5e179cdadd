import os

import pytest
from harness.kafka import Kafka
from harness.web import Web
from harness.weir import binary

pytest.register_assert_rewrite("imports.drafts", "imports.trials", "kafka.topics")

from formats.conftest import corpora  # noqa: E402, F401
from kafka.conftest import registry, topic, topics  # noqa: E402, F401
from servers.either_store import minio  # noqa: E402, F401


@pytest.fixture(scope="session", autouse=True)
def require_binary():
    assert os.access(binary(), os.X_OK)


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    yield from Kafka(tmp_path_factory.mktemp("kafka"), secure=True).serving()


@pytest.fixture
def web():
    yield from Web().serving()
