"""`readCallback` over kdb+ IPC: what it takes."""

import datetime
import json
import socket
import threading
import time
import uuid
from contextlib import suppress
from decimal import Decimal
from math import inf, nan
from random import Random

import kola
import polars as pl
import pytest
from connectors.kdbs import SECRET, SEED, connect, declare, declare_callbacks, ids, rows, unit
from harness.kdb import Atom, Client, Dictionary, Signal, Table, Vector
from harness.minio import free_port

H, I32, J = 2**15, 2**31, 2**63
Y2K, GUID, DAY = 946_684_800 * 10**9, uuid.UUID("00112233-4455-6677-8899-aabbccddeeff"), datetime.date(2026, 3, 2)
# Each type's letter, four values to send, and what is stored.
TYPES = {
    "boolean": ("b", [True, False, True, False], [True, False, True, False]),
    "guid": ("g", [GUID.bytes, bytes(16)] * 2, [str(GUID), None] * 2),
    "byte": ("x", [0, 127, 128, 255], [0, 127, 128, 255]),
    "short": ("h", [-2, -H, H - 1, 1 - H], [-2, None, H - 1, 1 - H]),
    "int": ("i", [-2, -I32, I32 - 1, 1 - I32], [-2, None, I32 - 1, 1 - I32]),
    "long": ("j", [-2, -J, J - 1, 1 - J], [-2, None, J - 1, 1 - J]),
    "real": ("e", [1.5, nan, inf, -inf], [1.5, None, inf, -inf]),
    "float": ("f", [0.1, nan, inf, -inf], [0.1, None, inf, -inf]),
    "char": ("c", [b"a", b" ", b'"', b"0"], ["a", None, '"', "0"]),
    "symbol": ("s", ["BRK.B", "", "é", "NULL"], ["BRK.B", None, "é", "NULL"]),
    "timestamp": ("p", [1, -J, -1, -Y2K - 1], [Y2K + 1, None, Y2K - 1, -1]),
    "month": ("m", [1, -I32, -1, -360], [10_988, None, 10_926, 0]),
    "date": ("d", [1, -I32, -1, -10_958], [10_958, None, 10_956, -1]),
    "datetime": (
        "z",
        [0.5, nan, -1.0, 1.4 / 86_400_000],
        [Y2K + 43_200 * 10**9, None, Y2K - 86_400 * 10**9, Y2K + 10**6],
    ),
    "timespan": ("n", [1, -J, -1, J - 2], [1, None, -1, J - 2]),
    "minute": ("u", [1, -I32, 0, 1439], [1, None, 0, 1439]),
    "second": ("v", [1, -I32, 0, 86_399], [1, None, 0, 86_399]),
    "time": ("t", [1, -I32, 0, 86_399_999], [1, None, 0, 86_399_999]),
}
TRADE = {"id": "long", "sym": "symbol", "note": "string"}


@pytest.fixture
def port():
    return free_port()


def settled(weir, server, name, *columns):
    server.unit(name).finish(key="all")
    return sorted(rows(weir, name, *columns), key=lambda row: row[0])


def test_every_type_as_columns_and_as_atoms_in_each_encoding(weir, port):
    declare_callbacks(weir, port, {"t": {"id": "long"} | {kind: kind for kind in TYPES}})
    server, client, expected = weir.serve(), connect(port), []
    for form in [{"order": order, "compressed": compressed} for order in "<>" for compressed in (False, True)]:
        first = len(expected)
        columns = {kind: Vector(letter, sent) for kind, (letter, sent, _) in TYPES.items()}
        client.call(["t", Table(columns | {"id": Vector("j", list(range(first, first + 4)))})], **form)
        for row in range(4):
            atoms = [Atom(letter, sent[row]) for letter, sent, _ in TYPES.values()]
            client.send(["t", [Atom("j", first + 4 + row), *atoms]], **form)
        expected += [(first + row, *(kept[row % 4] for *_, kept in TYPES.values())) for row in range(8)]
    assert client.call(b"") is None
    assert settled(weir, server, "t", "id", *TYPES) == expected


def test_every_shape_of_call_and_of_data(weir, port):
    declare_callbacks(
        weir, port, {"trade": TRADE, "pair": {"id": "long", "n": "long"}, "s": {"a": "string", "b": "string"}}
    )
    server, client = weir.serve(), connect(port)

    def columns(first):
        return {"id": Vector("j", [first, first + 1]), "sym": Vector("s", ["A", "B"]), "note": [b"one", b""]}

    keyed, names = columns(2), Vector("s", list(TRADE))
    client.call(["trade", Table({"extra": Vector("b", [True, True])} | dict(reversed(columns(0).items())))])
    client.call(["upd", "trade", Dictionary(Table({"id": keyed.pop("id")}), Table(keyed))])
    client.call([".u.upd", "trade", Dictionary(names, list(columns(4).values()))])
    client.call([b"upd", b"trade", list(columns(6).values())])
    client.call([b"trade", Dictionary(names, [Atom("j", 8), "A", b"one"])])
    client.call(["trade", [Atom("j", 9), b"B", b""]])
    client.call(["trade", Table({"id": Vector("j", []), "sym": Vector("s", []), "note": []})])
    client.call(["pair", Vector("j", [1, 2])])
    client.call(["pair", Dictionary(Vector("s", ["n", "id"]), Vector("h", [4, 3]))])
    client.call([Atom("c", b"s"), [b"ab", b"cd"]])
    client.call(["s", [[b"ef", Atom("c", b"g")], [None, b" h "]]])

    assert settled(weir, server, "trade", *TRADE) == [(n, "AB"[n % 2], ["one", ""][n % 2]) for n in range(10)]
    assert server.unit("trade").term(0)["ignoredColumns"] == ["extra"]
    assert settled(weir, server, "pair", "id", "n") == [(1, 2), (3, 4)]
    assert settled(weir, server, "s", "a", "b") == [("ab", "cd"), ("ef", None), ("g", " h ")]


def test_nested_values(weir, port):
    book = Table({"px": Vector("f", [1.5]), "by": Vector("s", ["A"])})
    cases = {
        "floats": ("list(float)", Vector("f", [0.1, nan, inf]), [0.1, None, inf]),
        "longs": ("list(long)", Vector("j", [J - 1, -J]), [J - 1, None]),
        "none": ("list(long)", [], []),
        "bytes": ("list(byte)", Vector("x", [16, 255]), [16, 255]),
        "symbols": ("list(symbol)", Vector("s", ["a b", '"']), ["a b", '"']),
        "strings": ("list(string)", [b"a,b", b""], ["a,b", ""]),
        "spans": ("list(timespan)", Vector("n", [-1, 86_400 * 10**9]), [-1, 86_400 * 10**9]),
        "blob": ("binary", Vector("x", [0, 255]), b"\0\xff"),
        "price": ("decimal(10,2)", b"12.50", Decimal("12.50")),
        "tree": (
            "string",
            Dictionary(Vector("s", ["k", "t"]), [[Vector("i", [1])], book]),
            '{"k":[[1]],"t":[{"px":1.5,"by":"A"}]}',
        ),
    }
    declare_callbacks(weir, port, {"t": {name: kind for name, (kind, *_) in cases.items()}})
    server = weir.serve()
    connect(port).call(["t", Table({name: [sent] for name, (_, sent, _) in cases.items()})])
    assert settled(weir, server, "t", *cases) == [tuple(kept for *_, kept in cases.values())]


def test_kola(weir, port):
    columns = TRADE | {"at": "timestamp", "day": "date", "px": "float", "ok": "boolean", "sizes": "list(long)"}
    declare_callbacks(weir, port, {"trade": columns})
    server, _ = weir.serve(), connect(port)
    frame = pl.DataFrame(
        {
            "id": [1, 2],
            "sym": pl.Series(["A", "B"], dtype=pl.Categorical),
            "note": ["é", "x"],
            "at": pl.Series([Y2K + 1, None], dtype=pl.Datetime("ns")),
            "day": [DAY, None],
            "px": [1.5, None],
            "ok": [True, False],
            "sizes": [[1, 2], [3]],
        }
    )
    q = kola.Q("127.0.0.1", port, user="feed", passwd="hunter2")
    q.asyn("upd", "trade", frame[:1])
    q.sync("trade", frame[1:])
    with pytest.raises(Exception, match="Weir runs no q"):
        q.sync("select from trade")
    assert settled(weir, server, "trade", *columns) == [
        (1, "A", "é", Y2K + 1, 20_514, 1.5, True, [1, 2]),
        (2, "B", "x", None, None, None, False, [3]),
    ]


def test_callbacks_on_one_port_have_their_own_passwords(weir, port):
    weir.secret("other", password="a:b")
    secrets = {"a": SECRET, "b": {"name": "other"}}
    units = [unit(name, readCallback={"callback": name, "port": port, "secretRef": secrets[name]}) for name in "ab"]
    declare(weir, {name: {"id": "long"} for name in "ab"}, *units)
    server, first, second = weir.serve(), connect(port), connect(port, "anyone:a:b")
    for login in ["", "feed", "feed:", "feed:hunter", "feed:hunter22", "anyone:hunter2", "hunter2", "x" * 2000]:
        with pytest.raises(ConnectionError):
            Client(port, login)
    for client, own, other, number in [(first, "a", "b", 1), (second, "b", "a", 2)]:
        with pytest.raises(Signal, match=f"`{other}`, which is no callback that this password opens"):
            client.call([other, Vector("j", [0])])
        client.call([own, Vector("j", [number])])
    assert [settled(weir, server, name, "id") for name in "ab"] == [[(1,)], [(2,)]]
    assert "wrong username or password" in server.output() and "hunter" not in server.output()


def test_a_port_in_use_and_a_secret_with_no_password_are_waited_out(weir, port):
    declare_callbacks(weir, port, {"t": {"id": "long"}})
    with socket.create_server(("127.0.0.1", port)):
        server = weir.serve()
        server.unit("t").until("Starting", f"cannot listen on 127.0.0.1:{port}")
        weir.secret("feed", password="")
    server.unit("t").until("Failed", "has no `password`")
    with pytest.raises(ConnectionError):
        Client(port, "feed:")
    weir.secret("feed", password="hunter2")
    connect(port).call(["t", Vector("j", [1])])
    assert settled(weir, server, "t", "id") == [(1,)]


def test_times_that_do_not_fit_are_rejected_with_their_rows(weir, port):
    declare_callbacks(weir, port, {"t": {"id": "long", "at": "timestamp", "sym": "symbol"}}, onBadRecord="reject")
    server, times = weir.serve(), [Atom("p", 0), Atom("p", J - 1), Atom("p", 1 - J), Atom("p", J - 2), Atom("z", inf)]
    connect(port).call(["t", [Vector("j", [0, 1, 2, 3, 4]), times, Vector("s", list("ABCDE"))]])
    assert settled(weir, server, "t", "id", "at") == [(0, Y2K)]
    rejected = weir.query("select * from _rejected order by line")
    raws = [json.loads(row["raw"]) for row in rejected]
    assert [(raw["id"], raw["sym"]) for raw in raws] == [(1, "B"), (2, "C"), (3, "D"), (4, "E")]
    assert [(row["line"], row["column"]) for row in rejected] == [(line, "at") for line in (2, 3, 4, 5)]
    assert raws[2]["at"].startswith("2292-04-10T23:47:16.854775806")


def test_acknowledged_rows_are_there_exactly_once_through_kills(weir, port):
    declare_callbacks(weir, port, {"t": {"id": "long"}})
    random, sent, acknowledged = Random(SEED), [], []

    def feed(client, random):
        with suppress(OSError):
            while True:
                first = len(sent)
                for _ in range(random.randint(1, 3)):
                    numbers = list(range(len(sent), len(sent) + random.choice([1, 5, 300])))
                    sent.extend(numbers)
                    client.send(["t", [Vector("j", numbers)]])
                client.call(b"")
                acknowledged.extend(sent[first:])
                time.sleep(0.005)

    for _ in range(10):
        server = weir.serve()
        feeder = threading.Thread(target=feed, args=[connect(port), Random(random.random())])
        feeder.start()
        time.sleep(random.random() * 0.4)
        server.kill()
        feeder.join()
    weir.serve().unit("t").finish(key="all")
    kept = ids(weir, "t")
    assert acknowledged and len(kept) == len(set(kept)) and set(acknowledged) <= set(kept) <= set(sent)
