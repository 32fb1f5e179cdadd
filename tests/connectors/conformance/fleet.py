"""Every rig in one `weir serve`, so that a trial's kills and outages serve them all."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

from connectors.clouds import isolate
from connectors.conformance.readers import READERS
from connectors.conformance.writers import WRITERS
from harness.azurite import Azurite
from harness.gcs import Gcs
from harness.kafka import Kafka
from harness.minio import Minio
from harness.mosquitto import Mosquitto
from harness.postgres import Postgres
from harness.sql_server import SqlServer
from harness.web import Web
from harness.weir import Weir, database

RIGS = READERS + WRITERS


def at_once(action, items):
    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(action, items))


class Servers:
    """`sink` takes what the readers' rigs post, and has no outage."""

    def __init__(self, folders):
        self.kafka = Kafka(folders.mktemp("kafka"), secure=True)
        self.minio, self.azurite = Minio(folders.mktemp("minio")), Azurite(folders.mktemp("azurite"))
        self.mosquitto, self.postgres = Mosquitto(folders.mktemp("mosquitto")), Postgres({"fsync": "off"})
        self.gcs, self.sql_server, self.web, self.sink = Gcs(), SqlServer(), Web(), Web()

    def serving(self):
        """The body of a fixture."""
        with contextlib.ExitStack() as stack:
            at_once(lambda one: stack.enter_context(contextlib.contextmanager(one.serving)()), vars(self).values())
            yield self


class Fleet(contextlib.ExitStack):
    """A rig that fails a step has its error kept in `failures`, and takes no more steps."""

    def __init__(self, folder, servers):
        super().__init__()
        self.folder, self.servers, self.failures = folder, servers, {}

    def launch(self, direct=False):
        self.weir = self.enter_context(Weir(self.folder))
        isolate(self.weir)
        self.rigs = [kind(self.weir, self.servers, direct) for kind in RIGS]
        for rig in self.rigs:
            self.callback(rig.close)
            rig.set_secret(is_right=True)
        self.serve()
        self.each(lambda rig: rig.until("Running"))

    def serve(self, roll_on=None):
        tables = [table for rig in self.rigs for table in rig.tables]
        self.weir.declare(database(*tables), *(found for rig in self.rigs for found in rig.resources(roll_on)))
        self.server = self.weir.serve()
        self.each(lambda rig: rig.attach(self.server))

    def each(self, step, among=RIGS):
        """Takes a step with all the rigs at once."""

        def take(rig):
            try:
                if type(rig) in among and type(rig) not in self.failures:
                    step(rig)
            except Exception as failure:
                failure.add_note("\n".join(self.said(rig)[-12:]))
                self.failures[type(rig)] = failure

        at_once(take, self.rigs)

    @contextlib.contextmanager
    def meanwhile(self, step, among=RIGS):
        """The step is under way within this context, whose end waits for it."""
        with ThreadPoolExecutor(1) as pool:
            pool.submit(self.each, step, among)
            yield

    def said(self, rig):
        """The lines of Weir's log that are about a rig's unit."""
        lines = (line for server in self.weir.servers for line in server.output().splitlines())
        return [line for line in lines if f"{rig.name}.{rig.name}" in line]
