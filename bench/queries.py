"""Queries beside DuckDB over the same files, and the cost of a long table log."""

import math
import random
import statistics
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import weir
from datasets import START_NS, TRADES
from report import at_most, emptied, ratio, row, table, timed, wanted

ROWS = 100_000_000
LOOKUPS = 200
SCANS = {
    "Sum and mean of all rows": "SELECT count(*), sum(size), avg(price) FROM t",
    "Grouped by exchange and side": "SELECT exchange, side, sum(size), max(price) FROM t GROUP BY 1, 2",
    "Volume-weighted price by symbol": "SELECT sym, sum(price * size) / sum(size) FROM t GROUP BY 1",
}


def assert_same(ours: pa.Table, theirs: pa.Table) -> None:
    def rows(answer: pa.Table) -> list[tuple[Any, ...]]:
        # DuckDB gives times in microseconds, with the rest in a column of their own.
        if "time__ns" in answer.column_names:
            micros, nanos = (answer[name].cast(pa.int64()).to_numpy() for name in ("time", "time__ns"))
            answer = answer.drop_columns("time__ns").set_column(0, "time", pa.array(micros * 1000 + nanos))
        columns = (c.cast(pa.int64()) if pa.types.is_timestamp(c.type) else c for c in answer.columns)
        return sorted(zip(*(column.to_pylist() for column in columns), strict=True))

    for left, right in zip(rows(ours), rows(theirs), strict=True):
        pairs = zip(left, right, strict=True)
        assert all(math.isclose(a, b) if isinstance(a, float) else a == b for a, b in pairs), (left, right)


def lookups(symbols: list[str]) -> list[str]:
    rng, start = random.Random(1), datetime.fromtimestamp(START_NS // 10**9, UTC)
    hours = (start + timedelta(hours=rng.randrange(47)) for _ in range(LOOKUPS))
    where = "sym = '{}' AND time >= '{:%FT%TZ}' AND time < '{:%FT%TZ}'"
    return [where.format(rng.choice(symbols), hour, hour + timedelta(hours=1)) for hour in hours]


def queries(work: Path, scale: float) -> None:
    # These files are too large to keep, so they go with the output.
    source, data = TRADES.files(work / "out", scale * ROWS / TRADES.rows), emptied(work / "out/Weir")
    manifest = weir.write_manifest(TRADES, source, data)
    for verb in ("run", "maintain"):
        weir.command(verb, manifest, data)
    compare(manifest, data)


def compare(manifest: Path, data: Path) -> None:
    peer = duckdb.connect(config={"autoinstall_known_extensions": False})
    peer.execute("SET parquet_metadata_cache = true; SET enable_progress_bar = false")
    peer.execute(f"CREATE VIEW t AS FROM read_parquet({[str(file) for file in weir.published_files(data)]})")
    symbols = [name for (name,) in peer.execute("SELECT sym FROM t GROUP BY 1 ORDER BY count(*) DESC, 1").fetchall()]
    lookup = "SELECT time{}, price, size FROM t WHERE {}"
    groups = {
        f"One hour of {kind}": [(lookup.format("", w), lookup.format(", time__ns", w)) for w in lookups(s)]
        for kind, s in (("a random symbol", symbols), ("one of the 20 busiest symbols", symbols[:20]))
    } | {name: [(sql, sql)] * 5 for name, sql in SCANS.items()}

    def ask_peer(sql: str) -> pa.Table:
        return peer.sql(sql).to_arrow_table()

    table("Query", "Weir", "DuckDB", "Against DuckDB")
    with weir.serve(manifest, data) as server:
        for name in filter(wanted, groups):
            ours, theirs = [], []
            for number, (our_sql, their_sql) in enumerate(groups[name]):
                ours.append(timed(partial(server.sql, our_sql)))
                theirs.append(timed(partial(ask_peer, their_sql)))
                if number % 10 == 0:
                    assert_same(ours[-1][1], theirs[-1][1])
            mine, peers = (statistics.median(taken for taken, _ in results) for results in (ours, theirs))
            row([name, f"{mine:.1f} ms", f"{peers:.1f} ms", ratio(peers / mine, 1 if name in SCANS else 2)])


def commits(work: Path, scale: float) -> None:
    """Each commit is a roll of one new file, a second later than the last. Maintenance runs as it does by default."""
    source, data = emptied(work / "out/in"), emptied(work / "out/Weir")
    header, start = ",".join(TRADES.columns), datetime.fromtimestamp(START_NS // 10**9, UTC)
    table("After", "A roll with its commit", "A query of the last ten seconds")
    with weir.serve(weir.write_manifest(TRADES, source, data, watch=True), data) as server:
        rolls, answers = [], []
        for term in range(int(10_000 * scale) + 100):
            now = start + timedelta(seconds=term)
            file = source / f"{term}.csv"
            file.write_text(f"{header}\n" + f"{now:%FT%TZ},A,XNYS,buy,1.5,100,{term}\n" * 10)
            rolls.append(timed(partial(server.roll, term))[0])
            file.unlink()
            sql = f"SELECT count(*) FROM t WHERE time > '{now - timedelta(seconds=10):%FT%TZ}'"
            taken, answer = timed(partial(server.sql, sql))
            assert answer[0][0].as_py() == 10 * min(term + 1, 10)
            answers.append(taken)
    first, last = (
        [statistics.median(t[span]) for t in (rolls, answers)] for span in (slice(100, 200), slice(-100, None))
    )
    row(["100 commits", *(f"{taken:.1f} ms" for taken in first)])
    later = (at_most(taken, round(2 * before, 1), "ms", 1) for before, taken in zip(first, last, strict=True))
    row([f"{len(rolls) - 100:,} commits", *later])
