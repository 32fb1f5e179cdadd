"""What a roll publishes, with input, logs and tables all in a bucket."""

from concurrent.futures import ThreadPoolExecutor

from harness.minio import eventually
from harness.weir import csv_unit, database, pipeline
from servers.ticks import ids, ticks, ticks_table


def serve(weir, bucket, direct=True, **options):
    unit = csv_unit("ticks", direct, readS3=bucket.reader("in/*.csv", **options))
    weir.declare(
        database(ticks_table(), storage=bucket.spec), pipeline(unit, storage=bucket.spec, checkpointInterval="50ms")
    )
    return weir.serve().unit("ticks")


def test_direct_rows_are_staged_unseen_and_then_show_in_one_version(weir, bucket):
    paths = [bucket.upload("in/a.csv", ticks(range(10)))]
    unit = serve(weir, bucket)
    eventually(lambda: len(bucket.parquet_files("ticks")) == 2)
    paths.append(bucket.upload("in/b.csv", ticks(range(10, 30))))
    eventually(lambda: len(bucket.parquet_files("ticks")) == 4)
    assert (unit.term(0)["state"], unit.term(0)["rowsRead"]) == ("open", 30)
    assert (ids(weir), bucket.delta("ticks").version()) == ([], 0)

    term = unit.finish(fromTermId=0)

    assert (term["files"], term["rowsWritten"]) == (paths, 30)
    assert term["tables"] == [{"database": "db", "table": "ticks", "version": 1}]
    assert ids(weir) == list(range(30))
    assert not (weir.data / "units").exists() and not (weir.data / "databases").exists()


def test_other_rows_show_without_a_roll(weir, bucket):
    bucket.upload("in/a.csv", ticks(range(10)))
    unit = serve(weir, bucket, direct=False)
    unit.until("Running")

    eventually(lambda: bucket.delta("ticks").version() == 1)

    assert (ids(weir), unit.term(0)["state"]) == (list(range(10)), "open")


def test_an_object_that_lands_just_before_the_roll_is_in_its_term(weir, bucket):
    # No poll comes after the first, so only the roll's own listing can find them.
    unit = serve(weir, bucket, pollInterval="1h")
    assert unit.finish(fromTermId=0)["files"] == []
    for number in range(1, 6):
        path = bucket.upload(f"in/{9 - number}.csv", ticks([number]))
        assert unit.finish(fromTermId=number)["files"] == [path]
    assert ids(weir) == [1, 2, 3, 4, 5]


def test_a_repeat_changes_nothing_even_after_a_restart(weir, bucket):
    def outcome(**request):
        status, answer = unit.roll(**request)
        return status, answer["termId"]

    bucket.upload("in/a.csv", ticks([1]))
    unit = serve(weir, bucket)
    first = unit.finish(key="run-1")
    bucket.upload("in/b.csv", ticks([2]))
    for _ in range(2):
        unit.until("Running")
        assert outcome(fromTermId=0) == outcome(key="run-1") == outcome(key="run-1", fromTermId=1) == (200, 0)
        assert outcome(fromTermId=2) == (409, 1)
        assert (unit.term(0), unit.status()["currentTermId"], ids(weir)) == (first, 1, [1])
        unit.server.kill()
        unit = weir.serve().unit("ticks")

    assert unit.finish(key="run-2")["id"] == 1
    assert ids(weir) == [1, 2]


def test_one_of_many_identical_requests_rolls(weir, bucket):
    bucket.upload("in/a.csv", ticks([1]))
    unit = serve(weir, bucket)
    unit.until("Running")

    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: unit.roll(key="run-1"), range(8)))

    assert sorted((status, answer["termId"]) for status, answer in answers) == [(200, 0)] * 7 + [(202, 0)]
    assert unit.status()["currentTermId"] == 1


def test_a_roll_that_expects_more_leaves_the_term_open(weir, bucket):
    bucket.upload("in/a.csv", ticks([1]))
    unit = serve(weir, bucket)
    unit.until("Running")
    request = {"key": "run-1", "expect": {"minRows": 1, "paths": ["b.csv"]}}

    status, answer = unit.roll(**request)
    assert (status, unit.term(0)["state"], ids(weir)) == (409, "open", [])
    assert "b.csv" in answer["error"]

    bucket.upload("in/b.csv", ticks([2]))
    assert (unit.finish(**request)["id"], ids(weir)) == (0, [1, 2])


def test_a_healthy_server_logs_no_error(weir, bucket):
    bucket.upload("in/a.csv", ticks([1]))
    unit = serve(weir, bucket)

    assert unit.finish(fromTermId=0)["rowsWritten"] == 1
    assert [line for line in unit.server.output().splitlines() if "ERROR" in line or "WARN" in line] == []
