"""Prints figures, and judges none. It is not among the tests: `run.sh -s tests/cluster/measure.py` runs it."""

import json
import math
import os
import re
import subprocess
import time
from collections import Counter
from contextlib import contextmanager

from cluster.kube import UNIT, name_of, run, until
from harness import weir as embedded
from harness.minio import eventually


@contextmanager
def timed(times):
    started = time.perf_counter()
    yield
    times.append(time.perf_counter() - started)


def report(what, times):
    ranks = {"median": 0.5, "p99": 0.99, "most": 1}
    figures = [f"{name} {sorted(times)[math.ceil(rank * len(times)) - 1]:.2f} s" for name, rank in ranks.items()]
    print(f"\n{what}, {len(times)} times: {', '.join(figures)}; load average {os.getloadavg()[0]:.1f}")


def test_from_patch_to_a_finished_term(tenant):
    tenant.start()
    times, watch = [], ["--watch", "-o", r'jsonpath={.status.lastFinishedTermId}{"\n"}']
    command = ["kubectl", "get", "-n", tenant.name, "pipelineunit", UNIT, *watch]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watcher:
        for term in range(200):
            tenant.send(100)
            with timed(times):
                tenant.request({"fromTermId": term})
                assert f"{term}\n" in watcher.stdout
        watcher.kill()
    report("From starting `kubectl patch` to a finished term of one file", times)


def test_from_apply_to_ready(tenant):
    tenant.condition("Running", "weather", "database")
    times = []
    for name in (f"fresh-{number}" for number in range(10)):
        with timed(times):
            tenant.apply(tenant.pipeline(name))
            tenant.kubectl("wait", "pipeline", name, "--for=condition=Ready", "--timeout=90s")
        tenant.kubectl("delete", "pipeline", name, "--cascade=foreground")
    report("From starting `kubectl apply` to Ready", times)


def writes():
    """The API server's own count, for every client."""
    counts = Counter()
    for labels, count in re.findall(
        r"^apiserver_request_total\{(.*)\} (\S+)", run("kubectl", "get", "--raw=/metrics"), re.M
    ):
        label = dict(re.findall(r'(\w+)="(.*?)"', labels))
        if label["verb"] in ("APPLY", "PATCH", "POST", "PUT", "DELETE"):
            counts[label["resource"]] += int(float(count))
    return counts


def test_two_hundred_pipelines(system, tenant):
    """One node cannot run them, so each has a Deployment, a unit and a pod that waits for a node."""
    nowhere = {"nodeSelector": {"disk": "absent"}}
    tenant.apply(*[tenant.pipeline(f"many-{number}", podTemplate=nowhere) for number in range(200)])
    eventually(lambda: tenant.kubectl("get", "pipelines").count("WorkerUnavailable") == 200, timeout=300, interval=3)
    time.sleep(20)
    before = writes()
    time.sleep(60)
    print(f"\nWrites to the API server in a minute at rest: {dict(writes() - before)}")
    pods = json.loads(run("kubectl", "get", "--raw=/api/v1/nodes/local/proxy/stats/summary"))["pods"]
    leader = name_of(system.leader())
    (memory,) = [pod["memory"] for pod in pods if pod["podRef"]["name"] == leader]
    print(f"The leading controller's working set: {memory['workingSetBytes'] / 2**20:.0f} MiB")


def test_restarts(weir):
    """With no cluster, on a local disk, so that the pod's own start is left out."""
    files, terms = 100_000, 10_000
    nodes = embedded.csv_unit("many", readFiles={"paths": ["in/*.csv"], "watch": True, "pollInterval": "1h"})
    weir.declare(embedded.database(embedded.table("many", {"id": "long"})), embedded.pipeline(nodes))
    (weir.folder / "in").mkdir()
    unit = weir.serve().unit("many")
    unit.until()

    def restart(what):
        times, current = [], unit
        for _ in range(3):
            current.server.kill()
            with timed(times):
                current = weir.serve().unit("many")
                current.until(interval=0.01)
        report(f"From starting the process to Running, {what}", times)
        newest = current.server.get(f"{current.path}/terms")["terms"][1]
        print(f"Its newest finished term, as a status holds it, is {len(json.dumps(newest))} bytes")
        return current

    for term in range(terms):
        until(lambda term=term: unit.roll(fromTermId=term)[0] < 300 and unit.term(term, wait="60s"))
    unit = restart(f"after {terms} terms")
    for number in range(files):
        weir.land(f"in/{number:06}.csv", f"id\n{number}\n")
    with timed(times := []):
        assert unit.roll(fromTermId=terms)[0] == 202
        eventually(lambda: unit.term(terms, wait="60s")["state"] == "finished", timeout=1200)
    report(f"A roll that finds {files} files", times)
    assert unit.term(terms)["rowsWritten"] == files
    restart(f"after {files} files as well")
