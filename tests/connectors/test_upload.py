"""`readUpload`: what is taken, and what is refused."""

import gzip
import io
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from connectors.pushed import (
    AUTHORIZATION,
    COLUMNS,
    chain,
    connect,
    csv_of,
    declare,
    ids,
    inbox,
    into,
    roll,
    send,
    start,
    upload,
    uploads,
)
from harness.minio import eventually
from harness.weir import TOKEN, database, pipeline, table
from servers.stores import Disk

PART = 8 << 20
READ = {"readUpload": {"endpoint": "rows"}}
CURL = """curl -X POST "{url}/streamprocessor/upload/rows?table=z&finish=true" \\
   --header "Content-Type: application/octet-stream" \\
   --header "Authorization: Bearer $INSIGHTS_TOKEN" \\
   --data-binary "@my/file.csv"
"""


def begin(server, length, path="rows"):
    """An upload whose body is yet to be sent."""
    connection = connect(server)
    connection.request("POST", f"/streamprocessor/upload/{path}", None, AUTHORIZATION | {"Content-Length": length})
    return connection


def test_curl_uploads_a_file_and_finishes_the_reader_for_good(weir):
    declare(weir, *uploads(), into(directWrite=True))
    server, unit = start(weir)
    send(server, [0], key="first")
    body = csv_of(range(1, 2001), "x" * 1000)
    weir.land("my/file.csv", body.decode())

    env = weir.env | {"INSIGHTS_TOKEN": TOKEN, "no_proxy": "*"}
    printed = subprocess.check_output(CURL.format(url=server.url), shell=True, cwd=weir.folder, env=env)

    assert json.loads(printed) == {"pipeline": "ingest", "unit": "rows", "bytes": len(body), "repeat": False}
    unit.until("Finished")
    assert unit.term(0)["filesProcessed"] == 2
    server.kill()
    server = weir.serve()
    server.unit("rows").until("Finished")
    assert upload(server, csv_of([-1]))[0] == 409
    assert send(server, [0], key="first")
    assert upload(server, b"", finish="true")[0] == 200
    assert ids(weir) == list(range(2001))


@pytest.mark.parametrize("finish", ["true", "false"])
def test_an_upload_that_a_finish_overtakes_is_refused(weir, finish):
    declare(weir, *uploads(), into())
    server, unit = start(weir)
    send(server, [1])
    body = csv_of(range(2, 1100), "x" * 8192)
    late = begin(server, len(body), f"rows?key=late&finish={finish}")
    late.send(body[:-1])
    eventually(lambda: any(name.startswith("parts/") for name in inbox(Disk(weir))))

    assert upload(server, b"", finish="true")[0] == 200
    unit.until("Finished")
    late.send(body[-1:])

    assert late.getresponse().status == 409
    assert upload(server, csv_of([2]), key="late")[0] == 409
    assert ids(weir) == [1]


def test_a_key_is_stored_once(weir):
    declare(weir, *uploads(), into())
    server, unit = start(weir)
    assert [send(server, [1], key="a"), send(server, [-1], key="a"), send(server, [2], key="A")] == [False, True, False]
    assert [send(server, [3]), send(server, [3])] == [False, False]
    with ThreadPoolExecutor(8) as pool:
        repeats = list(pool.map(lambda number: send(server, [number], key="race"), range(10, 18)))
    assert repeats.count(False) == 1
    eventually(lambda: not inbox(Disk(weir)))
    roll(unit)
    server.kill()

    server, unit = start(weir)
    assert send(server, [-2], key="a") and send(server, [-3], key="race")
    assert roll(unit)["rowsRead"] == 0
    assert ids(weir) == [1, 2, 3, 3, 10 + repeats.index(False)]


def test_a_table_or_a_pipeline_picks_the_reader(weir):
    units = {name: chain(name, *uploads(), into(name)) for name in "abc"}
    tables = [table(name, COLUMNS) for name in units]
    weir.declare(
        database(*tables),
        pipeline(units["a"], name="one"),
        pipeline(units["b"], name="two"),
        pipeline(units["c"], name="three"),
    )
    server = weir.serve()
    for name, owner in zip("abc", ["one", "two", "three"], strict=True):
        server.unit(name, owner).until()

    status, answer = upload(server, csv_of([0]))
    assert status == 409 and "one.a" in str(answer) and "two.b" in str(answer)
    assert upload(server, csv_of([0]), table="z")[0] == 409
    assert upload(server, csv_of([0]), pipeline="four")[0] == 404
    status, answer = upload(server, csv_of([0]), endpoint="row")
    assert status == 404 and "`rows`" in str(answer)
    assert upload(server, csv_of([1]), table="a", finish="true")[1]["unit"] == "a"
    assert upload(server, csv_of([2]), pipeline="two", finish="true")[1]["unit"] == "b"

    server.unit("a", "one").until("Finished")
    server.unit("b", "two").until("Finished")
    assert [ids(weir, name) for name in "abc"] == [[1], [2], []]


@pytest.mark.parametrize("size", [PART, PART + 1, 2 * PART])
def test_a_body_at_the_edge_of_a_part(weir, size):
    declare(weir, *uploads(), into())
    server, unit = start(weir)
    body = csv_of(range(100), "x" * (size // 101)) + b"100,"
    body = body.ljust(size, b"y")

    assert upload(server, body)[1]["bytes"] == size

    roll(unit)
    notes = [line.split(b",")[1] for line in body.split(b"\n")[1:]]
    assert weir.column("SELECT length(note) FROM rows ORDER BY id") == list(map(len, notes))
    eventually(lambda: not inbox(Disk(weir)))


@pytest.mark.parametrize("form", ["parquet", "gzip"])
def test_a_file_of_several_parts_is_taken_only_if_it_is_whole(weir, form):
    random, file = Random(1), io.BytesIO()
    notes = [random.randbytes(4500).hex() for _ in range(1000)]
    if form == "parquet":
        declare(weir, READ, {"decodeParquet": {}}, into())
        pq.write_table(pa.table({"note": notes, "id": range(1000)}), file, row_group_size=300, compression="none")
    else:
        declare(weir, READ, {"decodeGzip": {}}, {"decodeCsv": {}}, into())
        file.write(gzip.compress(("id,note\n" + "".join(f"{n},{it}\n" for n, it in enumerate(notes))).encode(), 0))
    server, unit = start(weir)
    body = file.getvalue()
    assert len(body) > PART

    for damaged in body[:-5], b"neither one nor the other":
        status, answer = upload(server, damaged, key="k")
        assert status == 400 and "the upload" in str(answer), answer
    eventually(lambda: not inbox(Disk(weir)))
    assert upload(server, body, key="k")[1]["repeat"] is False

    roll(unit)
    assert weir.column("SELECT note FROM rows ORDER BY id") == notes


def test_what_is_refused_stores_nothing(weir):
    declare(weir, *uploads(), into())
    server, unit = start(weir)
    for headers in {}, {"Authorization": "Bearer wrong"}:
        assert upload(server, csv_of([1]), headers=headers, finish="true")[0] == 401
    status, answer = upload(server, b"note\nx\n", finish="true")
    assert status == 400 and "`id`" in str(answer)
    assert upload(server, csv_of([1]), finish="perhaps")[0] == 400
    assert upload(server, csv_of([1]), key="k" * 5000)[0] == 400

    body = csv_of(range(1100), "x" * 8192)
    cut = begin(server, len(body) + 1, "rows?key=k&finish=true")
    cut.send(body)
    eventually(lambda: inbox(Disk(weir)))
    cut.close()

    eventually(lambda: not inbox(Disk(weir)))
    assert upload(server, iter([b"id,note\n", b"7,chunked\n"]), key="k")[1]["repeat"] is False
    assert roll(unit)["filesProcessed"] == 1
    assert ids(weir) == [7]


def test_a_failed_unit_takes_uploads_until_its_inbox_is_full(weir):
    declare(weir, *uploads(inboxSize="10Ki"), into())
    server, unit = start(weir)
    # The answer must reach a client that looks for it only when it has sent everything.
    for size in 10_240, 4 * PART:
        assert upload(server, csv_of([0], "x" * size))[0] == 413
    assert upload(server, b"note\n" + b"x" * 9000)[0] == 400
    assert upload(server, csv_of(["poison"], "x" * 2000))[0] == 200
    (poison,) = inbox(Disk(weir))
    unit.until("Failed", saying=poison)

    statuses = [upload(server, csv_of([number], "x" * 3000), key=number)[0] for number in (1, 2, 3)]
    assert statuses == [200, 200, 429]

    Disk(weir).delete(f"inboxes/default/ingest/rows/v1/items/{poison}")
    eventually(lambda: not inbox(Disk(weir)))
    eventually(lambda: not send(server, [3], key=3))
    roll(unit)
    assert ids(weir) == [1, 2, 3]


def test_rejecting_gets_a_unit_past_a_bad_record(weir):
    declare(weir, *uploads(), into())
    server, unit = start(weir)
    send(server, [1, "two", 3])
    unit.until("Failed", saying="line 3")
    server.stop()

    weir.edit(onBadRecord="reject")

    assert roll(start(weir)[1])["rowsRejected"] == 1
    assert ids(weir) == [1, 3]


def test_a_roll_holds_what_another_server_took_a_moment_before(weir):
    declare(weir, *uploads(), into(directWrite=True))
    other, _ = start(weir)
    _, unit = start(weir)

    for number in range(3):
        send(other, [number])
        assert roll(unit)["rowsRead"] == 1
