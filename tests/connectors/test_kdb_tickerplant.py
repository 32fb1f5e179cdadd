"""`readTickerplant`, against a stand-in for kdb+tick."""

import datetime
import time
from random import Random

import pytest
from connectors.kdbs import SEED, Feed, ids, rows
from harness.minio import eventually

MODES = pytest.mark.parametrize("batch", [False, True], ids=["zero-latency", "batch"])


@pytest.fixture
def feed(weir):
    feed = Feed(weir)
    for _ in feed.plant.serving():
        yield feed


@pytest.mark.parametrize(
    ("tables", "symbols"), [([], []), (["trade"], ["A"]), (["trade", "quote"], ["BRK.B", 'a/"`', "."])]
)
def test_the_day_so_far_and_what_follows_pass_the_same_filters(feed, tables, symbols):
    feed.declare(tables=tables, symbols=symbols)
    feed.plant.compressed, every = True, ["A", "AA", "BRK.B", 'a/"`', "."]

    def send():
        batches = [(table, batch) for table in feed.plant.tables for batch in [every, *zip(every)]]
        return [(number, symbol, table) for table, batch in batches for _, symbol, number in feed.send(batch, table)]

    sent = send()
    feed.serve().until()
    sent += send()
    term = feed.unit.finish(key="all")
    expected = [row for row in sent if row[1] in (symbols or every) and row[2] in (tables or feed.plant.tables)]
    assert sorted(rows(feed.weir, "t", "id", "sym", "table")) == expected
    assert (term["rowsRead"], term["ignoredColumns"]) == (len(expected), ["time"])


@MODES
def test_each_row_and_each_day_once_through_kills_and_breaks(feed, batch):
    feed.plant.batch, random, expected, days = batch, Random(SEED), [], [0]
    feed.declare(tables=["trade", "quote"], symbols=["A", "B"])
    feed.serve().until()

    def trade(times):
        for _ in range(times):
            table = random.choice(list(feed.plant.tables))
            sent = feed.send(random.choices("ABC", k=random.choice([1, 1, 3, 200])), table)
            wanted = [number for _, symbol, number in sent if symbol != "C" and table != "news"]
            expected.extend(wanted)
            days[-1] += len(wanted)
            if random.random() < 0.3:
                feed.plant.tick()
            time.sleep(random.random() * 0.01)

    for _ in range(14):
        trade(random.randrange(20))
        if random.random() < 0.3:
            feed.plant.drop()
            trade(random.randrange(80))
        if random.random() < 0.5:
            feed.plant.end_day()
            days.append(0)
            time.sleep(random.random() * 0.03)
        feed.server.kill()
        trade(random.randrange(3))
        feed.serve().until(interval=0.005)
    feed.plant.end_day()
    assert feed.terms(len(days)) == days
    assert ids(feed.weir, "t") == expected


def test_each_missed_day_gets_a_term(feed):
    feed.declare()
    feed.send("AA")
    feed.serve()
    feed.has(range(2))
    feed.server.kill()
    for symbols in ["A", "", "AAAA"]:
        feed.send(symbols)
        feed.plant.end_day()
    feed.plant.stop()
    feed.plant.day += datetime.timedelta(days=3)
    feed.plant.start()
    feed.send("A")
    feed.serve()
    feed.has(range(8))
    assert feed.terms(4) == [3, 0, 4, 0]


@MODES
def test_a_roll_takes_just_what_was_published_before_it_even_through_a_kill(feed, batch):
    feed.plant.batch = batch
    feed.declare()
    for _ in range(15):
        feed.send("A" * 10_000)
    feed.plant.tick()
    feed.serve().until(interval=0.005)
    assert feed.unit.roll(fromTermId=0)[0] in (200, 202)
    feed.server.kill()
    feed.send("AA")
    feed.plant.end_day()
    feed.serve()
    assert feed.terms(2) == [150_000, 2]


@pytest.mark.parametrize("replays", [True, False])
def test_a_kill_just_as_the_days_roll_is_logged_neither_repeats_nor_loses_it(feed, replays):
    def rolls_logged():
        term = feed.logged()["term"]
        return term["id"] + (term["state"] != "open")

    feed.declare(replays)
    feed.serve().until()
    for day in range(4):
        feed.send("AA")
        feed.plant.end_day()
        eventually(lambda day=day: rolls_logged() > day, interval=0)
        feed.server.kill()
        feed.serve().until()
    assert feed.terms(4) == [2] * 4


def test_an_edit_of_the_filters_repeats_nothing(feed):
    feed.declare(tables=["trade"], symbols=["A"])
    feed.send("AB")
    feed.send("A", "quote")
    feed.serve()
    feed.has([0])
    feed.server.stop()
    feed.declare(tables=["trade", "quote"], symbols=["A", "B"])
    feed.serve().until()
    feed.send("B", "quote")
    feed.has([0, 3])
    feed.server.kill()
    feed.send("AB")
    feed.send("A", "quote")
    feed.serve()
    feed.has([0, 3, 4, 5, 6])


@MODES
def test_with_no_log_only_a_break_that_misses_messages_stops_the_unit(feed, batch):
    feed.plant.batch = batch
    feed.declare(replays=False, symbols=["A"])
    feed.send("A")
    feed.plant.tick()
    feed.serve().until()
    for symbols in ["A", "B", "AA"]:
        feed.send(symbols)
    feed.plant.tick()
    eventually(lambda: feed.logged()["position"][0]["messages"] == 4, interval=0.02)
    feed.server.kill()
    feed.serve().until()
    feed.send("A")
    feed.plant.tick()
    feed.has([1, 3, 4, 5])
    feed.plant.stop()
    feed.unit.until("Starting", feed.plant.address)
    feed.plant.start()
    assert not feed.unit.finish(key="first").get("gaps")

    with feed.plant.lock:
        feed.plant.drop()
        feed.send("A")
        feed.plant.tick()
    feed.unit.until("Failed", "may have been missed: the subscription was broken; set `logDir`")
    feed.server.kill()
    feed.declare(symbols=["A"])
    feed.serve()
    feed.has([1, 3, 4, 5, 6])


@pytest.mark.parametrize("keeps_log", [True, False])
def test_allow_gaps_records_the_gap_and_keeps_all_that_came(feed, keeps_log):
    feed.plant.folder = feed.plant.folder if keeps_log else None
    feed.declare(replays=False, allowGaps=True)
    feed.weir.edit(checkpointInterval="1h")
    feed.serve().until()
    with feed.plant.lock:
        feed.send("A")
        feed.plant.drop()
        feed.send("A")
    eventually(lambda: feed.plant.subscribers)
    feed.send("A")
    (gap,) = feed.unit.finish(key="first")["gaps"]
    assert f"rows from {feed.plant.address} may have been missed" in gap
    feed.send("A")
    feed.plant.end_day()
    assert feed.terms(2) == [2, 1] and not feed.unit.term(1).get("gaps")
    assert ids(feed.weir, "t") == [0, 2, 3]


def test_a_lost_log_costs_only_its_own_day(feed):
    feed.declare(allowGaps=True)
    feed.serve().until()
    feed.server.kill()
    feed.send("A")
    (lost := feed.plant.log).unlink()
    feed.plant.end_day()
    feed.send("A")
    feed.serve()
    feed.has([1])
    assert feed.terms(1) == [0] and f"there is no {lost}" in feed.unit.term(0)["gaps"][0]


@pytest.mark.parametrize(
    ("damage", "is_past", "phase", "words"),
    [
        (lambda log: log[:-3], False, "Starting", "message 2: it has been published, and is not in the log"),
        (lambda log: log[:-3], True, "Failed", "message 2: it ends in the middle of a value"),
        (lambda log: log[:-9] + b"\x33" + log[-8:], False, "Failed", "message 2: it has a value of type 51"),
        (lambda log: log[:8], True, "Failed", "its log has less than was read from it"),
        (lambda log: b"time,sym,id\n", False, "Failed", "is not a tickerplant's log"),
    ],
)
def test_a_damaged_log_holds_the_unit_until_it_is_mended(feed, damage, is_past, phase, words):
    feed.declare()
    feed.send("A")
    feed.serve()
    feed.has([0])
    feed.server.kill()
    feed.send("A")
    path, log = feed.plant.log, feed.plant.log.read_bytes()
    path.write_bytes(damage(log))
    if is_past:
        feed.plant.end_day()
    feed.serve().until(phase, words)
    path.write_bytes(log)
    feed.has([0, 1])


def test_what_the_tickerplant_refuses_or_lacks_is_named(feed):
    feed.declare(tables=["trades"])
    assert "signalled 'trades" in feed.weir.run(status=1).stderr
    feed.declare()
    feed.plant.tables["odd"] = {"time": "n", "sym": "s"}
    assert "table `odd`" in feed.weir.run(status=1).stderr
    feed.plant.login = "feed:other"
    failure = feed.weir.run(status=1).stderr
    assert "hung up on the username and password" in failure and "hunter2" not in failure
