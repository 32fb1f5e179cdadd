"""`onChange: replace` swaps a rewritten file's rows, in one version of the table."""

import pytest
from harness.minio import eventually
from harness.weir import csv_unit, database, pipeline, table
from servers.stuck import (
    LONG,
    declare,
    land_poisoned,
    live_files,
    restart,
    serve,
    until_half_read,
    until_logged,
)
from servers.ticks import TICKS, ids, ticks, ticks_table

REPLACE = {"onChange": "replace"}


def versions(disk):
    """The ids in each version of the table."""
    delta, found = disk.delta("ticks"), []
    for version in range(delta.version() + 1):
        delta.load_as_version(version)
        found.append(sorted(delta.to_pyarrow_table(engine="datafusion")["id"].to_pylist()))
    return found


@pytest.mark.parametrize("direct", [True, False])
def test_each_rewrite_is_one_version(weir, disk, direct):
    weir.land("in/a.csv", ticks([1, 2]))
    weir.land("in/b.csv", ticks([9]))
    unit = serve(weir, direct, **REPLACE)
    unit.publish()
    before = len(versions(disk))

    for text in ticks(LONG), ticks([]), ticks([3]), ticks([3]), "", ticks([1, 2]):
        weir.land("in/a.csv", text)
        unit.publish()

    assert versions(disk)[before:] == [[9, *LONG], [9], [3, 9], [9], [1, 2, 9]]


def test_of_several_rewrites_in_a_direct_term_only_the_last_shows(weir, disk):
    unit = serve(weir, **REPLACE)
    for first in 1, 4:
        for count in 1, 2, 3:
            weir.land("in/a.csv", ticks([first + count]))
            until_logged(weir, count)
        unit = restart(weir, unit)
        unit.publish()

    assert versions(disk) == [[], [4], [7]]
    assert len(disk.parquet_files("ticks")) == 2


def test_no_kill_shows_a_part_of_a_rewrite(weir, disk):
    weir.land("in/a.csv", ticks([1]))
    unit = serve(weir, direct=False, **REPLACE)
    unit.publish()
    contents = [[1]]
    for number in range(1, 4):
        contents.append(list(LONG[number:]))
        weir.land("in/a.csv", ticks(contents[-1]))
        eventually(lambda: unit.term(number)["rowsRead"] > 1500 * (number - 1), interval=0.002)  # noqa: B023
        unit = restart(weir, unit)
        unit.publish()

    assert versions(disk) == [[], *contents]


def test_a_bad_rewrite_leaves_the_old_rows_until_it_is_mended(weir, disk):
    weir.land("in/b.csv", ticks([1]))
    unit = serve(weir, direct=False, **REPLACE)
    unit.publish()
    land_poisoned(weir)
    unit.until("Failed", saying="b.csv")

    unit.repair("skip", path="b.csv")
    unit.publish()
    weir.land("in/b.csv", ticks([2]))
    unit.publish()

    assert versions(disk) == [[], [1], [2]]


@pytest.mark.parametrize("direct", [True, False])
def test_a_half_read_file_can_be_replaced(weir, direct):
    land_poisoned(weir)
    unit = serve(weir, direct, **REPLACE)
    until_half_read(weir, unit)

    weir.land("in/b.csv", ticks([2]))

    restart(weir, unit).publish()
    assert ids(weir) == [2]


def test_a_discarded_rewrite_leaves_the_old_rows(weir):
    weir.land("in/a.csv", ticks([1]))
    unit = serve(weir, **REPLACE)
    unit.publish()
    weir.land("in/a.csv", ticks([2]))
    until_logged(weir, 1)

    unit.repair("discard")

    unit.publish()
    assert ids(weir) == [1]
    weir.land("in/a.csv", ticks([2]))
    unit.publish()
    assert ids(weir) == [2]


def test_rejected_records_are_replaced_too(weir):
    unit = serve(weir, spec={"onBadRecord": "reject"}, **REPLACE)
    for bad in [2], []:
        weir.land("in/a.csv", ticks([1, 2], bad=bad))
        unit.publish()
        assert weir.column("SELECT count(*) FROM _rejected") == [len(bad)]
    assert ids(weir) == [1, 2]


def test_maintenance_never_merges_rows_that_can_be_replaced(weir, disk):
    for number in range(20):
        weir.land(f"in/{number}.csv", ticks([2 * number]))
    declare(weir, watch=False, **REPLACE)
    weir.run()
    files = live_files(disk)

    weir.command("maintain", weir.manifest)
    assert live_files(disk) == files
    weir.land("in/0.csv", ticks([99]))
    weir.run()

    assert ids(weir) == [*range(2, 40, 2), 99]


def test_a_file_that_was_read_before_replace_was_set_stops_the_unit(weir):
    weir.land("in/a.csv", ticks([1]))
    declare(weir, watch=False)
    weir.run()
    declare(weir, watch=False, **REPLACE)
    weir.run()

    weir.land("in/a.csv", ticks([2]))

    assert "came before `onChange: replace`" in weir.run(status=1).stderr
    assert ids(weir) == [1]


@pytest.mark.parametrize("obstacle", ["state", "overwrite", "files", "reader"])
def test_it_is_refused_where_rows_cannot_be_traced_to_their_file(weir, obstacle):
    reader, decoder, writer = csv_unit("ticks", readFiles={"paths": ["in/*.csv"], **REPLACE})
    decoder["decodeCsv"]["columns"] = table("", TICKS)["columns"]
    second = [{"name": "more", "readFiles": {"paths": ["more/*"]}}, decoder | {"name": "more-decode"}]
    rest = {
        "state": [{"name": "firsts", "deduplicate": {"by": ["id"]}}, writer],
        "overwrite": [{"name": "out", "writeDatabase": writer["writeDatabase"] | {"overwrite": True}}],
        "files": [{"name": "out", "writeFiles": {"path": "out"}}],
        "reader": [*second, {"name": "both", "inputs": ["ticks-decode", "more-decode"], "union": {}}, writer],
    }
    weir.declare(database(ticks_table()), pipeline([reader, decoder, *rest[obstacle]]))

    assert "can be `replace` only in a unit with one reader" in weir.run(status=1).stderr
