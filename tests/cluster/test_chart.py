"""What the chart renders, and the values that it refuses."""

import json

import pytest
import yaml
from cluster.kube import CHART, run


def render(values, **options):
    return run("helm", "template", "weir", CHART, "--kube-version=1.34.0", "--set", values, **options)


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ("image.tga=1", "tga"),
        ("logs.format=xml", "logs/format"),
        ("namespaces={Trading}", "Trading"),
        ("tracing.endpoint=collector:4318", "tracing/endpoint"),
        ("ingress.enabled=true", "ingress.host"),
        ("storage.url=/data", "storage.url"),
    ],
)
def test_a_bad_value_is_named(values, named):
    assert named in render(values, fails=True)


def test_monitors_select_the_pods_and_ports_that_exist(system, running):
    text = render("monitoring.monitors=true,monitoring.alerts=true,monitoring.dashboard=true")
    made = {found["kind"]: found for found in yaml.safe_load_all(text) if found}

    def selected(namespace, kind, monitor):
        labels = made[monitor]["spec"]["selector"]["matchLabels"]
        return namespace.get(kind, "-l", ",".join(map("=".join, labels.items())))["items"]

    (endpoint,) = made["ServiceMonitor"]["spec"]["endpoints"]
    ports = [found["spec"]["ports"] for found in selected(system, "services", "ServiceMonitor")]
    (pod_endpoint,) = made["PodMonitor"]["spec"]["podMetricsEndpoints"]
    pod_ports = [found["spec"]["containers"][0]["ports"] for found in selected(running, "pods", "PodMonitor")]
    for wanted, offers in [(endpoint, ports), (pod_endpoint, pod_ports)]:
        assert [wanted["port"] in [port["name"] for port in offer] for offer in offers] == [True, True]

    assert made["PrometheusRule"]["spec"] == yaml.safe_load((CHART / "monitoring/alerts.yaml").read_text())
    dashboard = json.loads((CHART / "monitoring/dashboard.json").read_text())
    assert json.loads(made["ConfigMap"]["data"]["weir.json"]) == dashboard
