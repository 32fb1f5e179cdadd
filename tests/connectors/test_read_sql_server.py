"""`readSqlServer`, against a stand-in that python-tds vouches for."""

import json
from datetime import date, datetime, time
from decimal import Decimal
from uuid import UUID

import pytds
import pytest
from connectors.fetches import ID, Fetch, day, instant
from formats.loads import run
from harness.certificates import Authority
from harness.sql_server import PASSWORD, USER, Login, Result, SqlServer

AUTHORITY = Authority()
GUID, LONG = "00112233-4455-6677-8899-aabbccddeeff", "é😀" * 5000
NEW_YORK = {"type": "timestamp", "timezone": "America/New_York"}
ONE = Result({"id": "int"}, [(1,)])


def same(declared, kind, value):
    return declared, value, kind, value


def exact(declared, precision, text):
    return declared, text, f"decimal({precision},{len(text.partition('.')[2])})", Decimal(text)


# The server's type and value, the type of the column that takes it, and the value that this then holds.
EXACT = [
    same("bit", "boolean", True),
    same("tinyint", "byte", 255),
    same("smallint", "short", -32768),
    same("int", "int", -(2**31)),
    same("bigint", "long", 2**63 - 1),
    same("real", "real", 1.5),
    same("float", "float", 0.1 + 0.2),
    exact("smallmoney", 10, "-214748.3648"),
    exact("money", 19, "99999999999.9999"),
    exact("money", 19, "-0.0003"),
    ("smalldatetime", "2079-06-06 23:59:00", "timestamp", instant("2079-06-06 23:59")),
    *(("datetime", it, "datetime", instant(it)) for it in ("1753-01-01 00:00:00.003", "9999-12-31 23:59:59.997")),
    same("uniqueidentifier", "guid", GUID),
    exact("decimal(5,2)", 5, "-0.05"),
    exact("numeric(19,0)", 19, "9999999999999999999"),
    exact("decimal(28,4)", 28, "-123456789012345678901234.5678"),
    exact("decimal(38,38)", 38, "0." + "9" * 38),
    ("numeric(3,0)", "10", "byte", 10),
    ("date", "0001-01-01", "date", day("0001-01-01")),
    ("time(0)", "23:59:59", "second", 86_399),
    ("time(3)", "14:30:01.500", "time", 52_201_500),
    ("time(7)", "23:59:59.9999999", "timespan", 86_400 * 10**9 - 100),
    ("datetime2(7)", "1969-12-31 23:59:59.9999999", "timestamp", -100),
    ("datetime2(2)", "2026-07-01 12:00:00.25", NEW_YORK, instant("2026-07-01 16:00:00.25")),
    ("datetimeoffset(7)", "2026-03-02 01:30:00.1234567+05:45", "timestamp", instant("2026-03-01 19:45", 123_456_700)),
    ("datetimeoffset(0)", "2026-03-02 20:00:00-08:00", NEW_YORK, instant("2026-03-03 04:00")),
    *(same(it, "string", "café € ") for it in ("char(7)", "varchar(10)", "varchar(max)", "text", "nchar(7)", "ntext")),
    same("nvarchar(10)", "string", ""),
    same("nvarchar(max)", "string", LONG),
    same("xml", "string", "<a>é</a>"),
    *(same(it, "binary", b"\0\xff") for it in ("binary(2)", "varbinary(9)", "varbinary(max)", "image")),
]
VALUES, NULLS = [case[1] for case in EXACT], [None] * len(EXACT)
ALL = Result({f"c{n}": case[0] for n, case in enumerate(EXACT)}, [VALUES, NULLS, NULLS])
# The first types have other tokens where they cannot be null.
FIXED = Result({f"c{n}": f"{case[0]} not null" for n, case in enumerate(EXACT[:13])}, [VALUES[:13]])
ODD = Result({"variant": "sql_variant", "place": "geography", "id": "int"}, [(7, b"\1\2", 1), (None, None, 2)])


@pytest.fixture
def plain(weir):
    weir.secret("sql-server", password=PASSWORD)
    yield from SqlServer().serving()


@pytest.fixture
def secure(plain):
    yield from SqlServer(AUTHORITY.issue("127.0.0.1")).serving()


def reading(server, /, *results, types=ID, **options):
    query = server.on(f"SELECT N'é' -- {len(server.scripts)};", *results)
    return Fetch("readSqlServer", [], types, {**server.access(), "query": query, **options}, direct=False)


def test_another_client_reads_from_the_stand_in_what_it_was_given(plain):
    parsers = {Decimal: Decimal, UUID: UUID} | {kind: kind.fromisoformat for kind in (date, time, datetime)}
    login = {"port": plain.port, "database": "market", "user": USER, "password": PASSWORD, "autocommit": True}
    with pytds.connect("127.0.0.1", **login) as connection, connection.cursor() as cursor:
        for result in (ALL, FIXED, ODD):
            cursor.execute(plain.on("SELECT", result))
            for row, given in zip(cursor.fetchall(), result.rows, strict=True):
                expected = [parsers.get(type(ours), lambda it: it)(it) for ours, it in zip(row, given, strict=True)]
                assert list(row) == expected
                offsets = [[it.utcoffset() for it in each if isinstance(it, datetime)] for each in (row, expected)]
                assert offsets[0] == offsets[1]
        with pytest.raises(pytds.Error, match="Invalid object name"):
            cursor.execute("unknown")


def test_every_type_gives_its_exact_value_or_null(weir, secure):
    types, expected = {f"c{n}": case[2] for n, case in enumerate(EXACT)}, tuple(case[3] for case in EXACT)
    fixed = reading(secure, FIXED, types={name: types[name] for name in FIXED.columns})

    [fetch, _] = run(weir, reading(secure, ALL, types=types), fixed)

    assert (fetch.failure, fetch.rows) == (None, [expected, tuple(NULLS), tuple(NULLS)])
    fixed.gave([expected[:13]])


def test_a_value_that_does_not_fit_is_a_bad_record(weir, plain):
    rows = [("100000000000", None, 1), ("1", "9999-12-31 00:00:00", 2), ("2", None, 3)]
    result = Result({"cash": "money", "at": "datetime2(0)", "id": "int"}, rows)
    fetch = reading(plain, result, types={"cash": "decimal(19,4)", "at": "timestamp"} | ID)

    run(weir, fetch, onBadRecord="reject")

    fetch.gave([(Decimal("2.0000"), None, 3)])
    cash, late = weir.query("SELECT * FROM _rejected ORDER BY line")
    assert "too much money in `cash`" in cash["reason"] and json.loads(cash["raw"]) == {"at": None, "id": 1}
    assert (late["line"], late["column"]) == (2, "at")
    assert json.loads(late["raw"]) == {"cash": 1, "at": "9999-12-31T00:00:00", "id": 2}


def test_an_answer_is_taken_whole_or_not_at_all(weir, plain):
    many = [(n,) for n in range(40_000)]
    cases = [
        (reading(plain, Result({"ID": "int not null"}, many)), many),
        (reading(plain, Result(ONE.columns)), []),
        (reading(plain, Result(then=ONE)), [(1,)]),
        (reading(plain, Result(ONE.columns, [(0,)], then=ODD)), [(0,), (1,), (2,)]),
        (reading(plain, Result(ONE.columns, many, cut=55), ONE), [(1,)]),
        (reading(plain, Result(ONE.columns, many, cut=0), ONE), [(1,)]),
        (reading(plain, Result(ONE.columns, [(0,)], error=(1205, "Deadlock victim.")), ONE), [(1,)]),
        (reading(plain, Result(ONE.columns, many, error=(8134, "Divide by zero."))), "says: Divide by zero."),
        (reading(plain, Result(error=(208, "Invalid object name."), then=ONE)), "says: Invalid object name."),
        (reading(plain, Result()), "has no table"),
        (reading(plain, Result({"idd": "int"})), "has no column `id`"),
        (reading(plain, ODD, types={"variant": "long"}), "has `variant` as a sql_variant or a CLR type"),
        (reading(plain, ODD, types={"place": "binary"}), "has `place` as a sql_variant or a CLR type"),
    ]

    run(weir, *(fetch for fetch, _ in cases), checkpointInterval="10ms")

    for fetch, outcome in cases:
        fetch.came_to(outcome)


def test_logins_and_tls(weir, plain, secure):
    weir.secret("both", username=USER, password=PASSWORD)
    weir.secret("wrong", password="wrong-secret")
    weir.secret("ca", **{"ca.crt": AUTHORITY.certificate})
    weir.secret("other", **{"ca.crt": Authority("other").certificate})
    ca, other = ({"secretRef": {"name": name}} for name in ("ca", "other"))
    cases = [
        (reading(plain, ONE), [(1,)]),
        (reading(plain, ONE, tls=ca), "encryption"),
        (reading(secure, ONE, username=None, secretRef={"name": "both"}), [(1,)]),
        (reading(secure, ONE, tls=ca), [(1,)]),
        (reading(secure, ONE, tls=other), "certificate"),
        (reading(secure, ONE, tls={}), "certificate"),
        (reading(secure, ONE, tls=ca, server="localhost"), "certificate"),
        (reading(secure, ONE, secretRef={"name": "wrong"}), "says: Login failed for user 'sa'."),
    ]
    for gateway in SqlServer(AUTHORITY.issue("127.0.0.1")).serving():
        gateway.route = secure.port
        cases.append((reading(secure, ONE, tls=ca, port=gateway.port), [(1,)]))
        run(weir, *(fetch for fetch, _ in cases))

    for fetch, outcome in cases:
        fetch.came_to(outcome)
        assert "-secret" not in (fetch.failure or "")
    assert plain.logins == [Login(USER, PASSWORD, "weir", "market", is_encrypted=False)]
    assert [login.is_encrypted for login in secure.logins] == [True] * 4
