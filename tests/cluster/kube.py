"""Drives the cluster as a user does: with helm, kubectl and weir."""

import json
import os
import ssl
import subprocess
import urllib.error
import urllib.request
import uuid
from functools import cache
from pathlib import Path

import yaml
from harness.minio import ACCESS_KEY, SECRET_KEY, eventually

CHART = Path(__file__).parents[2] / "charts" / "weir"
WEIR = os.environ["WEIR_BIN"]
# The node's address, which pods know as host.test. It exists only in the local cluster's network.
NODE = "10.244.0.1"
SYSTEM = "weir-system"
GATEWAY = f"http://weir-gateway.{SYSTEM}.svc.cluster.local:8080"
PIPELINE = "weather-ingest"
UNIT = f"{PIPELINE}.ingest"
WORKER = f"weir.dev/pipeline={PIPELINE}"
DATABASE = "weir.dev/database=weather"
CONTROLLER = "app.kubernetes.io/component=controller"
OFTEN = 0.05
CREDENTIALS = {"AWS_ACCESS_KEY_ID": ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": SECRET_KEY}


def run(*command, stdin=None, env=None, fails=False):
    """Returns the output of a command or, if it is meant to fail, its errors."""
    environment = os.environ | (env or {})
    done = subprocess.run(command, input=stdin, env=environment, capture_output=True, text=True, timeout=150)
    assert bool(done.returncode) == fails, f"{command} exited with {done.returncode}: {done.stdout}{done.stderr}"
    return done.stderr if fails else done.stdout


def until(check, interval=0.3):
    return eventually(check, timeout=90, interval=interval)


@cache
def api_server():
    """Its address, and what opens it with kubectl's own certificate."""
    settings = yaml.safe_load(Path(os.environ["KUBECONFIG"]).read_text())
    cluster, user = settings["clusters"][0]["cluster"], settings["users"][0]["user"]
    context = ssl.create_default_context(cafile=cluster["certificate-authority"])
    context.load_cert_chain(user["client-certificate"], user["client-key"])
    handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
    return cluster["server"], urllib.request.build_opener(*handlers)


def fetch(url, token=None, body=None, method=None, headers=None):
    """Returns the status and the answer, parsed if it is JSON. A body makes it a POST."""
    headers = (headers or {}) | ({"Authorization": f"Bearer {token}"} if token else {})
    request = urllib.request.Request(url, None if body is None else json.dumps(body).encode(), headers, method=method)
    try:
        response = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=90)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        text = response.read().decode()
        return response.status, json.loads(text) if "json" in response.headers.get_content_type() else text


def may(namespace, account, action):
    command = ["kubectl", "auth", "can-i", *action.split(), "-n", namespace, f"--as=system:serviceaccount:{account}"]
    return {"yes": True, "no": False}[subprocess.run(command, capture_output=True, text=True).stdout.strip()]


def metrics_of(pod):
    assert "podIP" in pod["status"]
    return fetch(f"http://{pod['status']['podIP']}:8080/metrics")[1]


def name_of(found):
    return found["metadata"]["name"]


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


def readings(ids):
    return "time,id,airtemp\n" + "".join(f"2024-03-0{1 + number % 3}T12:00:00,{number},20.5\n" for number in ids)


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

    def read(self, kind, name):
        """One of Weir's resources, without the cost of starting kubectl, so that it can be polled often."""
        server, opener = api_server()
        with opener.open(
            f"{server}/apis/weir.dev/v1alpha1/namespaces/{self.name}/{kind}s/{name}", timeout=60
        ) as answer:
            return json.load(answer)

    def pods(self, selector):
        pods = self.get("pods", "-l", selector)["items"]
        return [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]

    def refresh(self, selector):
        """Any change to a pod has the kubelet bring its Secrets up to date now, instead of at its next round."""
        self.kubectl("annotate", "pods", "-l", selector, "--overwrite", f"refreshed={uuid.uuid4().hex}")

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
    def helm(self, verb, *values, chart=CHART):
        image = "image.repository=localhost/weir,image.tag=test,image.pullPolicy=Never"
        run("helm", verb, "weir", chart, "-n", self.name, "--set", ",".join([image, *values]), "--wait", "--timeout=2m")
        until(lambda: fetch(f"{GATEWAY}/readyz")[0] == 200)

    def uninstall(self):
        run("helm", "uninstall", "weir", "-n", self.name, "--ignore-not-found", "--cascade=foreground", "--wait")
        # The leader loses its rights before it can release this, and the next would wait for it to expire.
        self.kubectl("delete", "lease", "weir-controller", "--ignore-not-found")

    def install(self, *values):
        self.uninstall()
        self.helm("install", *values)

    def leader(self):
        """Waits for just one controller to say that it leads, and returns its pod."""

        def check():
            leaders = [pod for pod in self.pods(CONTROLLER) if "\nweir_controller_leader 1\n" in metrics_of(pod)]
            assert len(leaders) == 1
            return leaders[0]

        return until(check)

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
            found = self.read(kind, name)
            assert found.get("status", {}).get("observedGeneration") == found["metadata"]["generation"]
            (ready,) = [condition for condition in found["status"]["conditions"] if condition["type"] == "Ready"]
            assert ready["reason"] == reason and saying in ready["message"], ready
            return ready

        return until(check, OFTEN)

    def status(self, unit=UNIT):
        return self.read("pipelineunit", unit).get("status", {})

    def await_status(self, unit=UNIT, **expected):
        def check():
            status = self.status(unit)
            assert {field: status.get(field) for field in expected} == expected, status
            return status

        return until(check, OFTEN)

    def await_read(self, rows):
        """Waits until the open term has read so many rows."""
        until(lambda: self.status()["terms"][0]["rowsRead"] == rows, OFTEN)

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
        self.put(f"{folder}/{name or f'{ids[0]:08}.csv'}", readings(ids))
        self.sent += ids

    def credentials(self):
        return CREDENTIALS | {"AWS_SECRET_ACCESS_KEY": self.minio.secret_key}

    def update_secret(self):
        self.apply(resource("Secret", "minio", stringData=self.credentials()))
        until(lambda: self.refresh("app.kubernetes.io/managed-by=weir") is None)

    def s3_settings(self):
        return self.credentials() | {"AWS_ENDPOINT_URL": self.minio.endpoint, "AWS_REGION": "us-east-1"}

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
