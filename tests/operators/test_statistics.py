"""The moving averages and `describe`, against pandas."""

import json

import numpy as np
import pandas as pd
import pytest
from harness.weir import Weir
from numpy.testing import assert_allclose
from operators.frames import floats, run

ROWS = 3000
random = np.random.default_rng(1)
TICKS = pd.DataFrame(
    {
        "time": pd.Timestamp("2026-03-02") + pd.to_timedelta(random.integers(0, 10**9, ROWS).cumsum()),
        "sym": random.choice(["a", "b", "c", None], ROWS),
        "price": np.where(random.random(ROWS) < 0.15, np.nan, random.gamma(2, 10, ROWS).round(1)),
        "size": random.integers(-5, 50, ROWS),
        "wild": random.choice([1.5, -4, 9, np.nan, np.inf, -np.inf], ROWS),
    }
)
# Groups of one value, of none, and of one that repeats; and two rows at one time.
TICKS.loc[10:17, "sym"] = ["one", "none", "none", "flat", "flat", "flat", "two", "two"]
TICKS.loc[10:17, "price"] = [5, np.nan, np.nan, 0.1, 0.1, 0.1, 1, 2]
TICKS.loc[17, "time"] = TICKS.time[16]


def twa(rows):
    spans = rows.time.diff().astype("timedelta64[ns]") / pd.Timedelta(1, "s")
    areas = rows.price.shift() * spans
    area, span = (part.rolling(4, min_periods=1).sum() for part in (areas, spans.where(areas.notna())))
    return (area / span).where(span > 0, rows.price)


def sma(column, size):
    return {"sma": {"column": column, "size": size}}, lambda rows: rows[column].rolling(size, min_periods=1).mean()


def ema(column, alpha):
    node = {"ema": {"column": column, "alpha": alpha}}
    return node, lambda rows: rows[column].ewm(alpha=alpha, adjust=False, ignore_na=True).mean()


AVERAGES = {
    "sma_1": sma("price", 1),
    "sma_7": sma("price", 7),
    "sma_long": sma("size", 1000),
    "sma_wild": sma("wild", 3),
    "ema": ema("price", 0.1),
    "ema_latest": ema("size", 1),
    "ema_wild": ema("wild", 0.5),
    "twa": ({"twa": {"column": "price", "timeColumn": "time", "size": 5}}, twa),
}
NUMBERS = {
    "minimum": pd.Series.min,
    "maximum": pd.Series.max,
    "range": lambda values: values.max() - values.min(),
    "length": len,
    "total": lambda values: values.sum(min_count=1),
    "average": pd.Series.mean,
    "numDistinct": pd.Series.nunique,
    "numNull": lambda values: values.isna().sum(),
    "numInfinity": lambda values: np.isinf(values).sum(),
    "median": lambda values: values.dropna().median(),
    "mode": lambda values: values.mode().get(0, np.nan),
    "sampleVar": pd.Series.var,
    "sampleStd": pd.Series.std,
    "populationVar": lambda values: values.var(ddof=0),
    "populationStd": lambda values: values.std(ddof=0),
    "standardError": pd.Series.sem,
    "skew": pd.Series.skew,
}
PERCENTILES = {"p0": 0, "p33_33333": 0.3333333, "p95": 0.95, "p100": 1}
MINUTES = {"tumblingWindow": {"timeColumn": "time", "period": "5m", "groupBy": ["sym"]}}
NANS = {"map": {"columns": ["*", "coalesce(price, CAST('NaN' AS DOUBLE)) AS price"]}}


def described(keys, *before, **options):
    kinds = dict.fromkeys([*NUMBERS, *PERCENTILES], "float") | {"quartiles": "list(float)", "frequency": "string"}
    stats = [*NUMBERS, "quartiles", "frequency"]
    node = {"columns": ["price", "size"], "stats": stats, "percentiles": list(PERCENTILES.values()), **options}
    kept = {f"{stat}_{column}": kind for stat, kind in kinds.items() for column in node["columns"]}
    return keys | kept, *before, {"describe": node}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    branches = {
        "whole": described({}),
        "groups": described({"sym": "symbol"}, groupBy=["sym"]),
        "nans": described({"sym": "symbol"}, NANS, groupBy=["sym"]),
        "windows": described({"windowStart": "timestamp", "sym": "symbol"}, MINUTES),
        "others": (
            {"mode_sym": "symbol", "maximum_sym": "symbol", "numDistinct_sym": "long"},
            {"describe": {"columns": ["sym"], "stats": ["mode", "maximum", "numDistinct"]}},
        ),
        "wild": ({"numInfinity_wild": "long"}, {"describe": {"columns": ["wild"], "stats": ["numInfinity"]}}),
    }
    for name, (node, _) in AVERAGES.items():
        [(kind, options)] = node.items()
        branches[name] = floats("all", "own"), {kind: options | {"as": "all"}}
        branches[name] += ({kind: options | {"as": "own", "groupBy": ["sym"]}},)
    with Weir(tmp_path_factory.mktemp("statistics")) as weir:
        return run(weir, TICKS, branches)


@pytest.mark.parametrize("name", AVERAGES)
def test_an_average_equals_pandas(results, name):
    average = AVERAGES[name][1]
    each = pd.concat(average(rows) for _, rows in TICKS.groupby("sym", dropna=False)).sort_index()
    assert_allclose(results[name]["all"], average(TICKS), rtol=1e-9, atol=1e-12)
    assert_allclose(results[name]["own"], each, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("name", ["whole", "groups", "nans", "windows"])
def test_every_statistic_equals_pandas(results, name):
    def groups(frame):
        keys = [frame[key].fillna("") if key == "sym" else frame[key] for key in found if key in ticks]
        return [rows for _, rows in frame.groupby(keys or np.zeros(len(frame)))]

    found, ticks = results[name], TICKS.assign(windowStart=TICKS.time.dt.floor("5min"))
    for given, rows in zip(groups(found), groups(ticks), strict=True):
        [row] = given.to_dict("records")
        for column in ("price", "size"):
            values = rows[column]
            expected = {stat: measure(values) for stat, measure in NUMBERS.items()}
            expected |= {label: values.quantile(share) for label, share in PERCENTILES.items()}
            assert {stat: row[f"{stat}_{column}"] for stat in expected} == pytest.approx(expected, 1e-9, 1e-9, True)
            assert_allclose(row[f"quartiles_{column}"], values.quantile([0.25, 0.5, 0.75]), rtol=1e-9)
            counts = json.loads(row[f"frequency_{column}"])
            assert {float(value): count for value, count in counts.items()} == values.value_counts().to_dict()


def test_text_and_infinities_are_described(results):
    expected = {"mode_sym": TICKS.sym.mode()[0], "maximum_sym": "two", "numDistinct_sym": TICKS.sym.nunique()}
    assert results["others"].to_dict("records") == [expected]
    assert list(results["wild"].numInfinity_wild) == [np.isinf(TICKS.wild).sum()]
