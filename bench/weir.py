"""Runs the binary that WEIR_BIN names."""

import http.client
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import peers
import pyarrow as pa
from datasets import Dataset, Format
from report import Contender, emptied, timed

BINARY = os.environ["WEIR_BIN"]
ENVIRONMENT = os.environ | {"WEIR_PYTHON": sys.executable}
TOKEN = "bench"
UNITS = "/streamprocessor/pipelines/load/units"
UNIT = f"{UNITS}/read"
DECODERS = {
    "csv": ["decodeCsv"],
    "jsonl": ["decodeJson"],
    "csv.gz": ["decodeGzip", "decodeCsv"],
    "parquet": ["decodeParquet"],
    "pcap": ["decodePcap"],
}

# A node's kind, and its options.
Node = Mapping[str, Mapping[str, object]]


def write_manifest(dataset: Dataset, source: Path, folder: Path, watch: bool = False, form: Format = "csv") -> Path:
    reader = {"readFiles": {"paths": [f"{source}/*.{form}"], "watch": watch}}
    columns = [
        column | {"from": dataset.paths.get(column["name"], column["name"])} for column in typed(dataset.columns)
    ]
    options = {"columns": columns} if form == "jsonl" and dataset.paths else {}
    return write_pipeline(dataset, reader, [{kind: options} for kind in DECODERS[form]], folder, direct=True)


def write_pipeline(
    dataset: Dataset, reader: Node, decoders: Sequence[Node], folder: Path, direct: bool, **spec: str
) -> Path:
    nodes = [
        {"name": "read", **reader},
        *({"name": f"decode-{place}", **decoder} for place, decoder in enumerate(decoders)),
    ]
    return write_graph(nodes, dataset.columns, dataset.sort_by, folder, direct, **spec)


def typed(columns: Mapping[str, str]) -> list[dict[str, str]]:
    return [{"name": name, "type": kind} for name, kind in columns.items()]


def kept_folder(work: Path, name: str) -> Path:
    """A place for a manifest that outlasts the benchmark, so that it can be run under a profiler."""
    return emptied(work / "manifests" / re.sub(r"\W+", "-", name.lower().replace(",", "")).strip("-"))


def write_graph(
    nodes: Sequence[object], columns: Mapping[str, str], sort_by: Sequence[str], folder: Path, direct: bool, **spec: str
) -> Path:
    """One table, which the last node fills. Other settings are the defaults."""
    store = {"name": "store", "writeDatabase": {"database": "bench", "table": "t", "directWrite": direct}}
    return write_resources(
        folder, database(columns, sort_by), resource("Pipeline", "load", nodes=[*nodes, store], **spec)
    )


def resource(kind: str, name: str, **spec: object) -> dict[str, Any]:
    return {"apiVersion": "weir.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def chain(name: str, reader: Node, *others: Node) -> dict[str, Any]:
    """A pipeline whose nodes follow one another."""
    named = ({"name": f"node-{place}", **node} for place, node in enumerate(others))
    return resource("Pipeline", name, nodes=[{"name": "read", **reader}, *named])


def database(columns: Mapping[str, str], sort_by: Sequence[str] = (), **spec: object) -> dict[str, Any]:
    """Its table is partitioned by the day of its first column, if that is a time."""
    first, kind = next(iter(columns.items()))
    table = {"name": "t", "columns": typed(columns), "sortBy": sort_by}
    return resource(
        "Database", "bench", tables=[table | {"timeColumn": first} if kind == "timestamp" else table], **spec
    )


def write_resources(folder: Path, *resources: object) -> Path:
    manifest = folder / "manifest.yaml"
    manifest.write_text("\n---\n".join(map(json.dumps, resources)))
    return manifest


def command(verb: str, manifest: Path, data: Path | str) -> None:
    arguments = [BINARY, verb, str(manifest), "--data", str(data)]
    subprocess.run(arguments, env=ENVIRONMENT, check=True, stdout=subprocess.DEVNULL)


def running(manifest: Path) -> Contender:
    return lambda out: timed(lambda: command("run", manifest, out))[0]


def load(dataset: Dataset, form: Format, source: Path, out: Path) -> None:
    command("run", write_manifest(dataset, source, out, form=form), out)


def published_files(data: Path) -> list[Path]:
    table = data / "databases/bench/t"
    actions = [json.loads(line) for commit in table.glob("_delta_log/*.json") for line in commit.open()]
    added, removed = ({action[kind]["path"] for action in actions if kind in action} for kind in ("add", "remove"))
    return [table / path for path in sorted(added - removed)]


def stored(dataset: Dataset, data: Path) -> tuple[int, int]:
    return peers.fingerprint(dataset, published_files(data), peers.WEIR_NANOSECONDS)


def process_tree(pid: int) -> list[int]:
    children = (
        int(child) for file in Path(f"/proc/{pid}/task").glob("*/children") for child in file.read_text().split()
    )
    return [pid, *(member for child in children for member in process_tree(child))]


@dataclass
class Server:
    pid: int
    connection: http.client.HTTPConnection

    @property
    def address(self) -> str:
        return f"{self.connection.host}:{self.connection.port}"

    def fetch(self, path: str, body: object, accept: str) -> bytes:
        headers = {"Authorization": f"Bearer {TOKEN}", "Accept": accept}
        sent = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        self.connection.request("GET" if body is None else "POST", path, sent, headers)
        response = self.connection.getresponse()
        content = response.read()
        assert response.status < 300, content
        return content

    def call(self, path: str, body: object = None) -> Any:
        return json.loads(self.fetch(path, body, "application/json"))

    def sql(self, query: str) -> pa.Table:
        answer = self.fetch("/servicegateway/sql", {"query": query}, "application/vnd.apache.arrow.stream")
        return pa.ipc.open_stream(answer).read_all()

    def status(self) -> Any:
        (unit,) = self.call(UNITS)
        assert unit["phase"] != "Failed", unit["message"]
        return unit

    def metrics(self) -> dict[str, float]:
        """The value of each metric, which is that of its last series if it has several."""
        lines = self.fetch("/metrics", None, "text/plain").decode().splitlines()
        samples = (line.rsplit(" ", 1) for line in lines if line.startswith("weir_"))
        return {series.partition("{")[0]: float(value) for series, value in samples}

    def roll(self, term: int, unit: str = UNIT) -> Any:
        """Rolls a term, and returns it when it has finished."""
        self.call(f"{unit}/rolls", {"fromTermId": term})
        while (found := self.call(f"{unit}/terms/{term}?wait=60s"))["state"] != "finished":
            time.sleep(0.1)
        return found

    def mebibytes(self, field: str) -> float:
        """VmRSS for the resident memory now, or VmHWM for its peak, added up over the server and its children."""
        lines = (
            line for pid in process_tree(self.pid) for line in Path(f"/proc/{pid}/status").read_text().splitlines()
        )
        return sum(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


@contextmanager
def serve(manifest: Path, data: Path | str) -> Iterator[Server]:
    arguments = [BINARY, "serve", str(manifest), "--data", str(data), "--listen", "127.0.0.1:0"]
    environment = ENVIRONMENT | {"WEIR_TOKEN": TOKEN, "WEIR_LOG": "weir=warn"}
    with subprocess.Popen(arguments, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            yield Server(process.pid, http.client.HTTPConnection(process.stdout.readline().split("//")[-1].strip()))
        finally:
            process.terminate()
