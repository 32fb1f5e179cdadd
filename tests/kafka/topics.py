"""A topic, seen from outside Weir."""

import json
import uuid
from contextlib import closing, contextmanager
from functools import cached_property

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Producer, TopicPartition
from confluent_kafka.admin import NewPartitions
from harness.minio import eventually

# Compacts within a second or two of each write.
COMPACTED = {"cleanup.policy": "compact", "segment.ms": 500, "min.cleanable.dirty.ratio": 0.1}


def events(ids):
    return [{"id": number} for number in ids]


class Topic:
    def __init__(self, kafka, partitions=1, config=None, name=None):
        self.kafka, self.partitions = kafka, partitions
        self.name = kafka.create_topic(name or f"topic-x{uuid.uuid4().hex[:8]}", partitions, config)
        self.client = {"bootstrap.servers": kafka.address, "log_level": 0, "reconnect.backoff.max.ms": 200}

    def access(self, listener="plain", **options):
        """The options of a `writeKafka`."""
        return {"brokers": [self.kafka.addresses[listener]], "topic": self.name, **options}

    def reader(self, listener="plain", **options):
        """The options of a `readKafka`, from the start unless they say."""
        return self.access(listener, offset="start", retryWait="100ms") | options

    def place(self, offset, partition=0):
        """How Weir names a message."""
        return f"topic {self.name}, partition {partition}, offset {offset}"

    def producer(self, settings=None):
        return Producer(self.client | {"enable.idempotence": True, "linger.ms": 2} | (settings or {}))

    @cached_property
    def plain(self):
        return self.producer({"enable.idempotence": False, "max.in.flight": 1})

    def send(self, values, partition=0, producer=None, **envelope):
        """Returns once the broker has them all. A dict is sent as JSON, and None as a tombstone."""
        producer, errors = self.plain if producer is None else producer, []
        for value in values:
            value = json.dumps(value) if isinstance(value, dict) else value
            producer.produce(
                self.name, value, partition=partition, on_delivery=lambda e, _: errors.append(e), **envelope
            )
        assert producer.flush(60) == 0 and not any(errors), errors

    def transactional(self):
        producer = self.producer({"transactional.id": uuid.uuid4().hex, "retry.backoff.ms": 20})
        producer.init_transactions(60)
        # Its first message would otherwise wait a second for this.
        producer.list_topics(self.name, 60)
        return producer

    @contextmanager
    def transaction(self, commit=True):
        """Gives the producer to `send` with."""
        producer = self.transactional()
        producer.begin_transaction()
        yield producer
        (producer.commit_transaction if commit else producer.abort_transaction)(60)

    def consumer(self, group="tests", isolation="read_committed"):
        settings = {"group.id": group, "isolation.level": isolation, "enable.auto.commit": False}
        return closing(Consumer(self.client | settings | {"enable.partition.eof": True, "fetch.wait.max.ms": 10}))

    def each_partition(self, offset=OFFSET_BEGINNING):
        return [TopicPartition(self.name, number, offset) for number in range(self.partitions)]

    def read(self, **options):
        """Every message that a `read_committed` reader can have now."""
        messages, ended = [], set()
        with self.consumer(**options) as consumer:
            consumer.assign(self.each_partition())
            while len(ended) < self.partitions:
                message = consumer.poll(60)
                assert message is not None, f"partitions {ended} have ended, and the rest are silent"
                if not message.error():
                    messages.append(message)
                elif message.error().code() == KafkaError._PARTITION_EOF:
                    ended.add(message.partition())
        return messages

    def await_messages(self, count):
        """Readers see a transaction a moment after its commit has returned."""
        return eventually(lambda: len(messages := self.read()) >= count and messages)

    def ids(self, count):
        return sorted(json.loads(message.value())["id"] for message in self.await_messages(count))

    def committed(self, group):
        with self.consumer(group) as consumer:
            return [found.offset for found in consumer.committed(self.each_partition(), 60)]

    def administer(self, action, *arguments):
        admin = self.kafka.admin()
        return [future.result(60) for future in getattr(admin, action)(list(arguments)).values()]

    def grow(self, partitions):
        self.administer("create_partitions", NewPartitions(self.name, partitions))
        self.kafka.await_partitions(self.name, partitions)
        self.partitions = partitions
        vars(self).pop("plain", None)

    def expire(self, before, partition=0):
        self.administer("delete_records", TopicPartition(self.name, partition, before))

    def delete(self):
        vars(self).pop("plain", None)
        self.administer("delete_topics", self.name)

    def recreate(self):
        self.delete()
        self.kafka.create_topic(self.name, self.partitions)
