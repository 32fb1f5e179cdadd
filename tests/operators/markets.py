"""Seeded trades and quotes, and pipelines whose every branch must give what DuckDB gives for a whole batch."""

from datetime import UTC, datetime, timedelta
from random import Random

import duckdb
from deltalake import DeltaTable
from harness.minio import eventually
from harness.weir import DATABASE, database, pipeline, table
from pandas.testing import assert_frame_equal

FILES = 8
START = datetime(2026, 3, 2, 14, 30, tzinfo=UTC)
COLUMNS = {"id": "long", "time": "timestamp", "sym": "symbol", "price": "float", "size": "long", "note": "string"}
COLUMNS |= {"fee": "decimal(12,2)"}
SQL_TYPES = {"long": "BIGINT", "timestamp": "TIMESTAMP", "string": "VARCHAR", "float": "DOUBLE", "boolean": "BOOLEAN"}
WEIR_TYPES = {sql: kind for kind, sql in SQL_TYPES.items()} | {"HUGEINT": "long"}


def instant(seconds):
    return (START + timedelta(seconds=seconds)).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def reading(name, columns, **reader):
    """The nodes that read the CSV in the folder `name`. The last is `<name>-rows`."""
    return [
        {"name": name, "readFiles": {"paths": [f"{name}/*.csv"], "pollInterval": "20ms"} | reader},
        {"name": f"{name}-rows", "decodeCsv": {"columns": table("", columns)["columns"]}},
    ]


def branch(name, node, *inputs):
    """A node, and a writer to the table of its name."""
    writer = {"name": f"{name}-store", "writeDatabase": {"database": DATABASE, "table": name}}
    return [{"name": name, "inputs": [f"{source}-rows" for source in inputs], **node}, writer]


def seeded_files(seed, rows):
    """Twenty minutes of CSV. Rows are up to 4 s out of order, times tie, and a few of the 150 symbols are busy."""
    random, lines = Random(seed), []
    for number in range(rows):
        time = instant(round(number * 1200 / rows - random.uniform(0, 4), 1))
        sym, note = f"S{int(150 * random.random() ** 3)}", f"n{random.randrange(10**4)}-{number}"
        values = [sym, random.randrange(40_000) / 8, random.randrange(1, 20), note, random.randrange(10**5) / 100]
        lines.append(",".join([str(number), time, *("" if random.random() < 0.04 else str(it) for it in values)]))
    each = rows // FILES
    return ["\n".join([",".join(COLUMNS), *lines[start : start + each], ""]) for start in range(0, rows, each)]


class Market:
    """`branches` maps a table's name to a node, its inputs, and the query that its rows must equal."""

    def __init__(self, weir, branches, **rows):
        self.weir, self.branches, self.duck = weir, branches, duckdb.connect(config={"threads": 1})
        self.files = {name: seeded_files(name, count) for name, count in rows.items()}
        types = {name: SQL_TYPES.get(kind, kind) for name, kind in (COLUMNS | {"sym": "string"}).items()}
        for name, texts in self.files.items():
            paths = [weir.land(f"whole/{name}-{number}.csv", text) for number, text in enumerate(texts)]
            self.duck.execute(f"CREATE TABLE {name} AS FROM read_csv(?, columns = {types}, header = true)", [paths])
        self.tables = {}
        for name, (*_, query) in branches.items():
            self.duck.execute(f"CREATE TABLE {name} AS {query}")
            described = self.duck.sql(f"DESCRIBE {name}").fetchall()
            self.tables[name] = {column: WEIR_TYPES.get(kind, kind.lower()) for column, kind, *_ in described}

    def declare(self, **reader):
        nodes = [reading(name, COLUMNS, chunkSize="32Ki", **reader) for name in self.files]
        nodes += [branch(name, node, *inputs) for name, (node, inputs, _) in self.branches.items()]
        tables = [table(name, columns) for name, columns in self.tables.items()]
        self.weir.declare(database(*tables), pipeline(*nodes, checkpointInterval="20ms"))

    def land(self, numbers, names=None):
        for name in names or self.files:
            for number in numbers:
                self.weir.land(f"{name}/{number}.csv", self.files[name][number])

    def run(self):
        self.land(range(FILES))
        self.declare()
        self.weir.run()

    def run_with_mishaps(self, seed):
        """Lands the files two at a time. Each pair meets a kill or a roll, or both; the last run ends the input."""
        random, name = Random(seed), next(iter(self.files))
        self.declare(watch=True)
        for first in range(0, FILES, 2):
            self.land([first, first + 1])
            unit = self.weir.serve().unit(name)
            term = unit.until(interval=0.01)["currentTermId"]
            if first % 4:
                assert unit.finish(fromTermId=term)["rowsLate"] == 0
            else:
                rows = random.randrange(1, self.files[name][first].count("\n"))
                eventually(lambda: unit.term(term)["rowsRead"] >= rows, interval=0.005)  # noqa: B023
                if first:
                    assert unit.roll(fromTermId=term)[0] in (200, 202)
            unit.server.kill()
        self.declare()
        self.weir.run()

    def stored(self, name):
        return self.duck.read_parquet(DeltaTable(self.weir.data / "databases" / DATABASE / name).file_uris())

    def check(self, **picks):
        """`picks` has a clause for each table of which only some rows count."""
        self.duck.execute("SET TimeZone = 'UTC'")
        for name, columns in self.tables.items():
            self.stored(name).create_view("stored")
            listed = ", ".join(f'"{it}"::{SQL_TYPES.get(kind, kind)} AS "{it}"' for it, kind in columns.items())
            sources = [f"stored {picks.get(name, '')}", name]
            found, expected = (self.duck.sql(f"SELECT {listed} FROM {source} ORDER BY ALL").df() for source in sources)
            assert len(expected) > 0
            assert_frame_equal(found, expected, rtol=1e-7, atol=1e-7, obj=name)
