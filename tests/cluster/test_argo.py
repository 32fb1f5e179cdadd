"""The Argo templates' steps, each in a pod under the orchestrator's role. The test stands in for Argo's controller."""

import csv
import os
import shutil
import uuid
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path
from statistics import fmean

import pytest
import yaml
from cluster.kube import CHART, CREDENTIALS, PIPELINE, Tenant, pod_endpoint, resource, run, until
from orchestration.argo import Workflow

ROOT = CHART.parents[1]
IMAGE = "localhost/kubectl:test"
# The exit status that the templates do not retry.
FINAL = 65


class StepFailed(Exception):
    pass


@pytest.fixture(scope="module", autouse=True)
def image(tmp_path_factory):
    cluster, archive = ROOT / "kind" / "local-cluster.sh", tmp_path_factory.mktemp("image") / "kubectl.tar"
    busybox = Path(os.environ["LOCAL_CLUSTER_TOOLS"], "deb", "bin", "busybox")
    # `true` brings the dynamic loader, which kubectl needs though ldd does not say so.
    run(cluster, "build-image", IMAGE, archive, busybox, shutil.which("kubectl"), shutil.which("true"))
    run(cluster, "load-image", archive)


class Argo:
    def __init__(self, tenant, role="orchestrator"):
        self.tenant, self.account = tenant, f"argo-{uuid.uuid4().hex[:4]}"
        tenant.kubectl("create", "serviceaccount", self.account)
        grant = [f"--clusterrole=weir-{role}", f"--serviceaccount={tenant.name}:{self.account}"]
        tenant.kubectl("create", "rolebinding", self.account, *grant)

    def workflow(self):
        return Workflow(self.execute, self.tenant.name, str(uuid.uuid4()))

    def step(self, template, workflow=None, **arguments):
        arguments = {"pipeline": PIPELINE, "unit": "ingest", "timeout": 60} | arguments
        given = {name.replace("_", "-"): str(value) for name, value in arguments.items()}
        return (workflow or self.workflow()).call("weir", template, given).get("term")

    def fails(self, template, saying, **arguments):
        with pytest.raises(StepFailed, match=rf"(?s)^{FINAL}: .*{saying}"):
            self.step(template, **arguments)

    def execute(self, template):
        """As Argo does, passes the source as a file. The output parameter comes back as the termination message."""
        name, script = f"step-{uuid.uuid4().hex[:8]}", dict(template["script"])
        source, outputs = script.pop("source"), template.get("outputs", {}).get("parameters", [])
        mounts = [{"name": "source", "mountPath": "/argo"}]
        container = script | {"name": "main", "image": IMAGE, "args": ["/argo/script"], "volumeMounts": mounts}
        for output in outputs:
            container["terminationMessagePath"] = output["valueFrom"]["path"]
        spec = {
            "restartPolicy": "Never",
            "serviceAccountName": self.account,
            "containers": [container],
            "volumes": [{"name": "source", "configMap": {"name": name}}],
        }
        self.tenant.apply(resource("ConfigMap", name, data={"script": source}), resource("Pod", name, spec=spec))

        def ended():
            containers = self.tenant.get("pod", name)["status"].get("containerStatuses")
            return containers and containers[0]["state"].get("terminated")

        end = until(ended)
        if end["exitCode"]:
            raise StepFailed(f"{end['exitCode']}: {self.tenant.kubectl('logs', name)}")
        return {output["name"]: end["message"] for output in outputs}


@pytest.fixture(scope="module")
def argo(running):
    return Argo(running)


@pytest.fixture
def term(running):
    return running.await_status(canRoll=True)["currentTermId"]


def test_a_repeated_step_rolls_once(argo, running, term):
    running.send()
    workflow = argo.workflow()
    assert argo.step("roll", workflow) == str(term)
    running.await_term(term)
    running.roll(term + 1)
    assert argo.step("roll", workflow) == str(term)
    argo.step("wait", term=term)
    assert running.status()["currentTermId"] == term + 2
    assert running.published() == running.sent


def test_a_refusal_fails_the_step_and_does_not_outlast_its_cause(argo, running, term):
    expectation = {"key": "monday", "min_rows": 3, "paths": '*.csv\nthe "last".csv\n'}
    running.send()
    argo.fails("roll", "refused: .*last", **expectation)
    running.send(name='the "last".csv')
    assert argo.step("roll", **expectation) == str(term)


def test_parameters_are_only_data(argo, running, term):
    key = """a", "fromTermId": 999, "b": "\\ '; exit 9; `exit 9` ${HOME} %s * ü """
    assert argo.step("roll", key=key) == str(term)
    assert running.status()["lastRoll"]["key"] == key


def test_bad_parameters_fail_for_good(argo, running, term):
    cases = [
        ("roll", "from-term must be a whole number", {"from_term": '0, "key": "other"'}),
        ("roll", "min-rows must be a whole number", {"min_rows": "-1"}),
        ("roll", "key must be one line", {"key": "two\nlines"}),
        ("roll", "higher than currentTermId", {"from_term": 999}),
        ("roll", "not found", {"unit": "absent"}),
        ("wait", "not found", {"unit": "absent", "term": 0}),
        ("wait", "still unfinished after 1 s", {"term": term, "timeout": 1}),
        ("trigger", "refused", {}),
    ]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda case: argo.fails(case[0], case[1], **case[2]), cases))
    Argo(running, "viewer").fails("roll", "Forbidden")
    running.await_status(currentTermId=term, roll=None, trigger=None)


def test_steps_at_once_each_get_their_own_answer(argo, term):
    with ThreadPoolExecutor(3) as pool:
        terms = pool.map(lambda _: int(argo.step("roll")), range(3))
    assert sorted(terms) == [term, term + 1, term + 2]


def test_a_failed_unit_fails_the_step_and_keeps_no_request(tenant):
    tenant.start()
    tenant.put(f"{PIPELINE}/bad.csv", "time,id,airtemp\n2024-03-01T12:00:00,seven,20.5\n")
    tenant.await_status(phase="Failed")
    argo = Argo(tenant)
    argo.fails("roll", "the unit has failed: .*seven")
    argo.fails("wait", "the unit has failed: .*seven", term=0)
    assert "roll" not in tenant.status()


def test_the_weather_workflow_twice_with_new_files_between(minio):
    package = ROOT / "config" / "weather"
    files = sorted(package.glob("data/*.csv"))
    with Tenant(minio) as tenant:
        manifests = (package / "weather.yaml").read_text().replace("s3://weather/", f"s3://{tenant.name}/")
        tenant.kubectl("delete", "database", "weather")
        secret = resource("Secret", "aws", stringData=CREDENTIALS | {"AWS_ENDPOINT_URL": pod_endpoint(minio)})
        tenant.apply(secret, *yaml.safe_load_all(manifests))
        tenant.condition("Running")
        argo = Argo(tenant)
        for start, end in [(0, 1), (1, len(files))]:
            for file in files[start:end]:
                tenant.put(file.name, file.read_text())
            argo.workflow().submit("weir-weather")
            found = tenant.query("SELECT ma5 FROM ma5 ORDER BY sensor, time")
            assert [row["ma5"] for row in found] == pytest.approx(moving_averages(files[:end]))


def moving_averages(files):
    """The mean of each sensor's last five readings, by sensor and then time."""
    rows = sorted((row["sensor"], row["time"], float(row["airtemp"])) for file in files for row in read_csv(file))
    series = ([value for *_, value in group] for _, group in groupby(rows, key=lambda row: row[0]))
    return [fmean(values[max(0, end - 4) : end + 1]) for values in series for end in range(len(values))]


def read_csv(file):
    return csv.DictReader(file.read_text().splitlines())
