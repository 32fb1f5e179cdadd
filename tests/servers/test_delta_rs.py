"""delta-rs reads Weir's tables, and finds what `weir query` does."""

from datetime import UTC, datetime

import pyarrow as pa
import pytest
from deltalake import QueryBuilder, write_deltalake
from harness.minio import eventually
from harness.weir import csv_unit, database, pipeline
from servers.samples import (
    COMPARISONS,
    EDGES,
    PARTITIONS,
    ROWS,
    VERSIONS,
    load_edges,
    load_types,
    load_versions,
    queried,
    stored,
)
from servers.ticks import TICKS, ids, ticks, ticks_table

pytestmark = pytest.mark.filterwarnings("ignore:The pyarrow engine:DeprecationWarning")


def sql(delta, text):
    """Reads with delta-rs's own engine, where `to_pyarrow_table` reads with Arrow's."""
    return pa.table(QueryBuilder().register("t", delta).execute(text).read_all()).to_pylist()


def test_every_column_type_agrees(weir, store):
    load_types(weir, store.spec)

    for name in ["flat", *(f"by-{period}" for period in PARTITIONS)]:
        delta = store.delta(name)
        assert stored(delta.to_pyarrow_table().to_pylist()) == ROWS
        assert stored(sql(delta, "SELECT * FROM t")) == ROWS
        assert queried(weir, name) == ROWS
        assert (delta.protocol().min_reader_version, delta.protocol().min_writer_version) == (1, 2)


def test_rows_are_in_their_periods_partition_or_the_null_one(weir, store):
    load_types(weir, store.spec)

    for period, values in PARTITIONS.items():
        delta, column = store.delta(f"by-{period}"), f"event time__{period}"
        assert delta.metadata().partition_columns == [column]
        assert delta.to_pyarrow_table().sort_by("id")[column].to_pylist() == values
        assert sql(delta, f"""SELECT id FROM t WHERE "{column}" = '{values[1]}'""") == [{"id": 1}]
        assert sql(delta, f'SELECT id FROM t WHERE "{column}" IS NULL') == [{"id": 3}]
    assert sql(store.delta("by-day"), 'SELECT id FROM t WHERE "event time" IS NULL') == [{"id": 3}]
    assert weir.column('SELECT id FROM "by-day" WHERE "event time" IS NULL') == [3]


def test_a_filter_at_a_files_first_or_last_time_skips_no_row(weir, store):
    load_edges(weir, store.spec)
    delta = store.delta("edges")

    for sign, holds in COMPARISONS.items():
        expected = {edge: [n for n, time in enumerate(EDGES) if holds(time, edge)] for edge in EDGES}
        for edge in EDGES:
            found = sql(delta, f"SELECT id FROM t WHERE time {sign} '{edge}Z' ORDER BY id")
            assert [row["id"] for row in found] == expected[edge], (sign, edge)
            found = delta.to_pyarrow_table(filters=[("time", sign, datetime.fromisoformat(edge + "Z"))])
            assert sorted(found["id"].to_pylist()) == expected[edge], (sign, edge)

        # Weir compares nanoseconds: at each row's time, and one to either side.
        bounds = [f"{edge}{nanos}" for edge in EDGES for nanos in (499, 500, 501)]
        selects = [f"SELECT '{bound}' AS bound, id FROM edges WHERE time {sign} '{bound}Z'" for bound in bounds]
        found = sorted((row["bound"], row["id"]) for row in weir.query(" UNION ALL ".join(selects)))
        assert found == sorted((b, n) for b in bounds for n, time in enumerate(EDGES) if holds(f"{time}500", b)), sign


def test_a_time_from_delta_rs_has_no_remainder_and_lies_past_its_files_statistics(weir, disk):
    def latest_in_statistics():
        return max(disk.delta("ticks").get_add_actions(flatten=True)["max.time"].to_pylist())

    weir.land("a.csv", ticks([2000]))
    weir.declare(database(ticks_table()), pipeline(csv_unit("ticks", readFiles={"paths": ["a.csv"]})))
    weir.run()
    delta = disk.delta("ticks")
    schema = pa.schema(delta.schema().to_arrow())
    assert schema.names == [*TICKS, "time__day", "time__ns"]
    assert latest_in_statistics() >= datetime(2026, 3, 2, 9, 30, 0, 2, UTC)
    time = datetime(2026, 3, 5, 9, 30, 0, 123_456, UTC)

    write_deltalake(delta, pa.Table.from_pylist([{"time": time, "time__day": time.date()}], schema), mode="append")

    assert latest_in_statistics() < time
    found = weir.column("SELECT time FROM ticks WHERE time > '2026-03-05T09:30:00.1234Z'")
    assert found == ["2026-03-05T09:30:00.123456Z"]


def test_a_table_is_read_from_its_checkpoint(weir, store):
    load_versions(weir, store.spec)
    log = "databases/db/ticks/_delta_log"
    assert {f"{50:020}.checkpoint.parquet", "_last_checkpoint"} <= set(store.names(log))
    delta = store.delta("ticks")
    for version in (49, 50, 51):
        delta.load_as_version(version)
        assert sorted(delta.to_pyarrow_table()["id"].to_pylist()) == list(range(1, version + 1))

    # With the earlier commits cleaned away, only the checkpoint knows their files.
    for version in range(50):
        store.delete(f"{log}/{version:020}.json")
    weir.land("in/last.csv", ticks([VERSIONS + 1]))
    weir.serve().unit("ticks").finish(fromTermId=VERSIONS)

    rows = stored(store.delta("ticks").to_pyarrow_table().to_pylist(), TICKS)
    assert [row["id"] for row in rows] == list(range(1, VERSIONS + 2))
    assert rows == queried(weir, "ticks", TICKS)


def test_a_full_vacuum_spares_an_open_terms_files(weir, store):
    unit = csv_unit("ticks", readFiles={"paths": ["in/*.csv"], "watch": True, "pollInterval": "50ms"})
    weir.declare(
        database(ticks_table(), storage=store.spec), pipeline(unit, storage=store.spec, checkpointInterval="50ms")
    )
    weir.land("in/a.csv", ticks([0, 1]))
    unit = weir.serve().unit("ticks")
    unit.finish(fromTermId=0)
    weir.land("in/b.csv", ticks([2, 3]))
    eventually(lambda: len(store.parquet_files("ticks")) == 4)
    store.write("databases/db/ticks/stray.parquet", b"The vacuum must take this.")

    deleted = store.delta("ticks").vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False, full=True)

    assert (deleted, len(store.parquet_files("ticks"))) == (["stray.parquet"], 4)
    unit.finish(fromTermId=1)
    assert ids(weir) == sorted(store.delta("ticks").to_pyarrow_table()["id"].to_pylist()) == [0, 1, 2, 3]
