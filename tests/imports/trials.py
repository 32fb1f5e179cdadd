"""Runs `weir test`, on a small market."""

import json

from harness.weir import DATABASE, database, pipeline, table

TRADES = {"time": "timestamp", "sym": "symbol", "price": "float", "size": "long"}
CSV = """time,sym,price,size
2026-03-02T14:30:00.000000001Z,A,10.5,100
2026-03-02T14:30:30Z,B,20.25,5
2026-03-02T14:30:45Z,A,11.5,300
2026-03-02T14:31:10Z,A,12.5,9007199254740993
"""
ROWS = [line.split(",") for line in CSV.splitlines()[1:]]
READ = {"name": "read", "readFiles": {"paths": ["trades.csv"]}}
DECODE = {"name": "decode", "decodeCsv": {}}
SCHEMA = {"name": "schema", "applySchema": {"database": DATABASE, "table": "trades"}}
STORE = {"name": "store", "writeDatabase": {"database": DATABASE, "table": "trades"}}
SHOW = {"name": "show", "writeConsole": {}}


def resources(*nodes, storage=None, **spec):
    trades = table("trades", TRADES, timeColumn="time")
    return [database(trades, storage=storage), pipeline(nodes, storage=storage, **spec)]


def declare(weir, *nodes, csv=CSV, **spec):
    weir.land("trades.csv", csv)
    weir.declare(*resources(*nodes, **spec))


def trial(weir, *options, status=0):
    """Each node's report, by its name."""
    done = weir.command("test", weir.manifest, "--format", "json", *options, status=status)
    return {node["name"]: node for node in map(json.loads, done.stdout.splitlines())}


def types(node):
    return {column["name"]: column["type"] for column in node["columns"]}


def errors(nodes):
    return {name: node["errors"] for name, node in nodes.items() if node["errors"]}


def files_in(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}
