"""Makes a whole manifest of the part that a page shows."""

from pathlib import Path

import yaml
from docs.pages import ROOT
from harness.weir import resource

MARKET = yaml.safe_load(Path(__file__).with_name("samples.yaml").read_text())
WEATHER = next(yaml.safe_load_all((ROOT / "config/weather/weather.yaml").read_text()))
TABLES = {table["name"] for table in MARKET["spec"]["tables"]}
DATABASE_KEYS = {"tables", "analytics", "maintenance", "queries"}


def kind_of(node):
    return next((key for key in node if key not in ("name", "inputs")), "")


def source(name):
    """Nodes whose last has this name, and gives the rows of the table of that name if there is one."""
    return [
        {"name": f"{name}-files", "readFiles": {"paths": [f"{name}/*.csv"]}},
        {"name": f"{name}-csv", "decodeCsv": {}},
        {"name": name, "applySchema": {"database": "market", "table": name if name in TABLES else "anything"}},
    ]


def ending(node):
    """What must follow the last node."""
    kind, options = kind_of(node), node.get(kind_of(node)) or {}
    store = {"name": "last", "writeDatabase": {"database": "market", "table": "trades"}}
    gives_bytes = {"readFiles", "readS3", "readGcs", "readAzure", "readHttp", "readUpload", "readKafka", "readMqtt"}
    if kind.startswith("write"):
        return []
    if kind == "decodeGzip" or (kind in gives_bytes and "registry" not in options):
        return [{"name": "last-json", "decodeJson": {}}, store]
    if kind.startswith(("read", "decode")) and "columns" not in options:
        return [store]
    return [{"name": "last", "writeFiles": {"path": "out"}}]


def whole_graph(nodes):
    names = {node.get("name") for node in nodes}
    missing = sorted({name for node in nodes for name in node.get("inputs", [])} - names)
    before = [node for name in missing for node in source(name)]
    first = kind_of(nodes[0])
    if not first.startswith("read") and "inputs" not in nodes[0]:
        before += source("anything")[: 1 if first.startswith("decode") else None]
    return before + nodes + ending(nodes[-1])


def whole_resource(fragment):
    """`fragment` is a list of nodes, a node, or some of a spec with or without the key `spec`."""
    if isinstance(fragment, list):
        fragment = {"nodes": fragment}
    elif "name" in fragment:
        fragment = {"nodes": [fragment]}
    spec = fragment["spec"] if set(fragment) == {"spec"} else fragment
    if DATABASE_KEYS & set(spec):
        return resource("Database", "market", **MARKET["spec"] | spec)
    readers = [{"name": unit["name"], "readFiles": {"paths": ["*.json"]}} for unit in spec.get("units", [])]
    nodes = whole_graph(spec.get("nodes") or readers or source("any"))
    return resource("Pipeline", "example", **spec | {"nodes": nodes})
