"""`kill -9` at random moments, while files arrive and terms roll. WEIR_SEED picks other moments."""

import json
import os
import re
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest
from servers.batches import UNITS, Batches

SEED = int(os.environ.get("WEIR_SEED", "1"))
NUMBERED = re.compile(r"\d+\.json")


def log_of(name):
    return f"units/default/ingest/{name}/log"


def newest(store, log):
    """The last entry of a unit's log or a table's."""
    return store.read(f"{log}/{max(name for name in store.names(log) if NUMBERED.fullmatch(name))}")


def interrupted(store, name):
    """What a killed unit was in the middle of, going by what it left in storage."""
    state = json.loads(newest(store, log_of(name)))["data"]["state"]
    if state["position"]:
        yield "file"
    if state["term"]["state"] != "open":
        yield state["term"]["state"]
    for table in state["tables"]:
        folder = f"databases/db/{table['table']}"
        if max(store.names(f"{folder}/_data/{state['logId']}"), default="") > table["sealed"]:
            yield "checkpoint"
        if table["due"] and table["table"] == name:
            actions = map(json.loads, newest(store, f"{folder}/_delta_log").splitlines())
            if all(action.get("txn", {}).get("version") != table["due"] for action in actions):
                yield "publish"


def await_write(store, folder):
    """Returns just as something is added to a folder, or once it seems that nothing will be."""
    known, deadline = set(store.names(folder)), time.monotonic() + 0.5
    # On a disk, a name with `#` in it is a write that has not landed.
    while all(name in known or "#" in name for name in store.names(folder)) and time.monotonic() < deadline:
        time.sleep(0.001)


@pytest.mark.parametrize(("store", "kills"), [("disk", 170), ("bucket", 30)], indirect=["store"])
def test_every_row_is_there_exactly_once(weir, store, kills):
    random = Random(SEED)
    batches = Batches(weir, store, random)
    hits = Counter()

    def start():
        started = time.monotonic()
        server = weir.serve()
        for name in UNITS:
            server.unit(name).until("Running", interval=0.005)
        return server, time.monotonic() - started

    def missed():
        # A bucket's few kills are too few to be sure of the briefest steps.
        steps = ["file", "publish", *(["checkpoint", "draining", "committing"] if kills > 100 else [])]
        return [step for step in steps if sum(hits[name, step] for name in UNITS) < kills // 30]

    server, recovery = start()
    server.stop()
    with ThreadPoolExecutor(len(UNITS)) as pool:
        # Where a kill lands is chance, so they go on until each step has been hit.
        for turn in range(kills + 200):
            if turn >= kills and not missed():
                break
            rolls = []
            # Chance alone would seldom find the instants between one write and the next, so some kills aim for them.
            moment = random.choices(["recovery", "any time", "after a file", "after an entry"], [2, 3, 2, 4])[0]
            if moment == "recovery":
                server = weir.serve()
                time.sleep(random.random() * recovery)
            else:
                server, recovery = start()
                for _ in range(random.randint(1, 2)):
                    batches.land(random.choice([0, 10, 1000, 2000, 4000]))
                time.sleep(random.random() * 0.05)
                rolling = [name for name in UNITS if random.random() < 0.6]
                rolls = [pool.submit(batches.roll, server, name, batches.key(name)) for name in rolling]
                if moment == "any time":
                    time.sleep(random.random() * recovery)
                elif moment == "after a file":
                    await_write(store, f"databases/db/{random.choice(UNITS)}/_data")
                else:
                    name = random.choice(rolling or UNITS)
                    for _ in range(random.randint(1, 3)):
                        await_write(store, log_of(name))
            server.kill()
            for roll in rolls:
                roll.result()
            assert server.process.returncode == -9 and "Failed" not in server.output(), server.output()
            if moment != "recovery":
                hits.update({(name, step) for name in UNITS for step in interrupted(store, name)})

    batches.audit(start()[0])

    assert batches.abandoned() == []
    print(f"{batches.rows} rows; rolls {[len(keys) for keys in batches.answered.values()]}; hit {sorted(hits.items())}")
    assert not missed(), hits
