"""Each operator, from Parquet into a table, beside DuckDB's SQL or the same pipeline without it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import peers
import polars as pl
import weir
from datasets import FEED_TRADES, Dataset, feed_trades, popular, schema, with_nulls, words
from report import Contender, peer_row, peer_table, race, timing, wanted

REPEATS = 3
USUAL = "time sym price size"
MODEL = Path(__file__).parents[1] / "worker/operators/cases/line.onnx"
# By DuckDB's names.
TYPES = {theirs: ours for ours, theirs in peers.DUCKDB_TYPES.items()} | {"TIMESTAMP": "timestamp"}


def operands(rng: np.random.Generator, rows: int) -> pl.DataFrame:
    vocabulary = words(rng, 5_000, "aeioustnrlcdmABCDE", range(3, 10))
    desk, trader = (vocabulary.gather(popular(rng, len(vocabulary), rows)) for _ in range(2))
    ratio = pl.Series(np.round(rng.lognormal(0, 1, rows), 3))
    return feed_trades(rng, rows).with_columns(
        note=" " + desk + "/" + trader + " order " + pl.Series(rng.integers(0, 10**6, rows)).cast(pl.String) + " ",
        bid=with_nulls(rng, pl.Series(np.round(rng.uniform(5, 900, rows), 2)), 0.2),
        ratio=ratio.scatter(np.arange(100, rows, 100), math.inf),
    )


COLUMNS = FEED_TRADES.columns | schema("note:string bid:float ratio:float")
OPERANDS = Dataset("operands", 2_000_000, COLUMNS, FEED_TRADES.time_format, operands)


@dataclass(frozen=True)
class Case:
    """Give `sql`, a query of `t` that has the same result; or else the columns that the nodes give."""

    nodes: Sequence[Mapping[str, Any]]
    sql: str = ""
    # Besides the usual columns.
    reads: str = ""
    gives: str = ""
    # With no `sql`: a query of the result `t`, which must come to the number of rows that were read.
    total: str = "SELECT count(*) FROM t"


def one(kind: str, sql: str = "", reads: str = "", **options: object) -> Case:
    return Case([{kind: options}], sql, reads)


def adding(kind: str, added: str = "", reads: str = "", **options: object) -> Case:
    usual = " ".join(f"{name}:{COLUMNS[name]}" for name in USUAL.split())
    return Case([{kind: options}], reads=reads, gives=f"{usual} {added}")


def counting(kind: str, total: str = "SELECT sum(n) FROM t", **options: object) -> Case:
    node = {kind: {"aggregates": ["count(*) AS n", "avg(price) AS mean"], **BY_SYMBOL, **options}}
    return Case([node], gives="sym:symbol n:long mean:float", total=total)


def text(kind: str, expression: str, **options: object) -> Case:
    return one(kind, f"SELECT * REPLACE ({expression} AS note) FROM t", "note", columns=["note"], **options)


def over(expression: str, rows: int | None = None, by: str = "PARTITION BY sym") -> str:
    """Adds a column that goes by the last so many rows, or by all so far. It replaces one of its name."""
    name = expression.split()[-1]
    frame = f"{by} ORDER BY time ROWS {rows - 1 if rows else 'UNBOUNDED'} PRECEDING"
    return f"SELECT COLUMNS(lambda c: c != '{name}'), {expression} FROM t WINDOW w AS ({frame})"


BY_SYMBOL: dict[str, Any] = {"groupBy": ["sym"]}
BY_TIME: dict[str, Any] = {"timeColumn": "time", **BY_SYMBOL}
FEATURES: dict[str, Any] = {"features": ["size", "ln(size)", "price"]}
SUMMARY = ["min(time) AS first", "avg(price) AS mean", "max(size) AS most"]
SUMMED = f"SELECT {', '.join(SUMMARY)}, sym"
IN_TURN = "OVER (PARTITION BY sym ORDER BY time)"
VALUED = "SELECT *, price * size AS notional FROM"
PARTS = "year quarter month day hour minute second"
LATEST = weir.typed(schema("sym:symbol bid:float"))

CASES = {
    "No node": Case([], "FROM t"),
    "`applySchema`": one(
        "applySchema",
        "SELECT time, sym, price, size::INT AS size FROM t",
        columns=weir.typed(schema("time:timestamp sym:symbol price:float size:int")),
    ),
    "`map`": one("map", f"{VALUED} t", columns=["*", "price * size AS notional"]),
    "`filter`": one("filter", "FROM t WHERE size > 150 AND sym LIKE '%A%'", where="size > 150 AND sym LIKE '%A%'"),
    "`sql`": one("sql", f"{VALUED} t WHERE size > 150", query=f"{VALUED} input WHERE size > 150"),
    "`renameColumns`": one("renameColumns", "SELECT * RENAME (size AS lots) FROM t", columns={"size": "lots"}),
    "`split` and `union`": Case(
        [
            {"name": "both", "split": {}},
            {"name": "few", "filter": {"where": "size < 100"}},
            {"name": "many", "inputs": ["both"], "filter": {"where": "size > 200"}},
            {"inputs": ["few", "many"], "union": {}},
        ],
        "FROM t WHERE size < 100 OR size > 200",
    ),
    "`merge`, a lookup": Case(
        [
            {"name": "latest", "readParquet": {"columns": LATEST}},
            {"inputs": ["read", "latest"], "merge": {"by": ["sym"]}},
        ],
        "FROM t LEFT JOIN (SELECT sym, arg_max_null(bid, time) AS bid FROM operands GROUP BY 1) USING (sym)",
    ),
    "`deduplicate`": one(
        "deduplicate",
        "SELECT min(time) AS time, sym, arg_min(price, time) AS price, size FROM t GROUP BY ALL",
        by=["sym", "size"],
    ),
    "`fill`": one("fill", "SELECT * REPLACE (coalesce(bid, 0) AS bid) FROM t", "bid", values={"bid": 0}),
    "`fill`, down": one(
        "fill", over("last_value(bid IGNORE NULLS) OVER w AS bid"), "bid", mode="down", columns=["bid"], **BY_SYMBOL
    ),
    "`replaceNull`, by the median": adding("replaceNull", "bid:float", "bid", columns=["bid"]),
    "`replaceInfinity`": one(
        "replaceInfinity",
        over("if(isinf(ratio), max(if(isinf(ratio), NULL, ratio)) OVER w, ratio) AS ratio", by=""),
        "ratio",
        columns=["ratio"],
    ),
    "`timeSplit`": one(
        "timeSplit",
        f"SELECT *, {', '.join(f'{part}(time) AS time_{part}' for part in PARTS.split())}, "
        "dayofweek(time) AS time_dayOfWeek FROM t",
    ),
    "`toUppercase`": text("toUppercase", "upper(note)"),
    "`toLowercase`": text("toLowercase", "lower(note)"),
    "`trim`": text("trim", "trim(note)"),
    "`replaceText`": text("replaceText", "replace(note, 'order', '#')", find="order", **{"with": "#"}),
    "`replaceText`, by a pattern": text(
        "replaceText", "regexp_replace(note, '[0-9]+', '#', 'g')", pattern="[0-9]+", **{"with": "#"}
    ),
    "`splitText`": one(
        "splitText",
        "SELECT *, split_part(note, '/', 1) AS desk, split_part(note, '/', 2) AS rest FROM t",
        "note",
        column="note",
        separator="/",
        into=["desk", "rest"],
    ),
    "`extractText`": one(
        "extractText",
        "SELECT *, regexp_extract(note, 'order ([0-9]+)', 1) AS id FROM t",
        "note",
        column="note",
        pattern="order ([0-9]+)",
        into=["id"],
    ),
    "`tumblingWindow`": one(
        "tumblingWindow",
        f"{SUMMED} FROM t GROUP BY sym, date_trunc('minute', time)",
        period="1m",
        aggregates=SUMMARY,
        **BY_TIME,
    ),
    "`slidingWindow`": one(
        "slidingWindow",
        f"{SUMMED} FROM t, range(5) AS r(back) GROUP BY sym, epoch_us(time) // 60_000_000 - back",
        period="1m",
        duration="5m",
        aggregates=SUMMARY,
        **BY_TIME,
    ),
    "`sessionWindow`": one(
        "sessionWindow",
        f"""
        WITH gaps AS (SELECT *, epoch_us(time) - lag(epoch_us(time)) {IN_TURN} AS gap FROM t)
        {SUMMED} FROM (SELECT *, count(*) FILTER (gap >= 1e6) {IN_TURN} AS n FROM gaps) GROUP BY sym, n
        """,
        gap="1s",
        aggregates=SUMMARY,
        **BY_TIME,
    ),
    "`keyBy` and `countWindow`": Case(
        [{"keyBy": {"columns": ["sym"]}}, {"countWindow": {"size": 100, "aggregates": SUMMARY}}],
        f"{SUMMED} FROM (SELECT *, (row_number() {IN_TURN} - 1) // 100 AS n FROM t) GROUP BY sym, n",
    ),
    "`globalWindow`": one("globalWindow", f"{SUMMED} FROM t GROUP BY sym", aggregates=SUMMARY, **BY_SYMBOL),
    "`timerWindow`": counting("timerWindow", period="100ms"),
    "`reduce`": counting("reduce"),
    "`accumulate`": counting("accumulate", "SELECT sum(n) FROM (SELECT max(n) AS n FROM t GROUP BY sym)"),
    "`describe`": one(
        "describe",
        "SELECT sym, avg(price) AS average_price, stddev(price) AS sampleStd_price, median(price) AS median_price "
        "FROM t GROUP BY 1",
        columns=["price"],
        stats=["average", "sampleStd", "median"],
        **BY_SYMBOL,
    ),
    "`rolling`": one(
        "rolling", over("max(price) OVER w AS high", 20), size=20, aggregates=["max(price) AS high"], **BY_SYMBOL
    ),
    "`sma`": one("sma", over("avg(price) OVER w AS price", 20), column="price", size=20, **BY_SYMBOL),
    "`twa`": one(
        "twa",
        f"""
        SELECT time, sym, coalesce(sum(before * gap) OVER w / sum(gap) OVER w, price) AS price, size
        FROM (SELECT *, lag(price) {IN_TURN} AS before, epoch_us(time) - lag(epoch_us(time)) {IN_TURN} AS gap FROM t)
        WINDOW w AS (PARTITION BY sym ORDER BY time ROWS 18 PRECEDING)
        """,
        column="price",
        size=20,
        **BY_TIME,
    ),
    "`ema`": adding("ema", column="price", alpha=0.1, **BY_SYMBOL),
    "`standardize`": one(
        "standardize",
        over("coalesce((price - avg(price) OVER w) / nullif(stddev_pop(price) OVER w, 0), 0) AS price"),
        columns=["price"],
        **BY_SYMBOL,
    ),
    "`minMaxScale`": one(
        "minMaxScale",
        over("coalesce((price - min(price) OVER w) / nullif(max(price) OVER w - min(price) OVER w, 0), 0) AS price"),
        columns=["price"],
        **BY_SYMBOL,
    ),
    "`oneHot`": one(
        "oneHot",
        "SELECT * EXCLUDE (side), (side = 'buy')::INT AS side_buy, (side = 'sell')::INT AS side_sell FROM t",
        "side",
        column="side",
        categories=["buy", "sell"],
    ),
    "`labelEncode`": one(
        "labelEncode",
        "SELECT time, n AS sym, price, size FROM t "
        "JOIN (SELECT sym, row_number() OVER (ORDER BY min(time)) - 1 AS n FROM t GROUP BY 1) USING (sym)",
        columns=["sym"],
    ),
    "`score`": one(
        "score",
        over("avg(abs(price - size)) OVER w AS score"),
        metric="mae",
        target="price",
        prediction="size",
        **BY_SYMBOL,
    ),
    "`featureHash`": adding("featureHash", "features:list(float)", columns=["sym", "size"], size=16),
    "`dropConstant`": adding("dropConstant"),
    "`linearRegression`": adding("linearRegression", "prediction:float", "bid", target="bid", **FEATURES),
    "`logisticRegression`": adding(
        "logisticRegression", "prediction:boolean", "side", target="side = 'buy'", **FEATURES
    ),
    "`sequentialKMeans`": adding("sequentialKMeans", "cluster:long", k=8, **FEATURES),
    "`predict`, a linear model": adding("predict", "prediction:float", model=str(MODEL), features=["price", "size"]),
    "`apply`": adding("apply", python="def same(trades):\n    return trades\n"),
}


def digest(columns: Mapping[str, str], rows: str) -> tuple[Any, ...]:
    """Floats may differ by their rounding, so they are summed with weights that come from the rest of each row."""
    floats = [name for name, kind in columns.items() if kind == "float"]
    exact = [f'epoch_us("{n}")' if kind == "timestamp" else f'"{n}"' for n, kind in columns.items() if n not in floats]
    key = f"hash({', '.join([*exact, *(f'{name} IS NULL' for name in floats)])})"
    # Values of either sign then count, and do not cancel out.
    sums = (f"fsum((2 * abs({name}) + {name}) * (1 + {key} % 1000))" for name in floats)
    (found,) = peers.DUCKDB.execute(f"SELECT count(*), sum({key}), {', '.join(sums)} FROM {rows}").fetchall()
    return found


def assert_equal(title: str, columns: Mapping[str, str], ours: str, theirs: str) -> None:
    found, expected = digest(columns, ours), digest(columns, theirs)
    is_close = all(map(partial(math.isclose, rel_tol=1e-9), found[2:], expected[2:]))
    assert found[0] and found[:2] == expected[:2] and is_close, f"{title}: {found} is not {expected}"


def pipeline(work: Path, title: str, case: Case, source: Path, gives: Mapping[str, str]) -> Contender:
    reads = weir.typed({name: COLUMNS[name] for name in f"{USUAL} {case.reads}".split()})
    nodes: list[dict[str, Any]] = [{"name": "read", "readParquet": {"columns": reads}}]
    nodes += ({"name": f"node-{place}", **node} for place, node in enumerate(case.nodes))
    for node in nodes:
        if "readParquet" in node:
            node["readParquet"] = {"paths": [str(source)], **node["readParquet"]}
    return weir.running(weir.write_graph(nodes, gives, (), weir.kept_folder(work, f"node {title}"), direct=True))


def beside_sql(work: Path, title: str, case: Case, source: Path) -> None:
    reads = ", ".join(f"{USUAL} {case.reads}".split())
    tables = f"operands AS NOT MATERIALIZED (FROM {peers.scan(OPERANDS, 'parquet', source)})"
    query = f"WITH {tables}, t AS (SELECT {reads} FROM operands) FROM ({case.sql})"
    gives = {name: TYPES[kind] for name, kind, *_ in peers.DUCKDB.execute(f"DESCRIBE {query}").fetchall()}
    theirs = timing(partial(peers.save_with_duckdb, query))
    seconds = race(work, REPEATS, {"Weir": pipeline(work, title, case, source, gives), "DuckDB": theirs})
    found = peers.parquet(weir.published_files(work / "out/Weir"))
    assert_equal(title, gives, found, peers.parquet([work / "out/DuckDB/t.parquet"]))
    peer_row(title, seconds["Weir"], "DuckDB", seconds["DuckDB"])


def beside_nothing(work: Path, title: str, case: Case, source: Path, rows: int) -> None:
    plain = pipeline(work, "none", Case([]), source, {name: COLUMNS[name] for name in USUAL.split()})
    seconds = race(work, REPEATS, {"Weir": pipeline(work, title, case, source, schema(case.gives)), "plain": plain})
    found = peers.parquet(weir.published_files(work / "out/Weir"))
    ((total,),) = peers.DUCKDB.execute(f"WITH t AS (FROM {found}) {case.total}").fetchall()
    assert total == rows, f"{title} accounts for {total} of {rows} rows"
    peer_row(title, seconds["Weir"], "no node", seconds["plain"], target=None)


def nodes(work: Path, scale: float) -> None:
    source = OPERANDS.files(work, scale, "parquet")
    peer_table("Node")
    for title in filter(wanted, CASES):
        if CASES[title].sql:
            beside_sql(work, title, CASES[title], source)
        else:
            beside_nothing(work, title, CASES[title], source, int(OPERANDS.rows * scale))
