"""What the writer of the fixtures and their tests share. A fixture is an archive of manifests, input and data."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import yaml
from connectors.kdbs import COLUMNS as TICKS
from connectors.pushed import csv_of, upload
from harness.tickerplant import Tickerplant

HERE = Path(__file__).parent
# Logs record where their input was, so this is the only path in a fixture.
FOLDER = Path("/tmp/weir-fixture")
NEWER = 999
MARKERS = "weir.default.ingest.rows.rows"
TRADES = {"id": "long", "time": "timestamp", "sym": "symbol", "size": "long", "half": "long"}
TRADES |= {"price": "float", "gappy": "float", "wild": "float"}
# The readers of the operators' fixture, by their units.
READERS = {"trades": ["trades"], "joined": ["joined", "quotes"], "looked-up": ["reference", "looked-up"]}


def land(weir, name, ids):
    weir.land(f"in/{name}.csv", csv_of(ids).decode())


def trades(half, shift=0):
    """Windows, gaps and repeats lie across the end of the first half. The second starts with another symbol."""
    lines = [",".join(TRADES)]
    for n in range(40 * half, 40 * half + 40):
        time = datetime(2026, 3, 2, 9, tzinfo=UTC) + timedelta(seconds=2 * n + 20 * (n // 25) + shift)
        price = 10 + n * 7 % 11 / 2
        gappy, wild = "" if n % 4 == 0 else price, "inf" if n % 8 == 0 and n else price
        lines.append(f"{n},{time.isoformat()},{'ABC'[n % 3]},{1 + n * 5 % 9},{half},{price},{gappy},{wild}")
    return "\n".join(lines).encode()


def feed(server, half):
    """Sends the operators one half of their input. The first ends with a roll, and the second finishes the units."""
    for name, readers in READERS.items():
        unit = server.unit(name)
        unit.until()
        for reader in readers:
            body = b"" if half and reader == "reference" else trades(half, shift=reader == "quotes")
            status, answer = upload(server, body, reader, finish="true" if half else "false")
            assert status == 200, answer
            if reader == "reference" and not half:
                unit.publish()
        unit.until("Finished") if half else unit.publish()


def tickerplant(folder):
    """Its log has ids 0 to 2 in two messages, and a row of another symbol."""
    plant = Tickerplant(folder, {"trade": TICKS}, batch=True)
    plant.open_log()
    plant.update("trade", (1, "A", 0))
    plant.update("trade", (1, "A", 1), (1, "B", -1), (1, "A", 2))
    return plant


def written(folder):
    """The rows that `writeFiles` has published there as JSON."""
    return [json.loads(line) for path in sorted(folder.glob("*.jsonl")) for line in path.read_text().splitlines()]


def newest_entry(weir, unit, pipeline="ingest"):
    return max((weir.data / "units/default" / pipeline / unit / "log").glob("0*.json"))


def edit_node(weir, name, **options):
    """For what differs from one run to the next, such as a port."""
    resources = list(yaml.safe_load_all(weir.manifest.read_text()))
    (node,) = (node for it in resources for node in it["spec"].get("nodes", []) if node["name"] == name)
    (own,) = (value for value in node.values() if isinstance(value, dict))
    own.update(options)
    weir.declare(*resources)


def edit_position(weir, **fields):
    """Likewise, for what the reader of `rows` has logged about its server."""
    entry = json.loads((path := newest_entry(weir, "rows")).read_text())
    (position,) = entry["data"]["state"]["position"]
    assert fields.keys() <= position.keys()
    position.update(fields)
    path.write_text(json.dumps(entry))


def make_newer(path):
    """Gives a JSON object a format from the far future."""
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": NEWER}))
