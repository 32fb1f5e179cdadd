"""`weir import F > m.yaml && weir run m.yaml` on every file of the corpora, against pyarrow and `csv`."""

import csv
import json

import pyarrow.parquet as pq
from connectors.fetches import day
from formats.loads import ordered
from formats.test_corpora import expected, nearest, streams
from imports.drafts import load, load_each, refusal


def is_held(path, table):
    return "bigendian" not in path.parent.name and all(nearest(field.type) for field in table.schema)


def compare(draft, table):
    is_json = [nearest(field.type) == "json" for field in table.schema]

    def parsed(value, is_json):
        return json.loads(value, object_pairs_hook=tuple) if is_json and value is not None else value

    columns = [[expected(value, flag) for value in table[place]] for place, flag in enumerate(is_json)]
    assert len(draft.types) == table.num_columns
    if len(set(table.column_names)) == table.num_columns:
        assert list(draft.types) == table.column_names
    assert ordered(tuple(map(parsed, row, is_json)) for row in draft.stored()) == ordered(zip(*columns, strict=True))


def compare_each(weir, subtests, tables):
    for path, draft in load_each(weir, subtests, {path: [path] for path in tables}).items():
        with subtests.test(f"{path.parent.name}/{path.name}"):
            compare(draft, tables[path])


def test_parquet_files(weir, corpora, subtests):
    paths = sorted(corpora.glob("parquet-testing/*.parquet"))
    assert len(paths) == 38
    compare_each(weir, subtests, {path: pq.read_table(path) for path in paths if "int96_from_spark" not in path.name})


def test_times_that_no_time_column_holds_are_kept_as_text(weir, corpora):
    # pyarrow lets this file's times wrap around.
    draft = load(weir, corpora / "parquet-testing/int96_from_spark.parquet")
    values = [value for (value,) in draft.stored()]
    assert draft.types == {"a": "string"} and "fits no datetime" in draft.text
    assert (len(values), values.count(None)) == (6, 1) and "9999-12-31T03:00:00Z" in values


def test_arrow_streams(weir, corpora, subtests):
    compare_each(weir, subtests, {path: table for path, table in streams(corpora).items() if is_held(path, table)})


def test_what_no_table_can_hold_is_refused_by_name(weir, corpora):
    others = {path: table for path, table in streams(corpora).items() if not is_held(path, table)}
    assert len(others) == 6
    for path, table in others.items():
        unfit = [f"`{field.name}`" for field in table.schema if not nearest(field.type)]
        assert [*unfit, "big-endian"][0] in refusal(weir, path)


def test_csv_files(weir, corpora, subtests):
    paths = sorted(corpora.rglob("*.csv"))
    assert len(paths) == 16
    readers = {"long": int, "float": float, "date": day, "symbol": str, "string": str}
    drafts = load_each(weir, subtests, {path: [path] for path in paths})
    for path, draft in drafts.items():
        with subtests.test(path.name), path.open(newline="", encoding="utf-8") as file:
            header, *rows = csv.reader(file)
            assert list(draft.types) == [name.strip() for name in header]
            # `csv` cannot tell a null from an empty string.
            stored = [[None if value == "" else value for value in row] for row in draft.stored()]
            read = [readers[kind] for kind in draft.types.values()]
            rows = [[how(text) if text else None for how, text in zip(read, row, strict=True)] for row in rows]
            assert ordered(stored) == ordered(rows)
    weather = drafts[corpora / "vega-datasets/seattle-weather.csv"]
    assert list(weather.types.values()) == ["date", "float", "float", "float", "float", "symbol"]
    assert (weather.table["timeColumn"], weather.table["partitionBy"]) == ("date", "year")


def test_a_json_array(weir, corpora):
    path = corpora / "vega-datasets/LICENSES.json"
    load(weir, path)
    rows = weir.query("SELECT path, licenses FROM licenses")
    found = {row["path"]: json.loads(row["licenses"]) for row in rows}
    assert found == {record["path"]: record["licenses"] for record in json.loads(path.read_text())}
