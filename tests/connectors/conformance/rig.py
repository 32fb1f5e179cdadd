"""A rig is a pipeline around one connector, with the means to feed it, to upset it and to see what it has delivered."""

import http.client
from collections import Counter
from enum import Enum
from itertools import count

import pyarrow.parquet as pq
from connectors.pushed import chain, into
from deltalake import DeltaTable
from harness.minio import eventually
from harness.weir import DATABASE, pipeline, resource, table
from pyarrow.flight import FlightError
from servers.stores import KEYS, Bucket

BATCH = 200
ID = {"id": "long"}
COLUMNS = table("", ID)["columns"]
CSV = {"decodeCsv": {"columns": COLUMNS}}
WATCH = {"watch": True, "pollInterval": "200ms"}
# It is Base64, as Azure's keys must be.
WRONG = "notTheRightSecretAtAll00"
# How a sender learns that Weir has not taken its input.
REFUSALS = (AssertionError, OSError, http.client.HTTPException, FlightError)

Promise = Enum("Promise", ["EXACTLY_ONCE", "AT_LEAST_ONCE", "LIVE_VIEW"])
numbers = count()


def soon(check):
    return eventually(check, timeout=45, interval=0.2)


def csv(ids):
    return "id\n" + "".join(f"{number}\n" for number in ids)


class Rig:
    # The node's key in a manifest.
    kind = None
    promise = Promise.EXACTLY_ONCE
    # The server that an outage takes away, and what the Secret holds. The last of the keys is the one to get wrong.
    server = keys = storage = None
    # Whether input goes in through that server, so that none can be sent in an outage.
    is_fed_by_server = False
    # Whether Weir acknowledges input once it is in `storage`.
    has_inbox = False
    # Whether its rows can be kept from view until the roll.
    has_direct_write = False

    def __init__(self, weir, servers, direct):
        self.weir, self.servers, self.direct = weir, servers, direct
        self.name = f"{type(self).__name__.lower()}-{next(numbers)}"
        self.secret = {"secretRef": {"name": self.name}}
        self.tables, self.others = [], []
        self.batches, self.sent = 0, []
        self.nodes = self.build()
        assert any(self.kind in node for node in self.nodes)

    def build(self):
        """Prepares the connector's server, and gives the unit's nodes."""
        raise NotImplementedError

    def put(self, ids):
        """Returns once the source has this batch. After a refusal it is called again with the same one."""
        raise NotImplementedError

    def rows(self):
        """The ids that the destination has."""
        raise NotImplementedError

    def stalled(self):
        """A context within which the destination takes nothing."""
        raise NotImplementedError

    def attach(self, server):
        """Called for each `weir serve`."""
        self.api, self.unit = server, server.unit(self.name, self.name)

    def close(self):
        pass

    def bucket(self):
        """Makes MinIO the rig's server. Gives a new bucket, and the options that reach it."""
        self.server, self.keys = self.servers.minio, KEYS
        bucket = Bucket(self.weir, self.server)
        return bucket, bucket.access | self.secret

    def on_minio(self):
        bucket, access = self.bucket()
        return {"url": bucket.url, **access}

    def database_on_minio(self):
        """Declares a Database whose one table is `t`."""
        bucket, access = self.bucket()
        storage = {"url": bucket.url, **access}
        self.others.append(resource("Database", self.name, tables=[table("t", ID)], storage=storage))
        return bucket

    def beside(self, *nodes):
        """Declares a second pipeline, whose unit is `self.other`."""
        spec = {"storage": self.storage, "checkpointInterval": "200ms"}
        self.others.append(pipeline(chain("other", *nodes), name=f"{self.name}-other", **spec))

    @property
    def other(self):
        return self.api.unit("other", f"{self.name}-other")

    def watcher(self):
        """The reader of what `land` is given."""
        return {"readFiles": {"paths": [f"{self.weir.folder}/{self.name}/*.csv"], **WATCH}}

    def land(self, name, content):
        path = self.weir.folder / self.name / name
        if not path.exists():
            self.weir.land(path, content)

    def into_table(self):
        self.tables.append(table(self.name, ID))
        return into(self.name, directWrite=self.direct)

    def table_rows(self):
        files = DeltaTable(self.weir.data / "databases" / DATABASE / self.name).file_uris()
        return [number for path in files for number in pq.ParquetFile(path).read()["id"].to_pylist()]

    def resources(self, roll_on):
        units = roll_on and [{"name": self.name, "rollOn": roll_on}]
        spec = {"storage": self.storage, "checkpointInterval": "200ms", "units": units}
        return [pipeline(chain(self.name, *self.nodes), name=self.name, **spec), *self.others]

    def set_secret(self, is_right):
        self.weir.secret(self.name, **self.keys | ({} if is_right else {list(self.keys)[-1]: WRONG}))

    def next_batch(self):
        return range(self.batches * BATCH, (self.batches + 1) * BATCH)

    def offer(self):
        """Tries once to send the next batch, and says whether it was taken."""
        try:
            self.send(patience=lambda attempt: attempt())
        except REFUSALS:
            return False
        return True

    def send(self, patience=soon):
        def attempt():
            self.put(ids := self.next_batch())
            self.sent += ids
            self.batches += 1
            return True

        patience(attempt)

    def status(self):
        return self.unit.status()

    def until(self, phase, saying=""):
        return self.unit.until(phase, saying, interval=0.2)

    def due(self):
        """The ids that must have been delivered, and those that may have been."""
        return Counter(self.sent), Counter(self.sent)

    def check(self, may_repeat=False):
        """The promise, once a roll has finished. What promises less than exactly once may repeat after an upset."""

        def kept():
            found, (least, most) = Counter(self.rows()), self.due()
            if may_repeat and self.promise != Promise.EXACTLY_ONCE:
                found = Counter(set(found))
            lost, extra = sorted((least - found).elements()), sorted((found - most).elements())
            assert not lost and not extra, f"lost {len(lost)}: {lost[:5]}; too many {len(extra)}: {extra[:5]}"
            return True

        soon(kept) if self.promise == Promise.LIVE_VIEW else kept()
