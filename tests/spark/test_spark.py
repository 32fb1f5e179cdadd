"""Spark, with Delta's own connector, reads Weir's tables and finds what `weir query` does."""

import hashlib

import pyarrow.parquet as pq
import pytest
from harness.weir import table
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


def test_every_codec_is_read_before_and_after_compaction(weir, read):
    expected = [{"id": n, "key": hashlib.sha256(b"%d" % n).hexdigest(), "price": n / 8} for n in range(2000)]
    text = "id,key,price\n" + "".join("{id},{key},{price}\n".format(**row) for row in expected)
    samples.load(weir, text, table("keys", {"id": "long", "key": "string", "price": "float"}, sortBy=["key"]))
    assert rows(read("keys").orderBy("id")) == expected
    weir.command("maintain", weir.manifest)
    assert rows(read("keys").orderBy("id")) == expected

    groups = [pq.read_metadata(file).row_group(0) for file in weir.data.glob("databases/db/keys/_data/**/*.parquet")]
    codecs = {group.column(place).compression for group in groups for place in range(3)}
    assert {codec.removesuffix("_RAW") for codec in codecs} == {"UNCOMPRESSED", "SNAPPY", "ZSTD", "LZ4"}
