"""The weather package, as it is shipped, from `deploy` to `teardown`."""

import json
import os

import pandas
import pytest
from cluster.kube import CHART, CREDENTIALS, GATEWAY, PIPELINE, SYSTEM, WEIR, Tenant, resource, run, until

PACKAGE = CHART.parents[1] / "config" / "weather"
FILES = sorted(PACKAGE.glob("data/*.csv"))
DAY = '{table: "ma5", startTS: "2022-07-28T00:00:00.0", endTS: "2022-07-29T00:00:00.0"}'


class Walker(Tenant):
    """A namespace that starts with nothing but the package's Secrets."""

    def prepare(self):
        aws = CREDENTIALS | {"AWS_ENDPOINT_URL": self.endpoint}
        self.apply(resource("Secret", "minio", stringData=CREDENTIALS), resource("Secret", "aws", stringData=aws))

    def deploy(self):
        assert f"pipeline/{PIPELINE} is running" in self.cli("deploy", PACKAGE / "weather.yaml", "--wait")

    def teardown(self, *options):
        said = self.cli("teardown", *options, "weather")
        assert f"pipeline/{PIPELINE} deleted" in said and "database/weather deleted" in said
        until(lambda: not self.get("weir")["items"])


class ByCurl(Walker):
    """No request names a namespace, so the package is in the gateway's own."""

    def __enter__(self):
        self.name = SYSTEM
        self.prepare()
        self.editor, self.orchestrator = self.token("editor"), self.token("orchestrator")
        return self

    def __exit__(self, *_):
        self.kubectl("delete", "pipelines,databases", "--all", "--cascade=foreground")

    def cli(self, *arguments):
        return run(WEIR, *arguments, "--server", GATEWAY, env={"WEIR_TOKEN": self.editor})

    def curl(self, path, *arguments):
        authorization = f"Authorization: Bearer {self.orchestrator}"
        answer = json.loads(run("curl", "-H", authorization, GATEWAY + path, *arguments, env={"no_proxy": "*"}))
        assert "error" not in answer, answer
        return answer

    def post(self, path, body, *arguments):
        return self.curl(path, "-X", "POST", "--header", "Content-Type: application/json", *arguments, "-d", body)

    def finish(self, unit, term, is_ready):
        """Polls the open term, rolls it, and polls it again."""
        unit = f"/streamprocessor/pipelines/{PIPELINE}/units/{unit}"
        until(lambda: (page := self.curl(f"{unit}/terms"))["canRoll"] and is_ready(page["terms"][0]))
        assert self.curl(f"{unit}/terms")["currentTermId"] == term
        self.post(f"{unit}/rolls", f'{{"fromTermId": {term}}}')
        until(lambda: self.curl(f"{unit}/terms/{term}")["state"] == "finished")

    def walk(self, term):
        assert {unit["id"] for unit in self.curl(f"/streamprocessor/pipelines/{PIPELINE}/units")} == {"ingest", "query"}
        self.finish("ingest", term, lambda found: found["filesProcessed"] >= 1)
        self.curl(f"/streamprocessor/pipeline/{PIPELINE}/admin/triggerRead?opIDs=query", "-X", "POST")
        self.finish("query", term, lambda found: (found["requestsRun"], found["requestsInFlight"]) == (1, 0))

    def ma5(self, body='{table: "ma5"}'):
        return self.post("/servicegateway/data", body, "--header", "Accepted: application/json")["payload"]


class ByKubectl(Walker):
    def cli(self, *arguments):
        path = f"{self.plugins}{os.pathsep}{os.environ['PATH']}"
        return run("kubectl", "weir", *arguments, "-n", self.name, env={"PATH": path})

    def walk(self, term):
        self.roll(term)
        unit = f"{PIPELINE}.query"
        self.patch({"trigger": {"key": f"run-{term}"}}, unit)
        self.kubectl("wait", "pipelineunit", unit, "--for=jsonpath={.status.terms[0].requestsRun}=1", "--timeout=90s")
        self.roll(term, unit)

    def ma5(self):
        return self.query("SELECT * FROM ma5")


@pytest.fixture
def land(minio):
    """Puts files in the bucket that the package names."""
    minio.s3.create_bucket(Bucket="weather")
    yield lambda files: [minio.s3.upload_file(str(file), "weather", file.name) for file in files]
    for file in FILES:
        minio.s3.delete_object(Bucket="weather", Key=file.name)
    minio.s3.delete_bucket(Bucket="weather")


@pytest.fixture(params=[ByCurl, ByKubectl])
def walker(request, minio, tmp_path):
    (tmp_path / "kubectl-weir").symlink_to(WEIR)
    with request.param(minio) as walker:
        walker.plugins = tmp_path
        yield walker


def in_order(frame):
    return frame.assign(time=pandas.to_datetime(frame.time, utc=True, format="ISO8601")).sort_values(["sensor", "time"])


def assert_averages(rows, files, day=None):
    wanted, found = in_order(pandas.concat(map(pandas.read_csv, files), ignore_index=True)), pandas.DataFrame(rows)
    wanted["ma5"] = wanted.groupby("sensor").airtemp.transform(lambda values: values.rolling(5, min_periods=1).mean())
    wanted, found = wanted[wanted.time.dt.day == day] if day else wanted, in_order(found)
    assert (list(found.sensor), list(found.time)) == (list(wanted.sensor), list(wanted.time))
    assert list(found.ma5) == pytest.approx(list(wanted.ma5), rel=1e-12)


def test_the_walkthrough(land, walker):
    walker.deploy()
    # The second batch has an earlier day too, which changes averages that were published.
    for term, (new, files) in enumerate([(FILES[1:2], FILES[1:2]), (FILES[::2], FILES)]):
        land(new)
        walker.walk(term)
        assert_averages(walker.ma5(), files)
        if isinstance(walker, ByCurl):
            assert_averages(walker.ma5(DAY), files, day=28)
    for name in (PIPELINE, "weather"):
        log = walker.cli("logs", name)
        assert "connected to the controller" in log and "ERROR" not in log

    walker.teardown()
    assert_averages(walker.query("SELECT * FROM ma5"), FILES)
    walker.deploy()
    assert [walker.status(f"{PIPELINE}.{unit}")["currentTermId"] for unit in ("ingest", "query")] == [2, 2]
    walker.roll(2)
    assert walker.status()["terms"][1]["rowsWritten"] == 0
    assert_averages(walker.ma5(), FILES)

    walker.teardown("--rm-data")
    assert walker.stored() == []
    walker.deploy()
    walker.walk(0)
    assert_averages(walker.ma5(), FILES)
