"""What the controller puts in a worker's pod."""

from cluster.kube import WORKER, resource, until


def test_the_pod_template_takes_effect(tenant):
    tenant.kubectl("create", "serviceaccount", "loader")
    tenant.kubectl("label", "serviceaccount", "loader", "weir.dev/usable=true")
    tenant.apply(resource("ConfigMap", "input", data={"a.csv": "time,id,airtemp\n2024-03-01T12:00:00,7,20.5\n"}))
    template = {
        "labels": {"team": "weather"},
        "annotations": {"owner": "night shift"},
        "serviceAccountName": "loader",
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "tolerations": [{"key": "spot", "operator": "Exists"}],
        "resources": {"requests": {"cpu": "20m", "memory": "100Mi"}, "limits": {"memory": "1Gi"}},
        "volumes": [{"name": "input", "configMap": {"name": "input"}}],
        "volumeMounts": [{"name": "input", "mountPath": "/input"}],
    }
    pipeline = tenant.pipeline(podTemplate=template)
    pipeline["spec"]["nodes"][0] = {"name": "ingest", "readFiles": {"paths": ["/input/*.csv"], "watch": True}}
    tenant.start(pipeline)
    tenant.roll(0)
    assert tenant.published() == [7]

    (pod,) = tenant.pods(f"{WORKER},team=weather")
    assert pod["metadata"]["annotations"]["owner"] == "night shift"
    assert pod["spec"]["serviceAccountName"] == "loader"
    assert pod["spec"]["nodeSelector"] == template["nodeSelector"]
    assert template["tolerations"][0] in pod["spec"]["tolerations"]
    assert pod["spec"]["containers"][0]["resources"] == template["resources"]

    template["labels"]["team"] = "climate"
    tenant.apply(pipeline)
    until(lambda: tenant.pods(f"{WORKER},team=climate"))
    tenant.roll(1)
    assert tenant.published() == [7]


def test_the_pod_template_cannot_reach_the_host(tenant):
    template = {"hostNetwork": True, "volumes": [{"name": "host", "hostPath": {"path": "/mnt"}}]}
    error = tenant.apply(tenant.pipeline(podTemplate=template), fails=True)
    assert "unknown field" in error and "hostNetwork" in error and "hostPath" in error


def test_pods_meet_the_restricted_standard(system, running):
    for namespace, pods in [(system, 3), (running, 2)]:
        assert len(namespace.pods("app.kubernetes.io/component")) == pods
        plain = ["run", "plain", "--image=localhost/weir:test", "--dry-run=server"]
        assert 'violates PodSecurity "restricted' in namespace.kubectl(*plain, fails=True)
