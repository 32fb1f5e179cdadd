"""`kill -9` at random moments, while uploads pass through an inbox and a stream. WEIR_SEED picks other moments."""

import http.client
import itertools
import os
import time
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest
from connectors.pushed import COLUMNS, chain, csv_of, declare, ids, inbox, into, roll, send, start, upload, uploads
from harness.minio import eventually
from harness.weir import database, pipeline, table
from servers import either_store

minio, store = either_store.minio, either_store.store
SEED = int(os.environ.get("WEIR_SEED", "1"))


class Sender:
    """Sends numbered uploads, and each again under its key until it is acknowledged."""

    def __init__(self, endpoint, first):
        self.endpoint, self.next, self.acknowledged = endpoint, first, []

    def send(self, server):
        # Some are read in several pieces, so that a checkpoint can fall within them.
        rows, note = range(self.next, self.next + 20), "x" * (120_000 if self.next % 300 == 0 else 1)
        status, answer = upload(server, csv_of(rows, note), self.endpoint, key=self.next)
        assert status == 200, answer
        self.acknowledged += rows
        self.next += 20

    def until_killed(self, server):
        with pytest.raises((OSError, http.client.HTTPException)):
            while True:
                self.send(server)
                time.sleep(0.01)


def test_every_acknowledged_row_is_there_exactly_once(weir, store):
    random, stream = Random(SEED), {"stream": "s"}
    units = [
        chain(name, *uploads(name), {"writeStream": stream}, into(name) | {"inputs": [f"{name}-1"]})
        for name in ("rows", "more")
    ]
    units.append(chain("copy", {"readStream": stream}, into("copy")))
    tables = [table(name, COLUMNS) for name in ("rows", "more", "copy")]
    weir.declare(
        database(*tables, storage=store.spec), pipeline(*units, checkpointInterval="100ms", storage=store.spec)
    )
    senders = [Sender("rows", 0), Sender("rows", 10**6), Sender("more", 10**7)]

    with ThreadPoolExecutor(len(senders)) as pool:
        for _ in range(4 if store.spec else 10):
            server, _ = start(weir)
            sending = [pool.submit(sender.until_killed, server) for sender in senders]
            if random.random() < 0.5:
                name = random.choice(["rows", "more", "copy"])
                server.unit(name).roll(key=str(random.random()))
            time.sleep(random.random() * 0.4)
            server.kill()
            for one in sending:
                one.result()
            assert "Failed" not in server.output()

    server, _ = start(weir)
    for sender in senders:
        sender.send(server)
    for name in "rows", "more", "copy":
        server.unit(name).finish(key="last")
    assert ids(weir) == senders[0].acknowledged + senders[1].acknowledged
    assert ids(weir, "more") == senders[2].acknowledged
    assert ids(weir, "copy") == [number for sender in senders for number in sender.acknowledged]
    eventually(lambda: not inbox(store))


def test_a_roll_holds_all_that_was_acknowledged(weir, store):
    declare(weir, *uploads(), into(directWrite=True), storage=store.spec, checkpointInterval="1h")
    server, unit = start(weir)
    numbers = itertools.count()
    with ThreadPoolExecutor(4) as pool:
        for count in 1, 20, 0, 5:
            assert not any(pool.map(lambda _: send(server, [next(numbers)]), range(count)))
            assert roll(unit)["rowsRead"] == count
    assert upload(server, csv_of(range(26, 126), "x" * 90_000))[0] == 200
    assert roll(unit)["rowsRead"] == 100
    assert ids(weir) == list(range(126))
    eventually(lambda: not inbox(store))
