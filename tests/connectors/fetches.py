"""Triggered readers, each with a unit and a table of its own, so that one `weir run` tries many."""

import datetime
from dataclasses import dataclass

from formats.loads import Load, declare, ordered, stored
from harness.minio import eventually
from harness.weir import DATABASE

ID = {"id": "long"}


@dataclass
class Fetch(Load):
    """Its `path` is the kind of its reader."""

    def nodes(self):
        writer = {"database": DATABASE, "table": self.name, "directWrite": self.direct}
        return [
            {"name": self.name, self.path: self.options},
            *({"name": f"{self.name}-{place}", **decoder} for place, decoder in enumerate(self.decoders)),
            {"name": f"{self.name}-write", "writeDatabase": writer},
        ]

    def gave(self, rows):
        assert (self.failure, ordered(self.rows)) == (None, ordered(rows)), self.options

    def refused(self, *words):
        assert self.failure and all(word in self.failure for word in words), (self.options, self.failure, self.rows)
        assert self.rows == []

    def came_to(self, outcome):
        """Rows, or some words of the failure."""
        self.refused(outcome) if isinstance(outcome, str) else self.gave(outcome)

    def until(self, weir, rows):
        eventually(lambda: weir.column(f"SELECT count(*) FROM {self.name}") == [len(rows)])
        assert ordered(stored(weir, self)) == ordered(rows)


def serve(weir, *fetches, **spec):
    declare(weir, fetches, checkpointInterval="50ms", **spec)
    server = weir.serve()
    return [server.unit(fetch.name, "p0") for fetch in fetches]


def trigger(unit, key):
    unit.until("Running")
    status, text = unit.server.request(
        f"/streamprocessor/pipeline/p0/admin/triggerRead?opIDs={unit.name}&key={key}", {}
    )
    assert status in (200, 202), text


def secret_key(name, key):
    return {"valueFrom": {"secretKeyRef": {"name": name, "key": key}}}


def day(text):
    return (datetime.date.fromisoformat(text) - datetime.date(1970, 1, 1)).days


def instant(text, nanos=0):
    """Nanoseconds since 1970, of a time in UTC."""
    since = datetime.datetime.fromisoformat(text) - datetime.datetime(1970, 1, 1)
    return since // datetime.timedelta(microseconds=1) * 1000 + nanos
