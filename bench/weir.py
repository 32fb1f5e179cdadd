"""Runs the binary that WEIR_BIN names."""

import json
import os
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from datasets import Dataset

BINARY = os.environ["WEIR_BIN"]
TOKEN = "bench"
UNIT = "/streamprocessor/pipelines/load/units/files"


def write_manifest(dataset: Dataset, source: Path, folder: Path, watch: bool = False) -> Path:
    """One table partitioned by day, and a pipeline that fills it. Every setting is the default."""
    columns = [{"name": name, "type": kind} for name, kind in dataset.columns.items()]
    nodes = [
        {"name": "files", "readFiles": {"paths": [f"{source}/*.csv"], "watch": watch}},
        {"name": "decode", "decodeCsv": {}},
        {"name": "store", "writeDatabase": {"database": "bench", "table": "t", "directWrite": True}},
    ]
    resources = [
        ("Database", "bench", {"tables": [{"name": "t", "timeColumn": "time", "columns": columns}]}),
        ("Pipeline", "load", {"nodes": nodes}),
    ]
    documents = (
        json.dumps({"apiVersion": "weir.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
        for kind, name, spec in resources
    )
    manifest = folder / "manifest.yaml"
    manifest.write_text("\n---\n".join(documents))
    return manifest


def load(dataset: Dataset, source: Path, out: Path) -> None:
    command = [BINARY, "run", str(write_manifest(dataset, source, out)), "--data", str(out)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def published_files(data: Path) -> list[Path]:
    table = data / "databases/bench/t"
    actions = (json.loads(line) for commit in table.glob("_delta_log/*.json") for line in commit.open())
    return [table / action["add"]["path"] for action in actions if "add" in action]


@dataclass
class Server:
    pid: int
    url: str

    def call(self, path: str, body: object = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, {"Authorization": f"Bearer {TOKEN}"})
        with urllib.request.urlopen(request) as response:
            return json.load(response)

    def roll(self, term: int) -> Any:
        """Rolls a term, and returns it when it has finished."""
        self.call(f"{UNIT}/rolls", {"fromTermId": term})
        while (found := self.call(f"{UNIT}/terms/{term}?wait=60s"))["state"] != "finished":
            time.sleep(0.1)
        return found

    def mebibytes(self, field: str) -> float:
        """VmRSS for the resident memory now, or VmHWM for its peak."""
        lines = Path(f"/proc/{self.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


@contextmanager
def serve(manifest: Path, data: Path) -> Iterator[Server]:
    command = [BINARY, "serve", str(manifest), "--data", str(data), "--listen", "127.0.0.1:0"]
    environment = os.environ | {"WEIR_TOKEN": TOKEN, "WEIR_LOG": "weir=warn"}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            yield Server(process.pid, process.stdout.readline().split()[-1])
        finally:
            process.terminate()
