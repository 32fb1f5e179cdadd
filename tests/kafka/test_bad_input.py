"""Messages that do not fit, messages that are gone, and a broker that is."""

import re

import pytest
from harness.weir import pipeline
from kafka.feeds import await_ids, declare, failure, finished, ids, rejected, relay, rows, running
from kafka.topics import events

PRICES = {"id": "long", "price": "float"}


@pytest.mark.parametrize(
    ("value", "words"),
    [('{"id": 4.5}', ["`id`", "4.5"]), ('{"id": 4', []), (b'{"id": "\xff"}', []), (b"\x00\x00\x00\x00\x01{}", [])],
    ids=["a fraction", "cut short", "not UTF-8", "framed for a registry"],
)
def test_a_bad_message_stops_the_unit_and_is_named(weir, topics, value, words):
    topic = topics(2)
    topic.send([{"id": 0}, None, value, {"id": 1}], 1)
    declare(weir, topic.reader(until="end"))
    message = failure(weir)
    assert all(word in message for word in [topic.place(2, partition=1), *words]), message
    assert 1 not in ids(weir)

    weir.edit(onBadRecord="reject")
    weir.run()
    assert (ids(weir), rejected(weir)) == ([0, 1], [2])


@pytest.mark.parametrize("replicas", [1, 2])
def test_rejected_messages_are_kept_with_their_place(weir, topics, replicas):
    topic = topics(2)
    topic.send(["not json", {"id": 0}], 0)
    topic.send([{"id": 1}, None, {"id": "seven"}, {"id": 2}], 1)
    declare(weir, topic.reader(until="end"), onBadRecord="reject", replicas=replicas)
    term = finished(weir)

    assert [term[count] for count in ("rowsRead", "rowsWritten", "rowsRejected", "tombstones")] == [5, 3, 2, 1]
    assert rejected(weir, "source, line, raw") == [
        *(f"topic {topic.name}, partition 0", 0, "not json"),
        *(f"topic {topic.name}, partition 1", 2, '{"id": "seven"}'),
    ]
    assert rejected(weir, '"column", value')[2:] == ["id", "seven"]
    assert ids(weir) == [0, 1, 2]


@pytest.mark.parametrize("replicas", [1, 2])
def test_too_many_rejects_stop_the_unit(weir, topics, replicas):
    topic = topics(2)
    for partition in range(2):
        topic.send([{"id": partition}, "oops", "oops"], partition)
    declare(weir, topic.reader(until="end"), onBadRecord="reject", maxRejected=3, replicas=replicas)
    assert "maxRejected" in failure(weir)


def test_a_column_that_the_first_messages_all_lack_stops_the_unit(weir, topic):
    topic.send([{"id": 0, "px": 1.5}, {"id": 1, "px": 2.5}])
    declare(weir, topic.reader(until="end"), types=PRICES)
    message = failure(weir)
    assert "`price`" in message and topic.name in message

    declare(weir, topic.reader(until="end"), types=PRICES | {"price": {"type": "float", "optional": True}})
    assert finished(weir)["ignoredColumns"] == ["px"]
    assert rows(weir) == [{"id": 0, "price": None}, {"id": 1, "price": None}]


def test_a_key_that_only_some_messages_lack_is_null(weir, topic):
    # In one batch of Kafka's, so that they reach Weir together.
    topic.send([{"id": 0}, {"id": 1, "price": 1.5}], producer=topic.producer({"linger.ms": 1000}))
    declare(weir, topic.reader(), types=PRICES)
    unit = running(weir)
    unit.finish(fromTermId=0)
    topic.send(events([2]))
    unit.finish(fromTermId=1)
    unit.server.stop()

    topic.send(events([3]))
    running(weir).finish(fromTermId=2)
    assert [row["price"] for row in rows(weir)] == [None, 1.5, None, None]


def test_offsets_that_expired_unread_stop_the_unit_until_gaps_are_allowed(weir, topics):
    topic = topics(2)
    topic.send(events(range(117)), 1)
    declare(weir, topic.reader(until="end"))
    weir.run()
    topic.send(events(range(117, 300)), 1)
    topic.expire(before=245, partition=1)

    message = failure(weir)
    assert all(word in message for word in ("expired", topic.name, "partition 1", "allowGaps")), message
    assert re.search(r"\b117\b.*\b24[45]\b", message), message
    assert ids(weir) == list(range(117))

    declare(weir, topic.reader(until="end", allowGaps=True))
    assert finished(weir)["offsets"] == [{"partition": 1, "from": 245, "to": 300}]
    assert ids(weir) == [*range(117), *range(245, 300)]


def test_offsets_may_expire_before_the_start_or_once_read(weir, topic):
    topic.send(events(range(10)))
    topic.expire(before=4)
    declare(weir, topic.reader(until="end"))
    weir.run()
    topic.send(events([10]))
    topic.expire(before=10)
    weir.run()
    assert ids(weir) == list(range(4, 11))


@pytest.mark.parametrize("count", [5, 200], ids=["shorter", "longer"])
def test_a_recreated_topic_stops_the_unit_until_gaps_are_allowed(weir, topic, count):
    topic.send(events(range(117)))
    declare(weir, topic.reader(until="end"))
    weir.run()
    topic.recreate()
    topic.send(events(range(117, 117 + count)))

    message = failure(weir)
    assert all(word in message for word in ("recreated", topic.name, "allowGaps")), message
    assert re.search(r"\b11[67]\b", message), message
    assert ids(weir) == list(range(117))

    declare(weir, topic.reader(until="end", allowGaps=True))
    weir.run()
    assert ids(weir) == list(range(117 + count))


def test_a_topic_that_is_recreated_under_a_running_unit(weir, topic):
    topic.send(events(range(10)))
    declare(weir, topic.reader())
    unit = running(weir)
    await_ids(weir, range(10))
    topic.recreate()
    topic.send(events(range(10, 50)))

    unit.until("Failed", saying="recreated")
    assert ids(weir) == list(range(10))


def test_a_topic_that_does_not_exist_is_named(weir, topic):
    declare(weir, topic.reader(topic="no-such-topic"))
    assert "no-such-topic" in failure(weir)


def test_an_option_that_librdkafka_does_not_know_is_named(weir, topic):
    declare(weir, topic.reader(until="end", options={"fetch.wait.max": 10}))
    assert "fetch.wait.max" in weir.run(status=1).stderr


def test_an_outage_shows_in_status_and_is_waited_out(weir, kafka, topics):
    source, target = topics(), topics()
    source.send(events(range(10)))
    weir.declare(pipeline(relay(source.reader(), target.access()), checkpointInterval="50ms"))
    unit = running(weir)
    assert target.ids(10) == list(range(10))

    kafka.kill()
    status = unit.until("Starting", saying="cannot reach")
    assert kafka.address in status["message"] and not status["canRoll"]
    assert unit.roll(key="run-1")[0] == 409
    assert unit.server.request("/healthz")[0] == 200

    kafka.start()
    source.send(events(range(10, 20)))
    assert unit.finish(key="run-1")["rowsWritten"] == 20
    assert target.ids(20) == list(range(20))
    assert "Failed:" not in unit.server.output()


def test_a_server_can_start_before_its_broker(weir, kafka, topic):
    topic.send(events([0, 1]))
    declare(weir, topic.reader("tls", tls={"secretRef": {"name": "tls"}}))
    weir.secret("tls", **{"ca.crt": kafka.authority.certificate})
    kafka.stop()
    unit = weir.serve().unit("feed")
    unit.until("Starting", saying="cannot reach")

    kafka.start()
    assert unit.finish(fromTermId=0)["rowsWritten"] == 2
    assert "Failed:" not in unit.server.output()
