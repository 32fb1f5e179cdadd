"""Upgrading the chart, removing it, and installing it in other ways. Each test starts from what the last one left."""

import json
import shutil
import ssl

import pytest
import yaml
from cluster.kube import (
    CHART,
    CONTROLLER,
    GATEWAY,
    NODE,
    PIPELINE,
    SYSTEM,
    WORKER,
    fetch,
    may,
    name_of,
    resource,
    run,
    until,
)
from harness.certificates import Authority
from harness.collector import TRACEPARENT, Collector


@pytest.fixture(scope="module", autouse=True)
def restore(system, storage_values):
    yield
    system.install(*storage_values)


@pytest.fixture
def collector():
    yield from Collector(NODE).serving()


def test_an_upgrade_changes_the_crds_and_keeps_the_certificate_and_the_workers(
    system, storage_values, tenant, tmp_path
):
    tenant.send()
    tenant.start()
    (worker,), certificate = tenant.pods(WORKER), system.get("secret/weir-controller-tls")["data"]
    chart = shutil.copytree(CHART, tmp_path / "chart")
    definition = yaml.safe_load((path := chart / "definitions/databases.yaml").read_text())
    definition["spec"]["names"]["shortNames"] = ["newer"]
    path.write_text(yaml.safe_dump(definition))

    system.helm("upgrade", *storage_values, "controller.resources.requests.memory=70Mi", chart=chart)
    assert system.get("crd/databases.weir.dev")["spec"]["names"]["shortNames"] == ["newer"]
    tenant.roll(0)
    assert tenant.published() == tenant.sent
    assert system.get("secret/weir-controller-tls")["data"] == certificate
    assert [pod["metadata"]["uid"] for pod in tenant.pods(WORKER)] == [worker["metadata"]["uid"]]


def test_a_pipeline_outlasts_an_uninstall_and_a_locked_down_install_takes_it_over(
    system, storage_values, tenant, collector
):
    tenant.start(tenant.pipeline(writer={"directWrite": False}))
    system.uninstall()
    tenant.send()
    until(lambda: tenant.published() == tenant.sent)
    assert len(tenant.get("weir")["items"]) == 3

    authority = Authority()

    def issue():
        keys = authority.issue(f"weir-controller.{SYSTEM}.svc")
        system.apply(resource("Secret", "own-tls", stringData=keys))
        return keys["tls.crt"]

    issue()
    (old,) = tenant.pods(WORKER)
    options = "ingress.enabled=true,ingress.host=weir.test,networkPolicy.enabled=true,monitoring.dashboard=true"
    watched = f"logs.format=json,tracing.endpoint={collector.endpoint}"
    system.helm(
        "install", *storage_values, f"namespaces={{{tenant.name}}},tls.existingSecret=own-tls", options, watched
    )
    assert [name_of(policy) for policy in tenant.get("networkpolicies")["items"]] == ["weir-workers"]
    for component, action in [("controller", "create deployments"), ("gateway", "list pipelines")]:
        assert [may(where, f"{SYSTEM}:weir-{component}", action) for where in (tenant.name, "default")] == [True, False]

    until(lambda: name_of(old) not in tenant.kubectl("get", "pods"))
    tenant.kubectl("rollout", "status", f"deployment/{PIPELINE}-weir-worker", "--timeout=90s")
    tenant.await_status(phase="Running", canRoll=True)
    rolls = f"{GATEWAY}/streamprocessor/pipelines/{PIPELINE}/units/ingest/rolls?namespace={tenant.name}"
    assert fetch(rolls, tenant.token("orchestrator"), {"fromTermId": 0}, headers=TRACEPARENT)[0] == 202
    chain = {"roll request": "caller", "roll relay": "roll request", "roll": "roll relay"}
    collector.await_trace(chain | {"drain": "roll", "commit": "roll"})
    for namespace in (system, tenant):
        lines = namespace.kubectl("logs", "-l", "app.kubernetes.io/component", "--tail=-1").splitlines()
        assert {json.loads(line)["level"] for line in lines} >= {"INFO"}

    renewed = issue()
    system.refresh(CONTROLLER)
    until(lambda: ssl.get_server_certificate((system.leader()["status"]["podIP"], 8443), timeout=5) == renewed)
    tenant.send()
    tenant.roll(1)
    assert tenant.published() == tenant.sent

    authority, gateway = Authority(), "app.kubernetes.io/component=gateway"
    renewed = issue()
    system.refresh(CONTROLLER)
    system.refresh(gateway)
    until(lambda: ssl.get_server_certificate((system.leader()["status"]["podIP"], 8443), timeout=5) == renewed)
    # A term's files are not in the status, so they can only have come through the controller.
    until(lambda: "files" in fetch(rolls.replace("/rolls", "/terms/0"), tenant.token("orchestrator"))[1])
    assert {pod["status"]["containerStatuses"][0]["restartCount"] for pod in system.pods(gateway)} == {0}


def test_with_no_url_a_namespace_gets_a_volume_claim(system, tenant, tmp_path):
    system.install("storage.claim.size=1Gi")
    tenant.send()
    tenant.apply(tenant.pipeline())
    tenant.condition("WorkerUnavailable", saying="PersistentVolumeClaim")

    # The cluster has no StorageClass, so nothing else would provide the volume.
    node = {"matchExpressions": [{"key": "kubernetes.io/os", "operator": "Exists"}]}
    volume = {
        "capacity": {"storage": "1Gi"},
        "accessModes": ["ReadWriteOnce"],
        "local": {"path": str(tmp_path)},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [node]}},
        "claimRef": {"namespace": tenant.name, "name": "weir-data"},
    }
    tenant.apply(resource("PersistentVolume", tenant.name, spec=volume))
    tenant.start()
    tenant.roll(0)
    assert tenant.published(tmp_path) == tenant.sent

    tenant.kubectl("delete", "pod", "-l", WORKER)
    tenant.send()
    tenant.roll(1)
    tenant.kubectl("delete", "pipeline", PIPELINE, "--cascade=foreground")
    assert "deletionTimestamp" not in tenant.get("pvc/weir-data")["metadata"]
    assert tenant.published(tmp_path) == tenant.sent
    run("kubectl", "delete", "persistentvolume", tenant.name, "--wait=false")
