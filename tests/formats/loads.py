"""Many files in one `weir run`, each through a unit and into a table of its own."""

import os
import re
import subprocess
from dataclasses import dataclass, field
from itertools import count

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable
from harness.weir import DATABASE, database, pipeline

SEED = int(os.environ.get("WEIR_SEED", "1"))
UNITS_IN_A_PIPELINE = 60
NANOS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
READERS = {"s3": "readS3", "gs": "readGcs", "az": "readAzure", "ms": "readAzure"}

GZIP, CSV, JSON = {"decodeGzip": {}}, {"decodeCsv": {}}, {"decodeJson": {}}
PARQUET, ARROW, PCAP = {"decodeParquet": {}}, {"decodeArrow": {}}, {"decodePcap": {}}

numbers = count()


def at(path, kind, **more):
    return {"type": kind, "from": path, **more}


@dataclass
class Load:
    path: object
    # With none, the reader is a `readParquet`.
    decoders: list
    # Each value is a type, or the rest of a column's fields.
    types: dict
    options: dict = field(default_factory=dict)
    direct: bool = True
    name: str = field(default_factory=lambda: f"t{next(numbers)}")
    # What `run` found: the unit's message if it failed, and what its table shows, as tuples in no order.
    failure: str | None = None
    rows: list | None = None

    def table(self):
        fields = {name: {"type": kind} if isinstance(kind, str) else kind for name, kind in self.types.items()}
        return {"name": self.name, "columns": [{"name": name, **rest} for name, rest in fields.items()]}

    def nodes(self):
        files = READERS.get(str(self.path).partition("://")[0], "readFiles")
        writer = {"database": DATABASE, "table": self.name, "directWrite": self.direct}
        return [
            {"name": self.name, files if self.decoders else "readParquet": {"paths": [str(self.path)], **self.options}},
            *({"name": f"{self.name}-{place}", **decoder} for place, decoder in enumerate(self.decoders)),
            {"name": f"{self.name}-write", "writeDatabase": writer},
        ]

    def gave(self, rows):
        assert self.failure is None, self.failure
        assert ordered(self.rows) == ordered(rows), self.path

    def refused(self, *words):
        assert self.failure, f"{self.path} gave {len(self.rows)} rows"
        assert all(word in self.failure for word in (os.path.basename(self.path), *words)), self.failure
        assert self.rows == []


def ordered(rows):
    """As text, so that a NaN equals a NaN and the two zeros differ."""
    return sorted(map(repr, rows))


def write(weir, name, content):
    (weir.folder / name).write_bytes(content)
    return weir.folder / name


def declare(weir, loads, storage=None, **spec):
    starts = range(0, len(loads), UNITS_IN_A_PIPELINE)
    groups = {f"p{start}": [load.nodes() for load in loads[start : start + UNITS_IN_A_PIPELINE]] for start in starts}
    pipelines = (pipeline(*units, name=name, storage=storage, **spec) for name, units in groups.items())
    weir.declare(database(*(load.table() for load in loads), storage=storage), *pipelines)


def run(weir, *loads, **spec):
    """Whatever the files hold, the run must end by itself, with no panic, and with 1 just if a unit failed."""
    declare(weir, loads, **spec)
    argv = weir.argv("run", weir.manifest)
    done = subprocess.run(argv, env=weir.env, capture_output=True, encoding="utf-8", errors="replace", timeout=120)
    output = done.stdout + done.stderr
    failures = dict(re.findall(r"^error: \S*\b(t\d+) failed: (.*)$", output, re.MULTILINE))
    assert done.returncode == (1 if failures else 0) and "panicked" not in output, output[-3000:]
    finished = re.findall(r"\b(t\d+): finished", output)
    for load in loads:
        assert (load.name in failures) != (load.name in finished), output[-3000:]
        load.failure, load.rows = failures.get(load.name), stored(weir, load)
    return loads


def stored(weir, load):
    """A table's rows, read without Weir. Times are counts: nanoseconds, or days for a date."""
    rows = []
    for path in DeltaTable(weir.data / "databases" / DATABASE / load.name).file_uris():
        table = pq.ParquetFile(path).read()
        rows += zip(*(values(table, name) for name in load.types), strict=True)
    return rows


def values(table, name):
    column = table[name]
    if pa.types.is_date(column.type):
        return column.cast(pa.int32()).to_pylist()
    if not pa.types.is_timestamp(column.type):
        return column.to_pylist()
    rests = table[f"{name}__ns"].to_pylist() if f"{name}__ns" in table.column_names else [0] * len(column)
    micros = column.cast(pa.int64()).to_pylist()
    return [None if whole is None else whole * 1000 + rest for whole, rest in zip(micros, rests, strict=True)]
