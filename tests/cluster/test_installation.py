"""Upgrading the chart, and installing it with no bucket."""

import pytest
from cluster.kube import PIPELINE, WORKER, resource, run


def test_an_upgrade_keeps_the_certificate_and_the_workers(system, storage_values, tenant):
    tenant.send()
    tenant.start()
    (worker,), certificate = tenant.pods(WORKER), system.get("secret/weir-controller-tls")["data"]
    system.helm("upgrade", *storage_values, "controller.resources.requests.memory=70Mi")
    tenant.roll(0)
    assert tenant.published() == tenant.sent
    assert system.get("secret/weir-controller-tls")["data"] == certificate
    assert [pod["metadata"]["uid"] for pod in tenant.pods(WORKER)] == [worker["metadata"]["uid"]]


@pytest.fixture
def no_bucket(system, storage_values):
    system.install("storage.claim.size=1Gi")
    yield
    system.install(*storage_values)


def test_with_no_url_a_namespace_gets_a_volume_claim(no_bucket, tenant, tmp_path):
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
