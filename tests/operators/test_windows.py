"""Windows and running aggregates give what DuckDB gives for the whole input, whatever happens on the way."""

import os

from operators.markets import Market

ROWS = 20_000
BY_SYM = {"groupBy": ["sym"]}
BY_TIME = {"timeColumn": "time", "lateness": "5s", **BY_SYM}

# Each as Weir takes it, and as DuckDB does if that differs.
FEW = {
    "count(*)": None,
    "sum(price * size) / sum(size)": None,
    "first_value(price ORDER BY time)": "first(price ORDER BY time, id)",
    "last_value(price ORDER BY time)": "last(price ORDER BY time, id)",
    "median(price)": None,
    "count(DISTINCT size)": None,
    "string_agg(note, ',' ORDER BY id DESC)": None,
}
MANY = FEW | {
    "count(note)": None,
    "count(DISTINCT note)": None,
    "sum(DISTINCT size)": None,
    "avg(size)": None,
    "percentile_cont(0.25) WITHIN GROUP (ORDER BY price)": None,
    "percentile_cont(0.25) WITHIN GROUP (ORDER BY price DESC)": None,
    "stddev(price)": None,
    "var_pop(size)": None,
    "corr(price, id)": "nullif(corr(price, id), 'NaN')",
    "covar_samp(price, size)": None,
    "regr_slope(price, id)": "nullif(regr_slope(price, id), 'NaN')",
    "array_to_string(array_agg(id ORDER BY note DESC NULLS LAST, id), ',')": None,
    "array_to_string(array_agg(DISTINCT id % 7 ORDER BY id % 7), ',')": None,
    "string_agg(DISTINCT note, ',' ORDER BY note)": None,
    "nth_value(id, 2 ORDER BY id DESC)": "list(id ORDER BY id DESC)[2]",
    "first_value(price ORDER BY note, id)": "first(price ORDER BY note, id)",
    "last_value(note ORDER BY price DESC NULLS LAST, id)": "last(note ORDER BY price DESC NULLS LAST, id)",
    "first_value(note ORDER BY size DESC NULLS LAST)": "first(note ORDER BY size DESC NULLS LAST, id)",
    "first_value(note)": "first(note ORDER BY id)",
    "last_value(price) IGNORE NULLS": "last(price ORDER BY id) FILTER (price IS NOT NULL)",
    "sum(size) FILTER (WHERE price > 2500)": None,
    "median(price) FILTER (WHERE size > 15)": None,
    "first_value(id ORDER BY time) FILTER (WHERE size > 15)": "first(id ORDER BY time, id) FILTER (size > 15)",
    "bool_or(size > 17)": None,
    "bit_xor(id)": None,
    "bit_xor(DISTINCT size)": None,
    "min(note)": None,
    "max(time)": None,
    "sum(fee)": None,
    "max(fee)": None,
    "approx_distinct(id % 3)": "count(DISTINCT id % 3)",
    "approx_median(price) BETWEEN min(price) AND max(price)": "bool_or(price >= 0)",
    "approx_percentile_cont(1.0) WITHIN GROUP (ORDER BY price)": "max(price)",
}


def ours(aggregates):
    return [f"{call} AS a{number}" for number, call in enumerate(aggregates)]


def theirs(aggregates):
    return ", ".join(ours(other or call for call, other in aggregates.items()))


def windowed(node, options, aggregates, start, end, rows="trades", by="1, 2, 3"):
    query = f"SELECT {start} AS windowStart, {end} AS windowEnd, sym, {theirs(aggregates)} FROM {rows} GROUP BY {by}"
    return {node: options | {"aggregates": ours(aggregates)}}, ["trades"], query


MINUTE = "time_bucket(INTERVAL 1 MINUTE, time)"
SLIDES = """trades JOIN range(TIMESTAMP '2026-03-02 14:00', TIMESTAMP '2026-03-02 15:00', INTERVAL 2 MINUTE) s(start)
            ON time >= start AND time < start + INTERVAL 5 MINUTE"""
SESSIONS = """(SELECT *, sum(opens::INT) OVER (PARTITION BY sym ORDER BY time, id) AS session FROM (
               SELECT *, coalesce(time - lag(time) OVER (PARTITION BY sym ORDER BY time, id) >= INTERVAL 30 SECOND,
               true) AS opens FROM trades))"""
NUMBERED = "(SELECT *, row_number() OVER (PARTITION BY sym ORDER BY id) - 1 AS n FROM trades)"
# Of the windows that are open at the end, only the earliest is given, and only if it has a row that none has had.
OVERLAPPING = f"""(SELECT *, count(*) OVER (PARTITION BY sym) AS total FROM {NUMBERED})
                  JOIN range(0, {ROWS}, 20) s(start) ON n >= start AND n < start + 50
                  AND (start = 0 OR start + 30 < total)"""
LAST_FIVE = "OVER (PARTITION BY sym ORDER BY id ROWS 4 PRECEDING)"

BRANCHES = {
    "tumbling": windowed("tumblingWindow", BY_TIME | {"period": "1m"}, MANY, MINUTE, f"{MINUTE} + INTERVAL 1 MINUTE"),
    "sliding": windowed(
        "slidingWindow", BY_TIME | {"period": "2m", "duration": "5m"}, FEW, "start", "start + INTERVAL 5 MINUTE", SLIDES
    ),
    "sessions": windowed(
        "sessionWindow",
        BY_TIME | {"gap": "30s"},
        FEW,
        "min(time)",
        "max(time) + INTERVAL 30 SECOND",
        SESSIONS,
        "sym, session",
    ),
    "counted": windowed(
        "countWindow", BY_SYM | {"size": 50, "frequency": 20}, FEW, "start", "max(n) + 1", OVERLAPPING, "sym, start"
    ),
    "whole": windowed(
        "globalWindow",
        BY_SYM | {"countTrigger": 1000, "timeColumn": "time"},
        MANY,
        "min(time)",
        "max(time)",
        NUMBERED,
        "sym, n // 1000",
    ),
    "unaggregated": (
        {"tumblingWindow": {"timeColumn": "time", "lateness": "5s", "period": "1m"}},
        ["trades"],
        f"SELECT id, {MINUTE} AS windowStart, note FROM trades",
    ),
    "running": (
        {"accumulate": BY_SYM | {"aggregates": ours(FEW)[:-1]}},
        ["trades"],
        f"SELECT * EXCLUDE (a6) FROM (SELECT sym, {theirs(FEW)} FROM trades GROUP BY sym)",
    ),
    "rolled": (
        {"rolling": BY_SYM | {"size": 5, "aggregates": ["avg(price) AS mean", "lag(note, 2) AS earlier"]}},
        ["trades"],
        f"SELECT id, avg(price) {LAST_FIVE} AS mean, lag(note, 2) {LAST_FIVE} AS earlier FROM trades",
    ),
    "firsts": (
        {"deduplicate": {"by": ["sym", "size"]}},
        ["trades"],
        "SELECT min(id) AS id, sym, size FROM trades GROUP BY sym, size",
    ),
}
LATEST = "QUALIFY a0 = max(a0) OVER (PARTITION BY sym)"


def test_one_core_gives_duckdbs_answers(weir):
    weir.wrapper = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    market = Market(weir, BRANCHES, trades=ROWS)
    market.run()
    market.check(running=LATEST)


def test_kills_and_rolls_change_nothing(weir):
    market = Market(weir, BRANCHES, trades=ROWS)
    market.run_with_mishaps(seed=1)
    market.check(running=LATEST)
