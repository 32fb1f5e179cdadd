"""What the console asks of the gateway: tests and imports, which run in pods of their own, and edits."""

import json

import pytest
import yaml
from cluster.kube import GATEWAY, PIPELINE, WEIR, WORKER, fetch, run, until


@pytest.fixture(scope="module")
def editor(running):
    return running.token("editor")


@pytest.fixture(scope="module")
def viewer(running):
    return running.token("viewer")


@pytest.fixture
def api(running):
    return lambda path, *request: fetch(f"{GATEWAY}/api/v1/{path}?namespace={running.name}", *request)


@pytest.fixture
def weir(running, editor):
    where = ["--server", GATEWAY, "-n", running.name]
    return lambda *arguments, **options: run(WEIR, *arguments, *where, env={"WEIR_TOKEN": editor}, **options)


@pytest.fixture
def leaves_nothing(running):
    running.condition("Running", "weather", "database")
    running.put("draft/a.csv", "time,id,airtemp\n2024-03-01T12:00:00,1,20.5\n2024-03-02T12:00:00,2,21.5\n")
    before = running.stored()
    yield
    until(lambda: "trial-" not in running.kubectl("get", "weir,deployments,services,pods", "-o", "name"))
    assert running.stored() == before


def test_a_test_reads_with_a_secret_in_a_pod(running, weir, leaves_nothing, tmp_path):
    (manifest := tmp_path / "draft.yaml").write_text(yaml.safe_dump(running.pipeline("draft")))
    nodes = {node["name"]: node for node in map(json.loads, weir("test", manifest, "--format=json").splitlines())}
    assert [row[1:] for row in nodes["store"]["rows"]] == [["1", "20.5"], ["2", "21.5"]]
    started = running.get("events", "--field-selector=involvedObject.kind=Pod,reason=Started")["items"]
    assert any(event["involvedObject"]["name"].startswith("trial-") for event in started)


def test_an_import_reads_with_a_secret_in_a_pod(running, weir, leaves_nothing):
    source = [f"s3://{running.name}/draft/*.csv", "--endpoint", running.endpoint, "--table=readings"]
    made = {found["kind"]: found["spec"] for found in yaml.safe_load_all(weir("import", *source, "--secret=minio"))}
    columns = {column["name"]: column["type"] for column in made["Database"]["tables"][0]["columns"]}
    assert columns == {"time": "timestamp", "id": "long", "airtemp": "float"}
    assert made["Pipeline"]["nodes"][0]["readS3"]["secretRef"] == {"name": "minio"}
    assert "Secret `absent`" in weir("import", *source, "--secret=absent", fails=True)


def test_a_viewer_can_neither_try_nor_edit(running, api, viewer, editor):
    draft = running.pipeline("draft")
    assert api("test", viewer, {"resources": [draft]})[0] == 403
    assert api("import", viewer, {"reader": {"readS3": draft["spec"]["nodes"][0]["readS3"]}})[0] == 403
    assert api("resources", viewer, [draft], "PUT")[0] == 403
    assert {action for action, may in api("permissions", viewer)[1].items() if may} == {"query"}
    assert set(api("permissions", editor)[1].values()) == {True}


def test_an_edit_of_an_older_version_is_a_conflict(running, api, editor):
    (read,) = [found for found in api("resources", editor)[1] if found["kind"] == "Pipeline"]

    def save(interval):
        return api("resources", editor, [read | {"spec": read["spec"] | {"checkpointInterval": interval}}], "PUT")

    assert save("400ms") == (200, [f"pipeline/{PIPELINE}"])
    assert save("600ms")[0] == 409
    assert running.get("pipeline", PIPELINE)["spec"]["checkpointInterval"] == "400ms"


def test_a_suspended_pipeline_resumes_in_its_term(running, api, viewer):
    running.send()
    running.await_read(3)
    running.edit(suspend=True)
    assert running.condition("Suspended")["status"] == "False"
    until(lambda: not running.get("pipelineunits,pods", "-l", WORKER)["items"])
    assert ("Normal", "Suspended") in [(it["type"], it["reason"]) for it in api(f"events/{PIPELINE}", viewer)[1]]

    running.send()
    running.edit(suspend=False)
    running.await_status(phase="Running", currentTermId=0)
    running.roll(0)
    assert running.published() == running.sent
