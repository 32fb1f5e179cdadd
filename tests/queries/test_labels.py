"""getData over the databases that share a label answers as one database with all their rows would."""

import random

import pytest
from harness.weir import Weir, pipeline, table
from queries.client import as_csv, database, publish, refusal, rows, watching

COLUMNS = {"time": "timestamp", "sym": "symbol", "size": "long", "price": "float"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    chance = random.Random(1)

    def tick():
        time = f"2026-03-0{chance.randint(1, 3)}T{chance.randint(10, 20)}:00:00.00000000{chance.randint(0, 9)}"
        return [time, chance.choice("abc"), chance.choice([None, *range(9)]), chance.randint(1, 99) / 4]

    parts = {"east": [tick() for _ in range(200)], "west": [tick() for _ in range(50)]}
    parts["whole"] = parts["east"] + parts["west"]
    databases = [database(table("ticks", COLUMNS, timeColumn="time"), name=name) for name in parts]
    databases.append(database(table("ticks", COLUMNS | {"size": "float"}, timeColumn="time"), name="odd"))
    for declared, labels in zip(databases, ["ab", "a", "", "b"], strict=True):
        declared["metadata"]["labels"] = dict.fromkeys(labels, "yes")
    with Weir(tmp_path_factory.mktemp("labels")) as weir:
        weir.declare(*databases, pipeline(*(watching(weir, name, database=name, table="ticks") for name in parts)))
        server = weir.serve()
        for name, ticks in parts.items():
            publish(weir, server, name, as_csv(COLUMNS, ticks))
        yield server


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"limit": -7, "outputTZ": "Asia/Tokyo"},
        {"agg": ["sym"], "sortCols": ["price"], "limit": 20},
        {"startTS": "2026-03-02", "filter": [[">", "price", 5]], "agg": ["size"], "fill": "forward", "limit": -30},
        {"groupBy": ["sym"]},
        {"groupBy": ["sym"], "agg": [["mean", "avg", "size"], ["open", "first", "price"]], "sortCols": ["mean"]},
        {"agg": [["n", "count", "sym"]], "temporality": "slice", "slice": ["11:00", "13:00"]},
    ],
    ids=str,
)
def test_the_answer_is_that_of_the_whole(server, options):
    whole = rows(server, "data", {"table": "ticks", "database": "whole", **options})
    assert whole and rows(server, "data", {"table": "ticks", "labels": {"a": "yes"}, **options}) == whole


def test_only_the_columns_that_are_asked_for_must_agree(server):
    request = {"table": "ticks", "labels": {"b": "yes"}}
    assert "other columns" in refusal(server, "data", request)
    assert len(rows(server, "data", request | {"agg": ["price"]})) == 200
    assert "colour" in refusal(server, "data", request | {"agg": ["colour"]})
