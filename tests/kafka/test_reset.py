"""Repairs of units that read and write Kafka."""

import shutil

from harness.minio import eventually
from harness.weir import pipeline
from kafka.feeds import JSON, declare, declare_nodes, ids, relay, running, store
from kafka.topics import events

# 2026-03-02T00:00:00Z, in milliseconds.
MIDNIGHT = 1_772_409_600_000
FOR_GOOD = {"retention.ms": -1}


def test_a_reset_goes_to_the_start_or_to_a_time_in_every_partition(weir, topics):
    topic = topics(2, FOR_GOOD)
    for number, (partition, offset) in enumerate([(0, -1), (0, 0), (1, -1)]):
        topic.send(events([number]), partition, timestamp=MIDNIGHT + offset)
    declare(weir, topic.reader(offset="end"), direct=True, replicas=2)
    unit = running(weir)
    assert unit.publish()["rowsRead"] == 0

    unit.repair("reset", time="2026-03-02T00:00:00Z")
    unit.server.kill()
    unit = running(weir)
    topic.send(events([3]), 1)
    unit.publish()
    assert ids(weir) == [1, 3]

    unit.repair("reset")
    assert (unit.publish()["id"], ids(weir)) == (2, [0, 1, 1, 2, 3, 3])


def test_a_renamed_reader_starts_at_the_time_of_the_reset_that_let_it_through(weir, topics):
    topic = topics(1, FOR_GOOD)
    topic.send(events([1]), timestamp=MIDNIGHT - 1)
    declare(weir, topic.reader())
    unit = running(weir)
    unit.publish()
    unit.server.kill()
    declare_nodes(weir, [{"name": "renamed", "readKafka": topic.reader()}, {"name": "decode", **JSON}, store()])
    server = weir.serve()
    eventually(lambda: [it["id"] for it in server.get(server.unit("").units)] == ["feed"])

    server.unit("feed").repair("reset", time="2026-03-02T00:00:00Z")
    eventually(lambda: [it["id"] for it in server.get(server.unit("").units)] == ["renamed"])

    topic.send(events([2]), timestamp=MIDNIGHT)
    server.unit("renamed").publish()
    assert ids(weir) == [1, 2]


def test_a_reset_to_a_later_time_gets_past_a_bad_message(weir, topics):
    topic = topics(1, FOR_GOOD)
    topic.send(["{oops"], timestamp=MIDNIGHT - 1)
    topic.send(events([1]), timestamp=MIDNIGHT)
    declare(weir, topic.reader())
    unit = weir.serve().unit("feed")
    unit.until("Failed")

    assert "reads no files" in unit.repair("skip", "Refused", path="0")
    unit.repair("reset", time="2026-03-02T00:00:00Z")

    unit.publish()
    assert ids(weir) == [1]


def test_discarded_messages_are_not_read_again(weir, topic):
    topic.send(events([1]))
    declare(weir, topic.reader(), direct=True)
    unit = running(weir)
    eventually(lambda: unit.term(0)["rowsRead"] == 1)

    unit.repair("discard")

    topic.send(events([2]))
    assert (unit.publish()["id"], ids(weir)) == (1, [2])


def test_a_writer_carries_on_after_a_reset_even_of_a_lost_log(weir, topic, topics):
    target = topics()
    topic.send(events([1]))
    weir.declare(pipeline(relay(topic.reader(), target.access())))
    unit = running(weir)
    unit.publish()
    unit.repair("reset")
    unit.publish()
    unit.server.kill()
    shutil.rmtree(weir.data / "units")
    unit = weir.serve().unit("feed")
    assert "`reset`" in unit.until("Failed", saying="no record of them")["message"]

    unit.repair("reset")

    unit.publish()
    unit.server.kill()
    topic.send(events([2]))
    running(weir).publish()
    assert target.ids(4) == [1, 1, 1, 2]
