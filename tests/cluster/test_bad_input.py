"""Each mistake is named in a condition, and the pipeline beside it carries on."""

import pytest
from cluster.kube import CREDENTIALS, database, resource, until


@pytest.fixture(autouse=True)
def neighbour_is_unharmed(running):
    running.kubectl("delete", "pipeline", "bad", "--ignore-not-found")
    until(lambda: not running.get("pipelineunits,deployments,pods", "-l", "weir.dev/pipeline=bad")["items"])
    yield
    running.send()
    running.roll(running.status()["currentTermId"])
    assert running.published() == running.sent
    assert running.condition("Running")["status"] == "True"


def refusal(tenant, pipeline, reason="InvalidSpec"):
    tenant.apply(pipeline)
    ready = tenant.condition(reason, "bad")
    assert ready["status"] == "False"
    return ready["message"]


def test_a_misspelt_key(running):
    error = running.apply(running.pipeline("bad", reader={"wacth": True}), fails=True)
    assert 'unknown field "spec.nodes[0].readS3.wacth"' in error


def test_a_cycle(running):
    pipeline = running.pipeline("bad")
    pipeline["spec"]["nodes"][1]["inputs"] = ["schema"]
    message = refusal(running, pipeline)
    assert all(word in message for word in ("cycle", "decode", "schema"))
    assert not running.get("deployments", "-l", "weir.dev/pipeline=bad")["items"]


def test_an_unknown_table(running):
    message = refusal(running, running.pipeline("bad", writer={"table": "wether"}))
    assert "spec.nodes[3].writeDatabase.table" in message and "wether" in message
    until(lambda: ("Warning", "InvalidSpec", message) in running.events("bad"))


def test_a_database_that_is_missing_then_invalid_then_mended(running):
    assert "later" in refusal(running, running.pipeline("bad", writer={"database": "later"}))
    later = database() | {"metadata": {"name": "later"}}
    later["spec"]["tables"][0]["timeColumn"] = "tmie"
    running.apply(later)
    assert running.condition("InvalidSpec", "later", "database", saying="tmie")["status"] == "False"
    running.apply(database() | {"metadata": {"name": "later"}})
    running.condition("Running", "bad")


def test_a_missing_secret_until_it_is_created(running):
    message = refusal(running, running.pipeline("bad", reader={"secretRef": {"name": "late"}}), "UnitFailed")
    assert "Secret `late`" in message
    running.apply(resource("Secret", "late", stringData=CREDENTIALS))
    running.condition("Running", "bad")


def test_a_value_that_does_not_fit(running):
    running.put("values/march.csv", "time,id,airtemp\n2024-03-01T12:00:00,-1,20.5\n2024-03-01T12:00:00,-2,warm\n")
    pipeline = running.pipeline("bad", reader={"paths": [f"s3://{running.name}/values/*.csv"]})
    messages = [refusal(running, pipeline, "UnitFailed"), running.await_status("bad.ingest", phase="Failed")["message"]]
    for message in messages:
        assert all(part in message for part in ("values/march.csv", "line 3", "airtemp", "warm"))


def test_an_image_that_does_not_exist(running):
    pipeline = running.pipeline("bad", podTemplate={"image": "localhost/absent:1"})
    assert "localhost/absent:1" in refusal(running, pipeline, "WorkerUnavailable")


def test_a_pod_that_fits_no_node(running):
    pipeline = running.pipeline("bad", podTemplate={"nodeSelector": {"disk": "fast"}})
    assert "Unschedulable" in refusal(running, pipeline, "WorkerUnavailable")


def test_a_pod_that_kubernetes_refuses(running):
    resources = {"requests": {"memory": "2Gi"}, "limits": {"memory": "1Gi"}}
    assert "memory limit" in refusal(running, running.pipeline("bad", podTemplate={"resources": resources}), "Refused")


def test_a_quota_that_has_no_room_for_the_pod(tenant):
    tenant.kubectl("create", "quota", "full", "--hard=pods=0")
    until(lambda: tenant.get("quota/full")["status"])
    assert "exceeded quota" in refusal(tenant, tenant.pipeline("bad"), "WorkerUnavailable")


def test_a_service_account_without_the_label(running):
    running.kubectl("create", "serviceaccount", "powerful")
    message = refusal(running, running.pipeline("bad", podTemplate={"serviceAccountName": "powerful"}))
    assert "powerful" in message and "weir.dev/usable" in message
    assert not running.get("deployments", "-l", "weir.dev/pipeline=bad")["items"]
