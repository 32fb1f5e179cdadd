"""Writes manifests, and drives the binary that WEIR_BIN names."""

import json
import os
import re
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request

import yaml

from harness.minio import eventually

TOKEN = "test-token"
DATABASE = "db"


def binary():
    assert "WEIR_BIN" in os.environ, "set WEIR_BIN to the weir binary to test"
    return os.path.abspath(os.environ["WEIR_BIN"])


def resource(kind, name, **spec):
    spec = {key: value for key, value in spec.items() if value is not None}
    return {"apiVersion": "weir.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def table(name, columns, **options):
    """`columns` maps each name to its type."""
    return {"name": name, "columns": [{"name": key, "type": kind} for key, kind in columns.items()], **options}


def database(*tables, storage=None, **spec):
    return resource("Database", DATABASE, tables=list(tables), storage=storage, **spec)


def pipeline(*units, name="ingest", **spec):
    return resource("Pipeline", name, nodes=[node for nodes in units for node in nodes], **spec)


def csv_unit(name, direct=True, **reader):
    """The nodes of a unit that reads CSV into the table of the same name."""
    return [
        {"name": name, **reader},
        {"name": f"{name}-decode", "decodeCsv": {}},
        {"name": f"{name}-write", "writeDatabase": {"database": DATABASE, "table": name, "directWrite": direct}},
    ]


class Weir:
    """A folder of manifests and input, with its data folder. Leaving the `with` block kills its servers."""

    def __init__(self, folder):
        self.folder = folder
        self.data = folder / "data"
        self.manifest = folder / "manifest.yaml"
        # What each command starts with, such as `nsenter`.
        self.wrapper = []
        self.servers = []
        inherited = {key: value for key, value in os.environ.items() if not key.startswith(("AWS_", "WEIR_"))}
        self.env = inherited | {"WEIR_TOKEN": TOKEN, "WEIR_PYTHON": sys.executable}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for server in self.servers:
            server.kill()
        for server in self.servers[-3:]:
            print(server.output())

    def declare(self, *resources):
        self.manifest.write_text(yaml.safe_dump_all(resources, sort_keys=False))

    def edit(self, **spec):
        """Changes the Pipeline's spec, for the next start."""
        resources = list(yaml.safe_load_all(self.manifest.read_text()))
        next(found for found in resources if found["kind"] == "Pipeline")["spec"].update(spec)
        self.declare(*resources)

    def secret(self, name, **files):
        """Makes a Secret, with all its files appearing at once."""
        draft = self.data / "secrets" / f".{name}"
        draft.mkdir(parents=True)
        for key, value in files.items():
            (draft / key).write_text(value)
        if draft.with_name(name).exists():
            for key in files:
                (draft / key).replace(draft.with_name(name) / key)
            draft.rmdir()
        else:
            draft.rename(draft.with_name(name))

    def land(self, name, text, age=60):
        """Puts an input file in place whole, and old enough for a watch to take it at once."""
        draft, path = self.folder / f"draft-{threading.get_ident()}", self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(text, encoding="utf-8")
        os.utime(draft, (time.time() - age,) * 2)
        draft.replace(path)
        return str(path)

    def argv(self, *args):
        return [*self.wrapper, binary(), *map(str, args), "--data", str(self.data)]

    def command(self, *args, status=0, server=None):
        argv = self.argv(*args) if server is None else [binary(), *map(str, args), "--server", server.url]
        done = subprocess.run(argv, env=self.env, capture_output=True, encoding="utf-8", timeout=120)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def run(self, status=0):
        return self.command("run", self.manifest, status=status)

    def query(self, sql, **parsing):
        lines = self.command("query", sql, "--format", "json").stdout.split("\n")
        return [json.loads(line, **parsing) for line in lines if line]

    def column(self, sql):
        return [value for row in self.query(sql) for value in row.values()]

    def serve(self):
        """Returns once the server listens, which is before its units have recovered."""
        self.servers.append(Server(self, self.folder / f"serve-{len(self.servers)}.log"))
        return self.servers[-1].listening()


class Server:
    def __init__(self, weir, log):
        self.log = log
        argv = weir.argv("serve", weir.manifest, "--listen", "127.0.0.1:0")
        with log.open("a") as output:
            self.process = subprocess.Popen(argv, env=weir.env, stdout=output, stderr=output)

    def listening(self):
        def address():
            if self.process.poll() is not None:
                raise RuntimeError(f"weir serve ended with {self.process.returncode}: {self.output()}")
            return re.search(r"listening on (\S+)\n", self.output())

        self.url = eventually(address, interval=0.002)[1]
        return self

    def output(self):
        return self.log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.terminate()
        assert self.process.wait(timeout=60) == 0

    def request(self, path, body=None, method=None):
        """The status and the text of the answer to a GET or, with a body, a POST."""
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, {"Authorization": f"Bearer {TOKEN}"}, method=method)
        try:
            with urllib.request.urlopen(request, timeout=90) as answer:
                return answer.status, answer.read().decode()
        except urllib.error.HTTPError as refusal:
            with refusal:
                return refusal.code, refusal.read().decode()

    def get(self, path):
        status, text = self.request(path)
        assert status == 200, text
        return json.loads(text)

    def unit(self, name, pipeline="ingest"):
        return Unit(self, pipeline, name)


class Unit:
    def __init__(self, server, pipeline, name):
        self.server, self.name = server, name
        self.units = f"/streamprocessor/pipelines/{pipeline}/units"
        self.path = f"{self.units}/{name}"

    def status(self):
        units = {unit["id"]: unit for unit in self.server.get(self.units)}
        assert self.name in units
        return units[self.name]

    def until(self, phase="Running", saying="", interval=0.05):
        """Waits for a phase, with these words in the message."""

        def reached():
            status = self.status()
            assert status["phase"] == phase and saying in status["message"], status
            return status

        return eventually(reached, interval=interval)

    def until_read(self, files, term=0):
        """Waits for a term to have read this many files to their ends."""
        return eventually(lambda: self.term(term)["filesProcessed"] == files, interval=0.02)

    def term(self, number, wait="0s"):
        return self.server.get(f"{self.path}/terms/{number}?wait={wait}")

    def roll(self, **request):
        """The status and the body of the answer."""
        status, text = self.server.request(f"{self.path}/rolls", request)
        return status, json.loads(text)

    def repair(self, action, expect="Repaired", **request):
        """Checks the outcome, and gives the answer's message."""
        status, text = self.server.request(f"{self.path}/repairs", {"action": action, **request})
        assert (status, json.loads(text).get("outcome")) == (409 if expect == "Refused" else 200, expect), text
        return json.loads(text)["message"]

    def publish(self):
        """Finishes whichever term is open once the unit runs."""
        return self.finish(fromTermId=self.until(interval=0.01)["currentTermId"])

    def finish(self, **request):
        """Rolls as an orchestrator would, asking until the unit can, and returns the finished term."""

        def accepted():
            status, answer = self.roll(**request)
            assert status in (200, 202), answer
            return answer

        number = eventually(accepted)["termId"]
        eventually(lambda: self.term(number, wait="5s")["state"] == "finished")
        return self.term(number)
