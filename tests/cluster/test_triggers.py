"""Triggered reads, in a unit that an editor deploys through the gateway."""

import pytest
import yaml
from cluster.kube import GATEWAY, WEIR, database, fetch, resource, run

UNIT = "copy.query"
TRIGGER = "/streamprocessor/pipeline/copy/admin/triggerRead"


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    read = {"database": "weather", "sql": "SELECT * FROM weather", "trigger": "api"}
    write = {"database": "copy", "table": "weather", "directWrite": True, "overwrite": True}
    nodes = [{"name": "query", "readDatabase": read}, {"name": "store", "writeDatabase": write}]
    metadata = {"metadata": {"name": "copy", "labels": {"weir.dev/package": "copy"}}}
    path = tmp_path_factory.mktemp("package") / "copy.yaml"
    path.write_text(
        yaml.safe_dump_all([database() | metadata, resource("Pipeline", "", spec={"nodes": nodes}) | metadata])
    )
    return path


def weir(tenant, token, *arguments, **options):
    return run(WEIR, *arguments, "-n", tenant.name, "--server", GATEWAY, env={"WEIR_TOKEN": token}, **options)


@pytest.fixture(scope="module", autouse=True)
def editor(running, package):
    running.send(4)
    running.roll(0)
    token = running.token("editor")
    assert "pipeline/copy is running" in weir(running, token, "deploy", package, "--wait")
    return token


@pytest.fixture
def term(running):
    return running.await_status(UNIT, canRoll=True)["currentTermId"]


def finished(tenant, term):
    """The reads and rows of a term, once it is published."""
    tenant.await_term(term, UNIT)
    (found,) = [found for found in tenant.status(UNIT)["terms"] if found["id"] == term]
    return found["requestsRun"], found["rowsWritten"]


def test_a_trigger_and_a_roll_in_one_patch(running, term):
    for number in (term, term + 1):
        running.patch({"trigger": {}, "roll": {"fromTermId": number}}, UNIT)
        assert finished(running, number) == (1, 4)
        status = running.await_status(UNIT, trigger=None, roll=None)
        assert (status["lastTrigger"]["outcome"], status["lastTrigger"]["termId"]) == ("Triggered", number)
    assert [row["id"] for row in running.query("SELECT id FROM copy.weather ORDER BY id")] == running.sent


def test_a_key_reads_once_however_it_is_sent(running, term):
    token = running.token("orchestrator")
    run(WEIR, "trigger", "copy", "query", "--key=monday", "-n", running.name)
    assert "already" in weir(running, token, "trigger", "copy", "query", "--key=monday")
    running.patch({"trigger": {"key": "monday"}}, UNIT)
    assert running.await_status(UNIT, trigger=None)["lastTrigger"]["outcome"] == "AlreadyTriggered"
    running.request({"fromTermId": term}, UNIT)
    assert finished(running, term) == (1, 4)


def test_a_unit_with_no_triggered_reader_refuses(running):
    running.patch({"trigger": {}})
    assert running.await_status(trigger=None)["lastTrigger"]["outcome"] == "Refused"


@pytest.mark.parametrize("who", ["viewer", "orchestrator", "stranger"])
def test_what_each_may_not_do(request, running, package, term, who):
    """The stranger is an editor of another namespace."""
    token = request.getfixturevalue("tenant").token("editor") if who == "stranger" else running.token(who)
    commands = [["deploy", package], ["teardown", "copy"], ["teardown", "copy", "--rm-data"], ["logs", "copy"]]
    if who != "orchestrator":
        commands += [["roll", "copy", "query", f"--from={term}"], ["trigger", "copy", "query"]]
        assert fetch(f"{GATEWAY}{TRIGGER}?opIDs=query&namespace={running.name}", token, {})[0] == 403
    for command in commands:
        error = weir(running, token, *command, fails=True)
        assert "may not" in error or "forbidden" in error, command
    assert running.await_status(UNIT, phase="Running", currentTermId=term)["terms"][0]["requestsRun"] == 0


def test_a_manifest_cannot_name_another_namespace(running, editor):
    elsewhere = database() | {"metadata": {"name": "elsewhere", "namespace": "default"}}
    status, answer = fetch(f"{GATEWAY}/api/v1/resources?namespace={running.name}", editor, [elsewhere], "PUT")
    assert status // 100 == 4, answer
    assert not run("kubectl", "get", "databases", "-n", "default", "-o", "name")
