"""What the tests of Python share: nodes of code, and units that each fill a table."""

import textwrap

from connectors.pushed import chain, into
from harness.minio import eventually
from harness.weir import database, pipeline, table

ID, NOTED = {"id": "long"}, {"id": "long", "note": "string"}
FIVE = {"readExpression": {"sql": "SELECT value AS id FROM range(5)"}}


def python(kind, code, **options):
    return {kind: {"python": textwrap.dedent(code), **options}}


def giving(kind, result, **options):
    return python(kind, f"def f(rows):\n    return {result}", **options)


def declare(weir, filled, code="", **spec):
    """`filled` has, by name, a table's columns and then the nodes that fill it."""
    tables = (table(name, types) for name, (types, *_) in filled.items())
    chains = (chain(name, *nodes, into(name)) for name, (_, *nodes) in filled.items())
    spec = {"checkpointInterval": "50ms", "globalCode": textwrap.dedent(code) or None, **spec}
    weir.declare(database(*tables), pipeline(*chains, **spec))


def notes(weir, name="rows"):
    return [(row["id"], row.get("note")) for row in weir.query(f"SELECT * FROM {name} ORDER BY id, note")]


def until_saved(weir, count):
    """Rows show at a checkpoint."""
    eventually(lambda: weir.column("SELECT count(*) FROM rows") == [count], interval=0.05)
