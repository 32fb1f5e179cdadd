"""Faults, in an order that a seed gives, under load from files and Kafka, with rolls throughout.

Each fault comes once. With CAMPAIGN_SECONDS, they go on coming for so long, and some last long enough for every
timeout to pass. CAMPAIGN_SEED gives another order.
"""

import os
import time
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from random import Random

from botocore.exceptions import BotoCoreError, ClientError
from cluster.faults import cut, kill, remove, running_pods, signal
from cluster.kube import PIPELINE, name_of, readings, resource, until
from deltalake import DeltaTable
from kafka.feeds import columns
from kafka.load import TYPES, Load, Sender, copy_and_store
from kafka.topics import Topic

SECONDS = float(os.environ.get("CAMPAIGN_SECONDS", "0"))
SEED = int(os.environ.get("CAMPAIGN_SEED", "1"))
CONTROLLER_PORT, API_PORT = 8443, 443


class Files(Sender):
    """Inside a `with` block, uploads files. `kept` has the ids of those that the store has acknowledged."""

    def __init__(self, tenant):
        self.tenant, self.random, self.kept = tenant, Random(SEED), []

    def run(self):
        while not self.stopping.wait(0.5):
            ids = range(len(self.kept), len(self.kept) + self.random.randint(1, 200))
            until(lambda ids=ids: self.put(ids))
            self.kept += ids

    def put(self, ids):
        with suppress(BotoCoreError, ClientError):
            self.tenant.put(f"{PIPELINE}/{ids[0]:08}.csv", readings(ids))
            return True


class Stream:
    """A unit, its load, and the table that it writes."""

    def __init__(self, tenant, pipeline, unit, table, load):
        self.tenant, self.pipeline, self.unit, self.load = tenant, pipeline, unit, load
        self.name, self.selector = f"{pipeline}.{unit}", f"weir.dev/pipeline={pipeline}"
        self.url = f"s3://lake/weir/{tenant.name}/databases/{table}"
        # The table's size after each finished term.
        self.sizes = [0]

    def table(self):
        return DeltaTable(self.url, storage_options=self.tenant.s3_settings() | {"AWS_ALLOW_HTTP": "true"})

    def ids(self):
        return self.table().to_pyarrow_table(columns=["id"], engine="datafusion")["id"].to_pylist()

    def request_roll(self):
        self.due = list(self.load.kept)
        self.tenant.request({"fromTermId": len(self.sizes) - 1}, self.name)

    def check_roll(self):
        number = len(self.sizes) - 1
        terms = self.tenant.await_status(self.name, lastFinishedTermId=number, roll=None)["terms"]
        (term,), ids = [term for term in terms if term["id"] == number], self.ids()
        assert len(ids) == len(set(ids)), f"{self.name} has repeated rows"
        assert set(ids).issuperset(self.due), f"term {number} of {self.name} is not complete"
        assert len(ids) == self.sizes[-1] + term["rowsRead"], f"term {number} of {self.name} is miscounted"
        self.sizes.append(len(ids))

    def check_history(self):
        """A reader can have seen only some version of the table, and each is the end of a term."""
        table, sizes = self.table(), []
        for version in range(table.version() + 1):
            table.load_as_version(version)
            sizes.append(sum(table.get_add_actions().column("num_records").to_pylist()))
        assert sizes == sorted(sizes) and set(sizes) == set(self.sizes)


class Campaign:
    def __init__(self, system, tenant, kafka, streams):
        self.system, self.tenant, self.kafka, self.streams = system, tenant, kafka, streams
        self.random, self.edits = Random(SEED), count(1)

    def linger(self):
        time.sleep(25 if SECONDS and self.random.random() < 0.2 else self.random.uniform(0.5, 1.5))

    def workers(self, stream):
        return sorted(running_pods(self.tenant, stream.selector), key=name_of)

    def one_worker_each(self):
        return [self.random.choice(self.workers(stream)) for stream in self.streams]

    @contextmanager
    def kill_workers(self):
        for pod in self.one_worker_each():
            kill(pod)
        yield

    @contextmanager
    def kill_the_controller(self):
        kill(self.system.leader())
        yield

    @contextmanager
    def pause_workers_past_their_replacement(self):
        pods = self.one_worker_each()
        for pod in pods:
            signal(pod, "SIGSTOP")
            # Its Deployment disowns it, as if its node had been given up for lost.
            self.tenant.kubectl("label", "pod", name_of(pod), "weir.dev/pipeline-")
        yield
        # Only their replacements can serve the second of these rolls. They wake in the third.
        for _ in range(2):
            self.each(Stream.check_roll)
            self.each(Stream.request_roll)
        for pod in pods:
            signal(pod, "SIGCONT")
        self.linger()
        for pod in pods:
            remove(pod)

    @contextmanager
    def cut_workers_from(self, port):
        with ExitStack() as cuts:
            for pod in self.one_worker_each():
                cuts.enter_context(cut(pod, port))
            yield
            self.linger()

    def cut_workers_from_the_controller(self):
        return self.cut_workers_from(CONTROLLER_PORT)

    def cut_workers_from_the_store(self):
        return self.cut_workers_from(self.tenant.minio.address.split(":")[1])

    @contextmanager
    def cut_the_controller_from_kubernetes(self):
        with cut(self.system.leader(), API_PORT):
            yield
            self.linger()

    @contextmanager
    def restart_the_store(self):
        self.tenant.minio.stop()
        try:
            yield
            self.linger()
        finally:
            self.tenant.minio.start()

    @contextmanager
    def restart_kafka(self):
        self.kafka.kill()
        try:
            yield
        finally:
            self.kafka.start()

    @contextmanager
    def rotate_credentials(self):
        self.tenant.minio.restart(f"rotated-{next(self.edits)}")
        yield
        self.tenant.update_secret()

    @contextmanager
    def rescale(self):
        for stream in self.streams:
            replicas = self.tenant.get("pipeline", stream.pipeline)["spec"].get("replicas", 1)
            choices = [number for number in range(1, 4 if SECONDS else 3) if number != replicas]
            self.tenant.kubectl("scale", "pipeline", stream.pipeline, f"--replicas={self.random.choice(choices)}")
        yield

    @contextmanager
    def edit(self):
        for stream in self.streams:
            self.tenant.edit(stream.pipeline, checkpointInterval=f"{500 + next(self.edits)}ms")
        yield

    def each(self, step):
        for stream in self.streams:
            step(stream)

    def suffer(self, fault):
        """A roll is asked for just before the fault or during it. Another shows that work has resumed."""
        is_before = self.random.random() < 0.5
        if is_before:
            self.each(Stream.request_roll)
        with fault():
            if not is_before:
                self.each(Stream.request_roll)
        self.each(Stream.check_roll)
        for stream in self.streams:
            until(lambda stream=stream: len(stream.load.kept) > len(stream.due))
        self.each(Stream.request_roll)
        self.each(Stream.check_roll)

    def faults(self):
        faults = [
            self.kill_workers,
            self.kill_the_controller,
            self.pause_workers_past_their_replacement,
            self.cut_workers_from_the_controller,
            self.cut_workers_from_the_store,
            self.cut_the_controller_from_kubernetes,
            self.restart_the_store,
            self.restart_kafka,
            self.rotate_credentials,
            self.rescale,
            self.edit,
        ]
        end = time.monotonic() + SECONDS
        yield from self.random.sample(faults, len(faults))
        while time.monotonic() < end:
            yield self.random.choice(faults)


def test_every_row_is_there_once(system, tenant, kafka, rotating):
    source, target = Topic(kafka, 4), Topic(kafka, 2)
    nodes = copy_and_store(source, target, "market", "events")
    market = resource("Database", "market", spec={"tables": [{"name": "events", "columns": columns(TYPES)}]})
    tenant.apply(market, resource("Pipeline", "relay", spec={"checkpointInterval": "500ms", "nodes": nodes}))
    tenant.start()
    tenant.await_status("relay.feed", phase="Running")

    with Files(tenant) as files, Load(source, SEED, pause=0.3) as messages:
        weather = Stream(tenant, PIPELINE, "ingest", "weather/weather", files)
        events = Stream(tenant, "relay", "feed", "market/events", messages)
        campaign, started = Campaign(system, tenant, kafka, [weather, events]), time.monotonic()
        for fault in campaign.faults():
            print(f"seed {SEED}, {time.monotonic() - started:.0f} s: {fault.__name__}", flush=True)
            campaign.suffer(fault)

    for step in (Stream.request_roll, Stream.check_roll, Stream.check_history):
        campaign.each(step)
    assert tenant.published() == files.kept
    messages.audit(events.ids(), target)
    print(f"{len(weather.sizes) - 1} terms each; {weather.sizes[-1]} rows of files and {events.sizes[-1]} of Kafka")
