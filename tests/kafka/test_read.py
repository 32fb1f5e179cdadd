"""Which messages `readKafka` reads, and what it says of them."""

import time

import pytest
from confluent_kafka import TopicPartition
from harness.minio import eventually
from kafka.feeds import GROUP, await_ids, declare, finished, ids, metric, rows, running
from kafka.topics import COMPACTED, events

# 2026-03-02T14:30:00Z, in milliseconds.
HALF_PAST = 1_772_461_800_000


def ranges(term):
    return [(found["partition"], found["from"], found["to"]) for found in term["offsets"]]


def test_until_end_reads_every_partition_and_a_second_run_only_what_is_new(weir, topics):
    topic = topics(3)
    topic.send(events(range(5)), 0)
    topic.send(events(range(5, 8)), 2)
    declare(weir, topic.reader(until="end"))
    weir.run()
    assert ids(weir) == list(range(8))

    topic.send(events([8, 9]), 2)
    term = finished(weir)
    assert (term["id"], term["rowsRead"], term["rowsWritten"], ranges(term)) == (1, 2, 2, [(2, 3, 5)])
    assert ids(weir) == list(range(10))


def test_until_end_finishes_on_an_empty_topic(weir, topic):
    declare(weir, topic.reader(until="end"))
    weir.run()
    assert ids(weir) == []


@pytest.mark.parametrize("commit", [True, False])
def test_until_end_finishes_when_the_last_offset_is_a_transaction_marker(weir, topic, commit):
    topic.send(events([0]))
    with topic.transaction(commit) as producer:
        topic.send(events([1, 2]), producer=producer)
    declare(weir, topic.reader(until="end"))
    weir.run()
    assert ids(weir) == ([0, 1, 2] if commit else [0])


def test_the_default_start_is_the_end_and_is_remembered_before_anything_is_read(weir, topics):
    topic = topics(2)
    topic.send(events([-1, -2]))
    declare(weir, topic.access(), checkpointInterval="1h")
    running(weir).server.kill()

    topic.send(events([0]), 0)
    topic.send(events([1]), 1)
    assert ranges(running(weir).finish(fromTermId=0)) == [(0, 2, 3), (1, 0, 1)]
    assert ids(weir) == [0, 1]


def test_a_time_starts_each_partition_at_its_first_message_from_then(weir, topics):
    topic = topics(2)
    for number in (-2, -1, 0, 1):
        topic.send(events([number]), 0, timestamp=HALF_PAST + number)
    topic.send(events([-3]), 1, timestamp=HALF_PAST - 1)
    declare(weir, topic.reader(offset="2026-03-02T14:30:00Z"))
    unit = running(weir)
    topic.send(events([2]), 1)

    assert ranges(unit.finish(fromTermId=0)) == [(0, 2, 4), (1, 1, 2)]
    assert ids(weir) == [0, 1, 2]


def test_metadata_becomes_columns(weir, topics):
    topic = topics(2)
    topic.send([None], 1)
    topic.send(events([0]), 1, key="clé", timestamp=HALF_PAST + 123, headers={"other": "x", "trace": "abc"})
    topic.send(events([1]), 0, timestamp=HALF_PAST + 456)
    parts = {"src": "topic", "part": "partition", "place": "offset", "at": "timestamp", "k": "key", "h": "header:trace"}
    types = {"id": "long", "src": "symbol", "part": "int", "place": "long", "at": "timestamp", "k": "string"}
    declare(weir, topic.reader(until="end", metadata=parts), types=types | {"h": "string"})
    weir.run()
    assert [list(row.values()) for row in rows(weir)] == [
        [0, topic.name, 1, 1, "2026-03-02T14:30:00.123Z", "clé", "abc"],
        [1, topic.name, 0, 0, "2026-03-02T14:30:00.456Z", None, None],
    ]


def test_a_new_partition_is_read_from_its_start(weir, topic):
    topic.send(events([-1]))
    declare(weir, topic.reader(offset="end"))
    unit = running(weir)
    topic.grow(2)
    topic.send(events([0, 1]), 1)
    await_ids(weir, range(2))

    unit.server.stop()
    topic.grow(3)
    topic.send(events([2, 3]), 2)
    running(weir)
    await_ids(weir, range(4))


@pytest.mark.parametrize("replicas", [1, 2])
def test_a_roll_looks_for_new_partitions(weir, topic, replicas):
    declare(weir, topic.reader(retryWait="1h"), direct=True, replicas=replicas)
    unit = running(weir)
    topic.grow(3)
    for partition in range(3):
        topic.send(events([partition]), partition)

    assert ranges(unit.finish(fromTermId=0)) == [(0, 0, 1), (1, 0, 1), (2, 0, 1)]
    assert ids(weir) == [0, 1, 2]


@pytest.mark.parametrize("commit", [True, False])
def test_a_roll_waits_for_what_is_behind_an_open_transaction(weir, topic, commit):
    declare(weir, topic.reader(), direct=True)
    unit = running(weir)
    topic.send(events([0]))
    with topic.transaction(commit) as producer:
        topic.send(events([1]), producer=producer)
        topic.send(events([2]))
        assert unit.roll(fromTermId=0)[0] == 202
        assert unit.term(0, wait="1s")["state"] == "draining"
        assert ids(weir) == []
        topic.send(events([3]))

    assert unit.term(0, wait="30s")["state"] == "finished"
    assert ids(weir) == ([0, 1, 2] if commit else [0, 2])
    assert unit.finish(fromTermId=1)["rowsRead"] == 1


def test_lag_shows_in_status_and_metrics_and_falls_to_nothing(weir, topics):
    topic = topics(2)
    for start in range(0, 100, 10):
        topic.send(events(range(start, start + 10)), 1)
    # The marker that ends this is an offset that no message has.
    with topic.transaction() as producer:
        topic.send(events([100]), 1, producer)
    one_batch_at_a_time = {"max.partition.fetch.bytes": 1, "fetch.min.bytes": 100_000, "fetch.wait.max.ms": 300}
    declare(weir, topic.reader(options=one_batch_at_a_time))
    unit = running(weir)

    def lags():
        text = unit.server.request("/metrics")[1]
        total = metric(text, "weir_lag_messages", namespace="default", pipeline="ingest", unit="feed")
        return [unit.status().get("lag"), *total, *metric(text, "weir_kafka_lag", unit="feed", partition=1)]

    eventually(lambda: [0 < (lag or 0) <= 102 for lag in lags()] == [True] * 3, 10, interval=0.05)
    await_ids(weir, range(101))
    eventually(lambda: lags() == [0, 0, 0], 10)
    assert metric(unit.server.request("/metrics")[1], "weir_kafka_lag", partition=0) == [0]


def test_offsets_are_copied_to_the_group_but_never_taken_from_it(weir, topics):
    topic = topics(2)
    topic.send(events(range(3)), 0)
    topic.send(events(range(3, 8)), 1)
    declare(weir, topic.reader())
    unit = running(weir)
    eventually(lambda: topic.committed(GROUP) == [3, 5], 30)
    unit.server.stop()

    topic.send(events([8]), 1)
    with topic.consumer(GROUP) as meddler:
        meddler.commit(offsets=[TopicPartition(topic.name, 0, 0), TopicPartition(topic.name, 1, 6)], asynchronous=False)
    running(weir).finish(fromTermId=0)
    assert ids(weir) == list(range(9))


def test_tombstones_are_counted(weir, topic):
    topic.send([None, {"id": 0}, None, {"id": 1}], key="k")
    declare(weir, topic.reader())
    unit = running(weir)
    counts = ("tombstones", "rowsRead", "rowsWritten", "rowsRejected")
    first = unit.finish(fromTermId=0)
    topic.send([None], key="k")
    second = unit.finish(fromTermId=1)

    assert ([first[count] for count in counts], ranges(first)) == ([2, 2, 2, 0], [(0, 0, 4)])
    assert ([second[count] for count in counts], ranges(second)) == ([1, 0, 0, 0], [(0, 4, 5)])
    assert ids(weir) == [0, 1]


def test_offsets_that_were_compacted_away_are_no_gap(weir, topics):
    topic = topics(1, COMPACTED)
    topic.send(events([0]), key="first")
    declare(weir, topic.reader(until="end"))
    weir.run()

    topic.send(events(range(1, 100)), key="again")
    # Only a segment that has been closed by a later message is compacted.
    time.sleep(0.6)
    topic.send(events([100]), key="last")
    eventually(lambda: len(topic.read()) == 3)
    weir.run()
    assert ids(weir) == [0, 99, 100]


def test_every_compression_codec(weir, topic):
    codecs = ["gzip", "snappy", "lz4", "zstd"]
    for number, codec in enumerate(codecs):
        # A batch that would not shrink is sent as it is.
        values = [{"id": number * 100 + n, "codec": codec * 100} for n in range(100)]
        topic.send(values, producer=topic.producer({"compression.type": codec, "enable.idempotence": False}))
    declare(weir, topic.reader(until="end"))
    assert finished(weir)["ignoredColumns"] == ["codec"]
    assert ids(weir) == list(range(400))


@pytest.mark.parametrize("replicas", [1, 2, 5])
def test_neither_the_poll_limit_nor_replicas_change_the_result(weir, topics, replicas):
    topic = topics(3)
    for partition in range(3):
        topic.send(events(range(partition, 600, 3)), partition)
    declare(weir, topic.reader(until="end", pollLimit=7), direct=True, replicas=replicas)
    term = finished(weir)
    assert (term["rowsRead"], ranges(term)) == (600, [(0, 0, 200), (1, 0, 200), (2, 0, 200)])
    assert [made["version"] for made in term["tables"]] == [1]
    assert ids(weir) == list(range(600))


def test_each_change_of_replicas_carries_on_from_every_partitions_offset(weir, topics):
    topic = topics(3)
    for turn, replicas in enumerate([2, 3, 1]):
        for partition in range(3):
            topic.send(events([3 * turn + partition]), partition)
        declare(weir, topic.reader(until="end"), replicas=replicas)
        weir.run()

    assert ids(weir) == list(range(9))


@pytest.mark.parametrize(
    ("header", "values"),
    [("never", ["0,a", '1,"b,c"\n2,d\n']), ("always", ["id,sym\n0,a", 'sym,id\n"b,c",1\nd,2\n'])],
)
def test_csv_messages(weir, topic, header, values):
    topic.send(values)
    declare(weir, topic.reader(until="end"), {"decodeCsv": {"header": header}}, {"id": "long", "sym": "symbol"})
    weir.run()
    assert rows(weir) == [{"id": 0, "sym": "a"}, {"id": 1, "sym": "b,c"}, {"id": 2, "sym": "d"}]
