"""Feeds the same files to a direct unit and a checkpointed one, and audits what they made of them."""

import io
import json
from collections import Counter
from http.client import HTTPException

import pyarrow.parquet as pq
from harness.weir import DATABASE, csv_unit, database, pipeline
from servers.ticks import ticks, ticks_table

UNITS = ("direct", "checkpointed")


class Batches:
    def __init__(self, weir, store, random):
        self.weir, self.store, self.random = weir, store, random
        # The good ids and the bad ids of each file, by path.
        self.good, self.bad = {}, {}
        self.rows = 0
        # For each unit: the files that had arrived when each key was first sent, and the term that it was told.
        self.asked = {name: {} for name in UNITS}
        self.answered = {name: {} for name in UNITS}
        reader = {"paths": ["in/*.csv"], "watch": True, "pollInterval": "20ms", "chunkSize": "1Ki"}
        units = [csv_unit(name, name == "direct", readFiles=dict(reader)) for name in UNITS]
        weir.declare(
            database(*map(ticks_table, UNITS), storage=store.spec),
            pipeline(*units, storage=store.spec, checkpointInterval="10ms", onBadRecord="reject", maxRejected=10**6),
        )

    def land(self, rows):
        """Adds a file, under a name that may sort before those already read."""
        ids = range(self.rows, self.rows + rows)
        bad = set(self.random.sample(ids, min(rows, self.random.choice([0, 0, 1, 3]))))
        path = self.weir.land(f"in/{self.random.getrandbits(48):012x}.csv", ticks(ids, bad))
        self.good[path], self.bad[path] = [n for n in ids if n not in bad], sorted(bad)
        self.rows += rows

    def key(self, name):
        """The key of the unit's next roll, which stays the same until it has been answered."""
        key = f"run-{len(self.answered[name])}"
        self.asked[name].setdefault(key, set(self.good))
        return key

    def roll(self, server, name, key):
        """Asks once. The server may die at any point."""
        try:
            status, answer = server.unit(name).roll(key=key)
        except (OSError, HTTPException):
            return
        assert status in (200, 202, 409), answer
        if status != 409:
            self.answered[name][key] = answer["termId"]

    def finish(self, server):
        for name in UNITS:
            key = self.key(name)
            self.answered[name][key] = server.unit(name).finish(key=key)["id"]

    def audit(self, server):
        # The first roll may be an old one that was never answered.
        self.finish(server)
        self.finish(server)
        for name in UNITS:
            unit = server.unit(name)
            terms = [unit.term(number) for number in range(unit.status()["currentTermId"])]
            self.audit_terms(name, terms)
            self.audit_versions(name, terms)
            self.audit_rows(name, terms)

    def audit_terms(self, name, terms):
        assert [(term["key"], term["id"]) for term in terms] == list(self.answered[name].items())
        read = []
        for term in terms:
            files = term["files"]
            read += files
            good, bad = (sum(len(ids[path]) for path in files) for ids in (self.good, self.bad))
            counts = [term[field] for field in ("state", "filesProcessed", "rowsRead", "rowsWritten", "rowsRejected")]
            assert counts == ["finished", len(files), good + bad, good, bad]
            assert self.asked[name][term["key"]] <= set(read)
        assert sorted(read) == sorted(self.good)

    def audit_versions(self, name, terms):
        """The versions up to the one that a term names add exactly its rows; for a direct table, in one version."""
        version = 0
        for term in terms:
            last = next((made["version"] for made in term["tables"] if made["table"] == name), version)
            added = [n for later in range(version + 1, last + 1) for n in self.added(name, later)]
            assert sorted(added) == sorted(n for path in term["files"] for n in self.good[path])
            assert name != "direct" or last == version + bool(added)
            version = last
        assert self.store.delta(name).version() == version

    def added(self, name, version):
        folder = f"databases/{DATABASE}/{name}"
        for line in self.store.read(f"{folder}/_delta_log/{version:020}.json").splitlines():
            action = json.loads(line)
            assert "remove" not in action
            if "add" in action:
                file = io.BytesIO(self.store.read(f"{folder}/{action['add']['path']}"))
                yield from pq.ParquetFile(file).read(["id"])["id"].to_pylist()

    def audit_rows(self, name, terms):
        ids = [n for ids in self.good.values() for n in ids]
        sums = f"SELECT count(*), count(DISTINCT id), sum(id), sum(price) FROM {name}"
        assert self.weir.column(sums) == [len(ids), len(ids), sum(ids), sum(ids) / 4]
        rejected = self.weir.query(f"SELECT term, source, raw FROM _rejected WHERE unit = '{name}'")
        found = Counter((row["term"], row["source"], int(row["raw"].split(",")[1])) for row in rejected)
        assert found == Counter((t["id"], path, n) for t in terms for path in t["files"] for n in self.bad[path])
        assert found

    def abandoned(self):
        """The Parquet files that no table holds."""
        held = {name: self.store.delta(name).get_add_actions()["path"].to_pylist() for name in (*UNITS, "_rejected")}
        return [f"{name}/{file}" for name in held for file in self.store.parquet_files(name).difference(held[name])]
