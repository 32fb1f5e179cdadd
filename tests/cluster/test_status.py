"""What kubectl shows."""

import re
import time

from cluster.kube import PIPELINE, UNIT, WORKER, fetch, until
from harness.minio import SECRET_KEY


def table(tenant, kind):
    """The one row of `kubectl get`, by column."""
    header, row = tenant.kubectl("get", kind).splitlines()
    return {title[0].strip(): row[title.start() : title.end()].strip() for title in re.finditer(r".+?  +|.+", header)}


def test_columns_events_and_metrics(running):
    running.send(4)
    running.await_read(4)
    unit = {"NAME": UNIT, "PHASE": "Running", "TERM": "0", "CAN ROLL": "true", "FILES": "1", "ROWS": "4"}
    until(lambda: table(running, "pipelineunits").items() >= unit.items())
    assert table(running, "pipelines").items() >= {"NAME": PIPELINE, "READY": "True", "REASON": "Running"}.items()
    assert table(running, "databases").items() >= {"NAME": "weather", "READY": "True"}.items()
    assert len(running.get("weir")["items"]) == 3

    running.ask(fromTermId=0, expect={"minRows": 5})
    running.roll(0)
    events = {("Warning", "RollRefused"), ("Normal", "Rolled"), ("Normal", "TermFinished")}
    until(lambda: events <= {event[:2] for event in running.events(UNIT)})
    assert any("rows: 4" in note for _, reason, note in running.events(UNIT) if reason == "TermFinished")
    assert ("Normal", "Running") in {event[:2] for event in running.events(PIPELINE)}

    (pod,) = running.pods(WORKER)
    _, metrics = fetch(f"http://{pod['status']['podIP']}:8080/metrics")
    assert re.search(r"^weir_rows_written_total\{.*\} 4$", metrics, re.MULTILINE)


def test_logs_hold_no_error_and_nothing_shows_a_credential(system, running):
    assert "ERROR" not in running.kubectl("logs", "-l", WORKER, "--tail=-1")
    shown = running.kubectl("get", "weir,deployments,pods,events", "-o", "yaml") + running.describe()
    assert SECRET_KEY not in shown + system.describe()


def test_nothing_is_written_at_rest(running):
    running.apply(running.pipeline("invalid", writer={"table": "wether"}))
    running.condition("InvalidSpec", "invalid")
    running.kubectl("rollout", "status", f"deployment/{PIPELINE}-weir-worker", "--timeout=90s")

    def versions():
        found = running.get("weir,deployments,events")["items"]
        return {(item["kind"], item["metadata"]["name"]): item["metadata"]["resourceVersion"] for item in found}

    # Earlier writes may still be landing. Five seconds hold many polls and checkpoints.
    def stays_still():
        before = versions()
        time.sleep(5)
        assert versions() == before
        return True

    until(stays_still)
