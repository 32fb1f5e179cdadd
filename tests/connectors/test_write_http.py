"""`writeHttp`. Its client is that of `readHttp`."""

import json

import pyarrow as pa
import pytest
from harness.minio import eventually
from harness.web import Reply, Web
from harness.weir import pipeline

JSON = {"encodeJson": {}}
PROTOBUF = {"encodeProtobuf": {"message": "Row", "definition": 'syntax = "proto3"; message Row { int64 id = 1; }'}}


@pytest.fixture
def web():
    yield from Web().serving()


def sending(name, web, *replies, encoder=JSON, sql="SELECT value AS id FROM range(3)", **options):
    return [
        {"name": name, "readExpression": {"sql": sql}},
        {"name": f"{name}-encode", **encoder},
        {"name": f"{name}-send", "writeHttp": {"url": web.on(f"/{name}", *replies or [Reply()]), **options}},
    ]


def bodies(web, name):
    return [request.body for request in web.asked(f"/{name}")]


def test_each_encoder_fills_requests_up_to_the_batch_size(weir, web):
    cases = {
        "json": (JSON, None, "application/x-ndjson", [b'{"id":0}\n{"id":1}\n{"id":2}\n']),
        "json2": (JSON, 2, "application/x-ndjson", [b'{"id":0}\n{"id":1}\n', b'{"id":2}\n']),
        "json1": (JSON, 1, "application/json", [b'{"id":0}\n', b'{"id":1}\n', b'{"id":2}\n']),
        "csv": ({"encodeCsv": {}}, 2, "text/csv", [b"id\n0\n1\n", b"id\n2\n"]),
        "bare": ({"encodeCsv": {"header": "never"}}, None, "text/csv", [b"0\n1\n2\n"]),
        "proto": (PROTOBUF, None, "protobuf", [b"\x08\x00", b"\x08\x01", b"\x08\x02"]),
        "proto3": (PROTOBUF, 3, "protobuf", [b"\x02\x08\x00\x02\x08\x01\x02\x08\x02"]),
    }
    units = [sending(name, web, encoder=encoder, batchSize=size) for name, (encoder, size, _, _) in cases.items()]
    arrow, empty = sending("arrow", web, encoder={"encodeArrow": {}}), sending("empty", web, sql="SELECT 1 id LIMIT 0")
    weir.declare(pipeline(*units, arrow, empty))

    weir.run()

    for name, (_, _, kind, expected) in cases.items():
        assert bodies(web, name) == expected
        assert all(it.method == "POST" and kind in it.headers["content-type"] for it in web.asked(f"/{name}"))
    [stream] = web.asked("/arrow")
    assert pa.ipc.open_stream(stream.body).read_all().to_pydict() == {"id": [0, 1, 2]}
    assert stream.headers["content-type"] == "application/vnd.apache.arrow.stream"
    assert bodies(web, "empty") == []


def test_many_rows_go_in_order_in_bodies_of_about_a_mebibyte(weir, web):
    weir.secret("api", token="t-secret")
    options = {"method": "PUT", "headers": {"content-type": "text/x"}, "secretRef": {"name": "api"}}
    sql = "SELECT value AS id, repeat('x', 500) AS pad FROM range(10000)"
    weir.declare(pipeline(sending("many", web, Reply(b"thanks", 201), sql=sql, **options)))

    weir.run()

    assert [json.loads(line)["id"] for body in bodies(web, "many") for line in body.splitlines()] == list(range(10_000))
    assert 2**20 <= max(map(len, bodies(web, "many"))) < 2**20 + 600
    sent = {(it.method, it.headers["content-type"], it.headers["authorization"]) for it in web.requests}
    assert sent == {("PUT", "text/x", "Bearer t-secret")}


def test_a_request_is_repeated_until_it_is_taken_and_no_later_one_overtakes_it(weir, web):
    # An answer's body does not matter, so the fourth is a success.
    replies = [Reply(), Reply(status=503), Reply(cut=-1), Reply(b"thanks", cut=2), Reply(status=204)]
    weir.declare(pipeline(sending("rows", web, *replies, batchSize=1)))

    weir.run()

    assert [json.loads(body)["id"] for body in bodies(web, "rows")] == [0, 1, 1, 1, 2]


@pytest.mark.parametrize("status", [400, 500, 302])
def test_rows_that_were_not_taken_are_sent_by_the_next_run(weir, web, status):
    """A 302 would turn the request into a GET, with no rows."""
    refusal = Reply(status=status, headers={"Location": web.on("/other", Reply())})
    weir.declare(pipeline(sending("rows", web, refusal, Reply(), maxRetryAttempts=0)))
    assert f"/rows answered {status}" in weir.run(status=1).stderr

    weir.run()
    weir.run()

    assert [(it.path, it.body) for it in web.requests] == [("/rows", b'{"id":0}\n{"id":1}\n{"id":2}\n')] * 2


def test_rows_follow_a_redirect_that_keeps_them_but_credentials_do_not(weir, web):
    weir.secret("api", token="t-secret")
    for other in Web().serving():
        moved = Reply(status=308, headers={"Location": other.on("/rows", Reply())})
        weir.declare(pipeline(sending("rows", web, moved, secretRef={"name": "api"}, headers={"X-Key": "k-secret"})))

        weir.run()

        [request] = other.requests
        assert (request.method, request.headers["content-type"]) == ("POST", "application/x-ndjson")
        assert bodies(other, "rows") == bodies(web, "rows") and "secret" not in repr(request)


def test_a_request_that_a_crash_leaves_unanswered_is_sent_again(weir, web):
    unit = sending("rows", web, Reply(), Reply(cut=-1, stalls=True), Reply(), batchSize=1, timeout="60s")
    weir.declare(pipeline(unit, checkpointInterval="10ms"))
    server = weir.serve()
    eventually(lambda: len(web.requests) == 2, interval=0.01)
    server.kill()

    weir.run()

    assert [json.loads(body)["id"] for body in bodies(web, "rows")] == [0, 1, 0, 1, 2]
