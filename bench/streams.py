"""Reading Kafka into a table: speed beside the peers, latency, recovery and memory."""

import os
import signal
import statistics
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
from report import Cost, cost_of, emptied, median, row, table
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
    for _ in range(REPEATS):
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
    costs: dict[tuple[str, str], Cost] = {}

    def report(form: str, reader: str, cost: Cost) -> None:
        costs[form, reader] = cost
        row([form, reader, f"{cost.seconds:.2f} s", f"{rows / cost.seconds:,.0f}", f"{rows / cost.cpu_seconds:,.0f}"])

    with topics.running(work) as broker:
        filled = {form: broker.filled(form, rows) for form in DECODERS}
        table("Messages", "Reader", "Time", "Rows a second", "Rows a CPU second")
        for form, topic in filled.items():
            for reader, cost in zip(("Weir", "Bare consumer"), read_natively(broker, topic, form, rows), strict=True):
                report(form, reader, cost)
        files = {form: weir.published_files(work / "out" / form) for form in filled}
        found = {form: peers.fingerprint(TRADES, files[form], peers.WEIR_NANOSECONDS) for form in filled}
        assert len(set(found.values())) == 1 and found["JSON"][0] == rows, f"the tables differ: {found}"
        for peer in jvm.PEERS:
            report("JSON", peer, read_with_peer(broker, filled["JSON"], peer, files["JSON"]))

    table("Messages", "Weir against", "By rows a second", "By rows a CPU second")
    fastest = sorted(jvm.PEERS, key=lambda peer: costs["JSON", peer].seconds)[:1]
    for form, other in [*(("JSON", peer) for peer in fastest), *((form, "Bare consumer") for form in filled)]:
        ours, theirs = costs[form, "Weir"], costs[form, other]
        row([form, other, f"{theirs.seconds / ours.seconds:.2f}x", f"{theirs.cpu_seconds / ours.cpu_seconds:.2f}x"])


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


def measure_delays(server: weir.Server, watcher: Watcher) -> None:
    watcher.until(server, time.time_ns() + WARM_UP_SECONDS * 10**9)
    start = time.time_ns()
    end = start + LOAD_SECONDS * 10**9
    watcher.until(server, end)
    window = f"time >= '{np.datetime64(start, 'ns')}Z' AND time < '{np.datetime64(end, 'ns')}Z'"
    delays = watcher.delays_ms(server.sql(f"SELECT trade_id, time FROM t WHERE {window}"))
    table("From a send until a query shows it", "Messages a second", "Median", "p99", "Longest")
    figures = (f"{delay:.0f} ms" for delay in np.percentile(delays, [50, 99, 100]))
    row([f"{len(delays):,} messages", f"{len(delays) / LOAD_SECONDS:,.0f}", *figures])


def kill(server: weir.Server) -> int:
    os.kill(server.pid, signal.SIGKILL)
    return time.time_ns()


def latency(work: Path, scale: float) -> None:
    """The scale is a factor on the rate."""
    data, watcher, outages = emptied(work / "out/Weir"), Watcher(), []
    with topics.running(work) as broker, broker.feeding("live", int(RATE * scale)) as feed:
        reader, decoder = broker.reader("live"), DECODERS["JSON"]
        manifest = weir.write_pipeline(TRADES, reader, [decoder], data, direct=False, checkpointInterval="100ms")
        with weir.serve(manifest, data) as server:
            measure_delays(server, watcher)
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
    table("From a kill until a query shows messages sent after it", "Median", "Longest")
    row([f"{KILLS} kills", f"{statistics.median(outages):.2f} s", f"{max(outages):.2f} s"])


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
        started = time.perf_counter()
        with weir.serve(manifest, data) as server:
            while server.status()["phase"] != "Finished":
                time.sleep(0.1)
            seconds, reading = time.perf_counter() - started, server.mebibytes("VmHWM")
            assert server.sql("SELECT count(*) FROM t")[0][0].as_py() == messages
            counting = server.mebibytes("VmHWM")
    table("Backlog", "Time", "Peak memory", "With a query that counts the rows")
    row([f"{messages:,} JSON messages", f"{seconds:.1f} s", f"{reading:.0f} MiB", f"{counting:.0f} MiB"])
