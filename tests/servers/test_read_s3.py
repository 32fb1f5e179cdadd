"""Which objects `readS3` reads, and that it reads each one whole and once."""

import io

from boto3.s3.transfer import TransferConfig
from harness.weir import csv_unit, database, pipeline, table
from servers.ticks import ids, ticks, ticks_table


def declare(weir, bucket, *globs, into=None, **options):
    unit = csv_unit("ticks", readS3=bucket.reader(*globs, **options))
    weir.declare(database(into or ticks_table(), storage=bucket.spec), pipeline(unit, storage=bucket.spec))


def test_a_star_stays_in_its_folder_and_two_cross_folders(weir, bucket):
    wanted = ["flat/a.csv", "deep/b.csv", "deep/2026/03/c.csv", "days/02/d.csv", "exact.csv"]
    others = ["flat/sub/e.csv", "flat/f.txt", "flatter/g.csv", "deeper/h.csv", "days/02/x/i.csv", "exact.csv.bak"]
    for number, key in enumerate(wanted + others):
        bucket.upload(key, ticks([number]))
    bucket.upload("deep/folder/", "")
    # The last glob matches a file of the first.
    declare(weir, bucket, "flat/*.csv", "deep/**/*.csv", "days/*/*.csv", "exact.csv", "flat/a.*", watch=False)

    weir.run()

    assert ids(weir) == [0, 1, 2, 3, 4]


def test_a_glob_that_matches_nothing_is_named(weir, bucket):
    bucket.upload("in/a.csv", ticks([1]))
    declare(weir, bucket, "inn/*.csv", watch=False)

    assert f"no file matches `s3://{bucket.name}/inn/*.csv`" in weir.run(status=1).stderr


def test_a_watch_finds_new_objects_whatever_their_names_order(weir, bucket):
    declare(weir, bucket, "in/*.csv")
    unit = weir.serve().unit("ticks")
    paths = []
    for number, name in enumerate("mza"):
        paths.append(bucket.upload(f"in/{name}.csv", ticks([number])))
        unit.until_read(files=number + 1)

    assert unit.finish(fromTermId=0)["files"] == paths
    assert ids(weir) == [0, 1, 2]


def test_keys_are_taken_as_written(weir, bucket):
    names = ["a b", "100%", "a%20b", "a%2Fb", "a+b", "größe 日本 🌊", "day=2026-03-02", "a#1?x&y", "[1]{2}", "a:b~'c'"]
    paths = [bucket.upload(f"in 5%+é/{name}.csv", ticks([number])) for number, name in enumerate(names)]
    declare(weir, bucket, "in 5%+é/*.csv")
    server = weir.serve()
    assert server.unit("ticks").finish(fromTermId=0)["files"] == sorted(paths)
    server.stop()

    assert weir.serve().unit("ticks").finish(fromTermId=1)["filesProcessed"] == 0
    assert ids(weir) == list(range(len(names)))


def test_an_object_of_many_ranges_is_read_whole(weir, bucket):
    rows = 20_000
    body = ("id,note\n" + "".join(f'{n},"{n:0499}\n{n:0500}"\n' for n in range(rows))).encode()
    assert len(body) > 16 << 20
    parts = TransferConfig(multipart_threshold=5 << 20, multipart_chunksize=5 << 20)
    bucket.s3.upload_fileobj(io.BytesIO(body), bucket.name, "big.csv", Config=parts)
    declare(weir, bucket, "big.csv", into=table("ticks", {"id": "long", "note": "string"}), chunkSize=999_983)

    term = weir.serve().unit("ticks").finish(fromTermId=0)

    assert (term["filesProcessed"], term["bytesRead"], term["rowsWritten"]) == (1, len(body), rows)
    stored = bucket.delta("ticks").to_pyarrow_table(engine="datafusion").to_pylist()
    assert sorted(stored, key=lambda row: row["id"]) == [{"id": n, "note": f"{n:0499}\n{n:0500}"} for n in range(rows)]


def test_a_changed_object_stops_the_unit_until_it_is_restored(weir, bucket):
    path = bucket.upload("in/a.csv", ticks([1, 2]))
    declare(weir, bucket, "in/*.csv")
    unit = weir.serve().unit("ticks")
    unit.finish(fromTermId=0)

    bucket.upload("in/a.csv", ticks([1, 6]))
    unit.until("Failed", saying=f"{path} has changed")
    assert unit.roll(fromTermId=1)[0] == 409

    bucket.upload("in/a.csv", ticks([1, 2]))
    bucket.upload("in/b.csv", ticks([3]))
    assert unit.finish(fromTermId=1)["rowsRead"] == 1
    assert ids(weir) == [1, 2, 3]


def test_the_same_content_under_a_new_etag_is_no_change(weir, bucket):
    def etag():
        return bucket.s3.head_object(Bucket=bucket.name, Key="in/a.csv")["ETag"]

    bucket.upload("in/a.csv", ticks([1, 2]))
    first = etag()
    declare(weir, bucket, "in/*.csv")
    server = weir.serve()
    server.unit("ticks").finish(fromTermId=0)

    in_parts = TransferConfig(multipart_threshold=1)
    bucket.s3.upload_fileobj(io.BytesIO(ticks([1, 2]).encode()), bucket.name, "in/a.csv", Config=in_parts)

    assert etag() != first
    assert server.unit("ticks").finish(fromTermId=1)["filesProcessed"] == 0
    assert "Failed" not in server.output()
    assert ids(weir) == [1, 2]


def test_a_change_can_be_ignored(weir, bucket):
    bucket.upload("in/a.csv", ticks([1, 2]))
    declare(weir, bucket, "in/*.csv", onChange="ignore", watch=False)
    weir.run()
    bucket.upload("in/a.csv", ticks([1, 2, 7]))
    bucket.upload("in/b.csv", ticks([3]))

    weir.run()

    assert ids(weir) == [1, 2, 3]
