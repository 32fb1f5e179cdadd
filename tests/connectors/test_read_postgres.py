"""`readPostgres`, against a real server."""

import json
from decimal import Decimal

import pytest
from connectors.fetches import ID, Fetch, day, instant, serve, trigger
from connectors.postgres_server import AUTHORITY, postgres, server
from formats.loads import run
from harness.certificates import Authority
from harness.minio import eventually
from harness.postgres import PASSWORD, Postgres

__all__ = ["postgres", "server"]

NEW_YORK = {"type": "timestamp", "timezone": "America/New_York"}
GUID, NAN, INF, HOUR = "00112233-4455-6677-8899-aabbccddeeff", float("nan"), float("inf"), 3600 * 10**9
TYPES = """CREATE TYPE mood AS ENUM ('sad', 'ok'); CREATE TYPE pair AS (a int, b text);
    CREATE DOMAIN price AS numeric(8, 2); CREATE DOMAIN moment AS timestamptz; CREATE DOMAIN counts AS int[]"""

# An expression, the type of the column that takes it, and the value that this then holds.
EXACT = [
    ("true", "boolean", True),
    ("(-32768)::int2", "short", -32768),
    ("255::int2", "byte", 255),
    ("10::numeric", "byte", 10),
    ("(-2147483648)::int4", "int", -(2**31)),
    ("9223372036854775807", "long", 2**63 - 1),
    ("7", "decimal(5,2)", Decimal("7.00")),
    ("1.5::real", "real", 1.5),
    ("0.1::float8 + 0.2", "float", 0.1 + 0.2),
    *((f"'{it}'::{kind}", "float", float(it)) for it in ("NaN", "-Infinity") for kind in ("real", "float8", "numeric")),
    ("'-0'::float8", "float", -0.0),
    ("-" + "9" * 28 + "." + "9" * 10, "decimal(38,10)", Decimal("-" + "9" * 28 + "." + "9" * 10)),
    ("1e1000", "string", "1" + "0" * 1000),
    ("9007199254740993.000", "long", 9007199254740993),
    ("'-92233720368547758.08'::money", "decimal(19,2)", Decimal("-92233720368547758.08")),
    ("E' é\\n\"\\\\,😀'", "string", ' é\n"\\,😀'),
    *((f"'{it}'::text", "string", it) for it in ("", "NULL")),
    ("repeat('x', 3000000)", "string", "x" * 3_000_000),
    ("'ab'::char(4)", "string", "ab  "),
    ("'ab'::char(4)", "symbol", "ab"),
    ("'x'::\"char\"", "char", "x"),
    ("'\\x00ff20'::bytea", "binary", b"\0\xff "),
    ("''::bytea", "binary", b""),
    (f"'{GUID}'::uuid", "guid", GUID),
    ("'2026-03-02 14:30:00.123456+05:45'::timestamptz", "timestamp", instant("2026-03-02T08:45:00.123456")),
    ("'2026-03-02 14:30Z'::moment", NEW_YORK, instant("2026-03-02T14:30")),
    ("'1969-12-31 23:59:59.999999'::timestamp", "timestamp", -1000),
    ("'2026-07-01 12:00'::timestamp", NEW_YORK, instant("2026-07-01T16:00")),
    *((f"'{it}'::timestamp", "datetime", instant(it)) for it in ("0001-01-01", "9999-12-31 23:59:59.999999")),
    *((f"'{it}'::date", "date", day(it)) for it in ("0001-01-01", "1999-12-31", "9999-12-31")),
    ("'2026-03-02'::date", "timestamp", instant("2026-03-02")),
    ("'infinity'::date", "string", "infinity"),
    ("'14:30:01.5'::time", "time", 52_201_500),
    ("'24:00:00'::time", "timespan", 24 * HOUR),
    ("'14:30+02'::timetz", "string", "14:30:00+02"),
    ("'-2 days 3 hours 0.000001 seconds'::interval", "timespan", -45 * HOUR + 1000),
    ("'1 year 2 months 3 days'::interval", "string", "P1Y2M3D"),
    ('\'{"b": 1.10,  "a": null}\'::json', "string", '{"b": 1.10,  "a": null}'),
    ("'[9007199254740993, null]'::jsonb", "list(long)", [9007199254740993, None]),
    ("'<a>é</a>'::xml", "string", "<a>é</a>"),
    ("'ok'::mood", "symbol", "ok"),
    ("1.5::price", "decimal(8,2)", Decimal("1.50")),
    ("(1, 'a b')::pair", "string", '(1,"a b")'),
    ("int4range(1, 5, '[]')", "string", "[1,6)"),
    ("tstzrange('2026-03-02 14:30Z', NULL)", "string", '["2026-03-02 14:30:00+00",)'),
    ("point(0.1::float8 + 0.2, 1)", "string", "(0.30000000000000004,1)"),
    ("B'0101'", "string", "0101"),
    ("4294967295::oid", "long", 2**32 - 1),
    ("'{1,NULL}'::counts", "list(int)", [1, None]),
    ("'{}'::int[]", "list(int)", []),
    ("'{0.30000000000000004,NaN,Infinity}'::float8[]", "list(float)", [0.1 + 0.2, NAN, INF]),
    ("ARRAY['a\"b', '', NULL, 'NULL', ' ,']", "list(string)", ['a"b', "", None, "NULL", " ,"]),
    ("'{sad,ok}'::mood[]", "list(symbol)", ["sad", "ok"]),
    ("'{t,f}'::bool[]", "list(boolean)", [True, False]),
    ("'{1234.5}'::money[]", "list(decimal(8,2))", [Decimal("1234.50")]),
    ("ARRAY['26 hours', '-1 hour', '-1 day 1 hour']::interval[]", "list(timespan)", [26 * HOUR, -HOUR, -23 * HOUR]),
    ("'{0,10,255,NULL}'::int2[]", "list(byte)", [0, 10, 255, None]),
    ("'{{1,2},{3,4}}'::int[]", "string", "[[1,2],[3,4]]"),
]
# These have the value as the message shows it.
UNFIT = [
    ("2147483648", "int", "2147483648"),
    ("256", "byte", "256"),
    ("1.005", "decimal(5,2)", "1.005"),
    ("1e38", "decimal(38,0)", "1000000"),
    ("1e400", "float", "1000000"),
    *(("'Infinity'::numeric", to, "Infinity") for to in ("decimal(5,2)", "long")),
    *((f"'{it}'::timestamptz", "timestamp", it) for it in ("infinity", "-infinity")),
    *((f"'{it}'::date", "date", it) for it in ("infinity", "-infinity")),
    ("'0044-03-15 BC'::date", "date", "-0043-03-15"),
    ("'0001-12-31 BC'::timestamp", "datetime", "0000-12-31"),
    ("'5874897-12-31'::date", "date", ""),
    ("'294276-12-31 23:59:59'::timestamp", "datetime", ""),
    ("'2263-01-01'::timestamp", "timestamp", "2263-01-01"),
    ("'2026-03-08 02:30'::timestamp", NEW_YORK, "2026-03-08T02:30"),
    ("'2026-03-02 14:30'::timestamp", "date", "14:30"),
    ("'24:00:00'::time", "time", ""),
    ("'14:30:00.000001'::time", "time", "14:30:00.000001"),
    ("'1 month'::interval", "timespan", "1 month"),
    ("'200000 days'::interval", "timespan", "200000"),
    ("'{1 month}'::interval[]", "list(timespan)", ""),
    ("'\\xff'::bytea", "string", ""),
    ("'{{1,2},{3,4}}'::int[]", "list(int)", "[1,2]"),
    ("'{256}'::int[]", "list(byte)", "256"),
]


def reading(postgres, query, types=ID, **options):
    return Fetch("readPostgres", [], types, {**postgres.access(), "query": query, **options}, direct=False)


def test_every_type_gives_its_exact_value_or_null(weir, postgres):
    postgres.sql(TYPES)
    columns = ", ".join(f"CASE WHEN given THEN {it} END AS c{n}" for n, (it, _, _) in enumerate(EXACT))
    types = {f"c{n}": kind for n, (_, kind, _) in enumerate(EXACT)}

    [fetch] = run(weir, reading(postgres, f"SELECT {columns} FROM (VALUES (true), (false)) AS it(given)", types))

    assert fetch.failure is None
    values, nulls = fetch.rows
    for value, (expression, _, expected) in zip(values, EXACT, strict=True):
        assert repr(value) == repr(expected), expression
    assert set(nulls) == {None}


def test_a_value_that_does_not_fit_is_a_bad_record(weir, postgres):
    cells = (f"CASE WHEN n = {n} THEN {it} END AS c{n}" for n, (it, _, _) in enumerate(UNFIT, 1))
    types = {f"c{n}": kind for n, (_, kind, _) in enumerate(UNFIT, 1)}
    query = f"SELECT n AS id, {', '.join(cells)} FROM generate_series(1, {len(UNFIT) + 1}) AS n"

    [fetch] = run(weir, reading(postgres, query, ID | types), onBadRecord="reject")

    fetch.gave([(len(UNFIT) + 1, *[None] * len(UNFIT))])
    rejects = weir.query("SELECT * FROM _rejected ORDER BY line")
    for number, (reject, (_, _, shown)) in enumerate(zip(rejects, UNFIT, strict=True), 1):
        assert (reject["line"], reject["column"]) == (number, f"c{number}") and shown in reject["value"]
        assert reject["source"] == f"the answer from PostgreSQL at 127.0.0.1:{postgres.port}"
        raw = json.loads(reject["raw"])
        assert {name for name, value in raw.items() if value is not None} == {"id", f"c{number}"}


def test_columns_bind_by_name_and_any_query_that_selects_will_do(weir, postgres):
    postgres.sql("CREATE TABLE kept AS SELECT 1 AS id")
    renamed = {"tradeId": "long", "x": {"type": "long", "from": 'a"b'}, "y": {"type": "long", "optional": True}}
    endings = ["", ";", " ; ;\n", " -- note;", "; -- it's done; really", ";\n/* a; /* b */ */ ;", " WHERE '; --' > ''"]
    cases = [
        *((reading(postgres, "SELECT 1 AS id" + ending), [(1,)]) for ending in endings),
        (reading(postgres, 'SELECT 0, 0, 2 AS "a""b", 1 AS trade_id', renamed), [(1, 2, None)]),
        (reading(postgres, "SELECT 5 AS n", columns=[{"name": "id", "type": "long", "from": "n"}]), [(5,)]),
        (reading(postgres, "WITH it AS (TABLE kept) TABLE it"), [(1,)]),
        (reading(postgres, "SELECT 1 AS id WHERE false"), []),
        (reading(postgres, "SELECT 1 AS idd WHERE false"), "has no column `id`"),
        (reading(postgres, "SELECT 1 AS id, 2 AS id"), "`id`"),
        (reading(postgres, "SELECT ARRAY['a'::bytea] AS id", {"id": "list(binary)"}), "list of binary"),
        (reading(postgres, "SELECT 1.5 AS id"), "row 1, column `id`"),
        (reading(postgres, "SELECT id FROM missing"), 'relation "missing" does not exist'),
        (reading(postgres, "SELECT 1 AS id; DROP TABLE kept"), "multiple commands"),
        (reading(postgres, "DELETE FROM kept RETURNING id"), "PostgreSQL at"),
        (reading(postgres, "SELECT id FROM kept FOR UPDATE"), "read-only"),
    ]

    run(weir, *(fetch for fetch, _ in cases))

    for fetch, outcome in cases:
        fetch.came_to(outcome)
    assert postgres.sql("TABLE kept") == [(1,)]


@pytest.mark.parametrize(
    ("mishap", "phase"), [("1 / (n - n) = 1", "Failed"), ("pg_terminate_backend(pg_backend_pid())", "Starting")]
)
def test_a_query_that_fails_halfway_leaves_no_row(weir, postgres, mishap, phase):
    postgres.sql("CREATE TABLE broken AS SELECT 70000 AS at")
    query = f"""SELECT n AS id, 0 AS extra FROM generate_series(1, 80000) n
        WHERE CASE WHEN n = (TABLE broken) THEN {mishap} ELSE true END"""
    fetch = reading(postgres, query, trigger="api")
    [unit] = serve(weir, fetch)
    trigger(unit, "first")
    unit.until(phase, saying="PostgreSQL at", interval=0.01)
    fetch.until(weir, [])

    postgres.sql("DELETE FROM broken")

    term = unit.finish(key="a")
    assert (term["rowsRead"], term["ignoredColumns"]) == (80_000, ["extra"])
    assert weir.query(f"SELECT count(*) n, count(DISTINCT id) ids FROM {fetch.name}") == [{"n": 80_000, "ids": 80_000}]


def test_a_roll_in_the_middle_of_a_query_commits_none_of_its_rows(weir, postgres):
    query = """SELECT n AS id, repeat('x', 1000) AS padding FROM generate_series(1, 5000) n
        WHERE CASE WHEN n = 4000 THEN pg_advisory_xact_lock_shared(1) IS NOT NULL ELSE true END"""
    fetch = reading(postgres, query, ID | {"padding": "string"}, trigger="api")
    with postgres.connect() as holder:
        holder.execute("SELECT pg_advisory_lock(1)")
        [unit] = serve(weir, fetch)
        trigger(unit, "first")
        eventually(lambda: unit.term(0)["rowsRead"], interval=0.01)
        assert unit.roll(key="a")[0] == 202
        unit.server.kill()

    [unit] = serve(weir, fetch)

    assert unit.finish(key="a")["rowsRead"] == 5000
    assert weir.query(f"SELECT count(*) n, count(DISTINCT id) ids FROM {fetch.name}") == [{"n": 5000, "ids": 5000}]


def test_logins_and_tls(weir, postgres):
    postgres.sql("CREATE ROLE certified LOGIN")
    weir.secret("both", username="postgres", password=PASSWORD)
    weir.secret("wrong", password="wrong-secret")
    weir.secret("ca", **{"ca.crt": AUTHORITY.certificate})
    weir.secret("other", **{"ca.crt": Authority("other").certificate})
    weir.secret("client", **AUTHORITY.issue("certified"))
    ca, other, client = ({"secretRef": {"name": name}} for name in ("ca", "other", "client"))
    query = "SELECT ssl::int AS id FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
    for plain in Postgres().serving():
        cases = [
            (reading(postgres, query), [(1,)]),
            (reading(plain, query), [(0,)]),
            (reading(postgres, query, tls=ca), [(1,)]),
            (reading(postgres, query, tls=other), "is not good by `ca.crt`"),
            (reading(postgres, query, tls={}), "is not good by `ca.crt`"),
            (reading(postgres, query, tls=ca, server="localhost"), "is not good by `ca.crt`"),
            (reading(plain, query, tls=ca), "does not support TLS"),
            (reading(postgres, query, tls=client, username="certified", secretRef=None), [(1,)]),
            (reading(postgres, query, tls=ca, username="certified", secretRef=None), "client certificate"),
            (reading(postgres, query, username=None, secretRef={"name": "both"}), [(1,)]),
            (reading(postgres, query, secretRef={"name": "wrong"}), "password authentication failed"),
            (reading(postgres, query, secretRef=None), "password missing"),
            (reading(postgres, query, database="none"), 'database "none" does not exist'),
        ]
        run(weir, *(fetch for fetch, _ in cases))

    for fetch, outcome in cases:
        fetch.came_to(outcome)
        assert "-secret" not in (fetch.failure or "")
