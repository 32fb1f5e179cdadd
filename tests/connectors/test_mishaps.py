"""Storage that answers late or is tampered with, senders that stall, and sources that are swapped."""

import shutil

from connectors import kdbs
from connectors.clouds import GoogleBucket, isolate
from connectors.pushed import (
    AUTHORIZATION,
    connect,
    csv_of,
    declare,
    ids,
    into,
    roll,
    send,
    start,
    until_rows,
    upload,
    uploads,
)
from harness.gcs import Gcs
from harness.minio import eventually
from harness.tickerplant import Tickerplant


class Forgetful(Gcs):
    """Stores each item, and says that it has failed."""

    puts = 0

    def answer(self, request):
        answer = super().answer(request)
        if request.method == "PUT" and request.path.endswith("upload"):
            self.puts += 1
            return 503, {}, b""
        return answer


def test_an_item_is_put_once_and_its_key_makes_a_retry_safe(weir):
    for gcs in Forgetful().serving():
        isolate(weir)
        declare(weir, *uploads(), into(), storage=GoogleBucket(weir, gcs).spec)
        server, unit = start(weir)
        status, answer = upload(server, csv_of([1, 2]), key="k")
        assert (status, gcs.puts) == (503, 1) and "may have been stored" in answer["error"]
        until_rows(unit, 2)
        assert send(server, [1, 2], key="k")
        roll(unit)
        assert ids(weir) == [1, 2]


def test_a_new_log_forgets_the_keys_and_the_end(weir):
    declare(weir, *uploads(), into())
    for _ in range(2):
        server, unit = start(weir)
        assert not send(server, [1, 2], key="monday", finish="true")
        unit.until("Finished")
        assert ids(weir) == [1, 2]
        server.stop()
        shutil.rmtree(weir.data / "units")
        shutil.rmtree(weir.data / "databases")


def test_stalled_uploads_hold_up_no_other(weir):
    declare(weir, *uploads(), into())
    (server, unit), body = start(weir), csv_of(range(2000), "x" * 1000)
    stalled = [connect(server) for _ in range(12)]
    for connection in stalled:
        headers = AUTHORIZATION | {"Content-Length": str(len(body) + 1)}
        connection.request("POST", "/streamprocessor/upload/rows", body, headers)
    assert upload(server, body)[0] == 200
    assert roll(unit)["rowsWritten"] == 2000


def test_a_term_whose_staged_file_is_lost_does_not_finish(weir):
    declare(weir, *uploads(), {"writeFiles": {"path": "out", "directWrite": True}})
    server, unit = start(weir)
    send(server, [1, 2])
    (staged,) = eventually(lambda: list(weir.folder.glob("out/_weir/staged/*/*")))
    eventually(lambda: not list(weir.data.glob("inboxes/**/*.upload")))
    staged.rename(weir.folder / "kept")
    unit.roll(fromTermId=0)
    unit.until("Failed", saying=f"{staged.name} has rows that are in a checkpoint")
    assert not (weir.folder / "out/_terms").exists()
    (weir.folder / "kept").rename(staged)
    assert unit.finish(fromTermId=0)["rowsWritten"] == 2
    assert len(list(weir.folder.glob("out/*.parquet"))) == 1


def test_another_tickerplant_is_a_gap(weir):
    feed = kdbs.Feed(weir)
    for first in feed.plant.serving():
        feed.declare()
        feed.serve().until()
        feed.send()
        feed.has([0])
        feed.server.stop()
        for feed.plant in Tickerplant(weir.folder / "other", first.tables, login=kdbs.LOGIN).serving():
            feed.send()
            feed.send()
            feed.declare()
            feed.serve().until("Failed", saying="not the one that was being read")
