"""A real broker, and topics of trades on it."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import jvm
import polars as pl
from datasets import TRADES, Dataset
from harness.kafka import Kafka
from weir import Node

PARTITIONS = 4
PROTOBUF = """
syntax = "proto3";
import "google/protobuf/timestamp.proto";
message Trade {
  google.protobuf.Timestamp time = 1;
  string sym = 2;
  string exchange = 3;
  string side = 4;
  double price = 5;
  int64 size = 6;
  int64 trade_id = 7;
}
"""
AVRO_TYPES = {
    "timestamp": {"type": "long", "logicalType": "timestamp-nanos"},
    "symbol": "string",
    "float": "double",
    "long": "long",
}
AVRO_FIELDS = [{"name": name, "type": AVRO_TYPES[kind]} for name, kind in TRADES.columns.items()]
DECODERS: dict[str, Node] = {
    "JSON": {"decodeJson": {}},
    "Protobuf": {"decodeProtobuf": {"message": "Trade", "definition": PROTOBUF}},
    "Avro": {"decodeAvro": {"schema": json.dumps({"type": "record", "name": "Trade", "fields": AVRO_FIELDS})}},
}


@dataclass
class Feed:
    process: subprocess.Popen[str]

    def stop(self) -> int:
        """How many messages it has sent, all of which the broker has acknowledged."""
        return int(self.process.communicate("\n")[0])


@dataclass
class Broker:
    work: Path
    kafka: Kafka

    def reader(self, topic: str, **options: str) -> Node:
        return {"readKafka": {"brokers": [self.kafka.address], "topic": topic, "offset": "start", **options}}

    def producer(self, program: str, topic: str) -> list[str]:
        return [*jvm.producer(self.work, program), self.kafka.address, topic, str(PARTITIONS)]

    def filled(self, form: str, rows: int, copies: int = 1, dataset: Dataset = TRADES) -> str:
        """The name of a topic, which is filled if it is not there yet. Only JSON can hold other rows than trades."""
        topic = f"{form.lower()}-{rows}-{copies}" + ("" if dataset is TRADES else f"-{dataset.name}")
        marker = self.kafka.folder / f"{topic}.filled"
        if not marker.exists():
            parts = list(dataset.frame(rows).iter_slices(100_000))
            with subprocess.Popen([*self.producer("Fill", topic), form], stdin=subprocess.PIPE) as process:
                assert process.stdin
                for part in parts * copies:
                    if form == "JSON":
                        dataset.with_text_times(part).write_ndjson(process.stdin)
                    else:
                        part.cast({"time": pl.Int64}).write_csv(process.stdin, include_header=False)
            assert process.returncode == 0
            marker.touch()
        self.kafka.await_partitions(topic, PARTITIONS)
        return topic

    @contextmanager
    def feeding(self, topic: str, rate: int) -> Iterator[Feed]:
        """Sends trades to a new topic. A trade's `time` is when it was sent, and `trade_id` counts from 0."""
        producer, samples = self.producer("Feed", topic), self.work / "out/samples.jsonl"
        TRADES.frame(100_000).drop("time", "trade_id").write_ndjson(samples)
        arguments = [*producer, str(samples), str(rate)]
        with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
            try:
                assert process.stdout and process.stdout.readline(), "the producer did not start"
                yield Feed(process)
            finally:
                process.kill()
        admin = self.kafka.admin()
        admin.delete_topics([topic])[topic].result()


@contextmanager
def running(work: Path) -> Iterator[Broker]:
    """A broker whose topics are kept from run to run."""
    kafka = Kafka(work / "kafka", heap="1g", light=False, settings={"log.segment.delete.delay.ms": 0})
    try:
        yield Broker(work, kafka.start())
    finally:
        kafka.stop()
