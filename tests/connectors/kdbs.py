"""What the tests of kdb+ IPC share."""

import json
import os
from itertools import count

from formats.loads import Load, stored
from harness.kdb import Client
from harness.minio import eventually
from harness.tickerplant import Tickerplant
from harness.weir import DATABASE, database, pipeline, table

SEED = int(os.environ.get("WEIR_SEED", "1"))
LOGIN = "feed:hunter2"
SECRET = {"name": "feed"}
COLUMNS = {"time": "n", "sym": "s", "id": "j"}


def unit(name, **reader):
    return [{"name": name, **reader}, {"name": f"{name}-write", "writeDatabase": {"database": DATABASE, "table": name}}]


def declare(weir, tables, *units, **spec):
    weir.secret("feed", username="feed", password="hunter2")
    tables = [table(name, columns) for name, columns in tables.items()]
    weir.declare(database(*tables), pipeline(*units, **{"checkpointInterval": "20ms"} | spec))


def declare_callbacks(weir, port, tables, **spec):
    units = [unit(name, readCallback={"callback": name, "port": port, "secretRef": SECRET}) for name in tables]
    declare(weir, tables, *units, **spec)


def connect(port, login=LOGIN):
    return eventually(lambda: Client(port, login), interval=0.01)


def rows(weir, name, *columns):
    """In no order. Times are counts since 1970."""
    return stored(weir, Load(None, [], dict.fromkeys(columns), name=name))


def ids(weir, name):
    return sorted(number for (number,) in rows(weir, name, "id"))


class Feed:
    """A tickerplant whose rows are numbered, and a unit that reads it."""

    def __init__(self, weir):
        self.weir, self.numbers = weir, count()
        tables = {"trade": COLUMNS, "quote": COLUMNS, "news": COLUMNS}
        self.plant = Tickerplant(weir.folder / "logs", tables, login=LOGIN)

    def declare(self, replays=True, **options):
        options |= {"logDir": str(self.plant.folder)} if replays else {}
        reader = {"address": self.plant.address, "secretRef": SECRET, **options}
        declare(self.weir, {"t": {"id": "long", "sym": "symbol", "table": "symbol"}}, unit("t", readTickerplant=reader))

    def serve(self):
        self.server = self.weir.serve()
        self.unit = self.server.unit("t")
        return self.unit

    def send(self, symbols="A", table="trade"):
        sent = [(1, symbol, next(self.numbers)) for symbol in symbols]
        self.plant.update(table, *sent)
        return sent

    def has(self, numbers):
        def check():
            assert ids(self.weir, "t") == list(numbers)
            return True

        eventually(check, interval=0.02)

    def logged(self):
        """The unit's state at its last checkpoint."""
        newest = max((self.weir.data / "units/default/ingest/t/log").glob("[0-9]*.json"))
        return json.loads(newest.read_text())["data"]["state"]

    def terms(self, total):
        """The rows in each of the terms, once just that many have finished."""
        eventually(lambda: self.server.request(f"{self.unit.path}/terms/{total}")[0] == 200, interval=0.02)
        assert self.unit.term(total - 1, wait="30s")["state"] == "finished"
        assert self.unit.term(total)["state"] == "open"
        return [self.unit.term(number)["rowsRead"] for number in range(total)]
