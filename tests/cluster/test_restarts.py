"""Losing a pod, or the Pipeline itself, loses no row and repeats none."""

import pytest
from cluster.kube import CONTROLLER, PIPELINE, UNIT, WORKER, until


@pytest.fixture
def term(running):
    """The open term, which has read a file."""
    term = running.await_status(canRoll=True)["currentTermId"]
    running.send(1000)
    running.await_read(1000)
    return term


@pytest.mark.parametrize("how", [[], ["--force", "--grace-period=0"]], ids=["graceful", "forced"])
def test_a_deleted_worker(running, term, how):
    running.send(20_000)
    running.kubectl("delete", "pod", "-l", WORKER, "--wait=false", *how)
    running.send()
    running.roll(term)
    assert running.published() == running.sent

    running.kubectl("rollout", "status", f"deployment/{PIPELINE}-weir-worker", "--timeout=90s")
    running.send()
    running.roll(term + 1)
    assert running.published() == running.sent


def test_a_worker_deleted_during_a_roll(running, term):
    running.send(100_000)
    running.request({"fromTermId": term})
    running.kubectl("delete", "pod", "-l", WORKER, "--force", "--grace-period=0")
    running.await_term(term)
    assert running.published() == running.sent


def test_a_deleted_controller(system, running, term):
    (worker,) = running.pods(WORKER)
    system.kubectl("delete", "pod", "-l", CONTROLLER)
    running.send()
    running.roll(term)
    assert running.published() == running.sent
    (after,) = running.pods(WORKER)
    assert after["metadata"]["uid"] == worker["metadata"]["uid"]
    assert after["status"]["containerStatuses"][0]["restartCount"] == 0


def test_a_roll_waits_for_the_controller_and_cannot_be_overwritten(system, running, term):
    system.scale_controller(0)
    try:
        running.send()
        running.request({"fromTermId": term, "key": "withdrawn"})
        running.request(None)
        running.request({"fromTermId": term, "key": "first"})
        running.request({"fromTermId": term, "key": "first"})
        assert "has not been answered" in running.request({"fromTermId": term, "key": "second"}, fails=True)
    finally:
        system.scale_controller(2)
    running.await_term(term)
    assert running.status()["lastRoll"]["key"] == "first"
    assert running.published() == running.sent


def test_a_deleted_pipeline_resumes_when_applied_again(running, term):
    before = running.published()
    running.kubectl("delete", "pipeline", PIPELINE)
    until(lambda: not running.get("pipelineunits,deployments,pods", "-l", WORKER)["items"])
    assert running.published() == before

    running.send()
    running.start()
    assert running.status()["currentTermId"] == term
    running.roll(term)
    assert running.published() == running.sent


@pytest.mark.parametrize("child", [f"pipelineunit/{UNIT}", f"deployment/{PIPELINE}-weir-worker"])
def test_a_deleted_child_is_made_again(running, term, child):
    running.kubectl("delete", child)
    until(lambda: running.get(child))
    running.await_status(phase="Running", currentTermId=term)
    running.roll(term)
    assert running.published() == running.sent
