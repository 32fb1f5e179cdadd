"""Uploads, callbacks and subscribers, through the gateway and the pipeline's Service."""

import json
import urllib.parse

import kola
import polars as pl
import pyarrow as pa
import pytest
from cluster.kube import GATEWAY, Tenant, fetch, resource, until
from pyarrow import flight
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

ADDRESS = urllib.parse.urlsplit(GATEWAY).netloc
TABLES = ("uploaded", "called")


@pytest.fixture(scope="module")
def doors(minio):
    """Two pods, so that the Service leads to a follower too."""
    tables = [{"name": name, "columns": [{"name": "id", "type": "long"}]} for name in TABLES]
    nodes = [
        {"name": "uploaded", "readUpload": {"endpoint": "ids"}},
        {"name": "decode", "decodeJson": {}},
        {"name": "schema", "applySchema": {"database": "doors", "table": "uploaded"}},
        {"name": "keep", "writeDatabase": {"database": "doors", "table": "uploaded"}},
        {"name": "show", "inputs": ["schema"], "writeSubscriber": {"endpoint": "live"}},
        {"name": "called", "readCallback": {"callback": "ids", "port": 5010, "secretRef": {"name": "feed"}}},
        {"name": "store", "writeDatabase": {"database": "doors", "table": "called"}},
    ]
    with Tenant(minio) as tenant:
        tenant.apply(resource("Secret", "feed", stringData={"password": "open-sesame"}))
        tenant.apply(resource("Database", "doors", spec={"tables": tables}))
        spec = {"replicas": 2, "checkpointInterval": "300ms", "nodes": nodes}
        tenant.start(resource("Pipeline", "9doors", spec=spec), "uploaded")
        until(lambda: tenant.get("pipeline", "9doors")["status"]["replicas"] == 2)
        yield tenant


def published(tenant, table):
    unit = f"9doors.{table}"
    tenant.roll(tenant.await_status(unit, canRoll=True)["currentTermId"], unit)
    return [row["id"] for row in tenant.query(f"SELECT id FROM doors.{table} ORDER BY id")]


def test_an_orchestrator_uploads_and_a_viewer_follows(doors):
    orchestrator, viewer = doors.token("orchestrator"), doors.token("viewer")
    upload = f"{GATEWAY}/streamprocessor/upload/ids?namespace={doors.name}"
    live = f"ws://{ADDRESS}/streamprocessor/subscribe/live?namespace={doors.name}"
    assert [fetch(upload, token, {"id": -1})[0] for token in (None, viewer)] == [401, 403]
    with pytest.raises(InvalidStatus, match="401"):
        connect(live, proxy=None)

    with connect(live, proxy=None, additional_headers={"Authorization": f"Bearer {viewer}"}) as socket:
        answers = [fetch(f"{upload}&key={number % 8}", orchestrator, {"id": number}) for number in range(10)]
        assert [(status, body["repeat"]) for status, body in answers] == [(200, False)] * 8 + [(200, True)] * 2
        assert [json.loads(socket.recv(timeout=60)) for _ in range(8)] == [[{"id": number}] for number in range(8)]
    status, refusal = fetch(upload, orchestrator, {"other": 1})
    assert status == 400 and "no column `id`" in refusal["error"]
    assert published(doors, "uploaded") == list(range(8))


def test_flight_goes_through_the_gateway_and_kdb_to_the_service(doors):
    def put(role, ids):
        headers = [(b"authorization", f"Bearer {doors.token(role)}".encode()), (b"weir-namespace", doors.name.encode())]
        rows, options = pa.table({"id": ids}), flight.FlightCallOptions(headers=headers)
        with flight.connect(f"grpc://{ADDRESS}", generic_options=[("grpc.enable_http_proxy", 0)]) as client:
            writer, _ = client.do_put(flight.FlightDescriptor.for_path("ids"), rows.schema, options)
            with writer:
                writer.write_table(rows)

    with pytest.raises(flight.FlightUnauthorizedError):
        put("viewer", [-1])
    put("orchestrator", [0, 1])

    service = doors.get("service", "weir-worker-9doors")["spec"]["clusterIP"]
    for number in range(2, 8):
        client = kola.Q(service, 5010, user="feed", passwd="open-sesame")
        client.sync("upd", "ids", pl.DataFrame({"id": [number]}))
        client.disconnect()
    assert published(doors, "called") == list(range(8))
