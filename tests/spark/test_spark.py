"""Spark, with Delta's own connector, reads Weir's tables and finds what `weir query` does."""

import pytest
from servers import samples
from servers.samples import COMPARISONS, EDGES, PARTITIONS, ROWS, VERSIONS, queried, stored
from servers.ticks import TICKS


@pytest.fixture
def read(spark, weir):
    return lambda name, **options: spark.read.load(str(weir.data / "databases/db" / name), "delta", **options)


def rows(frame):
    return [row.asDict() for row in frame.collect()]


def ids(frame):
    return sorted(row.id for row in frame.select("id").collect())


def test_every_column_type_and_partition_agrees(weir, read):
    samples.load_types(weir)

    assert stored(rows(read("flat"))) == queried(weir, "flat") == ROWS
    for period, values in PARTITIONS.items():
        name, column = f"by-{period}", f"event time__{period}"
        found = rows(read(name))
        assert stored(found) == queried(weir, name) == ROWS
        assert {row["id"]: row[column] for row in found} == dict(enumerate(values))
    assert ids(read("by-day").where("`event time__day` = '1969-12-31'")) == [1]
    assert ids(read("by-day").where("`event time` IS NULL")) == [3]


def test_a_filter_at_a_files_first_or_last_time_skips_no_row(weir, read):
    samples.load_edges(weir)
    edges = read("edges")

    for sign in ("<=", ">="):
        for edge in EDGES:
            expected = [n for n, time in enumerate(EDGES) if COMPARISONS[sign](time, edge)]
            assert ids(edges.where(f"time {sign} TIMESTAMP '{edge}Z'")) == expected, (sign, edge)


def test_a_table_is_read_from_its_checkpoint(weir, read):
    samples.load_versions(weir)
    # With the earlier commits cleaned away, only the checkpoint knows their files.
    for version in range(50):
        (weir.data / f"databases/db/ticks/_delta_log/{version:020}.json").unlink()

    found = stored(rows(read("ticks")), TICKS)

    assert [row["id"] for row in found] == list(range(1, VERSIONS + 1))
    assert found == queried(weir, "ticks", TICKS)
    assert ids(read("ticks", versionAsOf=50)) == list(range(1, 51))
