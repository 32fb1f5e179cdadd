"""Windows and an interval join from Kafka beside Flink and Spark, and an as-of join of files beside DuckDB."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import jvm
import peers
import polars as pl
import topics
import weir
from datasets import FEED_QUOTES, FEED_TRADES, schema
from report import (
    cost_of,
    emptied,
    median,
    peer_row,
    peer_table,
    race,
    ratio,
    row,
    table,
    time_of,
    timing,
    turns,
    wanted,
)
from topics import Broker

REPEATS = 3
LATENESS_MS = 5000
# A trade then matches two quotes on average.
TOLERANCE_MS = 35
TOLERANCE_US = TOLERANCE_MS * 1000
INPUTS = {"trades": FEED_TRADES, "quotes": FEED_QUOTES}


@dataclass(frozen=True)
class Job:
    name: str
    title: str
    # For each input, the columns that every engine decodes.
    reads: Mapping[str, str]
    node: weir.Node
    columns: Mapping[str, str]
    # DuckDB's answer, from tables that have the inputs' names.
    query: str

    def write_manifest(self, work: Path, readers: Mapping[str, weir.Node], decoder: str, direct: bool) -> Path:
        nodes: list[object] = []
        for name, fields in self.reads.items():
            columns = weir.typed({field: INPUTS[name].columns[field] for field in fields.split()})
            nodes += [{"name": f"read-{name}", **readers[name]}, {"name": name, decoder: {"columns": columns}}]
        nodes.append({"name": self.name, "inputs": list(self.reads), **self.node})
        return weir.write_graph(nodes, self.columns, (), weir.kept_folder(work, self.name), direct)

    def result(self, files: list[Path]) -> pl.DataFrame:
        return peers.in_order(self.columns, peers.parquet(files))


BY_MINUTE = {"timeColumn": "time", "period": "1m", "lateness": f"{LATENESS_MS}ms", "groupBy": ["sym"]}
# Leaves out the last trade, whose windows Spark never closes.
CLOSED = "FROM trades WHERE time < (SELECT max(time) FROM trades)"
BAR = [
    "first_value(price ORDER BY time) AS open",
    "max(price) AS high",
    "min(price) AS low",
    "last_value(price ORDER BY time) AS close",
    "sum(price * size) / sum(size) AS vwap",
]
BARS = Job(
    "bars",
    "One-minute bars",
    {"trades": "time sym price size"},
    {"tumblingWindow": {**BY_MINUTE, "aggregates": BAR}},
    schema("windowStart:timestamp sym:symbol open:float high:float low:float close:float vwap:float"),
    f"""
    SELECT date_trunc('minute', time) AS windowStart, sym, arg_min(price, time) AS open, max(price) AS high,
        min(price) AS low, arg_max(price, time) AS close, sum(price * size) / sum(size) AS vwap
    {CLOSED} GROUP BY ALL
    """,
)
SUMMARY = ["count(*) AS trades", "avg(price) AS average", "max(price) AS high"]
SLIDING = Job(
    "sliding",
    "Five minutes, each minute",
    {"trades": "time sym price"},
    {"slidingWindow": {**BY_MINUTE, "duration": "5m", "aggregates": SUMMARY}},
    schema("windowStart:timestamp sym:symbol trades:long average:float high:float"),
    f"""
    SELECT date_trunc('minute', time) - to_minutes(back) AS windowStart, sym, {", ".join(SUMMARY)}
    FROM ({CLOSED}), range(5) AS minutes(back) GROUP BY ALL
    """,
)

BY_SYMBOL = {"by": ["sym"], "timeColumn": "time"}
BOTH = {"trades": "time sym price size trade_id", "quotes": "time sym bid ask"}
MATCH = schema("time:timestamp sym:symbol price:float size:long trade_id:long time_right:timestamp bid:float ask:float")
SELECT_MATCH = "SELECT t.time, t.sym, price, size, trade_id, q.time AS time_right, bid, ask"
NEAR = {"kind": "interval", "tolerance": f"{TOLERANCE_MS}ms", "lateness": f"{LATENESS_MS}ms", "inner": True}
INTERVAL = Job(
    "interval",
    "Interval join",
    BOTH,
    {"merge": {**BY_SYMBOL, **NEAR}},
    MATCH,
    # Without the slots it would try every pair of a symbol's rows.
    f"""
    WITH t AS (SELECT *, epoch_us(time) // {TOLERANCE_US} AS slot FROM trades),
        q AS (SELECT *, epoch_us(time) // {TOLERANCE_US} + unnest([-1, 0, 1]) AS slot FROM quotes)
    {SELECT_MATCH} FROM t JOIN q USING (sym, slot)
    WHERE abs(epoch_us(t.time) - epoch_us(q.time)) <= {TOLERANCE_US}
    """,
)
AS_OF = Job(
    "as-of",
    "As-of join",
    BOTH,
    {"merge": {**BY_SYMBOL, "kind": "asOf"}},
    MATCH,
    f"{SELECT_MATCH} FROM trades t ASOF LEFT JOIN quotes q ON t.sym = q.sym AND t.time >= q.time",
)


def rows_of_each(job: Job, scale: float) -> int:
    """Every job reads the same number of messages."""
    return int(FEED_TRADES.rows * scale / len(job.reads))


def fill(broker: Broker, job: Job, scale: float) -> tuple[dict[str, str], Path]:
    """Each input's topic, and a manifest that reads them."""
    filled = {name: broker.filled("JSON", rows_of_each(job, scale), dataset=INPUTS[name]) for name in job.reads}
    readers = {name: broker.reader(topic, until="end") for name, topic in filled.items()}
    return filled, job.write_manifest(broker.work, readers, "decodeJson", direct=False)


def compete(broker: Broker, job: Job, scale: float) -> dict[str, float]:
    """The seconds that each engine took."""
    filled, manifest = fill(broker, job, scale)
    rows, data = rows_of_each(job, scale), broker.work / "out/Weir"
    for name in job.reads:
        peers.DUCKDB.register(name, INPUTS[name].frame(rows).to_arrow())
    expected = peers.in_order(job.columns, f"({job.query})")
    for name in job.reads:
        peers.DUCKDB.unregister(name)

    def check(engine: str, files: list[Path]) -> None:
        found = job.result(files)
        if "windowStart" in job.columns:
            found = found.filter(pl.col("windowStart") <= expected["windowStart"].max())
        peers.assert_close(engine, found, expected)

    # The first run warms the broker and the page cache.
    _, *costs = (cost_of(partial(weir.command, "run", manifest, emptied(data))) for _ in (None, *turns(REPEATS)))
    seconds = {"Weir": median(costs).seconds}
    check("Weir", weir.published_files(data))
    settings = {"job": job.name, "latenessMs": LATENESS_MS, "toleranceMs": TOLERANCE_MS, **filled}
    for peer in jvm.PEERS:
        cost, files = jvm.run_peer(broker.work, peer, f"{peer}Windows", brokers=broker.kafka.address, **settings)
        check(peer, files)
        seconds[peer] = cost.seconds
    return seconds


def windows(work: Path, scale: float) -> None:
    with topics.running(work) as broker:
        table("Job", "Weir", *jvm.PEERS, "Against the faster")
        for job in (BARS, SLIDING, INTERVAL):
            if wanted(job.title):
                ours, *theirs = compete(broker, job, scale).values()
                row([job.title, *map(time_of, (ours, *theirs)), ratio(min(theirs) / ours, 5) if theirs else ""])


def joins(work: Path, scale: float) -> None:
    sources = {name: dataset.files(work, scale) for name, dataset in INPUTS.items()}
    readers = {name: {"readFiles": {"paths": [f"{source}/*.csv"]}} for name, source in sources.items()}
    manifest = AS_OF.write_manifest(work, readers, "decodeCsv", direct=True)
    tables = (f"{name} AS (FROM {peers.scan(INPUTS[name], 'csv', source)})" for name, source in sources.items())
    query = f"WITH {', '.join(tables)} {AS_OF.query}"
    with_duckdb = timing(partial(peers.save_with_duckdb, query))
    seconds = race(work, REPEATS, {"Weir": weir.running(manifest), "DuckDB": with_duckdb})
    found = AS_OF.result(weir.published_files(work / "out/Weir"))
    peers.assert_close("Weir", found, AS_OF.result([work / "out/DuckDB/t.parquet"]))
    peer_table(f"{AS_OF.title} of CSV files")
    peer_row(f"{len(found):,} trades, and as many quotes", seconds["Weir"], "DuckDB", seconds["DuckDB"])
