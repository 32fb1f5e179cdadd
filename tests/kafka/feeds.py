"""The pipeline that most tests run: the unit `feed`, into the table `events`."""

import re

from harness.minio import eventually
from harness.weir import DATABASE, database, pipeline

JSON = {"decodeJson": {}}
IDS = {"id": "long"}
GROUP = "weir.default.ingest.feed"


def columns(types):
    """Each value is a type, or the rest of a column's fields."""
    return [{"name": name, **({"type": kind} if isinstance(kind, str) else kind)} for name, kind in types.items()]


def at(path, kind):
    return {"type": kind, "from": path}


def store(direct=False):
    return {"name": "store", "writeDatabase": {"database": DATABASE, "table": "events", "directWrite": direct}}


def declare_nodes(weir, nodes, types=IDS, **spec):
    tables = database({"name": "events", "columns": columns(types)})
    weir.declare(tables, pipeline(nodes, **{"checkpointInterval": "50ms"} | spec))


def declare(weir, reader, decoder=JSON, types=IDS, direct=False, **spec):
    """`reader` is the options of a `readKafka`, or of a `readFiles`. With a registry there is no decoder."""
    nodes = [{"name": "feed", "readKafka" if "topic" in reader else "readFiles": reader}]
    nodes += [{"name": "decode", **decoder}] if decoder else []
    declare_nodes(weir, [*nodes, store(direct)], types, **spec)


def relay(reader, writer, types=IDS, encoder=None):
    """The nodes that copy one topic's JSON to another."""
    return [
        {"name": "feed", "readKafka": reader},
        {"name": "decode", "decodeJson": {}},
        {"name": "schema", "applySchema": {"columns": columns(types)}},
        {"name": "encode", **(encoder or {"encodeJson": {}})},
        {"name": "publish", "writeKafka": writer},
    ]


def settled(unit, *phases):
    return eventually(lambda: (status := unit.status())["phase"] in phases and status, 30, interval=0.01)


def running(weir):
    unit = weir.serve().unit("feed")
    status = settled(unit, "Running", "Failed")
    assert status["phase"] == "Running", status
    return unit


def finished(weir):
    """Serves a unit that ends by itself, and returns its last term."""
    unit = weir.serve().unit("feed")
    status = settled(unit, "Finished", "Failed")
    assert status["phase"] == "Finished", status
    newest = next(term for term in unit.server.get(f"{unit.path}/terms")["terms"] if term["state"] == "finished")
    term = unit.term(newest["id"])
    unit.server.stop()
    return term


def failure(weir):
    """Serves a unit that must fail, and returns its message."""
    unit = weir.serve().unit("feed")
    status = settled(unit, "Finished", "Failed")
    assert status["phase"] == "Failed", status
    unit.server.kill()
    return status["message"]


def ids(weir):
    return weir.column("SELECT id FROM events ORDER BY id")


def rows(weir):
    return weir.query("SELECT * FROM events ORDER BY id")


def rejected(weir, fields="line"):
    return weir.column(f"SELECT {fields} FROM _rejected ORDER BY source, line")


def await_ids(weir, expected):
    def check():
        assert ids(weir) == list(expected)
        return True

    eventually(check, 30)


def metric(text, name, **labels):
    """The values of the series that have these labels."""
    series = re.findall(rf"^{name}\{{(.*)\}} (\S+)$", text, re.MULTILINE)
    return [float(value) for has, value in series if all(f'{key}="{want}"' in has for key, want in labels.items())]
