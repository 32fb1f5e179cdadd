"""Compaction, vacuum and retention change no answer that they should not. WEIR_SEED picks other moments to kill."""

import json
import os
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from random import Random
from threading import Event

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness.minio import eventually
from harness.weir import pipeline, table
from queries.client import NEVER, as_csv, column, database, publish, refusal, rows, watching

SEED = int(os.environ.get("WEIR_SEED", "1"))
COLUMNS = {"time": "timestamp", "sym": "symbol", "id": "long", "term": "long"}
WRITERS = {"appended": {}, "overwritten": {"overwrite": True}, "upserted": {"upsertKey": ["id"]}}
# Seconds: longer than a query usually takes, and short enough for vacuum to have work between the kills.
KEEP = 2
AT_ONCE = NEVER | {"keepReplaced": "1ms"}


def declare(weir, store, maintenance, writers=("appended",), **options):
    tables = [table(name, COLUMNS, timeColumn="time", sortBy=["sym", "time"], **options) for name in writers]
    units = [watching(weir, name, **WRITERS[name]) for name in writers]
    weir.declare(
        database(*tables, maintenance=maintenance, storage=store.spec), pipeline(*units, checkpointInterval="100ms")
    )


def batch(random, term, days=4):
    """Rows over some of the days. Their times differ by nanoseconds."""
    days = random.sample(range(1, days + 1), random.randint(2, days))
    return [
        (f"2026-03-{random.choice(days):02}T09:30:00.{random.randrange(3000):09}", random.choice("ABC"), id, term)
        for id in random.sample(range(300), 60)
    ]


def after(name, before, new):
    """What a table holds once a term is published."""
    key = {"appended": lambda row: row, "overwritten": lambda row: row[0][:10], "upserted": lambda row: row[2]}[name]
    replaced = set(map(key, new))
    return sorted([row for row in before if key(row) not in replaced] + new, key=lambda row: row[2:])


def held(server, name, **pin):
    text = "to_char(time, '%Y-%m-%dT%H:%M:%S%.9f')"
    found = rows(server, "sql", {"query": f"SELECT {text}, sym, id, term FROM {name} ORDER BY id, term", **pin})
    return [tuple(row.values()) for row in found]


def live(store, name):
    return {uri.partition(f"/{name}/")[2] for uri in store.delta(name).file_uris()}


def rewritten(names):
    return {name for name in names if "/weir-maintenance/" in name}


def assert_compacted(store, name, expected):
    files = live(store, name)
    assert files == rewritten(files)
    for file in files:
        stored = pq.read_table(pa.BufferReader(store.read(f"databases/db/{name}/{file}")))
        keys = [(row["sym"], row["time"], row["time__ns"]) for row in stored.to_pylist()]
        assert keys == sorted(keys)
    found = store.delta(name).to_pyarrow_table(engine="datafusion").to_pylist()
    found = [(f"{r['time']:%Y-%m-%dT%H:%M:%S.%f}{r['time__ns']:03}", r["sym"], r["id"], r["term"]) for r in found]
    assert sorted(found) == sorted(expected)


def maintainer(weir):
    argv = weir.argv("maintain", weir.manifest)
    return subprocess.Popen(argv, env=weir.env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def await_rewrite(store, name, processes):
    """Returns just as maintenance has written a file, or has ended."""
    folder = f"databases/db/{name}/_data/rewritten/weir-maintenance"
    known = set(store.names(folder))
    while any(process.poll() is None for process in processes):
        if any(file not in known and "#" not in file for file in store.names(folder)):
            return
        time.sleep(0.001)


@pytest.mark.parametrize(("store", "rounds"), [("disk", 24), ("bucket", 8)], indirect=["store"])
def test_killed_maintenance_changes_no_answer(weir, store, rounds):
    declare(weir, store, NEVER | {"keepReplaced": f"{KEEP}s"}, WRITERS)
    server, done, evidence = weir.serve(), Event(), Counter()
    states, finished = {name: [[]] for name in WRITERS}, dict.fromkeys(WRITERS, 0)

    def write(name, random):
        new = batch(random, len(states[name]))
        states[name].append(after(name, states[name][-1], new))
        publish(weir, server, name, as_csv(COLUMNS, new))
        finished[name] += 1

    def keep_writing(random):
        while not done.is_set():
            write(random.choice(list(WRITERS)), random)

    def keep_reading():
        while not done.wait(0.05):
            for name in WRITERS:
                oldest, started = finished[name], time.monotonic()
                try:
                    found = held(server, name)
                except AssertionError as refused:
                    # Only a query that outlasts `keepReplaced` may lose its files.
                    if "vacuumed" in str(refused) and time.monotonic() - started > KEEP:
                        continue
                    raise
                assert found in states[name][oldest:], name
                evidence["reads"] += 1

    random, abandoned = Random(SEED), set()
    for name in WRITERS:
        write(name, random)
    with ThreadPoolExecutor() as pool:
        others = [pool.submit(keep_writing, Random(SEED + 1)), pool.submit(keep_reading)]
        try:
            for _ in range(rounds):
                terms = sum(finished.values())
                eventually(lambda terms=terms: sum(finished.values()) > terms or others[0].done(), interval=0.01)
                pair = [maintainer(weir), maintainer(weir)]
                try:
                    await_rewrite(store, random.choice(list(WRITERS)), pair)
                    for process in pair:
                        time.sleep(random.choice([0, 0, 0.01, 0.1]) * random.random())
                        process.kill()
                finally:
                    for process in pair:
                        process.kill()
                        output = process.communicate()[0]
                        assert process.returncode in (0, -9), output
                        evidence["kills"] += process.returncode == -9
                abandoned |= {file for name in WRITERS for file in rewritten(store.parquet_files(name))}
        finally:
            done.set()
    for other in others:
        other.result()

    evidence["vacuumed"] = sum(len(logged(store, name, "remove") - store.parquet_files(name)) for name in WRITERS)
    declare(weir, store, AT_ONCE, WRITERS)
    for name in WRITERS:
        # What a kill abandons is collected by the table's next compaction.
        write(name, random)
    for _ in range(2):
        weir.command("maintain", weir.manifest)
    for name in WRITERS:
        assert held(server, name) == states[name][-1]
        assert_compacted(store, name, states[name][-1])
        assert store.parquet_files(name) == live(store, name)
        abandoned -= logged(store, name, "add")
    print(evidence, finished, len(abandoned))
    assert evidence["kills"] >= rounds // 3 and evidence["reads"] >= rounds and evidence["vacuumed"] and abandoned


def logged(store, name, action):
    """The files that any commit has added, or removed."""
    log = f"databases/db/{name}/_delta_log"
    commits = [store.read(f"{log}/{file}") for file in store.names(log) if file.endswith(".json")]
    actions = [json.loads(line) for commit in commits for line in commit.splitlines()]
    return {found[action]["path"] for found in actions if action in found}


def test_a_server_maintains_its_tables_and_spares_an_open_term(weir, store):
    declare(weir, store, {"interval": "100ms", "keepReplaced": "1ms"})
    server, random = weir.serve(), Random(SEED)
    first, staged = batch(random, 0), batch(random, 1)
    publish(weir, server, "appended", as_csv(COLUMNS, first))
    weir.land("appended/0001.csv", as_csv(COLUMNS, staged))
    server.unit("appended").until_read(1, term=1)

    def is_settled():
        files, kept = store.parquet_files("appended"), live(store, "appended")
        return kept == rewritten(kept) and files > kept and not files & logged(store, "appended", "remove")

    eventually(is_settled)
    weir.command("maintain", weir.manifest)
    assert held(server, "appended") == after("appended", [], first)

    server.kill()
    server = weir.serve()
    server.unit("appended").finish(fromTermId=1)
    eventually(lambda: store.parquet_files("appended") == rewritten(live(store, "appended")))
    assert held(server, "appended") == after("appended", first, staged)
    assert_compacted(store, "appended", first + staged)


def test_a_pinned_version_lasts_as_long_as_its_files_are_kept(weir, disk):
    declare(weir, disk, NEVER)
    server, new = weir.serve(), batch(Random(SEED), 0)
    pin = {"versions": {"appended": publish(weir, server, "appended", as_csv(COLUMNS, new))["tables"][0]["version"]}}
    original = live(disk, "appended")

    weir.command("maintain", weir.manifest)
    assert original < disk.parquet_files("appended") and not original & live(disk, "appended")
    assert held(server, "appended", **pin) == after("appended", [], new)

    declare(weir, disk, AT_ONCE)
    weir.command("maintain", weir.manifest)
    assert not original & disk.parquet_files("appended")
    assert "vacuumed" in refusal(server, "data", {"table": "appended", **pin}, 503)
    assert held(server, "appended") == after("appended", [], new)


def test_retention_drops_only_whole_old_partitions(weir, store):
    # The limit falls at noon ten days ago, however late in the day it is.
    now = datetime.now(UTC)
    midnight = now.replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days=10)
    retention = f"{int((now - midnight).total_seconds()) - 12 * 3600}s"
    offsets = [timedelta(days=-400), timedelta(microseconds=-1), timedelta(), timedelta(hours=13), timedelta(days=99)]
    times = [*((midnight + offset).isoformat() for offset in offsets), None]
    declare(weir, store, AT_ONCE, retention=retention)
    server = weir.serve()
    publish(weir, server, "appended", as_csv(COLUMNS, [(time, "A", id, 0) for id, time in enumerate(times)]))

    for _ in range(2):
        weir.command("maintain", weir.manifest)

    assert column(server, "SELECT id FROM appended ORDER BY id") == [2, 3, 4, 5]
    assert sorted(store.delta("appended").to_pyarrow_table(engine="datafusion")["id"].to_pylist()) == [2, 3, 4, 5]
    assert store.parquet_files("appended") == live(store, "appended")
