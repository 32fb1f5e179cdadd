"""The example in `config/trades`, and the bars that it must make."""

from pathlib import Path

import duckdb
import pyarrow as pa
import yaml

EXAMPLE = Path(__file__).parents[2] / "config/trades/trades.yaml"
BARS = """SELECT strftime(time_bucket(INTERVAL 1 MINUTE, instant), '%H:%M') AS minute, sym,
                 first(price ORDER BY instant) AS open, max(price) AS high, min(price) AS low,
                 last(price ORDER BY instant) AS close, sum(price * size) / sum(size) AS vwap
          FROM (SELECT *, time::TIMESTAMP_NS AS instant FROM trades) GROUP BY ALL ORDER BY ALL"""
STORED_BARS = """SELECT to_char(windowStart, '%H:%M') AS minute, sym, open, high, low, close, vwap
                 FROM market.bars ORDER BY 1, 2"""


def example(**reader):
    """Its Database and its Pipeline, with these options of the reader changed."""
    database, pipeline = yaml.safe_load_all(EXAMPLE.read_text())
    pipeline["spec"]["nodes"][0]["readKafka"] |= reader
    return database, pipeline


def trade(number):
    """Ten a second from 14:30. Sums of their prices are exact, in any order."""
    time = f"2026-03-02T14:{30 + number // 600}:{number // 10 % 60:02}.{number % 10}00000001Z"
    values = {"time": time, "sym": f"S{number % 7}", "exchange": "XNAS", "side": "BS"[number % 2]}
    return values | {"price": number * 37 % 101 / 4, "size": 100 + number, "trade_id": 2**53 + number}


def bars(trades):
    """What STORED_BARS must give once the windows of these trades have closed."""
    with duckdb.connect() as duck:
        found = duck.register("trades", pa.Table.from_pylist(trades)).sql(BARS)
        return [dict(zip(found.columns, row, strict=True)) for row in found.fetchall()]
