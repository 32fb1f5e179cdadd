"""Steady traffic whose every message is accounted for, whatever happens to the broker."""

import json
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from random import Random

from confluent_kafka import KafkaException
from kafka.feeds import relay

TYPES = {"id": "long", "sym": "symbol", "part": "int", "place": "long"}


def copy_and_store(source, target, database, table):
    """The nodes that put a topic in a table, a term at a time, and in another topic."""
    reader = source.reader(metadata={"part": "partition", "place": "offset"})
    store = {"database": database, "table": table, "directWrite": True}
    return [
        *relay(reader, target.access(key="sym"), TYPES),
        {"name": "store", "inputs": ["schema"], "writeDatabase": store},
    ]


class Sender:
    """Inside a `with` block, `run` sends until `stopping` is set."""

    def __enter__(self):
        self.stopping = threading.Event()
        self.pool = ThreadPoolExecutor(1)
        self.sending = self.pool.submit(self.run)
        return self

    def __exit__(self, *_):
        self.stopping.set()
        self.pool.shutdown()
        self.sending.result()


class Load(Sender):
    """Inside a `with` block, sends transactions, some aborted, with plain messages and tombstones in their midst."""

    def __init__(self, topic, seed, pause=0.05):
        self.topic, self.random, self.pause = topic, Random(seed), pause
        self.numbers = count()
        # The ids that must be read, in the order in which they were acknowledged. Each has a key of its own.
        self.kept = []
        # The ids that share a few keys, so that compaction may remove them first.
        self.passing = set()
        self.aborted = set()
        self.errors = []

    def produce(self, producer, most, key=None):
        ids = [next(self.numbers) for _ in range(self.random.randint(1, most))]
        for number in ids:
            value = json.dumps({"id": number, "sym": f"S{number % 10}"})
            partition = self.random.randrange(self.topic.partitions)
            producer.produce(self.topic.name, value, key or str(number), partition, on_delivery=self.delivered)
        return ids

    def delivered(self, error, _):
        self.errors += [error] if error else []

    def run(self):
        plain, transactional = self.topic.producer(), self.topic.transactional()
        while not self.stopping.wait(self.pause):
            transactional.begin_transaction()
            inside = self.produce(transactional, 40)
            assert transactional.flush(120) == 0
            # An error here also fails the commit.
            self.errors = []
            outside = self.produce(plain, 20)
            self.passing.update(self.produce(plain, 10, key="passing"))
            plain.produce(self.topic.name, None, "passing", self.random.randrange(self.topic.partitions))
            assert plain.flush(120) == 0 and not self.errors, self.errors
            self.kept += outside
            if self.random.random() < 0.7 and attempt(transactional.commit_transaction):
                self.kept += inside
            else:
                assert attempt(transactional.abort_transaction)
                self.aborted.update(inside)

    def audit(self, stored, target):
        """`stored` is the table's ids. The target topic has the same ones, and each key's in the order read."""
        assert len(stored) == len(set(stored)), "some rows are repeated"
        assert self.aborted and not self.aborted.intersection(stored)
        assert set(stored) - self.passing == set(self.kept)

        copies = [json.loads(message.value()) for message in target.await_messages(len(stored))]
        assert sorted(copy["id"] for copy in copies) == sorted(stored)
        places = defaultdict(list)
        for copy in copies:
            places[copy["sym"], copy["part"]].append(copy["place"])
        assert [stream for stream, offsets in places.items() if offsets != sorted(offsets)] == []


def attempt(ending):
    """Ends a transaction. False means that it must be aborted instead."""
    while True:
        try:
            ending(120)
            return True
        except KafkaException as failure:
            if failure.args[0].txn_requires_abort():
                return False
            if not failure.args[0].retriable():
                raise
