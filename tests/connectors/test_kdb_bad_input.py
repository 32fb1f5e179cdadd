"""`readCallback` over kdb+ IPC: what it refuses."""

import struct
from contextlib import suppress
from random import Random

import pytest
from connectors.kdbs import SEED, connect, declare_callbacks, ids
from harness.kdb import ASYNC, SYNC, Atom, Dictionary, Signal, Table, Vector, encode, frame, message, receive
from harness.minio import eventually, free_port

ONE, TWO = Vector("j", [-1]), Vector("j", [-1, -1])
GOOD, CALL = encode(["t", [ONE, ONE]]), encode(["t", None])[:-2]
REFUSED = [
    (encode(b"delete from `t"), "Weir runs no q"),
    (encode(["insert", "t", [ONE, ONE]]), "Weir runs no q"),
    (b"\x64\0" + encode(b"{x}"), "Weir runs no q"),
    (encode(["u", [ONE, ONE]]), "`u`, which is no callback"),
    (encode(["t", Atom("j", 1)]), "not a table, a dictionary or a list"),
    (encode(["t", [ONE]]), "a list of 1 columns, and `t` has 2"),
    (encode(["t", [ONE, TWO]]), "columns of different lengths"),
    (encode(["t", Table({"id": ONE, "n": TWO})]), "not lists of one length"),
    (encode(["t", Table({"id": ONE})]), "`n`"),
    (encode(["t", Dictionary(TWO, TWO)]), "keys that are not symbols"),
    (encode(["t", Dictionary(Vector("s", ["id"]), TWO)]), "do not pair up"),
    (GOOD[:-1], "ends in the middle of a value"),
    (GOOD + b"\0", "has more after its end"),
    (CALL + b"\x14\0\0\0\0\0", "type 20"),
    (CALL + b"\x07\0\xff\xff\xff\xff", "past the limit of 256 MiB"),
    (CALL + b"\0\0\xff\xff\xff\xff", "more parts than fit"),
    (CALL + b"\0\0\1\0\0\0" * 50_000 + encode(None), "128"),
]


def packed(size, body):
    return struct.pack("<4BII", 1, SYNC, 1, 0, len(body) + 12, size) + body


@pytest.fixture
def port(weir):
    port = free_port()
    declare_callbacks(weir, port, {"t": {"id": "long", "n": "long"}}, onBadRecord="reject", maxRejected=10_000)
    return port


def test_a_refused_call_is_answered_and_the_connection_goes_on(weir, port):
    server, client = weir.serve(), connect(port)
    cases = [(frame(body, SYNC), words) for body, words in REFUSED] + [
        (packed(2**31, b"\0"), "past the limit"),
        (packed(100, b"\0abc"), "damaged or cut short"),
        (packed(100, b"\1\0\0"), "damaged or cut short"),
        (packed(3, b"\0"), "cut short"),
    ]
    for number, (whole, words) in enumerate(cases):
        client.send(["t", Vector("j", [number, 0])])
        with pytest.raises(Signal, match=words):
            client.exchange(whole)
    server.kill()
    weir.serve().unit("t").finish(key="all")
    assert ids(weir, "t") == list(range(len(cases)))


def test_any_other_bad_message_ends_the_connection_and_keeps_what_came_before(weir, port):
    server = weir.serve()
    cases = [(frame(body, ASYNC), words) for body, words in REFUSED] + [
        (struct.pack("<4BI", 1, SYNC, 0, 0, 2**28 + 1), "is past the limit of 256 MiB"),
        (struct.pack("<4BI", 1, SYNC, 0, 0, 8), "has no kdb+ header"),
        (b"GET / HTTP/1.1\r\n\r\n", "has no kdb+ header"),
        (frame(GOOD)[:-1], "is cut short"),
        (frame(GOOD)[:3], "is cut short"),
    ]
    for number, (whole, words) in enumerate(cases):
        client = connect(port)
        client.socket.sendall(message(["t", Vector("j", [number, 0])]) + whole)
        peer = "{}:{} ".format(*client.socket.getsockname())
        if words == "is cut short":
            client.socket.shutdown(1)
        with pytest.raises(ConnectionError):
            receive(client.socket)
        assert words in eventually(lambda at=peer: server.output().partition(at)[2]).splitlines()[0]
    server.unit("t").finish(key="all")
    assert ids(weir, "t") == list(range(len(cases)))


def test_no_damage_stops_the_unit(weir, port):
    server, client, random, taken = weir.serve(), connect(port), Random(SEED), 0
    nested = [Dictionary(Vector("s", ["a"]), [b"text"]), Table({"b": Vector("m", [1]), "c": Vector("z", [1.0])})]
    call = ["upd", "t", Dictionary(Table({"id": TWO}), Table({"n": nested}))]
    for turn in range(600):
        whole = bytearray(message(call, SYNC, compressed=turn % 2 == 1))
        whole[random.randrange(8, len(whole))] = random.choice([0, 1, 98, 99, 127, 255, random.randrange(256)])
        with suppress(Signal):
            client.exchange(bytes(whole))
            taken += 1
    assert 0 < taken < 600
    assert server.unit("t").finish(key="all")["rowsRejected"] == 2 * taken
    assert "panicked" not in server.output()
