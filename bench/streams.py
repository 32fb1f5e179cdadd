"""Reading Kafka into a table: speed beside the peers, latency, recovery and memory."""

import os
import signal
import subprocess
import time
from functools import partial
from pathlib import Path

import jvm
import numpy as np
import peers
import pyarrow as pa
import topics
import weir
from datasets import TRADES
from report import Cost, at_most, cost_of, emptied, median, ratio, row, table, turns
from topics import DECODERS, PARTITIONS, Broker

ROWS = 10_000_000
REPEATS = 3
# For each peer, the nanoseconds in its own files, and as many of Weir's as it keeps.
PRECISIONS = {
    "Flink": ("epoch_ns(time)", peers.WEIR_NANOSECONDS),
    "Spark": ("epoch_us(time) * 1000", "epoch_us(time) * 1000"),
}
BACKLOG_COPIES = 5
RATE = 100_000
WARM_UP_SECONDS = 5
LOAD_SECONDS = 30
POLL_SECONDS = 0.02
KILLS = 5
PATIENCE_SECONDS = 120


def discard(broker: Broker, topic: str, rows: int) -> None:
    assert int(subprocess.check_output([os.environ["WEIR_DISCARD"], broker.kafka.address, topic])) == rows


def read_natively(broker: Broker, topic: str, form: str, rows: int) -> tuple[Cost, Cost]:
    """What Weir and the bare consumer take, in turns. Weir's table stays in the format's folder."""
    # Warms the broker and the page cache.
    discard(broker, topic, rows)
    ours, bare = [], []
    for _ in turns(REPEATS):
        data = emptied(broker.work / "out" / form)
        manifest = weir.write_pipeline(TRADES, broker.reader(topic, until="end"), [DECODERS[form]], data, direct=False)
        ours.append(cost_of(partial(weir.command, "run", manifest, data)))
        bare.append(cost_of(partial(discard, broker, topic, rows)))
    return median(ours), median(bare)


def read_with_peer(broker: Broker, topic: str, peer: str, our_files: list[Path]) -> Cost:
    cost, their_files = jvm.run_peer(broker.work, peer, peer, brokers=broker.kafka.address, trades=topic)
    their_times, our_times = PRECISIONS[peer]
    theirs = peers.fingerprint(TRADES, their_files, their_times)
    ours = peers.fingerprint(TRADES, our_files, our_times)
    assert ours == theirs, f"Weir and {peer} disagree: {ours} and {theirs}"
    return cost


def kafka(work: Path, scale: float) -> None:
    rows = int(ROWS * scale)

    def report(title: str, cost: Cost, against: str) -> None:
        row([title, *(f"{round(rows / seconds, -4):,.0f}" for seconds in (cost.seconds, cost.cpu_seconds)), against])

    with topics.running(work) as broker:
        filled = {form: broker.filled(form, rows) for form in DECODERS}
        table("Messages and reader", "Rows a second", "Rows a CPU second", "Weir against it")
        costs = {form: read_natively(broker, topic, form, rows) for form, topic in filled.items()}
        for form, (ours, bare) in costs.items():
            report(f"{form}, Weir", ours, "")
            report(f"{form}, bare consumer", bare, ratio(bare.seconds / ours.seconds, 0.8))
        found = {form: weir.stored(TRADES, work / "out" / form) for form in filled}
        assert len(set(found.values())) == 1 and found["JSON"][0] == rows, f"the tables differ: {found}"
        ours, _ = costs["JSON"]
        for peer in jvm.PEERS:
            cost = read_with_peer(broker, filled["JSON"], peer, weir.published_files(work / "out/JSON"))
            report(f"JSON, {peer}", cost, ratio(cost.seconds / ours.seconds, 5))


class Watcher:
    """Asks a server again and again for each partition's newest message, and notes when the answers came."""

    def __init__(self) -> None:
        self.answered_ns: list[int] = []
        # For each answer, the highest `trade_id` in each partition. All lower ones of the partition are visible too.
        self.newest_ids: list[list[int]] = []
        self.ids, self.sent_ns = [-1] * PARTITIONS, [0] * PARTITIONS

    def poll(self, server: weir.Server) -> None:
        since = np.datetime64(min(self.sent_ns), "ns")
        answer = server.sql(
            f"SELECT trade_id % {PARTITIONS} AS part, max(trade_id) AS id, max(time) AS sent "
            f"FROM t WHERE time >= '{since}Z' GROUP BY 1"
        )
        self.answered_ns.append(time.time_ns())
        for part, newest, sent in zip(*(column.cast(pa.int64()).to_pylist() for column in answer.columns), strict=True):
            self.ids[part], self.sent_ns[part] = newest, sent
        self.newest_ids.append(self.ids.copy())

    def until(self, server: weir.Server, sent_ns: int = 0, trade_id: int = 0) -> None:
        """Polls until every partition shows a message that was sent so late, and has so high a number."""
        deadline = max(time.time(), sent_ns / 1e9) + PATIENCE_SECONDS
        while min(self.sent_ns) < sent_ns or min(self.ids) < trade_id:
            assert time.time() < deadline, f"rows do not come: {server.status()}"
            time.sleep(POLL_SECONDS)
            self.poll(server)

    def delays_ms(self, messages: pa.Table) -> list[float]:
        """For each message, the time from its send until the first answer that covered it."""
        ids, sent_ns = (messages[name].cast(pa.int64()).to_numpy() for name in ("trade_id", "time"))
        answered_ns, delays = np.array(self.answered_ns), []
        for part, newest in enumerate(np.array(self.newest_ids).T):
            own = ids % PARTITIONS == part
            delays += ((answered_ns[np.searchsorted(newest, ids[own])] - sent_ns[own]) / 1e6).tolist()
        return delays


def measure_delays(server: weir.Server, watcher: Watcher, rate: int) -> None:
    watcher.until(server, time.time_ns() + WARM_UP_SECONDS * 10**9)
    start = time.time_ns()
    end = start + LOAD_SECONDS * 10**9
    watcher.until(server, end)
    window = f"time >= '{np.datetime64(start, 'ns')}Z' AND time < '{np.datetime64(end, 'ns')}Z'"
    delays = watcher.delays_ms(server.sql(f"SELECT trade_id, time FROM t WHERE {window}"))
    assert len(delays) > 0.99 * rate * LOAD_SECONDS, f"the producer sent only {len(delays)} messages"
    row(["From a send until a query shows it, at the median", f"{np.median(delays):.0f} ms"])
    row(["From a send until a query shows it, at p99", at_most(float(np.percentile(delays, 99)), 500, "ms")])


def kill(server: weir.Server) -> int:
    os.kill(server.pid, signal.SIGKILL)
    return time.time_ns()


def latency(work: Path, scale: float) -> None:
    """The scale is a factor on the rate."""
    data, watcher, outages = emptied(work / "out/Weir"), Watcher(), []
    table("Measure", "Result")
    with topics.running(work) as broker, broker.feeding("live", int(RATE * scale)) as feed:
        reader, decoder = broker.reader("live"), DECODERS["JSON"]
        manifest = weir.write_pipeline(TRADES, reader, [decoder], data, direct=False, checkpointInterval="100ms")
        with weir.serve(manifest, data) as server:
            measure_delays(server, watcher, int(RATE * scale))
            killed = kill(server)
        for number in range(1, KILLS + 1):
            with weir.serve(manifest, data) as server:
                watcher.until(server, killed)
                outages.append((watcher.answered_ns[-1] - killed) / 1e9)
                watcher.until(server, time.time_ns() + 2 * 10**9)
                if number < KILLS:
                    killed = kill(server)
                else:
                    assert_exactly_once(server, watcher, feed.stop())
    row(["From a kill until a query shows messages sent after it, at the longest", at_most(max(outages), 5, "s", 2)])


def assert_exactly_once(server: weir.Server, watcher: Watcher, sent: int) -> None:
    watcher.until(server, trade_id=sent - PARTITIONS)
    ids = np.sort(server.sql("SELECT trade_id FROM t")[0].to_numpy())
    assert np.array_equal(ids, np.arange(sent)), f"{len(ids)} rows of {sent} messages are not each message once"


def backlog(work: Path, scale: float) -> None:
    rows = int(ROWS * scale)
    with topics.running(work) as broker:
        topic, messages = broker.filled("JSON", rows, BACKLOG_COPIES), rows * BACKLOG_COPIES
        data = emptied(work / "out/Weir")
        manifest = weir.write_pipeline(
            TRADES, broker.reader(topic, until="end"), [DECODERS["JSON"]], data, direct=False
        )
        with weir.serve(manifest, data) as server:
            while server.status()["phase"] != "Finished":
                time.sleep(0.1)
            reading = server.mebibytes("VmHWM")
            assert server.sql("SELECT count(*) FROM t")[0][0].as_py() == messages
    table("Backlog", "Peak memory")
    row([f"{messages:,} JSON messages", at_most(reading, 384, "MiB")])
