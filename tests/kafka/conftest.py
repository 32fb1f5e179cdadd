import os

import pytest
from harness.kafka import Kafka
from harness.registry import Registry
from harness.weir import binary

pytest.register_assert_rewrite("kafka.feeds", "kafka.load", "kafka.topics", "servers.batches")

from kafka.topics import Topic  # noqa: E402


@pytest.fixture(scope="session", autouse=True)
def require_binary():
    assert os.access(binary(), os.X_OK)


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    """The one broker. A test that stops it leaves it running again."""
    yield from Kafka(tmp_path_factory.mktemp("kafka"), secure=True).serving()


@pytest.fixture
def topics(kafka):
    """Makes topics. They are deleted afterwards, which keeps the broker's restarts quick."""
    made = []

    def make(partitions=1, config=None):
        made.append(Topic(kafka, partitions, config))
        return made[-1]

    yield make
    if kafka.process.poll() is not None:
        kafka.start()
    for topic in made:
        topic.delete()


@pytest.fixture
def topic(topics):
    return topics()


@pytest.fixture
def registry():
    yield from Registry().serving()
