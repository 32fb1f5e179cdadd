"""Windows over a topic's partitions, by the trades example."""

from random import Random

from harness.minio import eventually
from kafka.topics import Topic
from kafka.trades import STORED_BARS, bars, example, trade

MINUTE = 600


def declare(weir, topic, idle_after):
    database, pipeline = example(**topic.reader(), tls=None)
    pipeline["spec"]["checkpointInterval"] = "50ms"
    pipeline["spec"]["nodes"][4]["tumblingWindow"]["idleAfter"] = idle_after
    weir.declare(database, pipeline)


def await_bars(weir, minutes):
    expected = bars([trade(number) for number in range(minutes * MINUTE)])

    def check():
        assert weir.query(STORED_BARS) == expected
        return True

    eventually(check, 30)


def test_the_example_makes_duckdbs_bars_through_a_kill(weir, kafka):
    topic, random = Topic(kafka, 3, name="trades"), Random(1)
    weir.secret("kafka-tls", **kafka.authority.issue("weir"))
    weir.declare(*example(brokers=[kafka.addresses["mutual"]]))
    numbers = sorted(range(10 * MINUTE + 100), key=lambda number: number + random.randrange(45))
    for term, some in enumerate([numbers[:3500], numbers[3500:]]):
        for partition in range(3):
            topic.send(map(trade, some[partition::3]), partition)
        unit = weir.serve().unit("feed", "trades")
        finished = unit.finish(fromTermId=term)
        assert (finished["rowsLate"], finished["rowsHeld"]) == (0, [500, 100][term])
        unit.server.kill()
    await_bars(weir, 10)
    assert weir.column("SELECT count(DISTINCT trade_id), count(*) AS n FROM market.trades") == [len(numbers)] * 2
    topic.delete()


def test_a_partition_that_is_minutes_behind_the_other_has_no_late_rows(weir, topics):
    topic = topics(2)
    declare(weir, topic, idle_after="1h")
    topic.send(map(trade, range(0, 10 * MINUTE + 100, 2)), 0)
    topic.send(map(trade, range(1, MINUTE + 100, 2)), 1)
    unit = weir.serve().unit("feed", "trades")
    assert unit.finish(fromTermId=0)["rowsLate"] == 0
    await_bars(weir, 1)
    topic.send(map(trade, range(MINUTE + 101, 10 * MINUTE + 100, 2)), 1)
    assert unit.finish(fromTermId=1)["rowsLate"] == 0
    await_bars(weir, 10)


def test_an_empty_partition_and_an_idle_one_do_not_hold_the_watermark(weir, topics):
    topic = topics(3)
    declare(weir, topic, idle_after="200ms")
    topic.send([trade(0)], 0)
    topic.send(map(trade, range(1, 3 * MINUTE + 100)), 1)
    unit = weir.serve().unit("feed", "trades")
    unit.until()
    await_bars(weir, 3)
    finished = unit.finish(fromTermId=0)
    assert (finished["rowsLate"], finished["rowsHeld"]) == (0, 100)
