"""What `weir serve` tells a collector and a log, and what it tells nobody."""

import base64
import json
import urllib.request

import pytest
from harness.collector import TRACEPARENT, Collector
from harness.minio import Minio, eventually, free_port
from harness.web import Reply, Web
from harness.weir import TOKEN, csv_unit, database, pipeline, table

PLANTED = "planted-Xq7-password"


@pytest.fixture
def collector(weir):
    for collector in Collector().serving():
        weir.env |= {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.endpoint, "OTEL_BSP_SCHEDULE_DELAY": "100"}
        yield collector


@pytest.fixture
def web():
    yield from Web().serving()


@pytest.fixture
def minio(tmp_path):
    yield from Minio(tmp_path / "minio").serving()


def serve_files(weir):
    nodes = csv_unit("files", readFiles={"paths": ["in/*.csv"], "watch": True})
    weir.declare(database(table("files", {"id": "long"})), pipeline(nodes))
    weir.land("in/a.csv", "id\n1\n")
    unit = weir.serve().unit("files")
    unit.until()
    return unit


def test_a_roll_is_one_trace_from_its_caller_to_its_commit(weir, collector):
    unit = serve_files(weir)
    headers = TRACEPARENT | {"Authorization": f"Bearer {TOKEN}"}
    request = urllib.request.Request(f"{unit.server.url}{unit.path}/rolls", b'{"fromTermId": 0}', headers)
    urllib.request.urlopen(request).close()
    collector.await_trace({"roll request": "caller", "roll": "roll request", "drain": "roll", "commit": "roll"})


def test_a_collector_that_is_down_holds_nothing_up(weir):
    weir.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://127.0.0.1:{free_port()}"
    unit = serve_files(weir)
    assert unit.finish(fromTermId=0)["rowsWritten"] == 1
    unit.server.stop()


def test_logs_are_one_object_a_line(weir):
    weir.env["WEIR_LOG_FORMAT"] = "json"
    nodes = csv_unit("files", readFiles={"paths": ["in/*.csv"], "watch": True})
    weir.declare(database(table("files", {"id": "long"})), pipeline(nodes))
    weir.land("in/a.csv", 'id\n"two\nlines"\n')
    server = weir.serve()
    eventually(lambda: "a.csv" in server.output())
    server.stop()
    # The line that gives the address is the command's output, not its log.
    entries = [json.loads(line) for line in server.output().splitlines() if not line.startswith("listening on")]
    assert all({"timestamp", "level", "message"} <= set(entry) for entry in entries)
    assert {entry["unit"] for entry in entries if "a.csv" in entry["message"]} == {"ingest.files"}


def test_a_planted_password_shows_nowhere(weir, collector, web, minio):
    weir.env["WEIR_LOG"] = "weir=trace"
    weir.secret("planted", username="weir", password=PLANTED, AWS_ACCESS_KEY_ID="weir", AWS_SECRET_ACCESS_KEY=PLANTED)
    secret, value = {"name": "planted"}, {"valueFrom": {"secretKeyRef": {"name": "planted", "key": "password"}}}
    closed, http = free_port(), {"headers": {"x-key": value}, "trigger": "api"}
    readers = {
        "works": {"readHttp": http | {"url": web.on("/rows", Reply(b"id\n1\n"))}},
        "http": {"readHttp": http | {"url": web.on("/denied", Reply(b"who are you?", 401)), "trigger": "once"}},
        "bucket": {"readS3": {"paths": ["s3://input/*.csv"], "endpoint": minio.endpoint, "secretRef": secret}},
        "topic": {"readKafka": {"brokers": [f"127.0.0.1:{closed}"], "topic": "t", "secretRef": secret}},
    }
    units = [csv_unit(name, **reader) for name, reader in readers.items()]
    units[-1][1]["decodeCsv"]["header"] = "never"
    query = {"server": "127.0.0.1", "port": closed, "database": "d", "query": "SELECT 1 AS id", "secretRef": secret}
    units.append(csv_unit("sql", readPostgres=query)[::2])
    names = [*readers, "sql"]
    weir.declare(database(*[table(name, {"id": "long"}) for name in names]), pipeline(*units))
    server = weir.serve()

    server.unit("works").until()
    assert server.request("/streamprocessor/pipeline/ingest/admin/triggerRead?opIDs=works", {})[0] == 202
    assert server.unit("works").finish(fromTermId=0)["rowsWritten"] == 1
    assert web.asked("/rows")[0].headers["x-key"] == PLANTED
    eventually(lambda: "commit" in [span.name for span in collector.spans()])
    shown = [eventually(lambda name=name: server.unit(name).status()["message"]) for name in names[1:]]

    paths = ["/metrics", "/api/v1/resources", "/api/v1/events/ingest", "/api/v1/logs/ingest"]
    shown += [server.request(path)[1] for path in paths + [f"{server.unit(name).path}/terms" for name in names]]
    refusal = server.request("/api/v1/import", {"reader": readers["bucket"]})
    assert refusal[0] >= 400
    server.stop()
    stored = [path.read_bytes() for path in weir.data.rglob("*") if path.is_file() and "secrets" not in path.parts]
    everything = b"".join([*map(str.encode, [*shown, refusal[1], server.output()]), *collector.bodies, *stored])
    assert PLANTED.encode() not in everything and base64.b64encode(f"weir:{PLANTED}".encode()) not in everything
