"""`writeSubscriber` and `writeConsole`."""

import json
import re
import socket
from datetime import UTC, datetime, timedelta

import pytest
from connectors.pushed import AUTHORIZATION, csv_of, declare, roll, send, start, upload, uploads
from harness.weir import TOKEN
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

SHOW = {"writeSubscriber": {"endpoint": "live"}}


def follow(server, endpoint="live", headers=AUTHORIZATION, **options):
    url = f"{server.url.replace('http', 'ws')}/streamprocessor/subscribe/{endpoint}"
    return connect(url, additional_headers=headers, proxy=None, close_timeout=0.1, **options)


def received(client, count):
    rows = []
    while len(rows) < count:
        rows += json.loads(client.recv(timeout=60))
    return rows


def test_each_client_sees_the_rows_that_pass_after_it_joins(weir):
    declare(weir, *uploads(), SHOW)
    server, unit = start(weir)
    send(server, [0])
    roll(unit)
    with follow(server) as program, follow(server, headers={}, subprotocols=["bearer", TOKEN]) as browser:
        assert browser.subprotocol == "bearer"
        send(server, [])
        upload(server, 'id,note\n1,"a\n""é"""\n2,\n'.encode())
        for client in program, browser:
            assert json.loads(client.recv(timeout=60)) == [{"id": 1, "note": 'a\n"é"'}, {"id": 2, "note": None}]
        server.stop()


def test_a_client_needs_the_token_and_an_endpoint(weir):
    declare(weir, *uploads(), SHOW)
    server, _ = start(weir)
    for status, options in [
        (401, {"headers": {}}),
        (401, {"headers": {}, "subprotocols": ["bearer", "wrong"]}),
        (404, {"endpoint": "rows"}),
    ]:
        with pytest.raises(InvalidStatus, match=str(status)):
            follow(server, **options)
    assert server.request("/streamprocessor/subscribe/live")[0] == 400


def test_a_slow_client_is_dropped_and_holds_nothing_up(weir):
    declare(weir, *uploads(), SHOW)
    server, unit = start(weir)
    narrow = socket.create_connection(("127.0.0.1", int(server.url.rpartition(":")[2])))
    narrow.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 17)
    with follow(server, sock=narrow, max_queue=1) as slow, follow(server) as quick:
        for first in range(0, 320, 40):
            numbers = range(first, first + 40)
            upload(server, csv_of(numbers, "x" * 100_000))
            assert [row["id"] for row in received(quick, 40)] == list(numbers)
        assert roll(unit)["rowsRead"] == 320
        with pytest.raises(ConnectionClosed):
            received(slow, 320)


@pytest.mark.parametrize(("stamp", "zone"), [("none", None), ("utc", "Z"), ("local", "+05:30")])
def test_the_console_prints_a_row_a_line(weir, stamp, zone):
    declare(weir, *uploads(), {"writeConsole": {"prefix": "row> ", "timestamp": stamp}})
    weir.env["TZ"] = "IST-5:30"
    began = datetime.now(UTC) - timedelta(milliseconds=1)
    server, unit = start(weir)
    upload(server, b'id,note\n1,"a\nb"\n2,c\n')
    roll(unit)

    lines = re.findall(r"^(?:(\S+) )?row> (.*)$", server.output(), re.MULTILINE)
    assert [json.loads(row) for _, row in lines] == [{"id": 1, "note": "a\nb"}, {"id": 2, "note": "c"}]
    for time, _ in lines:
        assert time.endswith(zone) and began <= datetime.fromisoformat(time) <= datetime.now(UTC) if zone else not time
