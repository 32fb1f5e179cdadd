"""Runs the idioms of docs/kdb.md as the page writes them, and looks up the names that it uses.

No q is at hand, so each expected value is worked out here from what q's documentation says that the idiom means.
"""

import io
import json
import math
import re
from datetime import datetime, timedelta
from itertools import accumulate
from statistics import mean, pstdev

import pyarrow.csv
import pyarrow.parquet
import pytest
import yaml
from docs.pages import ROOT, spans
from harness.weir import DATABASE, Weir, csv_unit, database, pipeline, table

DOCS = ROOT / "docs"
PAGE = (DOCS / "kdb.md").read_text()
TYPES = json.loads((DOCS / "schema.json").read_text())["definitions"]
NODES = {name: schema for kind in TYPES["Node"]["oneOf"] for name, schema in kind["properties"].items()}

# The page


def rows_of(text):
    """The cells of each row of the text's tables, less their headings."""
    bodies = re.findall(r"^\|-.*\n((?:\|.*\n)+)", text, re.MULTILINE)
    return [[cell.strip() for cell in line.split("|")[1:-1]] for body in bodies for line in body.splitlines()]


def sections(text, level):
    parts = re.split(rf"^{'#' * level} (.+)\n", text, flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


CHAPTERS = sections(PAGE, 2)


def idioms():
    """Each piece of q, with the query and the nodes that the page gives for it. Either may be None."""
    for title, text in sections(CHAPTERS["q in SQL"], 3).items():
        if blocks := dict(re.findall(r"```(\w+)\n(.*?)\n```", text, re.DOTALL)):
            yield blocks["q"], blocks["sql"], yaml.safe_load(blocks.get("yaml", ""))
        for row in rows_of(text):
            q, sql, *rest = [next(iter(spans(cell)), None) for cell in row]
            query = sql and f"SELECT time, sym, {sql} AS x FROM trades"
            if title == "Along a column":
                nodes = rest[0] and [{"keyBy": {"columns": ["sym"]}}, yaml.safe_load(rest[0])]
                if nodes and "fill" in nodes[-1]:  # It works in place.
                    nodes.append({"renameColumns": {"columns": {"price": "x"}}})
                yield q, query, nodes
            elif title == "Values":
                yield q, query, [{"map": {"columns": ["time", "sym", f"{sql} AS x"]}}]
            else:
                yield q, f"SELECT * FROM trades WHERE {sql}", [{"filter": {"where": sql}}]


IDIOMS = list(idioms())
QUERIES = {q: sql for q, sql, _ in IDIOMS if sql}
STREAMS = {q: nodes for q, _, nodes in IDIOMS if nodes}

# The tables, with nulls at a group's start, middle and end, and rows on the edges of bars and windows.

OPEN = datetime.fromisoformat("2026-03-02T09:30:00Z")
MINUTE = timedelta(minutes=1)
COLUMNS = {
    "trades": {"time": "timestamp", "sym": "symbol", "price": "float", "size": "long"},
    "quotes": {"time": "timestamp", "sym": "symbol", "bid": "float"},
}


def timed(name, *rows):
    return [dict(zip(COLUMNS[name], (OPEN + timedelta(seconds=at), *rest), strict=True)) for at, *rest in rows]


TRADES = timed(
    "trades",
    (0, "AAPL", 10.0, 1),
    (5, "IBM", None, 2),
    (60, "AAPL", 12.0, 5),
    (70, "MSFT", -3.5, -3),
    (130, "AAPL", None, 4),
    (299, "IBM", 21.5, 3),
    (300, "AAPL", 16.0, 2),
    (310, "AAPL", 11.5, 5),
    (400, "IBM", 19.0, 6),
    (410, "IBM", None, 1),
)
QUOTES = timed(
    "quotes",
    (0, "AAPL", 9.0),
    (20, "AAPL", 9.5),
    (30, "IBM", 20.0),
    (60, "AAPL", 11.0),
    (100, "AAPL", 13.0),
    (240, "AAPL", 15.0),
    (305, "AAPL", None),
    (350, "IBM", 18.0),
    (401, "IBM", 17.0),
)
TABLES = {"trades": TRADES, "quotes": QUOTES}

# What q gives. None is its null.


def groups(key):
    found = {}
    for row in TRADES:
        found.setdefault(key(row), []).append(row)
    return found


BY_SYM = groups(lambda row: row["sym"])


def known(values):
    return [value for value in values if value is not None]


def avg(values):
    return mean(known(values)) if known(values) else None


def least(value):
    """In a comparison, a null is below everything."""
    return -math.inf if value is None else value


def divide(left, right):
    if left is None:
        return None
    return left / right if right else math.copysign(math.inf, left)


def along(column, function):
    """`function` is given a group's values up to each row."""
    return [
        {"time": row["time"], "sym": sym, "x": function([earlier[column] for earlier in rows[: index + 1]])}
        for sym, rows in BY_SYM.items()
        for index, row in enumerate(rows)
    ]


def each(function):
    return [{"time": row["time"], "sym": row["sym"], "x": function(row["price"], row["size"])} for row in TRADES]


def where(column, condition):
    return [row for row in TRADES if condition(row[column])]


def delta(values):
    if len(values) == 1:
        return values[0]
    return None if None in values[-2:] else values[-1] - values[-2]


def bars():
    for (start, sym), rows in groups(lambda row: ((row["time"] - OPEN) // (5 * MINUTE), row["sym"])).items():
        priced = [row for row in rows if row["price"] is not None]
        vwap = sum(row["size"] * row["price"] for row in priced) / sum(row["size"] for row in priced)
        yield {"windowStart": OPEN + start * 5 * MINUTE, "sym": sym, "n": len(rows), "vwap": vwap}


def quotes(sym, until):
    return [quote for quote in QUOTES if quote["sym"] == sym and quote["time"] <= until]


def window_join(prevailing):
    for trade in TRADES:
        start = trade["time"] - MINUTE
        standing = quotes(trade["sym"], start)[-1:] if prevailing else []
        taken = [quote for quote in quotes(trade["sym"], trade["time"]) if quote["time"] >= start or quote in standing]
        yield {"time": trade["time"], "sym": trade["sym"], "bid": avg([quote["bid"] for quote in taken])}


def last(rows, column):
    return rows[-1][column] if rows else None


WINDOWS = r"[-0D00:01 0D00:00 +\: trades`time; `sym`time; trades; (quotes; (avg; `bid))]"
EXPECTED = {
    "3 mavg price": along("price", lambda values: avg(values[-3:])),
    "3 msum price": along("price", lambda values: sum(known(values[-3:]))),
    "3 mdev size": along("size", lambda values: pstdev(values[-3:])),
    "0.25 ema size": along("size", lambda values: [*accumulate(values, lambda old, new: 0.75 * old + 0.25 * new)][-1]),
    "sums size": along("size", sum),
    "prev price": along("price", lambda values: [None, *values][-2]),
    "deltas price": along("price", delta),
    "fills price": along("price", lambda values: [None, *known(values)][-1]),
    "size % 4": each(lambda _, size: size / 4),
    "size mod 4": each(lambda _, size: size % 4),
    "5 xbar price": each(lambda price, _: price and price // 5 * 5),
    "0 ^ price": each(lambda price, _: price or 0),
    "price % 0": each(lambda price, _: divide(price, 0)),
    "?[size > 2; price; 0n]": each(lambda price, size: price if size > 2 else None),
    "size within 2 4": where("size", lambda size: 2 <= size <= 4),
    "time.minute within 09:30 09:34": where("time", lambda time: (9, 30) <= (time.hour, time.minute) <= (9, 34)),
    "time > 2026.03.02D09:35": where("time", lambda time: time > OPEN + 5 * MINUTE),
    "sym in `AAPL`IBM": where("sym", lambda sym: sym in ("AAPL", "IBM")),
    'sym like "A?P*"': where("sym", lambda sym: sym[0] == "A" and sym[2] == "P"),
    'sym like "[IM]*"': where("sym", lambda sym: sym[0] in "IM"),
    "null price": where("price", lambda price: price is None),
    "price < 12": where("price", lambda price: least(price) < 12),
    "price <> 12": where("price", lambda price: price != 12),
    "0w = price % size - 1": [row for row in TRADES if divide(row["price"], row["size"] - 1) == math.inf],
    "select n: count price, vwap: size wavg price by 0D00:05 xbar time, sym from trades": list(bars()),
    "select last price by sym from trades": [
        {"sym": sym, "price": last(rows, "price")} for sym, rows in BY_SYM.items()
    ],
    "select from trades where size = (max; size) fby sym": [
        row for row in TRADES if row["size"] == max(other["size"] for other in BY_SYM[row["sym"]])
    ],
    "trades lj select last bid by sym from quotes": [
        row | {"bid": last([quote for quote in QUOTES if quote["sym"] == row["sym"]], "bid")} for row in TRADES
    ],
    "aj[`sym`time; trades; quotes]": [row | {"bid": last(quotes(row["sym"], row["time"]), "bid")} for row in TRADES],
    "wj1" + WINDOWS: list(window_join(prevailing=False)),
    "wj" + WINDOWS: list(window_join(prevailing=True)),
}

# What Weir gives


def as_csv(rows):
    lines = [rows[0], *(row.values() for row in rows)]
    return "".join(",".join("" if value is None else str(value) for value in line) + "\n" for line in lines)


def streaming(number, nodes):
    """A pipeline that feeds the nodes from the tables' files, and writes what they give as Parquet."""
    feeds = [
        [
            {"name": f"{name}-file", "readFiles": {"paths": [f"{name}.csv"]}},
            {"name": f"{name}-decode", "decodeCsv": {}},
            {"name": name, "applySchema": {"database": DATABASE, "table": name}},
        ]
        for name in nodes[0].get("inputs", ["trades"])
    ]
    named = [{"name": f"step-{index}", **node} for index, node in enumerate(nodes)]
    return pipeline(*feeds, named, [{"name": "out", "writeFiles": {"path": f"out/{number}"}}], name=f"idiom-{number}")


@pytest.fixture(scope="module")
def market(tmp_path_factory):
    with Weir(tmp_path_factory.mktemp("kdb")) as weir:
        for name, rows in TABLES.items():
            weir.land(f"{name}.csv", as_csv(rows))
        weir.declare(
            database(*(table(name, columns) for name, columns in COLUMNS.items())),
            pipeline(*(csv_unit(name, readFiles={"paths": [f"{name}.csv"]}) for name in TABLES)),
            *(streaming(number, nodes) for number, nodes in enumerate(STREAMS.values())),
        )
        weir.run()
        yield weir


def assert_gives(found, q):
    """Compares in any order, and only the columns that q gives."""

    def plain(rows):
        cells = [[row[column] for column in EXPECTED[q][0]] for row in rows]
        return sorted(cells, key=lambda row: [str(value) for value in row if isinstance(value, str | datetime)])

    assert len(found) == len(EXPECTED[q])
    for row, wanted in zip(plain(found), plain(EXPECTED[q]), strict=True):
        assert row == [pytest.approx(value) if isinstance(value, float) else value for value in wanted]


def test_the_page_has_each_idiom_once():
    assert sorted(q for q, *_ in IDIOMS) == sorted(EXPECTED)


@pytest.mark.parametrize("q", QUERIES)
def test_a_query_gives_what_q_does(market, q):
    # CSV, since JSON has no infinities.
    answer = market.command("query", QUERIES[q], "--format", "csv").stdout
    options = pyarrow.csv.ConvertOptions(null_values=[""], strings_can_be_null=True)
    assert_gives(pyarrow.csv.read_csv(io.BytesIO(answer.encode()), convert_options=options).to_pylist(), q)


@pytest.mark.parametrize("q", STREAMS)
def test_nodes_give_what_q_does(market, q):
    assert_gives(pyarrow.parquet.read_table(market.folder / "out" / str(list(STREAMS).index(q))).to_pylist(), q)


# Names


def names_in(schema):
    """Every key and every choice of value, at any depth."""
    if isinstance(schema, list):
        return {name for part in schema for name in names_in(part)}
    if not isinstance(schema, dict):
        return set()
    referred = names_in(TYPES[schema["$ref"].split("/")[-1]]) if "$ref" in schema else set()
    return {*schema.get("properties", ()), *schema.get("enum", ())} | referred | names_in(list(schema.values()))


def names_used(text, pattern):
    return {found[1] for span in spans(text) if (found := re.fullmatch(rf"({pattern})(: .*)?", span))}


def test_each_node_exists_and_has_the_options_beside_it():
    rows = rows_of(CHAPTERS["Nodes"])
    assert len(rows) > 60
    for theirs, ours, options in rows:
        assert spans(ours) and set(spans(ours)) <= set(NODES), theirs
        allowed = names_in([NODES[node] for node in spans(ours)]) | {*NODES, "inputs"}
        assert names_used(options, "[a-zA-Z]+") <= allowed, theirs


def test_names_in_camel_case_elsewhere_are_in_the_schema():
    # A table's first column is KX's.
    ours = re.sub(r"```.*?```|^\|[^|]*", "", PAGE, flags=re.DOTALL | re.MULTILINE)
    used = names_used(ours, "[a-z]+[A-Z][a-zA-Z]*")
    assert "upsertKey" in used
    assert used <= names_in([TYPES["Pipeline"], TYPES["Database"]])
