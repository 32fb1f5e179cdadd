"""`kill -9` at random moments, with `replicas` changed between starts. WEIR_SEED picks other moments."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException
from random import Random
from statistics import median

import pyarrow.parquet as pq
from harness.minio import eventually
from harness.weir import DATABASE
from kafka.feeds import declare_nodes, ids
from kafka.load import TYPES, Load, copy_and_store
from kafka.topics import COMPACTED
from servers.batches import UNITS, Batches
from servers.stores import Disk
from servers.test_kills import await_write, log_of

SEED = int(os.environ.get("WEIR_SEED", "1"))
KILLS = 200
# At these turns the broker restarts under a running unit. True is by a kill.
RESTARTS = {50: True, 100: False, 150: True}
# Each lasts for five starts.
REPLICAS = [1, 3, 2]


class Rolls:
    """Asks as an orchestrator would: with the same key, until there is an answer."""

    def __init__(self, load):
        self.load = load
        # For each term: how many messages had been acknowledged when its roll was first asked for.
        self.due = []
        self.answered = 0

    def key(self):
        if len(self.due) == self.answered:
            self.due.append(len(self.load.kept))
        return f"run-{self.answered}"

    def ask(self, unit):
        """The server may die at any point."""
        try:
            status, answer = unit.roll(key=self.key())
        except (OSError, HTTPException):
            return
        if status != 409:
            assert (status, answer.get("termId")) in [(200, self.answered), (202, self.answered)], answer
            self.answered += 1

    def finish(self, unit):
        assert unit.finish(key=self.key())["id"] == self.answered
        self.answered += 1

    def audit(self, unit, delta):
        """Each term is one version of the table, with the rows of its offsets and all that was due."""
        version, files, read, ends = 0, set(), set(), {}
        for number, due in enumerate(self.due):
            term = unit.term(number)
            version += bool(term["rowsRead"])
            assert all(made["version"] == version for made in term["tables"] if made["table"] == "events"), term
            delta.load_as_version(version)
            added = set(delta.file_uris()) - files
            rows = [row for file in added for row in pq.ParquetFile(file).read().to_pylist()]
            assert (term["rowsRead"], term["rowsWritten"], term["rowsRejected"]) == (len(rows), 2 * len(rows), 0)

            offsets = {found["partition"]: range(found["from"], found["to"]) for found in term.get("offsets", [])}
            assert [row for row in rows if row["place"] not in offsets[row["part"]]] == []
            assert all(span.start >= ends.get(partition, 0) for partition, span in offsets.items()), term
            ends |= {partition: span.stop for partition, span in offsets.items()}
            files |= added
            read.update(row["id"] for row in rows)
            assert read.issuperset(self.load.kept[:due]), f"term {number} is not complete"


def kill(server):
    server.kill()
    assert server.process.returncode == -9 and "Failed:" not in server.output(), server.output()


def test_kafka_to_a_table_and_to_kafka(weir, kafka, topics):
    random, disk = Random(SEED), Disk(weir)
    source, target = topics(4, COMPACTED), topics(3)
    declare_nodes(weir, copy_and_store(source, target, DATABASE, "events"), TYPES, checkpointInterval="20ms")
    recoveries = [0.5]

    with Load(source, SEED) as load, ThreadPoolExecutor(1) as pool:
        rolls = Rolls(load)
        # So that some offsets are sure to have been compacted away before they are read.
        eventually(lambda: compacted(source), interval=0.5)
        for turn in range(KILLS):
            assert not load.sending.done()
            weir.edit(replicas=REPLICAS[turn // 5 % len(REPLICAS)])
            moment = random.choices(["recovery", "any time", "after an entry"], [2, 4, 4])[0]
            started = time.monotonic()
            unit = weir.serve().unit("feed")
            if moment == "recovery" and turn not in RESTARTS:
                time.sleep(random.random() * median(recoveries))
                kill(unit.server)
                continue
            unit.until("Running", interval=0.01)
            recoveries.append(time.monotonic() - started)
            if turn in RESTARTS:
                rolls.ask(unit)
                kafka.restart(kill=RESTARTS[turn])
                rolls.finish(unit)
            roll = pool.submit(rolls.ask, unit) if random.random() < 0.4 else None
            if moment == "after an entry":
                # Publishing follows an entry.
                for _ in range(random.randint(1, 3)):
                    await_write(disk, log_of("feed"))
                time.sleep(random.random() * 0.03)
            else:
                time.sleep(random.random() * 0.3)
            kill(unit.server)
            if roll:
                roll.result()

    unit = weir.serve().unit("feed")
    # The first roll may be an old one that was never answered.
    rolls.finish(unit)
    rolls.finish(unit)
    stored = ids(weir)
    load.audit(stored, target)
    rolls.audit(unit, disk.delta("events"))

    interrupted = len(target.read(isolation="read_uncommitted")) - len(stored)
    print(f"{len(stored)} rows; {rolls.answered} rolls; {interrupted} messages in transactions that kills cut short")
    print(f"recovery took {median(recoveries):.2f} s, and at most {max(recoveries):.2f} s")
    assert rolls.answered > 10 and interrupted and load.passing - set(stored)


def compacted(topic):
    """Whether the first messages of a load, which share a key, have gone."""
    passing = [message for message in topic.read() if message.key() == b"passing" and message.partition() == 0]
    return passing and passing[0].offset() > 100


def test_files_dealt_among_replicas(weir):
    random, disk = Random(SEED), Disk(weir)
    batches = Batches(weir, disk, random)
    with ThreadPoolExecutor(len(UNITS)) as pool:
        for _ in range(40):
            weir.edit(replicas=random.randint(1, 4))
            server = weir.serve()
            for name in UNITS:
                server.unit(name).until("Running", interval=0.005)
            for _ in range(random.randint(2, 4)):
                batches.land(random.choice([0, 10, 500, 2000]))
            rolling = [name for name in UNITS if random.random() < 0.5]
            rolls = [pool.submit(batches.roll, server, name, batches.key(name)) for name in rolling]
            for _ in range(random.randint(1, 4)):
                await_write(disk, log_of(random.choice(UNITS)))
            time.sleep(random.random() * 0.02)
            kill(server)
            for roll in rolls:
                roll.result()

    batches.audit(weir.serve())
    assert batches.abandoned() == []
