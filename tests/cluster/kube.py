"""Drives the cluster as a user does: with helm, kubectl and weir."""

import json
import os
import subprocess
import urllib.error
import urllib.request
import uuid
from pathlib import Path

import yaml
from harness.minio import ACCESS_KEY, SECRET_KEY, eventually

CHART = Path(__file__).parents[2] / "charts" / "weir"
WEIR = os.environ["WEIR_BIN"]
SYSTEM = "weir-system"
GATEWAY = f"http://weir-gateway.{SYSTEM}.svc.cluster.local:8080"
PIPELINE = "weather-ingest"
UNIT = f"{PIPELINE}.ingest"
WORKER = f"weir.dev/pipeline={PIPELINE}"
DATABASE = "weir.dev/database=weather"
CONTROLLER = "app.kubernetes.io/component=controller"
CREDENTIALS = {"AWS_ACCESS_KEY_ID": ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": SECRET_KEY}


def run(*command, stdin=None, env=None, fails=False):
    """Returns the output of a command or, if it is meant to fail, its errors."""
    environment = os.environ | (env or {})
    done = subprocess.run(command, input=stdin, env=environment, capture_output=True, text=True, timeout=150)
    assert bool(done.returncode) == fails, f"{command} exited with {done.returncode}: {done.stdout}{done.stderr}"
    return done.stderr if fails else done.stdout


def until(check):
    return eventually(check, timeout=90, interval=0.3)


def fetch(url, token=None, body=None, method=None):
    """Returns the status and the answer, parsed if it is JSON. A body makes it a POST."""
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    request = urllib.request.Request(url, None if body is None else json.dumps(body).encode(), headers, method=method)
    try:
        response = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=90)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        text = response.read().decode()
        return response.status, json.loads(text) if "json" in response.headers.get_content_type() else text


def pod_endpoint(minio):
    return f"http://host.test:{minio.address.split(':')[1]}"


def resource(kind, name, **fields):
    version = "weir.dev/v1alpha1" if kind in ("Database", "Pipeline") else "v1"
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **fields}


def database(*more_columns):
    types = {"time": "timestamp", "id": "long", "airtemp": "float"}
    columns = [{"name": name, "type": kind} for name, kind in types.items()] + list(more_columns)
    table = {"name": "weather", "timeColumn": "time", "columns": columns}
    return resource("Database", "weather", spec={"tables": [table]})


class Namespace:
    def __init__(self, name):
        self.name = name

    def create(self):
        """Every test runs under the strictest Pod Security Standard."""
        run("kubectl", "create", "namespace", self.name)
        run("kubectl", "label", "namespace", self.name, "pod-security.kubernetes.io/enforce=restricted")
        return self

    def kubectl(self, *arguments, **options):
        return run("kubectl", "--namespace", self.name, *arguments, **options)

    def apply(self, *manifests, **options):
        return self.kubectl("apply", "-f", "-", stdin=yaml.safe_dump_all(manifests), **options)

    def get(self, *arguments):
        return json.loads(self.kubectl("get", *arguments, "-o", "json"))

    def pods(self, selector):
        pods = self.get("pods", "-l", selector)["items"]
        return [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]

    def describe(self):
        commands = [
            "get weir,pods",
            "get events --field-selector=type=Warning",
            "logs -l app.kubernetes.io/component --prefix --tail 40",
        ]
        command = ["kubectl", "--namespace", self.name]
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return "\n".join(subprocess.run(command + words.split(), **output).stdout for words in commands)


class Installation(Namespace):
    def helm(self, verb, *values):
        image = "image.repository=localhost/weir,image.tag=test,image.pullPolicy=Never"
        run("helm", verb, "weir", CHART, "-n", self.name, "--set", ",".join([image, *values]), "--wait", "--timeout=2m")
        until(lambda: fetch(f"{GATEWAY}/readyz")[0] == 200)

    def install(self, *values):
        run("helm", "uninstall", "weir", "-n", self.name, "--ignore-not-found", "--cascade=foreground", "--wait")
        self.helm("install", *values)

    def scale_controller(self, replicas):
        self.kubectl("scale", "deployment/weir-controller", f"--replicas={replicas}")
        until(lambda: len(self.get("pods", "-l", CONTROLLER)["items"]) == replicas)
        self.kubectl("rollout", "status", "deployment/weir-controller", "--timeout=90s")


class Tenant(Namespace):
    """A namespace with a bucket of input, the Secret that opens it, and a Database."""

    def __init__(self, minio):
        super().__init__(f"test-{uuid.uuid4().hex[:8]}")
        self.minio = minio
        self.endpoint = pod_endpoint(minio)
        self.sent = []

    def __enter__(self):
        self.create().prepare()
        return self

    def prepare(self):
        self.minio.s3.create_bucket(Bucket=self.name)
        self.apply(resource("Secret", "minio", stringData=CREDENTIALS), database())

    def __exit__(self, *_):
        run("kubectl", "delete", "namespace", self.name, "--wait=false")

    def pipeline(self, name=PIPELINE, reader=None, writer=None, **spec):
        """A pipeline that watches the folder of its own name."""
        read = {
            "paths": [f"s3://{self.name}/{name}/*.csv"],
            "endpoint": self.endpoint,
            "secretRef": {"name": "minio"},
            "watch": True,
            "pollInterval": "300ms",
        }
        table = {"database": "weather", "table": "weather"}
        nodes = [
            {"name": "ingest", "readS3": read | (reader or {})},
            {"name": "decode", "decodeCsv": {"header": "first"}},
            {"name": "schema", "applySchema": dict(table)},
            {"name": "store", "writeDatabase": table | {"directWrite": True} | (writer or {})},
        ]
        return resource("Pipeline", name, spec={"checkpointInterval": "500ms", "nodes": nodes} | spec)

    def start(self, pipeline=None, unit="ingest"):
        pipeline = pipeline or self.pipeline()
        name = pipeline["metadata"]["name"]
        self.apply(pipeline)
        self.condition("Running", name)
        self.await_status(f"{name}.{unit}", phase="Running")

    def edit(self, name=PIPELINE, **spec):
        self.kubectl("patch", "pipeline", name, "--type=merge", "-p", json.dumps({"spec": spec}))

    def condition(self, reason, name=PIPELINE, kind="pipeline", saying=""):
        """Waits for the current spec's Ready condition to have this reason, and returns it."""

        def check():
            found = self.get(kind, name)
            assert found.get("status", {}).get("observedGeneration") == found["metadata"]["generation"]
            (ready,) = [condition for condition in found["status"]["conditions"] if condition["type"] == "Ready"]
            assert ready["reason"] == reason and saying in ready["message"], ready
            return ready

        return until(check)

    def status(self, unit=UNIT):
        return self.get("pipelineunit", unit).get("status", {})

    def await_status(self, unit=UNIT, **expected):
        def check():
            status = self.status(unit)
            assert {field: status.get(field) for field in expected} == expected, status
            return status

        return until(check)

    def await_read(self, rows):
        """Waits until the open term has read so many rows."""
        until(lambda: self.status()["terms"][0]["rowsRead"] == rows)

    def patch(self, status, unit=UNIT, *arguments, **options):
        patch = ["--subresource=status", "--type=merge", "-p", json.dumps({"status": status})]
        return self.kubectl("patch", "pipelineunit", unit, *patch, *arguments, **options)

    def request(self, roll, *arguments, **options):
        return self.patch({"roll": roll}, *arguments, **options)

    def ask(self, **roll):
        """Requests a roll and returns its answer."""
        self.request(roll)
        return self.await_status(roll=None)["lastRoll"]

    def await_term(self, term, unit=UNIT):
        finished = f"--for=jsonpath={{.status.lastFinishedTermId}}={term}"
        self.kubectl("wait", "pipelineunit", unit, finished, "--timeout=90s")

    def roll(self, term, unit=UNIT):
        self.request({"fromTermId": term}, unit)
        self.await_term(term, unit)

    def put(self, key, text):
        self.minio.s3.put_object(Bucket=self.name, Key=key, Body=text.encode())

    def send(self, rows=3, folder=PIPELINE, name=None):
        """Uploads a file of rows, over three days, whose ids carry on from the last file's."""
        ids = range(len(self.sent), len(self.sent) + rows)
        lines = "".join(f"2024-03-0{1 + number % 3}T12:00:00,{number},20.5\n" for number in ids)
        self.put(f"{folder}/{name or f'{ids[0]:08}.csv'}", f"time,id,airtemp\n{lines}")
        self.sent += ids

    def s3_settings(self):
        return CREDENTIALS | {"AWS_ENDPOINT_URL": self.minio.endpoint, "AWS_REGION": "us-east-1"}

    def query(self, sql, data=None):
        data = data or f"s3://lake/weir/{self.name}"
        lines = run(WEIR, "query", sql, "--data", data, "--format", "json", env=self.s3_settings())
        return [json.loads(line) for line in lines.splitlines()]

    def published(self, data=None):
        return [row["id"] for row in self.query("SELECT id FROM weather.weather ORDER BY id", data)]

    def stored(self):
        """The namespace's objects, less the one that tests the bucket's conditional writes."""
        found = self.minio.s3.list_objects_v2(Bucket="lake", Prefix=f"weir/{self.name}/")
        return [item["Key"] for item in found.get("Contents", []) if not item["Key"].endswith("/.weir-probe")]

    def token(self, role):
        """The token of a new service account that has one of the chart's roles here."""
        account = f"{role}-{uuid.uuid4().hex[:4]}"
        self.kubectl("create", "serviceaccount", account)
        grant = [f"--clusterrole=weir-{role}", f"--serviceaccount={self.name}:{account}"]
        self.kubectl("create", "rolebinding", account, *grant)
        return self.kubectl("create", "token", account).strip()

    def events(self, name):
        found = self.get("events", f"--field-selector=involvedObject.name={name}")["items"]
        return [(event["type"], event["reason"], event.get("message", "")) for event in found]
