"""How long a checkpoint holds up the rows, when the state has a million keys that all keep changing."""

import statistics
import time
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import peers
import polars as pl
import weir
from datasets import DAY_NS, METERS, ROWS_A_METER, schema
from report import at_most, emptied, row, table, wanted

POLL_SECONDS = 0.05
PAUSE = "weir_checkpoint_pause_seconds"
ALPHA, SIZE = 0.1, 5
# One meter in a hundred, whose every value is checked.
SAMPLE = "meter LIKE '%00'"


@dataclass(frozen=True)
class Case:
    node: weir.Node
    # The result's count of rows, and its rows for the sample.
    rows: int
    expected: pl.DataFrame
    columns: dict[str, str] = field(default_factory=lambda: METERS.columns)


def cases(source: Path, rows: int, keys: int) -> dict[str, Case]:
    sample = peers.in_order(METERS.columns, f"{peers.scan(METERS, 'csv', source)} WHERE {SAMPLE}")
    aggregates = ["count(*) AS reports", "avg(watts) AS average", "max(watts) AS high"]
    watts, day = pl.col("watts"), pl.col("time") - pl.col("time") % (DAY_NS // 1000)
    return {
        "window": Case(
            # All the rows are of one day.
            {"tumblingWindow": {"timeColumn": "time", "period": "1d", "groupBy": ["meter"], "aggregates": aggregates}},
            keys,
            sample.group_by(day.alias("windowStart"), "meter").agg(
                reports=pl.len(), average=watts.mean(), high=watts.max()
            ),
            schema("windowStart:timestamp meter:string reports:long average:float high:float"),
        ),
        "ema": Case(
            {"ema": {"column": "watts", "alpha": ALPHA, "groupBy": ["meter"]}},
            rows,
            sample.with_columns(watts.ewm_mean(alpha=ALPHA, adjust=False).over("meter")),
        ),
        "sma": Case(
            {"sma": {"column": "watts", "size": SIZE, "groupBy": ["meter"]}},
            rows,
            sample.with_columns(watts.rolling_mean(SIZE, min_samples=1).over("meter")),
        ),
        "deduplicate": Case(
            # Each meter is remembered until just before its next report, which replaces it.
            {"deduplicate": {"by": ["meter"], "timeColumn": "time", "within": f"{keys - 1}ms"}},
            rows - rows // 10,
            sample.unique(),
        ),
    }


def watch(server: weir.Server) -> list[dict[str, float]]:
    """The metrics, again and again, until the unit has finished."""
    polls, has_finished = [], False
    while not has_finished:
        time.sleep(POLL_SECONDS)
        has_finished = server.status()["phase"] == "Finished"
        polls.append(server.metrics())
    return polls


def pauses_ms(polls: list[dict[str, float]], keys: int) -> list[float]:
    """Leaves out checkpoints from before every key has come, and the last one, which has no rows to hold up."""
    full = (poll for poll in polls if poll.get("weir_rows_read_total", 0) * 0.9 >= keys)
    steps = [
        [after[name] - before[name] for name in (f"{PAUSE}_count", f"{PAUSE}_sum")] for before, after in pairwise(full)
    ]
    seen = [(count, seconds) for count, seconds in steps if count][:-1]
    assert all(count == 1 for count, _ in seen), f"checkpoints came faster than the polls: {seen}"
    return [seconds * 1000 for _, seconds in seen]


def check(name: str, case: Case, data: Path) -> None:
    stored = peers.parquet(weir.published_files(data))
    ((count,),) = peers.DUCKDB.execute(f"SELECT count(*) FROM {stored}").fetchall()
    assert count == case.rows, f"{name} gave {count} rows, and not {case.rows}"
    peers.assert_close(name, peers.in_order(case.columns, f"{stored} WHERE {SAMPLE}"), case.expected.sort(pl.all()))


def pauses(work: Path, scale: float) -> None:
    source, rows = METERS.files(work, scale), int(METERS.rows * scale)
    keys = rows // ROWS_A_METER
    table("Node", "State", "Checkpoints", "Median pause", "Longest")
    for name, case in cases(source, rows, keys).items():
        if not wanted(name):
            continue
        nodes = [
            {"name": "read", "readFiles": {"paths": [f"{source}/*.csv"]}},
            {"name": "decode", "decodeCsv": {"columns": weir.typed(METERS.columns)}},
            {"name": name, **case.node},
        ]
        folder, data = weir.kept_folder(work, name), emptied(work / "out/Weir")
        manifest = weir.write_graph(nodes, case.columns, (), folder, direct=False, checkpointInterval="250ms")
        with weir.serve(manifest, data) as server:
            polls = watch(server)
        check(name, case, data)
        state, taken = max(poll.get("weir_state_bytes", 0) for poll in polls), pauses_ms(polls, keys)
        figures = [f"{statistics.median(taken):.0f} ms", at_most(max(taken), 100, "ms")] if taken else ["", ""]
        row([f"`{next(iter(case.node))}`", f"{state / 2**20:.0f} MiB", str(len(taken)), *figures])
