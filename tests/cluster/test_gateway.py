"""The REST API and the command line, whose only permissions are RBAC's."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from cluster.kube import GATEWAY, PIPELINE, WEIR, fetch, run

UNITS = f"/streamprocessor/pipelines/{PIPELINE}/units"
TERMS = f"{UNITS}/ingest/terms"
ROLLS = f"{UNITS}/ingest/rolls"


@pytest.fixture(scope="module")
def viewer(running):
    return running.token("viewer")


@pytest.fixture(scope="module")
def orchestrator(running):
    return running.token("orchestrator")


@pytest.fixture
def term(running):
    return running.await_status(canRoll=True)["currentTermId"]


@pytest.fixture
def call(running):
    return lambda path, token, body=None, query="": fetch(
        f"{GATEWAY}{path}?namespace={running.name}&{query}", token, body
    )


@pytest.mark.parametrize("path", ["/healthz", "/readyz", "/metrics"])
def test_health_needs_no_token(path):
    assert fetch(GATEWAY + path)[0] == 200


@pytest.mark.parametrize("token", [None, "nonsense"])
def test_the_rest_does(call, token):
    assert [call(UNITS, token)[0], call(TERMS, token)[0], call(ROLLS, token, {"fromTermId": 0})[0]] == [401] * 3


def test_a_viewer_reads_but_cannot_roll(call, viewer, term):
    status, (unit,) = call(UNITS, viewer)
    assert (status, unit["id"], unit["phase"], unit["currentTermId"]) == (200, "ingest", "Running", term)
    assert call(ROLLS, viewer, {"fromTermId": term})[0] == 403
    assert call(TERMS, viewer)[1]["currentTermId"] == term
    assert call(f"{UNITS}/absent/terms", viewer)[0] == 404


def test_another_namespace_sees_nothing(call, tenant, term):
    token = tenant.token("editor")
    assert fetch(f"{GATEWAY}/streamprocessor/pipelines?namespace={tenant.name}", token) == (200, [])
    for path in ["/streamprocessor/pipelines", UNITS, TERMS, f"{TERMS}/0", f"{UNITS}/absent/terms"]:
        assert call(path, token)[0] == 403
    assert call(ROLLS, token, {"fromTermId": term})[0] == 403


def test_an_orchestrator_rolls(running, call, orchestrator, term):
    running.send(4)
    assert call(ROLLS, orchestrator, {"fromTermId": term, "expect": {"minRows": 5}})[0] == 409
    assert call(ROLLS, orchestrator, {"fromTermId": term})[0] == 202
    assert call(ROLLS, orchestrator, {"fromTermId": term})[0] == 200
    status, answer = call(ROLLS, orchestrator, {"fromTermId": term + 2})
    assert status == 409 and f"the current term is {term + 1}" in answer["error"]
    assert call(ROLLS, orchestrator, {})[0] == 400

    _, finished = call(f"{TERMS}/{term}", orchestrator, query="wait=60s")
    assert (finished["state"], finished["rowsWritten"]) == ("finished", 4)
    assert running.published() == running.sent


def test_wait_ends_with_the_term_or_the_time(running, call, viewer, term):
    assert call(f"{TERMS}/{term}", viewer, query="wait=200ms")[1]["state"] == "open"
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(call, f"{TERMS}/{term}", viewer, query="wait=60s")
        running.roll(term)
        assert waiting.result()[1]["state"] == "finished"


def test_callers_at_once_roll_once(running, call, orchestrator, term):
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda _: call(ROLLS, orchestrator, {"key": "together"}), range(6)))
    assert {(status // 100, answer.get("termId")) for status, answer in answers} == {(2, term)}
    running.await_status(currentTermId=term + 1, lastFinishedTermId=term, roll=None)


def test_terms_older_than_the_status_holds(running, call, orchestrator, term):
    for number in range(term, term + 8):
        assert call(ROLLS, orchestrator, {"fromTermId": number, "key": f"run-{number}"})[0] == 202
    running.await_term(term + 7)
    assert term not in [found["id"] for found in running.status()["terms"]]

    assert call(f"{TERMS}/{term}", orchestrator)[1]["key"] == f"run-{term}"
    _, page = call(TERMS, orchestrator, query=f"before={term + 2}&limit=2")
    assert [found["id"] for found in page["terms"]] == [term + 1, term]
    status, answer = call(ROLLS, orchestrator, {"key": f"run-{term}"})
    assert (status, answer["termId"]) == (200, term)


@pytest.mark.parametrize("target", [["--server", GATEWAY], []], ids=["server", "context"])
def test_the_command_line(running, orchestrator, term, target):
    def weir(*arguments, **options):
        return run(WEIR, *arguments, "-n", running.name, *target, env={"WEIR_TOKEN": orchestrator}, **options)

    unit = json.loads(weir("units", "--format=json"))
    assert (unit["pipeline"], unit["id"], unit["phase"]) == (PIPELINE, "ingest", "Running")

    running.send(4)
    assert "5" in weir("roll", PIPELINE, "ingest", "--min-rows=5", fails=True)
    assert f"term {term} finished" in weir("roll", PIPELINE, "ingest", "--wait")
    assert running.published() == running.sent
    assert "already rolled" in weir("roll", PIPELINE, "ingest", f"--from={term}", "--wait")
    terms = [json.loads(line) for line in weir("terms", PIPELINE, "ingest", "--format=json").splitlines()]
    assert [(found["id"], found["rowsWritten"]) for found in terms[:2]] == [(term + 1, 0), (term, 4)]
    running.await_term(term)
